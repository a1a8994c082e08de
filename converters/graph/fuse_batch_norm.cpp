#include <algorithm>
#include <cmath>
#include <limits>

#include "converters/graph/queries.hpp"
#include "lamina/pattern.hpp"
#include "lamina/transforms.hpp"

namespace lamina {
namespace {

constexpr size_t kScale = 1;
constexpr size_t kBias = 2;

struct Parameters {
  Tensor scale;
  Tensor bias;
};

bool isSpatialInference(const Graph& graph, const Node& norm) {
  const bool hasIsTest = graph.opset() >= 1 && graph.opset() < 7;
  return norm.inputs.size() == 5 && !norm.outputs.empty() &&
         std::all_of(norm.outputs.begin() + 1, norm.outputs.end(),
                     [](const std::string& statistic) { return statistic.empty(); }) &&
         intOr(norm, "spatial", 1) != 0 && intOr(norm, "training_mode", 0) == 0 &&
         (!hasIsTest || intOr(norm, "is_test", 0) != 0);
}

/// Narrower parameters would round the fused values more than float32 does.
bool isWideVector(const Tensor* parameter) {
  return parameter != nullptr && parameter->shape().size() == 1 &&
         (parameter->type() == DataType::Float || parameter->type() == DataType::Double);
}

bool isPerChannel(const Graph& graph, const Node& norm, const Shape& shape, int64_t channels) {
  const TensorType* data = graph.typeOf(norm.inputs.front());
  if (data == nullptr || !data->shape) {
    const bool isLooseImage = graph.producer(norm.inputs.front()) == nullptr;
    return shape.empty() || shape == Shape{1} || (isLooseImage && shape == Shape{channels, 1, 1});
  }
  const int64_t firstAxis = std::ssize(*data->shape) - std::ssize(shape);
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] != 1 && (firstAxis + i != 1 || shape[i] != channels)) {
      return false;
    }
  }
  return firstAxis >= 0;
}

/// The constant that `node` combines with `data`, for each channel.
std::optional<std::vector<double>> operand(const Graph& graph, const Node& norm, const Node& node,
                                           const std::string& data, int64_t channels) {
  // Before operator set 7, `axis` aligned the operands in another way.
  if (node.inputs.size() != 2 || node.outputs.size() != 1 || node.attributes.contains("axis") ||
      graph.isOutput(data) || !graph.isDefinedOnce(data)) {
    return std::nullopt;
  }
  const Tensor* constant = graph.initializer(node.inputs[node.inputs[0] == data ? 1 : 0]);
  if (constant == nullptr || !isFloating(constant->type()) ||
      !isPerChannel(graph, norm, constant->shape(), channels)) {
    return std::nullopt;
  }
  const std::vector<double> values = constant->doubles();
  return values.size() == 1 ? std::vector<double>(channels, values.front()) : values;
}

std::optional<Parameters> fusedParameters(const Graph& graph, const Match& found) {
  const Node& norm = found.node("norm");
  if (!isSpatialInference(graph, norm)) {
    return std::nullopt;
  }
  const Tensor* oldScale = graph.initializer(norm.inputs[kScale]);
  const Tensor* oldBias = graph.initializer(norm.inputs[kBias]);
  if (!isWideVector(oldScale) || !isWideVector(oldBias) || oldScale->size() != oldBias->size()) {
    return std::nullopt;
  }
  const int64_t channels = oldScale->size();
  const auto factors = operand(graph, norm, found.node("mul"), found.tensor("norm"), channels);
  const auto terms = operand(graph, norm, found.node("add"), found.tensor("mul"), channels);
  if (!factors || !terms) {
    return std::nullopt;
  }
  const auto fits = [](double value) {
    return std::abs(value) <= std::numeric_limits<float>::max();
  };
  std::vector<double> scale = oldScale->doubles();
  std::vector<double> bias = oldBias->doubles();
  for (int64_t c = 0; c < channels; ++c) {
    scale[c] *= (*factors)[c];
    bias[c] = bias[c] * (*factors)[c] + (*terms)[c];
    if (!fits(scale[c]) || !fits(bias[c])) {
      return std::nullopt;
    }
  }
  return Parameters{Tensor::ofDoubles({channels}, scale, oldScale->type()),
                    Tensor::ofDoubles({channels}, bias, oldBias->type())};
}

/// Keeps the parameter's name unless something else uses the old value.
void setParameter(Graph& graph, Node& norm, size_t index, Tensor value) {
  std::string& name = norm.inputs[index];
  if (graph.readerCount(name) > 1 || graph.isOutput(name) ||
      std::ranges::count(norm.inputs, name) > 1) {
    name = graph.freshTensorName(name);
  }
  graph.addInitializer(name, std::move(value));
}

void fuse(Graph& graph, const Match& found, const Parameters& parameters) {
  Node norm = found.node("norm");
  norm.outputs = found.node("add").outputs;
  for (const Node* absorbed : {&found.node("mul"), &found.node("add")}) {
    norm.origins.insert(norm.origins.end(), absorbed->origins.begin(), absorbed->origins.end());
    graph.removeNode(absorbed->name);
  }
  setParameter(graph, norm, kScale, parameters.scale);
  setParameter(graph, norm, kBias, parameters.bias);
  graph.replaceNode(found.root->name, std::move(norm));
}

}  // namespace

bool fuseMulAddIntoBatchNorm(Graph& graph) {
  std::optional<Parameters> parameters;
  const Transform transform{
      .pattern = ChainPattern("BatchNormalization", "norm", {{"Mul", "mul", {{"Add", "add"}}}}),
      .isEligible =
          [&](const Graph& current, const Match& found) {
            parameters = fusedParameters(current, found);
            return parameters.has_value();
          },
      .rewrite = [&](Graph& current, const Match& found) { fuse(current, found, *parameters); }};
  return transform(graph);
}

}  // namespace lamina
