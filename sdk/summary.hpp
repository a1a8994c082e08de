#pragma once

#include "converters/program/notes.hpp"
#include "lamina/conversion.hpp"

namespace lamina {

/// All that the layers tell by themselves, after the `notes` of their conversion.
Summary summaryOf(const LayerModel& model, Notes notes = {});

}  // namespace lamina
