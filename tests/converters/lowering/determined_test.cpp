// A jump of a determined value falls as it does in ONNX Runtime, however the server rounds. No
// tolerance applies, and the verifier has no say.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <map>
#include <random>
#include <ranges>

#include "converters/convert.hpp"
#include "converters/program/facts.hpp"
#include "layers/executor.hpp"
#include "layers/legality.hpp"
#include "tests/converters/harness.hpp"
#include "tests/converters/lowering/determined_chain.hpp"
#include "tests/support/setting.hpp"

namespace lamina::test::determined_test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::vector<Floats> resultsOf(const Graph& graph, const std::vector<Feeds>& samples) {
  const RuntimeSession session(graph, {graph.outputs().front().name});
  std::vector<Floats> results;
  results.reserve(samples.size());
  for (const Feeds& sample : samples) {
    results.push_back(session.run(sample).front().floats());
  }
  return results;
}

/// Says what the first difference is, if there is one.
std::string differenceOf(const LayerModel& model, const std::vector<Feeds>& samples,
                         const std::vector<Floats>& wanted) {
  std::vector<Sample> fed(samples.size());
  for (size_t s = 0; s < samples.size(); ++s) {
    for (const Binding& input : model.inputs) {
      fed[s].push_back(toLayerOrder(input.view, samples[s].at(input.view.tensor).floats()));
    }
  }
  for (const Rounding rounding : {Rounding::Separate, Rounding::Fused}) {
    std::string firstNaN;
    const auto watch = [&](LayerId layer, size_t /*sample*/, std::span<const float> values) {
      if (firstNaN.empty() && std::ranges::any_of(values, [](float v) { return std::isnan(v); })) {
        firstNaN = model.layers[layer].name;
      }
    };
    const std::vector<Sample> results =
        execute(model, fed, {.observer = watch, .rounding = rounding});
    if (!firstNaN.empty()) {
      return "layers must hold no NaN, but " + firstNaN + " does";
    }
    for (size_t s = 0; s < samples.size(); ++s) {
      const Floats got = toTensorOrder(model.outputs.front().view, results[s].front());
      if (const auto [a, b] = std::ranges::mismatch(got, wanted[s]); a != got.end()) {
        std::string text = fmt::format("element {} is {}, not {}, for", a - got.begin(), *a, *b);
        for (const auto& [name, values] : samples[s]) {
          text += fmt::format("\n{} = {}", name, values.floats() | std::views::take(64));
        }
        return text;
      }
    }
  }
  return "";
}

/// Gives the layers without `strict`, which must be exact too, or else refused for its rounding.
LayerModel expectSameBits(const Graph& graph, const std::vector<Feeds>& samples) {
  const std::vector<Floats> wanted = resultsOf(graph, samples);
  LayerModel model = convertGraph(graph, {}).model;
  EXPECT_THAT(violationsOf(model), IsEmpty());
  EXPECT_EQ(differenceOf(model, samples, wanted), "");
  try {
    const LayerModel strict = convertGraph(graph, {.strict = true}).model;
    EXPECT_THAT(assumptionsOf(strict), IsEmpty());
    EXPECT_EQ(differenceOf(strict, samples, wanted), "") << "strict";
  } catch (const Refused& refused) {
    EXPECT_THAT(refused.obstacles().front().cause, HasSubstr("'float32-maps'"));
  }
  return model;
}

LayerModel expectSameBits(const Expr& output, const std::map<std::string, Floats>& data,
                          Where where = Where::current()) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()),
                                   output.text());
  const ModelBuilder model = modelOf({output});
  Feeds feeds = model.randomInputs();
  for (auto& [name, feed] : feeds) {
    feed = Tensor::ofFloats(feed.shape(), data.at(name));
  }
  return expectSameBits(model.graph(), {feeds});
}

Expr castTo(const Expr& x, DataType type) {
  return op("Cast", {x}, {{"to", static_cast<int>(type)}});
}

Floats multiplesOf(float step, size_t count) {
  Floats values(count);
  std::ranges::generate(values, [&, k = 0.0F]() mutable { return step * k++; });
  return values;
}

TEST(Determined, AQuotientIsExactAtAnyDistanceFromItsJump) {
  const Floats data = multiplesOf(41, 64);
  Expr quotient = input({1, 64}) / 41;
  expectSameBits(op("Floor", {op("ReduceMax", {reshaped(quotient, {64, 1})}, {{"axes", Ints{1}}})}),
                 {{"x", data}});
  for (int i = 0; i < 100; ++i) {
    quotient = op("Abs", {reshaped(quotient, i % 2 == 0 ? Ints{1, 8, 8} : Ints{1, 64})});
  }
  expectSameBits(op("Floor", {quotient}), {{"x", data}});
}

TEST(Determined, ARatioOfTwoColumnsMeetsItsThreshold) {
  const Expr ratio = input({1, 500}, "loan") / input({1, 500}, "value");
  const LayerModel model =
      expectSameBits(op("LessOrEqual", {ratio, 0.75F}),
                     {{"loan", multiplesOf(3750, 500)}, {"value", multiplesOf(5000, 500)}});
  EXPECT_THAT(assumptionsOf(model), Contains("float32-maps"));
}

