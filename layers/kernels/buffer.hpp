#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "layers/kernels/loops.hpp"

namespace lamina::kernels {

/// Memory that only grows, starts a line of the cache, and has room for a loop's overrun.
class Buffer {
 public:
  static constexpr int64_t kFloatsInLine = 16;

  /// Its values are lost if it has to grow.
  float* hold(int64_t size) {
    if (size + kOverrun + kFloatsInLine > std::ssize(floats_)) {
      floats_.clear();
      floats_.shrink_to_fit();
      floats_.resize(size + kOverrun + kFloatsInLine);
    }
    void* start = floats_.data();
    size_t room = floats_.size() * sizeof(float);
    return static_cast<float*>(std::align(kFloatsInLine * sizeof(float), 0, start, room));
  }

 private:
  std::vector<float> floats_;
};

}  // namespace lamina::kernels
