#include <algorithm>
#include <ranges>

#include "converters/graph/queries.hpp"
#include "sdk/tools/cost/checked.hpp"
#include "sdk/tools/cost/operators.hpp"
#include "sdk/tools/cost/types.hpp"
#include "sdk/tools/cost/unit.hpp"

namespace lamina::cost {
namespace {

// Keeps the search for divisors short.
constexpr int64_t kMaxSide = int64_t{1} << 30;

template <class T>
const T& required(const Node& node, const std::string& key) {
  const T* value = node.attribute<T>(key);
  if (value == nullptr) {
    throw Error("it lacks the attribute " + key + ", or holds another type in it");
  }
  return *value;
}

Unit finnUnit(const Node& node) {
  const auto bits = [&](const std::string& key) {
    return ValueType::named(required<std::string>(node, key)).bits;
  };
  return {.width = required<int64_t>(node, "MW"),
          .height = required<int64_t>(node, "MH"),
          .vectors = elementCount(attributeOr(node, "numInputVectors", Shape{1})),
          .pe = intOr(node, "PE", 1),
          .simd = intOr(node, "SIMD", 1),
          .inputBits = bits("inputDataType"),
          .weightBits = bits("weightDataType"),
          .outputBits = intOr(node, "noActivation", 0) == 0 ? std::optional(bits("outputDataType"))
                                                            : std::nullopt,
          .thresholdBits = node.attributes.contains("accDataType") ? bits("accDataType") : 32,
          .memMode = attributeOr<std::string>(
              node, "mem_mode", node.op == "StreamingFCLayer_Batch" ? "const" : "decoupled"),
          .ramStyle = attributeOr<std::string>(node, "ram_style", "auto"),
          .resType = attributeOr<std::string>(node, "resType", "lut")};
}

/// Absent for a product of two maps, which has no weights to hold.
std::optional<Unit> plainUnit(const Graph& graph, const ValueTypes& types, const Node& node) {
  const size_t side = node.op == "Conv" || constantInput(graph, node, 1) ? 1 : 0;
  const std::optional<Tensor> weights = constantInput(graph, node, side);
  if (!weights || weights->shape().empty() || node.inputs.size() < 2 || node.outputs.empty()) {
    return std::nullopt;
  }
  const std::optional<Shape> result = staticShapeOf(graph, node.outputs[0]);
  if (!result) {
    throw Error("the shape of its output is unknown");
  }
  const Shape& shape = weights->shape();
  const bool transposed = intOr(node, side == 1 ? "transB" : "transA", 0) != 0;
  int64_t height = 1;
  int64_t width = shape.back();
  if (node.op == "Conv") {
    height = shape.front();
    width = elementCount(std::span(shape).subspan(1));
  } else if (shape.size() > 1) {
    height = shape[shape.size() - 2];
    if ((side == 1) != transposed) {
      std::swap(height, width);
    }
  }
  return Unit{.width = width,
              .height = height,
              .vectors = elementCount(*result) / std::max<int64_t>(height, 1),
              .inputBits = types.of(node.inputs[1 - side]).bits,
              .weightBits = types.of(node.inputs[side]).bits};
}

std::optional<int64_t> quantiserBits(const Graph& graph, const ValueTypes& types,
                                     const Node& node) {
  if (node.op == "BipolarQuant") {
    return 1;
  }
  if (isQuant(node)) {
    // Not from the type, which a zero point makes FLOAT32.
    const std::optional<Tensor> bits = constantInput(graph, node, 3);
    const double width = bits && bits->size() > 0 ? bits->doubles().front() : 0;
    return width >= 1 && width <= 64 ? std::optional(static_cast<int64_t>(width)) : std::nullopt;
  }
  if (node.op == "QuantizeLinear") {
    const TensorType* type = graph.typeOf(node.outputs[0]);
    return type != nullptr ? std::optional<int64_t>(bitsOf(type->element)) : std::nullopt;
  }
  return node.op == "MultiThreshold" ? std::optional(types.of(node.outputs[0]).bits) : std::nullopt;
}

/// For each tensor, the width of the first quantiser that it reaches through free nodes.
NameMap<int64_t> nextQuantisers(const Graph& graph, const ValueTypes& types) {
  NameMap<int64_t> next;
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    if (node->inputs.empty() || node->outputs.empty() || !isFree(*node)) {
      continue;
    }
    if (const std::optional<int64_t> bits = quantiserBits(graph, types, *node)) {
      next[node->inputs[0]] = *bits;
    } else if (const int64_t* later = lookUp(next, node->outputs[0])) {
      for (const std::string& input : node->inputs) {
        next[input] = *later;
      }
    }
  }
  return next;
}

}  // namespace

std::vector<Unit> unitsOf(const Graph& graph) {
  const ValueTypes types(graph);
  const NameMap<int64_t> next = nextQuantisers(graph, types);
  NodeNames names;
  std::vector<Unit> units;
  for (const Node* node : graph.nodes()) {
    if (!isFinnUnit(*node) && !isWeighted(*node)) {
      continue;
    }
    const std::string name = names.next(*node);
    try {
      std::optional<Unit> unit =
          isFinnUnit(*node) ? finnUnit(*node) : plainUnit(graph, types, *node);
      if (!unit) {
        continue;
      }
      if (const int64_t* bits = isWeighted(*node) ? lookUp(next, node->outputs[0]) : nullptr) {
        unit->outputBits = *bits;
      }
      if (std::min({unit->width, unit->height, unit->vectors}) < 1 ||
          std::max(unit->width, unit->height) > kMaxSide) {
        throw Error("it needs an input vector, and MW and MH from 1 to " +
                    std::to_string(kMaxSide));
      }
      // So that no folding's cycles overflow.
      product(unit->width, unit->height, unit->vectors);
      unit->node = node;
      unit->name = name;
      units.push_back(std::move(*unit));
    } catch (const Error& error) {
      throw Error(mention(*node) + ": " + error.what());
    }
  }
  return units;
}

}  // namespace lamina::cost
