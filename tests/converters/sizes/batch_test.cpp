#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/converters/prepared.hpp"

namespace lamina::test::batch_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// All sizes are 2, so that shapes alone never tell where the batch is.
Graph batchOfTwo(const std::string& nodes) {
  const int64_t opset = nodes.find("Attention") == std::string::npos ? 17 : 23;
  return modelOf(fmt::format(R"((float[2,2,2,2] x) => (float[] y) <
      float[2,2,1,1] w = {{1, 2, 3, 4}}, float[2,2] m = {{1, 2, 3, 4}}, float[2] v = {{1, 2}},
      float[2,2,1,1] same = {{1, 2, 1, 2}}, float[1,2,2] state = {{1, 2, 1, 2}},
      float[1,2,4] cell = {{0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8}},
      int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] last = {{-1}},
      int64[2] flat = {{2, 8}}, int64[2] rows = {{8, 2}}, int64[2] wide = {{1, 16}},
      int64[3] steps = {{2, 2, 4}}, int64[4] full = {{2, 2, 2, 2}}, int64[4] larger = {{2, 2, 4, 4}},
      int64[8] edges = {{0, 0, 1, 1, 0, 0, 1, 1}}, int64[8] shift = {{1, 0, 0, 0, -1, 0, 0, 0}}
      > {{ {} }})",
                             nodes),
                 opset);
}

TEST(Batch, BecomesOneWhereSamplesStayApart) {
  for (const char* nodes : {
           "a = Conv(x, w) b = Relu(a) c = GlobalAveragePool(b) y = Squeeze(c)",
           "a = Reshape(x, flat) y = Softmax(a)",
           "s = Shape(x) a = Reshape(x, rows) b = Gemm(a, m, v) y = Reshape(b, s)",
           "a = Transpose(x) b = MatMul(m, a) y = Transpose(b)",
           "a = Transpose<perm=[1,0,2,3]>(x) y = ReduceMean<axes=[0], keepdims=0>(a)",
           "a = MatMul(x, x) b = MatMul(a, v) y = Flatten(b)",
           "y = Mul(same, x)",
           R"(y = Einsum<equation="bhqd,bhkd->bhqk">(x, x))",
           R"(a = Einsum<equation="de,b...d->e...b">(m, x) y = Transpose(a))",
           "y = Attention(x, x, x, m)",
           "y = Attention(x, x, x, x)",
           "a = ArgMax<axis=2, keepdims=0>(x) y = Cast<to=1>(a)",
           "a, i = TopK<axis=1>(x, one) y = GatherElements<axis=1>(x, i)",
           "y = GridSample(x, x)",
           "r = Relu(x) c = Concat<axis=0>(x, r) t = Tanh(c) a, b = Split(t) y = Sub(a, b)",
           R"(r = Relu(x) c = Concat<axis=0>(x, r, x) s = Constant<value_ints=[4,2]>()
              a, b = Split(c, s) e = Constant<value_ints=[4]>() d = Slice(a, two, e) y = Sub(d, b))",
           R"(a = Reshape(x, rows) f = Reshape(x, flat) b = ArgMax<axis=1>(f) c = Div(b, two)
              d = Constant<value=int64[2,1]{0,4}>() i = Add(c, d) j = Reshape(i, last)
              y = Gather(a, j))",
           R"(a = Reshape(x, rows) f = Reshape(x, flat) b = ArgMax<axis=1>(f) c = Div(b, two)
              d = Constant<value=int64[2,1]{0,4}>() i = Add(c, d) y = Gather(a, i))",
           R"(a = Reshape(x, rows) i = Constant<value=int64[2,2]{3,1,7,5}>() y = Gather(a, i))",
           R"(f = Reshape(x, flat) b = ArgMax<axis=1>(f) d = Constant<value=int64[2,1]{0,1}>()
              i = Concat<axis=1>(d, b) y = GatherND(f, i))",
           R"(t = Transpose<perm=[1,0,2,3]>(x) s = ReduceL1<axes=[0,2,3], keepdims=0>(t)
              n = BatchNormalization(t, s, s, s, s) y = Transpose<perm=[1,0,2,3]>(n))",
           "c = Expand(v, full) y = Concat<axis=1>(c, x)",
           "a = ReduceMax<axes=[2,3]>(x) y = Expand(a, full)",
           R"(y = Resize(x, "", "", larger))",
           "a = Pad(x, edges) b = Slice(a, zero, two) y = Gather<axis=2>(b, last)",
           "a, b = Split<axis=1>(x) c = Sub(a, b) y = LayerNormalization(c, v)",
           R"(a = Reshape(x, steps) b = Transpose<perm=[1,0,2]>(a)
              all, y = RNN<hidden_size=2>(b, cell, state, "", "", state))",
       }) {
    SCOPED_TRACE(nodes);
    const Graph model = batchOfTwo(nodes);
    const Compilation prepared = prepare(model, {});
    ASSERT_THAT(prepared.notes.background, ElementsAre(HasSubstr("batch of 2 is set to 1")));
    EXPECT_THAT(prepared.notes.advice, testing::IsEmpty());
    const Feeds feeds = feedsFor(model);
    const RuntimeSession single(prepared.graph, {"y"});
    std::vector<float> joined;
    for (const int64_t offset : {0, 32}) {
      const Tensor sample(DataType::Float, {1, 2, 2, 2}, feeds.at("x").source(), offset);
      const Tensor result = single.run({{"x", sample}})[0];
      EXPECT_EQ(result.shape(), shapeOf(prepared.graph, "y"));
      std::ranges::copy(result.floats(), std::back_inserter(joined));
    }
    EXPECT_THAT(joined, testing::Pointwise(testing::FloatNear(1e-5),
                                           RuntimeSession(model, {"y"}).run(feeds)[0].floats()));
  }
}

