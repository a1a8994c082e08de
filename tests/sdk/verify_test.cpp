#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <lamina/lamina.hpp>

#include "sdk/verify/reference.hpp"
#include "tests/base/scratch_folder.hpp"
#include "tests/support/model_builder.hpp"
#include "weights/npy.hpp"

namespace lamina::test::verify_test {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Property;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

LayerModel layersOf(const ModelBuilder& m, const ConvertOptions& options = {}) {
  return convert(m.graph(), "net", options).model;
}

/// Three convolutions, named a, b and c, and a linear head.
ModelBuilder chain(int64_t batch = 1) {
  ModelBuilder m;
  auto x = m.input("x", {batch, 3, 7, 6});
  for (const char* name : {"a", "b", "c"}) {
    x = m.node("Tanh", {m.node("Conv", {x, m.randomWeights({3, 3, 2, 2})}, {}, name)});
  }
  m.output(m.node("MatMul", {m.node("Flatten", {x}), m.randomWeights({36, 5})}, {}, "head"));
  return m;
}

Layer& named(LayerModel& model, const std::string& name) {
  return model.layers.at(std::ranges::find(model.layers, name, &Layer::name) -
                         model.layers.begin());
}

void spoil(Matrix& kernel, float by = 0.05F) {
  std::vector<float> values = kernel.values();
  values[1] += by;
  kernel = Matrix(Tensor::ofFloats({kernel.size()}, values), kernel.rows(), kernel.columns());
}

Matrix& kernelOf(Layer& layer) {
  if (auto* convolution = layer.as<layer::Convolution>()) {
    return convolution->kernel;
  }
  auto& dense = std::get<layer::Output>(layer.operation).dense;
  if (!dense) {
    throw Error(layer.name + " has no weights");
  }
  return dense->kernel;
}

Divergence divergenceOf(const ModelBuilder& m, const LayerModel& model) {
  const Verification result = verify(m.graph(), model);
  EXPECT_EQ(result.verdict, Verdict::Different);
  EXPECT_FALSE(result.passed());
  return result.divergence.value_or(Divergence{});
}

TEST(Verify, NamesTheLayerOfASpoiledWeightForEachKindOfBatch) {
  for (const int64_t batch : {1, -1, 3, 6}) {
    const ModelBuilder m = chain(batch);
    EXPECT_EQ(verify(m.graph(), layersOf(m)).verdict, Verdict::Equal) << batch;
    std::string before;
    for (const char* name : {"a", "b", "c", "head"}) {
      LayerModel model = layersOf(m);
      spoil(kernelOf(named(model, name)));
      const Divergence divergence = divergenceOf(m, model);
      EXPECT_EQ(divergence.first.layer, name);
      EXPECT_THAT(divergence.nodes, Contains(name));
      EXPECT_EQ(divergence.lastAgreed, before);
      EXPECT_THAT(divergence.unchecked, IsEmpty());
      before = name;
    }
  }
}

TEST(Verify, SuspectsTheLayersThatEqualNoTensorOfTheSource) {
  const ModelBuilder m = chain();
  LayerModel model = layersOf(m);
  spoil(kernelOf(named(model, "b")));
  named(model, "b").holds = TensorView{"made by a transform", {1, 3, 5, 4}};
  const Divergence divergence = divergenceOf(m, model);
  EXPECT_EQ(divergence.first.layer, "c");
  EXPECT_EQ(divergence.lastAgreed, "a");
  EXPECT_THAT(divergence.unchecked, ElementsAre("b"));
}

TEST(Verify, GivesTheErrorOfEveryLayerOnRequest) {
  const ModelBuilder m = chain();
  EXPECT_THAT(verify(m.graph(), layersOf(m)).layers, IsEmpty());
  const auto layers = verify(m.graph(), layersOf(m), {.everyLayer = true}).layers;
  EXPECT_THAT(layers, SizeIs(4));
  EXPECT_THAT(layers, Each(Property(&Comparison::agrees, true)));
}

TEST(Verify, FindsAFaultThatIsSmallBesideTheOutputButNotBesideItsVariation) {
  ModelBuilder m;
  m.output(
      m.node("Gemm", {m.input("x", {1, 4}), m.randomWeights({4, 2}), m.floats({2}, {100, 100})}));
  LayerModel model = layersOf(m);
  spoil(kernelOf(model.layers.back()), 0.01F);
  EXPECT_EQ(verify(m.graph(), model).verdict, Verdict::Different);
}

TEST(Verify, ReportsAnOutputThatDoesNotVary) {
  ModelBuilder m;
  m.output(m.node("Gemm",
                  {m.input("x", {1, 2}), m.floats({2, 2}, {0, 0, 0, 0}), m.floats({2}, {1, 2})}));
  const Verification result = verify(m.graph(), layersOf(m));
  EXPECT_EQ(result.verdict, Verdict::ConstantOutput);
  EXPECT_THAT(result.notes, ElementsAre(HasSubstr("does not vary")));
}

TEST(Verify, TriesLargerValuesIfTheOutputIgnoresSmallOnes) {
  ModelBuilder m;
  m.output(m.node("Relu", {m.node("Gemm", {m.input("x", {1, 2}), m.floats({2, 1}, {1, 1}),
                                           m.floats({1}, {-50})})}));
  const Verification result = verify(m.graph(), layersOf(m));
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_THAT(result.notes, IsEmpty());
}

TEST(Verify, ProvesNothingIfTheSourceOverflows) {
  ModelBuilder m;
  m.output(m.node("MatMul", {m.input("x", {1, 2}), m.floats({2, 1}, {1e30F, 1e30F})}));
  const Tensor huge = Tensor::ofFloats({2}, {1e30F, 1e30F});
  const Verification result = verify(m.graph(), layersOf(m), {.samples = {{"x", huge}}});
  EXPECT_EQ(result.verdict, Verdict::NotFinite);
  EXPECT_FALSE(result.passed());
}

TEST(Verify, ComparesAnAddedSoftmaxOnLogits) {
  // The probabilities are 0 and 1 on every sample, so they would show no fault.
  ModelBuilder m;
  const auto logits =
      m.node("Gemm", {m.input("x", {1, 4}), m.randomWeights({4, 2}), m.floats({2}, {0, 200})});
  m.output(m.node("LogSoftmax", {logits}));
  LayerModel model = layersOf(m, {.head = Head::Softmax});
  ASSERT_TRUE(model.outputs[0].softmaxAdded);
  EXPECT_EQ(verify(m.graph(), model).verdict, Verdict::Equal);
  spoil(kernelOf(model.layers.back()));
  EXPECT_EQ(verify(m.graph(), model).verdict, Verdict::Different);
}

TEST(Verify, ComparesAnUntrainedOutputAtItsSource) {
  const ModelBuilder m = chain();
  LayerModel model = layersOf(m, {.outputLayer = OutputLayer{.n = 2}});
  const Verification result = verify(m.graph(), model);
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_THAT(result.notes, ElementsAre(HasSubstr("untrained")));
  spoil(kernelOf(named(model, "c")));
  EXPECT_EQ(divergenceOf(m, model).first.layer, "c");
}

TEST(Verify, ComparesADequantizedModelWithoutItsQuantisation) {
  ModelBuilder m;
  const auto step = m.scalar(0.5F);
  const auto zero = m.constant(Tensor::ofIntegers({}, Ints{0}, DataType::Int8));
  auto x = m.node("QuantizeLinear", {m.input("x", {1, 4}), step, zero});
  x = m.node("DequantizeLinear", {x, step, zero});
  m.output(m.node("MatMul", {x, m.randomWeights({4, 2})}));
  LayerModel model = layersOf(m, {.dequantize = true});
  const Verification result = verify(m.graph(), model);
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_THAT(result.notes, ElementsAre(HasSubstr("quantisation")));
  model.dequantized = false;
  EXPECT_EQ(verify(m.graph(), model).verdict, Verdict::Different);
}

TEST(Verify, AllowsForHalfPrecisionButStillFindsAFault) {
  ModelBuilder m;
  const auto weights = m.constant(
      Tensor::ofDoubles({3, 2}, std::vector{0.3, -0.7, 1.1, 0.9, -0.2, 0.6}, DataType::Float16));
  m.output(m.node("MatMul", {m.input("x", {1, 3}, DataType::Float16), weights}));
  LayerModel model = layersOf(m);
  const Verification result = verify(m.graph(), model);
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_THAT(result.notes, ElementsAre(HasSubstr("float16")));
  spoil(kernelOf(model.layers.back()), 0.5F);
  EXPECT_EQ(verify(m.graph(), model).verdict, Verdict::Different);
}

TEST(Verify, FeedsEachTypeOfInputWithTheBatchOnAnyAxis) {
  // The layers are those of the float model, so this does not depend on how a Cast is lowered.
  const auto modelWith = [](DataType type, int64_t batch = -1) {
    ModelBuilder m;
    auto x = m.input("x", {2, batch, 3}, type);
    x = type == DataType::Float ? m.node("Identity", {x}) : m.node("Cast", {x}, {{"to", 1}});
    m.output(m.node("MatMul", {m.node("Reshape", {x, m.ints({1, 6})}), m.randomWeights({6, 2})}));
    return m;
  };
  const LayerModel model = layersOf(modelWith(DataType::Float, 1));
  for (const DataType type : {DataType::Float, DataType::Float16, DataType::Double, DataType::UInt8,
                              DataType::Int8, DataType::Int64, DataType::Bool}) {
    const Verification result = verify(modelWith(type).graph(), model);
    EXPECT_EQ(result.verdict, Verdict::Equal) << nameOf(type);
    EXPECT_THAT(result.notes, IsEmpty()) << nameOf(type);
  }
}

TEST(Verify, FillsAFixedBatchOnTheSecondAxis) {
  const auto modelWith = [](int64_t batch, bool acrossBatch) {
    ModelBuilder m;
    const auto x = m.node("Softmax", {m.input("x", {5, batch, 3})}, {{"axis", 0}});
    m.output(m.node("Softmax", {x}, {{"axis", acrossBatch ? 1 : 2}}));
    return m;
  };
  for (const int64_t batch : {-1, 3}) {
    EXPECT_EQ(verify(modelWith(batch, false).graph(), layersOf(modelWith(1, false))).verdict,
              Verdict::Equal);
  }
  EXPECT_EQ(verify(modelWith(3, true).graph(), layersOf(modelWith(1, true))).verdict,
            Verdict::Different);
}

TEST(Verify, TakesOneSampleOrAStack) {
  const ModelBuilder m = chain();
  const auto samplesFor = [&](const Shape& shape, float scale = 1) {
    std::vector<float> values(elementCount(shape));
    std::ranges::generate(values, [scale, i = 0.0F]() mutable { return scale * std::sin(++i); });
    const Verification result =
        verify(m.graph(), layersOf(m), {.samples = {{"x", Tensor::ofFloats(shape, values)}}});
    EXPECT_EQ(result.verdict, Verdict::Equal);
    return result.samples;
  };
  EXPECT_EQ(samplesFor({3, 7, 6}), "1 given sample and 3 variations");
  EXPECT_EQ(samplesFor({11, 3, 7, 6}), "11 given samples");
  EXPECT_EQ(samplesFor({3, 1, 3, 7, 6}), "3 given samples and 1 variation");
  EXPECT_THAT([&] { samplesFor({1, 7, 6, 3}); }, ThrowsMessage<Error>(HasSubstr("[1,3,7,6]")));
  EXPECT_THAT([&] { samplesFor({3, 7, 6}, NAN); }, ThrowsMessage<Error>(HasSubstr("NaN")));
}

TEST(Verify, TakesTheExpectedValuesFromTheFileItself) {
  const auto modelOf = [](const char* op) {
    ModelBuilder m;
    m.output(m.node(op, {m.input("x", {1, 1})}));
    return m;
  };
  const ScratchFolder folder;
  saveOnnx(modelOf("Neg").graph(), folder / "m.onnx");
  const LayerModel model = layersOf(modelOf("Abs"));
  const Source source(modelOf("Abs").graph(), folder / "m.onnx", model, {});
  const auto results =
      Reference(source, {model.outputs[0].view}).run({.inputs = {{{3}}}, .count = 1});
  EXPECT_EQ(results[0].rows, Rows{{-3}});
}

TEST(Verify, SaysSoIfTheSourceRunsOnlyWhenOptimised) {
  // ONNX Runtime has no Dropout of bfloat16, but its optimiser drops the node.
  const auto modelOf = [](bool narrow) {
    ModelBuilder m;
    const auto x = m.input("x", {1, 4}, narrow ? DataType::BFloat16 : DataType::Float);
    m.output(m.node("Relu", {m.node("Cast", {m.node("Dropout", {x})}, {{"to", 1}})}));
    return m;
  };
  const Verification result = verify(modelOf(true).graph(), layersOf(modelOf(false)));
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_THAT(result.notes, ElementsAre(HasSubstr("only once it has optimised")));
}

TEST(Verify, RejectsTheLayersOfAnotherModel) {
  ModelBuilder other;
  other.output(other.node("Relu", {other.input("y", {1, 4})}));
  EXPECT_THAT([&] { verify(other.graph(), layersOf(chain())); },
              ThrowsMessage<Error>(HasSubstr("another model")));
}

TEST(Verify, HoldsTheScoresAgainstPredictions) {
  ModelBuilder m;
  m.output(m.node("Neg", {m.input("x", {1, 2})}));
  const ScratchFolder folder;
  const VerifyOptions options{.samples = {{"x", Tensor::ofFloats({2, 2}, {1, 2, 3, 4})}},
                              .expect = folder.path() / "predicted.npy"};
  writeNpy(options.expect, Tensor::ofFloats({2, 2}, {-1, -2, -3, -4}));
  EXPECT_EQ(verify(m.graph(), layersOf(m), options).verdict, Verdict::Equal);

  writeNpy(options.expect, Tensor::ofFloats({2, 2}, {-1, -2, -3, 4}));
  const Verification result = verify(m.graph(), layersOf(m), options);
  const Expectation found = result.expectation.value_or(Expectation{});
  EXPECT_EQ(result.verdict, Verdict::Unexpected);
  EXPECT_EQ(found.fault, Fault::ExportOrData);
  ASSERT_THAT(found.worst, SizeIs(1));
  EXPECT_EQ(found.worst[0].sample, "x[1]");
  EXPECT_EQ(found.worst[0].runtime, "-4");

  EXPECT_THAT([&] { verify(m.graph(), layersOf(m), {.expect = options.expect}); },
              ThrowsMessage<Error>(HasSubstr("only with the samples")));
}

}  // namespace
}  // namespace lamina::test::verify_test
