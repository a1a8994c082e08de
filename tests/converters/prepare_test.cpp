#include <fmt/format.h>
#include <gmock/gmock.h>

#include "converters/folding/simplify.hpp"
#include "tests/converters/prepared.hpp"

namespace lamina::test::prepare_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Graph withImage(const std::string& nodes, int64_t opset = 18) {
  Graph graph = modelOf(fmt::format("(float[1,4,8,8] x) => (float[] y) {{ {} }}", nodes), opset);
  graph.addInitializer("w", Tensor::ofFloats({4, 4, 3, 3}, std::vector<float>(144)));
  return graph;
}

TEST(Prepare, NamesWhatIsInvalid) {
  const std::pair<const char*, const char*> cases[] = {
      {"[sum] y = Add(x, nowhere)", "node 'sum' (Add) reads tensor 'nowhere'"},
      {"a = Add(x, y) y = Relu(a)", "cycle"},
      {"[p] y = Relu(x) [q] y = Tanh(x)", "'y' has two producers: node 'p' (Relu) and node 'q'"},
      {"x = Relu(w) y = Relu(x)", "'x' is an input"},
      {"z = Relu(x)", "output 'y' is not defined"},
      {"[c] y = Conv<strides=[0,0]>(x, w)", "node 'c' (Conv): its attribute 'strides' holds 0"},
      {"y = Conv<group=0>(x, w)", "'group' holds 0"},
      {"y = Conv<group=2>(x, w)", "has 4 channels"},
      {"y = Conv<strides=[1]>(x, w)", "should have 2 values"},
      {"y = Conv<dilations=[5,5]>(x, w)", "window of 11 does not fit"},
      {"y = Conv<kernel_shape=[2,2]>(x, w)", "do not hold the kernel"},
      {"y = Conv(x, w, w)", "not one value for each of 4 channels"},
      {"y = Conv(x)", "input size 1"},
      {"y = MaxPool(x)", "kernel_shape"},
      {"y = Relu<slope=1>(x)", "slope"},
      {"y = Gelu(x)", "opset 18 has no such operator"},
      {"y = Add(x, w)", "Incompatible dimensions"},
      {"y = MatMul(x, w)", "cannot multiply shapes [1,4,8,8] and [4,4,3,3]"},
      {"y = Transpose<perm=[1,0]>(x)", "perm [1,0]"},
      {"y = LayerNormalization<axis=-9>(x, x)", "no axis -9"},
      {"y = DepthToSpace<blocksize=4294967296>(x)", "'blocksize'"},
      {"y, z = Split<num_outputs=0>(x)", "'num_outputs'"},
      {"s = Shape(x) y = Add(x, s)", "inconsistent type"},
      {"s = Shape(w) y = Reshape(x, s)", "cannot reshape [1,4,8,8] to [4,4,3,3]"},
      {"n = Size(x) z = Sub(n, n) y = Range(z, n, z)", "never reach"},
      {"s = Shape(x) y = Gather(s, s)", "index 4 is outside"},
      {"s = Shape(x) z = Sub(s, s) y = Div(s, z)", "divides an integer by zero"},
      {"p = Constant<value_ints=[0,0,0,-9,0,0,0,0]>() y = Pad(x, p)", "negative size -1"},
      {"s = Constant<value_ints=[68719476736,4,8,8]>() y = ConstantOfShape(s)", "limit"},
      {"s = Constant<value_ints=[65536,65536]>() y = ConstantOfShape(s)", "limit for one is 1 GiB"},
      {R"(s = Constant<value_floats=[1.0,1.0,1e6,1e6]>() y = Resize(x, "", s))", "limit"},
  };
  for (const auto& [nodes, cause] : cases) {
    EXPECT_THAT(errorOf(withImage(nodes)), HasSubstr(cause)) << nodes;
  }
}

TEST(Prepare, NeedsAKnownOpsetAndAnOutput) {
  EXPECT_THAT(errorOf(withImage("y = Relu(x)", 0)), HasSubstr("no opset"));
  EXPECT_THAT(errorOf(withImage("y = Relu(x)", 5)), HasSubstr("states opset 5"));
  EXPECT_THAT(errorOf(withImage("y = Relu(x)", 999)), HasSubstr("states opset 999"));
  EXPECT_THAT(errorOf(modelOf("(float[1] x) => () { y = Relu(x) }")), HasSubstr("no outputs"));
}

TEST(Prepare, RejectsABiasOfTheWrongLength) {
  Graph model = withImage("y = Conv(x, w, b)");
  for (const int64_t length : {3, 6}) {
    model.addInitializer("b", Tensor::ofFloats({length}, std::vector<float>(length)));
    EXPECT_THAT(errorOf(model), HasSubstr("not one value for each of 4 channels"));
  }
}