TEST(Determined, FlagsAreCountedAndAveraged) {
  constexpr int64_t kFlags = 41;
  Floats flags;
  for (int64_t i = 0; i < (kFlags + 1) * kFlags; ++i) {
    flags.push_back(i % kFlags < i / kFlags ? 1 : 0);
  }
  const Expr x = input({1, kFlags + 1, kFlags});
  const Expr count = op("ReduceSum", {x, Ints{2}});
  expectSameBits(castTo(count, DataType::Int64), {{"x", flags}});
  expectSameBits(castTo(count - 1.0F, DataType::Int64), {{"x", flags}});
  expectSameBits(op("Floor", {op("ReduceMean", {x * 82.0F}, {{"axes", Ints{2}}})}), {{"x", flags}});
  // Flags that follow a function are whole all the same.
  const Expr found = castTo(op("Greater", {op("Tanh", {x}), 0.5F}), DataType::Float);
  expectSameBits(op("Floor", {op("ReduceMean", {found}, {{"axes", Ints{2}}}) * 41.0F}),
                 {{"x", flags}});
}

TEST(Determined, APowerThatFloat32HoldsIsExact) {
  Floats exponents = multiplesOf(1, 31);
  expectSameBits(castTo(op("Pow", {2.0F, input({1, 31})}) * 0.5F, DataType::Int32),
                 {{"x", exponents}});
  const Expr power = op("Pow", {input({1, 9}), input({1, 9}, "y")});
  expectSameBits(op("Equal", {power, Floats{14348907, 0x1p-149F, 343, -0.125F, 1, 0x1p127F, 1.5F,
                                            0.03125F, 0}}),
                 {{"x", {3, 2, 49, -2, 0, 0.5F, 2.25F, 4, 0}},
                  {"y", {15, -149, 1.5F, -3, 0, -127, 0.5F, -2.5F, 3}}});
}

TEST(Determined, AShiftAndBackRounds) {
  const Floats data{0.4F, 0.5F, 1.5F, -2.6F};
  const Expr x = input({1, 2, 2});
  const auto rounded = [](const Expr& y) {
    return reshaped(y + 12582912.0F, {1, 4}) - 12582912.0F;
  };
  expectSameBits(rounded(x), {{"x", data}});
  expectSameBits(rounded(op("Tanh", {x}) * 10.0F) * 0.25F, {{"x", data}});
  const Expr norm =
      op("BatchNormalization", {x, Floats{1, 1}, Floats{0.3F, 0.3F}, Floats{0, 0}, Floats{1, 1}});
  expectSameBits(rounded(norm * 3.0F), {{"x", data}});
}

TEST(Determined, NaNFailsEveryComparisonAndIsTrue) {
  const std::map<std::string, Floats> data{{"x", {-1, 0, 4, 9}}, {"y", {0, 0, 0, 1}}};
  const Expr x = input({1, 2, 2});
  const Expr y = input({1, 2, 2}, "y");
  const Expr root = op("Sqrt", {x});
  expectSameBits(castTo(root, DataType::Bool), data);
  for (const Expr& undefined :
       {op("Floor", {root}), op("ReduceSum", {root, Ints{2}}), x / y - x / y, x / y * y,
        op("MatMul", {root, Tensor::ofFloats({2, 1}, {0, 1})}), op("Mod", {x, y}, {{"fmod", 1}})}) {
    expectSameBits(op("Less", {undefined, 100.0F}), data);
  }
  expectSameBits(op("ThresholdedRelu", {root}, {{"alpha", -1.0F}}) * 0.0F + 1.0F, data);
}

TEST(Determined, StrictRefusesWhatRoundsBeforeAJump) {
  const Expr x = input({1, 4});
  const auto refusal = [](const Expr& y) {
    return refusalOf(modelOf({op("Less", {y, 0.3F})}).graph(), {.strict = true});
  };
  for (const Expr& rounds : {x / 3, x * 0.1F, x + 0.1F, op("Sqrt", {x})}) {
    EXPECT_TRUE(refusal(rounds).has_value()) << rounds.text();
  }
  for (const Expr& exact : {x / 4, op("Floor", {op("Clip", {x, 0.0F, 9.0F})}) * 3.0F,
                            op("ReduceSum", {x}), op("Tanh", {x}) / 3}) {
    EXPECT_FALSE(refusal(exact).has_value()) << exact.text();
  }
}

TEST(Determined, ModelsWithoutSuchJumpsPayNothing) {
  const Expr x = input({1, 4});
  expectExact((x * 0.1F + 3.0F) / 7, {.layers = "input groupconvo output"});
  const Expr logits = op("MatMul", {(x + 1.0F) / 7, weights({4, 3})}) + uniform({3}, -1, 1);
  const LayerModel model = expectExact(op("ArgMax", {logits}, {{"axis", 1}}));
  EXPECT_THAT(assumptionsOf(model), IsEmpty());
}

