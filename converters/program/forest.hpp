#pragma once

#include <optional>
#include <vector>
#include "converters/program/axis_matrix.hpp"

namespace lamina {

/// Decision trees. They may share branches, but lead in no circle.
struct Forest {
  /// The position of a split, or the complement of that of a leaf.
  using Branch = int64_t;

  struct Split {
    int64_t feature = 0;
    /// A number passes if it is among the members; without them, if it is at most the threshold.
    float threshold = 0;
    std::optional<std::vector<float>> members;
    bool missingPasses = false;
    Branch passed = 0;
    Branch failed = 0;
  };

  /// What it gives to each target that it names.
  using Leaf = std::vector<Tap>;

  /// Throws Refusal once a walk has taken so many, as shared branches may have very many paths.
  static void requireFewSteps(int64_t steps);

  std::vector<Branch> roots;
  std::vector<Split> splits;
  std::vector<Leaf> leaves;
};

}  // namespace lamina