TEST(Prepare, SortsAndKeepsTheOrderOtherwise) {
  const Graph graph = withImage("a = Relu(x) b = Tanh(x) y = Sum(b, a, c) c = Neg(d) d = Abs(x)");
  EXPECT_THAT(opsOf(prepare(graph, {}).graph), ElementsAre("Relu", "Tanh", "Abs", "Neg", "Sum"));
}

TEST(Prepare, CutsAtTheOutputsAskedFor) {
  const Graph model = modelOf(R"((float[1,2] x, float[1,n] late, float[2] w) => (float[] y)
      <float[2] w = {1, 2}> { [head] logits = Add(x, w) y = Conv(logits, late) })");
  const Graph cut = prepare(model, {.outputs = {"logits", "logits"}}).graph;
  EXPECT_THAT(opsOf(cut), ElementsAre("Add"));
  EXPECT_THAT(cut.inputs(), ElementsAre(testing::Field(&ValueInfo::name, "x")));
  ASSERT_EQ(cut.outputs().size(), 1);
  EXPECT_EQ(cut.outputs()[0].type.shape, (Shape{1, 2}));
  EXPECT_THAT(errorOf(model, {.outputs = {"Logit5"}}), HasSubstr("did you mean 'logits'?"));
  EXPECT_THAT(errorOf(model, {.outputs = {"head"}}), HasSubstr("a node, which gives 'logits'"));
}

TEST(InputShapes, SetASymbolicBatchOnAnyAxisToOne) {
  const Graph graph = prepare(modelOf(R"((float[unk_1,3] a, float[2,unk_1,3] b, float[2,Batch,3] c,
      float[?,3] d) => (float[] y) { y = Sum(a, b, c, d) })"),
                              {})
                          .graph;
  EXPECT_EQ(shapeOf(graph, "y"), (Shape{2, 1, 3}));
}

TEST(InputShapes, AskForAllOtherOpenSizesAtOnce) {
  const Graph model = modelOf(R"((float[None,3,None,None] a, float[N,3,height,?] b,
      float[seq,1,1,1] c) => (float[] y) { y = Sum(a, b, c) })");
  EXPECT_THAT(errorOf(model),
              HasSubstr("'a' [?,3,?,?], 'b' [N,3,height,?], 'c' [seq,1,1,1], as in: "
                        "--shape a=1,3,224,224 --shape b=1,3,224,224 --shape c=1,1,1,1"));
}

TEST(InputShapes, AreCheckedAndSharedBySymbol) {
  const Graph model = modelOf("(float[N,3,n] a, float[N,1,n] b) => (float[] y) { y = Add(a, b) }");
  EXPECT_EQ(shapeOf(prepare(model, {.shapes = {{"a", {1, 3, 5}}}}).graph, "b"), (Shape{1, 1, 5}));
  EXPECT_THAT(errorOf(model, {.shapes = {{"c", {1}}}}), HasSubstr("its inputs are 'a', 'b'"));
  EXPECT_THAT(errorOf(model, {.shapes = {{"a", {3, 5}}}}), HasSubstr("has 3 axes"));
  EXPECT_THAT(errorOf(model, {.shapes = {{"a", {1, 4, 5}}}}), HasSubstr("fixes axis 1"));
  EXPECT_THAT(errorOf(model, {.shapes = {{"a", {1, 3, 0}}}}), HasSubstr("1 or more"));
}

TEST(Sweep, TrustsDeclarationsOnlyForUnknownOperators) {
  const Graph graph = prepare(modelOf(R"((float[1,3] x) => (float[7] y, float[1,9] z, float[n] v)
      <float[5] a, float[1,4] b> {
        a = Relu(x) b = local.Odd(a) y = Relu(b) c = local.Odd(a) z = Relu(c) v = NonZero(x)
      })"),
                              {})
                          .graph;
  EXPECT_EQ(shapeOf(graph, "a"), (Shape{1, 3}));
  EXPECT_EQ(shapeOf(graph, "y"), (Shape{1, 4}));
  EXPECT_EQ(shapeOf(graph, "v"), (Shape{2, -1}));
  EXPECT_EQ(graph.typeOf("c"), nullptr);
  EXPECT_FALSE(graph.typeOf("z")->shape);
}

