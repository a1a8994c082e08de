#pragma once

#include <filesystem>
#include <vector>

#include "lamina/graph.hpp"
#include "sdk/cli/graph_report.hpp"

/// What the commands that write ONNX share.
namespace lamina::cli {

/// The files that a model was loaded from.
struct SourceFiles {
  std::filesystem::path model;
  std::vector<std::filesystem::path> data;
};

/// `graph` is as it was loaded from `model`.
SourceFiles filesOf(const std::filesystem::path& model, const Graph& graph);

/// Saves the model, unless that would replace weights which one of `sources` goes on needing.
Written writeModel(const Graph& graph, const std::filesystem::path& path,
                   const std::vector<SourceFiles>& sources);

}  // namespace lamina::cli
