#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "converters/graph/queries.hpp"
#include "converters/prepare/kernels.hpp"
#include "converters/prepare/lazy_tensors.hpp"
#include "converters/prepare/slices.hpp"
#include "converters/prepare/strided.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

Tensor reshape(const Operation& op) { return op.input(0).reshaped(op.shape); }

Tensor expand(const Operation& op) { return broadcastTo(op.input(0), op.shape); }

Tensor constantOfShape(const Operation& op) {
  const Tensor value = attributeOr(op.node, "value", Tensor::ofFloats({}, {0}));
  return broadcastTo(value.reshaped({}), op.shape);
}

Tensor transpose(const Operation& op) {
  const Tensor& x = op.input(0);
  std::vector<int64_t> order(x.shape().size());
  std::iota(order.rbegin(), order.rend(), 0);
  order = attributeOr(op.node, "perm", order);
  if (order == std::vector<int64_t>{1, 0}) {
    return lazyTranspose(x);
  }
  const std::vector<Walk> own = walksOf(x.shape());
  std::vector<Walk> walks(order.size());
  std::ranges::transform(order, walks.begin(), [&](int64_t axis) { return own.at(axis); });
  return takeElements(x, 0, std::move(walks), op.shape);
}

Tensor slice(const Operation& op) {
  std::vector<Walk> walks = walksOf(op.input(0).shape());
  const std::vector<AxisSlice> slices =
      slicesOf(op.graph, op.node).value_or(std::vector<AxisSlice>{});
  int64_t start = 0;
  for (size_t axis = 0; axis < slices.size(); ++axis) {
    start += slices[axis].start * walks[axis].stride;
    walks[axis] = {.count = slices[axis].count, .stride = slices[axis].step * walks[axis].stride};
  }
  return takeElements(op.input(0), start, std::move(walks), op.shape);
}

Tensor split(const Operation& op) {
  std::vector<Walk> walks = walksOf(op.input(0).shape());
  const int64_t axis = checkedAxis(intOr(op.node, "axis", 0), walks.size());
  std::vector<int64_t> sizes = listOperand(op.graph, op.node, "split", 1).value_or(Shape{});
  if (sizes.empty()) {
    const int64_t parts = std::ssize(op.node.outputs);
    sizes.assign(parts, (walks[axis].count + parts - 1) / parts);
  }
  const int64_t before = std::reduce(sizes.begin(), sizes.begin() + op.output);
  const int64_t start = before * walks[axis].stride;
  walks[axis].count = op.shape[axis];
  return takeElements(op.input(0), start, std::move(walks), op.shape);
}

Tensor gather(const Operation& op) {
  std::vector<Walk> walks = walksOf(op.input(0).shape());
  Walk& walk = walks[checkedAxis(intOr(op.node, "axis", 0), walks.size())];
  std::vector<int64_t> indices = op.input(1).integers();
  for (int64_t& index : indices) {
    if (index < -walk.count || index >= walk.count) {
      throw Error(fmt::format("index {} is outside an axis of size {}", index, walk.count));
    }
    index += index < 0 ? walk.count : 0;
  }
  walk = {.count = std::ssize(indices), .stride = walk.stride, .indices = indices};
  return takeElements(op.input(0), 0, std::move(walks), op.shape);
}

Tensor tile(const Operation& op) {
  const std::vector<int64_t> repeats = op.input(1).integers();
  std::vector<Walk> walks;
  for (const Walk& own : walksOf(op.input(0).shape())) {
    walks.push_back({.count = repeats.at(walks.size() / 2), .stride = 0});
    walks.push_back(own);
  }
  return takeElements(op.input(0), 0, std::move(walks), op.shape);
}

Tensor concat(const Operation& op) {
  const int64_t axis = checkedAxis(intOr(op.node, "axis", 0), op.shape.size());
  const int64_t rows = elementCount(std::span(op.shape).first(axis));
  std::vector<std::byte> result(elementCount(op.shape) * bitsOf(op.type) / 8);
  int64_t column = 0;
  for (size_t i = 0; i < op.node.inputs.size() && !result.empty(); ++i) {
    const std::vector<std::byte> part = op.input(i).bytes();
    const int64_t length = std::ssize(part) / rows;
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(part.begin() + row * length, length,
                  result.begin() + row * (std::ssize(result) / rows) + column);
    }
    column += length;
  }
  return Tensor::ofBytes(op.type, op.shape, std::move(result));
}

Tensor where(const Operation& op) {
  const std::vector<std::byte> condition = broadcastTo(op.input(0), op.shape).bytes();
  const std::vector<std::byte> ifTrue = broadcastTo(op.input(1), op.shape).bytes();
  std::vector<std::byte> result = broadcastTo(op.input(2), op.shape).bytes();
  const size_t width = bitsOf(op.type) / 8;
  for (size_t i = 0; i < result.size(); ++i) {
    result[i] = condition[i / width] != std::byte{0} ? ifTrue[i] : result[i];
  }
  return Tensor::ofBytes(op.type, op.shape, std::move(result));
}

constexpr Kernel kKernels[] = {
    {.op = "Concat", .compute = concat},
    {.op = "ConstantOfShape", .compute = constantOfShape},
    {.op = "Expand", .compute = expand},
    {.op = "Flatten", .compute = reshape, .isLazy = true},
    {.op = "Gather", .compute = gather},
    {.op = "Identity", .compute = reshape, .isLazy = true},
    {.op = "Reshape", .compute = reshape, .isLazy = true},
    {.op = "Slice", .compute = slice},
    {.op = "Split", .compute = split},
    {.op = "Squeeze", .compute = reshape, .isLazy = true},
    {.op = "Tile", .compute = tile},
    {.op = "Transpose", .compute = transpose},
    {.op = "Unsqueeze", .compute = reshape, .isLazy = true},
    {.op = "Where", .compute = where},
};

}  // namespace

std::span<const Kernel> movementKernels() { return kKernels; }

}  // namespace lamina
