#pragma once

#include "lamina/verification.hpp"
#include "sdk/report/json.hpp"

namespace lamina::report {

/// The object `verification` of docs/file-format.md.
Json toJson(const Verification& verification);

}  // namespace lamina::report
