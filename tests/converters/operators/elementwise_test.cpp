#include <limits>
#include <numbers>

#include "converters/program/facts.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::elementwise_test {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();

Floats wideRange() { return {-1e6F, -300, -20, -3, -1e-3F, 0, 1e-6F, 0.4F, 2.5F, 20, 300, 1e6F}; }

TEST(Activation, EachAtSixPointsOnNoiseAndFarOut) {
  const Expr x = input({1, 2, 3, 6});
  for (const Expr& y : {op("Relu", {x}),
                        op("Clip", {x, 0.0F, 6.0F}),
                        op("LeakyRelu", {x}),
                        op("Elu", {x}),
                        op("Elu", {x}, {{"alpha", 0.3F}}),
                        op("Elu", {x}, {{"alpha", -2.0F}}),
                        op("Selu", {x}),
                        op("Selu", {x}, {{"alpha", 2.0F}, {"gamma", 3.0F}}),
                        op("Celu", {x}),
                        op("Celu", {x}, {{"alpha", 2.5F}}),
                        op("Tanh", {x}),
                        op("Sigmoid", {x}),
                        op("Softplus", {x}),
                        op("Abs", {x}),
                        op("Neg", {x}),
                        op("HardSigmoid", {x}),
                        op("HardSigmoid", {x}, {{"alpha", -0.7F}, {"beta", 0.1F}}),
                        op("HardSwish", {x}),
                        op("Mish", {x}),
                        x * op("Sigmoid", {x}),
                        op("Gelu", {x}, {{"approximate", "tanh"}}),
                        op("com.microsoft:FastGelu", {x}),
                        op("com.microsoft:FastGelu", {x, weights({6})}),
                        op("com.microsoft:QuickGelu", {x}, {{"alpha", 1.5F}})}) {
    for (const Floats& data : {Floats{-1, -0.5F, 0.5F, 1, 6, 7}, Floats{}, wideRange()}) {
      expectExact(y, {.opset = 20, .rtol = 1e-5, .data = data});
    }
  }
}

TEST(Activation, ThoseThatOnnxRuntimeLacks) {
  const Expr x = input({1, 2, 3, 6});
  expectExact(op("Swish", {x}, {{"alpha", 0.7F}}),
              {.opset = 24, .like = {x * op("Sigmoid", {x * 0.7F})}});
  expectExact(op("Affine", {x}, {{"alpha", 0.7F}, {"beta", 2.0F}}),
              {.opset = 8, .like = {x * 0.7F + 2.0F}});
}

TEST(Activation, AssumedOnesAreOneLayerOrHaveAStrictRoute) {
  const Expr x = input({1, 2, 3, 6});
  for (const std::string type : {"Exp", "Sin", "Cos", "Gelu", "com.microsoft:Gelu"}) {
    expectExact(op(type, {x}), {.opset = 20,
                                .rtol = 1e-6,
                                .mostLayers = 3,
                                .strictRoute = type != "Sin" && type != "Cos"});
  }
  expectExact(op("com.microsoft:BiasGelu", {x, weights({6})}));
}

TEST(Activation, RefusesWhatHasNoExactForm) {
  const Expr x = input({1, 2, 3, 6});
  expectRefused(op("Celu", {x}, {{"alpha", -1.0F}}), "alpha of -1");
}

TEST(Clip, AnyBounds) {
  const Expr x = input({1, 2, 2, 3});
  for (const auto& [low, high] : {std::pair{-1.0F, 1.0F},
                                  {0, 1e4F},
                                  {-1e4F, 0},
                                  {-7.5F, 7.5F},
                                  {-1e9F, 1e9F},
                                  {-1e30F, 0.5F},
                                  {100, 101},
                                  {-101, -100},
                                  {2, 2},
                                  {3, -1},
                                  {-kLargest, kLargest},
                                  {-kInfinity, 1},
                                  {0, kInfinity}}) {
    expectExact(op("Clip", {x, low, high}), {.rtol = 1e-6, .data = wideRange()});
    expectExact(op("Clip", {x}, {{"min", std::min(low, high)}, {"max", high}}), {.opset = 10});
  }
  expectExact(op("Clip", {x, 1e-7F, 1.0F}), {.atol = 0, .rtol = 1e-6, .data = wideRange()});
  expectExact(op("Clip", {x}), {.layers = "input segmentation"});
  expectExact(op("Clip", {x, {}, 0.5F}));
  expectExact(op("Clip", {x, input({}, "low"), input({}, "high")}));
}

