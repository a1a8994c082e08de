#pragma once

#include "sdk/batch/protocol.hpp"

namespace lamina::cli {

/// Brings one model's files up to date. If it is refused or fails, they stay as they were. Throws
/// Error for wrong options.
batch::Reply update(batch::Task task);

}  // namespace lamina::cli
