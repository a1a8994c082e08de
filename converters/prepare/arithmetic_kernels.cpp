#include <algorithm>
#include <cmath>
#include <functional>

#include "converters/graph/queries.hpp"
#include "converters/prepare/kernels.hpp"
#include "converters/prepare/lazy_tensors.hpp"
#include "converters/prepare/strided.hpp"
#include "lamina/error.hpp"

// Integers are computed as int64. Floats are computed as double and then rounded to their type,
// which for +, -, *, / and the square root gives the bits that the type's own arithmetic gives.

namespace lamina {
namespace {

constexpr int64_t kBlockElements = 1 << 16;

Tensor tensorOf(const std::vector<double>& values, DataType type) {
  return Tensor::ofDoubles({std::ssize(values)}, values, type);
}

Tensor tensorOf(const std::vector<int64_t>& values, DataType type) {
  return Tensor::ofIntegers({std::ssize(values)}, values, type);
}

template <class T>
std::vector<T> blockOf(const Tensor& tensor, int64_t first, int64_t count) {
  const bool repeated = tensor.size() == 1;
  const Tensor part(tensor.type(), {repeated ? 1 : count}, tensor.source(),
                    tensor.offset() + (repeated ? 0 : first * bitsOf(tensor.type()) / 8));
  std::vector<T> values;
  if constexpr (std::is_same_v<T, double>) {
    values = part.doubles();
  } else {
    values = part.integers();
  }
  values.resize(count, T{values.front()});
  return values;
}

// Folds `combine` over the broadcast inputs, a block at a time. A unary operator's only input is
// both of its arguments.
template <class T>
Tensor combineAs(const Operation& op, T (*combine)(T, T), bool unary) {
  std::vector<Tensor> inputs;
  inputs.reserve(op.node.inputs.size());
  for (size_t i = 0; i < op.node.inputs.size(); ++i) {
    inputs.push_back(op.input(i).size() == 1 ? op.input(i) : broadcastTo(op.input(i), op.shape));
  }
  const int64_t size = elementCount(op.shape);
  std::vector<std::byte> result;
  result.reserve(size * bitsOf(op.type) / 8);
  for (int64_t first = 0; first < size; first += kBlockElements) {
    const int64_t count = std::min(kBlockElements, size - first);
    std::vector<T> values = blockOf<T>(inputs.front(), first, count);
    for (size_t i = unary ? 0 : 1; i < inputs.size(); ++i) {
      std::ranges::transform(values, blockOf<T>(inputs[i], first, count), values.begin(), combine);
    }
    const std::vector<std::byte> bytes = tensorOf(values, op.type).bytes();
    result.insert(result.end(), bytes.begin(), bytes.end());
  }
  return Tensor::ofBytes(op.type, op.shape, std::move(result));
}

template <auto OfFloats, auto OfIntegers = OfFloats>
Tensor binary(const Operation& op) {
  if (isFloating(op.input(0).type())) {
    return combineAs<double>(
        op, [](double a, double b) -> double { return OfFloats(a, b); }, false);
  }
  return combineAs<int64_t>(
      op, [](int64_t a, int64_t b) -> int64_t { return OfIntegers(a, b); }, false);
}

template <auto OfFloats, auto OfIntegers = OfFloats>
Tensor unary(const Operation& op) {
  if (isFloating(op.input(0).type())) {
    return combineAs<double>(op, [](double a, double) -> double { return OfFloats(a); }, true);
  }
  return combineAs<int64_t>(op, [](int64_t a, int64_t) -> int64_t { return OfIntegers(a); }, true);
}

// Unsigned arithmetic wraps where signed arithmetic would be undefined.
template <template <class> class Operator>
Tensor wrapping(const Operation& op) {
  return binary<Operator<double>{}, Operator<uint64_t>{}>(op);
}

int64_t quotient(int64_t a, int64_t b) {
  if (b == 0) {
    throw Error("it divides an integer by zero");
  }
  return b == -1 ? 0 - static_cast<uint64_t>(a) : a / b;
}

int64_t truncatedRemainder(int64_t a, int64_t b) {
  return a - static_cast<uint64_t>(quotient(a, b)) * b;
}

int64_t flooredRemainder(int64_t a, int64_t b) {
  const int64_t rest = truncatedRemainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Tensor modulo(const Operation& op) {
  constexpr auto ofFloats = [](double a, double b) { return std::fmod(a, b); };
  return intOr(op.node, "fmod", 0) != 0 ? binary<ofFloats, truncatedRemainder>(op)
                                        : binary<ofFloats, flooredRemainder>(op);
}

// ONNX Runtime takes integer powers in floating point, too.
Tensor power(const Operation& op) {
  return combineAs<double>(op, [](double a, double b) { return std::pow(a, b); }, false);
}

template <class T>
Tensor rangeOf(const Operation& op, T value, T step) {
  std::vector<std::conditional_t<std::is_integral_v<T>, int64_t, double>> values(op.shape.at(0));
  for (auto& element : values) {
    element = value;
    value += step;
  }
  return tensorOf(values, op.type);
}

// The steps are summed in the tensor's own type, as ONNX defines it.
Tensor range(const Operation& op) {
  const Tensor& start = op.input(0);
  const Tensor& step = op.input(2);
  if (op.type == DataType::Float) {
    return rangeOf(op, start.floats().at(0), step.floats().at(0));
  }
  return isFloating(op.type) ? rangeOf(op, start.doubles().at(0), step.doubles().at(0))
                             : rangeOf<uint64_t>(op, start.integers().at(0), step.integers().at(0));
}

Tensor cast(const Operation& op) { return lazyCast(op.input(0), op.type); }

template <auto Apply>
Tensor quantisation(const Operation& op) {
  const Tensor& scale = op.input(1);
  const int64_t axis = intOr(op.node, "axis", 1);
  return Apply(op.input(0),
               {.scale = scale,
                .zeroPoint = hasInput(op.node, 2) ? op.input(2) : Tensor(),
                .axis = scale.size() == 1 ? 0 : checkedAxis(axis, op.shape.size()),
                .blockSize = intOr(op.node, "block_size", 0)},
               op.type);
}

constexpr auto kLarger = [](auto a, auto b) { return a > b || std::isnan(a) ? a : b; };
constexpr auto kSmaller = [](auto a, auto b) { return a < b || std::isnan(a) ? a : b; };
constexpr auto kNegate = [](uint64_t a) { return 0 - a; };

constexpr Kernel kKernels[] = {
    {"Abs",
     unary<[](double a) { return std::abs(a); }, [](int64_t a) { return a < 0 ? kNegate(a) : a; }>},
    {"Add", wrapping<std::plus>},
    {"And", binary<std::logical_and{}>},
    {.op = "Cast", .compute = cast, .isLazy = true},
    {.op = "CastLike", .compute = cast, .isLazy = true},
    {"Ceil", unary<[](double a) { return std::ceil(a); }>},
    {.op = "DequantizeLinear", .compute = quantisation<lazyDequantise>, .isLazy = true},
    {"Div", binary<std::divides{}, quotient>},
    {"Equal", binary<std::equal_to{}>},
    {"Floor", unary<[](double a) { return std::floor(a); }>},
    {"Greater", binary<std::greater{}>},
    {"GreaterOrEqual", binary<std::greater_equal{}>},
    {"Less", binary<std::less{}>},
    {"LessOrEqual", binary<std::less_equal{}>},
    {"Max", binary<kLarger>},
    {"Min", binary<kSmaller>},
    {"Mod", modulo},
    {"Mul", wrapping<std::multiplies>},
    {"Neg", unary<std::negate{}, kNegate>},
    {"Not", unary<std::logical_not{}>},
    {"Or", binary<std::logical_or{}>},
    {"Pow", power},
    {.op = "QuantizeLinear", .compute = quantisation<lazyQuantise>, .isLazy = true},
    {"Range", range},
    {"Reciprocal", unary<[](double a) { return 1 / a; }>},
    {"Sqrt", unary<[](double a) { return std::sqrt(a); }>},
    {"Sub", wrapping<std::minus>},
};

}  // namespace

std::span<const Kernel> arithmeticKernels() { return kKernels; }

}  // namespace lamina
