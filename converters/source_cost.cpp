#include "converters/source_cost.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "converters/graph/einsum_equation.hpp"
#include "converters/graph/queries.hpp"

namespace lamina {
namespace {

/// The inputs are multiplied pair by pair, each pair over the labels that it holds.
int64_t einsumMultiplyAdds(const Graph& graph, const Node& node) {
  const std::optional<EinsumEquation> equation = equationOf(graph, node);
  std::map<char, int64_t> sizes;
  int64_t total = 0;
  for (size_t i = 0; equation && i < node.inputs.size(); ++i) {
    const std::string& labels = equation->inputs[i];
    const Shape shape = staticShapeOf(graph, node.inputs[i]).value_or(Shape(labels.size()));
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      sizes[labels[axis]] = std::max(sizes[labels[axis]], shape[axis]);
    }
    const auto all = std::views::values(sizes);
    total += i > 0 ? elementCount(Shape(all.begin(), all.end())) : 0;
    const std::string later =
        std::accumulate(equation->inputs.begin() + i + 1, equation->inputs.end(), equation->result);
    std::erase_if(sizes,
                  [&](const auto& size) { return later.find(size.first) == std::string::npos; });
  }
  return total;
}

}  // namespace

int64_t multiplyAdds(const Graph& graph, const Node& node) {
  const auto shape = [&](const std::vector<std::string>& names, size_t i) {
    const Shape known =
        i < names.size() ? staticShapeOf(graph, names[i]).value_or(Shape{0}) : Shape{0};
    return known.empty() ? Shape{1} : known;
  };
  const auto rowSize = [](const Shape& sizes) { return elementCount(std::span(sizes).subspan(1)); };
  const std::string_view op =
      std::string_view(node.op).substr(node.op.starts_with("Fused") ? 5 : 0);
  if (op == "Conv") {
    return elementCount(shape(node.outputs, 0)) * rowSize(shape(node.inputs, 1));
  }
  if (op == "ConvTranspose") {
    return elementCount(shape(node.inputs, 0)) * rowSize(shape(node.inputs, 1));
  }
  if (op == "Gemm" || op == "MatMul") {
    const Shape left = shape(node.inputs, 0);
    const bool transposed = attributeOr<int64_t>(node, "transA", 0) != 0 && left.size() > 1;
    return elementCount(shape(node.outputs, 0)) * left[left.size() - (transposed ? 2 : 1)];
  }
  if (op == "Einsum") {
    return einsumMultiplyAdds(graph, node);
  }
  if (op == "Attention") {
    // Each element of the queries, and of the result, meets every new and past key.
    const auto keysIn = [](const Shape& keys) { return keys.size() < 2 ? 0 : keys.end()[-2]; };
    return (elementCount(shape(node.inputs, 0)) + elementCount(shape(node.outputs, 0))) *
           (keysIn(shape(node.inputs, 1)) + keysIn(shape(node.inputs, 4)));
  }
  if (op == "LSTM" || op == "GRU" || op == "RNN") {
    const Shape x = shape(node.inputs, 0);
    return elementCount(std::span(x).first(x.size() - 1)) *
           (elementCount(shape(node.inputs, 1)) + elementCount(shape(node.inputs, 2)));
  }
  return 0;
}

}  // namespace lamina