/// Mantissas whose quotient lies as near to the midpoint between two floats as any can.
std::pair<float, float> hardQuotient(std::mt19937& random) {
  constexpr uint64_t kModulus = 1 << 25;
  while (true) {
    const uint64_t divisor = ((1 << 23) + random() % (1 << 23)) | 1U;
    uint64_t inverse = divisor;
    for (int i = 0; i < 5; ++i) {
      inverse *= 2 - divisor * inverse;
    }
    // divisor * midpoint = dividend * 2^25 +- 1, for an odd midpoint of 25 digits.
    const uint64_t midpoint = (random() % 2 == 0 ? inverse : 0 - inverse) % kModulus;
    const uint64_t dividend = (divisor * midpoint + 1) / kModulus;
    if (midpoint > kModulus / 2) {
      return {static_cast<float>(dividend), static_cast<float>(divisor)};
    }
  }
}

TEST(Determined, QuotientsAndRootsAreTheNearestFloats) {
  constexpr int64_t kCount = 4000;
  std::mt19937 random(setting("LAMINA_RANDOM_SEED", 0));
  const auto any = [&] {
    return std::bit_cast<float>(static_cast<uint32_t>(random() % 0x7f800000));
  };
  std::map<std::string, Floats> data;
  for (int64_t i = 0; i < kCount; ++i) {
    auto [a, b] = i % 2 == 0 ? hardQuotient(random) : std::pair{any(), any()};
    if (i % 8 == 0) {  // of any size
      a = std::ldexp(a, static_cast<int>(random() % 220) - 120);
    } else if (i % 8 == 1) {  // a subnormal quotient, often on a tie
      b = static_cast<float>(1 + random() % 12);
      a = std::ldexp(static_cast<float>(random() % (2U << random() % 24)), -149);
    } else if (i % 8 == 3) {  // a root beside a midpoint
      a = std::ldexp(i % 16 == 3 ? 1 + 0x1p-23F * static_cast<float>(random() % 4)
                                 : 1 - 0x1p-24F * static_cast<float>(random() % 4),
                     static_cast<int>(random() % 200) - 100);
    }
    data["a"].push_back(i % 3 == 0 ? -a : a);
    data["b"].push_back(i % 5 == 0 ? -b : b);
  }
  const Expr a = input({1, kCount}, "a");
  const auto expectBits = [&](const Expr& result, float (*operation)(float, float)) {
    Floats& wanted = data["wanted"];
    wanted.resize(kCount);
    std::ranges::transform(data["a"], data["b"], wanted.begin(), operation);
    std::ranges::replace_if(wanted, [](float v) { return !std::isfinite(v); }, 0);
    expectSameBits(op("Equal", {result, input({1, kCount}, "wanted")}), data);
    expectSameBits(op("IsInf", {result}), data);
  };
  const auto quotient = [](float x, float y) { return x / y; };
  expectBits(a / input({1, kCount}, "b"), quotient);
  expectBits(a / data["b"], quotient);
  expectBits(op("Sqrt", {op("Abs", {a})}), [](float x, float) { return std::sqrt(std::abs(x)); });
}

TEST(Determined, AQuantiserDividesAsOnnxDoes) {
  for (const float scale : {0.1F, 0.0235294122F, 3.0F, 1.7e-35F, 7e30F}) {
    Floats data;
    for (int level = -130; level < 130; ++level) {
      const float half = (static_cast<float>(level) + 0.5F) * scale;
      data.insert(data.end(),
                  {std::nextafter(half, -kInfinity), half, std::nextafter(half, kInfinity)});
    }
    const Expr x = input({1, std::ssize(data)});
    expectSameBits(
        op("QuantizeLinear", {x, scale, Tensor::ofIntegers({}, Ints{1}, DataType::Int8)}),
        {{"x", data}});
    expectSameBits(opWithOutputs(3, "DynamicQuantizeLinear", {x}), {{"x", data}});
  }
}

TEST(Determined, AnInputMayOverflowBesideASumOverWeights) {
  const Expr sums = op("MatMul", {input({1, 2}), Tensor::ofFloats({2, 2}, {3, 0, 2, 1})});
  const Expr quotient = op("Max", {sums, input({1, 2}, "large")}) / 1e-7F / 3.0F;
  expectSameBits(op("Greater", {quotient, 1e38F}), {{"x", {1, 2}}, {"large", {1e35F, 1}}});
}

TEST(Determined, RandomChainsGiveTheBitsOfOnnxRuntime) {
  const uint32_t first = setting("LAMINA_RANDOM_SEED", 0);
  const uint32_t count = setting("LAMINA_RANDOM_GRAPHS", 600);
  size_t samples = 0;
  for (uint32_t seed = first; seed < first + count; ++seed) {
    const DeterminedChain chain = determinedChain(seed);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, chain.listing));
    EXPECT_NO_THROW(expectSameBits(chain.graph, chain.samples));
    samples += chain.samples.size();
  }
  fmt::print("{} chains, {} samples\n", count, samples);
  EXPECT_GE(samples, 5 * count) << "leaving samples out is no way to pass";
}

}  // namespace
}  // namespace lamina::test::determined_test
