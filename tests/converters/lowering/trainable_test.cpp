#include <gmock/gmock.h>

#include <algorithm>

#include "converters/convert.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::trainable_test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

struct Training {
  /// The parameters of each trainable layer.
  Ints sizes;
  Names notes;
};

Training trainingOf(const Exprs& outputs, const ConvertOptions& options = {}) {
  const ConvertedGraph converted = convertGraph(modelOf(outputs).graph(), options);
  Training training;
  for (const Layer& layer : converted.model.layers) {
    if (layer.trainable) {
      training.sizes.push_back(parameterCount(layer));
    }
  }
  training.notes = converted.notes.training;
  return training;
}

Expr squarePicture() { return input({1, 3, 6, 6}); }
Expr ids() { return input({1, 4}, "x", DataType::Int64); }

TEST(Trainable, OnlyTheLayersOfLearnedWeightsAre) {
  const Expr features = op("HardSwish", {batchNorm(conv(squarePicture(), {4, 3, 3, 3}), {4})});
  const Expr scores = dense(op("Flatten", {features}), 64, 5);
  const Training training = trainingOf({scores});
  EXPECT_EQ(training.sizes, (Ints{112, 16, 325}));
  EXPECT_THAT(training.notes, IsEmpty());
  EXPECT_EQ(trainingOf({scores}, {.strict = true}).sizes, (Ints{112, 325}));
  EXPECT_EQ(trainingOf({op("Gather", {weights({10, 3}), ids()})}).sizes, Ints{30});
}

TEST(Trainable, RecipesThatConvolveAreNot) {
  const Attributes window{{"kernel_shape", Ints{3, 3}}, {"pads", Ints{1, 1, 1, 1}}};
  const Training training = trainingOf(
      {op("AveragePool", {squarePicture()}, window | Attributes{{"count_include_pad", 1}})});
  EXPECT_THAT(training.sizes, IsEmpty());
  EXPECT_THAT(training.notes, IsEmpty());
}

TEST(Trainable, WhatIsHeldIsNamedWithItsReason) {
  const Expr x = input({1, 4});
  const Expr w = weights({4, 4});
  const auto product = [](const Expr& a, const Expr& b) { return op("MatMul", {a, b}, {}, "n"); };
  const Expr bytes = Tensor::ofIntegers({4, 1}, Ints{1, -2, 3, 4}, DataType::Int8);
  const std::pair<Expr, std::string> cases[] = {
      {op("MatMul", {op("Relu", {product(x, w)}), w}), "used more than once"},
      {op("MatMul", {op("Relu", {product(x, w)}), transposed(w, {1, 0})}), "used more than once"},
      {op("RNN", {input({3, 1, 4}), weights({1, 2, 4}), weights({1, 2, 2})}, {{"hidden_size", 2}},
          "n"),
       "used more than once"},
      {product(x, op("DequantizeLinear", {bytes, 0.5F})), "quantised"},
      {conv(transposed(squarePicture(), {1, 0, 2, 3}), {2, 1, 3, 3}, {}, "n"), "repeated within"},
      {op("Gather", {Tensor::ofFloats({2, 2}, {1, 2, 3, 4}), ids()}, {}, "n"), "rely on"},
      {op("LayerNormalization", {x, weights({4})}, {}, "n"), "rely on"},
  };
  for (const auto& [output, reason] : cases) {
    SCOPED_TRACE(output.text());
    const Training training = trainingOf({output});
    EXPECT_THAT(training.sizes, IsEmpty());
    EXPECT_THAT(training.notes, Contains(testing::AllOf(HasSubstr("'n'"), HasSubstr(reason))));
  }
}

TEST(Trainable, GainedWeightsAreNamed) {
  const Expr bare = op("Conv", {squarePicture(), weights({2, 3, 3, 3})}, {}, "n");
  const Expr up =
      op("ConvTranspose", {squarePicture(), weights({3, 2, 3, 3})}, {{"strides", Ints{2, 2}}}, "n");
  EXPECT_THAT(trainingOf({up}).notes, Contains(HasSubstr("gains weights in 'n'")));
  EXPECT_THAT(trainingOf({bare + 1.0F}).notes, Contains(HasSubstr("gains biases in 'n'")));
  EXPECT_THAT(trainingOf({bare + weights({2, 1, 1})}).notes, IsEmpty());
}

TEST(Trainable, ABiasThatStandsApartIsNamed) {
  const Expr y = op("Gemm", {input({1, 4}), weights({4, 2}), Floats{0, 0}}, {}, "n");
  EXPECT_THAT(trainingOf({y}).notes, Contains(HasSubstr("holds the biases of 'n'")));
}

TEST(Trainable, FusionNeitherRepeatsNorZeroesARow) {
  const Expr y = dense(input({1, 4}), 4, 3);
  const auto layersOf = [](const Expr& output) { return summaryOf(expectExact(output)); };
  EXPECT_EQ(layersOf(y * Floats{1, 2, 3}), "input output");
  EXPECT_NE(layersOf(y * Floats{1, 0, 3}), "input output");
  EXPECT_EQ(trainingOf({op("Gather", {y, Ints{0, 0, 1, 2}}, {{"axis", 1}})}).sizes, Ints{15});
}

TEST(Trainable, KernelsThatLookFixedAreNeitherFoldedNorShared) {
  const auto identity = [](const Expr& x) {
    return op("MatMul", {x, Tensor::ofFloats({2, 2}, {1, 0, 0, 1})});
  };
  const Expr x = input({1, 2});
  EXPECT_EQ(trainingOf({identity(identity(x * 2.0F))}).sizes, (Ints{4, 4}));
  EXPECT_EQ(trainingOf({identity(x), identity(x)}).sizes, (Ints{4, 4}));
}

TEST(BatchAxis, IsBoundOnlyWhereSamplesStayApart) {
  using Axes = std::vector<std::optional<int64_t>>;
  const auto axesOf = [](const Expr& output, const ConvertOptions& options = {}) {
    const LayerModel model = convertGraph(modelOf({output}).graph(), options).model;
    return Axes{model.inputs[0].batchAxis, model.outputs[0].batchAxis};
  };
  const ConvertOptions oneRow{.shapes = {{"x", {1, 4}}}};
  EXPECT_EQ(axesOf(transposed(input({3, -1, 4}), {2, 0, 1})), (Axes{1, 2}));
  EXPECT_EQ(axesOf(op("Relu", {input({8, 4})})), (Axes{0, 0}));
  EXPECT_EQ(axesOf(op("Relu", {input({-1, 4})}), oneRow), (Axes{0, 0}));
  EXPECT_EQ(axesOf(op("Relu", {input({1, 4})})), Axes(2));
  EXPECT_EQ(axesOf(op("CumSum", {input({-1, 4}), Tensor::ofIntegers({}, Ints{0})}), oneRow),
            Axes(2));
}

}  // namespace
}  // namespace lamina::test::trainable_test
