#include <algorithm>
#include <unordered_set>
#include <utility>

#include "converters/dialect/dialect.hpp"
#include "converters/graph/queries.hpp"
#include "lamina/pattern.hpp"

namespace lamina {
namespace {

/// Whether the node keeps its result from falling below an epsilon.
bool addsFloor(const Graph& graph, const Node* node) {
  constexpr double kSmallestEpsilon = 0x1p-40;
  const auto isEpsilon = [&](const std::string& tensor) {
    return scalarOf(graph, tensor) >= kSmallestEpsilon;
  };
  if (node->op == "Clip") {
    return hasInput(*node, 1) ? isEpsilon(node->inputs[1])
                              : attributeOr(*node, "min", 0.0F) >= kSmallestEpsilon;
  }
  return isAmong(qualifiedOp(*node), "Add Max") && std::ranges::any_of(node->inputs, isEpsilon);
}

bool isGuardedRoot(const Graph& graph, const Match& found) {
  const Node& root = *found.root;
  return (root.op == "Sqrt" || scalarOf(graph, root.inputs[1]) == 0.5) &&
         !graph.isOutput(root.outputs.front()) &&
         std::ranges::all_of(graph.readers(root.outputs.front()),
                             [&](const Node* reader) { return addsFloor(graph, reader); });
}

}  // namespace

bool markGuardedRoots(Graph& graph) {
  const auto mark = [](Graph& g, const Match& found) {
    edit(g, *found.root, [](Node& node) { node.attributes["guarded"] = int64_t{1}; });
  };
  return Transform{
      .pattern = TreePattern("Sqrt|Pow"), .isEligible = isGuardedRoot, .rewrite = mark}(graph);
}

bool markPreciseBounds(Graph& graph) {
  constexpr int kFurthest = 8;
  std::vector<const Node*> frontier;
  for (const Node* node : graph.nodes()) {
    if (isAmong(node->op, "Div LpNormalization Pow Reciprocal ReduceL2 Sqrt") &&
        !(node->op == "Pow" && scalarOf(graph, node->inputs.back()) >= 1.0)) {
      frontier.push_back(graph.producer(node->inputs[node->op == "Div" ? 1 : 0]));
    }
  }
  bool marked = false;
  std::unordered_set<const Node*> seen{nullptr};
  for (int step = 0; step < kFurthest; ++step) {
    for (const Node* node : std::exchange(frontier, {})) {
      // A trained layer rounds at the size of its inputs anyway.
      if (!seen.insert(node).second || isAmong(node->op, "Conv ConvTranspose Gemm MatMul")) {
        continue;
      }
      for (const std::string& input : node->inputs) {
        frontier.push_back(graph.producer(input));
      }
      if (isAmong(node->op, "Clip HardSigmoid Max Min")) {
        edit(graph, *node, [](Node& bound) { bound.attributes["precise"] = int64_t{1}; });
        marked = true;
      }
    }
  }
  return marked;
}

bool skipExpandOfDivisor(Graph& graph) {
  const auto broadcastsAnyway = [](const Graph& g, const Match& found) {
    const auto shape = staticShapeOf(g, found.root->outputs.front());
    return shape && shape == staticShapeOf(g, found.root->inputs.front());
  };
  const auto skip = [](Graph& g, const Match& found) {
    edit(g, *found.root, [&](Node& node) { node.inputs[1] = found.node("expand").inputs.front(); });
  };
  return Transform{.pattern = TreePattern("Div", "", {"*", {"Expand", "expand"}}),
                   .isEligible = broadcastsAnyway,
                   .rewrite = skip}(graph);
}

}  // namespace lamina
