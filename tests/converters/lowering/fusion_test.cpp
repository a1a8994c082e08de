#include "converters/convert.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::fusion_test {
namespace {

Expr picture() { return input({1, 3, 6, 7}); }
Expr features() { return conv(picture(), {4, 3, 3, 3}); }
Expr relu(const Expr& x) { return op("Relu", {x}); }

TEST(Fusion, ActivationsAndBiasesJoinTheirLayer) {
  const Expr y = op("Conv", {picture(), weights({4, 3, 3, 3})}) + weights({4, 1, 1});
  expectExact(y, {.layers = "input convo segmentation"});
  expectExact(y * weights({4, 1, 1}) / 3.0F - 1.0F, {.layers = "input convo segmentation"});
  for (const auto& [activated, name] : {std::pair{relu(y), "relu"},
                                        {op("Sigmoid", {y}), "sigmoid"},
                                        {op("Tanh", {y}), "tanh"},
                                        {op("Elu", {y}), "elu"},
                                        {op("Softplus", {y}), "softplus"},
                                        {op("LeakyRelu", {y}, {{"alpha", 0.1F}}), "leaky"}}) {
    expectExact(activated, {.layers = std::string("input convo:") + name + " segmentation"});
  }
}

TEST(Fusion, StopsBeforeFactorsLeaveTheRangeOfFloats) {
  for (const auto& [weight, factor] : {std::pair{1e30F, 1e-10F}, {1e-30F, 1e10F}}) {
    const Expr kernel = uniform({4, 3, 1, 1}, weight, 2 * weight);
    const Expr parameter = uniform({3}, weight, 2 * weight);
    const Expr unit = uniform({3}, 1, 2);
    for (Expr y : {op("Conv", {picture(), kernel}),
                   op("BatchNormalization", {picture(), parameter, parameter, unit, unit})}) {
      for (int i = 0; i < 5; ++i) {
        y = y * factor;
      }
      expectExact(y, {.atol = 0, .rtol = 1e-5, .data = {3, 4, 5}});
    }
  }
}

TEST(Fusion, StopsAtASecondReader) {
  const Expr y = features();
  expectExact(relu(y) + y, {.layers = "input convo groupconvo:relu residual segmentation"});
  expectExact({y + weights({4, 1, 1}), y}, {.mostLayers = 5});
  expectExact(op("Tanh", {relu(y)}), {.layers = "input convo:relu groupconvo:tanh segmentation"});
}

TEST(Fusion, AShiftDoesNotCrossPadding) {
  expectExact(conv(picture() * 2.0F + 1.0F, {4, 3, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}}));
}

TEST(Fusion, DropoutGoesToTheLayerBefore) {
  for (const auto& [y, opset] : {std::pair{op("Dropout", {relu(features()), 0.25F}), 17},
                                 {op("Dropout", {relu(features())}, {{"ratio", 0.25F}}), 10}}) {
    const Check check{.opset = opset, .layers = "input convo:relu segmentation"};
    EXPECT_EQ(expectExact(y, check).layers.at(1).dropout, 0.25F);
  }
  const Expr shared = features();
  EXPECT_EQ(expectExact(op("Dropout", {shared, 0.25F}) + shared).layers.at(1).dropout, 0);
}

TEST(Fusion, FormsFcAndOutputLayers) {
  const Expr pooled = op("MaxPool", {relu(features())}, {{"kernel_shape", Ints{2, 2}}});
  const Expr hidden =
      relu(op("MatMul", {op("Flatten", {pooled}), weights({48, 6})}) + weights({6}));
  expectExact(op("Softmax", {dense(hidden, 6, 3)}),
              {.layers = "input convo:relu pool fc:relu output:softmax"});
  expectExact(op("Sigmoid", {dense(input({1, 5}), 5, 2)}), {.layers = "input fc:sigmoid output"});
}

TEST(Fusion, SharesWhatIsComputedTwice) {
  const Expr y = features();
  expectExact({op("Tanh", {y}), op("Tanh", {y})}, {.mostLayers = 5});
}

TEST(BatchNorm, StaysALayerUnlessStrictOrIllegal) {
  const Expr y = relu(batchNorm(features(), {4}) * weights({4, 1, 1}) + weights({4, 1, 1}));
  EXPECT_EQ(assumptionsOf(expectExact(y, {.layers = "input convo batchnorm:relu segmentation"})),
            Names{"batchnorm-epsilon"});
  EXPECT_EQ(summaryOf(convertGraph(modelOf({y}).graph(), {.strict = true}).model),
            "input convo:relu segmentation");
  expectExact(batchNorm(picture(), {3}), {.layers = "input groupconvo segmentation"});
  expectExact(batchNorm(batchNorm(features(), {4}), {4}), {.mostLayers = 5});
}

TEST(BatchNorm, EveryRankAndAttribute) {
  const Attributes loose{{"epsilon", 0.3F}, {"momentum", 0.5F}};
  expectExact(batchNorm(dense(input({1, 5}), 5, 4), {4}, loose),
              {.layers = "input fc batchnorm output"});
  for (const Shape& shape : {Shape{1, 3, 5}, {2, 3, 4, 5}, {1, 3, 2, 4, 5}}) {
    expectExact(batchNorm(relu(input(shape)), {3}, loose));
  }
  expectExact(batchNorm(transposed(features(), {0, 3, 2, 1}), {5}));
  expectExact(batchNorm(features(), {4, 4, 5}, {{"spatial", 0}}), {.opset = 7});
  expectRefused(opWithOutputs(3, "BatchNormalization",
                              {features(), weights({4}), weights({4}), weights({4}), weights({4})},
                              {{"training_mode", 1}}),
                "training");
}

TEST(BatchNorm, VariancesBeyondTheServersRange) {
  const auto withVariance = [](const Floats& variance) {
    return op("BatchNormalization",
              {features(), Floats{1e-10F, 1, 1e6F, 1e10F}, Floats(4), Floats(4), variance},
              {{"epsilon", 0.0F}});
  };
  expectExact(withVariance({1e-20F, 1, 1e12F, 1e20F}));
  expectRefused(withVariance({0, 1, 1, 1}), "variance");
}

TEST(LayerNames, ComeFromTheNodesAndAreLegalAndUnique) {
  Expr y = input({1, 2, 9, 9}, "Input:0");
  for (const char* name :
       {"/stem/Conv", "stem.conv", "7", "/backbone/stages.3/blocks.11/attention/projection/Conv"}) {
    y = op("Relu", {conv(y, {2, 2, 2, 2}, {}, name)}, {}, std::string(name) + "/Relu");
  }
  const LayerModel model = expectExact(dense(op("Flatten", {y}), 50, 3, "Head"));
  Names names;
  for (const Layer& layer : model.layers) {
    names.push_back(layer.name);
  }
  EXPECT_EQ(names, (Names{"input_0", "stem_conv", "stem_conv_2", "convo_7",
                          "attention_projection_conv", "head"}));
  EXPECT_EQ(model.layers.at(1).nodes, (Names{"/stem/Conv", "/stem/Conv/Relu"}));
}

TEST(LayerNames, StayUniqueWhereNumbersPushOutWhatTellsThemApart) {
  Expr y = input({1, 2, 3, 3});
  for (int block = 10; block < 30; ++block) {
    y = op("Abs", {y - 1.0F}, {}, "/layers." + std::to_string(block) + "/feed_forward/Abs_xyz");
  }
  expectExact(y);  // which includes the server's rules for names
}

}  // namespace
}  // namespace lamina::test::fusion_test
