#include <algorithm>
#include <limits>

#include "tests/converters/harness.hpp"

namespace lamina::test::extremes_test {
namespace {

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kMost = std::numeric_limits<float>::max();

Check relative(Floats data) { return {.atol = 1e-37, .rtol = 2e-6, .data = std::move(data)}; }

Expr firstThree(const Expr& y) { return op("Slice", {y, Ints{0}, Ints{3}, Ints{1}}); }

TEST(Extremes, AFarMeanCancelsBeforeAnythingRounds) {
  const Expr x = input({1, 4});
  const Expr columns = op("Gather", {x, Ints{3, 1, 0, 2}}, {{"axis", 1}});
  for (const auto& [mean, deviation] :
       {std::pair{1.7e7F, 7.0F}, {1.7e9F, 300.0F}, {100.0F, 1e-3F}}) {
    const Check check{.data = {mean, mean + deviation, mean - 2 * deviation, mean + 3 * deviation}};
    expectExact(dense((x - mean) / deviation, 4, 3), check);
    expectExact(dense((columns - mean) * (1 / deviation) + 0.3F, 4, 3), check);
    expectExact(op("MatMul", {x - mean, weights({4, 3})}) / deviation, check);
    expectExact(op("MatMul", {x, Tensor::ofFloats({4, 1}, {1, -1, 0, 0})}) / deviation, check);
  }
}

TEST(Extremes, RootsAndQuotientsHoldOverAllOfFloat32) {
  const Floats sizes{1e-44F, 3e-38F, 1e-30F, 1e-9F, 1, 65536, 7e20F, 2e37F, kMost};
  for (const int64_t count : {9, 9000}) {
    const Expr x = input({1, count});
    expectExact(op("Sqrt", {x}), relative(sizes));
    expectExact(op("Sqrt", {x + 1e-5F}), relative(sizes));
    expectExact(x / (x + 1.0F), relative(sizes));
    expectExact(1e-7F / (x * -1.0F), relative(sizes));
  }
  expectExact(op("Sqrt", {input({1, 2})}), relative({0, 4}));
  expectExact(op("Reciprocal", {input({1, 4})}), relative({-3e30F, -1e-30F, 5, 1e-20F}));
}

TEST(Extremes, AnInfiniteDivisorGivesZero) {
  const Expr x = input({1, 4});
  expectExact(1.0F / (op("Exp", {x}) + 1.0F), relative({100, 88, -100, 2}));
  expectExact(x / op("Sqrt", {x * x + 1.0F}), relative({1e25F, 1e19F, -3, 0}));
  expectExact(x / op("Max", {op("Sqrt", {x * x}), 1e-8F}), relative({1e25F, 1e19F, -3, 0}));
  expectExact(op("Tanh", {1e-30F / x}), {.data = {0, 1, -1e-30F, 1e-35F}});
}

TEST(Extremes, ADiscardedOverflowSpoilsNothing) {
  const Expr x = input({1, 4});
  const Expr grown = op("Exp", {x});
  const Check check = relative({-1, 0.5F, 3, 100});
  const Expr keep = Tensor::ofIntegers({4}, Ints{1, 1, 1, 0}, DataType::Bool);
  expectExact(firstThree(grown), check);
  expectExact(firstThree(grown * 2.0F - grown), check);
  expectExact(op("Gather", {grown, Ints{2, 0}}, {{"axis", 1}}), check);
  expectExact(op("Where", {keep, grown / (grown + 1.0F), 1.0F}), check);
  expectExact(op("Min", {grown, 50.0F}), check);
  expectExact(1.0F / op("Gather", {grown, Ints{3, 0}}, {{"axis", 1}}), check);
  const Expr square = reshaped(grown, {2, 2});
  expectExact(1.0F / (transposed(square, {1, 0}) + square), check);
  expectExact(firstThree(x * x), relative({1, 2, 3, 1e30F}));
  expectExact(firstThree(x * 1e30F), relative({1, 2, 3, 1e30F}));
  expectExact(firstThree(1.0F / x), relative({1, 2, 3, 0}));
}

TEST(Extremes, AnOverflowSpoilsOnlyTheSumsThatItIsIn) {
  const Expr grown = op("Exp", {input({1, 6})});
  const Check check{.rtol = 2e-6, .data = {-1, 0.5F, 3, 2, 1, 100}};
  const Expr signal = reshaped(grown, {1, 6, 1});
  const auto number = [](int64_t n) { return Expr(Tensor::ofIntegers({}, Ints{n})); };
  const auto first = [](const Expr& y) { return op("Slice", {y, Ints{0}, Ints{1}, Ints{1}}); };
  expectExact(op("DFT", {signal, number(4)}), check);
  expectExact(first(op("STFT", {signal, number(2), Expr(), number(2)})), check);
  const Expr rows = reshaped(grown, {1, 3, 2});
  const Expr other = transposed(op("Tanh", {rows}), {0, 2, 1});
  expectExact(first(op("MatMul", {rows, other})), check);
}

TEST(Extremes, RootsAndReciprocalsAreRightToAFewRoundings) {
  constexpr int64_t kCount = 6000;
  Floats sizes(kCount);
  std::ranges::generate(sizes, [size = 1e-6F]() mutable { return size *= 1.0071F; });
  for (const int64_t count : {int64_t{3000}, kCount}) {
    const Expr v = op("Abs", {input({1, count})}) + 1e-6F;
    const Check check{.atol = 0, .rtol = 5e-7, .data = sizes};
    expectExact(op("Sqrt", {v}), check);
    expectExact(1.0F / op("Min", {v, 1e20F}), check);
  }
}

TEST(Extremes, BoundsKeepSmallValues) {
  const Expr x = input({1, 4});
  const Check check = relative({3e-12F, 2e-8F, -1e-9F, 7});
  expectExact(op("Clip", {x, 0.0F, 1.0F}) * 1e8F, check);
  expectExact(op("Clip", {x, -1.0F, 6.0F}), check);
  expectExact(op("Min", {x * 0.3F, 2.0F}), check);
  expectExact(op("Max", {x, Floats{-1, -2, -3, -4}}), check);
}

TEST(Extremes, MasksKeepTheirLevels) {
  const Expr x = input({1, 2, 3});
  const auto mask = [](Floats values) { return Expr(Tensor::ofFloats({2, 3}, std::move(values))); };
  expectExact(op("Softmax", {x + mask({0, 0, -3e38F, -1e35F, -3e38F, -2e36F})}));
  const Expr padded = x + mask({-kMost, 0, 0, -kMost, -kMost, 0});
  expectExact(op("Softmax", {padded + mask({0, -kInf, -kInf, 0, 0, -kInf})}));
  expectExact(op("Softmax", {padded + mask({-kMost, -kMost, -kMost, 0, -kMost, -kMost})}));
  expectExact(op("Softmax", {x + mask({0, -kInf, -kInf, 0, 0, -kInf})}), {.data = {-kMost, 1, 2}});
}

TEST(Extremes, Float64IsRefusedUnlessTheModelOrTheUserNarrowsIt) {
  const Expr wide = input({1, 4}, "x", DataType::Double);
  const Expr widened = op("Cast", {input({1, 4})}, {{"to", 11}});
  for (const Expr& y : {wide + wide, op("Cast", {widened * widened}, {{"to", 1}})}) {
    expectRefused(y, "float64");
    expectExact(y, {.options = {.float32 = true}});
  }
  expectExact(op("Relu", {op("Cast", {wide}, {{"to", 1}})}));
  expectExact(widened);
  expectExact(op("IsInf", {widened}));
  expectExact(op("Less", {widened, op("Cast", {input({1, 4}, "z")}, {{"to", 11}})}));
  expectRefused(op("Less", {widened, Tensor::ofDoubles({1}, std::vector{0.1}, DataType::Double)}),
                "float64");
}

TEST(Extremes, AnOperatorOfAnotherDomainIsNotOnnxs) {
  for (const char* name : {"Div", "Pow", "Sqrt", "Softmax", "Clip", "Pad", "Cast", "Transpose"}) {
    expectRefused(op(std::string("custom:") + name, {input({1, 3})}), "'custom'");
  }
}

}  // namespace

}  // namespace lamina::test::extremes_test
