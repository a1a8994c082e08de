#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lamina {

/// See docs/fine-tuning.md.
struct Training {
  std::string table;
  /// Its columns that the outputs are to give; by default those that the plan names.
  std::vector<std::string> targets;
  int64_t epochs = 5;
  double learningRate = 0.001;
  int64_t batchSize = 8;
  /// ONNX nodes or tensors, up to which nothing is trained.
  std::vector<std::string> freezeTo;
};

struct ScriptOptions {
  /// The server's caslib that holds the weights file.
  std::string caslib = "CASUSER";
  /// The file's folder within that caslib; empty for its top.
  std::string folder;
  /// A table to score after loading; empty for none.
  std::string scoreTable;
  /// Its columns to copy to the scores.
  std::vector<std::string> keep;
  /// Train after loading, and before scoring.
  std::optional<Training> training;
  /// End with an analytic store.
  bool astore = false;
  /// After the import, compare the server's scores of made-up rows with the executor's. That takes
  /// running the model here, and is left out for one that takes pictures.
  bool selfCheck = true;
  /// The tables come from `lamina prepare`, and are taken as they are. A split model may need that.
  bool prepared = false;
  /// With `astore`, the code that `astore.describe` gave for the store, which has its key and its
  /// outputs; or empty. The plan has lamina's code around the store.
  std::string storeCode;
};

struct LoadScript {
  /// A SAS program that builds the model on the server and imports its weights.
  std::string program;
  /// The same calls as JSON, for other clients; see docs/file-format.md.
  std::string plan;
  /// The file to copy to the server.
  std::filesystem::path weights;
  /// What the user should know of, as sentences.
  std::vector<std::string> notes;
};

/// Throws Error unless the layers JSON and the weights beside it are a legal pair.
LoadScript makeLoadScript(const std::filesystem::path& layersJson,
                          const ScriptOptions& options = {});

}  // namespace lamina
