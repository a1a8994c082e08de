#include <algorithm>
#include <numeric>
#include <random>

#include "tests/converters/harness.hpp"

namespace lamina::test::linear_test {
namespace {

Expr indices(const Shape& shape, const Ints& values) { return Tensor::ofIntegers(shape, values); }
Expr number(int64_t value) { return indices({}, {value}); }

/// A tensor whose data is not in its own order.
Expr turned(const Shape& shape, const std::string& name = "x") {
  Ints order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return transposed(input({shape.rbegin(), shape.rend()}, name), order);
}

constexpr const char* kReductions[] = {"none", "add", "mul", "max", "min"};

TEST(Gather, ElementsAndSlices) {
  for (const Expr& x : {input({3, 4, 2}), turned({3, 4, 2})}) {
    expectExact(op("GatherElements", {x, indices({2, 3, 1}, {0, -1, 2, 3, 3, -4})}, {{"axis", 1}}));
    expectExact(op("GatherElements", {x, indices({1, 2, 2}, {2, 0, 1, 1})}));
    expectExact(op("GatherND", {x, indices({2, 2}, {2, -1, 0, 1})}));
    expectExact(op("GatherND", {x, indices({3}, {2, 3, 1})}));
    expectExact(op("GatherND", {x, indices({3, 2, 1}, {0, 1, 3, 3, 2, 0})}, {{"batch_dims", 1}}));
  }
}

TEST(Gather, RejectsAnIndexOutsideTheData) {
  const Expr x = input({1, 4});
  for (const Expr& y : {op("GatherND", {x, indices({1, 2}, {0, 4})}),
                        op("GatherElements", {x, indices({2, 1}, {0, 0})}, {{"axis", 1}}),
                        op("ScatterND", {x, indices({1, 2}, {0, -5}), Floats{1}})}) {
    EXPECT_THROW(obstacles({y}), Error) << y.text();
  }
}

TEST(Scatter, EveryReductionOfDataAndConstants) {
  for (const char* reduction : kReductions) {
    const Attributes how{{"reduction", reduction}};
    const int64_t again = reduction == kReductions[0] ? 0 : 2;
    const Expr rows = indices({3, 2}, {0, 2, 0, again, 0, again - 1});
    const Expr cells = indices({1, 3, 2}, {2, 3, again, 1, again - 1, 0});
    for (const Expr& x : {turned({1, 4, 2}), weights({1, 4, 2})}) {
      const Expr updates = input({1, 3, 2}, "updates");
      expectExact(op("ScatterND", {x, rows, reshaped(updates, {3, 2})}, how), {.opset = 18});
      expectExact(op("ScatterElements", {x, cells, updates}, how | Attributes{{"axis", 1}}),
                  {.opset = 18});
    }
    expectExact(op("ScatterND", {input({1, 4, 2}), rows, weights({3, 2})}, how), {.opset = 18});
  }
  expectExact(op("Scatter", {input({1, 4}), indices({1, 2}, {3, 1}), input({1, 2}, "updates")},
                 {{"axis", 1}}),
              {.opset = 9});
}

TEST(Scatter, OverwritesAnInfinity) {
  const Expr huge = op("Exp", {input({1, 3})});
  expectExact(op("ScatterND", {huge, indices({1, 2}, {0, 1}), Floats{5}}),
              {.rtol = 1e-5, .data = {1, 200, -1}});
}

TEST(Scatter, IntoACache) {
  const Expr cache = input({1, 2, 4, 3});
  const Expr update = input({1, 2, 2, 3}, "update");
  const auto like = [&](const Ints& order) {
    return op("Gather", {op("Concat", {cache, update}, {{"axis", 2}}), order}, {{"axis", 2}});
  };
  expectExact(op("TensorScatter", {cache, update, Ints{1}}),
              {.opset = 24, .like = {like({0, 4, 5, 3})}});
  expectExact(op("TensorScatter", {cache, update, Ints{3}}, {{"mode", "circular"}}),
              {.opset = 24, .like = {like({5, 1, 2, 4})}});
}

TEST(Indexing, KeepsABatchOnlyIfSamplesStayApart) {
  const auto samplesOf = [](const Expr& y) {
    return 2 / expectExact(y).inputs.front().view.shape.front();
  };
  const Expr x = input({2, 3});
  const Expr pair = input({2, 2}, "updates");
  const Attributes across{{"axis", 1}};
  const Expr own = indices({2, 2, 2}, {0, 2, 0, 0, 1, 2, 1, 0});
  const Expr uneven = indices({2, 2, 2}, {0, 2, 0, 0, 1, 2, 1, 1});
  const Expr swapped = indices({2, 2, 2}, {1, 2, 1, 0, 0, 2, 0, 0});
  const Expr columns = indices({2, 1}, {2, 0});
  for (const Expr& y :
       {op("GatherND", {x, own}), op("ScatterND", {x, own, pair}),
        op("ScatterND", {Tensor::ofFloats({2, 3}, Floats(6, 1)), own, pair}),
        transposed(op("GatherND", {transposed(x, {1, 0}), columns}), {1, 0}),
        transposed(op("ScatterND", {transposed(x, {1, 0}), columns, transposed(pair, {1, 0})}),
                   {1, 0}),
        op("GatherND", {x, indices({2, 1}, {1, 1})}, {{"batch_dims", 1}}),
        op("GatherElements", {x, indices({2, 2}, {2, 0, 2, 0})}, across),
        op("ScatterElements", {x, indices({2, 2}, {2, 0, 2, 0}), pair}, across),
        op("ReverseSequence", {x, Ints{2, 2}}, {{"batch_axis", 0}, {"time_axis", 1}}),
        op("CumSum", {x, number(1)}), op("Trilu", {input({2, 3, 3})}),
        op("DFT", {input({2, 4, 1})}), op("STFT", {input({2, 8, 1}), number(2), {}, number(4)})}) {
    EXPECT_EQ(samplesOf(y), 2) << y.text();
  }
  for (const Expr& y :
       {op("GatherND", {x, uneven}), op("GatherND", {x, swapped}),
        op("ScatterND", {x, uneven, pair}), op("ScatterND", {x, swapped, pair}),
        op("ScatterND", {x, own, weights({2, 2})}), op("GatherND", {x, indices({2, 1}, {0, 0})}),
        op("GatherElements", {x, indices({2, 2}, {2, 0, 1, 0})}, across),
        op("GatherElements", {x, indices({2, 2}, {1, 0, 1, 0})}),
        op("ScatterElements", {x, indices({1, 2}, {2, 0}), weights({1, 2})}, across),
        op("ReverseSequence", {x, Ints{2, 3}}, {{"batch_axis", 0}, {"time_axis", 1}}),
        op("ReverseSequence", {x, Ints{2, 2, 2}}), op("CumSum", {x, number(0)}), op("Trilu", {x}),
        op("DFT", {input({2, 4, 1})}, {{"axis", 0}})}) {
    EXPECT_EQ(samplesOf(y), 1) << y.text();
  }
}

TEST(Running, SumsOfShortAndLongAxes) {
  for (const int exclusive : {0, 1}) {
    for (const int reverse : {0, 1}) {
      const Attributes how{{"exclusive", exclusive}, {"reverse", reverse}};
      for (const int64_t length : {1, 5, 131, 2400}) {
        expectExact(op("CumSum", {input({1, length, 2}), number(-2)}, how), {.atol = 3e-4});
      }
    }
  }
}

TEST(Running, Products) {
  const Expr x = input({1, 3});
  const auto at = [&](const Ints& list) { return op("Gather", {x, list}, {{"axis", 1}}); };
  const auto row = [](const Exprs& pieces) { return op("Concat", pieces, {{"axis", 1}}); };
  expectExact(
      op("CumProd", {x, number(1)}),
      {.opset = 26, .like = {row({at({0}), at({0}) * at({1}), at({0}) * at({1}) * at({2})})}});
  expectExact(
      op("CumProd", {x, number(1)}, {{"exclusive", 1}, {"reverse", 1}}),
      {.opset = 26, .like = {row({at({2}) * at({1}), at({2}), Tensor::ofFloats({1, 1}, {1})})}});
}

TEST(Diagonals, TrianglesEyesAndEinsum) {
  for (const int64_t k : {-5, -1, 0, 2, 7}) {
    for (const int upper : {0, 1}) {
      expectExact(op("Trilu", {turned({1, 2, 3, 4}), number(k)}, {{"upper", upper}}));
    }
  }
  const Expr x = input({3, 4});
  expectExact(x + op("EyeLike", {x}, {{"k", 1}}));
  const Expr cube = input({1, 3, 2, 3});
  for (const char* equation : {"biji->bij", "biji->bj", "biji"}) {
    expectExact(op("Einsum", {cube}, {{"equation", equation}}));
  }
  expectExact(op("Einsum", {input({1, 3, 3, 3})}, {{"equation", "biii->bi"}}));
  expectExact(op("Einsum", {cube, weights({2, 2})}, {{"equation", "biji,jj->bi"}}));
  expectExact(op("Einsum", {input({1, 3}), input({1, 1}, "y")}, {{"equation", "bi,bi->b"}}));
}

TEST(Fourier, EveryFormOfTheDft) {
  for (const int64_t parts : {1, 2}) {
    for (const Attributes& how :
         {Attributes{}, {{"inverse", 1}}, {{"onesided", parts == 1 ? 1 : 0}}, {{"axis", 2}}}) {
      const Expr x = input({1, 6, 5, parts});
      for (const Expr& length : {Expr{}, number(4), number(9)}) {
        expectExact(op("DFT", {x, length}, how), {.atol = 1e-4});
      }
    }
  }
  expectExact(op("DFT", {input({1, 3, 8, 2})}), {.opset = 20});
  expectExact(op("DFT", {input({1, 4, 3, 2}), {}, number(-3)}), {.opset = 20});
}

TEST(Fourier, TheRealInverseUndoesTheTransform) {
  for (const int64_t length : {6, 7, 600}) {
    const Expr x = input({1, length, 1});
    const Expr half = op("DFT", {x}, {{"onesided", 1}});
    expectExact(op("DFT", {half, number(length)}, {{"onesided", 1}, {"inverse", 1}}),
                {.like = {op("Identity", {x})}});
  }
}

int64_t weightsOf(const LayerModel& model) {
  return std::transform_reduce(model.layers.begin(), model.layers.end(), int64_t{0}, std::plus{},
                               [](const Layer& layer) { return parameterCount(layer); });
}

TEST(Fourier, ALongTransformIsFast) {
  const Expr y = op("DFT", {input({1, 4000, 1}), number(4096)}, {{"onesided", 1}});
  EXPECT_LT(weightsOf(expectExact(y, {.atol = 2e-3})), 100 * 4096);
}

TEST(Fourier, ShortTime) {
  const Expr x = input({1, 40, 1});
  expectExact(op("STFT", {x, number(3), weights({8})}));
  expectExact(op("STFT", {x, number(50), {}, number(7)}, {{"onesided", 0}}), {.atol = 1e-4});
  expectExact(op("STFT", {input({1, 40}), number(4), weights({8}), number(8)}));
  expectExact(op("STFT", {input({1, 2000, 1}), number(256), weights({1024})}), {.atol = 1e-3});
  // ONNX Runtime misplaces the frames of a complex signal.
  const Expr z = input({1, 6, 2});
  const Expr frames = op("Gather", {z, indices({2, 4}, {0, 1, 2, 3, 2, 3, 4, 5})}, {{"axis", 1}});
  expectExact(op("STFT", {z, number(2), {}, number(4)}, {{"onesided", 0}}),
              {.like = {op("DFT", {frames}, {{"axis", 2}})}});
  const Expr window = reshaped(input({1, 8}, "window"), {8});
  expectExact(op("STFT", {x, number(3), window}), {.atol = 1e-4});
}

TEST(Patches, Col2ImCropsAndGrids) {
  expectExact(op("Col2Im", {input({1, 12, 12}), Ints{4, 6}, Ints{2, 3}}), {.opset = 18});
  expectExact(op("Col2Im", {input({1, 8, 12}), Ints{5, 6}, Ints{2, 2}},
                 {{"strides", Ints{2, 1}}, {"dilations", Ints{1, 3}}, {"pads", Ints{1, 0, 0, 1}}}),
              {.opset = 18});
  expectExact(op("Col2Im", {input({1, 4, 12}), Ints{3, 3, 3}, Ints{1, 2, 2}}), {.opset = 18});
  expectExact(op("CenterCropPad", {input({2, 7, 4}), Ints{4, 7}}, {{"axes", Ints{1, -1}}}),
              {.opset = 18});
  for (const int corners : {0, 1}) {
    const Attributes how{{"align_corners", corners}};
    expectExact(op("AffineGrid", {input({2, 2, 3}), Ints{2, 1, 3, 4}}, how), {.opset = 20});
    expectExact(op("AffineGrid", {input({1, 3, 4}), Ints{1, 1, 2, 3, 4}}, how), {.opset = 20});
  }
}

TEST(Patches, DeformConvInterpolatesBetweenShiftedConvolutions) {
  const Expr x = input({1, 4, 4, 5});
  const Expr kernel = weights({6, 2, 2, 2});
  const Expr bias = weights({6});
  const auto shifted = [&](int64_t left) {
    const Expr moved = op("Pad", {x, Ints{0, 0, -1, left, 0, 0, 1, -left}});
    return op("Conv", {moved, kernel}, {{"group", 2}});
  };
  // One cell down, and a quarter to the left.
  Floats offsets;
  for (int plane = 0; plane < 16; ++plane) {
    offsets.insert(offsets.end(), 12, plane % 2 == 0 ? 1 : -0.25F);
  }
  expectExact(
      op("DeformConv",
         {x, kernel, Tensor::ofFloats({1, 16, 3, 4}, offsets), bias,
          Tensor::ofFloats({1, 8, 3, 4}, Floats(96, 2))},
         {{"group", 2}, {"offset_group", 2}}),
      {.opset = 19, .like = {shifted(0) * 1.5F + shifted(1) * 0.5F + reshaped(bias, {6, 1, 1})}});
}

TEST(Patches, LpPools) {
  const Check check{.opset = 18, .rtol = 1e-5};
  for (const int p : {1, 2, 3}) {
    expectExact(op("GlobalLpPool", {input({1, 2, 3, 4})}, {{"p", p}}), check);
    expectExact(
        op("LpPool", {input({1, 2, 9})},
           {{"p", p}, {"kernel_shape", Ints{3}}, {"dilations", Ints{2}}, {"pads", Ints{1, 2}}}),
        check);
    expectExact(op("LpPool", {input({1, 2, 4, 5, 6})},
                   {{"p", p},
                    {"kernel_shape", Ints{2, 2, 3}},
                    {"strides", Ints{2, 2, 2}},
                    {"ceil_mode", 1}}),
                check);
  }
}

TEST(Volumes, ConvolutionsOfEveryWindowAndWeights) {
  for (const Attributes& window : {Attributes{},
                                   {{"pads", Ints{1, 1, 1, 1, 1, 1}}},
                                   {{"pads", Ints{0, 2, 1, 1, 0, 0}}, {"strides", Ints{2, 3, 1}}},
                                   {{"dilations", Ints{2, 2, 1}}, {"pads", Ints{2, 0, 0, 0, 2, 1}}},
                                   {{"auto_pad", "SAME_LOWER"}, {"strides", Ints{2, 2, 2}}}}) {
    const Attributes all = window | Attributes{{"group", 2}};
    for (const Expr& x : {input({1, 4, 5, 6, 4}), turned({2, 4, 5, 6, 4})}) {
      for (const Expr& kernel : {weights({4, 2, 2, 3, 2}), input({4, 2, 2, 3, 2}, "kernel")}) {
        expectExact(op("Conv", {x, kernel, weights({4})}, all), {.atol = 3e-5});
        expectExact(op("ConvTranspose", {x, kernel}, all), {.atol = 3e-5});
      }
    }
  }
  expectExact(conv(input({1, 2, 3, 3, 3, 3}), {2, 2, 2, 2, 2, 2}, {{"pads", Ints(8, 1)}}));
  expectExact(op("Conv", {weights({1, 2, 7}), input({3, 2, 3}, "kernel")}));
}

/// The map must be exact, and take far fewer weights than a dense matrix.
void expectSparse(const Expr& y, int64_t length, Where where = Where::current()) {
  EXPECT_LT(weightsOf(expectExact(y, {.opset = 19, .atol = 1e-4, .rtol = 1e-5}, where)),
            150 * length)
      << y.text();
}

TEST(LongAxes, NoMapWithStructureIsDense) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must be repeatable
  for (const int64_t length : {3000, 3001}) {
    Ints shuffled(length);
    std::iota(shuffled.begin(), shuffled.end(), 0);
    std::ranges::shuffle(shuffled, random);
    Ints half(shuffled.begin(), shuffled.begin() + length / 2);
    std::ranges::sort(half);
    Ints padded = shuffled;
    std::ranges::replace_if(padded, [](int64_t i) { return i % 2 == 0; }, 7);

    for (const Shape& shape : {Shape{1, 1, length}, Shape{1, 3, length}}) {
      const Expr x = input(shape);
      const Attributes last{{"axis", 2}};
      for (const Ints& list : {shuffled, half, padded}) {
        expectSparse(op("Gather", {x, list}, last), 2 * length);
      }
      for (const Ints& bounds : {Ints{-1, -9999, -1}, {700, 2100, 1}, {5, 2900, 7}}) {
        expectSparse(op("Slice", {x, Ints{bounds[0]}, Ints{bounds[1]}, Ints{2}, Ints{bounds[2]}}),
                     length);
      }
      for (const char* mode : {"constant", "reflect", "edge", "wrap"}) {
        expectSparse(op("Pad", {x, Ints{0, 0, 400, 0, 0, 2900}}, {{"mode", mode}}), length);
      }
      for (const float scale : {0.3F, 2.0F}) {
        for (const char* mode : {"nearest", "linear"}) {
          expectSparse(op("Resize", {x, {}, Floats{1, 1, scale}}, {{"mode", mode}}), length);
        }
      }
      for (const int64_t stride : {1, 2}) {
        expectSparse(
            conv(x, {2, shape[1], 3},
                 {{"dilations", Ints{700}}, {"pads", Ints{1000, 30}}, {"strides", Ints{stride}}}),
            length);
      }
    }
    const Expr x = input({1, length});
    std::ranges::transform(padded, padded.begin(), [](int64_t i) { return i == 7 ? 7 : i / 4; });
    expectSparse(op("ScatterElements", {x, indices({1, length}, padded), x},
                    {{"axis", 1}, {"reduction", "add"}}),
                 3 * length);
    const Expr rows = input({1, 3, length});
    expectSparse(
        op("Concat", {rows, op("Slice", {rows, Ints{0}, Ints{2}, Ints{2}})}, {{"axis", 2}}),
        length);
  }
}

TEST(LongAxes, ALargePictureIsResizedInTiles) {
  const LayerModel model = expectExact(
      op("Resize", {input({1, 2, 260, 300}), {}, Floats{1, 1, 1.5F, 1.5F}}, {{"mode", "linear"}}),
      {.atol = 1e-4});
  for (const Layer& layer : model.layers) {
    EXPECT_LT(multiplyAdds(layer), 100 * layer.shape.size());
  }
}

TEST(LongAxes, TooManyGeneratedWeightsAreRefusedOnce) {
  // A transform of prime length has no factors: each takes 4 * 10007^2 weights.
  Expr y = input({1, 10007, 2});
  for (int i = 0; i < 8; ++i) {
    y = op("DFT", {y});
  }
  const std::vector<Obstacle> found = obstacles({y});
  ASSERT_EQ(found.size(), 1);
  EXPECT_NE(found.front().cause.find("weights more than the model has"), std::string::npos);
}

}  // namespace
}  // namespace lamina::test::linear_test
