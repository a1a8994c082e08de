#include <fmt/format.h>
#include <gmock/gmock.h>

#include "converters/convert.hpp"
#include "converters/folding/simplify.hpp"
#include "tests/converters/harness.hpp"
#include "tests/support/text_model.hpp"

namespace lamina::test::control_test {
namespace {

using testing::HasSubstr;

/// A model of x [batch, 4, 3] to y.
Graph modelWith(const std::string& nodes, int64_t opset = 17, const std::string& batch = "N") {
  return modelOf(fmt::format(R"((float[{},4,3] x) => (float[] y)
      <int64 zero = {{0}}, int64 one = {{1}}, int64 four = {{4}}, int64 last = {{-1}},
       int64 endless = {{9223372036854775807}}, bool yes = {{1}}, bool no = {{0}},
       int64[2] sizes = {{1, 3}}, float half = {{0.5}},
       float[3,3] w = {{0.1, -0.7, 0.3, 0.9, 0.2, -0.4, -0.6, 0.5, 0.8}}> {{ {} }})",
                             batch, nodes),
                 opset);
}

/// With an open batch, and with one of two that must be recognised.
void expectBatched(const std::string& nodes, int64_t opset = 17) {
  SCOPED_TRACE(nodes);
  for (const char* batch : {"N", "2"}) {
    const Graph model = modelWith(nodes, opset, batch);
    EXPECT_EQ(expectExact(model, feedsFor(model)).inputs.at(0).view.shape, (Shape{1, 4, 3}));
  }
}

void expectForBothSigns(const std::string& nodes) {
  SCOPED_TRACE(nodes);
  const Graph model = modelWith(nodes, 17, "1");
  for (const float level : {-2.0F, 2.0F}) {
    Floats x = feedsFor(model).at("x").floats();
    std::ranges::transform(x, x.begin(), [&](float v) { return v + level; });
    expectExact(model, {{"x", Tensor::ofFloats({1, 4, 3}, x)}});
  }
}

Obstacle onlyObstacle(const Graph& model) {
  const auto refused = refusalOf(model);
  const auto all = refused ? refused->obstacles() : std::vector<Obstacle>{};
  EXPECT_EQ(all.size(), 1);
  return all.at(0);
}

Obstacle onlyObstacle(const std::string& nodes) { return onlyObstacle(modelWith(nodes, 17, "1")); }

constexpr const char* kPositive = "m = ReduceSum<keepdims=0>(x) c = Greater(m, half) ";

/// A recurrent cell over axis 1, whose body computes `again`; `t` counts as the step does.
std::string cell(const std::string& controls, const std::string& again) {
  return fmt::format(R"(h0 = Gather<axis=1>(x, zero)
      [loop] tn, hn, all = Loop<body = b(int64 i, bool go, int64 t, float[] h) =>
                                        (bool again, int64 t2, float[] h2, float[] out) {{
        xi = Gather<axis=1>(x, i) xt = Gather<axis=1>(x, t) p = MatMul(h, w) s = Sum(p, xi, xt)
        h2 = Tanh(s) out = Identity(h2) t2 = Add(t, one) {} }}>({}, zero, h0)
      both = Add(all, hn) y = Transpose<perm=[1,0,2]>(both))",
                     again, controls);
}

TEST(Loop, IsUnrolledWhileItsCounterAndConditionFold) {
  for (const int64_t opset : {11, 13, 21}) {
    expectBatched(cell("four, yes", "again = Identity(go)"), opset);
    expectBatched(cell("endless, yes", "again = Less(t2, four)"), opset);
  }
  expectBatched(cell("\"\", yes", "again = Less(t2, four)"));
  expectBatched(cell("four, \"\"", "again = Identity(yes)"));
  expectBatched(cell("four, \"\"", "again = Less(t, one)"));
  expectBatched("shape = Shape(x) n = Gather(shape, one) " +
                cell("n, yes", "again = Identity(go)"));
}

TEST(Loop, MayNestAndNeverRun) {
  expectBatched(R"(y = Loop<body = a(int64 i, bool go, float[] u) => (bool more, float[] u2) {
      more = Identity(go)
      u2 = Loop<body = b(int64 j, bool on, float[] v) => (bool still, float[] v2) {
        still = Identity(on) p = MatMul(v, w) v2 = Add(p, u) }>(i, yes, u) }>(four, yes, x))");
}

TEST(Loop, OfConstantsIsUnrolledToo) {
  expectBatched(R"(e, all = Loop<body = b(int64 i, bool go, float[] m) =>
                                         (bool more, float[] m2, float[] row) {
      more = Identity(go) m2 = Mul(m, half) row = Gather(m2, one) }>(four, yes, w)
      p = MatMul(x, e) y = Add(p, all))");
}

