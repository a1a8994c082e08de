#pragma once

#include <cstdint>

#include "lamina/tensor.hpp"

namespace lamina {

/// How many samples an array holds: it is one, or a stack of them along its first axis. Axes of
/// size 1 do not count. Throws Error, about "its shape", if it is neither.
int64_t samplesIn(const Shape& array, const Shape& sample);

}  // namespace lamina
