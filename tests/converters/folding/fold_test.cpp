#include <fmt/format.h>
#include <gmock/gmock.h>

#include <atomic>
#include <numeric>

#include "converters/constants/lazy_tensors.hpp"
#include "tests/converters/prepared.hpp"

namespace lamina::test::fold_test {
namespace {

using testing::ElementsAre;

constexpr const char* kConstants = R"(
    float[2,3] f = {0.1, -2.5, 3.5, 16777216, 1e-3, -7.7}, float[3] g = {0.3, 1, -3},
    float[2,1,2] cube = {1, 2, 3, 4}, float tenth = {0.1}, float three = {3},
    int64[2,2] i = {9007199254740993, -7, 7, -9}, int64[2] j = {2, -2}, int64[2] two = {2, 3},
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64[1] back = {-2},
    int64[1] least = {-9223372036854775807}, int64[1] most = {9223372036854775807},
    int64[2,2] picks = {2, -1, 0, 0}, int64[3] big = {2, 2, 3}, int64 five = {5}, int64 down = {-2},
    int8[2,3] q = {-128, -1, 0, 5, 100, 127}, int8[3] zeros = {1, -2, 3},
    float[2,2] blocks = {0.1, 0.2, 0.3, 0.4})";

// With a batch of 1, and data that stays data.
Graph constantModel(const std::string& nodes, int64_t opset = 21) {
  return modelOf(fmt::format("(float[1,4,5] x) => (float[] y) <{}> {{ {} }}", kConstants, nodes),
                 opset);
}

TEST(Fold, ReadsEveryEightBitFloatAsOnnxRuntimeDoes) {
  std::vector<std::byte> codes(256);
  std::ranges::generate(codes, [next = 0]() mutable { return static_cast<std::byte>(next++); });
  using enum DataType;
  for (const DataType type : {Float8E4M3FN, Float8E4M3FNUZ, Float8E5M2, Float8E5M2FNUZ}) {
    for (const char* nodes : {"y = Cast<to=1>(w)", "y = DequantizeLinear(w, tenth)"}) {
      SCOPED_TRACE(fmt::format("{} of {}", nodes, nameOf(type)));
      Graph model = constantModel(nodes);
      model.addInitializer("w", Tensor::ofBytes(type, {256}, codes));
      EXPECT_THAT(prepare(model, {}).graph.initializer("y")->floats(),
                  testing::Pointwise(testing::NanSensitiveFloatEq(),
                                     RuntimeSession(model, {"y"}).run({})[0].floats()));
    }
  }
}

TEST(Fold, GivesTheBitsThatOnnxRuntimeGives) {
  for (const char* nodes : {
           "y = Shape<start=-2>(x)",
           "y = Shape<start=2, end=1>(x)",
           "y = Size(x)",
           "y = Gather<axis=1>(f, picks)",
           "y = Gather(f, last)",
           "y = Concat<axis=-1>(i, picks, i)",
           "y = Slice(f, last, least, one, back)",
           "y = Slice(f, one, most)",
           "y = Slice(f, most, zero)",
           "y = Slice(f, last, most, one, last)",
           "a, y = Split<axis=1, num_outputs=2>(f)",
           "y = Unsqueeze(f, two)",
           "y = Squeeze(cube)",
           "y = Reshape(f, last)",
           "y = Flatten(cube)",
           "y = Identity(i)",
           "y = Transpose(f)",
           "y = Transpose<perm=[2,0,1]>(cube)",
           "y = ConstantOfShape(two)",
           "y = ConstantOfShape<value=int64[1] {7}>(zero)",
           "y = Expand(g, big)",
           "y = Tile(f, two)",
           "y = Range(tenth, three, tenth)",
           "y = Range(five, down, down)",
           "n = Neg(last) y = Range(back, five, n)",
           "c = Less(f, g) y = Where(c, f, tenth)",
           "c = Greater(i, j) y = Not(c)",
           "k = Sub(i, one) y = Equal(i, k)",
           "a = LessOrEqual(f, g) b = GreaterOrEqual(f, tenth) c = And(a, b) y = Or(c, a)",
           "a = Add(f, g) b = Mul(a, g) c = Div(b, three) y = Sub(c, tenth)",
           "a = Add(i, j) b = Mul(a, j) y = Neg(b)",
           "y = Div(i, j)",
           "y = Mod(i, j)",
           "y = Mod<fmod=1>(picks, j)",
           "y = Mod<fmod=1>(f, g)",
           "a = Abs(f) y = Sqrt(a)",
           "y = Abs(i)",
           "y = Pow(cube, j)",
           "y = Pow(j, two)",
           "y = Floor(f)",
           "y = Ceil(f)",
           "y = Reciprocal(cube)",
           "y = Max(f, g, tenth)",
           "y = Min(i, j)",
           "y = Cast<to=7>(f)",
           "y = Cast<to=9>(f)",
           "y = Cast<to=1>(i)",
           "y = Cast<to=6>(i)",
           "y = Cast<to=10>(g)",
           "y = CastLike(j, x)",
           "y = DequantizeLinear(q, tenth)",
           "y = DequantizeLinear<axis=-1>(q, g, zeros)",
           "y = DequantizeLinear<block_size=2>(q, blocks)",
           "y = QuantizeLinear(f, g, zeros)",
           "y = QuantizeLinear(f, tenth)",
           "n = Cast<to=22>(picks) y = DequantizeLinear(n, tenth)",
           // These have no kernel here.
           "y = EyeLike(f)",
           "n = Constant<value=int64[2,1] {1, 0}>() y = GatherND(f, n)",
           "n = Constant<value=int64[2,1] {1, 0}>() y = GatherND<batch_dims=1>(f, n)",
           "n = Slice(f, one, one) y = Exp(n)",
           "a, y = TopK(f, one)",
           "y = NonZero(f)",
           "s = SplitToSequence(f) y = ConcatFromSequence<axis=1>(s)",
           R"(y = Loop<body = b(int64 n, bool c, float[3] a) => (bool d, float[3] r) {
                d = Identity(c) r = Add(a, tenth) }>(five, "", g))",
       }) {
    SCOPED_TRACE(nodes);
    const Graph model = constantModel(nodes);
    const Graph graph = prepare(model, {}).graph;
    ASSERT_THAT(opsOf(graph), ElementsAre());
    ASSERT_THAT(graph.initializerNames(), ElementsAre("y"));
    const Tensor& folded = *graph.initializer("y");
    const Tensor expected = RuntimeSession(model, {"y"}).run(feedsFor(model))[0];
    EXPECT_EQ(folded.type(), expected.type());
    EXPECT_EQ(folded.shape(), expected.shape());
    EXPECT_EQ(folded.bytes(), expected.bytes());
  }
}

