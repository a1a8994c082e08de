#pragma once

#include <optional>

#include "converters/program/axis_matrix.hpp"
#include "converters/recipes/builder.hpp"
#include "converters/recipes/linear/lanes.hpp"

namespace lamina {

/// A sparse matrix of any pattern, such as a random permutation, as a Clos network. Small dense
/// switches deal each group of inputs onto wires, and gather each group of outputs from wires. The
/// wires of one colour join groups one to one, which is a smaller problem of the same kind.
struct Routing {
  /// The size of a group.
  int64_t radix = 1;
  /// How many pairs of switches lie around the dense core.
  int64_t levels = 1;
  /// An estimate, in the units of `price`.
  double price = 0;

  /// The cheapest for such data.
  static std::optional<Routing> of(const AxisMatrix& matrix, const Lanes& lanes);

  Value apply(const Value& x, int64_t axis, const AxisMatrix& matrix) const;
};

}  // namespace lamina
