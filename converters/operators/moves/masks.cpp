#include <fmt/format.h>

#include "converters/operators/operator.hpp"
#include "converters/program/axis_matrix.hpp"

namespace lamina {
namespace {

/// A matrix of the last two axes of `x`: 1 on the diagonals that pass the test, and 0 elsewhere.
Term diagonalsOf(const Term& x, const std::function<bool(int64_t)>& test) {
  requireValid(x.rank() >= 2, "its input is no matrix");
  const Shape shape(x.shape.end() - 2, x.shape.end());
  AxisMatrix::requireRoomFor(elementCount(shape));
  std::vector<int64_t> mask(elementCount(shape));
  for (int64_t i = 0; i < std::ssize(mask); ++i) {
    mask[i] = test(i % shape[1] - i / shape[1]) ? 1 : 0;
  }
  return x.program->constant(Tensor::ofIntegers(shape, mask, DataType::Bool));
}

Term lowerTrilu(Operands& node) {
  const Term x = node.input(0);
  const std::vector<int64_t> k = node.integers("k", 1).value_or(Shape{0});
  requireValid(k.size() == 1, "its diagonal must be one value");
  const bool upper = node.integer("upper", 1) != 0;
  const Term kept = diagonalsOf(
      x, [&](int64_t diagonal) { return upper ? diagonal >= k.front() : diagonal <= k.front(); });
  // A product would keep a NaN that lies outside the triangle.
  return choose(kept, x, node.program().scalar(0));
}

Term lowerEyeLike(Operands& node) {
  node.ignore({"dtype"});
  const int64_t k = node.integer("k", 0);
  return diagonalsOf(node.input(0), [&](int64_t diagonal) { return diagonal == k; });
}

MaybePlace batchOfTrilu(BatchSite& site) {
  const BatchPlace place = site.lead();
  return placeIf(place.axis < site.rank(0) - 2, place);
}

// ONNX Runtime adds it to an index without a thought of overflow.
void checkDiagonal(const Graph& graph, const Node& node) {
  constexpr int64_t kFarthest = int64_t{1} << 62;
  const std::optional<Tensor> diagonal = constantInput(graph, node, 1);
  for (const int64_t k : diagonal ? diagonal->integers() : Shape{}) {
    if (k < -kFarthest || k > kFarthest) {
      throw Error(fmt::format("its diagonal {} passes the limit of {}", k, kFarthest));
    }
  }
}

constexpr Operator kMaskOperators[] = {
    {.name = "EyeLike", .lower = lowerEyeLike, .manual = "a constant"},
    {.name = "Trilu",
     .lower = lowerTrilu,
     .manual = "a choice between each element and 0",
     .batch = batchOfTrilu,
     .check = checkDiagonal},
};

}  // namespace

Family maskOperators() { return {"Diagonals", kMaskOperators}; }

}  // namespace lamina
