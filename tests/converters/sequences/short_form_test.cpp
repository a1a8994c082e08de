#include <gmock/gmock.h>

#include <limits>

#include "converters/convert.hpp"
#include "layers/executor.hpp"
#include "tests/converters/sequences/models.hpp"

namespace lamina::test::sequences::short_form_test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

Expr series(int64_t width = 3) { return input({1, kTokens, width}); }
Expr mask() { return input({1, kTokens}, "mask", DataType::Int64); }
Expr count() { return input({1}, "count", DataType::Int32); }

Heads hiding(const Expr& visible, float hidden) {
  const Expr added = (1.0F - cast(reshaped(visible, {1, 1, 1, kTokens}), DataType::Float)) * hidden;
  return {.mask = [=](const Expr& scores) { return scores + added; }};
}

/// Exact for each length, if it has one.
LayerModel expectLayers(const Expr& output, const std::string& layers, int64_t opset = 17,
                        Where where = Where::current()) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "");
  const ModelBuilder g = modelOf({output}, opset);
  LayerModel model = expectExact(g.graph(), feedsOf(g, kTokens), {.layers = layers});
  EXPECT_EQ(model.type, ModelType::Rnn);
  if (std::ranges::any_of(model.inputs,
                          [](const Binding& own) { return own.length.has_value(); })) {
    for (const int64_t length : {1, 2, 6}) {
      expectExact(g.graph(), feedsOf(g, length));
    }
  }
  return model;
}

void expectUnrolled(const Expr& output, const std::string& cause, Where where = Where::current()) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), cause);
  const ModelBuilder g = modelOf({output});
  EXPECT_EQ(expectExact(g.graph(), feedsOf(g, 4)).type, ModelType::Cnn);
  EXPECT_THAT(convertGraph(g.graph(), {}).notes.advice, Contains(HasSubstr(cause)));
}

int64_t trainableWeightsOf(const LayerModel& model) {
  int64_t count = 0;
  for (const Layer& layer : model.layers) {
    count += layer.trainable ? parameterCount(layer) : 0;
  }
  return count;
}

