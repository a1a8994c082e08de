#include "converters/splitting/split.hpp"

#include <gmock/gmock.h>

#include <fstream>

#include "converters/graph/queries.hpp"
#include "lamina/onnx.hpp"
#include "layers/executor.hpp"
#include "layers/files.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::split_test {
namespace {

ConvertedGraph convertedOrSplit(const Graph& graph, const ConvertOptions& options) {
  return convertOrSplit(graph, copiesOf(graph), options);
}

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Names operatorsIn(const std::string& part) {
  Names operators;
  if (!part.empty()) {
    const Graph graph = parseOnnx(part);
    std::ranges::transform(graph.nodes(), std::back_inserter(operators), &Node::op);
  }
  return operators;
}

void runPart(const std::string& part, DatumFeeds& known) {
  if (!part.empty()) {
    const Graph graph = parseOnnx(part);
    const Names outputs = outputNames(graph);
    const std::vector<Datum> results = RuntimeSession(graph, outputs).runWithTexts(known);
    for (size_t i = 0; i < outputs.size(); ++i) {
      known[outputs[i]] = results[i];
    }
  }
}

/// The parts and the layers in turn must give what the whole does.
Pipeline expectSplit(const Exprs& outputs, DatumFeeds known, ConvertOptions options = {}) {
  options.split = true;
  const Graph graph = modelOf(outputs).graph();
  const std::vector<Datum> wanted = RuntimeSession(graph, outputNames(graph)).runWithTexts(known);
  const LayerModel model = convertedOrSplit(graph, options).model;
  const Pipeline pipeline = model.pipeline.value_or(Pipeline{});
  runPart(pipeline.before, known);
  Sample sample;
  for (const Binding& input : model.inputs) {
    sample.push_back(
        toLayerOrder(input.view, std::get<Tensor>(known.at(input.view.tensor)).floats()));
  }
  const Sample results = execute(model, {&sample, 1}).front();
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorView& view = model.outputs[i].view;
    known[view.tensor] = Tensor::ofFloats(view.shape, toTensorOrder(view, results[i]));
  }
  runPart(pipeline.after, known);
  EXPECT_EQ(pipeline.outputs.size(), wanted.size());
  for (size_t i = 0; i < pipeline.outputs.size(); ++i) {
    EXPECT_THAT(
        std::get<Tensor>(known.at(pipeline.outputs[i].view.tensor)).floats(),
        testing::Pointwise(testing::FloatNear(1e-5F), std::get<Tensor>(wanted[i]).floats()));
  }
  return pipeline;
}

Refused refusalOfSplit(const Exprs& outputs, const ConvertOptions& options) {
  try {
    convertedOrSplit(modelOf(outputs).graph(), options);
  } catch (const Refused& refused) {
    return refused;
  }
  throw std::logic_error("it converts");
}

