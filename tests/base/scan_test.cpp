#include "base/scan.hpp"

#include <gtest/gtest.h>

#include <limits>
#include <numeric>
#include <vector>

#include "base/scan_loops.hpp"

namespace lamina::scan_test {
namespace {

TEST(Scans, FindAValueThatIsNotFiniteAtAnyPosition) {
  using Limits = std::numeric_limits<float>;
  for (const Scans& version : {scans(), kScansOfThisFile}) {
    std::vector<float> values(45, Limits::lowest());
    EXPECT_TRUE(version.allFinite(values.data(), values.size()));
    for (float& value : values) {
      for (const float bad : {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}) {
        value = bad;
        EXPECT_FALSE(version.allFinite(values.data(), values.size()));
      }
      value = Limits::max();
    }
  }
}

TEST(Scans, HashAlikeOnEveryProcessor) {
  std::vector<uint16_t> data(5001);
  std::iota(data.begin(), data.end(), 0);
  EXPECT_EQ(scans().hash(data.data(), 10001, 7), kScansOfThisFile.hash(data.data(), 10001, 7));
}

}  // namespace
}  // namespace lamina::scan_test
