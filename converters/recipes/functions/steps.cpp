#include "converters/recipes/functions/steps.hpp"

#include <algorithm>
#include <cmath>

#include "converters/recipes/functions/functions.hpp"
#include "converters/recipes/linear/arithmetic.hpp"
#include "converters/recipes/linear/infinities.hpp"
#include "converters/recipes/linear/linear.hpp"
#include "converters/recipes/linear/shapes.hpp"

namespace lamina {
namespace {

/// A power of two that no other float is nearer to `value` than.
double gapAround(double value) {
  constexpr int kSmallestExponent = -149;
  return std::exp2(std::isnormal(value)
                       ? std::max(std::ilogb(value) - kFloatDigits, kSmallestExponent)
                       : kSmallestExponent);
}

/// Where x <= 0, for an `x` that is never between 0 and the constant `gap`.
Steps stepsAtZero(const Value& x, const Value& gap) {
  // The ramp's height stays a normal number, which a processor may not flush to zero.
  const Value height = mapConstant(gap, [](double g) { return std::max(g, 0x1p-100); });
  const Value slope = zipConstants(height, gap, [](double h, double g) { return -h / g; });
  return {unfused(relu(relu(x) * slope + height)), height};
}

Value atMostZero(const Value& x, const Value& gap) {
  const auto [ramp, height] = stepsAtZero(x, gap);
  return unfused(ramp * mapConstant(height, [](double h) { return 1 / h; })).with(Facts::truth());
}

/// The least size that a - b has unless it is 0.
Value gapBetween(const Value& a, const Value& b) {
  LayerBuilder& out = *a.builder;
  if (factsOf(a).whole && factsOf(b).whole) {
    return out.scalar(1);
  }
  const Value& bound = a.isConstant() ? a : b;
  return mapConstant(bound.isConstant() ? bound : out.scalar(0),
                     [](double v) { return gapAround(static_cast<float>(v)); });
}

/// A layer of its own, so that equal values give exactly 0. Infinities of one sign are equal.
Value differenceOf(const Value& a, const Value& b) {
  const auto finite = [](const Value& x) {
    return x.isConstant()
               ? mapConstant(x, [](double v) { return std::clamp<double>(v, -kLargest, kLargest); })
               : saturated(x);
  };
  LayerBuilder& out = *a.builder;
  if (factsOf(a).mayBeInfinite() && factsOf(b).mayBeInfinite()) {
    return out.under({.survivesOverflow = true},
                     [&] { return unfused(unfused(finite(a)) - unfused(finite(b))); });
  }
  return unfused(unfused(a) - unfused(b));
}

bool isNever(const Value& truth) { return factsOf(truth).range.high == 0; }

}  // namespace

Value atMost(const Value& a, const Value& b) {
  if (a.isConstant() && b.isConstant()) {
    return zipConstants(a, b, std::less_equal{});
  }
  const Value difference = differenceOf(a, b);
  return a.builder->under({}, [&] { return atMostZero(difference, gapBetween(a, b)); });
}

Steps stepsAtMost(const Value& x, const Value& bounds) {
  return x.builder->under(
      {}, [&] { return stepsAtZero(unfused(x - bounds), mapConstant(bounds, gapAround)); });
}

Value equal(const Value& a, const Value& b) {
  if (a.isConstant() && b.isConstant()) {
    return zipConstants(a, b, std::equal_to{});
  }
  const Value distance = unfused(absolute(differenceOf(a, b)));
  return a.builder->under({}, [&] { return atMostZero(distance, gapBetween(a, b)); });
}

Value logicalAnd(const Value& a, const Value& b) {
  if (a.isConstant() || b.isConstant()) {
    return unfused(a * b);
  }
  return unfused(relu(a + b + -1.0F)).with(Facts::truth());
}

Value logicalOr(const Value& a, const Value& b) {
  return logicalNot(logicalAnd(logicalNot(a), logicalNot(b)));
}

Value whereZero(const Value& x) {
  const Value zero = x.builder->scalar(0);
  return factsOf(x).range.contains(0) ? equal(x, zero) : zero;
}

Value whereInfinite(const Value& x) {
  return factsOf(x).mayBeInfinite() ? wherePlusInfinity(absolute(x)) : x.builder->scalar(0);
}

Value wherePlusInfinity(const Value& x) {
  LayerBuilder& out = *x.builder;
  return factsOf(x).nominal.high > kLargest ? greater(x, out.scalar(kLargest)) : out.scalar(0);
}

Value bothOf(const Value& a, const Value& b) {
  return isNever(a) || isNever(b) ? a.builder->scalar(0) : logicalAnd(a, b);
}

Value eitherOf(const Value& a, const Value& b) {
  if (isNever(a)) {
    return b;
  }
  return isNever(b) ? a : logicalOr(a, b);
}

Value signOrOne(const Value& x) {
  LayerBuilder& out = *x.builder;
  return factsOf(x).range.low < 0 ? unfused(atMost(out.scalar(0), x) * 2.0F + -1.0F)
                                  : out.scalar(1);
}

Value logicalNot(const Value& truth) { return unfused(-truth + 1.0F); }

Value choose(const Value& truth, const Value& a, const Value& b) {
  const auto blend = [&](const Value& x, const Value& y) {
    return truth.builder->under(
        {}, [&] { return unfused(x * truth) + unfused(y * logicalNot(truth)); });
  };
  const Value first = asMask(a, b);
  const Value second = asMask(b, a);
  const Facts facts = hull(factsOf(first), factsOf(second));
  if (!needsGuard(first) && !needsGuard(second)) {
    return blend(first, second).with(facts);
  }
  // The sum may move its terms, which an infinity would not survive.
  const auto finitePart = [](const Value& x) {
    return x.isConstant() ? mapConstant(x, [](double v) { return std::isinf(v) ? 0 : v; })
                          : saturated(x);
  };
  const auto signs = [](const Value& x, const Value& finite) {
    return x.isConstant()
               ? mapConstant(x, [](double v) { return std::isinf(v) ? std::copysign(1.0, v) : 0; })
               : overflowsOf(x, finite);
  };
  const Value x = finitePart(first);
  const Value y = finitePart(second);
  return withInfinities(blend(x, y), blend(signs(first, x), signs(second, y))).with(facts);
}

Value binsOf(const Value& x, const std::vector<double>& thresholds) {
  const int64_t count = std::ssize(thresholds);
  const Value reached =
      atMost(x.builder->constant(Tensor::ofDoubles({count, 1}, thresholds)), withRank(x, 2));
  std::vector<AxisMatrix::Row> rows;
  rows.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    rows.push_back(i + 1 < count ? AxisMatrix::Row{{i, 1}, {i + 1, -1}} : AxisMatrix::Row{{i, 1}});
  }
  return unfused(mapAxes(reached, {{0, AxisMatrix(count, std::move(rows))}})).with(Facts::truth());
}

Value byBin(const Value& bins, const std::vector<double>& table) {
  const Tensor entries = Tensor::ofDoubles({std::ssize(table)}, table);
  return reshape(unfused(applyWeights(bins, 0, Matrix(entries, 1, entries.size()))),
                 {bins.shape[1]})
      .with(Facts::of(entries.floats()));
}

Rescaled rescaled(const Value& v) {
  const auto bounded = [](double x) {
    return std::clamp<double>(x, std::numeric_limits<float>::denorm_min(), kLargest);
  };
  std::vector<double> thresholds;
  std::vector<double> exponents;
  std::vector<double> roots;
  for (int exponent = std::ilogb(bounded(v.facts.range.low)) & ~1;
       std::exp2(exponent) <= bounded(v.facts.range.high);
       exponent += std::ilogb(Rescaled::kWidestMantissa)) {
    thresholds.push_back(thresholds.empty() ? 0 : std::exp2(exponent));
    exponents.push_back(exponent);
    roots.push_back(std::exp2(-exponent / 2));
  }
  const Value bins = binsOf(v, thresholds);
  const Value root = byBin(bins, roots);
  return {v * root * root, byBin(bins, exponents), root};
}

}  // namespace lamina
