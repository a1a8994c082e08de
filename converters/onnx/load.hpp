#pragma once

#include <filesystem>
#include <string>

#include "converters/onnx/graph_source.hpp"

namespace lamina {

/// Each call does as `loadOnnx`, but on the file that is opened now, even if it is replaced.
GraphSource onnxInFile(const std::filesystem::path& path);

/// Each call does as `parseOnnx`.
GraphSource onnxInBytes(std::string bytes);

}  // namespace lamina
