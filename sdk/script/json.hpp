#pragma once

#include <nlohmann/json.hpp>

namespace lamina {

/// Parameters keep the order in which they are written.
using Json = nlohmann::ordered_json;

}  // namespace lamina
