#pragma once

#include <nlohmann/json_fwd.hpp>

#include "lamina/layers.hpp"

namespace lamina {

/// Made-up rows, and what any right server gives for them: the plan's `selfCheck` of
/// docs/file-format.md, without its `columns`. Runs the model a few times.
nlohmann::ordered_json selfCheckOf(const LayerModel& model);

}  // namespace lamina