TEST(Loop, FillsASequence) {
  expectBatched(R"(none = SequenceEmpty()
      rows = Loop<body = b(int64 i, bool go, seq(float[]) s) => (bool more, seq(float[]) s2) {
        more = Identity(go) xi = Gather<axis=1>(x, i) r = Tanh(xi) s2 = SequenceInsert(s, r)
      }>(four, yes, none)
      y = ConcatFromSequence<axis=1, new_axis=1>(rows))");
}

TEST(Loop, IsRefusedIfTheDataDecidesItsLength) {
  const Obstacle breaks =
      onlyObstacle(cell("four, yes", "top = ReduceMax<keepdims=0>(h2) again = Less(top, half)"));
  EXPECT_EQ(breaks.node, "loop");
  EXPECT_THAT(breaks.cause, HasSubstr("after step 1 depends on the data"));
  EXPECT_THAT(breaks.wayOut, HasSubstr("--outputs h0"));
  EXPECT_THAT(onlyObstacle(kPositive + cell("four, c", "again = Identity(go)")).cause,
              HasSubstr("whether it runs"));
  EXPECT_THAT(onlyObstacle(std::string(kPositive) + "n = Cast<to=7>(c) " +
                           cell("n, yes", "again = Identity(go)"))
                  .cause,
              HasSubstr("number of steps depends"));
}

TEST(Loop, IsRefusedAtOnceIfItNeverEnds) {
  EXPECT_THAT(onlyObstacle(cell("endless, yes", "again = Identity(go)")).cause, HasSubstr("limit"));
}

TEST(Loop, ReportsAnObstacleInItsBodyOnce) {
  EXPECT_EQ(onlyObstacle(R"(y = Loop<body = b(int64 i, bool go, float[] u) => (bool g, float[] v) {
      g = Identity(go) [noise] r = RandomUniformLike(u) v = Add(u, r) }>(four, yes, x))")
                .node,
            "noise");
}

TEST(StandardBody, MayLeaveOutAnOptionalResult) {
  expectBatched(R"(t = Tanh(x) n = Neg(t) labels = ArgMax<axis=1, keepdims=0>(n)
      y = SoftmaxCrossEntropyLoss<reduction="none">(x, labels))");
}

TEST(Scan, RunsAlongAnyAxisInEitherDirection) {
  for (const char* settings :
       {"", ", scan_input_directions=[1,0]", ", scan_output_directions=[1]"}) {
    expectBatched(fmt::format(R"(h0 = Gather<axis=1>(x, zero) z = Transpose<perm=[0,2,1]>(x)
        hn, y = Scan<num_scan_inputs=2, scan_input_axes=[1,-1], scan_output_axes=[-1] {},
          body = b(float[] h, float[] a, float[] c) => (float[] h2, float[] out) {{
            p = MatMul(h, w) q = Mul(a, c) h2 = Add(p, q) out = Tanh(h2) }}>(h0, x, z))",
                              settings));
  }
}

TEST(Scan, OfOpset8HasAnAxisOfRuns) {
  const Graph model = modelOf(R"((float[2,3] h0, float[2,4,3] x) => (float[] hn, float[] y) {
      hn, y = Scan<num_scan_inputs=1, directions=[1],
        body = b(float[3] h, float[3] a) => (float[3] h2, float[3] out) {
          h2 = Add(h, a) out = Tanh(h2) }>("", h0, x) })",
                              8);
  expectExact(model, feedsFor(model));
}

TEST(Scan, ReadsItsStepsAtLessThanAQuadraticPrice) {
  const auto weightsFor = [](int64_t steps) {
    const Graph model = modelOf(fmt::format(R"((float[1,2] h0, float[1,{},2] x) => (float[] y) {{
        y = Scan<num_scan_inputs=1, scan_input_axes=[1],
          body = b(float[] h, float[] a) => (float[] h2) {{ s = Add(h, a) h2 = Tanh(s) }}>(h0, x) }})",
                                            steps));
    int64_t weights = 0;
    for (const Layer& layer : expectExact(model, feedsFor(model)).layers) {
      if (const auto* convolution = std::get_if<layer::Convolution>(&layer.operation)) {
        weights += convolution->kernel.size();
      }
    }
    return weights;
  };
  EXPECT_LE(weightsFor(1009), 8 * weightsFor(211));
}

