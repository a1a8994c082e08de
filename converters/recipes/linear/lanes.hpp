#pragma once

#include "converters/recipes/builder.hpp"

namespace lamina {

/// The values at each position of an axis, for estimates of a price before any layer is built.
struct Lanes {
  Lanes(const Value& x, int64_t axis)
      : count(static_cast<double>(x.size()) / static_cast<double>(x.shape[axis])),
        element(count * x.builder->elementPrice()),
        move(element * kPriceOfMove / price::kElement),
        weight(count + price::kWeight) {}

  double count;
  /// The prices of one position in a layer's map, of one whose place in the data changes, and of a
  /// weight that all lanes share.
  double element;
  double move;
  double weight;
};

}  // namespace lamina
