#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/graph.hpp"
#include "lamina/layers.hpp"
#include "lamina/options.hpp"

namespace lamina {

/// As in "0.3.0".
std::string_view version();

struct Summary {
  int64_t layers = 0;
  int64_t parameters = 0;
  /// For one sample: of the ONNX model, and of the layers.
  int64_t sourceMultiplyAdds = 0;
  int64_t multiplyAdds = 0;
  /// The values of the largest layer and of all layers, for one sample. The server keeps them all
  /// in memory, as float32.
  int64_t largestMap = 0;
  int64_t cells = 0;
  /// The unconfirmed server behaviours that the layers rely on; see docs/target.md.
  std::vector<std::string> assumptions;
  /// An output gives the softmax of its ONNX tensor; its binding says which.
  bool softmaxAdded = false;
  /// All that the conversion has to say of its choices, as sentences.
  std::vector<std::string> notes;
  ModelType type = ModelType::Cnn;
  /// What the user is asked to choose, check or change: the notes that `lamina convert` prints.
  std::vector<std::string> advice;
};

struct Conversion {
  /// Its large weights stay in the ONNX file, which must not change until the model is saved.
  LayerModel model;
  Summary summary;
};

/// Converts a file; the model is named after its stem. Throws Refused if the model has no exact
/// form on the server, and Error if it is invalid or the options do not suit it.
Conversion convert(const std::filesystem::path& onnx, const ConvertOptions& options = {});
Conversion convert(Graph graph, std::string name, const ConvertOptions& options = {});
/// Converts a serialised ModelProto.
Conversion convertBytes(std::string onnx, std::string name, const ConvertOptions& options = {});

/// Reads class names for ConvertOptions::labels: UTF-8, one on each line. Empty lines and spaces
/// around a name do not count.
std::vector<std::string> readLabels(const std::filesystem::path& file);

/// Writes the server's two files into `folder`, which is created if need be. Either both replace
/// an earlier pair, or Error is thrown and that pair stays.
ModelFiles save(const LayerModel& model, const std::filesystem::path& folder);

/// Reads a layers JSON and opens the weights beside it. Throws Error unless they are a legal pair.
LayerModel load(const std::filesystem::path& layersJson);

}  // namespace lamina