TEST(Sequences, ExistOnlyDuringConversion) {
  for (const int64_t opset : {11, 18}) {
    expectBatched(R"(s = SplitToSequence<axis=1>(x, sizes) a = SequenceAt(s, zero)
        b = SequenceAt(s, last) y = Mul(a, b))",
                  opset);
    expectBatched(R"(s = SplitToSequence<axis=-1, keepdims=0>(x) a = SequenceAt(s, one) r = Relu(a)
        t = SequenceInsert(s, r, last) u = SequenceErase(t, zero) v = SequenceInsert(u, a)
        other = SequenceInsert(u, r) q = SequenceErase(v) j = SequenceAt(other, last)
        k = SequenceInsert(q, j) y = ConcatFromSequence<axis=1>(k))",
                  opset);
  }
  expectBatched("s = SplitToSequence<axis=1, keepdims=0>(x, one) y = SequenceAt(s, last)");
  expectBatched(R"(three = Sub(four, one) s = SplitToSequence<axis=1>(x, three)
      t = SequenceMap<body = b(float[] a, float[] m) => (float[] r) { r = MatMul(a, m) }>(s, w)
      same = Identity(t) n = SequenceLength(same) i = Sub(n, one) y = SequenceAt(same, i))");
  expectForBothSigns(
      std::string(kPositive) +
      "r = Tanh(x) s = SequenceConstruct(x, r) i = Cast<to=7>(c) y = SequenceAt(s, i)");
}

TEST(Sequences, AreNoOutputs) {
  const Obstacle obstacle = onlyObstacle("r = Relu(x) [cut] y = SplitToSequence<axis=1>(r)");
  EXPECT_EQ(obstacle.node, "cut");
  EXPECT_EQ(obstacle.op, "SplitToSequence");
  EXPECT_THAT(obstacle.wayOut, HasSubstr("--outputs r"));
}

TEST(Optionals, AreKnown) {
  expectBatched(R"(r = Relu(x) o = Optional(r) c = OptionalHasElement(o)
      y = If<then_branch = a() => (float[] p) { p = OptionalGetElement(o) },
             else_branch = b() => (float[] q) { q = Neg(x) }>(c))");
}

TEST(If, OnDataRunsBothBranches) {
  expectForBothSigns(std::string(kPositive) + R"(
      a, b = If<then_branch = t() => (float[] p, float[] k) {
                  p = MatMul(x, w) k = Constant<value_float=3.0>() },
                else_branch = e() => (float[] q, float[] l) {
                  q = Tanh(x) l = Identity(m) }>(c)
      y = Mul(a, b))");
  expectForBothSigns(std::string(kPositive) + R"(
      s = If<then_branch = t() => (seq(float[]) p) { p = SplitToSequence<axis=1>(x, sizes) },
             else_branch = e() => (seq(float[]) q) {
               n = Neg(x) q = SplitToSequence<axis=1>(n, sizes) }>(c)
      y = SequenceAt(s, one))");
}

TEST(If, IsRefusedIfItsBranchesDifferOrFail) {
  const auto withElse = [](const std::string& nodes) {
    return onlyObstacle(fmt::format(R"({} [fork] y = If<
        then_branch = t() => (float[] p) {{ p = Relu(x) }},
        else_branch = e() => (float[] q) {{ {} }}>(c))",
                                    kPositive, nodes));
  };
  const Obstacle differing = withElse("q = Gather<axis=1>(x, one)");
  EXPECT_EQ(differing.node, "fork");
  EXPECT_THAT(differing.cause,
              HasSubstr(toString(Shape{1, 4, 3}) + " and " + toString(Shape{1, 3})));
  EXPECT_EQ(withElse("[unfit] q = Reshape(x, sizes)").node, "unfit");
}

TEST(FunctionBodies, ServeOperatorsWithoutARule) {
  expectBatched("y = CenterCropPad<axes=[1,2]>(x, sizes)", 18);
  const Graph grid = modelOf(R"((float[1,2,3] theta) => (float[] y) <int64[4] size = {1, 1, 3, 4}> {
      y = AffineGrid(theta, size) })",
                             20);
  expectExact(grid, feedsFor(grid));
}

TEST(FunctionBodies, NameTheUsersNode) {
  const Obstacle obstacle = onlyObstacle(modelOf(R"((float[2,4] x, int64[2] size) => (float[] y) {
      [crop] y = CenterCropPad(x, size) })",
                                                 18));
  EXPECT_EQ(obstacle.node, "crop");
  EXPECT_EQ(obstacle.op, "CenterCropPad");
}

TEST(FunctionBodies, AndLoopsStayForTheGraphTools) {
  Graph model = modelWith(
      "c = CenterCropPad<axes=[1,2]>(x, sizes) " + cell("four, yes", "again = Identity(go)"), 18,
      "1");
  const size_t nodes = model.nodeCount();
  inferAndFold(model);
  EXPECT_EQ(model.nodeCount(), nodes);
  EXPECT_EQ(model.typeOf("y")->shape, (Shape{1, 4, 3}));
}

}  // namespace
}  // namespace lamina::test::control_test
