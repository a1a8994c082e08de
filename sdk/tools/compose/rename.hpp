#pragma once

#include <functional>
#include <set>
#include <string>

#include "lamina/graph.hpp"

namespace lamina::tools {

using Rename = std::function<std::string(const std::string&)>;

/// The new name for each place where a name stands. None is asked about an empty name.
struct NewNames {
  Rename node;
  /// Declared inputs and outputs.
  Rename end;
  Rename initializer;
  /// The inputs of nodes, and what their subgraphs take from outside.
  Rename read;
  Rename written;
  /// What a subgraph defines.
  Rename local;
};

/// Adds the suffix to the names of the graph's tensors. One that would become a `reserved` name is
/// numbered first.
Rename suffixingTensors(const Graph& graph, const std::string& suffix,
                        const std::set<std::string>& reserved);

Graph renamed(const Graph& graph, const NewNames& names);

}  // namespace lamina::tools