TEST(LeakyRelu, AnySlope) {
  const Expr x = input({1, 3, 2, 4});
  for (const float slope :
       {0.0F, 1e-6F, 0.008F, 0.01F, 0.1F, 0.2F, 1.0F, 3.0F, -0.5F, -1e4F, 1e4F}) {
    expectExact(op("LeakyRelu", {x}, {{"alpha", slope}}), {.rtol = 1e-5, .data = wideRange()});
  }
  for (const Shape& slopes : {Shape{}, {1}, {3, 1, 1}, {4}, {2, 1}, {1, 3, 2, 4}}) {
    expectExact(op("PRelu", {x, uniform(slopes, 0.1F, 0.9F)}));
    expectExact(op("PRelu", {x, uniform(slopes, -3, 3)}));
  }
  expectExact(op("PRelu", {x, input({3, 1, 1}, "slope")}));
}

TEST(Gelu, EverySpellingIsOneActivation) {
  const Expr x = conv(input({1, 2, 4, 5}), {3, 2, 2, 2});
  const Expr erf = op("Erf", {x / std::numbers::sqrt2_v<float>});
  const Expr gate = Expr(1.0F) + op("Erf", {Expr(0.70710678F) * x});
  for (const Expr& y :
       {x * (erf + 1.0F) * 0.5F, x * 0.5F * (erf + 1.0F), x * (gate * 0.5F),
        gate * (Expr(0.5F) * x), gate / 2.0F * x, x * gate / 2.0F, x * (erf * 0.5F + 0.5F)}) {
    expectExact(y, {.layers = "input convo:gelu segmentation"});
  }
  expectExact(x * gate, {});

  const Expr inner = (x + op("Pow", {x, 3.0F}) * 0.044715F) * 0.79788456F;
  expectExact(x * 0.5F * (op("Tanh", {inner}) + 1.0F));
}

TEST(Gelu, LookalikesAreRefused) {
  const Expr x = input({1, 6});
  const Expr erf = op("Erf", {x / std::numbers::sqrt2_v<float>});
  expectExact(x * (op("Erf", {x / 1.41F}) + 1.0F));
  expectExact(x * (erf + 2.0F));
  expectExact(x * (erf * 0.5F + 1.0F));
  expectExact(input({1, 6}, "y") * (erf + 1.0F));
  expectExact(x * (erf + 1.0F) + erf);
}

TEST(Arithmetic, BroadcastsMapsAndConstantsOnEitherSide) {
  const Expr x = input({1, 3, 4, 5});
  for (const Shape& shape :
       {Shape{}, {5}, {4, 1}, {3, 1, 1}, {1, 1, 4, 5}, {3, 1, 5}, {1, 3, 4, 5}, {1, 2, 1, 1, 5}}) {
    for (const char* type : {"Add", "Sub", "Mul", "Max", "Min"}) {
      expectExact(op(type, {x, uniform(shape, -2, 2)}));
      expectExact(op(type, {uniform(shape, -20, 20), x}), {.rtol = 1e-6});
      expectExact(op(type, {input(shape, "y"), x}));
    }
    expectExact(x / uniform(shape, 0.5F, 2));
  }
  expectExact(input({1, 3, 1, 5}) * input({1, 1, 4, 1}, "y"));
  expectExact(input({1, 3, 1, 5}) - input({1, 1, 4, 1}, "y"));
}

TEST(Arithmetic, SeveralOperandsAndOneTwice) {
  const Expr x = input({1, 3, 4, 5});
  for (const char* type : {"Add", "Sub", "Mul", "Max", "Min"}) {
    expectExact(op(type, {x, x}));
  }
  for (const char* type : {"Sum", "Mean", "Max", "Min"}) {
    expectExact(op(type, {x}), {.layers = "input segmentation"});
    expectExact(op(type, {weights({5}), weights({4, 1}), x, input({1, 3, 1, 1}, "y"), x}));
  }
  expectExact(x + 2.0F, {.mostLayers = 3});
  expectExact(x + x, {.mostLayers = 4});
  expectExact(x + input({1, 3, 4, 5}, "y"), {.layers = "input input residual segmentation"});
}

TEST(Arithmetic, ExtremesOfFarValuesRoundNothing) {
  const Expr x = input({1, 12});
  for (const char* type : {"Max", "Min"}) {
    expectExact(op(type, {x, x * -1e-6F}), {.atol = 0, .data = wideRange()});
  }
  expectExact(op("Max", {x, -kInfinity}), {.data = wideRange()});
  expectExact(op("Min", {x, kInfinity}), {.data = wideRange()});
}

TEST(Arithmetic, PowersAndQuotients) {
  const Expr x = input({1, 3, 4});
  for (const float exponent : {0.0F, 1.0F, 2.0F, 3.0F, 7.0F, 16.0F}) {
    expectExact(op("Pow", {x, exponent}), {.rtol = 2e-6});
  }
  expectExact(op("Pow", {x, Ints{2}}));
  expectExact(op("Tanh", {x / 0.0F}));
  expectRefused(x + std::numeric_limits<float>::quiet_NaN(), "NaN");
}

