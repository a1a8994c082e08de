#include <algorithm>
#include <cmath>

#include "converters/operators/operator.hpp"
#include "converters/operators/windows/interpolation.hpp"

namespace lamina {
namespace {

Term column(const Term& x, int64_t index) { return at(x, x.rank() - 1, index); }

/// Along one axis of a GridSample, for `share` from -1 to 1 across it.
std::vector<Neighbour> neighboursOnGrid(Operands& node, const Term& share, int64_t size) {
  Program& out = node.program();
  const std::string mode = node.text("mode", "linear");
  const std::string padding = node.text("padding_mode", "zeros");
  requireValid(isAmong(mode, "linear bilinear nearest cubic bicubic") &&
                   isAmong(padding, "zeros border reflection"),
               "its mode or padding_mode is unknown");
  if (mode != "nearest") {
    out.approximateFromNowOn();
  }
  const bool corners = node.integer("align_corners", 0) != 0;
  const auto length = static_cast<float>(size);
  const Term fromEdge = stored(share + 1.0F);
  const Term coordinate = stored(corners ? fromEdge * ((length - 1) / 2)
                                         : stored(stored(fromEdge * length) + -1.0F) * 0.5F);
  // Further out all cells are alike; or, if they repeat, a coordinate has no fraction left.
  const float reach = padding == "reflection" ? kLargestDividend - 2 : length + 2;
  const Term bounded = clamp(coordinate, -reach, reach);
  const auto mixed = mode.ends_with("linear") ? linearNeighbours : cubicNeighbours;
  std::vector<Neighbour> neighbours =
      mode == "nearest" ? std::vector<Neighbour>{{roundToEven(bounded), out.scalar(1)}}
                        : mixed(bounded);
  const float period = corners ? std::max(2 * length - 2, 1.0F) : 2 * length;
  for (Neighbour& neighbour : neighbours) {
    Term& cell = neighbour.cell;
    if (padding == "border") {
      cell = clamp(cell, 0, length - 1);
    } else if (padding == "reflection") {
      const Term phase = emit(op::Remainder{}, {cell, out.scalar(period)});
      cell = minimum(phase, -phase + (corners ? period : period - 1));
    }
  }
  return neighbours;
}

Term lowerGridSample(Operands& node) {
  const Term x = node.input(0);
  const Term grid = node.input(1);
  const int64_t axes = x.rank() - 2;
  requireValid(axes > 0 && x.size() > 0 && grid.rank() == x.rank() && grid.shape[0] == x.shape[0] &&
                   grid.shape.back() == axes,
               "its grid does not fit its input");
  const Term points = reshape(grid, {x.shape[0], 1, grid.size() / x.shape[0] / axes, axes});
  std::vector<std::vector<Neighbour>> byAxis(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    byAxis[axis] = neighboursOnGrid(node, column(points, axes - 1 - axis), x.shape[2 + axis]);
  }
  return reshape(sampleAt(x, byAxis), node.outputShape());
}

MaybePlace batchOfGridSample(BatchSite& site) {
  const BatchPlace place = site.lead(site.place(0) ? 0 : 1);
  return placeIf(place.axis == 0 && site.pairs(0, place) && site.pairs(1, place), place);
}

/// The weights with which a RoiAlign reads the rows (axis 0) or the columns of its map, as
/// [regions, bins, terms, cells]. A mean has one term; a maximum, one for each cell of each sample.
Term weightsOfBins(Operands& node, int64_t axis, bool takesMean) {
  Program& out = node.program();
  const int64_t bins = node.outputShape()[2 + axis];
  const int64_t size = node.input(0).shape[2 + axis];
  const auto length = static_cast<float>(size);
  const bool centred =
      node.text("coordinate_transformation_mode",
                node.opset() < 16 ? "output_half_pixel" : "half_pixel") == "half_pixel";
  const Term regions = reshape(node.input(1), {node.input(1).shape[0], 1, 1, 1, 4});
  const auto edge = [&](int64_t index) {
    return stored(stored(column(regions, index) * node.real("spatial_scale", 1)) +
                  (centred ? -0.5F : 0.0F));
  };
  const Term start = edge(1 - axis);
  const Term extent = stored(edge(3 - axis) - start);
  const auto over = [](const Term& a, const Term& b) { return stored(a / b); };
  const Term bin =
      over(centred ? extent : maximum(extent, out.scalar(1)), out.scalar(static_cast<float>(bins)));

  const int64_t ratio = node.integer("sampling_ratio", 0);
  if (ratio <= 0 && !bin.isConstant()) {
    throw Refusal("how many samples it takes depends on the size of each region, which is data",
                  "export the model with a sampling_ratio above 0");
  }
  const Term counts = ratio > 0 ? out.scalar(static_cast<float>(ratio)) : -floorOf(-bin);
  const Term atLeastOne = maximum(counts, out.scalar(1));
  const double most = rangeOf(atLeastOne).high;
  constexpr double kMostWeights = 1 << 24;
  if (!(most * static_cast<double>(regions.shape[0] * bins * size) <= kMostWeights)) {
    throw Refusal("it takes too many samples of too large a map", "convert for fewer regions");
  }
  // A region with fewer samples repeats its last, which a mean gives no weight.
  const Term all = positionsAlong(out, 4, 2, static_cast<int64_t>(most));
  const Term sample = minimum(all, atLeastOne + -1.0F);
  const Term coordinate = stored(stored(start + stored(positionsAlong(out, 4, 1, bins) * bin)) +
                                 over(stored((sample + 0.5F) * bin), atLeastOne));
  const Term counted = takesMean ? over(greater(counts, all), atLeastOne) : greater(counts, sample);
  const Term share =
      atMost(out.scalar(-1), coordinate) * atMost(coordinate, out.scalar(length)) * counted;
  std::vector<Neighbour> neighbours = linearNeighbours(clamp(coordinate, 0, length - 1));
  std::vector<Term> terms;
  for (Neighbour& neighbour : neighbours) {
    neighbour.weight = neighbour.weight * share;
    terms.push_back(weightsOfCells({neighbour}, 3, size));
  }
  return takesMean ? reduce(sum(terms), {2}, Reduction::Sum) : concat(terms, 2);
}

/// As ONNX has it, a maximum is taken of the weighted cells, not of the samples.
Term lowerRoiAlign(Operands& node) {
  node.ignore({"output_height", "output_width"});
  const std::string mode = node.text("mode", "avg");
  const Term x = node.input(0);
  const Shape shape = node.outputShape();
  requireValid(isAmong(mode, "avg max") && x.rank() == 4 && x.size() > 0 &&
                   node.input(1).shape == Shape{shape[0], 4} &&
                   node.input(2).shape == Shape{shape[0]},
               "its mode is unknown, or its regions do not fit its input");
  const Term rows = weightsOfBins(node, 0, mode == "avg");
  const Term columns = weightsOfBins(node, 1, mode == "avg");
  const auto matrices = [](const Term& weights) {
    const Shape& sizes = weights.shape;
    return reshape(weights, {sizes[0], 1, sizes[1] * sizes[2], sizes[3]});
  };
  const Term maps = x.shape[0] == 1 ? x : lookUp(x, 0, upTo(node.input(2), x.shape[0] - 1));
  const Term byRow = emit(op::Contract{.isPadded = true}, {matrices(rows), maps});
  const Term terms =
      emit(op::Contract{.transposesRight = true, .isPadded = true}, {byRow, matrices(columns)});
  const Shape byTerm{shape[0], shape[1], shape[2], rows.shape[2], shape[3], columns.shape[2]};
  return reshape(reduce(reshape(terms, byTerm), {3, 5}, Reduction::Max), shape);
}

constexpr Operator kWarpingOperators[] = {
    {.name = "GridSample",
     .lower = lowerGridSample,
     .manual = "a sparse map for a constant grid; else each point meets every cell, so only small "
               "maps are within the limits",
     .traits = NeverRun,
     .batch = batchOfGridSample},
    {.name = "RoiAlign",
     .lower = lowerRoiAlign,
     .manual = "two matrix products for each region; regions that are data need a `sampling_ratio`",
     .traits = NeverRun | Approximates},
};

}  // namespace

Family warpingOperators() { return {"Sampling at points", kWarpingOperators}; }

}  // namespace lamina
