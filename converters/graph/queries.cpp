#include "converters/graph/queries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "converters/onnx/constant.hpp"
#include "lamina/error.hpp"

namespace lamina {

const std::string& originOf(const Node& node) {
  return node.origins.empty() || node.origins.front().empty() ? node.name : node.origins.front();
}

std::string mention(const Node& node) {
  return fmt::format("node '{}' ({})", originOf(node), node.op);
}

std::string qualifiedOp(const Node& node) {
  return node.domain.empty() ? node.op : node.domain + ':' + node.op;
}

bool isAmong(std::string_view word, std::string_view words) {
  return std::ranges::any_of(std::views::split(words, ' '),
                             [&](auto candidate) { return std::ranges::equal(candidate, word); });
}

bool hasInput(const Node& node, size_t index) {
  return index < node.inputs.size() && !node.inputs[index].empty();
}

std::optional<Tensor> constantInput(const Graph& graph, const Node& node, size_t index) {
  if (!hasInput(node, index)) {
    return std::nullopt;
  }
  if (const Tensor* value = graph.initializer(node.inputs[index])) {
    return *value;
  }
  const Node* producer = graph.producer(node.inputs[index]);
  return producer != nullptr && qualifiedOp(*producer) == "Constant" ? constantValue(*producer)
                                                                     : std::nullopt;
}

std::optional<double> scalarOf(const Graph& graph, const std::string& tensor) {
  const Tensor* constant = graph.initializer(tensor);
  return constant != nullptr && constant->size() == 1 ? std::optional(constant->doubles().front())
                                                      : std::nullopt;
}

std::optional<Shape> staticShapeOf(const Graph& graph, const std::string& tensor) {
  const TensorType* type = graph.typeOf(tensor);
  return type != nullptr && type->isStatic() ? type->shape : std::nullopt;
}

const Shape* inputShape(const Graph& graph, const Node& node, size_t index) {
  const TensorType* type = hasInput(node, index) ? graph.typeOf(node.inputs[index]) : nullptr;
  return type != nullptr && type->shape ? &*type->shape : nullptr;
}

std::optional<std::vector<int64_t>> listOperand(const Graph& graph, const Node& node,
                                                std::string_view key, size_t index) {
  if (!hasInput(node, index)) {
    return attributeOr(node, key, std::vector<int64_t>{});
  }
  const std::optional<Tensor> list = constantInput(graph, node, index);
  return list ? std::optional(list->integers()) : std::nullopt;
}

Node withList(Graph& graph, Node node, const std::string& key, const Shape& values) {
  constexpr int64_t kListsAsInputsOpset = 13;
  if (graph.opset() >= kListsAsInputsOpset) {
    return withListInput(graph, std::move(node), values);
  }
  node.attributes.emplace(key, values);
  return node;
}

Node withListInput(Graph& graph, Node node, const Shape& values) {
  node.inputs.push_back(graph.freshTensorName(node.inputs.front() + "_list"));
  graph.addInitializer(node.inputs.back(), Tensor::ofIntegers({std::ssize(values)}, values));
  return node;
}

int64_t checkedAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw Error(fmt::format("a tensor of rank {} has no axis {}", rank, axis));
  }
  return axis < 0 ? axis + count : axis;
}

void forEachNested(const Node& node, const std::function<void(const Node&)>& visit) {
  visit(node);
  for (const auto& [key, value] : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&value)) {
      for (const Node* inner : (*body)->nodes()) {
        forEachNested(*inner, visit);
      }
    }
  }
}

std::vector<std::string> outputNames(const Graph& graph) {
  const auto names = graph.outputs() | std::views::transform(&ValueInfo::name);
  return {names.begin(), names.end()};
}

bool defines(const Graph& graph, std::string_view tensor) {
  return graph.producer(tensor) != nullptr || graph.initializer(tensor) != nullptr ||
         graph.input(tensor) != nullptr;
}

void edit(Graph& graph, const Node& original, const std::function<void(Node&)>& change) {
  Node node = original;
  change(node);
  graph.replaceNode(std::string(original.name), std::move(node));
}

}  // namespace lamina
