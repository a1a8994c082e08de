#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "lamina/graph.hpp"
#include "sdk/cli/graph_report.hpp"

/// What the commands that write ONNX share.
namespace lamina::cli {

/// Saves the model, unless that would replace weights which one of `sources` goes on needing.
Written writeModel(const Graph& graph, const std::filesystem::path& path,
                   std::span<const std::string> sources);

}  // namespace lamina::cli
