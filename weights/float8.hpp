#pragma once

#include <array>

#include "lamina/tensor.hpp"

namespace lamina {

/// What each byte stands for.
using Float8Values = std::array<float, 256>;

/// Null unless the type is one of the 8-bit floats.
const Float8Values* float8Values(DataType type);

}  // namespace lamina