TEST(Fold, KeepsTheAlignmentOfOpset6) {
  const Graph graph =
      prepare(modelOf(R"(() => (float[] y) <float[2,2] a = {0, 0, 0, 0}, float[2] b = {1, 2}>
      { y = Add<broadcast=1, axis=0>(a, b) })",
                      6),
              {})
          .graph;
  EXPECT_THAT(graph.initializer("y")->floats(), ElementsAre(1, 1, 2, 2));
}

TEST(Fold, LeavesRandomAndUnknownOperators) {
  for (const char* nodes :
       {"y = RandomNormal<shape=[2]>()", "y = RandomUniformLike(f)", "y = local.Odd(f)",
        "t = Constant<value=bool {1}>() y = Dropout(f, tenth, t)"}) {
    EXPECT_EQ(prepare(constantModel(nodes), {}).graph.nodeCount(), 1) << nodes;
  }
}

// Bytes that count how many of them are read.
class Counting final : public ByteSource {
 public:
  explicit Counting(Tensor tensor) : tensor_(std::move(tensor)) {}
  int64_t size() const override { return tensor_.byteSize(); }
  void read(int64_t offset, std::span<std::byte> out) const override {
    bytes += std::ssize(out);
    ++reads;
    tensor_.source()->read(offset, out);
  }

  mutable std::atomic<int64_t> bytes = 0;
  mutable std::atomic<int64_t> reads = 0;

 private:
  Tensor tensor_;
};

Tensor ramp(const Shape& shape, DataType type) {
  std::vector<int64_t> values(elementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<int64_t>(i * 7 % 251) - 125;
  }
  return Tensor::ofIntegers(shape, values, type);
}

TEST(Fold, ReadsNoWeights) {
  const Shape shape{301, 300};
  for (const auto& [type, nodes] : {
           std::pair{DataType::Float16, "a = Identity(w) b = Cast<to=1>(a) y = Transpose(b)"},
           {DataType::Float,
            "a = Unsqueeze(w, one) b = Squeeze(a) c = Slice(b, one, most) y = Reshape(c, last)"},
           {DataType::Int8, "y = DequantizeLinear<axis=0>(w, rows)"},
           {DataType::Int4, "y = DequantizeLinear<axis=0, block_size=128>(w, tiles)"},
           {DataType::Float,
            "a = QuantizeLinear<axis=0>(w, rows) y = DequantizeLinear<axis=0>(a, rows)"},
       }) {
    SCOPED_TRACE(nodes);
    const auto source = std::make_shared<Counting>(ramp(shape, type));
    Graph model = constantModel(nodes);
    model.addInitializer("w", {type, shape, source});
    std::vector<float> scales(900);
    std::iota(scales.begin(), scales.end(), 0.3F);
    model.addInitializer("tiles", Tensor::ofFloats({3, 300}, scales));
    model.addInitializer("rows", Tensor::ofFloats({301}, {scales.begin(), scales.begin() + 301}));
    const Tensor folded = *prepare(model, {}).graph.initializer("y");
    EXPECT_EQ(source->bytes, 0);

    const std::vector<std::byte> expected = RuntimeSession(model, {"y"}).run({})[0].bytes();
    EXPECT_TRUE(folded.bytes() == expected);
    std::vector<std::byte> part(5003);  // begins and ends inside an element
    folded.source()->read(folded.offset() + 1301, part);
    EXPECT_TRUE(std::equal(part.begin(), part.end(), expected.begin() + 1301));
  }
}

TEST(MatrixOf, ReadsTheOriginalWhenATransposeIsUndone) {
  const Tensor plain = ramp({300, 200}, DataType::Float);
  const auto source = std::make_shared<Counting>(plain);
  const Tensor transposed = lazyTranspose({DataType::Float, plain.shape(), source});
  EXPECT_TRUE(matrixOf(transposed, 200, 300).transposed().values() == plain.floats());
  EXPECT_EQ(source->bytes, plain.byteSize());
  EXPECT_LT(source->reads, 10);
  EXPECT_TRUE(matrixOf(transposed, 300, 200).values() == transposed.floats());
}

}  // namespace
}  // namespace lamina::test::fold_test
