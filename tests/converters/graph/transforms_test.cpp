#include "lamina/transforms.hpp"

#include <gmock/gmock.h>

#include <functional>
#include <numeric>

#include "tests/support/model_builder.hpp"

namespace lamina::test::transforms_test {
namespace {

using testing::Each;
using testing::ElementsAre;

Tensor ramp(const Shape& shape) {
  Floats values(elementCount(shape));
  std::iota(values.begin(), values.end(), 0.0F);
  return Tensor::ofFloats(shape, values);
}

Tensor filled(const Shape& shape, double value, DataType type = DataType::Float) {
  return Tensor::ofDoubles(shape, std::vector<double>(elementCount(shape), value), type);
}

TEST(ConstantsToInitializers, TakesEveryFormOfValue) {
  const std::pair<Attributes, Tensor> cases[] = {
      {{{"value", ramp({5, 5})}}, ramp({5, 5})},
      {{{"value_float", 2.5F}}, filled({}, 2.5)},
      {{{"value_floats", Floats{0, 1}}}, ramp({2})},
      {{{"value_int", 7}}, filled({}, 7, DataType::Int64)},
      {{{"value_ints", Ints{7, 7, 7}}}, filled({3}, 7, DataType::Int64)},
  };
  for (const auto& [attributes, expected] : cases) {
    SCOPED_TRACE(attributes.begin()->first);
    ModelBuilder g;
    const auto name = g.node("Constant", {}, attributes);
    Graph graph = g.graph();
    ASSERT_TRUE(constantsToInitializers(graph));
    EXPECT_EQ(graph.nodeCount(), 0);
    EXPECT_EQ(graph.initializer(name)->type(), expected.type());
    EXPECT_EQ(graph.initializer(name)->shape(), expected.shape());
    EXPECT_EQ(graph.initializer(name)->bytes(), expected.bytes());
  }
}

TEST(ConstantsToInitializers, LeavesInvalidAndForeignNodes) {
  ModelBuilder g;
  g.node("Constant", {});
  g.node("Constant", {}, {{"value_int", 1}, {"value_float", 1.0F}});
  g.node("com.example:Constant", {}, {{"value_int", 1}});
  const auto taken = g.node("Constant", {}, {{"value_int", 1}});
  g.input(taken, {1});
  Graph graph = g.graph();
  EXPECT_FALSE(constantsToInitializers(graph));
}

struct FoldCase {
  Shape from;
  Ints argument;
  std::optional<Shape> to;
};

void expectFold(const char* op, const char* attribute, bool (*fold)(Graph&), const FoldCase& c) {
  for (const bool asInput : {true, false}) {
    SCOPED_TRACE(toString(c.from) + " by " + toString(c.argument));
    ModelBuilder g;
    const auto data = g.constant(ramp(c.from));
    const auto result = asInput ? g.node(op, {data, g.ints(c.argument)})
                                : g.node(op, {data}, {{attribute, c.argument}});
    g.node(op, {g.input("x", c.from), g.ints(c.argument)});
    Graph graph = g.graph();
    ASSERT_EQ(fold(graph), c.to.has_value());
    if (c.to) {
      EXPECT_EQ(graph.nodeCount(), 1);
      EXPECT_EQ(graph.initializer(result)->shape(), *c.to);
      EXPECT_EQ(graph.initializer(result)->source(), graph.initializer(data)->source());
    }
  }
}

TEST(FoldConstantReshapes, MindsZeroAndMinusOne) {
  const FoldCase cases[] = {
      {{64}, {8, 8}, Shape{8, 8}}, {{2, 3, 4}, {0, -1}, Shape{2, 12}},
      {{1}, {}, Shape{}},          {{64}, {-1, -1}, {}},
      {{64}, {5, -1}, {}},         {{64}, {64, 0}, {}},
      {{0, 2}, {0, -1}, {}},       {{64}, {int64_t{1} << 62, 8, -1}, {}},
  };
  for (const FoldCase& c : cases) {
    expectFold("Reshape", "shape", foldConstantReshapes, c);
  }

  ModelBuilder g;
  const auto empty = g.node("Reshape", {g.floats({3, 0}, {}), g.ints({0, 5})}, {{"allowzero", 1}});
  Graph graph = g.graph();
  ASSERT_TRUE(foldConstantReshapes(graph));
  EXPECT_THAT(graph.initializer(empty)->shape(), ElementsAre(0, 5));
}

TEST(FoldConstantUnsqueezes, TakesAxesAsAttributeOrInput) {
  const FoldCase cases[] = {
      {{64}, {1, 2}, Shape{64, 1, 1}},
      {{3, 4}, {-1, 0}, Shape{1, 3, 4, 1}},
      {{3}, {1, -2}, {}},
      {{3}, {2}, {}},
  };
  for (const FoldCase& c : cases) {
    expectFold("Unsqueeze", "axes", foldConstantUnsqueezes, c);
  }
}

TEST(FoldConstantUnsqueezes, NeedsNoOpsetAndTakesAnyElementType) {
  Graph graph;
  graph.addInitializer("w", Tensor::ofBytes(DataType::Int4, {2}, {std::byte{0x21}}));
  graph.appendNode(
      {.op = "Unsqueeze", .inputs = {"w"}, .outputs = {"y"}, .attributes = {{"axes", Shape{0}}}});
  ASSERT_TRUE(foldConstantUnsqueezes(graph));
  EXPECT_EQ(graph.initializer("y")->type(), DataType::Int4);
  EXPECT_THAT(graph.initializer("y")->shape(), ElementsAre(1, 2));
}

/// (batch norm of x) * 3 + 5, with a scale of 0, 1, 2... and a bias of 2.
Graph normMulAdd(const Shape& operandShape = {64, 1, 1}) {
  Graph graph;
  graph.addInitializers({{"scale", ramp({64})},
                         {"bias", filled({64}, 2)},
                         {"mean", filled({64}, 0)},
                         {"var", filled({64}, 1)},
                         {"m", filled(operandShape, 3, DataType::Double)},
                         {"a", filled(operandShape, 5, DataType::Double)}});
  graph.appendNode(
      {"bn", "BatchNormalization", {"x", "scale", "bias", "mean", "var"}, {"n"}, {}, "", {"/bn"}});
  graph.appendNode({"mul", "Mul", {"n", "m"}, {"p"}, {}, "", {"/mul"}});
  graph.appendNode({"add", "Add", {"a", "p"}, {"y"}, {}, "", {"/add"}});
  graph.setOutputs({{"y"}});
  return graph;
}

void edit(Graph& graph, const std::string& name, const std::function<void(Node&)>& change) {
  Node node = *graph.node(name);
  change(node);
  graph.replaceNode(name, node);
}

TEST(FuseMulAddIntoBatchNorm, LeavesOnlyTheBatchNorm) {
  Graph graph = normMulAdd();
  graph.addInitializer("m", ramp({64, 1, 1}));
  Graph wideConstants = normMulAdd();
  ASSERT_TRUE(fuseMulAddIntoBatchNorm(graph));
  ASSERT_EQ(graph.nodeCount(), 1);
  EXPECT_THAT(graph.node("bn")->inputs, ElementsAre("x", "scale", "bias", "mean", "var"));
  EXPECT_THAT(graph.node("bn")->outputs, ElementsAre("y"));
  EXPECT_THAT(graph.node("bn")->origins, ElementsAre("/bn", "/mul", "/add"));
  for (int c = 0; c < 64; ++c) {
    EXPECT_EQ(graph.initializer("scale")->floats()[c], c * c);
    EXPECT_EQ(graph.initializer("bias")->floats()[c], 2 * c + 5);
  }

  ASSERT_TRUE(fuseMulAddIntoBatchNorm(wideConstants));
  EXPECT_EQ(wideConstants.initializer("scale")->type(), DataType::Float);
  EXPECT_THAT(wideConstants.initializer("bias")->floats(), Each(11));
}

TEST(FuseMulAddIntoBatchNorm, CopiesSharedParameters) {
  Graph graph = normMulAdd();
  graph.appendNode({"other", "Relu", {"scale"}, {"z"}});
  edit(graph, "bn", [](Node& node) { node.inputs[3] = "bias"; });
  ASSERT_TRUE(fuseMulAddIntoBatchNorm(graph));
  EXPECT_THAT(graph.node("bn")->inputs, ElementsAre("x", "scale_1", "bias_1", "bias", "var"));
  EXPECT_EQ(graph.initializer("scale")->floats()[1], 1);
  EXPECT_EQ(graph.initializer("scale_1")->floats()[1], 3);
  EXPECT_THAT(graph.initializer("bias")->floats(), Each(2));
}

TEST(FuseMulAddIntoBatchNorm, ReadsTheChannelAxisFromTheRank) {
  const std::tuple<std::optional<Shape>, Shape, bool> cases[] = {
      {Shape{1, 64, 8, 8}, {1, 64, 1, 1}, true},
      {Shape{1, 64, 8, 8}, {}, true},
      {Shape{1, 64, 8, 64}, {64}, false},
      {Shape{1, 64}, {64}, true},
      {Shape{1, 64}, {1, 1, 1}, false},
      {Shape{1, 64, 8}, {64, 1}, true},
      {Shape{1, 64, 8}, {64, 1, 1}, false},
      {Shape{1, 64, 64, 8, 8}, {64, 1, 1}, false},
      {std::nullopt, {1}, true},
      {std::nullopt, {64}, false},
      {std::nullopt, {1, 64, 1, 1}, false},
  };
  for (const auto& [data, operand, fuses] : cases) {
    Graph graph = normMulAdd(operand);
    graph.setType("x", {DataType::Float, data});
    EXPECT_EQ(fuseMulAddIntoBatchNorm(graph), fuses)
        << toString(data.value_or(Shape{})) << " by " << toString(operand);
  }
}

TEST(FuseMulAddIntoBatchNorm, SkipsWhatWouldChangeTheResult) {
  const auto attribute = [](const char* node, const char* name, int64_t value) {
    return [=](Graph& g) { edit(g, node, [=](Node& n) { n.attributes[name] = value; }); };
  };
  const std::map<std::string, std::function<void(Graph&)>> cases = {
      {"norm is output", [](Graph& g) { g.setOutputs({{"n"}, {"y"}}); }},
      {"product is output", [](Graph& g) { g.setOutputs({{"p"}, {"y"}}); }},
      {"norm is read", [](Graph& g) { g.appendNode({"", "Relu", {"n"}, {"z"}}); }},
      {"product is read", [](Graph& g) { g.appendNode({"", "Relu", {"p"}, {"z"}}); }},
      {"unknown rank", [](Graph& g) { g.appendNode({"", "Relu", {"z"}, {"x"}}); }},
      {"factor is data", [](Graph& g) { g.removeInitializer("m"); }},
      {"overflow", [](Graph& g) { g.addInitializer("m", filled({}, 1e38)); }},
      {"half", [](Graph& g) { g.addInitializer("scale", filled({64}, 1, DataType::Float16)); }},
      {"statistics", [](Graph& g) { edit(g, "bn", [](Node& n) { n.outputs = {"n", "u", "v"}; }); }},
      {"no is_test", [](Graph& g) { g.setOpset("", 6); }},
      {"training", attribute("bn", "training_mode", 1)},
      {"not spatial", attribute("bn", "spatial", 0)},
      {"old broadcast", attribute("mul", "axis", 0)},
  };
  for (const auto& [name, spoil] : cases) {
    Graph graph = normMulAdd();
    spoil(graph);
    EXPECT_FALSE(fuseMulAddIntoBatchNorm(graph)) << name;
  }
}

}  // namespace
}  // namespace lamina::test::transforms_test
