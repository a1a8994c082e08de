#include <cmath>
#include <numeric>

#include "layers/executor.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::window_test {
namespace {

constexpr const char* kBoth[] = {"SAME_UPPER", "VALID"};
constexpr const char* kPools[] = {"MaxPool", "AveragePool"};

Floats ramp(size_t count, float first = 0) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Expr smallKernel() { return Tensor::ofFloats({1, 1, 3, 3}, {2, 1, 1, 1, 3, 1, 1, 1, 4}); }

TEST(Pool, GridOfSizesWindowsAndStrides) {
  for (const Shape& shape :
       {Shape{32, 3, 35, 35}, {32, 3, 17, 17}, {32, 3, 8, 8}, {1, 3, 28, 28}}) {
    const Expr x = input(shape);
    const Feeds feeds = modelOf({x}).randomInputs();
    for (const char* type : kPools) {
      for (const std::string padding : kBoth) {
        for (const Ints& k : {Ints{1, 1}, {2, 2}, {3, 3}, {5, 5}, {5, 2}, {2, 5}}) {
          for (const int64_t s : {1, 2}) {
            const Expr y = op(
                type, {x}, {{"kernel_shape", k}, {"strides", Ints{s, s}}, {"auto_pad", padding}});
            SCOPED_TRACE(y.text());
            expectExact(modelOf({y}).graph(), feeds,
                        {.rtol = 1e-6,
                         .mostLayers = padding == "VALID" || (k[0] == k[1] && s == 1) ? 3 : 30});
          }
        }
      }
    }
  }
}

TEST(Pool, PaddingCeilingAndDilation) {
  const Expr x = input({1, 2, 9, 8});
  for (const Ints& pads :
       {Ints{0, 0, 0, 0}, {1, 1, 1, 1}, {0, 1, 1, 0}, {2, 1, 1, 3}, {2, 3, 2, 3}}) {
    for (const Ints& strides : {Ints{1, 1}, {2, 2}, {3, 5}}) {
      for (const int ceil : {0, 1}) {
        for (const Ints& dilations : {Ints{1, 1}, {3, 2}}) {
          const Attributes window{{"kernel_shape", Ints{3, 4}},
                                  {"pads", pads},
                                  {"strides", strides},
                                  {"ceil_mode", ceil},
                                  {"dilations", dilations}};
          expectExact(op("MaxPool", {x}, window), {.opset = 19});
          expectExact(op("MaxPool", {op("Relu", {x})}, window), {.opset = 19});
          for (const int counted : {0, 1}) {
            expectExact(op("AveragePool", {x}, window | Attributes{{"count_include_pad", counted}}),
                        {.opset = 19});
          }
        }
      }
    }
  }
}

TEST(Pool, AutomaticPaddingAndOneAxis) {
  for (const char* padding : {"SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"}) {
    for (const int64_t s : {1, 2, 3}) {
      for (const auto& [type, own] : {std::pair{"MaxPool", Attributes{{"storage_order", 1}}},
                                      {"AveragePool", {}},
                                      {"AveragePool", {{"count_include_pad", 1}}}}) {
        const Attributes common = own | Attributes{{"auto_pad", padding}};
        expectExact(op(type, {input({1, 2, 7, 10})},
                       common | Attributes{{"kernel_shape", Ints{4, 3}}, {"strides", Ints{s, 2}}}));
        expectExact(op(type, {input({1, 3, 11})},
                       common | Attributes{{"kernel_shape", Ints{4}}, {"strides", Ints{s}}}));
      }
    }
  }
}

// From opset 19, ONNX Runtime counts the left padding in place of the bottom one.
TEST(Pool, CountsUnevenPaddingAsOnnxDefinesIt) {
  const Expr y =
      op("AveragePool", {input({1, 2, 9, 8})},
         {{"kernel_shape", Ints{3, 4}}, {"pads", Ints{0, 0, 1, 1}}, {"count_include_pad", 1}});
  expectExact(y, {.opset = 19, .like = {y}});
}

TEST(Pool, RefusesToCountAnOverrunBeforeOpset19) {
  const Attributes window{{"kernel_shape", Ints{3, 3}},
                          {"strides", Ints{2, 2}},
                          {"pads", Ints{1, 1, 1, 1}},
                          {"ceil_mode", 1},
                          {"count_include_pad", 1}};
  const Expr overrun = op("AveragePool", {input({1, 2, 6, 8})}, window);
  for (const int opset : {10, 18, 19, 22}) {
    expectExact(op("AveragePool", {input({1, 2, 7, 5})}, window), {.opset = opset});
    if (opset < 19) {
      expectRefused(overrun, "divisor", opset);
    } else {
      expectExact(overrun, {.opset = opset});
    }
  }
}

TEST(Window, RefusesSamePaddingThatRuntimesReadDifferently) {
  const Expr x = input({1, 2, 12});
  for (const std::string padding : {"SAME_UPPER", "SAME_LOWER"}) {
    const int64_t longestOfPool = padding == "SAME_UPPER" ? 2 : 3;
    const auto window = [&](int64_t stride) {
      return Attributes{
          {"auto_pad", padding}, {"kernel_shape", Ints{1}}, {"strides", Ints{stride}}};
    };
    for (const char* type : kPools) {
      expectExact(op(type, {x}, window(longestOfPool)));
      expectRefused(op(type, {x}, window(longestOfPool + 1)), "cells over");
      expectRefused(
          op(type, {x}, {{"auto_pad", padding}, {"kernel_shape", Ints{3}}, {"dilations", Ints{2}}}),
          "dilated pool", 19);
    }
    expectExact(conv(x, {2, 2, 1}, window(longestOfPool + 1)));
    expectRefused(conv(x, {2, 2, 1}, window(6)), "5 cells over");
  }
}

TEST(Pool, NamesItsAssumptions) {
  const Expr x = input({1, 2, 6, 7});
  const Attributes window{{"kernel_shape", Ints{3, 3}}, {"pads", Ints{1, 1, 1, 1}}};
  const Check one{.layers = "input pool segmentation"};
  EXPECT_EQ(assumptionsOf(expectExact(op("MaxPool", {x}, window), one)), Names{"max-pool-fill"});
  EXPECT_EQ(assumptionsOf(expectExact(op("AveragePool", {x}, window), one)),
            Names{"mean-pool-border"});
  EXPECT_EQ(assumptionsOf(expectExact(op("MaxPool", {op("Relu", {x})}, window))), Names{});
}

TEST(Pool, BuildsIndicesOnlyIfTheyAreRead) {
  const Expr pool =
      opWithOutputs(2, "MaxPool", {input({1, 2, 4, 6})}, {{"kernel_shape", Ints{2, 2}}});
  expectExact(pool, {.layers = "input pool segmentation"});
  expectExact(pool[1]);
}

TEST(Conv, GivesKnownValuesForARamp) {
  const LayerModel model =
      expectExact(op("Conv", {input({1, 1, 5, 5}), smallKernel()}),
                  {.rtol = 1e-5, .layers = "input convo segmentation", .data = ramp(25)});
  const std::vector<Sample> samples{{ramp(25)}};
  EXPECT_EQ(execute(model, samples).at(0).at(0),
            (Floats{102, 117, 132, 177, 192, 207, 252, 267, 282}));
}

TEST(Conv, SamePaddingAndAPadBeforeIt) {
  for (const int64_t size : {5, 10}) {
    const Expr x = input({1, 1, size, size});
    Check check{.rtol = 1e-5, .layers = "input convo segmentation", .data = ramp(100)};
    for (const int64_t s : {1, 2}) {
      expectExact(
          op("Conv", {x, smallKernel()}, {{"auto_pad", "SAME_UPPER"}, {"strides", Ints{s, s}}}),
          check);
    }
    check.layers = "";
    for (const char* padding : kBoth) {
      const Expr padded = op("Pad", {x, Ints{0, 0, 2, 2, 0, 0, 2, 2}});
      expectExact(op("Conv", {padded, smallKernel()}, {{"auto_pad", padding}}), check);
    }
  }
}

TEST(Conv, ManyChannels) {
  const Expr x = input({1, 288, 35, 35});
  const Expr kernel = modelOf({input({384, 288, 3, 3})}).randomInputs().at("x");
  const Expr w = kernel * 0.02F;
  for (const Attributes& window : {Attributes{{"strides", Ints{2, 2}}},
                                   {{"strides", Ints{2, 2}}, {"dilations", Ints{3, 3}}},
                                   {{"pads", Ints{1, 3, 2, 4}}}}) {
    expectExact(op("Conv", {x, w}, window), {.rtol = 1.1e-5});
  }
  // ONNX Runtime takes no dilation with SAME, so it is given the padding that ONNX defines.
  for (const Ints& strides : {Ints{1, 1}, {2, 4}}) {
    const Attributes window{{"strides", strides}, {"dilations", Ints{3, 1}}};
    const Ints pads = strides[1] == 1 ? Ints{3, 1, 3, 1} : Ints{3, 0, 3, 0};
    expectExact(
        op("Conv", {x, w}, window | Attributes{{"auto_pad", "SAME_UPPER"}}),
        {.rtol = 1.1e-5, .like = {op("Conv", {x, w}, window | Attributes{{"pads", pads}})}});
  }
}

TEST(Conv, Depthwise) {
  const Expr x = input({1, 3, 3, 4});
  const Expr kernel = Tensor::ofFloats({9, 1, 3, 3}, ramp(81, 1));
  const auto multiplied = [&](const Expr& of) { return op("Conv", {of, kernel}, {{"group", 3}}); };
  const Check one{.rtol = 0.01, .layers = "input groupconvo segmentation"};
  expectExact(multiplied(x), one);
  expectExact(multiplied(x) + multiplied(input({1, 3, 3, 4}, "y")),
              {.rtol = 0.01, .mostLayers = 6});
  expectExact(conv(input({1, 32, 112, 112}), {32, 1, 3, 3}, {{"group", 32}}), one);

  const Expr map = input({1, 4, 32, 32});
  const Attributes dilated{{"group", 4}, {"dilations", Ints{3, 4}}};
  expectExact(
      conv(map, {4, 1, 5, 5}, dilated | Attributes{{"auto_pad", "SAME_UPPER"}}),
      {.rtol = 0.01,
       .like = {conv(map, {4, 1, 5, 5}, dilated | Attributes{{"pads", Ints{6, 8, 6, 8}}})}});
}

TEST(Conv, DilatedWithFixedAndGivenShapes) {
  for (const Shape& shape : {Shape{2, 3, 32}, {2, 3, 32, 16}}) {
    const size_t axes = shape.size() - 2;
    for (const int64_t groups : {1, 3}) {
      Shape kernel(shape.size(), 3);
      kernel[1] = 3 / groups;
      const Attributes window{{"group", groups}, {"dilations", Ints(axes, 3)}};
      for (const std::string padding : kBoth) {
        const Ints pads(2 * axes, padding == "VALID" ? 0 : 3);
        Check check{.atol = 0.01,
                    .rtol = 1e-4,
                    .like = {conv(input(shape), kernel, window | Attributes{{"pads", pads}})}};
        const Attributes automatic = window | Attributes{{"auto_pad", padding}};
        expectExact(conv(input(shape), kernel, automatic), check);
        check.options.shapes["x"] = shape;
        expectExact(conv(input(Shape(shape.size(), -1)), kernel, automatic), check);
      }
    }
  }
}

TEST(Conv, EveryAttribute) {
  for (const int64_t groups : {1, 2, 4}) {
    for (const int64_t s : {1, 2, 5}) {
      const Attributes common{
          {"group", groups}, {"strides", Ints{s, 2}}, {"kernel_shape", Ints{2, 3}}};
      const auto check = [&](const Attributes& more) {
        expectExact(conv(input({1, 4, 7, 8}), {8, 4 / groups, 2, 3}, common | more));
      };
      for (const Ints& pads : {Ints{0, 0, 0, 0}, {1, 1, 1, 1}, {0, 2, 1, 0}, {6, 4, 3, 9}}) {
        check({{"pads", pads}});
        check({{"pads", pads}, {"dilations", Ints{4, 2}}});
        expectExact(
            conv(input({1, 4, 9}), {4, 4 / groups, 3},
                 {{"group", groups}, {"strides", Ints{s}}, {"pads", Ints{pads[1], pads[2]}}}));
      }
      check({{"auto_pad", "SAME_UPPER"}});
      check({{"auto_pad", "SAME_LOWER"}});
    }
  }
}

TEST(Conv, TakesWeightsAndABiasThatAreInputs) {
  const Expr x = input({1, 3, 5, 7});
  expectExact(op("Conv", {x, input({2, 3, 1, 1}, "kernel")}));
  expectExact(op("ConvTranspose", {x, input({3, 2, 1, 1}, "kernel")}));
  expectExact(op("Conv", {x, weights({2, 3, 2, 2}), input({2}, "bias")}));
}

TEST(Window, ThreeAxes) {
  const Expr x = input({2, 5, 10, 9, 8});
  for (const char* padding : kBoth) {
    for (const Ints& strides : {Ints{1, 1, 1}, {2, 3, 1}}) {
      const Attributes window{{"auto_pad", padding}, {"strides", strides}};
      expectExact(conv(x, {6, 5, 2, 3, 4}, window));
      for (const char* type : kPools) {
        expectExact(op(type, {x}, window | Attributes{{"kernel_shape", Ints{2, 2, 3}}}));
      }
    }
  }
}

TEST(ConvTranspose, EveryAttribute) {
  expectExact(op("ConvTranspose", {input({2, 3, 6, 4}), weights({3, 2, 3, 3})},
                 {{"strides", Ints{2, 2}}, {"output_shape", Ints{13, 9}}}),
              {.rtol = 1e-5});
  for (const int64_t groups : {1, 2, 4}) {
    for (const Attributes& window :
         {Attributes{},
          {{"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}, {"output_padding", Ints{1, 1}}},
          {{"strides", Ints{2, 3}}, {"pads", Ints{0, 2, 3, 1}}, {"kernel_shape", Ints{3, 4}}},
          {{"strides", Ints{4, 5}}, {"output_padding", Ints{3, 2}}},
          {{"strides", Ints{2, 1}}, {"dilations", Ints{2, 3}}},
          {{"pads", Ints{3, 4, 1, 0}}},
          {{"strides", Ints{2, 3}}, {"auto_pad", "SAME_UPPER"}},
          {{"strides", Ints{2, 3}}, {"auto_pad", "SAME_LOWER"}},
          {{"strides", Ints{4, 5}}, {"auto_pad", "SAME_UPPER"}},
          {{"strides", Ints{2, 3}}, {"auto_pad", "SAME_UPPER"}, {"output_padding", Ints{1, 2}}},
          {{"strides", Ints{2, 3}}, {"auto_pad", "VALID"}},
          {{"strides", Ints{2, 2}}, {"output_shape", Ints{8, 9}}},
          {{"strides", Ints{2, 2}}, {"output_shape", Ints{10, 13}}},
          {{"strides", Ints{2, 2}}, {"output_shape", Ints{8, 9}}, {"auto_pad", "SAME_UPPER"}}}) {
      expectExact(op("ConvTranspose",
                     {input({1, 4, 4, 5}), weights({4, 2, 3, 4}), weights({2 * groups})},
                     window | Attributes{{"group", groups}}));
    }
  }
  expectExact(op("ConvTranspose", {input({1, 3, 7}), weights({3, 2, 4})},
                 {{"strides", Ints{3}}, {"pads", Ints{2, 1}}, {"output_padding", Ints{1}}}));
}

TEST(FusedConv, ActivationsAndSum) {
  const Expr x = input({1, 2, 5, 6});
  const auto fused = [&](const char* activation, const Attributes& more, const Exprs& sum = {}) {
    Exprs inputs{x, weights({2, 2, 3, 3}), weights({2})};
    inputs.insert(inputs.end(), sum.begin(), sum.end());
    return op("com.microsoft:FusedConv", inputs,
              more | Attributes{{"activation", activation}, {"pads", Ints{1, 1, 1, 1}}});
  };
  expectExact(fused("Relu", {}), {.layers = "input convo:relu segmentation"});
  expectExact(fused("Relu", {}, {x}), {.layers = "input convo residual:relu segmentation"});
  expectExact(fused("Tanh", {}));
  expectExact(fused("Sigmoid", {}));
  expectExact(fused("LeakyRelu", {{"activation_params", Floats{0.3F}}}));
  expectExact(fused("Clip", {{"activation_params", Floats{-0.5F, 1}}}));
  expectExact(fused("HardSigmoid", {{"activation_params", Floats{0.7F, 0.4F}}}));
  expectRefused(fused("Softsign", {}), "'Softsign'");
}

TEST(Pool, TakesOverAPadOfMinusInfinity) {
  const Expr padded = op("Pad", {input({1, 2, 6, 7}), Ints{0, 0, 0, 1, 0, 0, 1, 1}, -INFINITY});
  expectExact(op("MaxPool", {padded}, {{"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}}));
}

}  // namespace
}  // namespace lamina::test::window_test
