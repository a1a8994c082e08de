#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/graph.hpp"

// What the passes ask of a node or a graph, over and over.

namespace lamina {

/// The name that the file gives the node, or else its own.
const std::string& originOf(const Node& node);

/// As in "node '/stem/Conv' (Conv)".
std::string mention(const Node& node);

/// The operator, after its domain unless that is ONNX's own: "Conv", "com.microsoft:Gelu".
std::string qualifiedOp(const Node& node);

/// Whether `word` is one of the space-separated `words`.
bool isAmong(std::string_view word, std::string_view words);

template <class T>
T attributeOr(const Node& node, std::string_view key, const T& fallback) {
  const T* value = node.attribute<T>(key);
  return value != nullptr ? *value : fallback;
}

inline int64_t intOr(const Node& node, std::string_view key, int64_t fallback) {
  return attributeOr(node, key, fallback);
}

bool hasInput(const Node& node, size_t index);

/// The value of an initializer or a Constant; absent if the input is omitted or neither.
std::optional<Tensor> constantInput(const Graph& graph, const Node& node, size_t index);

/// Absent unless the tensor is an initializer of one element.
std::optional<double> scalarOf(const Graph& graph, const std::string& tensor);

/// Absent unless every size is known.
std::optional<Shape> staticShapeOf(const Graph& graph, const std::string& tensor);

/// Null if the input is omitted or of unknown rank.
const Shape* inputShape(const Graph& graph, const Node& node, size_t index);

/// A list that early opsets hold in the attribute `key` and later ones in input `index`. Empty if
/// it is omitted, absent if it is not constant.
std::optional<std::vector<int64_t>> listOperand(const Graph& graph, const Node& node,
                                                std::string_view key, size_t index);

/// Gives a new node such a list, in the place where the graph's opset has it.
Node withList(Graph& graph, Node node, const std::string& key, const Shape& values);
/// The same for a list that is an input in every opset.
Node withListInput(Graph& graph, Node node, const Shape& values);

/// Counts a negative axis from the end. Throws Error if it is out of range.
int64_t checkedAxis(int64_t axis, size_t rank);

/// Visits the node and all nodes of its subgraphs.
void forEachNested(const Node& node, const std::function<void(const Node&)>& visit);

std::vector<std::string> outputNames(const Graph& graph);

/// Whether an input, an initializer or a node of this graph gives the tensor.
bool defines(const Graph& graph, std::string_view tensor);

/// Changes a node in place.
void edit(Graph& graph, const Node& original, const std::function<void(Node&)>& change);

}  // namespace lamina
