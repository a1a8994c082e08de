#include "sdk/cli/graph_files.hpp"

#include <fmt/format.h>

#include "converters/graph/queries.hpp"
#include "lamina/save_onnx.hpp"
#include "weights/text.hpp"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

bool isSameFile(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing);
}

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

std::vector<std::string> commaList(const std::string& value) { return split(value, ","); }

std::vector<std::string> parseTensors(std::string_view option, std::span<const std::string> values,
                                      const Graph& graph) {
  std::vector<std::string> tensors;
  for (const std::string& value : values) {
    const auto names = defines(graph, value) ? std::vector{value} : commaList(value);
    if (names.empty()) {
      throw Error(fmt::format("{0} needs the names of tensors, as in {0} a,b", option));
    }
    tensors.insert(tensors.end(), names.begin(), names.end());
  }
  return tensors;
}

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
