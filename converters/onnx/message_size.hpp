#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "lamina/error.hpp"

namespace lamina {

/// Protobuf's limit, less room for the fields that hold a message.
inline constexpr int64_t kMaxMessageBytes = std::numeric_limits<int32_t>::max() - 1024;

inline void requireFitsProtobuf(uint64_t bytes, std::string_view what) {
  if (bytes > kMaxMessageBytes) {
    throw Error(fmt::format("{} is larger than protobuf's limit of 2 GB", what));
  }
}

}  // namespace lamina
