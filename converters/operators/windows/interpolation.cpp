#include "converters/operators/windows/interpolation.hpp"

#include "converters/constants/strided.hpp"

namespace lamina {
namespace {

Term fractionOf(const Term& coordinate, const Term& below) {
  return stored(stored(coordinate) - below);
}

/// One sparse map, of the cells of all samples.
Term atConstantPoints(const Term& x, const std::vector<std::vector<Neighbour>>& byAxis) {
  const Shape& points = byAxis.front().front().cell.shape;
  const int64_t count = elementCount(points);
  AxisMatrix::requireRoomFor(count);
  std::vector<AxisMatrix::Row> rows(count);
  for (int64_t point = 0; point < count; ++point) {
    rows[point] = {{point / points[2], 1}};
  }
  for (size_t axis = 0; axis < byAxis.size(); ++axis) {
    const int64_t length = x.shape[2 + axis];
    std::vector<AxisMatrix::Row> finer(count);
    for (const Neighbour& neighbour : byAxis[axis]) {
      const std::vector<double> cells = neighbour.cell.constant.doubles();
      const std::vector<float> weights = broadcastTo(neighbour.weight.constant, points).floats();
      for (int64_t point = 0; point < count; ++point) {
        if (cells[point] >= 0 && cells[point] < static_cast<double>(length)) {
          for (const Tap& tap : rows[point]) {
            finer[point].push_back({tap.index * length + static_cast<int64_t>(cells[point]),
                                    tap.weight * weights[point]});
          }
        }
      }
    }
    rows = std::move(finer);
  }
  const int64_t channels = x.shape[1];
  const Term cells = reshape(swapAxes(x, 0, 1), {channels, x.size() / channels});
  const Term sampled = mapAxes(cells, {{1, AxisMatrix(cells.shape[1], std::move(rows))}});
  return swapAxes(reshape(sampled, {channels, points[0], points[2]}), 0, 1);
}

/// Whether each of `length` cells is that of a neighbour, along an axis at which it has size 1.
Term isCellOf(const Neighbour& neighbour, int64_t axis, int64_t length) {
  const Term& cell = neighbour.cell;
  return cell.isConstant() ? equal(cell, positionsAlong(*cell.program, cell.rank(), axis, length))
                           : emit(op::OneHot{axis, length}, {cell});
}

Term isCellOfAny(const std::vector<Neighbour>& neighbours, int64_t axis, int64_t length) {
  Term any = isCellOf(neighbours.front(), axis, length);
  for (const Neighbour& neighbour : std::span(neighbours).subspan(1)) {
    any = emit(op::Logic{op::Logic::Kind::Or}, {any, isCellOf(neighbour, axis, length)});
  }
  return any;
}

Term atDataPoints(const Term& x, const std::vector<std::vector<Neighbour>>& byAxis) {
  Term y = reshape(x, replaceAxis(x.shape, x.rank() - 1, {x.shape.back(), 1}));
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    const int64_t length = x.shape[axis];
    const Term weights = weightsOfCells(byAxis[axis - 2], 1, length);
    y = reshape(
        y, {x.shape[0], y.size() / x.shape[0] / length / y.shape.back(), length, y.shape.back()});
    const Shape byPoint = replaceAxis(weights.shape, 1, {1, length});
    const Term terms = y * reshape(weights, byPoint);
    // ONNX reads only the neighbours, so a NaN in another cell spoils nothing.
    const Term isRead = reshape(isCellOfAny(byAxis[axis - 2], 1, length), byPoint);
    y = reduce(emit(op::Choose{.onlyEndsNaN = true}, {isRead, terms, x.program->scalar(0)}), {2},
               Reduction::Sum);
  }
  return reshape(y, {x.shape[0], x.shape[1], y.shape.back()});
}

}  // namespace

std::vector<Neighbour> linearNeighbours(const Term& coordinate) {
  const Term below = floorOf(coordinate);
  const Term fraction = fractionOf(coordinate, below);
  return {{below, -fraction + 1.0F}, {below + 1.0F, fraction}};
}

std::vector<Neighbour> cubicNeighbours(const Term& coordinate) {
  constexpr float kSharpness = -0.75F;
  const Term below = floorOf(coordinate);
  const Term after = fractionOf(coordinate, below);
  const Term before = -after + 1.0F;
  const auto near = [](const Term& d) {
    return (d * (kSharpness + 2) + -(kSharpness + 3)) * d * d + 1.0F;
  };
  const Term both = after * before * kSharpness;
  return {{below + -1.0F, both * before},
          {below, near(after)},
          {below + 1.0F, near(before)},
          {below + 2.0F, both * after}};
}

Term weightsOfCells(const std::vector<Neighbour>& neighbours, int64_t axis, int64_t length) {
  std::vector<Term> terms;
  terms.reserve(neighbours.size());
  for (const Neighbour& neighbour : neighbours) {
    terms.push_back(isCellOf(neighbour, axis, length) * neighbour.weight);
  }
  return sum(terms);
}

Term sampleAt(const Term& x, const std::vector<std::vector<Neighbour>>& byAxis) {
  if (byAxis.front().front().cell.isConstant()) {
    return atConstantPoints(x, byAxis);
  }
  return atDataPoints(x, byAxis);
}

}  // namespace lamina
