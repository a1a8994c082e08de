#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lamina/graph.hpp"

// A pattern's `op` is a type ("Add"), a type outside ONNX's domain ("com.example:Gelu"), a choice
// ("Add|Sub"), or "*" for anything; an empty one is an Error. A pattern with a `name` captures
// what it matches, and of repeated names the last wins. A string stands for a pattern.

namespace lamina {

/// Runs from a node towards its children.
struct ChainPattern {
  ChainPattern(const char* type) : ChainPattern(type, "") {}
  /// Accepts any children.
  ChainPattern(std::string type, std::string capture);
  /// The node's children must match in number and order.
  ChainPattern(std::string type, std::string capture, std::vector<ChainPattern> next);

  std::string op;
  std::string name;
  std::optional<std::vector<ChainPattern>> children;
};

/// Whether a tree's inputs may match in another order. The first permutation that fits is taken.
enum class Reorder { No, Yes };

/// Runs from a node towards its producers. Here "*" also matches graph inputs and constants.
struct TreePattern {
  TreePattern(const char* type) : TreePattern(type, "") {}
  /// Accepts any inputs.
  TreePattern(std::string type, std::string capture);
  /// The node's inputs must match in number. `order` overrides the matcher's for these inputs.
  TreePattern(std::string type, std::string capture, std::vector<TreePattern> operands,
              std::optional<Reorder> order = std::nullopt);

  std::string op;
  std::string name;
  std::optional<std::vector<TreePattern>> inputs;
  std::optional<Reorder> reorder;
};

struct Capture {
  /// Null for a tensor that no node produces.
  const Node* node = nullptr;
  /// The tensor that a tree read; for its root, and in a chain, the node's first output.
  std::string tensor;
};

struct Match {
  const Node* root = nullptr;
  std::map<std::string, Capture, std::less<>> captures;

  /// These throw Error if no such thing was captured.
  const Node& node(std::string_view name) const;
  const std::string& tensor(std::string_view name) const;
};

std::optional<Match> match(const Graph& graph, const Node& root, const ChainPattern& pattern);
std::optional<Match> match(const Graph& graph, const Node& root, const TreePattern& pattern,
                           Reorder reorder = Reorder::No);

/// In node order; matches may overlap.
std::vector<Match> findMatches(const Graph& graph, const ChainPattern& pattern);
std::vector<Match> findMatches(const Graph& graph, const TreePattern& pattern,
                               Reorder reorder = Reorder::No);

/// Every node of a chain by name; empty if it does not match. Throws Error if a part is unnamed.
std::map<std::string, const Node*> mapChain(const Graph& graph, const Node& root,
                                            const ChainPattern& pattern);

/// A rewrite of each place where a pattern matches.
struct Transform {
  std::variant<ChainPattern, TreePattern> pattern;
  /// If empty, every match is eligible.
  std::function<bool(const Graph&, const Match&)> isEligible;
  /// May edit the graph freely; a captured node lives until it is removed.
  std::function<void(Graph&, const Match&)> rewrite;
  /// For a tree; the children of a chain always match in order.
  Reorder reorder = Reorder::No;

  /// Tries each node once, in order, on the graph as earlier rewrites left it; nodes that they
  /// add under new names are not tried. Tells whether anything was rewritten.
  bool operator()(Graph& graph) const;
};

}  // namespace lamina
