#include "converters/recipes/linear/routing.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/integers.hpp"
#include "converters/recipes/linear/blocks.hpp"
#include "converters/recipes/linear/linear.hpp"
#include "converters/recipes/linear/shapes.hpp"

namespace lamina {
namespace {

using Ints = std::vector<int64_t>;

/// Brings one input to one group of outputs.
struct Wire {
  int64_t input = 0;
  int64_t group = 0;
  int64_t colour = 0;
};

/// In the order of their groups, and then of their inputs.
std::vector<Wire> wiresOf(const AxisMatrix& matrix, int64_t radix) {
  std::vector<Wire> wires;
  for (int64_t first = 0; first < matrix.outputs(); first += radix) {
    for (const int64_t input : matrix.inputsOf(first, std::min(first + radix, matrix.outputs()))) {
      wires.push_back({.input = input, .group = first / radix});
    }
  }
  return wires;
}

/// The most wires at one group, raised to a power of two.
int64_t coloursFor(const std::vector<Wire>& wires, const AxisMatrix& matrix, int64_t radix) {
  Ints leaving(ceilDivide(matrix.inputs(), radix));
  Ints arriving(ceilDivide(matrix.outputs(), radix));
  int64_t most = 1;
  for (const Wire& wire : wires) {
    most = std::max({most, ++leaving[wire.input / radix], ++arriving[wire.group]});
  }
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(most)));
}

/// Pairs up the wires of one colour that meet at a group: for each, its partner or -1.
template <class GroupOf>
Ints partnersOf(const std::vector<Wire>& wires, int64_t groups, int64_t colours, GroupOf groupOf) {
  Ints partners(wires.size(), -1);
  Ints waiting(groups * colours, -1);
  for (int64_t i = 0; i < std::ssize(wires); ++i) {
    int64_t& other = waiting[groupOf(wires[i]) * colours + wires[i].colour];
    if (other >= 0) {
      partners[other] = i;
      partners[i] = other;
    }
    other = other >= 0 ? -1 : i;
  }
  return partners;
}

/// Colours the wires so that no group has two of a colour. Each round halves the wires of a colour
/// at every group: partners form paths and even cycles, along which the new bit alternates.
void colour(std::vector<Wire>& wires, int64_t colours, int64_t radix, int64_t groups) {
  for (int64_t bit = 1; bit < colours; bit *= 2) {
    const Ints partners[] = {
        partnersOf(wires, groups, bit, [&](const Wire& wire) { return wire.input / radix; }),
        partnersOf(wires, groups, bit, [](const Wire& wire) { return wire.group; })};
    std::vector<bool> done(wires.size());
    for (size_t start = 0; start < wires.size(); ++start) {
      if (done[start]) {
        continue;
      }
      done[start] = true;
      for (const size_t side : {0, 1}) {
        size_t steps = 1;
        for (int64_t i = partners[side][start]; i >= 0 && !done[i];
             i = partners[(side + steps++) % 2][i]) {
          done[i] = true;
          wires[i].colour += steps % 2 == 1 ? bit : 0;
        }
      }
    }
  }
}

/// A block-diagonal matrix along the axis after `axis`, which counts its blocks.
Value applyDiagonal(const Value& x, int64_t axis, const AxisMatrix& matrix) {
  const int64_t width = x.shape[axis + 1];
  return applyBlocks(x, axis,
                     Matrix(matrix.outputs(), width, [=](int64_t row, std::span<float> out) {
                       for (const Tap& tap : matrix.row(row)) {
                         out[tap.index % width] = tap.weight;
                       }
                     }));
}

