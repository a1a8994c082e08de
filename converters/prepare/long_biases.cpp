#include "converters/prepare/long_biases.hpp"

#include <fmt/format.h>

#include "converters/graph/queries.hpp"

namespace lamina {

void trimLongBiases(Graph& graph, std::vector<std::string>& notes) {
  for (const Node* node : graph.nodes()) {
    if (qualifiedOp(*node) != "Conv" || !hasInput(*node, 2)) {
      continue;
    }
    const std::optional<Tensor> weights = constantInput(graph, *node, 1);
    const std::optional<Tensor> bias = constantInput(graph, *node, 2);
    if (!weights || !bias || weights->shape().empty() || bias->shape().size() != 1 ||
        bias->size() <= weights->shape().front()) {
      continue;
    }
    const int64_t filters = weights->shape().front();
    notes.push_back(fmt::format(
        "{} has {} filters but {} biases, so the export is probably faulty; the first {} are used, "
        "as in ONNX Runtime",
        mention(*node), filters, bias->size(), filters));
    Node trimmed = *node;
    trimmed.inputs[2] = graph.freshTensorName(node->inputs[2]);
    graph.addInitializer(trimmed.inputs[2],
                         {bias->type(), {filters}, bias->source(), bias->offset()});
    graph.replaceNode(std::string(node->name), std::move(trimmed));
  }
}

}  // namespace lamina
