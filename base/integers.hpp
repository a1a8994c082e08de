#pragma once

#include <cstdint>

namespace lamina {

/// Rounds up, without overflow. `size` is positive.
constexpr int64_t ceilDivide(int64_t count, int64_t size) {
  return count / size + (count % size > 0 ? 1 : 0);
}

}  // namespace lamina
