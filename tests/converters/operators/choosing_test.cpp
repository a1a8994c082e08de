#include <gtest/gtest.h>

#include "converters/program/facts.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::choosing_test {
namespace {

/// With ties, neighbouring floats and both ends of float32.
const Floats& awkwardValues() {
  static const Floats kAwkward{1,      1,        -kLargest, 1.0000001F, 0,     -0.0F,
                               1e-30F, kLargest, 1,         -kLargest,  3e20F, 0.9999999F,
                               -2,     -1e-30F,  kLargest,  -2,         0};
  return kAwkward;
}

Expr whole(const Shape& shape, const Ints& values) { return Tensor::ofIntegers(shape, values); }

/// Indices that are data, and go from -size to size - 1 as the noise does.
Expr drawnIndices(const Shape& shape, int64_t size, const std::string& name = "i") {
  const auto length = static_cast<float>(size);
  const Expr spread = op("Tanh", {input(shape, name)}) * (length - 0.01F);
  return op("Cast", {op("Floor", {spread})}, {{"to", static_cast<int>(DataType::Int64)}});
}

Check exactly(int64_t opset = 18) { return {.opset = opset, .atol = 0, .rtol = 0}; }

Check awkward(int64_t opset = 18) {
  return {.opset = opset, .atol = 0, .rtol = 0, .data = awkwardValues()};
}

TEST(Choosing, ArgMaxAndArgMinBreakTiesAsTold) {
  const Expr x = input({1, 5, 3, 4});
  for (const char* name : {"ArgMax", "ArgMin"}) {
    for (const int axis : {0, 1, -1}) {
      for (const int last : {0, 1}) {
        expectExact(
            op(name, {x}, {{"axis", axis}, {"select_last_index", last}, {"keepdims", last}}),
            awkward());
      }
    }
  }
  expectExact(op("ArgMax", {op("Exp", {x * 60.0F})}, {{"axis", 1}}), exactly());
}

TEST(Choosing, HardmaxFlattensBeforeOpset13) {
  for (const int64_t opset : {11, 13}) {
    expectExact(op("Hardmax", {input({1, 3, 4})}, {{"axis", 1}}), awkward(opset));
  }
}

TEST(Choosing, TopKOfFewAndOfAll) {
  for (const int largest : {0, 1}) {
    for (const auto& [size, k] : {std::pair{7, 1}, {7, 7}, {300, 3}, {40, 25}}) {
      const Expr top = opWithOutputs(2, "TopK", {input({1, size, 2}), Ints{k}},
                                     {{"axis", 1}, {"largest", largest}});
      expectExact(Exprs{top, top[1]}, awkward());
      expectExact(Exprs{top, top[1]}, exactly());
    }
  }
  // What has been taken must lose against the lowest float.
  const Expr top = opWithOutputs(2, "TopK", {input({1, 300}), Ints{3}});
  expectExact(Exprs{top, top[1]}, {.data = {-kLargest}});
}

TEST(Choosing, OneHotOfAnyIndex) {
  for (const int axis : {1, -1}) {
    expectExact(
        op("OneHot", {drawnIndices({1, 3, 7}, 7), Ints{5}, Floats{0.1F, -7.3F}}, {{"axis", axis}}),
        exactly());
  }
  expectExact(op("OneHot", {input({1, 7}), 4.0F, Floats{0, 1}}),
              {.data = {0, 3, 4, -1, -5, 1e9F, 1e30F}});
}

TEST(Choosing, IndicesOfAMaxPool) {
  for (const Attributes& window : std::vector<Attributes>{
           {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}, {"ceil_mode", 1}},
           {{"kernel_shape", Ints{3, 2}}, {"pads", Ints{1, 1, 2, 0}}, {"storage_order", 1}},
           {{"kernel_shape", Ints{2, 2}}, {"dilations", Ints{2, 3}}}}) {
    const Expr pool = opWithOutputs(2, "MaxPool", {input({1, 2, 5, 6})}, window);
    expectExact(Exprs{pool, pool[1]}, exactly());
    expectExact(Exprs{pool, pool[1]}, {.data = {0, -1, 0, 0, -2, -1, -1}});
  }
  for (const Shape& shape : {Shape{1, 2, 7}, {1, 2, 3, 4, 3}}) {
    expectExact(opWithOutputs(2, "MaxPool", {input(shape)},
                              {{"kernel_shape", Ints(shape.size() - 2, 2)}})[1],
                exactly());
  }
}

