#include <numeric>

#include "converters/dialect/dialect.hpp"
#include "converters/graph/queries.hpp"

namespace lamina {
namespace {

using Ints = std::vector<int64_t>;

/// Before opset 13, a softmax runs over its axis and all after it.
void spellOutSoftmaxAxes(const Graph& graph, Node& node) {
  const auto shape = staticShapeOf(graph, node.inputs.front());
  const int64_t rank = shape ? std::ssize(*shape) : 0;
  const bool flattens = graph.opset() < 13;
  auto axis = attributeOr<int64_t>(node, "axis", flattens ? 1 : -1);
  axis += axis < 0 ? rank : 0;
  Ints axes;
  for (int64_t i = axis; i >= 0 && i < rank && (flattens || i == axis); ++i) {
    axes.push_back(i);
  }
  node.attributes.erase("axis");
  node.attributes["axes"] = axes;
}

/// Upsample, and Resize before opset 11, have no region and sample in one way.
void moderniseResize(Node& node) {
  if (node.inputs.size() > 1) {
    node.inputs.insert(node.inputs.begin() + 1, "");
  }
  node.attributes["coordinate_transformation_mode"] = "asymmetric";
  node.attributes["nearest_mode"] = "simple";
  if (attributeOr<std::string>(node, "mode", "") == "bilinear") {
    node.attributes["mode"] = "linear";
  }
  if (const auto* height = node.attribute<float>("height_scale")) {
    node.attributes["scales"] =
        std::vector{1.0F, 1.0F, *height, attributeOr(node, "width_scale", 1.0F)};
    node.attributes.erase("height_scale");
    node.attributes.erase("width_scale");
  }
}

/// Before opset 19, runtimes disagree on whether a mean that counts padding also counts the cells
/// that `ceil_mode` adds beyond it.
bool leavesOverrunOpen(const Node& node, int64_t opset) {
  return node.op == "AveragePool" && opset < 19 &&
         attributeOr<int64_t>(node, "ceil_mode", 0) != 0 &&
         attributeOr<int64_t>(node, "count_include_pad", 0) != 0;
}

/// Before opset 7 the second operand lines up with `axis`, not with the last axes. Gives the node
/// that reshapes it, if it needs one.
std::optional<Node> alignSecondOperand(Graph& graph, Node& node, int64_t axis) {
  const auto first = staticShapeOf(graph, node.inputs[0]);
  auto second = staticShapeOf(graph, node.inputs[1]);
  if (!first || !second || axis < 0 || axis + second->size() >= first->size()) {
    return std::nullopt;
  }
  second->resize(first->size() - axis, 1);
  const std::string given = node.inputs[1];
  node.inputs[1] = graph.freshTensorName(given);
  if (const Tensor* constant = graph.initializer(given)) {
    graph.addInitializer(node.inputs[1], constant->reshaped(*second));
    return std::nullopt;
  }
  graph.setType(node.inputs[1], {.element = graph.typeOf(given)->element, .shape = second});
  return Node{
      .op = "Reshape", .inputs = {given}, .outputs = {node.inputs[1]}, .origins = node.origins};
}

std::optional<Node> moderniseOpset6(Graph& graph, Node& node) {
  std::optional<Node> reshape;
  const bool broadcasts = node.attributes.erase("broadcast") > 0;
  if (node.op == "PRelu") {
    reshape = alignSecondOperand(graph, node, 1);
  } else if (broadcasts && node.inputs.size() == 2) {
    reshape = alignSecondOperand(graph, node, attributeOr<int64_t>(node, "axis", -1));
    node.attributes.erase("axis");
  }
  if (node.op == "Dropout" && attributeOr<int64_t>(node, "is_test", 1) == 0) {
    node.attributes["training_mode"] = 1.0F;
  }
  for (const char* spent : {"consumed_inputs", "is_test", "output_sequence"}) {
    node.attributes.erase(spent);
  }
  return reshape;
}

}  // namespace

void unifyOpsets(Graph& graph) {
  const int64_t opset = graph.opset();
  for (const Node* original : graph.nodes()) {
    const std::string& op = original->op;
    const bool softmax = op == "Softmax" || op == "LogSoftmax";
    const bool oldResize = op == "Upsample" || (op == "Resize" && opset < 11);
    const bool openOverrun = leavesOverrunOpen(*original, opset);
    if (!original->domain.empty() || (!softmax && !oldResize && !openOverrun && opset >= 7)) {
      continue;
    }
    Node node = *original;
    if (softmax) {
      spellOutSoftmaxAxes(graph, node);
    } else if (oldResize) {
      moderniseResize(node);
    } else if (openOverrun) {
      node.attributes["overrun_undefined"] = int64_t{1};
    }
    const std::string name = node.name;
    if (auto reshape = opset < 7 ? moderniseOpset6(graph, node) : std::nullopt) {
      reshape->name = name + "_operand";
      graph.replaceNode(name, *reshape);
      graph.insertNodeAfter(std::string(original->name), std::move(node));
    } else {
      graph.replaceNode(name, std::move(node));
    }
  }
}

}  // namespace lamina
