#pragma once

#include <vector>

#include "layers/kernels/kernels.hpp"

namespace lamina {

/// What the executor works out once for a model, which must outlive it.
struct ExecutionPlan {
  struct Step {
    kernels::Kernel kernel;
    /// Where the layer's result starts in the arena, in cells. Results that are never needed at
    /// the same time share their place.
    int64_t start = 0;
    /// The tokens of a sequence, whose result is held with them innermost; else 1.
    int64_t tokens = 1;
  };

  /// Reads the weights. Throws Error for a layer that does not suit its sources.
  ExecutionPlan(const LayerModel& model, Rounding rounding, bool keepLogits);

  /// One for each layer.
  std::vector<Step> steps;
  int64_t arenaCells = 0;
  /// Of one sample, in multiply-adds.
  int64_t work = 0;
};

/// Of what the executor gives for a layer.
const MapShape& dataShapeOf(const LayerModel& model, const Layer& layer);

/// A thread pays for its start only where there are many multiply-adds, or as much other work.
size_t workersFor(int64_t work, size_t most);

}  // namespace lamina