TEST(Batch, StaysWhereAnOperatorWorksAcrossIt) {
  for (const char* nodes : {
           "y = Softmax<axis=0>(x)",
           "m0 = ReduceMean<axes=[0]>(x) y = Sub(x, m0)",
           "y = Mul(x, w)",
           "y = Transpose(x)",
           "t = Transpose(x) y = Add(x, t)",
           "t = Transpose(x) u = MatMul(t, m) y = Transpose(u)",
           "a = Reshape(x, flat) y = Gemm<transB=1>(a, a)",
           "y = Conv(x, x)",
           "t = Transpose<perm=[1,0,2,3]>(x) c = Conv(t, w) y = Transpose<perm=[1,0,2,3]>(c)",
           "a = Reshape(x, wide) y = Softmax(a)",
           "y = Concat<axis=0>(x, x)",
           "y = Slice(x, zero, one)",
           "c = Concat<axis=0>(x, x) e = Constant<value_ints=[3]>() y = Slice(c, one, e)",
           "c = Concat<axis=0>(x, x) s = Constant<value_ints=[1,2,1]>() a, y, b = Split(c, s)",
           R"(f = Reshape(x, flat) b = ArgMax<axis=1>(f) d = Constant<value=int64[2,1]{0,4}>()
              i = Add(b, d) j = Reshape(i, last) y = Cast<to=1>(j))",
           "e = Constant<value_ints=[-3]>() y = Slice(x, last, e, zero, last)",
           "y = Pad(x, shift)",
           "i = Constant<value_ints=[1,0]>() y = Gather(x, i)",
           "y = Tile(x, full)",
           R"(a = Reshape(x, rows) i = Constant<value=int64[2,2]{3,1,6,4}>() y = Gather(a, i))",
           R"(f = Reshape(x, flat) b = ArgMax<axis=1>(f) d = Constant<value=int64[2,1]{0,4}>()
              i = Add(b, d) y = Identity(i))",
           R"(f = Reshape(x, flat) b = ArgMax<axis=1>(f) d = Constant<value=int64[2,1]{0,4}>()
              i = Add(b, d) y = Cast<to=1>(i))",
           R"(f = Reshape(x, flat) b = ArgMax<axis=1>(f) d = Constant<value=int64[2,1]{0,1}>()
              i = Concat<axis=1>(b, d) y = GatherND(f, i))",
           "y = LayerNormalization<axis=0>(x, x)",
           "y = local.Odd(x)",
           R"(y = Einsum<equation="bhqd,khqd->bk">(x, x))",
           R"(y = Einsum<equation="bhqd->hqd">(x))",
           R"(y = Einsum<equation="bhqd,bd->bhq">(x, m))",
           "t=Transpose<perm=[2,1,0,3]>(x) a=Attention(t,t,t) y=Transpose<perm=[2,1,0,3]>(a)",
           R"(a = Reshape(x, steps) all, y = RNN<hidden_size=2>(a, cell, state))",
       }) {
    SCOPED_TRACE(nodes);
    const Compilation prepared = prepare(batchOfTwo(nodes), {});
    EXPECT_THAT(prepared.notes.advice, ElementsAre(HasSubstr("the whole input as one sample")));
    EXPECT_EQ(shapeOf(prepared.graph, "x"), (Shape{2, 2, 2, 2}));
  }
}

TEST(Batch, MayBeGivenAsOneOnlyIfItIsABatch) {
  const ConvertOptions options{.shapes = {{"x", {1, 2, 2, 2}}}};
  EXPECT_EQ(errorOf(batchOfTwo("y = Reshape(x, flat)"), options), "");
  EXPECT_THAT(errorOf(batchOfTwo("y = Softmax<axis=0>(x)"), options),
              HasSubstr("fixes the first axis at 2"));
}

TEST(Batch, IsAnOpenAxisInAnyPlaceThatNoOperatorWorksAcross) {
  const Graph model = modelOf("(float[5,steps,3] x) => (float[] y) { y = Softmax<axis=0>(x) }");
  EXPECT_EQ(shapeOf(prepare(model, {}).graph, "y"), (Shape{5, 1, 3}));
}

TEST(Batch, IsNoOtherOpenAxisWhateverItsName) {
  for (const char* nodes : {
           "t = Transpose(x) s = MatMul(x, t) y = MatMul(s, x)",
           "m = ReduceMean<axes=[0]>(x) y = Sub(x, m)",
           "n = Size(x) count = Cast<to=1>(n) y = Div(x, count)",
           "y = Add(x, places)",
       }) {
    const Graph model = modelOf(fmt::format(
        "(float[batch,2] x) => (float[] y) <float[3,2] places = {{1,2,3,4,5,6}}> {{ {} }}", nodes));
    EXPECT_THAT(errorOf(model), HasSubstr("'x' [batch,2], as in: --shape x=1,2")) << nodes;
    EXPECT_EQ(errorOf(model, {.shapes = {{"x", {3, 2}}}}), "") << nodes;
  }
}

TEST(Batch, ThatTheFileLeavesOpenMeansWhatTheFileGivesForOne) {
  const Graph model = modelOf(R"((float[N,2] x) => (float[] y) {
      n = Size(x) count = Cast<to=1>(n) y = Div(x, count) })");
  const Graph graph = prepare(model, {.shapes = {{"x", {8, 2}}}}).graph;
  EXPECT_EQ(shapeOf(graph, "y"), (Shape{1, 2}));
  EXPECT_THAT(graph.initializer("count")->floats(), ElementsAre(2));
}

}  // namespace
}  // namespace lamina::test::batch_test