Expr castTo(const Expr& x, DataType to) {
  return op("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
}
Expr large(const Expr& x) { return op("Compress", {x, op("Greater", {reshaped(x, {-1}), -0.2F})}); }
DatumFeeds row() { return {{"x", Tensor::ofFloats({1, 3}, {0.5F, -1, 2})}}; }

Expr countsOfTerms(const Expr& texts) {
  return op("TfIdfVectorizer", {op("StringNormalizer", {texts}, {{"case_change_action", "LOWER"}})},
            {{"mode", "TF"},
             {"min_gram_length", 1},
             {"max_gram_length", 1},
             {"max_skip_count", 0},
             {"ngram_counts", Ints{0}},
             {"ngram_indexes", Ints{0, 1, 2}},
             {"pool_strings", Names{"fire", "théft", "leak"}}});
}

TEST(Splitting, WorkOnTextsStaysBeforeOnAMachineWithoutLocales) {
  const Expr counts = countsOfTerms(input({1, 3}, "words", DataType::String));
  const Pipeline pipeline =
      expectSplit({op("Tanh", {dense(counts * Floats{1, 2, 3}, 3, 2)})},
                  {{"words", TextTensor{{1, 3}, {"THÉFT", "Fire", "other"}}}});
  EXPECT_THAT(operatorsIn(pipeline.before), ElementsAre("StringNormalizer", "TfIdfVectorizer"));
  EXPECT_EQ(pipeline.after, "");
  EXPECT_EQ(pipeline.inputs.at(0).onnxType, DataType::String);
}

TEST(Splitting, ASizeThatDependsOnTheDataStaysAfter) {
  const Expr scores = op("Sigmoid", {dense(input({1, 3}), 3, 6)});
  const Pipeline pipeline = expectSplit({large(scores) * 2.0F, scores}, row());
  EXPECT_EQ(pipeline.before, "");
  EXPECT_THAT(operatorsIn(pipeline.after), ElementsAre("Compress", "Mul"));
  EXPECT_THAT(pipeline.outputs.at(0).view.shape, ElementsAre(-1));
}

TEST(Splitting, AnInputMayGoStraightToTheLastPart) {
  const Expr x = input({1, 3});
  const Expr maps = dense(x, 3, 6);
  const Expr measured = castTo(op("ReduceProd", {op("Shape", {x})}), DataType::Float);
  DatumFeeds feeds = row();
  feeds["factor"] = Tensor::ofFloats({1}, {3});
  const Exprs outputs{large(maps) * op("Abs", {input({1}, "factor")}) * measured};
  const Pipeline pipeline = expectSplit(outputs, feeds);
  EXPECT_THAT(operatorsIn(pipeline.after), Contains("Abs"));
  EXPECT_THAT(operatorsIn(pipeline.after), Not(Contains("Shape")));
  EXPECT_EQ(convertedOrSplit(modelOf(outputs).graph(), {.split = true}).model.inputs.size(), 1);
}

TEST(Splitting, Float64StaysBeforeUntilItIsLearnedFrom) {
  const Expr span =
      input({1, 1}, "end", DataType::Double) - input({1, 1}, "start", DataType::Double);
  const DatumFeeds times{{"end", Tensor::ofDoubles({1, 1}, std::array{1700000003.0})},
                         {"start", Tensor::ofDoubles({1, 1}, std::array{1700000001.5})}};
  for (const bool narrows : {false, true}) {
    const Pipeline pipeline =
        expectSplit({dense(castTo(span, DataType::Float), 1, 2)}, times, {.float32 = narrows});
    EXPECT_THAT(operatorsIn(pipeline.before), Contains("Sub"));
  }
  const Expr wide = op("MatMul", {span, Tensor::ofDoubles({1, 2}, std::array{0.5, -2.0})});
  EXPECT_THAT(refusalOfSplit({wide}, {.split = true}).obstacles().back().wayOut,
              HasSubstr("--float32"));
  EXPECT_THAT(operatorsIn(expectSplit({wide}, times, {.float32 = true}).before),
              ElementsAre("Sub"));
}

TEST(Splitting, IsRefusedIfMostLearnedWorkWouldLeaveTheServer) {
  const auto around = [](const Expr& x, int64_t from, int64_t to) {
    return dense(reshaped(op("ReduceSum", {large(x)}), {1, 1}) + x, from, to);
  };
  const Expr few = around(around(dense(input({1, 3}), 3, 4), 4, 4), 4, 3);
  EXPECT_THAT(refusalOfSplit({few}, {.split = true}).obstacles().back().cause,
              HasSubstr("of its learned work"));
  EXPECT_THAT(refusalOfSplit({few}, {}).obstacles().front().wayOut, Not(HasSubstr("--split")));
  const Pipeline both =
      expectSplit({around(around(dense(input({1, 3}), 3, 4), 4, 40), 40, 1)}, row());
  EXPECT_THAT(operatorsIn(both.before), Contains("Gemm"));
  EXPECT_THAT(operatorsIn(both.after), Contains("Gemm"));
}

TEST(Splitting, LayersNeverTakeASizeThatTheSamplesHappenToShare) {
  const Expr x = input({1, 3});
  const Expr kept = op("Compress", {x, op("Less", {reshaped(x, {3}), 100.0F})});
  const Expr y = op("MatMul", {reshaped(kept, {-1, 1}), weights({1, 4})});
  EXPECT_THAT(refusalOfSplit({y}, {.split = true}).obstacles().back().cause, HasSubstr("only 0%"));
}

TEST(Splitting, AClassifierOfTextsMayFollowWhatIsNotInferred) {
  const Expr tokens =
      op("com.microsoft:Tokenizer", {input({1}, "text", DataType::String)},
         {{"mark", 0}, {"mincharnum", 1}, {"pad_value", "#"}, {"tokenexp", "[a-z]+"}});
  const Expr classified = opWithOutputs(2, "ai.onnx.ml:LinearClassifier", {countsOfTerms(tokens)},
                                        {{"classlabels_strings", Names{"a", "b"}},
                                         {"coefficients", Floats{1, 2, 3, 4, 5, 6}},
                                         {"intercepts", Floats{1, 0}}});
  const Pipeline pipeline =
      expectSplit({op("ai.onnx.ml:Normalizer", {classified[1]}, {{"norm", "L1"}})},
                  {{"text", TextTensor{{1}, {"a leak, a fire, a leak"}}}});
  EXPECT_THAT(operatorsIn(pipeline.before),
              ElementsAre("Tokenizer", "StringNormalizer", "TfIdfVectorizer"));
}

TEST(Splitting, AnEncoderBesideTheTextsMayKnowNoMadeUpCategory) {
  const Expr tokens =
      op("com.microsoft:Tokenizer", {input({1}, "text", DataType::String)},
         {{"mark", 0}, {"mincharnum", 1}, {"pad_value", "#"}, {"tokenexp", "[a-z]+"}});
  const Expr kind = op("ai.onnx.ml:OneHotEncoder", {input({1}, "kind", DataType::String)},
                       {{"cats_strings", Names{"car", "home"}}, {"zeros", 0}});
  const Expr y = dense(op("Concat", {countsOfTerms(tokens), kind}, {{"axis", 1}}), 5, 2);
  EXPECT_EQ(convertedOrSplit(modelOf({y}).graph(), {.split = true}).model.inputs.size(), 2);
}

TEST(Splitting, ATextThatIsPassedOnStaysOffTheServer) {
  const Exprs outputs{dense(input({1, 3}), 3, 2),
                      op("Identity", {input({1}, "key", DataType::String)})};
  const LayerModel model = convertedOrSplit(modelOf(outputs).graph(), {.split = true}).model;
  EXPECT_THAT(operatorsIn(model.pipeline.value_or(Pipeline{}).after), ElementsAre("Identity"));
}

TEST(Splitting, IsNamedWhereItWorksAndChangesNothingWhereItIsNotNeeded) {
  const Expr scores = dense(input({1, 3}), 3, 6);
  EXPECT_THAT(refusalOfSplit({large(scores)}, {}).obstacles().front().wayOut,
              StartsWith("pass --split"));
  EXPECT_FALSE(
      convertedOrSplit(modelOf({scores}).graph(), {.split = true}).model.pipeline.has_value());
}

TEST(Splitting, ThePartsAreStoredWithTheLayersAndCannotBeSwapped) {
  const std::filesystem::path folder = std::filesystem::path(testing::TempDir()) / "split_files";
  const Expr scores = dense(countsOfTerms(input({1, 3}, "words", DataType::String)), 3, 4);
  LayerModel model = convertedOrSplit(modelOf({large(scores)}).graph(), {.split = true}).model;
  model.name = "m";
  const ModelFiles files = writeModel(model, folder);
  EXPECT_EQ(files.before.filename(), "m.before.onnx");
  const Pipeline read = readModel(files.layers).pipeline.value_or(Pipeline{});
  EXPECT_EQ(read.after, model.pipeline.value_or(Pipeline{}).after);
  EXPECT_THAT(read.outputs.at(0).view.shape, ElementsAre(-1));
  std::ofstream(files.after) << read.before;
  EXPECT_THAT(
      [&] { readModel(files.layers); },
      testing::ThrowsMessage<Error>(HasSubstr("'m.after.onnx' comes from another conversion")));
  LayerModel plain = model;
  plain.pipeline.reset();
  writeModel(plain, folder);
  EXPECT_FALSE(std::filesystem::exists(files.after));
  std::ofstream(files.after) << "the user's own";
  EXPECT_THAT([&] { writeModel(model, folder); },
              testing::ThrowsMessage<Error>(HasSubstr("is in the way")));
  writeModel(plain, folder);
  EXPECT_TRUE(std::filesystem::exists(files.after));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace lamina::test::split_test
