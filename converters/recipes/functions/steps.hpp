#pragma once

#include <vector>

#include "converters/recipes/builder.hpp"

namespace lamina {

/// Functions that jump. Every layer is continuous, but float32 is discrete, so a ramp that is
/// narrower than the gap between two numbers is an exact step. Truth is held as 1 and 0.

/// Whether a <= b. Both broadcast, and either may be a constant.
Value atMost(const Value& a, const Value& b);
/// The same for constant bounds in two layers, the first of which fusion merges into that of `x`.
/// So `x` must be finite, and its layer must round nothing and have no bias.
struct Steps {
  /// The height where x <= bound, and 0 elsewhere.
  Value steps;
  /// Constant powers of two in the shape of the bounds, by which the reader divides.
  Value heights;
};
Steps stepsAtMost(const Value& x, const Value& bounds);

Value logicalNot(const Value& truth);
inline Value greater(const Value& a, const Value& b) { return logicalNot(atMost(a, b)); }
Value equal(const Value& a, const Value& b);
Value logicalAnd(const Value& a, const Value& b);
Value logicalOr(const Value& a, const Value& b);

/// These take no layer where the facts rule out what they test for, or one of their operands.
Value whereZero(const Value& x);
Value whereInfinite(const Value& x);
Value wherePlusInfinity(const Value& x);
Value bothOf(const Value& a, const Value& b);
Value eitherOf(const Value& a, const Value& b);

/// 1 from 0 on, and -1 below.
Value signOrOne(const Value& x);

/// `a` where `truth` holds, else `b`. What is not chosen may be infinite.
Value choose(const Value& truth, const Value& a, const Value& b);

/// For a row `x` and rising `thresholds`, the first of which no value is below: a row for each
/// threshold, which holds where that is the last one that `x` has reached.
Value binsOf(const Value& x, const std::vector<double>& thresholds);
/// For each element, the entry of `table` for its bin.
Value byBin(const Value& bins, const std::vector<double>& table);

/// A row v >= 0 as mantissa * 2^exponent, where the exponent is even and the mantissa lies from 1
/// to kWidestMantissa. For 0 and infinity the mantissa is that too.
struct Rescaled {
  static constexpr double kWidestMantissa = 0x1p16;

  Value mantissa;
  Value exponent;
  /// 2^(-exponent / 2)
  Value inverseRoot;
};
Rescaled rescaled(const Value& v);

}  // namespace lamina