/// As `applyDiagonal`. Both sides of a block are multiples of radix^levels.
Value route(const Value& x, int64_t axis, const AxisMatrix& matrix, int64_t radix, int64_t levels) {
  if (levels == 0) {
    return applyDiagonal(x, axis, matrix);
  }
  const int64_t blocks = x.shape[axis];
  const int64_t sources = matrix.inputs() / radix;
  const int64_t targets = matrix.outputs() / radix;
  std::vector<Wire> wires = wiresOf(matrix, radix);
  const int64_t colours = coloursFor(wires, matrix, radix);
  AxisMatrix::requireRoomFor(colours * std::max(sources, targets));
  colour(wires, colours, radix, std::max(sources, targets));

  Ints dealt(sources * colours, -1);
  Ints joined(colours * targets, -1);
  for (const auto& [input, group, own] : wires) {
    dealt[input / radix * colours + own] = input;
    joined[own * targets + group] = own * sources + input / radix;
  }
  std::vector<AxisMatrix::Row> gathered(matrix.outputs());
  for (int64_t i = 0; i < matrix.outputs(); ++i) {
    for (const Tap& tap : matrix.row(i)) {
      const Wire& wire =
          *std::ranges::lower_bound(wires, std::pair{i / radix, tap.index}, {},
                                    [](const Wire& w) { return std::pair{w.group, w.input}; });
      gathered[i].push_back({wire.group * colours + wire.colour, tap.weight});
    }
  }

  const Shape around = replaceAxis(x.shape, axis, {});
  const auto as = [&](const Value& y, int64_t outer, int64_t inner) {
    return reshape(y, replaceAxis(around, axis, {outer, inner}));
  };
  Value y =
      applyDiagonal(as(x, sources, radix), axis, AxisMatrix::selecting(matrix.inputs(), dealt));
  y = route(as(swapAxes(y, axis, axis + 1), colours * blocks, sources / blocks), axis,
            AxisMatrix::selecting(colours * sources, joined), radix, levels - 1);
  y = applyDiagonal(swapAxes(as(y, colours, targets), axis, axis + 1), axis,
                    AxisMatrix(targets * colours, std::move(gathered)));
  return as(y, blocks, matrix.outputs() / blocks);
}

}  // namespace

std::optional<Routing> Routing::of(const AxisMatrix& matrix, const Lanes& lanes) {
  const auto real = [](int64_t n) { return static_cast<double>(n); };
  const auto priceOfSwitches = [&](int64_t inputs, int64_t outputs, int64_t width) {
    return real(outputs) * real(width) * lanes.weight + lanes.move * real(inputs) + kPriceOfStage;
  };
  std::optional<Routing> best;
  for (const int64_t radix : {4, 8, 16, 32}) {
    const int64_t colours = coloursFor(wiresOf(matrix, radix), matrix, radix);
    int64_t unit = radix;
    for (int64_t levels = 1; unit < std::max(matrix.inputs(), matrix.outputs());
         ++levels, unit *= radix) {
      const int64_t inputs = ceilDivide(matrix.inputs(), unit) * unit;
      const int64_t outputs = ceilDivide(matrix.outputs(), unit) * unit;
      const int64_t leaving = inputs / radix * colours;
      const int64_t arriving = outputs / radix * colours;
      double total = priceOfSwitches(inputs, leaving, radix) +
                     priceOfSwitches(leaving, arriving, inputs / unit) +
                     priceOfSwitches(arriving, outputs, colours) +
                     real(levels - 1) * (priceOfSwitches(leaving, leaving, radix) +
                                         priceOfSwitches(arriving, arriving, radix));
      total += inputs > matrix.inputs() ? priceOfSwitches(inputs, 0, 0) : 0;
      total += outputs > matrix.outputs() ? priceOfSwitches(outputs, 0, 0) : 0;
      if (!best || total < best->price) {
        best = {.radix = radix, .levels = levels, .price = total};
      }
    }
  }
  return best;
}

Value Routing::apply(const Value& x, int64_t axis, const AxisMatrix& matrix) const {
  const int64_t unit = elementCount(Shape(levels, radix));
  const int64_t inputs = ceilDivide(matrix.inputs(), unit) * unit;
  const int64_t outputs = ceilDivide(matrix.outputs(), unit) * unit;
  std::vector<AxisMatrix::Row> rows(outputs);
  for (int64_t i = 0; i < matrix.outputs(); ++i) {
    rows[i] = matrix.row(i);
  }
  const Value y = route(reshape(fitted(x, axis, inputs), replaceAxis(x.shape, axis, {1, inputs})),
                        axis, AxisMatrix(inputs, std::move(rows)), radix, levels);
  return fitted(reshape(y, replaceAxis(x.shape, axis, {outputs})), axis, matrix.outputs());
}

}  // namespace lamina
