#include <map>

#include "converters/graph/queries.hpp"
#include "converters/idioms/idioms.hpp"
#include "converters/operators/spelling.hpp"

namespace lamina {
namespace {

constexpr int64_t kManySteps = 32;

struct Step {
  const Node* gather;
  int64_t position;
};

/// Each Gather becomes a Reshape of its piece.
void splitFor(Graph& graph, const std::string& tensor, int64_t axis,
              const std::vector<Step>& steps) {
  TensorType piece = {graph.typeOf(tensor)->element, graph.typeOf(tensor)->shape};
  Shape shape = piece.shape.value_or(Shape{});
  const int64_t length = std::exchange(shape[axis], 1);
  piece.shape = shape;
  const Node first = *steps.front().gather;
  Node split{.name = first.name,
             .op = "Split",
             .inputs = {tensor},
             .attributes = {{"axis", axis}},
             .origins = first.origins};
  for (int64_t i = 0; i < length; ++i) {
    split.outputs.push_back(graph.freshTensorName(tensor));
    graph.setType(split.outputs.back(), piece);
  }
  for (const auto& [gather, position] : steps) {
    const Shape result = staticShapeOf(graph, gather->outputs.front()).value_or(Shape{});
    Node view = spell::reshape(graph, split.outputs[position], result);
    view.name = gather->name;
    view.outputs = gather->outputs;
    view.origins = gather->origins;
    if (gather == steps.front().gather) {
      graph.replaceNode(first.name, split);
      graph.insertNodeAfter(first.name, std::move(view));
    } else {
      graph.replaceNode(std::string(gather->name), std::move(view));
    }
  }
}

}  // namespace

bool splitGatheredSteps(Graph& graph) {
  std::map<std::pair<std::string, int64_t>, std::vector<Step>> byAxis;
  for (const Node* node : graph.nodes()) {
    if (qualifiedOp(*node) != "Gather" || node->inputs.size() != 2 ||
        !staticShapeOf(graph, node->outputs.front())) {
      continue;
    }
    const std::optional<Shape> shape = staticShapeOf(graph, node->inputs[0]);
    const std::optional<double> index = scalarOf(graph, node->inputs[1]);
    if (!shape || !index || elementCount(*shape) == 0) {
      continue;
    }
    const int64_t axis = checkedAxis(intOr(*node, "axis", 0), shape->size());
    const auto length = static_cast<double>((*shape)[axis]);
    if (*index >= -length && *index < length) {
      byAxis[{node->inputs[0], axis}].push_back(
          {node, static_cast<int64_t>(*index < 0 ? *index + length : *index)});
    }
  }
  bool changed = false;
  for (const auto& [source, steps] : byAxis) {
    const auto& [tensor, axis] = source;
    const int64_t length = staticShapeOf(graph, tensor).value_or(Shape{}).at(axis);
    if (length > kManySteps && 2 * std::ssize(steps) >= length) {
      splitFor(graph, tensor, axis, steps);
      changed = true;
    }
  }
  return changed;
}

}  // namespace lamina
