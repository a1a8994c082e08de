#include <algorithm>

#include "converters/dialect/dialect.hpp"
#include "converters/graph/queries.hpp"

namespace lamina {
namespace {

/// The node that masks a softmax's input, past views, if nothing else sees its result.
const Node* maskingNode(const Graph& graph, const Node& softmax) {
  const Node* node = &softmax;
  do {
    const std::string& tensor = node->inputs.front();
    node = graph.readerCount(tensor) == 1 && !graph.isOutput(tensor) ? graph.producer(tensor)
                                                                     : nullptr;
  } while (node != nullptr &&
           isAmong(qualifiedOp(*node), "Cast Flatten Identity Reshape Transpose"));
  return node != nullptr && isAmong(qualifiedOp(*node), "Add Where") ? node : nullptr;
}

/// The constant with nothing below kMaskedOut; absent if it is that already.
std::optional<Tensor> bounded(const Tensor* constant) {
  if (constant == nullptr || !isFloating(constant->type())) {
    return std::nullopt;
  }
  const auto isTooLow = [](float value) { return value < kMaskedOut; };
  std::vector<float> values = constant->floats();
  if (std::ranges::none_of(values, isTooLow)) {
    return std::nullopt;
  }
  std::ranges::replace_if(values, isTooLow, kMaskedOut);
  return Tensor::ofFloats(constant->shape(), std::move(values));
}

}  // namespace

bool boundMasks(Graph& graph) {
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    const Node* masking = qualifiedOp(*node) == "Softmax" ? maskingNode(graph, *node) : nullptr;
    for (size_t i = 0; masking != nullptr && i < masking->inputs.size(); ++i) {
      if (const auto mask = bounded(graph.initializer(masking->inputs[i]))) {
        const std::string name = graph.freshTensorName(masking->inputs[i]);
        graph.addInitializer(name, *mask);
        edit(graph, *masking, [&](Node& masked) { masked.inputs[i] = name; });
        changed = true;
      }
    }
  }
  return changed;
}

}  // namespace lamina
