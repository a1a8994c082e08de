#pragma once

#include <optional>
#include <vector>

#include "converters/program/axis_matrix.hpp"
#include "converters/program/forest.hpp"
#include "converters/recipes/builder.hpp"

namespace lamina {

class SplitTests;

/// The leaves at which the rows of a table arrive. Every test is an exact step, and a leaf is a
/// relu of the sum of those on its path. Neighbouring leaves form groups of one small size, each
/// with the tests of its own paths, so the count of layers is fixed and the weights grow with the
/// leaves.
class Arrivals {
 public:
  /// `x` is [rows, features], and `missing` is 1 where a value of it is.
  Arrivals(const Forest& forest, const Value& x, const Value& missing);

  /// Both take the forest's leaves and give [rows, targets]. A target that no tree
  /// names for a row is 0.
  Value sums(const std::vector<Forest::Leaf>& leaves, int64_t targets) const;
  Value maxima(const std::vector<Forest::Leaf>& leaves, int64_t targets) const;

 private:
  /// Also fills `leafAt_`.
  Value hitsOf(const Forest& forest, const SplitTests& tests);

  /// [places, rows]: 1 where the row arrives at the leaf in that place.
  Value hits_;
  /// For each place; -1 where a group is not full.
  std::vector<int64_t> leafAt_;
};

}  // namespace lamina
