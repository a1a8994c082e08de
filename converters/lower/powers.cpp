#include "converters/lower/powers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "converters/lower/arithmetic.hpp"
#include "converters/lower/arrange.hpp"
#include "converters/lower/functions.hpp"
#include "converters/lower/inverse.hpp"
#include "converters/lower/refusal.hpp"

namespace lamina {
namespace {

// Below these, the slope of the function overflows float32.
constexpr double kLowestRootFloor = 0x1p-80;
constexpr double kLowestDivisorFloor = 0x1p-60;

Interval capped(const Value& v, Interval range) {
  if (range.high > kAssumedCeiling && range.low < kAssumedCeiling) {
    v.builder->note(fmt::format(
        "roots and divisions are exact while their operands stay below 2^{} (about {:.1e})",
        std::ilogb(kAssumedCeiling), kAssumedCeiling));
    range.high = kAssumedCeiling;
  }
  return range;
}

Interval positiveRange(const Value& v, Interval range, double lowestFloor, std::string_view role) {
  if (range.low <= 0) {
    throw Refusal(
        fmt::format("its {} has no proven positive floor: it may be as low as {:g}; layers can "
                    "divide and take roots only above such a floor",
                    role, range.low + 0.0),
        "keep it positive in the model, as a square plus an epsilon or a Clip does");
  }
  if (range.low < lowestFloor || range.low >= kAssumedCeiling) {
    throw Refusal(fmt::format("its {} has a floor of {:g}; layers need one from {:g} to {:g}", role,
                              range.low, lowestFloor, kAssumedCeiling),
                  "give the model another epsilon");
  }
  return capped(v, range);
}

/// Records what the layers do not show: the range of a result, and its reciprocal if that is at
/// hand.
Value known(Value result, Interval range, const std::optional<Value>& inverse = std::nullopt) {
  result.builder->know(
      result.layer, range,
      inverse ? std::optional(arrange(*inverse, result.layout).layer) : std::nullopt);
  return result;
}

Value inverseOf(const Value& v, std::string_view role) {
  LayerBuilder& out = *v.builder;
  if (const auto inverse = out.knownInverse(v.layer)) {
    return out.value(*inverse, v.shape, v.layout);
  }
  const Interval proven = out.rangeOf(v);
  if (proven.high < 0) {
    return -inverseOf(-v, role);
  }
  const Interval range = positiveRange(v, proven, kLowestDivisorFloor, role);
  return known(reciprocal(v, range), {1 / range.high, 1 / range.low});
}

Value inverseRootOf(const Value& v, Interval range) {
  return known(inverseSqrt(v, range), {1 / std::sqrt(range.high), 1 / std::sqrt(range.low)});
}

Interval rangeFromZero(const Value& v, double floor) {
  return capped(v, {floor, std::max(v.builder->rangeOf(v).high, 2 * floor)});
}

Value inverseRootAbove(const Value& v, Interval range) {
  return inverseRootOf(maximum(v, v.builder->scalar(kLowestRootFloor)), range);
}

}  // namespace

Value power(const Value& v, double exponent, std::string_view role) {
  constexpr double kLargestExponent = 16;
  constexpr double kFinestShare = 8;
  const auto isWhole = [](double x) { return x == std::floor(x); };
  if (std::abs(exponent) > kLargestExponent || !isWhole(exponent * kFinestShare)) {
    throw Refusal(
        fmt::format("its exponent is {:g}; products and roots give only multiples of 1/8 "
                    "from -16 to 16",
                    exponent));
  }
  const int64_t whole = std::llround(std::trunc(exponent));
  const double fraction = exponent - static_cast<double>(whole);
  if (fraction == 0) {
    return whole >= 0 ? integerPower(v, whole) : integerPower(inverseOf(v, role), -whole);
  }
  const Interval range = positiveRange(v, v.builder->rangeOf(v), kLowestRootFloor, role);
  const Value inverseRoot = inverseRootOf(v, range);
  if (exponent < 0 && whole == 0) {
    return power(inverseRoot, -2 * exponent, role);
  }
  if (exponent < 0) {
    return integerPower(inverseRoot, -2 * whole) * power(inverseRoot, -2 * fraction, role);
  }
  const Value root =
      known(v * inverseRoot, {std::sqrt(range.low), std::sqrt(range.high)}, inverseRoot);
  const Value rest = power(root, 2 * fraction, role);
  return whole == 0 ? rest : integerPower(v, whole) * rest;
}

Value inverseSqrtFromZero(const Value& v) {
  return inverseRootAbove(v, rangeFromZero(v, kLowestRootFloor));
}

Value sqrtFromZero(const Value& v) {
  const Interval range = rangeFromZero(v, kLowestRootFloor);
  return known(v * inverseRootAbove(v, range), {0, std::sqrt(range.high)});
}

Value reciprocalFromZero(const Value& v) {
  return reciprocal(maximum(v, v.builder->scalar(kLowestDivisorFloor)),
                    rangeFromZero(v, kLowestDivisorFloor));
}

}  // namespace lamina
