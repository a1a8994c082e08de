#include "tests/converters/harness.hpp"

namespace lamina::test::dense_test {
namespace {

TEST(Gemm, EveryAttribute) {
  for (const int transA : {0, 1}) {
    for (const int transB : {0, 1}) {
      const Shape a = transA != 0 ? Shape{4, 3} : Shape{3, 4};
      const Shape b = transB != 0 ? Shape{5, 4} : Shape{4, 5};
      const Attributes flips{{"transA", transA}, {"transB", transB}};
      const Attributes all = flips | Attributes{{"alpha", -0.5F}, {"beta", 2.5F}};
      for (const Shape& c : {Shape{}, {5}, {1, 5}, {3, 1}, {3, 5}}) {
        expectExact(op("Gemm", {input(a), weights(b), weights(c)}, all));
        expectExact(op("Gemm", {weights(a), input(b), weights(c)}, all));
      }
      expectExact(op("Gemm", {input(a), input(b, "y"), input({5}, "z")}, all));
      expectExact(op("Gemm", {input(a), weights(b)}, all));
      expectExact(
          op("Gemm", {input(a), weights(b), weights({5})}, flips | Attributes{{"beta", 0.0F}}));
    }
  }
}

TEST(MatMul, ALargeProductOfTwoMapsIsHeldTwiceAndNotThreeTimes) {
  const Expr queries = input({1, 4, 48, 32}, "q");
  const Expr keys = transposed(input({1, 48, 4, 32}, "k"), {0, 2, 3, 1});
  const Check check{.atol = 1e-4};
  const LayerModel model = expectExact(op("MatMul", {queries, keys}), check);
  EXPECT_EQ(std::ranges::count(model.layers, 4 * 48 * 32 * 48,
                               [](const Layer& layer) { return layer.shape.size(); }),
            2);
  expectExact(op("MatMul", {input({3, 1, 60, 49}), input({2, 49, 70}, "y")}), check);
  expectExact(op("MatMul", {input({300, 6}), input({6, 200}, "y")}), check);
  expectExact(op("MatMul", {input({1, 40, 1, 64}), input({1, 40, 64, 90}, "y")}), check);
}

TEST(MatMul, EveryRankWithConstantsOnEitherSide) {
  for (const auto& [a, b] : {std::pair{Shape{1, 4}, Shape{4, 5}},
                             {{4}, {4, 5}},
                             {{1, 3, 4}, {4}},
                             {{4}, {4}},
                             {{1, 3, 4}, {4, 5}},
                             {{1, 2, 3, 4}, {1, 2, 4, 5}},
                             {{1, 2, 1, 3, 4}, {1, 1, 3, 4, 2}}}) {
    expectExact(op("MatMul", {input(a), weights(b)}));
    expectExact(op("MatMul", {weights(a), input(b)}));
    expectExact(op("MatMul", {input(a), input(b, "y")}));
  }
}

TEST(FusedProducts, AsTheirParts) {
  const Exprs operands{input({1, 4}), weights({5, 4}), weights({5})};
  for (const Attributes& activation :
       {Attributes{{"activation", "Relu"}},
        {{"activation", "Tanh"}},
        {{"activation", "LeakyRelu"}, {"activation_alpha", 0.3F}},
        {{"activation", "Elu"}, {"activation_alpha", 0.3F}},
        {{"activation", "Selu"}, {"activation_alpha", 1.3F}, {"activation_gamma", 2.0F}},
        {{"activation", "ScaledTanh"}, {"activation_alpha", 0.3F}, {"activation_beta", 2.0F}},
        {{"activation", "HardSigmoid"}, {"activation_alpha", 0.3F}, {"activation_beta", 0.4F}}}) {
    expectExact(op("com.microsoft:FusedGemm", operands,
                   activation | Attributes{{"transB", 1}, {"alpha", 2.0F}}));
  }
  const Exprs stacks{input({1, 2, 4, 3}), input({1, 2, 5, 4}, "y")};
  expectExact(
      op("com.microsoft:FusedMatMul", stacks, {{"transA", 1}, {"transB", 1}, {"alpha", 0.5F}}));
  expectRefused(
      op("com.microsoft:FusedMatMul", {input({3, 2, 4}), weights({2, 4, 5})}, {{"transBatchA", 1}}),
      "batch axes");
}

Expr integerWeights(const Shape& shape, DataType type) {
  Ints values(elementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<int64_t>((i * 37 + 5) % 100) - (type == DataType::UInt8 ? 0 : 50);
  }
  return Tensor::ofIntegers(shape, values, type);
}

TEST(Quantisation, WeightsAreFolded) {
  const Expr x = input({1, 2, 5, 6});
  for (const DataType type : {DataType::Int8, DataType::UInt8}) {
    const auto kernel = [&](const Shape& shape, int axis) {
      return op(
          "DequantizeLinear",
          {integerWeights(shape, type), uniform({3}, 0.001F, 0.01F), integerWeights({3}, type)},
          {{"axis", axis}});
    };
    expectExact(op("Conv", {x, kernel({3, 2, 2, 2}, 0)}), {.layers = "input convo segmentation"});
    expectExact(op("ConvTranspose", {x, kernel({2, 3, 2, 2}, 1)}, {{"strides", Ints{2, 2}}}));
    expectExact(op("MatMul", {x, op("DequantizeLinear", {integerWeights({6, 3}, type), 0.01F})}));
    expectExact(op("DequantizeLinear",
                   {input({1, 3, 4}, "x", type), uniform({3}, 0.1F, 1), integerWeights({3}, type)}),
                {.rtol = 1e-6});
  }
  const Expr rounded =
      op("DequantizeLinear", {op("QuantizeLinear", {weights({3, 2, 2, 2}), 0.1F}), 0.1F});
  expectExact(op("Conv", {x, rounded}), {.options = {.head = Head::Exact, .dequantize = true}});
}

TEST(Quantisation, OfActivationsCanBeDropped) {
  const Expr y = conv(input({1, 2, 5, 6}), {3, 2, 2, 2}) * 4.0F;
  for (const auto& [scale, zero, type, like] :
       {std::tuple{0.1F, 128, DataType::UInt8, y},
        {0.1F, 0, DataType::Int8, y},
        {0.1F, 0, DataType::UInt8, op("Relu", {y})},
        {0.1F, -128, DataType::Int8, op("Relu", {y})},
        {6.0F / 255, 0, DataType::UInt8, op("Clip", {y, 0.0F, 6.0F})}}) {
    const Expr point = Tensor::ofIntegers({}, Ints{zero}, type);
    const Expr rounded =
        op("DequantizeLinear", {op("QuantizeLinear", {y, scale, point}), scale, point});
    for (const int opset : {10, 17}) {
      Check check{.opset = opset, .like = {like}};
      check.options.dequantize = true;
      EXPECT_TRUE(expectExact(rounded, check).dequantized);
    }
  }
  // The zero point of a float is not its least value, so there is no relu.
  const Expr origin = Tensor::ofBytes(DataType::Float8E4M3FN, {}, {std::byte{0}});
  expectExact(op("DequantizeLinear", {op("QuantizeLinear", {y, 0.01F, origin}), 0.01F, origin}),
              {.opset = 19, .like = {y}, .options = {.head = Head::Exact, .dequantize = true}});
  EXPECT_FALSE(expectExact(y, {.options = {.head = Head::Exact, .dequantize = true}}).dequantized);
}

}  // namespace
}  // namespace lamina::test::dense_test
