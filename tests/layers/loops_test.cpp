#include "layers/kernels/loops.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <limits>

#include "tests/layers/models.hpp"

namespace lamina::kernels::loops_test {
namespace {

using enum Activation;
using Floats = std::vector<float>;

double exactly(Activation activation, double x) {
  switch (activation) {
    case Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Tanh:
      return std::tanh(x);
    case Elu:
      return x < 0 ? std::expm1(x) : x;
    default:
      return std::exp(x);
  }
}

TEST(Loops, KeepFunctionsWithinThreeUnitsOfTheLastPlaceOverAllFloats) {
  Floats x{0, INFINITY, -INFINITY, 88.72283F, 88.72284F, -103.9F, -104};
  for (uint32_t bits = 1; bits < 0x7F800000; bits += 60'013) {
    x.insert(x.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  const int64_t count = std::ssize(x);
  x.resize(count + kOverrun, NAN);
  for (const Loops* each : {&kPlainLoops, &loops()}) {
    for (const Activation activation : {Sigmoid, Tanh, Elu, Exp}) {
      Floats y = x;
      each->activate(activation, y.data(), count + 1);
      for (int64_t i = 0; i < count; ++i) {
        const double wanted = exactly(activation, x[i]);
        const double unit = std::ldexp(1, std::max(std::ilogb(wanted), -126) - 23);
        ASSERT_TRUE(std::abs(wanted) > std::numeric_limits<float>::max()
                        ? std::isinf(y[i])
                        : std::abs(y[i] - wanted) <= 3 * unit)
            << nameOf(activation) << ' ' << x[i] << ' ' << y[i];
      }
      EXPECT_TRUE(std::isnan(y[count]));
    }
  }
}

TEST(Loops, AreTheSameForAProcessorWithoutWideVectors) {
  const auto resultsOf = [](const Loops& each) {
    constexpr int64_t kSize = 45;
    constexpr int64_t kDepth = 5;
    Floats all;
    const auto keep = [&](const Floats& values, int64_t count) {
      all.insert(all.end(), values.begin(), values.begin() + count);
    };
    const Floats source = noise(kDepth * kSize + kOverrun, 1);
    const Floats left = noise(kDepth * kTileHeight, 2);
    const uint32_t offsets[kDepth] = {0, 1, 2, 3, 4};
    const Tile tile{0, 4};
    Floats gates(4 * kSize + kOverrun);
    Floats panels(kPanelsSize);
    each.multiply({&tile, 1, left.data(), kDepth, source.data(), offsets, kSize, kSize, left.data(),
                   false, gates.data(), kSize, panels.data()});
    keep(gates, 4 * kSize);

    Floats state = noise(kSize + kOverrun, 3);
    Floats memory = noise(kSize + kOverrun, 4);
    for (const auto loop : {each.stepLstm, each.resetGru, each.stepGru}) {
      loop({kSize, gates.data(), state.data(), memory.data()});
      keep(state, kSize);
      keep(memory, kSize);
    }

    const Term terms[] = {{0.3F, 0}, {-0.7F, 2}};
    const TermList list{0, 0.1F, 2};
    const Sums sums{&list, 1, terms, 1, 0, {1, 1, 0}, kSize, source.data(), true, state.data()};
    for (const Rounding rounding : {Rounding::Separate, Rounding::Fused}) {
      each.addTerms(sums, rounding);
      keep(state, kSize);
    }
    each.takeLargest(sums);
    each.add(state.data(), memory.data(), kSize, true, memory.data());
    keep(memory, kSize);
    each.softmax(gates.data(), 4, kSize);
    keep(gates, 4 * kSize);

    const AxisCopies::Range inside[] = {{1, 4}, {0, 4}};
    const AxisCopies axis{7, 2, 1, 4, 2, inside};
    each.stage({1, axis, axis, 2, -1, source.data(), gates.data()});
    keep(gates, 128);
    return all;
  };
  EXPECT_THAT(resultsOf(kPlainLoops),
              testing::Pointwise(testing::FloatNear(1e-6), resultsOf(loops())));
}

}  // namespace
}  // namespace lamina::kernels::loops_test