TEST(Cast, FloatsAndIntegerInputs) {
  const Expr x = input({1, 3, 4});
  const Check none{.layers = "input reshape output"};
  expectExact(op("Cast", {op("Cast", {x}, {{"to", 11}})}, {{"to", 1}}), none);
  expectExact(op("CastLike", {input({1, 3, 4}, "x", DataType::Double), 1.0F}), none);
  const Expr bytes = input({1, 3, 4}, "x", DataType::UInt8);
  expectExact(op("Cast", {bytes}, {{"to", 1}}) / 255.0F);
  expectRefused(op("Cast", {x}, {{"to", 8}}), "casts to str");
}

TEST(Scaler, ByColumnOrForAll) {
  for (const Floats& values : {Floats{2}, {1, -2, 3}}) {
    expectExact(op("ai.onnx.ml:Scaler", {input({1, 3})}, {{"offset", values}, {"scale", values}}));
  }
}

TEST(ImageScaler, SetsTheInputLayerOfAPicture) {
  const Expr x = input({1, 3, 4, 5});
  const auto scaler = [](const Expr& of, float scale, const Floats& bias) {
    return op("ImageScaler", {of}, {{"scale", scale}, {"bias", bias}});
  };
  const Floats bias{1, -2, 3};
  const Expr shift = Tensor::ofFloats({3, 1, 1}, bias);
  for (const auto& [scale, shifts, offsets] :
       {std::tuple{0.5F, bias, Floats{-1, 2, -3}}, {1, Floats(3), Floats(3)}}) {
    const LayerModel model = expectExact(
        conv(scaler(x, scale, shifts), {2, 3, 2, 2}),
        {.opset = 8,
         .layers = "input convo segmentation",
         .like = {conv(x * scale + Tensor::ofFloats({3, 1, 1}, shifts), {2, 3, 2, 2})}});
    const auto& first = std::get<layer::Input>(model.layers.at(0).operation);
    EXPECT_EQ(first.scale, scale);
    EXPECT_EQ(first.offsets, offsets);
  }
  expectExact(scaler(x, 0.5F, bias) + x, {.opset = 8, .like = {x * 0.5F + shift + x}});
  const Expr row = input({1, 3, 1, 5});
  expectExact(scaler(row, 0.5F, bias), {.opset = 8, .like = {row * 0.5F + shift}});
}

TEST(Dropout, IsNothingUnlessItTrains) {
  const Expr x = input({1, 3, 4, 5});
  const Expr yes = Tensor::ofIntegers({}, Ints{1}, DataType::Bool);
  const Expr no = Tensor::ofIntegers({}, Ints{0}, DataType::Bool);
  const Check none{.layers = "input segmentation"};
  expectExact(op("Dropout", {x, 0.3F, no}, {{"seed", 3}}), none);
  expectExact(opWithOutputs(2, "Dropout", {x}), none);
  expectExact(op("Dropout", {x}, {{"is_test", 1}}), {.opset = 6, .like = {op("Identity", {x})}});
  expectRefused(op("Dropout", {x, 0.3F, yes}), "training");
  expectRefused(op("Dropout", {x}, {{"is_test", 0}}), "training", 6);
  expectExact(opWithOutputs(2, "Dropout", {x})[1]);
  expectRefused(opWithOutputs(2, "Dropout", {x})[1], "output 1", 11);
}

TEST(Opset6, LinesTheSecondOperandUpWithItsAxis) {
  const Expr x = input({1, 3, 3, 3});
  for (const char* type : {"Add", "Sub", "Mul", "Div"}) {
    for (const auto& [axis, given, aligned] : {std::tuple{1, Shape{3}, Shape{3, 1, 1}},
                                               {2, {3}, {3, 1}},
                                               {3, {3}, {3}},
                                               {1, {3, 3}, {3, 3, 1}}}) {
      expectExact(op(type, {x, uniform(given, 1, 2)}, {{"broadcast", 1}, {"axis", axis}}),
                  {.opset = 6, .like = {op(type, {x, uniform(aligned, 1, 2)})}});
    }
    expectExact(op(type, {x, uniform({3}, 1, 2)}, {{"broadcast", 1}}),
                {.opset = 6, .like = {op(type, {x, uniform({3}, 1, 2)})}});
  }
  const Expr y = input({1, 3}, "y");
  expectExact(op("Mul", {x, y}, {{"broadcast", 1}, {"axis", 0}}),
              {.opset = 6, .like = {x * reshaped(y, {1, 3, 1, 1})}});
  expectExact(op("PRelu", {x, uniform({3}, 0, 1)}),
              {.opset = 6, .like = {op("PRelu", {x, uniform({3, 1, 1}, 0, 1)})}});
  expectExact(op("Gemm", {y, weights({4, 3}), weights({4})}, {{"broadcast", 1}, {"transB", 1}}),
              {.opset = 6, .like = {dense(y, 3, 4)}});
  expectExact(batchNorm(x, {3}, {{"is_test", 1}}), {.opset = 6, .like = {batchNorm(x, {3})}});
}

}  // namespace
}  // namespace lamina::test::elementwise_test
