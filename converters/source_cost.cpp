#include "converters/source_cost.hpp"

#include "converters/graph/queries.hpp"

namespace lamina {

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
  if (op == "LSTM" || op == "GRU" || op == "RNN") {
    const Shape x = shape(node.inputs, 0);
    return elementCount(std::span(x).first(x.size() - 1)) *
           (elementCount(shape(node.inputs, 1)) + elementCount(shape(node.inputs, 2)));
  }
  return 0;
}

}  // namespace lamina
