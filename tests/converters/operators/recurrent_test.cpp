#include "tests/converters/harness.hpp"

namespace lamina::test::recurrent_test {
namespace {

constexpr int64_t kSteps = 4;
constexpr int64_t kInputs = 3;
constexpr int64_t kHidden = 5;

struct Kind {
  const char* type;
  int64_t gates;
  size_t states;
};

constexpr Kind kRnn{"RNN", 1, 1};
constexpr Kind kGru{"GRU", 3, 1};
constexpr Kind kLstm{"LSTM", 4, 2};

/// Every output of a node whose inputs after the weights are `rest`.
Exprs recurrent(const Kind& kind, const Expr& x, int64_t directions, const Exprs& rest,
                const Attributes& attributes) {
  Exprs inputs{x, uniform({directions, kind.gates * kHidden, kInputs}, -0.7F, 0.7F),
               uniform({directions, kind.gates * kHidden, kHidden}, -0.5F, 0.5F)};
  inputs.insert(inputs.end(), rest.begin(), rest.end());
  const Expr node = opWithOutputs(1 + kind.states, kind.type, inputs,
                                  attributes | Attributes{{"hidden_size", kHidden}});
  return kind.states == 1 ? Exprs{node, node[1]} : Exprs{node, node[1], node[2]};
}

Expr sequence(int64_t batch = 1) { return input({kSteps, batch, kInputs}); }
Expr bias(const Kind& kind, int64_t directions) {
  return uniform({directions, 2 * kind.gates * kHidden}, -0.5F, 0.5F);
}

void expectCell(const Kind& kind, const Attributes& attributes, int64_t directions = 1,
                Where where = Where::current()) {
  const Attributes direction{{"direction", directions == 1 ? "forward" : "bidirectional"}};
  expectExact(
      recurrent(kind, sequence(), directions, {bias(kind, directions)}, attributes | direction), {},
      where);
}

TEST(Recurrent, DirectionsAndStates) {
  for (const Kind& kind : {kRnn, kGru, kLstm}) {
    for (const auto& [name, directions] :
         {std::pair{"forward", 1}, {"reverse", 1}, {"bidirectional", 2}}) {
      const Attributes direction{{"direction", name}};
      expectExact(recurrent(kind, sequence(), directions, {}, direction), {.opset = 7});
      for (const int64_t batch : {1, 2}) {
        const Shape state{directions, batch, kHidden};
        Exprs given{bias(kind, directions), {}, input(state, "h"), input(state, "c")};
        Exprs stored{bias(kind, directions), {}, weights(state), weights(state)};
        for (Exprs* rest : {&given, &stored}) {
          rest->resize(2 + kind.states);
          expectExact(recurrent(kind, sequence(batch), directions, *rest, direction));
        }
      }
    }
    expectExact(recurrent(kind, sequence(), 1, {}, {}).back());
  }
}

// ONNX Runtime has no batch-first layout, so it is given the transposes that ONNX defines.
TEST(Recurrent, BatchFirst) {
  const Expr x = input({1, kSteps, kInputs});
  const Expr h = input({1, 2, kHidden}, "h");
  const Attributes both{{"direction", "bidirectional"}};
  for (const Kind& kind : {kRnn, kGru, kLstm}) {
    Exprs like =
        recurrent(kind, transposed(x, {1, 0, 2}), 2, {{}, {}, transposed(h, {1, 0, 2})}, both);
    for (size_t i = 0; i < like.size(); ++i) {
      like[i] = transposed(like[i], i == 0 ? Ints{2, 0, 1, 3} : Ints{1, 0, 2});
    }
    expectExact(recurrent(kind, x, 2, {{}, {}, h}, both | Attributes{{"layout", 1}}),
                {.like = like});
  }
}

TEST(Recurrent, ClipAndVariants) {
  for (const Kind& kind : {kRnn, kGru, kLstm}) {
    expectCell(kind, {{"clip", 0.4F}});
  }
  expectCell(kGru, {{"linear_before_reset", 1}}, 2);
  expectCell(kGru, {{"linear_before_reset", 1}, {"clip", 0.4F}});
  expectCell(kLstm, {{"input_forget", 1}});
  for (const Attributes& more : {Attributes{}, {{"clip", 0.4F}}, {{"input_forget", 1}}}) {
    const Exprs rest{
        bias(kLstm, 2), {}, {}, weights({2, 1, kHidden}), uniform({2, 3 * kHidden}, -1, 1)};
    expectExact(
        recurrent(kLstm, sequence(), 2, rest, more | Attributes{{"direction", "bidirectional"}}));
  }
}

TEST(Recurrent, Activations) {
  for (const char* name :
       {"Relu", "Sigmoid", "Softplus", "LeakyRelu", "HardSigmoid", "Elu", "Affine", "ScaledTanh"}) {
    const Attributes parameters{{"activation_alpha", Floats{0.3F}},
                                {"activation_beta", Floats{0.6F}}};
    expectCell(kRnn, parameters | Attributes{{"activations", Names{name}}});
    expectCell(kGru, parameters | Attributes{{"activations", Names{"Sigmoid", name}}});
    expectCell(kLstm, parameters | Attributes{{"activations", Names{"Sigmoid", "Tanh", name}}});
  }
  for (const char* name : {"LeakyRelu", "HardSigmoid", "Elu"}) {
    expectCell(kGru, {{"activations", Names{"Sigmoid", name}}});
  }
  expectCell(kRnn, {{"activations", Names{"Relu", "Tanh"}}}, 2);
  expectCell(kRnn,
             {{"activations", Names{"Elu", "LeakyRelu"}}, {"activation_alpha", Floats{0.3F, 0.6F}}},
             2);
  expectCell(
      kLstm,
      {{"activations", Names{"HardSigmoid", "Tanh", "Elu", "Sigmoid", "LeakyRelu", "ScaledTanh"}},
       {"activation_alpha", Floats{0.3F, 0.5F, 0.2F, 0.9F}},
       {"activation_beta", Floats{0.4F, 1.5F}}},
      2);
  expectRefused(recurrent(kRnn, sequence(), 1, {}, {{"activations", Names{"ThresholdedRelu"}}})[0],
                "'ThresholdedRelu'");
}

TEST(Recurrent, RefusesParametersThatRuntimesReadDifferently) {
  for (const char* name : {"Affine", "ScaledTanh"}) {
    expectRefused(recurrent(kGru, sequence(), 1, {}, {{"activations", Names{"Sigmoid", name}}})[0],
                  "no agreed default");
  }
  expectRefused(recurrent(kRnn, sequence(), 2, {},
                          {{"direction", "bidirectional"},
                           {"activations", Names{"Tanh", "LeakyRelu"}},
                           {"activation_alpha", Floats{0.3F, 0.6F}}})[0],
                "which parameter");
}

TEST(Recurrent, SequenceLengths) {
  for (const Kind& kind : {kRnn, kGru, kLstm}) {
    // For an empty sequence, ONNX Runtime's plain RNN reads memory that it has not written.
    for (const Ints& lengths : {Ints{kSteps}, {2}, {3, 1, kind.gates > 1 ? 0 : 2}}) {
      const int64_t batch = std::ssize(lengths);
      const Tensor stored = Tensor::ofIntegers({batch}, lengths, DataType::Int32);
      const auto with = [&](const Expr& given) {
        return recurrent(kind, sequence(batch), 2,
                         {bias(kind, 2), given, weights({2, batch, kHidden})},
                         {{"direction", "bidirectional"}});
      };
      expectExact(with(stored));
      const ModelBuilder g = modelOf(with(input({batch}, "lengths", DataType::Int32)));
      Feeds feeds = g.randomInputs();
      feeds["lengths"] = stored;
      expectExact(g.graph(), feeds);
    }
  }
}

TEST(Recurrent, LengthsFollowAnOpenBatch) {
  const Expr x = transposed(input({-1, kSteps, kInputs}), {1, 0, 2});
  const ModelBuilder g =
      modelOf(recurrent(kGru, x, 1, {{}, input({-1}, "lengths", DataType::Int32)}, {}));
  Feeds feeds = g.randomInputs();
  feeds["lengths"] = Tensor::ofIntegers({1}, Ints{3}, DataType::Int32);
  expectExact(g.graph(), feeds);
}

TEST(Recurrent, AnLstmTakesFewLayersAStep) {
  constexpr int64_t kMany = 50;
  expectExact(recurrent(kLstm, input({kMany, 1, kInputs}), 1, {bias(kLstm, 1)}, {})[1],
              {.mostLayers = 14 * kMany, .options = {.head = Head::Exact, .unroll = true}});
}

TEST(Recurrent, RefusesAnAbsurdUnrolling) {
  expectRefused(recurrent(kLstm, input({1'000'000, 1, kInputs}), 1, {}, {})[0], "limit");
}

}  // namespace
}  // namespace lamina::test::recurrent_test
