#include "weights/float8.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>

namespace lamina {
namespace {

/// A sign, an exponent and a mantissa, with subnormals. The formats differ in the codes that they
/// set aside, which are given here without their sign, except for 0x80: NaN in place of -0.
Float8Values valuesOf(int mantissaBits, int bias, std::initializer_list<int> nans,
                      int infinity = -1) {
  Float8Values values{};
  for (int code = 0; code < std::ssize(values); ++code) {
    const int magnitude = code & 0x7f;
    const int exponent = magnitude >> mantissaBits;
    const int mantissa = magnitude - (std::max(exponent - 1, 0) << mantissaBits);
    float value =
        std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissaBits);
    if (std::ranges::any_of(nans, [&](int nan) { return nan == code || nan == magnitude; })) {
      value = std::numeric_limits<float>::quiet_NaN();
    } else if (magnitude == infinity) {
      value = std::numeric_limits<float>::infinity();
    }
    values[code] = code == magnitude ? value : -value;
  }
  return values;
}

}  // namespace

const Float8Values* float8Values(DataType type) {
  // In the order of their numbers.
  static const std::array kFormats{valuesOf(3, 7, {0x7f}), valuesOf(3, 8, {0x80}),
                                   valuesOf(2, 15, {0x7d, 0x7e, 0x7f}, 0x7c),
                                   valuesOf(2, 16, {0x80})};
  const int index = static_cast<int>(type) - static_cast<int>(DataType::Float8E4M3FN);
  return index >= 0 && index < std::ssize(kFormats) ? &kFormats[index] : nullptr;
}

}  // namespace lamina