TEST(Choosing, MaxUnpoolAfterAPoolIsLinearInItsSize) {
  const auto unpooled = [](int64_t side, int64_t kernel) {
    const Attributes window{{"kernel_shape", Ints{kernel, kernel}}, {"strides", Ints{2, 2}}};
    const Expr pool = opWithOutputs(2, "MaxPool", {input({1, 2, side, side})}, window);
    return op("MaxUnpool", {pool * 2.0F, pool[1], Ints{1, 2, side, side}}, window);
  };
  expectExact(unpooled(5, 3), exactly());
  for (const Layer& layer : expectExact(unpooled(33, 2), exactly()).layers) {
    EXPECT_LE(layer.shape.size(), 4 * 2 * 33 * 33);
  }
  expectExact(op("MaxUnpool", {input({1, 1, 3}), whole({1, 1, 3}, {1, 1, 4})},
                 {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}}));
}

TEST(LookingUp, GatherReturnsTheTablesOwnValues) {
  for (const int axis : {0, 1, 2}) {
    for (const Expr& table : {weights({5, 5, 5}), input({5, 5, 5})}) {
      expectExact(op("Gather", {table, drawnIndices({1, 4, 3}, 5)}, {{"axis", axis}}), exactly());
    }
  }
  expectExact(op("Gather", {whole({4}, {7, -3, 100000, 0}), drawnIndices({1, 9}, 4)}), exactly());
  expectExact(op("Sigmoid", {op("Gather", {Floats{0, -kInfinity, 2}, drawnIndices({1, 9}, 3)})}));
}

TEST(LookingUp, ALongTableTakesItsIndexApart) {
  constexpr int64_t kRows = 4001;  // a prime, so the last run is incomplete
  const Expr ids = op("Cast", {input({1, 64})}, {{"to", static_cast<int>(DataType::Int64)}});
  const LayerModel model = expectExact(
      op("Gather", {weights({kRows, 3}), ids}),
      {.atol = 0, .rtol = 0, .data = {0, 1, 4000, 3999, -1, -4001, 2047, 2048, 31, 32, 777}});
  for (const Layer& layer : model.layers) {
    EXPECT_LT(layer.shape.size(), kRows * 64 / 4);
  }
}

TEST(LookingUp, ElementsAndRows) {
  const Expr x = input({2, 4, 4});
  for (const Expr& table : {x, weights({2, 4, 4})}) {
    expectExact(op("GatherElements", {table, drawnIndices({2, 6, 3}, 4)}, {{"axis", 1}}),
                exactly());
    expectExact(op("GatherND", {table, drawnIndices({2, 3, 2}, 4)}, {{"batch_dims", 1}}),
                exactly());
    expectExact(op("GatherND", {table, drawnIndices({1, 5, 2}, 2)}), exactly());
  }
}

TEST(Scattering, ByDataWithEveryReduction) {
  const Expr x = input({1, 4, 3});
  for (const char* reduction : {"none", "add", "mul", "max", "min"}) {
    expectExact(op("ScatterElements", {x, drawnIndices({1, 5, 2}, 4), input({1, 5, 2}, "u")},
                   {{"axis", 1}, {"reduction", reduction}}),
                {.opset = 18});
    expectExact(op("ScatterND", {reshaped(x, {4, 3}), drawnIndices({5, 1}, 4), input({5, 3}, "u")},
                   {{"reduction", reduction}}),
                {.opset = 18});
  }
}

TEST(Scattering, ACacheAtAPositionThatIsData) {
  const Expr cache = input({1, 1, 5, 3});
  const Expr update = input({1, 1, 2, 3}, "u");
  for (const auto& [mode, starts] : {std::pair{"linear", 3}, {"circular", 40}}) {
    const Expr start = op("Abs", {drawnIndices({1}, starts)});
    const Expr places = op("Mod", {start + whole({2, 1}, {0, 1}), Ints{5}});
    const Expr like = op("ScatterND", {reshaped(cache, {5, 3}), places, reshaped(update, {2, 3})});
    expectExact(op("TensorScatter", {cache, update, start}, {{"mode", mode}}),
                {.opset = 24, .like = {reshaped(like, {1, 1, 5, 3})}});
  }
}

TEST(LookingUp, ReverseSequenceOfLengthsThatAreData) {
  const Expr lengths = op("Max", {op("Abs", {drawnIndices({3}, 5)}), Ints{1}});
  expectExact(op("ReverseSequence", {input({5, 3, 2}), lengths}), exactly());
}

