#include "sdk/verify/tolerance.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include "weights/scan.hpp"

namespace lamina {
namespace {

constexpr double kShareOfSignal = 3e-4;
constexpr double kShareOfMagnitude = 1e-5;
/// A few float32 steps near 1, where a sigmoid or softmax saturates.
constexpr double kFloor = 5e-7;
constexpr double kHalfPrecisionFactor = 100;
constexpr double kNoiseFactor = 30;

double largestDifference(const std::vector<float>& a, const std::vector<float>& b) {
  if (a.size() != b.size() || !allFinite(a)) {
    return std::numeric_limits<double>::infinity();
  }
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    largest = std::max(largest, std::abs(double{a[i]} - b[i]));
  }
  return largest;
}

}  // namespace

bool isFinite(const Rows& rows) { return std::ranges::all_of(rows, allFinite); }

Deviation deviationOf(const Rows& actual, const Rows& expected) {
  Deviation deviation;
  std::vector<float> low = expected.front();
  std::vector<float> high = low;
  for (size_t sample = 0; sample < expected.size(); ++sample) {
    const std::vector<float>& row = expected[sample];
    if (const double error = largestDifference(actual[sample], row); error > deviation.error) {
      deviation.error = error;
      deviation.worstSample = sample;
    }
    for (size_t i = 0; i < std::min(row.size(), low.size()); ++i) {
      low[i] = std::min(low[i], row[i]);
      high[i] = std::max(high[i], row[i]);
      deviation.magnitude = std::max<double>(deviation.magnitude, std::abs(row[i]));
    }
  }
  deviation.signal = largestDifference(low, high);
  return deviation;
}

double Tolerance::of(const Deviation& deviation) const {
  const double rounding =
      kShareOfSignal * deviation.signal + kShareOfMagnitude * deviation.magnitude;
  return (halfPrecision ? kHalfPrecisionFactor : 1) * rounding +
         kNoiseFactor * std::min(noise, kMostNoise) * deviation.signal + kFloor;
}

}  // namespace lamina
