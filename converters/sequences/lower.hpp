#pragma once

#include <optional>
#include <string>

#include "converters/lowering/lower.hpp"

namespace lamina {

/// The back end for sequences. If the program holds a recurrence or attention, and all of it fits
/// the layers of type RNN, fills the layers and bindings of `model`, fused. Otherwise leaves it as
/// it is, and gives a sentence on what kept it from that form, unless none was to be expected.
std::optional<std::string> lowerToSequences(const Translated& given, const ConvertOptions& options,
                                            LayerModel& model, Notes& notes);

}  // namespace lamina