TEST(Sweep, CanKeepEveryNodeAndCollectFailures) {
  Graph graph = modelOf(R"((float[N,4] x, float[3] v) => (float[] y, float[] z) {
      [bad] y = Add(x, v) s = Constant<value_ints=[0,2,2]>() z = Reshape(x, s) })");
  EXPECT_THAT(inferTypes(graph, OnFailure::KeepGoing),
              ElementsAre(testing::Field(&SweepFailure::node, "bad")));
  EXPECT_THAT(opsOf(graph), ElementsAre("Add", "Constant", "Reshape"));
  EXPECT_EQ(shapeOf(graph, "z"), (Shape{-1, 2, 2}));
  EXPECT_EQ(graph.typeOf("z")->symbols.at(0), "N");
}

Graph branching(const std::string& condition) {
  return modelOf(fmt::format(R"((float[1,2] x) => (float[] y) <int64 two = {{2}}> {{
      {}
      t = If<then_branch = a() => (float[] r) {{
               k = Constant<value_float=3.0>()
               m = Mul(x, k)
               r = If<then_branch = c() => (float[] p) {{ p = Tanh(m) }},
                      else_branch = d() => (float[] q) {{ q = Neg(m) }}>(yes) }},
             else_branch = b() => (float[9] e) {{ e = Abs(x) }}>(yes)
      y = Relu(t) }})",
                             condition));
}

TEST(Sweep, ReplacesAnIfOnAConstantByItsBranch) {
  const Graph model = branching("n = Size(x) yes = Equal(n, two)");
  const Graph graph = prepare(model, {}).graph;
  EXPECT_THAT(opsOf(graph), ElementsAre("Mul", "Tanh", "Relu"));
  EXPECT_EQ(RuntimeSession(graph, {"y"}).run(feedsFor(model))[0].floats(),
            RuntimeSession(model, {"y"}).run(feedsFor(model))[0].floats());
  EXPECT_THAT(opsOf(prepare(branching("n = Size(x) yes = Less(n, two)"), {}).graph),
              ElementsAre("Abs", "Relu"));
}

TEST(Sweep, InfersThroughAnIfOnTheData) {
  Graph graph = branching("n = ReduceSum(x) yes = Cast<to=9>(n)");
  inferTypes(graph);
  EXPECT_THAT(opsOf(graph), testing::Contains("If"));
  EXPECT_EQ(shapeOf(graph, "y"), (Shape{1, 2}));
}

constexpr const char* kLocal = R"(<domain: "local", opset_import: ["": 17, "local": 1]>)";

TEST(Functions, AreInlinedWithTheirAttributes) {
  const Graph model = modelOf(fmt::format(R"((float[1,2] x) => (float[] y) {{
        [first] t = local.Outer<slope=0.25>(x) y = local.Outer(t) }}
      {0} Outer<slope>(a) => (b) {{ t = local.Inner<gain: float = @slope>(a) b = Neg(t) }}
      {0} Inner<gain: float = 0.5>(a) => (b) {{ b = LeakyRelu<alpha: float = @gain>(a) }})",
                                          kLocal));
  const Graph graph = prepare(model, {}).graph;
  ASSERT_THAT(opsOf(graph), ElementsAre("LeakyRelu", "Neg", "LeakyRelu", "Neg"));
  EXPECT_THAT(graph.nodes()[0]->origins, ElementsAre("first"));
  const Feeds feeds{{"x", Tensor::ofFloats({1, 2}, {8, -8})}};
  EXPECT_THAT(RuntimeSession(graph, {"y"}).run(feeds)[0].floats(), ElementsAre(4, -2));
  EXPECT_THAT(RuntimeSession(model, {"y"}).run(feeds)[0].floats(), ElementsAre(4, -2));
}

TEST(Functions, MayNotRecurseOrExplode) {
  const std::string call = "(float[1] x) => (float[] y) { [call] y = local.F0(x) }";
  EXPECT_THAT(errorOf(modelOf(call + kLocal + "F0(a) => (b) { b = local.F0(a) }")),
              AllOf(HasSubstr("node 'call'"), HasSubstr("calls itself")));
  std::string doubling = call;
  for (int i = 0; i < 40; ++i) {
    doubling += fmt::format("{0} F{1}(a) => (b) {{ t = local.F{2}(a) b = local.F{2}(t) }}", kLocal,
                            i, i + 1);
  }
  EXPECT_THAT(errorOf(modelOf(doubling)), HasSubstr("expand to more than"));
}

TEST(Functions, MustMeanTheSameInTheModelsOpset) {
  const std::string text = fmt::format(
      "(float[1,2] x) => (float[] y) {{ y = local.F(x) }} {} F(a) => (b) {{ b = Softmax(a) }}",
      kLocal);
  EXPECT_EQ(errorOf(modelOf(text, 13)), "");
  EXPECT_THAT(errorOf(modelOf(text, 11)), HasSubstr("Softmax of opset 17"));
}

}  // namespace
}  // namespace lamina::test::prepare_test
