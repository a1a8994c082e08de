#pragma once

#include <string>
#include <string_view>

#include "lamina/tensor.hpp"

namespace lamina {

/// The most nodes in a file, those of subgraphs and functions included.
inline constexpr int64_t kMaxOnnxNodes = 1'000'000;
/// The most subgraphs within one another.
inline constexpr int kMaxOnnxNesting = 24;

/// The `location` of external data that lies in the model file itself. No path can be spelled so.
inline constexpr std::string_view kThisFile{"\0", 1};

/// Copies a serialised ModelProto, but for the elements of its large tensors: these are skipped
/// unread, and become external data at kThisFile. Throws Error on broken framing, or past a limit.
std::string readStructure(const ByteSource& model);

}  // namespace lamina
