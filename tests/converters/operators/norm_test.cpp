#include <cmath>
#include <limits>

#include "converters/program/facts.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::norm_test {
namespace {

Expr meanOfLast(const Expr& x) { return op("ReduceMean", {x}, {{"axes", Ints{-1}}}); }

/// Seven values that differ, at this size.
Floats ofSize(float size) {
  Floats values{0.3F, -1.1F, 2, 0.7F, -0.2F, 1.3F, -1.9F};
  for (float& value : values) {
    value *= size;
  }
  return values;
}

TEST(LayerNorm, AsAnOperatorAndSpelledOutOnInputsOfAnySize) {
  const Expr x = input({1, 3, 10});
  const Expr gamma = uniform({10}, 0.5F, 1.5F);
  const Expr beta = uniform({10}, -1, 1);
  const Expr centred = x - meanOfLast(x);
  const Expr torch =
      centred / op("Sqrt", {meanOfLast(op("Pow", {centred, 2.0F})) + 1e-5F}) * gamma + beta;
  const Expr factor =
      op("Reciprocal", {op("Sqrt", {meanOfLast(centred * centred) + 1e-3F})}) * gamma;
  const Expr keras = x * factor + (beta - meanOfLast(x) * factor);
  for (const Expr& y : {op("LayerNormalization", {x, gamma, beta}), torch, keras}) {
    for (const float size : {0.0F, 1e-4F, 1.0F, 1e7F}) {
      expectExact(y, {.mostLayers = 50, .data = ofSize(size)});
    }
  }
}

TEST(LayerNorm, AxesAndFurtherOutputs) {
  const Expr y =
      opWithOutputs(3, "LayerNormalization", {input({1, 3, 4, 5}), weights({4, 5})}, {{"axis", 2}});
  expectExact(Exprs{y, y[1], y[2]});
  expectExact(op("LayerNormalization", {input({1, 4}), weights({4})}, {{"epsilon", 0.0F}}));
}

TEST(Norms, InstanceGroupRmsAndLp) {
  const Expr x = input({1, 6, 4, 5});
  const Expr channels = uniform({6}, 0.5F, 2);
  expectExact(op("InstanceNormalization", {x, channels, weights({6})}));
  expectExact(op("InstanceNormalization", {input({1, 6, 64, 64}), channels, weights({6})}));
  expectExact(op("GroupNormalization", {x, channels, weights({6})}, {{"num_groups", 2}}),
              {.opset = 21});
  expectExact(op("RMSNormalization", {x, weights({5})}), {.opset = 23});
  for (const int p : {1, 2}) {
    for (const Floats& data : {Floats{}, {0}, ofSize(1e-9F), ofSize(1e8F)}) {
      expectExact(op("LpNormalization", {x}, {{"axis", 1}, {"p", p}}), {.data = data});
    }
  }
}

TEST(Norms, L2AsExportersSpellIt) {
  const Expr x = input({1, 14});
  const Expr squares = op("ReduceSum", {x * x, Ints{1}});
  const auto over = [&](const Expr& norm) {
    return x / op("Expand", {op("Clip", {norm, 1e-12F}), Ints{1, 14}});
  };
  for (const Expr& y : {over(op("ReduceL2", {x}, {{"axes", Ints{1}}})), over(op("Sqrt", {squares})),
                        x * op("Reciprocal", {op("Sqrt", {op("Max", {squares, 1e-12F})})})}) {
    for (const Floats& data : {Floats{}, {0}, ofSize(1e-14F), ofSize(1e-9F), ofSize(1e8F)}) {
      expectExact(y, {.data = data});
    }
  }
}

TEST(Norms, LocalResponse) {
  const Expr x = input({1, 7, 3, 4});
  for (const float beta : {0.5F, 0.75F, 1.0F}) {
    expectExact(op("LRN", {x}, {{"size", 5}, {"alpha", 0.5F}, {"beta", beta}, {"bias", 2.0F}}));
  }
  expectExact(op("LRN", {x}, {{"size", 3}, {"beta", 0.7F}}));
}

TEST(Roots, KeepTheirRelativePrecisionFromFloorToCeiling) {
  Floats data;
  for (int i = -80; i < 120; ++i) {
    data.push_back(std::exp2(static_cast<float>(i) * 0.499F));
  }
  const Expr v = op("Clip", {input({1, 200}), 1e-12F});
  for (const Expr& y : {op("Sqrt", {v}), op("Reciprocal", {v}), op("Pow", {v, -0.5F}),
                        op("Pow", {v, -0.75F}), op("Pow", {v, 1.25F})}) {
    expectExact(y, {.atol = 0, .rtol = 1e-6, .data = data});
  }
}

TEST(Roots, HoldWhereTheOperandIsHuge) {
  const Expr power = op("Exp", {input({1, 6})});
  const Check check{.atol = 0, .rtol = 1e-6, .data = {-30, 0, 43, 50, 60, 80}};
  expectExact(power / (power + 1.0F), check);
  expectExact(op("Sqrt", {power + 1.0F}), check);
}

TEST(Roots, TheWayToTheFloorKeepsSmallValues) {
  const Expr x = input({1, 6});
  const Expr unit = op("Clip", {x, 0.0F, 1.0F});
  for (const Expr& v : {op("Min", {op("Max", {x, 1e-8F}), 1.0F}), op("Min", {x * x + 1e-6F, 8.0F}),
                        unit + 1e-8F, (1.0F - unit) + 1e-8F, (op("Elu", {x}) + 1.0F) + 1e-6F}) {
    const Check check{.atol = 0, .rtol = 1e-6, .data = {-50, 0, 1e-7F, 1e-4F, 0.5F, 20}};
    expectExact(op("Reciprocal", {v}), check);
    expectExact(op("Sqrt", {v}), check);
  }
  expectExact((x - 1e5F) * 0.7F, {.data = {100000.5F, 99999, 100003}});
}

TEST(Roots, OfEitherSignAndDownToZero) {
  const Expr x = input({1, 3, 4});
  for (const Expr& v : {x * x + 0.1F, op("Sigmoid", {x}) + 0.5F, op("Clip", {x, 0.25F, 4.0F}),
                        op("Abs", {x}) + 1.0F, 3.0F - op("Tanh", {x})}) {
    expectExact(x / v, {.rtol = 1e-6});
    expectExact(x / op("Neg", {v}), {.rtol = 1e-6});
    expectExact(op("Sqrt", {v}));
  }
  expectExact(op("Softsign", {x}));
  const Expr other = input({1, 3, 4}, "y");
  for (const Expr& v : {x, x * other + 1.0F, op("Abs", {x})}) {
    expectExact(other / v, {.rtol = 1e-5});
  }
  expectExact(op("Sqrt", {op("Relu", {x})}));
  expectExact(other / op("Sqrt", {x * x}), {.rtol = 1e-6});
}

TEST(Attention, SpelledOutWithMasksOfMinusInfinity) {
  const Expr scores =
      op("MatMul", {input({1, 2, 3, 4}, "q"), transposed(input({1, 2, 3, 4}, "k"), {0, 1, 3, 2})});
  const Expr later = Tensor::ofIntegers({3, 3}, Ints{0, 1, 1, 0, 0, 1, 0, 0, 0}, DataType::Bool);
  for (const Expr& masked : {scores, op("Where", {later, -kInfinity, scores}),
                             scores + op("Where", {later, -kInfinity, 0.0F})}) {
    expectExact(op("MatMul", {op("Softmax", {masked}), input({1, 2, 3, 5}, "v")}));
  }
  expectExact(op("Sigmoid", {scores + op("Where", {later, -kInfinity, 0.0F})}));
}

TEST(Attention, TheOperator) {
  const Expr q = input({1, 4, 3, 5}, "q");
  const Expr k = input({1, 2, 6, 5}, "k");
  const Expr v = input({1, 2, 6, 7}, "v");
  const Check check{.opset = 23};
  Ints visible(18, 1);
  visible[1] = visible[8] = 0;
  expectExact(op("Attention", {q, k, v}, {{"is_causal", 1}}), check);
  expectExact(op("Attention", {q, k, v}, {{"softcap", 2.0F}, {"scale", 0.7F}}), check);
  expectExact(op("Attention", {q, k, v, input({3, 6}, "mask")}), check);
  expectExact(op("Attention", {q, k, v, Tensor::ofIntegers({3, 6}, visible, DataType::Bool)}),
              check);
  expectExact(op("Attention", {input({1, 3, 8}, "q"), input({1, 5, 8}, "k"), input({1, 5, 6}, "v")},
                 {{"q_num_heads", 2}, {"kv_num_heads", 2}}),
              check);
  const Expr cached =
      opWithOutputs(3, "Attention",
                    {q, k, v, {}, input({1, 2, 2, 5}, "oldKeys"), input({1, 2, 2, 7}, "oldValues")},
                    {{"is_causal", 1}});
  expectExact(Exprs{cached, cached[1], cached[2]}, check);
  expectExact(op("Attention", {q, k, v, input({3, 6}, "mask")}, {{"is_causal", 1}}), check);
}

TEST(Einsum, WhereItIsAMatrixProduct) {
  const Expr a = input({1, 2, 3, 4}, "a");
  const Expr b = input({1, 2, 5, 4}, "b");
  for (const char* equation : {"bhqd,bhkd->bhqk", "...qd, ...kd -> ...kq", "bhqd,bhkd->bqk",
                               "bhqd,bhkd", "bhqd,bhkd->bhqdk", "bhqd,bxyd->bq"}) {
    expectExact(op("Einsum", {a, b}, {{"equation", equation}}));
  }
  const Expr summed = op("ReduceSum", {a, Ints{2}}, {{"keepdims", 0}});
  expectExact(op("Einsum", {a}, {{"equation", "bhqd->bdh"}}),
              {.like = {transposed(summed, {0, 2, 1})}});
  expectExact(reshaped(op("Einsum", {a, weights({4, 6})}, {{"equation", "bhqd,de->bhqe"}}), {6, 6}),
              {.layers = "input reshape convo reshape output"});
  expectExact(op("Einsum", {a, b, b}, {{"equation", "bhqd,bhkd,bhke->bhqe"}}), {.rtol = 1e-5});
}

TEST(Crop, ByBorderOrBySize) {
  const Expr x = input({1, 2, 7, 8});
  const auto window = [&](const Ints& ends) {
    return Exprs{op("Slice", {x, Ints{2, 1}, ends, Ints{2, 3}})};
  };
  expectExact(op("Crop", {x}, {{"border", Ints{1, 2, 3, 1}}}),
              {.opset = 7, .like = window({6, 5})});
  expectExact(op("Crop", {x}, {{"border", Ints{1, 2, 0, 0}}, {"scale", Ints{3, 5}}}),
              {.opset = 7, .like = window({5, 6})});
}

}  // namespace
}  // namespace lamina::test::norm_test
