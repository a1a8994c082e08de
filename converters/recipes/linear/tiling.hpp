#pragma once

#include <optional>

#include "converters/program/axis_matrix.hpp"
#include "converters/recipes/builder.hpp"
#include "converters/recipes/linear/lanes.hpp"

namespace lamina {

/// A sparse matrix whose neighbouring rows read few places: a band, a sorted selection, a repeat or
/// a flip. The inputs are cut into tiles and the outputs into blocks. A far smaller selection
/// brings each block its tiles, and the block is a small dense matrix of those.
struct Tiling {
  int64_t tile = 1;
  int64_t block = 1;
  /// The most tiles that a block reads.
  int64_t slots = 1;
  /// An estimate, in the units of `price`.
  double price = 0;

  /// The cheapest for such data.
  static std::optional<Tiling> of(const AxisMatrix& matrix, const Lanes& lanes);

  Value apply(const Value& x, int64_t axis, const AxisMatrix& matrix) const;
};

}  // namespace lamina
