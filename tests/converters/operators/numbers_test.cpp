#include <cmath>
#include <limits>

#include "converters/convert.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::numbers_test {
namespace {

constexpr float kLargestFloat = std::numeric_limits<float>::max();
constexpr int kFloat = 1;
constexpr int kInt8 = 3;
constexpr int kInt16 = 5;
constexpr int kInt32 = 6;
constexpr int kInt64 = 7;
constexpr int kBool = 9;

/// One run on these values, to the last bit or to a relative error.
void expectOn(const Floats& data, const std::function<Expr(const Expr&)>& model, double rtol = 0,
              DataType type = DataType::Float, Where where = Where::current()) {
  expectExact(model(input({1, std::ssize(data)}, "x", type)),
              {.opset = 20, .atol = rtol == 0 ? 0 : 1e-37, .rtol = rtol, .data = data}, where);
}

/// For arithmetic that rounds before a jump, which `strict` refuses.
void expectRoundedOn(const Floats& data, const std::function<Expr(const Expr&)>& model,
                     Where where = Where::current()) {
  expectExact(model(input({1, std::ssize(data)})),
              {.opset = 20, .atol = 0, .rtol = 0, .data = data, .strictRoute = false}, where);
}

auto unary(const std::string& name) {
  return [name](const Expr& x) { return op(name, {x}); };
}

Expr cast(const Expr& x, int type) { return op("Cast", {x}, {{"to", type}}); }

TEST(Comparisons, TellNeighbouringFloatsApart) {
  for (const float bound : {0.0F, 0.3F, -7.0F, 1e-38F, 2e38F}) {
    const Floats near{bound,
                      std::nextafter(bound, kLargestFloat),
                      std::nextafter(bound, -kLargestFloat),
                      kLargestFloat,
                      -kLargestFloat,
                      0};
    for (const char* name : {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}) {
      expectOn(near, [&](const Expr& x) { return op(name, {x, bound}); });
      expectOn(near, [&](const Expr& x) { return op(name, {reshaped(x, {1, 6, 1}), x}); });
    }
  }
  expectRoundedOn({3, 7, 1}, [](const Expr& x) { return op("Greater", {x * 0.1F, 0.3F}); });
  expectOn({-1e-44F, 0, 1e-44F, -kLargestFloat}, unary("Sign"));
  expectOn({1, 1.0000001F, -3}, unary("ThresholdedRelu"));
  expectOn({0.5F, 0.6F, -0.5F, -9},
           [](const Expr& x) { return op("Shrink", {x}, {{"bias", 0.25F}}); });
}

TEST(Comparisons, AreFalseOfWhatIsUndefined) {
  for (const char* name : {"Less", "GreaterOrEqual", "Equal"}) {
    expectRoundedOn({0, 2, -3},
                    [&](const Expr& x) { return op(name, {x * 0.0F / x, Floats{0, 0, 1}}); });
    expectRoundedOn({0, 4, -3}, [&](const Expr& x) { return op(name, {-1.0F, op("Sqrt", {x})}); });
  }
}

TEST(Logic, TruthTables) {
  for (const char* name : {"And", "Or", "Xor"}) {
    expectOn(
        {0, 1}, [&](const Expr& x) { return op(name, {reshaped(x, {1, 2, 1}), op("Not", {x})}); },
        0, DataType::Bool);
  }
}

TEST(Where, IgnoresWhatItDoesNotChoose) {
  const Floats data{0, -2, 1e-20F, 3, 200};
  const auto positive = [](const Expr& x) { return op("Greater", {x, 0.0F}); };
  expectOn(
      data, [&](const Expr& x) { return op("Where", {positive(x), x * op("Log", {x}), 0.0F}); },
      2e-6);
  expectOn(
      data, [&](const Expr& x) { return op("Where", {positive(x), op("Sqrt", {x}) / x, x}); },
      2e-6);
  expectRoundedOn(data,
                  [](const Expr& x) { return op("Where", {op("IsInf", {1.0F / x}), 5.0F, x}); });
  expectOn(
      data,
      [](const Expr& x) {
        const Expr ratio = reshaped(x * 2.0F / x + op("Sqrt", {x}), {1, 5, 1});
        return op("Where", {op("IsNaN", {ratio}), 5.0F, ratio});
      },
      2e-6);
}

TEST(Rounding, HoldsForHalvesAndForLargeNumbers) {
  const Floats data{0.5F,  1.5F,   2.5F,       -0.5F,         -2.5F,         0.49999997F, -1e-30F,
                    7,     -7.3F,  4194304.5F, -6291457.5F,   8388609,       -12582913,   16777215,
                    3e12F, -7e13F, 1e20F,      kLargestFloat, -kLargestFloat};
  for (const char* name : {"Round", "Floor", "Ceil"}) {
    expectOn(data, unary(name));
  }
  const LayerModel model = expectExact(op("Round", {input({1, 4})}));
  EXPECT_EQ(assumptionsOf(model), Names{"float32-maps"});
}

TEST(Rounding, MeetsWholeQuotientsAndRoots) {
  Floats multiples;
  for (int i = 1; i < 60; ++i) {
    multiples.push_back(static_cast<float>(41 * i));
  }
  expectRoundedOn(multiples, [](const Expr& x) { return op("Floor", {x / 41.0F}); });
  expectRoundedOn(multiples, [](const Expr& x) { return op("Ceil", {x * 3.0F / x}); });
  expectRoundedOn(multiples, [](const Expr& x) { return cast(op("Sqrt", {x * x}), kInt64); });
}

TEST(Cast, BetweenAllKinds) {
  expectOn({-2.7F, -0.2F, 0, 1e-30F, 99.9F}, [](const Expr& x) { return cast(x, kInt64); });
  expectOn({-2.7F, 0, 1e-40F}, [](const Expr& x) { return cast(x, kBool); });
  expectOn(
      {-129, 127, 128, 1000}, [](const Expr& x) { return cast(x, kInt8); }, 0, DataType::Int32);
  for (const int narrow : {10, 16}) {
    expectOn({1.0004883F, 1.0014648F, -3e-6F, 0, 2049, 65500},
             [&](const Expr& x) { return cast(cast(x, narrow), kFloat); });
  }
}

TEST(WholeNumbers, DivideAndWrapExactly) {
  const Floats data{-8388607, -15, -14, -1, 0, 1, 14, 15, 8388607, 7654321};
  for (const int64_t divisor : {7, -7, 1, 3, 4096}) {
    const Expr by = Ints{divisor};
    expectOn(data, [&](const Expr& x) { return x / by; }, 0, DataType::Int64);
    for (const int truncates : {0, 1}) {
      expectOn(
          data, [&](const Expr& x) { return op("Mod", {x, by}, {{"fmod", truncates}}); }, 0,
          DataType::Int64);
    }
  }
  expectOn(
      {-9, 4, 7, 100}, [](const Expr& x) { return reshaped(x, {1, 4, 1}) / x; }, 0,
      DataType::Int64);
  expectOn({0, 100, 200, 255}, [](const Expr& x) { return x * x + x; }, 0, DataType::UInt8);
  expectOn(
      {1, 2, 2, 2, 2, 2, 3}, [](const Expr& x) { return op("ReduceSum", {x}); }, 0,
      DataType::Int64);
  for (const char* name : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
    expectOn(
        {-77, -1, 0, 5, 1234567},
        [&](const Expr& x) { return op(name, {x, Ints{-3, 9, 6, 12, 99999}}); }, 0,
        DataType::Int64);
  }
}

TEST(WholeNumbers, MadeFromLargeFloatsDivideExactly) {
  const Floats seconds{1.7e9F, -1.7e9F, 86400, -86400, 5, -5, 1e12F};
  for (const int64_t divisor : {86400, -86400}) {
    const Expr by = Ints{divisor};
    expectOn(seconds, [&](const Expr& x) { return op("Mod", {cast(x, kInt64), by}); });
    expectOn(seconds, [&](const Expr& x) { return cast(cast(x, kInt64) / by, kFloat); });
  }
  expectRefused(cast(input({1, 2}), kInt64) - Expr(Ints{1700000001}), "1700000001");
}

TEST(WholeNumbers, ThatMayOutgrowFloat32AreRefusedWhereTheirDigitsCount) {
  const Expr x = input({1, 40});
  const Expr i = cast(x, kInt64);
  const Expr one = Ints{1};
  const Expr day = Ints{86400};
  const Expr prime = Ints{1000003};
  for (const Expr& y : {op("Mod", {i * prime, Ints{97}}), op("Mod", {i + one, day}),
                        cast(i - i / day * day, kFloat), cast((i + one) / day, kFloat),
                        cast(i + one, kInt8), op("Equal", {i + one, i}),
                        op("ArgMax", {i + one}, {{"axis", 1}}), reshaped(i + one, {1, 4, 10}),
                        op("Mod", {op("ArgMax", {x}, {{"axis", 1}}) * prime, day})}) {
    expectRefused(y, "needs every digit");
  }
  const Expr n = input({1, 2, 2}, "n", DataType::Int64);
  for (const Expr& y : {i + one, i / day, cast(op("ReduceSum", {i}), kFloat),
                        cast(x, kInt16) * cast(x, kInt16), cast(i, kInt32)}) {
    expectRefused(y, "its integers may pass 16777216");
  }
  // Its range follows from the product that it is.
  const Expr square = op("Einsum", {n, n}, {{"equation", std::string("bij,bjk->bik")}});
  const auto [low, high] =
      convertGraph(modelOf({square}).graph(), {}).model.inputs.front().range.at(0);
  EXPECT_GE(std::min(-low, high), 2000);
  EXPECT_LE(2 * std::max(low * low, high * high), 1 << 24);
}

TEST(WholeNumbers, ThatMayOutgrowFloat32ServeWhereOnlySmallOnesCount) {
  const Floats data{-3e12F, -16777216, -2.5F, 0, 1.5F, 16, 17, 16777216, 16777218, 1.7e9F};
  const Expr one = Ints{1};
  const auto clipped = [](const Expr& i) { return op("Clip", {i, Ints{0}, Ints{16}}); };
  const auto onWhole = [&](const std::function<Expr(const Expr&)>& model) {
    expectOn(data, [&](const Expr& x) { return model(cast(x, kInt64)); });
  };
  onWhole([&](const Expr& i) { return cast(i + one, kFloat); });
  onWhole([&](const Expr& i) { return op("Greater", {i + one, Ints{17}}); });
  onWhole([&](const Expr& i) { return op("Mod", {op("Max", {op("Abs", {i}), one}), Ints{7}}); });
  onWhole(
      [&](const Expr& i) { return op("Mod", {clipped(i + one) * Expr(Ints{1000003}), Ints{97}}); });
  onWhole([&](const Expr& i) { return op("ReduceMax", {i}); });
  onWhole([&](const Expr& i) { return cast(clipped(i), kInt32); });
  onWhole([&](const Expr& i) { return op("ReduceSum", {clipped(i - one)}); });
  expectOn({0.5F, 3, -2}, [&](const Expr& x) {
    return op("Gather", {weights({9, 2}), cast(x, kInt64) * Expr(Ints{2}) + one});
  });
}

TEST(Mod, OfFloatsRoundsNothing) {
  expectOn({1.7e9F, -5.5F, 86400, 1e30F, 0.1F},
           [](const Expr& x) { return op("Mod", {x, 86400.0F}, {{"fmod", 1}}); });
  expectOn({0.3F, -5.5F, 1e9F},
           [](const Expr& x) { return op("Mod", {reshaped(x, {1, 3, 1}), x}, {{"fmod", 1}}); });
}

std::vector<WholeRange> rangeOf(const Expr& y) {
  return convertGraph(modelOf({y}).graph(), {}).model.inputs.front().range;
}

TEST(WholeRanges, AreTheWidestThatStayExact) {
  using Ranges = std::vector<WholeRange>;
  const Expr n = input({1, 2}, "n", DataType::Int64);
  const auto column = [&](int64_t i) { return op("Gather", {n, Ints{i}}, {{"axis", 1}}); };
  EXPECT_EQ(rangeOf(n * n), (Ranges{{-4096, 4096}}));
  EXPECT_EQ(rangeOf(n + Expr(Ints{16})), (Ranges{{-16777216, 16777200}}));
  EXPECT_EQ(rangeOf(op("Gather", {weights({30, 2}), n - Expr(Ints{1990})})),
            (Ranges{{1960, 2019}}));
  EXPECT_EQ(rangeOf(op("Gather", {weights({5, 2}), column(0)}) +
                    op("Gather", {weights({12, 2}), column(1)})),
            (Ranges{{-5, 4}, {-12, 11}}));
  const Expr negative = cast(op("Less", {n, Ints{0}}), kInt64);
  EXPECT_EQ(rangeOf(n * negative * Expr(Ints{4096})), (Ranges{{-4096, 4096}}));
  EXPECT_EQ(rangeOf(op("Gather", {weights({30, 2}), n + negative * Expr(Ints{30})})),
            (Ranges{{-30, 29}}));
  EXPECT_EQ(rangeOf(cast(n, kFloat)), Ranges{});
  EXPECT_EQ(rangeOf(cast(column(0), kFloat) + op("Gather", {weights({5}), column(1)})),
            (Ranges{{-(int64_t{1} << 62), int64_t{1} << 62}, {-5, 4}}));
  expectRefused(n * n + Expr(Ints{int64_t{1} << 40}), "float32 holds");
}

TEST(Functions, HoldOverTheirWholeDomain) {
  const Floats positive{1e-44F,     1e-30F, 0.3F,  0.70710677F, 0.99999994F,  1,
                        1.0000001F, 1.5F,   65536, 1e20F,       kLargestFloat};
  const Floats any{-kLargestFloat, -1e10F, -4.2F, -1,   -1e-3F, 0,    1e-30F,
                   0.4F,           1,      2.5F,  3.7F, 1e19F,  1e25F};
  const Floats unit{-0.99999994F, -0.8F, -1e-20F, 0, 1e-4F, 0.5F, 0.70710677F, 0.999F};
  expectOn(positive, unary("Log"), 1e-6);
  for (const char* name : {"Atan", "Asinh", "Erf"}) {
    expectOn(any, unary(name), 2e-6);
  }
  for (const char* name : {"Asin", "Acos", "Atanh"}) {
    expectOn(unit, unary(name), 2e-6);
  }
  expectOn({1, 1.0000001F, 1.5F, 1e8F, 1e30F}, unary("Acosh"), 2e-6);
  for (const char* name : {"Sinh", "Cosh", "Exp"}) {
    expectOn({-80, -3, -1e-9F, 0, 0.26F, 4, 12.1F, 88.5F}, unary(name), 2e-6);
  }
  expectExact(op("Gelu", {input({1, 4})}),
              {.opset = 20, .atol = 1e-6, .data = {-1e9F, -7, 1e9F, -2}});
  expectExact(op("Tan", {input({1, 5})}), {.rtol = 1e-5, .strictRoute = false});
}

TEST(Pow, TakesAnyExponent) {
  const Floats bases{0, 1e-3F, 0.5F, 1, 7, 300};
  for (const float exponent : {0.3F, 2.4F, 9.1F}) {
    expectOn(bases, [&](const Expr& x) { return op("Pow", {x, exponent}); }, 1e-5);
  }
  expectOn(
      {-3, -1, 0, 2, 1.5F}, [](const Expr& x) { return op("Pow", {x, Floats{3, 17, 0, 5, 40}}); },
      1e-5);
  expectOn(
      {-3, -2, 1, 2, 4}, [](const Expr& x) { return op("Pow", {reshaped(x, {1, 5, 1}), x}); },
      1e-5);
  expectOn({-30, 0, 0.5F, 20}, [](const Expr& x) { return op("Pow", {2.0F, x}); }, 1e-5);
  expectOn(
      {0, 1, 5, 15}, [](const Expr& x) { return op("Pow", {Ints{3}, x}); }, 0, DataType::Int64);
}

TEST(Reductions, ProductsAndLogarithms) {
  const Expr x = input({1, 3, 7});
  for (const Ints& axes : {Ints{2}, Ints{1, 2}}) {
    expectExact(op("ReduceProd", {x}, {{"axes", axes}}), {.atol = 0, .rtol = 2e-6});
    expectExact(op("ReduceLogSum", {x * x}, {{"axes", axes}}));
    expectExact(op("ReduceLogSumExp", {x * 300.0F}, {{"axes", axes}}), {.rtol = 1e-6});
  }
}

TEST(WideScale, IsListedOrMultipliedInSlices) {
  for (const int64_t count : {5000, 4099, 70001}) {
    const Expr x = input({1, count});
    EXPECT_EQ(assumptionsOf(expectExact(x * op("Relu", {x}), {.atol = 0})), Names{"wide-scale"});
  }
  const Expr vast = input({1, 1 << 21});
  EXPECT_TRUE(refusalOf(modelOf({vast * vast}).graph(), {.strict = true}).has_value());
  const Expr rows = input({1, 4100, 3});
  expectExact(rows / op("Sqrt", {op("ReduceMean", {rows * rows}, {{"axes", Ints{2}}})}),
              {.data = {1, 2, 1e25F, 3, -4}});
}

TEST(BatchNorm, WithComputedStatistics) {
  const Expr x = input({1, 3, 7});
  const auto mean = [](const Expr& y) {
    return op("ReduceMean", {y}, {{"axes", Ints{0, 2}}, {"keepdims", 0}});
  };
  expectExact(op("BatchNormalization", {x, weights({3}), weights({3}), mean(x), mean(x * x)}));
}

}  // namespace

}  // namespace lamina::test::numbers_test
