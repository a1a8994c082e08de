#include "sdk/cli/graph_files.hpp"

#include <fmt/format.h>

#include "lamina/save_onnx.hpp"
#include "weights/file.hpp"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

void protectWeights(const fs::path& source, const fs::path& target) {
  for (const fs::path& data : externalDataFiles(loadOnnx(source))) {
    // Saving replaces a link, not what it leads to, so that source would stay.
    const bool replacesSource = isSameFile(source, target) && !fs::is_symlink(target);
    if (isSameFile(data, target) || (!replacesSource && isSameFile(data, onnxDataFile(target)))) {
      throw Error(fmt::format("writing '{}' would replace '{}', which holds the weights of '{}'",
                              target.string(), data.string(), source.string()));
    }
  }
}

}  // namespace

Written writeModel(const Graph& graph, const fs::path& path, std::span<const std::string> sources) {
  if (!externalDataFiles(graph).empty()) {
    for (const std::string& source : sources) {
      protectWeights(source, path);
    }
  }
  saveOnnx(graph, path);
  return {path, graph.dataInputs(), graph.outputs(), graph.nodeCount()};
}

}  // namespace lamina::cli
