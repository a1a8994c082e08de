#include "tests/converters/harness.hpp"

namespace lamina::test::outputs_test {
namespace {

const Names& fourLabels() {
  static const Names kFour{"a", "b", "c", "d"};
  return kFour;
}

bool addsSoftmax(const Expr& y, const ConvertOptions& options) {
  return expectExact(y, {.options = options}).outputs.at(0).softmaxAdded;
}

Expr enlarged(const Expr& x) {
  return op("Resize", {x, Expr(), Floats{1, 1, 4, 3}}, {{"mode", "linear"}});
}

/// The terminal layer's shape, and whether it holds the tensor in ONNX's order.
std::pair<MapShape, bool> endOf(const LayerModel& model) {
  const Binding& output = model.outputs.at(0);
  return {model.layers[output.layer].shape, output.view.order.empty()};
}

TEST(Outputs, ThatAreNoPicturesGetColumnsUnlessTheyAreLong) {
  for (const bool onnxOrder : {false, true}) {
    for (const int64_t side : {4, 40}) {
      const Expr map = conv(input({1, 3, side, side}), {4, 3, 1, 1});
      const Expr boxes = transposed(reshaped(map, {4, side * side}), {1, 0});
      const LayerModel model = expectExact(boxes, {.options = {.onnxOrder = onnxOrder}});
      EXPECT_EQ(model.layers.back().is<layer::Segmentation>(), side == 40);
    }
  }
}

TEST(Outputs, GetASoftmaxOnlyOnRequestOrForLabelledLogits) {
  const Expr picture = input({1, 3, 4, 5});
  const Expr logits = dense(op("Flatten", {picture}), 60, 4);
  const Expr map = conv(picture, {4, 3, 2, 2});
  for (const auto& [y, withLabels, onRequest] :
       {std::tuple{logits, true, true},
        {batchNorm(logits, {4}), true, true},
        {op("GlobalAveragePool", {map}), true, true},
        {op("GlobalAveragePool", {op("Sigmoid", {map})}), false, true},
        {op("LogSoftmax", {logits}), false, true},
        {op("Softmax", {logits}), false, false},
        {op("Sigmoid", {logits}), false, false},
        {map, false, false}}) {
    SCOPED_TRACE(y.text());
    EXPECT_FALSE(addsSoftmax(y, {}));
    EXPECT_FALSE(addsSoftmax(y, {.head = Head::Exact, .labels = fourLabels()}));
    EXPECT_EQ(addsSoftmax(y, {.labels = fourLabels()}), withLabels);
    EXPECT_EQ(addsSoftmax(y, {.head = Head::Softmax}), onRequest);
  }
  EXPECT_FALSE(addsSoftmax(dense(logits, 4, 1), {.head = Head::Softmax}));
}

TEST(Outputs, LabelsGiveASoftmaxToTheOneOutputThatTheyFit) {
  const Expr x = input({1, 6});
  const Check labelled{.options = {.labels = fourLabels()}};
  const LayerModel one = expectExact({dense(x, 6, 2), dense(x, 6, 4)}, labelled);
  EXPECT_FALSE(one.outputs[0].softmaxAdded);
  EXPECT_TRUE(one.outputs[1].softmaxAdded);
  for (const Binding& either : expectExact({dense(x, 6, 4), dense(x, 6, 4)}, labelled).outputs) {
    EXPECT_FALSE(either.softmaxAdded);
  }
}

TEST(Outputs, AMapEndsInItsOwnGeometry) {
  const Expr map = conv(input({1, 3, 6, 8}), {4, 3, 2, 2});
  const Expr large = enlarged(map);
  for (const auto& [y, shape, plain] :
       {std::tuple{large, MapShape{4, 20, 21}, true},
        {op("Softmax", {large}, {{"axis", 2}}), {4, 20, 21}, true},
        {op("Softmax", {reshaped(map, {1, 4, 7, 5})}, {{"axis", 1}}), {4, 7, 5}, true},
        {op("DepthToSpace", {map}, {{"blocksize", 2}}), {1, 10, 14}, true},
        {transposed(map, {0, 1, 3, 2}), {4, 7, 5}, true},
        {transposed(map, {0, 2, 1, 3}), {5, 4, 7}, true},
        {op("Relu", {transposed(large, {0, 2, 3, 1})}), {4, 20, 21}, false},
        {op("Relu", {input({1, 6, 8, 3})}), {3, 6, 8}, false},
        {reshaped(dense(input({1, 6}), 6, 24), {1, 2, 3, 4}), {2, 3, 4}, true}}) {
    for (const bool strict : {false, true}) {
      EXPECT_EQ(endOf(expectExact(y, {.options = {.strict = strict}})), std::pair(shape, plain))
          << y.text();
    }
  }
}

TEST(Outputs, AnEnlargedMaskEndsInTheServersSoftmax) {
  const Expr large = enlarged(conv(input({1, 3, 6, 8}), {4, 3, 2, 2}));
  const LayerModel model = expectExact(op("Softmax", {large}, {{"axis", 1}}));
  EXPECT_EQ(endOf(model), std::pair(MapShape{4, 20, 21}, true));
  EXPECT_EQ(model.layers.back().activation, Activation::Softmax);
}

TEST(Outputs, InOnnxOrderNoMapIsPermuted) {
  const Expr picture = input({1, 3, 6, 8});
  for (const auto& [filters, shape] : {std::pair{4, MapShape{5, 7, 4}}, {1, {1, 5, 7}}}) {
    const Expr y = transposed(conv(picture, {filters, 3, 2, 2}), {0, 2, 3, 1});
    EXPECT_EQ(endOf(expectExact(y, {.options = {.onnxOrder = true}})), std::pair(shape, true));
  }
}

}  // namespace
}  // namespace lamina::test::outputs_test