TEST(Sampling, GridSampleInEveryMode) {
  const Expr x = input({2, 2, 3, 4});
  for (const char* mode : {"linear", "nearest", "cubic"}) {
    for (const char* padding : {"zeros", "border", "reflection"}) {
      for (const int corners : {0, 1}) {
        const Attributes how{{"mode", mode}, {"padding_mode", padding}, {"align_corners", corners}};
        expectExact(op("GridSample", {x, uniform({2, 3, 2, 2}, -4, 4)}, how), {.opset = 20});
        // The nearest cell is a jump, and its coordinate a determined value.
        expectExact(op("GridSample", {x, input({2, 3, 2, 2}, "grid")}, how),
                    {.opset = 20, .strictRoute = std::string_view(mode) != "nearest"});
      }
    }
  }
  expectExact(op("GridSample", {input({1, 2, 3, 2, 4}), input({1, 2, 2, 3, 3}, "grid")}),
              {.opset = 20});
  expectExact(op("GridSample", {weights({1, 2, 3, 4}), input({1, 2, 3, 2}, "grid")}));
}

TEST(Sampling, ANaNOrAnInfinitySpoilsOnlyThePointsBesideIt) {
  const Expr x = input({1, 1, 2, 3});
  const Expr points = Tensor::ofFloats({1, 1, 4, 2}, {-0.6F, -0.4F, -0.9F, 0.1F, 0.6F, 0.4F, 5, 5});
  const auto filled = [](const Expr& y) { return op("Where", {op("IsNaN", {y}), 9.0F, y}); };
  const Floats cells{1, 2, -1, 3, 4, -1};
  for (const bool isData : {false, true}) {
    const Expr grid = isData ? points + input({1, 1, 1, 1}, "shift") * 0.001F : points;
    for (const std::string_view mode : {"linear", "nearest"}) {
      const auto sampled = [&](const Expr& y) {
        return op("GridSample", {y, grid}, {{"mode", std::string(mode)}});
      };
      const Check check{.opset = 20, .data = cells, .strictRoute = mode != "nearest" || !isData};
      expectExact(filled(sampled(op("Sqrt", {x}))), check);
      expectExact(op("Min", {sampled(op("Exp", {x * -100.0F})), 2.0F}), check);
    }
  }
  const Expr region = Tensor::ofFloats({1, 4}, {0, 0, 1, 1});
  expectRefused(filled(op("RoiAlign", {op("Sqrt", {x}), region, Ints{0}})), "a NaN may reach it");
}

// ONNX Runtime would read past its data.
TEST(Sampling, GridSampleOfConstantsIsNotRunDuringConversion) {
  const auto filters = [](const Expr& grid) {
    return op("GridSample", {weights({2, 2, 3, 4}), grid}, {{"padding_mode", "reflection"}});
  };
  const Expr x = input({1, 2, 4, 4});
  expectExact(op("Conv", {x, filters(uniform({2, 2, 2, 2}, -2, 2))}));
  const Expr far = filters(uniform({2, 2, 2, 2}, 1e12F, 2e12F));
  const Expr y = input({2, 2, 2, 2}, "z");
  expectExact(y + far * 0.0F, {.like = {y * 1.0F}});
}

TEST(Sampling, RoiAlignOfConstantAndComputedRegions) {
  const Expr x = input({2, 2, 6, 5});
  const Expr fixed = Tensor::ofFloats({3, 4}, {0, 1, 9, 11, -4, 3, 5, 20, 2, 2, 2, 2.5F});
  const Expr computed = input({3, 4}, "regions") * 3.0F + Floats{1, 1, 8, 9};
  for (const char* mode : {"avg", "max"}) {
    for (const char* coordinates : {"half_pixel", "output_half_pixel"}) {
      const Attributes bins{{"mode", mode},
                            {"coordinate_transformation_mode", coordinates},
                            {"output_height", 2},
                            {"output_width", 3},
                            {"spatial_scale", 0.5F}};
      expectExact(op("RoiAlign", {x, fixed, Ints{1, 0, 1}}, bins));
      expectExact(
          op("RoiAlign", {x, computed, Ints{1, 0, 1}}, bins | Attributes{{"sampling_ratio", 2}}));
    }
  }
  expectRefused(op("RoiAlign", {x, computed, Ints{1, 0, 1}}), "the size of each region");
}

}  // namespace
}  // namespace lamina::test::choosing_test
