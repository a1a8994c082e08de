#include "converters/prepare/fold.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "converters/graph/queries.hpp"
#include "converters/onnx/runtime.hpp"
#include "converters/prepare/kernels.hpp"
#include "converters/prepare/runtime_guard.hpp"
#include "converters/prepare/schemas.hpp"
#include "lamina/error.hpp"
#include "weights/float8.hpp"

namespace lamina {
namespace {

constexpr int64_t kMaxConstantBytes = int64_t{1} << 30;
constexpr int64_t kMaxBytesComputed = int64_t{4} << 30;
// A Loop may never end.
constexpr std::chrono::seconds kMaxRunTime{30};

// Shape and Size need no more than the shape of their input.
std::optional<Tensor> measure(const Graph& graph, const Node& node) {
  const Shape* shape = inputShape(graph, node, 0);
  if (shape == nullptr || !node.domain.empty() || (node.op != "Shape" && node.op != "Size")) {
    return std::nullopt;
  }
  const int64_t rank = std::ssize(*shape);
  const auto bound = [&](std::string_view key, int64_t fallback) {
    const int64_t axis = intOr(node, key, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const auto sizes = std::span(*shape).subspan(start, std::max(bound("end", rank), start) - start);
  if (std::ranges::count(sizes, -1) > 0) {
    return std::nullopt;
  }
  return node.op == "Shape" ? Tensor::ofIntegers({std::ssize(sizes)}, sizes)
                            : Tensor::ofIntegers({}, Shape{elementCount(sizes)});
}

// Whether the node is a known function of its inputs alone.
bool isRepeatable(const Graph& graph, const Node& node) {
  bool repeatable = true;
  forEachNested(node, [&](const Node& inner) {
    const std::optional<Tensor> training = constantInput(graph, inner, 2);
    const bool drops = inner.op == "Dropout" && hasInput(inner, 2) &&
                       (!training || training->integers() != Shape{0});
    repeatable = repeatable && !drops && hasSchema(graph, inner) && isSafeToRun(inner) &&
                 !isAmong(inner.op,
                          "Bernoulli Multinomial RandomNormal RandomNormalLike "
                          "RandomUniform RandomUniformLike");
  });
  return repeatable;
}

// The types whose every value the kernels hold in an int64 or a double.
bool isPlain(DataType type) {
  using enum DataType;
  constexpr DataType kPlain[] = {Float, Double, Float16, BFloat16, Bool,   Int8,
                                 UInt8, Int16,  UInt16,  Int32,    UInt32, Int64};
  return std::ranges::count(kPlain, type) > 0;
}

const Kernel* kernelFor(const Graph& graph, const Node& node,
                        const std::vector<TensorType>& types) {
  const auto readable = [&](const std::string& input) {
    const Tensor* value = graph.initializer(input);
    if (value == nullptr) {
      return input.empty() || node.op == "CastLike";
    }
    const bool packed = bitsOf(value->type()) == 4 || float8Values(value->type()) != nullptr;
    return isPlain(value->type()) || (packed && isAmong(node.op, "Cast DequantizeLinear"));
  };
  const auto writable = [](const TensorType& type) {
    return type.isStatic() && isPlain(type.element);
  };
  // Opset 6 aligns operands by an attribute.
  const bool aligned = node.attributes.contains("broadcast") && node.attributes.contains("axis");
  if (!node.domain.empty() || aligned || !std::ranges::all_of(node.inputs, readable) ||
      !std::ranges::all_of(types, writable)) {
    return nullptr;
  }
  for (const std::span<const Kernel> table : {movementKernels(), arithmeticKernels()}) {
    if (const auto found = std::ranges::find(table, node.op, &Kernel::op); found != table.end()) {
      return &*found;
    }
  }
  return nullptr;
}

}  // namespace

std::optional<std::vector<Tensor>> ConstantFolder::fold(const Graph& graph, const Node& node,
                                                        const std::vector<TensorType>& types) {
  if (const std::optional<Tensor> measured = measure(graph, node)) {
    return std::vector{*measured};
  }
  const auto isConstant = [&](const std::string& tensor) {
    return graph.initializer(tensor) != nullptr || deferred_.contains(tensor);
  };
  // CastLike takes only the type of its second input.
  const bool constant = node.op == "CastLike" && kernelFor(graph, node, types) != nullptr
                            ? graph.initializer(node.inputs[0]) != nullptr
                            : std::ranges::all_of(tensorsReadBy(node), isConstant);
  if (!constant || !isRepeatable(graph, node)) {
    return std::nullopt;
  }
  if (std::ranges::any_of(types, [](const TensorType& type) {
        return !type.opaque.empty() ||
               (type.element != DataType::Undefined && bitsOf(type.element) == 0);
      })) {
    deferred_.insert(node.outputs.begin(), node.outputs.end());
    return std::nullopt;
  }
  const Kernel* kernel = kernelFor(graph, node, types);
  if (kernel == nullptr) {
    return runInRuntime(graph, node, types);
  }
  std::vector<Tensor> values;
  for (const TensorType& type : types) {
    const Shape shape = type.shape.value_or(Shape{});
    if (!kernel->isLazy && (node.op != "Transpose" || shape.size() != 2)) {
      charge(type);
    }
    values.push_back(kernel->compute({graph, node, values.size(), type.element, shape}));
  }
  return values;
}

void ConstantFolder::charge(const TensorType& type) {
  const Shape shape = type.shape.value_or(Shape{});
  const int64_t width = std::max(bitsOf(type.element) / 8, 1);
  if (elementCount(shape) > kMaxConstantBytes / width) {
    throw Error(fmt::format("it computes a constant of shape {}, and the limit for one is {} GiB",
                            toString(shape), kMaxConstantBytes >> 30));
  }
  bytesComputed_ += elementCount(shape) * width;
  if (bytesComputed_ > kMaxBytesComputed) {
    throw Error(fmt::format("the constants that the model computes pass the limit of {} GiB",
                            kMaxBytesComputed >> 30));
  }
}

std::vector<Tensor> ConstantFolder::runInRuntime(const Graph& graph, const Node& node,
                                                 const std::vector<TensorType>& types) {
  std::vector<Tensor> empties;
  for (const TensorType& type : types) {
    if (type.isStatic() && type.shape && elementCount(*type.shape) == 0) {
      empties.push_back(Tensor::ofBytes(type.element, *type.shape, {}));
    }
  }
  if (empties.size() == types.size()) {
    return empties;
  }
  checkRunnableInputs(graph, node);
  std::vector<std::string> outputs;
  for (size_t i = 0; i < types.size(); ++i) {
    if (!node.outputs[i].empty()) {
      outputs.push_back(node.outputs[i]);
    }
    if (types[i].isStatic()) {
      charge(types[i]);
    }
  }
  std::vector<Tensor> values = RuntimeSession(graph, outputs).run({}, kMaxRunTime);
  for (size_t i = 0; i < types.size(); ++i) {
    if (node.outputs[i].empty()) {
      values.insert(values.begin() + i, Tensor());
    } else if (!types[i].isStatic()) {
      charge({.element = values[i].type(), .shape = values[i].shape()});
    }
  }
  return values;
}

}  // namespace lamina
