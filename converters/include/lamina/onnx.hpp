#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lamina/graph.hpp"

namespace lamina {

/// Reads a model's structure; large tensors stay in the file, or in external data inside the
/// model's folder. Throws Error if the file is no ONNX model.
///
/// A link to external data must lead into the model's folder or, if the model is a link itself,
/// to a file beside its target, as in a Hugging Face cache.
Graph loadOnnx(const std::filesystem::path& path);

/// The same for a model in memory, which can have no external data.
Graph parseOnnx(std::string bytes);

/// The files of external data that `loadOnnx` opened for this graph, sorted.
std::vector<std::filesystem::path> externalDataFiles(const Graph& graph);

struct SerializeOptions {
  /// Drops unread inputs and constants, and lists the other constants as inputs too, which tools
  /// from before IR version 4 expect.
  bool constantsAsInputs = false;
};

/// A ModelProto with every tensor embedded. Throws Error past protobuf's 2 GB.
std::string serializeOnnx(const Graph& graph, const SerializeOptions& options = {});

/// Writes the model whole, or throws Error and leaves what was there. Its folder is created if need
/// be. Initializers are streamed, so they take no memory.
///
/// If the model was loaded with external data, or passes protobuf's 2 GB, its large initializers go
/// to `onnxDataFile(path)`. The path may be the graph's own source; load it anew to use it further.
void saveOnnx(const Graph& graph, const std::filesystem::path& path);

/// "NAME.onnx.data" for "NAME.onnx".
std::filesystem::path onnxDataFile(const std::filesystem::path& model);

}  // namespace lamina