TEST(ShortForm, ARecurrentModelTakesThreeLayersForAnyLength) {
  for (const char* type : {"LSTM", "GRU", "RNN"}) {
    const Recurred cell = recur(series(), 3, {type});
    expectLayers(linear(token(cell.states, -1), 4, 2), "input recurrent:tanh output");
    expectLayers(linear(cell.last, 4, 2), "input recurrent:tanh output");
  }
  for (const int64_t tokens : {2, 100'000}) {
    const Expr y = linear(recur(input({1, tokens, 3}), 3).last, 4, 2);
    const LayerModel model = convertGraph(modelOf({y}).graph(), {}).model;
    EXPECT_EQ(summaryOf(model), "input recurrent:tanh output");
    EXPECT_EQ(trainableWeightsOf(model), 16 * (3 + 4 + 1) + 2 * (4 + 1));
  }
}

TEST(ShortForm, StacksAndDirections) {
  const Cell both{.direction = "bidirectional"};
  const Recurred upper = recur(recur(series(), 3, both).states, 8, both);
  const std::string cells = "input recurrent:tanh recurrent:tanh recurrent:tanh recurrent:tanh";
  expectLayers(op("Softmax", {linear(upper.last, 8, 3)}), cells + " output:softmax");
  expectLayers(linear(token(upper.states, -1), 8, 3), cells + " recurrent output");
  expectLayers(linear(meanToken(upper.states), 8, 3), cells + " recurrent output");
  expectLayers(token(recur(series(), 3, {.direction = "reverse"}).states, 2), "");
  expectLayers(recur(series(), 3, {.type = "RNN", .more = {{"activations", Names{"Relu"}}}}).last,
               "input recurrent:relu output");
}

/// The states of an LSTM that is spelled step by step, in the order of its inputs.
Exprs spelledLstm(const Exprs& inputs, int64_t width, bool reversed,
                  size_t changedStep = SIZE_MAX) {
  const Expr ofInput = weights({16, width});
  const Expr bias = weights({16});
  Expr ofState = uniform({4, 16}, -0.5F, 0.5F);
  Expr hidden = Tensor::ofFloats({1, 4}, Floats(4));
  Expr cell = hidden;
  Exprs states(inputs.size());
  for (size_t step = 0; step < inputs.size(); ++step) {
    const size_t at = reversed ? inputs.size() - 1 - step : step;
    ofState = step == changedStep ? weights({4, 16}) : ofState;
    const Expr sum =
        op("Gemm", {inputs[at], ofInput, bias}, {{"transB", 1}}) + op("MatMul", {hidden, ofState});
    const Expr gates = opWithOutputs(4, "Split", {sum}, {{"axis", 1}});
    cell = op("Sigmoid", {gates[1]}) * cell + op("Sigmoid", {gates}) * op("Tanh", {gates[2]});
    states[at] = hidden = op("Sigmoid", {gates[3]}) * op("Tanh", {cell});
  }
  return states;
}

TEST(ShortForm, StepsThatAreSpelledOutAreRolledUp) {
  const Expr x = series();
  const Expr projected = linear(x, 3, 4);
  const Expr ofState = uniform({4, 4}, -0.5F, 0.5F);
  Exprs tokens;
  Expr plain = op("Tanh", {token(projected, 0)});
  for (int64_t i = 0; i < kTokens; ++i) {
    tokens.push_back(token(x, i));
    plain = i == 0 ? plain : op("Tanh", {op("MatMul", {plain, ofState}) + token(projected, i)});
  }
  expectLayers(plain, "input recurrent:tanh output");
  expectLayers(spelledLstm(spelledLstm(tokens, 3, false), 4, true).front(),
               "input recurrent:tanh recurrent:tanh output");
  const Expr all = op("Concat", spelledLstm(tokens, 3, false), {{"axis", 0}});
  expectLayers(meanToken(reshaped(all, {1, kTokens, 4})), "input recurrent:tanh recurrent output");

  EXPECT_EQ(expectExact(spelledLstm(tokens, 3, false, 4).back()).type, ModelType::Cnn);
  std::swap(tokens[2], tokens[3]);
  EXPECT_EQ(expectExact(spelledLstm(tokens, 3, false).back()).type, ModelType::Cnn);
}

TEST(ShortForm, ScalingRoundsNoMoreThanInOnnx) {
  const Expr scaled = (series() - Floats{1e6F, -3, 0.5F}) / Floats{0.3F, 70, 1};
  const LayerModel model = expectExact(linear(recur(scaled, 3).last, 4, 1),
                                       {.layers = "input fc recurrent:tanh output",
                                        .data = {1000000.125F, 40, 1, 999999.75F, -90, 0}});
  EXPECT_FALSE(model.layers[1].trainable);
}

TEST(ShortForm, TheTokensMayBeOnAnyAxis) {
  const LayerModel model =
      expectLayers(recur(transposed(input({1, kTokens, kTokens}), {0, 2, 1}), kTokens).last, "");
  EXPECT_THAT(model.inputs[0].view.order, ElementsAre(1, 0));
  expectLayers(recur(reshaped(input({1, 3 * kTokens}), {1, kTokens, 3}), 3).last,
               "input recurrent:tanh output");
}

TEST(ShortForm, ConvolutionsAreDelayLines) {
  const auto after = [](const Attributes& attributes, const Cell& cell = {}) {
    return recur(op("Relu", {convolved(series(), {5, 3, 3}, attributes)}), 5, cell).last;
  };
  expectLayers(after({{"pads", Ints{1, 1}}}),
               "input recurrent recurrent fc:relu recurrent:tanh output");
  expectLayers(after({{"pads", Ints{2, 0}}}), "input recurrent fc:relu recurrent:tanh output");
  expectLayers(after({{"pads", Ints{2, 2}}, {"dilations", Ints{2}}}), "");
  for (const char* type : {"LSTM", "GRU"}) {
    expectLayers(after({}, {type, "bidirectional"}), "");
  }
  expectLayers(recur(convolved(series(4), {6, 2, 2}, {{"group", 2}}), 6).last, "");
  expectUnrolled(after({{"strides", Ints{2}}}), "it has a stride");
}

TEST(ShortForm, EveryRowOfATableIsFoundExactly) {
  for (const int64_t rows : {2, 64, 65, 2048, 2049, 2500}) {
    const Expr table = weights({rows, 2});
    const Expr embedded = op("Gather", {table, input({1, 2}, "ids", DataType::Int64)});
    const Graph graph = modelOf({recur(embedded, 2).last}).graph();
    const LayerModel model = convertGraph(graph, {}).model;

    ASSERT_EQ(model.type, ModelType::Rnn);
    EXPECT_THAT(model.inputs[0].range, ElementsAre(WholeRange{0, rows - 1}));
    const auto holdsTable = std::ranges::find_if(model.layers, &Layer::trainable);
    std::vector<Sample> samples;
    samples.reserve(rows);
    for (int64_t id = 0; id < rows; ++id) {
      samples.push_back({{static_cast<float>(id), static_cast<float>(rows - 1 - id)}});
    }
    int64_t right = 0;
    execute(model, samples, {.observer = [&](LayerId layer, size_t id, auto values) {
              if (layer == holdsTable->sources[0]) {
                Floats wanted(2 * rows);
                wanted[id] = wanted[2 * rows - 1 - id] = 1;
                right += std::ranges::equal(values, wanted) ? 1 : 0;
              }
            }});
    EXPECT_EQ(right, rows);
  }
}

TEST(ShortForm, AnEncoderBlockTakesSevenLayersAndTrainsJustItsWeights) {
  const auto feedForward = [](const Expr& x) {
    return linear(op("Relu", {linear(x, 6, 9)}), 9, 6);
  };
  const Expr x = linear(series(), 3, 6) + weights({kTokens, 6});
  const std::string front = "input fc recurrent fc:relu fc residual ";
  const Expr attended = layerNorm(x + attention(x, 6), 6);
  const LayerModel last = expectLayers(
      linear(meanToken(layerNorm(attended + feedForward(attended), 6)), 6, 2),
      front + "mhattention residual layernorm fc:relu fc residual layernorm recurrent output");
  const Expr sum = x + attention(layerNorm(x, 6), 6);
  const LayerModel first = expectLayers(
      linear(token(sum + feedForward(layerNorm(sum, 6)), 0), 6, 2),
      front + "layernorm mhattention residual layernorm fc:relu fc residual recurrent output");
  constexpr int kLearned = 4 * 6 + int{kTokens} * 6 + 4 * 7 * 6 + 2 * 12 + 7 * 9 + 10 * 6 + 7 * 2;
  EXPECT_EQ(trainableWeightsOf(last), kLearned);
  EXPECT_EQ(trainableWeightsOf(first), kLearned);
}

TEST(ShortForm, HeadsNeedNotDivideTheWidth) {
  for (const Heads& heads : {Heads{1, 5}, Heads{2, 1}, Heads{3, 4}}) {
    const Expr x = series(5);
    expectLayers(meanToken(x + attention(x, 5, heads)), "");
  }
}

TEST(ShortForm, ANormMayBeSpelledOrFollowThePick) {
  const Expr x = recur(series(), 3).states;
  const auto mean = [](const Expr& y) { return op("ReduceMean", {y}, {{"axes", Ints{-1}}}); };
  const Expr centred = x - mean(x);
  const Expr spelled = centred / op("Sqrt", {mean(op("Pow", {centred, 2.0F})) + 1e-5F});
  const std::string layers = "input recurrent:tanh layernorm recurrent output";
  for (const Expr& vector :
       {token(spelled * weights({4}) + weights({4}), -1), layerNorm(token(x, -1), 4)}) {
    EXPECT_TRUE(expectLayers(linear(vector, 4, 2), layers).layers[2].trainable);
  }
  expectLayers(layerNorm(linear(meanToken(x), 4, 5), 5), "");
}

TEST(ShortForm, ACountIsTheRowsLength) {
  const Expr n = count();
  const Cell both{.direction = "bidirectional", .length = n};
  const LayerModel model = expectLayers(linear(recur(series(), 3, both).last, 8, 2),
                                        "input recurrent:tanh recurrent:tanh output");
  EXPECT_EQ(model.inputs[1].length, Binding::Length::Count);
  const Expr lastToken = op(
      "Gather", {recur(series(), 3).states, cast(n, DataType::Int64) - integer(1)}, {{"axis", 1}});
  expectLayers(lastToken, "input recurrent:tanh output");

  expectUnrolled(token(recur(series(), 3, both).states, -1), "a token that may be padding");
  expectUnrolled(recur(recur(series(), 3, {.direction = "reverse"}).states, 4, {.length = n}).last,
                 "the tokens that pad a row");
  expectUnrolled(recur(convolved(series(), {3, 3, 3}, {{"pads", Ints{1, 1}}}), 3, both).last,
                 "the tokens that pad a row");
}

TEST(ShortForm, AMaskIsTheRowsLengthHoweverItIsSpelled) {
  const Expr x = layerNorm(series(6), 6);
  const Expr m = mask();
  const Expr isPadding = op("Equal", {reshaped(m, {1, 1, 1, kTokens}), integer(0)});
  const Heads filled{
      .mask = [&](const Expr& scores) { return op("Where", {isPadding, kMinusInfinity, scores}); }};
  for (const Heads& heads : {filled, hiding(m, -3.4e38F), hiding(m, -1e4F)}) {
    const LayerModel model = expectLayers(token(attention(x, 6, heads), 0),
                                          "input layernorm mhattention recurrent output");
    EXPECT_THAT(model.inputs, Contains(testing::Field(&Binding::length, Binding::Length::Ones)));
  }

  const Expr weight = reshaped(cast(m, DataType::Float), {1, kTokens, 1});
  const auto total = [](const Expr& y) { return op("ReduceSum", {y, Ints{1}}, {{"keepdims", 0}}); };
  expectLayers(total(attention(x, 6, filled) * weight) / op("Clip", {total(weight), 1e-9F}),
               "input layernorm mhattention mhattention recurrent output");

  expectUnrolled(meanToken(attention(x, 6, filled)), "the tokens that pad a row");
  expectUnrolled(token(attention(attention(x, 6), 6, filled), 0), "the tokens that pad a row");
  expectUnrolled(token(attention(x, 6, hiding(m, -20)), 0), "its mask of -20 does not hide");
  expectUnrolled(token(attention(series(6), 6, hiding(m, -1e9F)), 0), "does not hide");
}

TEST(ShortForm, ReadsNoTableOfWordsWhileItLooksForTheMask) {
  struct Unreadable final : ByteSource {
    int64_t size() const override { return int64_t{1} << 30; }
    void read(int64_t /*offset*/, std::span<std::byte> /*out*/) const override { ADD_FAILURE(); }
  };
  const Expr words =
      op("Gather", {weights({2000, 6}), input({1, kTokens}, "ids", DataType::Int64)});
  Graph graph =
      modelOf({token(attention(layerNorm(words, 6), 6, hiding(mask(), -3e38F)), 0)}).graph();
  const std::string table = graph.readers("ids").front()->inputs.front();
  graph.addInitializer(table, {DataType::Float, {2000, 6}, std::make_shared<Unreadable>()});
  EXPECT_EQ(convertGraph(graph, {}).model.type, ModelType::Rnn);
}

TEST(ShortForm, TheNoteNamesTheNodeThatDoesNotFit) {
  expectUnrolled(
      recur(series(), 3, {.type = "GRU", .more = {{"linear_before_reset", 1}}}, "gru").last,
      "node 'gru' rules out the short form");
  const Expr states = recur(series(), 3).states;
  expectUnrolled(linear(states, 4, 1), "an output for each token");
  expectUnrolled(op("Abs", {token(states, -1)}, {}, "size"), "node 'size'");
  expectUnrolled(linear(reshaped(states, {1, 4 * kTokens}), 4 * kTokens, 1), "all tokens together");
  const Graph rounding = modelOf({recur(series() + 12582912.0F - 12582912.0F, 3).last}).graph();
  EXPECT_THAT(convertGraph(rounding, {}).notes.advice, Contains(HasSubstr("a jump follows")));
  Floats causal(kTokens * kTokens);
  causal[1] = -3e38F;
  const Heads heads{.mask = [&](const Expr& scores) {
    return scores + Tensor::ofFloats({kTokens, kTokens}, causal);
  }};
  expectUnrolled(meanToken(attention(series(6), 6, heads)), "more than hide the padding");
}

TEST(ShortForm, NeedsItsAssumptions) {
  const Graph recurrent = modelOf({recur(series(), 3).last}).graph();
  const Graph attending = modelOf({meanToken(attention(series(6), 6))}).graph();
  const auto typeOf = [](const Graph& graph, const std::string& refuted) {
    return convertGraph(graph, {.server = {.differences = {{refuted, "other"}}}}).model.type;
  };
  EXPECT_EQ(typeOf(recurrent, "recurrent-layers"), ModelType::Cnn);
  EXPECT_EQ(typeOf(recurrent, "attention-layers"), ModelType::Rnn);
  EXPECT_EQ(typeOf(attending, "attention-layers"), ModelType::Cnn);
  EXPECT_EQ(convertGraph(recurrent, {.unroll = true}).model.type, ModelType::Cnn);
  EXPECT_THAT(assumptionsOf(convertGraph(attending, {}).model),
              ElementsAre("attention-layers", "recurrent-layers"));
}

TEST(ShortForm, WeightsThatTwoNodesReadAreTrainedApart) {
  const Expr shared = weights({3, 3});
  const Expr y =
      recur(op("MatMul", {op("Tanh", {op("MatMul", {series(), shared})}), shared}), 3).last;
  EXPECT_EQ(trainableWeightsOf(expectLayers(y, "")), 2 * 9 + 16 * (3 + 4 + 1));
  EXPECT_THAT(convertGraph(modelOf({y}).graph(), {}).notes.training,
              Contains(HasSubstr("training unties")));
}

}  // namespace
}  // namespace lamina::test::sequences::short_form_test
