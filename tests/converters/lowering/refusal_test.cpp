#include "tests/converters/harness.hpp"

namespace lamina::test::refusal_test {
namespace {

Names nodesOf(const std::vector<Obstacle>& found) {
  Names nodes;
  for (const Obstacle& obstacle : found) {
    nodes.push_back(obstacle.node);
  }
  return nodes;
}

/// The refusal must suggest these nodes' results, and the model must convert when it ends there.
void expectWayOut(const Exprs& outputs, const Names& lastNodes) {
  const ModelBuilder g = modelOf(outputs);
  const Graph graph = g.graph();
  const Refused refused = refusalOf(graph).value_or(Refused({{}}, {}));
  const Names& cut = refused.convertibleOutputs();
  Names producers;
  for (const std::string& tensor : cut) {
    producers.push_back(graph.producer(tensor)->name);
    EXPECT_NE(refused.obstacles().front().wayOut.find(tensor), std::string::npos);
  }
  ASSERT_EQ(producers, lastNodes);
  expectExact(graph, g.randomInputs(), {.options = {.outputs = cut, .head = Head::Exact}});
}

TEST(Refusal, ListsEveryIndependentObstacleInOrder) {
  const Expr x = input({1, 3, 5, 7});
  const Expr stem = op("Dropout", {x, 0.5F, Tensor::ofIntegers({}, Ints{1}, DataType::Bool)}, {},
                       "/stem/Dropout");
  const Expr noise = op("RandomNormalLike", {op("Relu", {stem})}, {}, "noise");
  const auto found =
      obstacles({conv(noise, {3, 3, 1, 1}) + op("my.domain:Magic", {x}, {}, "magic")});
  ASSERT_EQ(nodesOf(found), (Names{"/stem/Dropout", "noise", "magic"}));
  EXPECT_EQ(found[0].op, "Dropout");
  EXPECT_NE(found[2].cause.find("'my.domain'"), std::string::npos);
}

TEST(Refusal, OmitsNodesThatFailOnlyForTheirInput) {
  const Expr x = input({1, 3, 5, 7});
  const Expr positions = op("Cast", {op("NonZero", {x}, {}, "first")}, {{"to", 1}});
  const Expr noise = op("RandomNormal", {}, {{"shape", Ints{2, 3, 1, 1}}}, "first");
  const Expr unknown = op("my.domain:Magic", {x}, {}, "first");
  const Expr zeros = op("ConstantOfShape", {op("Shape", {positions})});
  for (const Expr& y : {op("Relu", {positions}) * 2.0F, op("Conv", {x, noise}), zeros,
                        op("Softmax", {conv(unknown, {2, 3, 1, 1})})}) {
    EXPECT_EQ(nodesOf(obstacles({y})), Names{"first"}) << y.text();
  }
}

TEST(Refusal, NamesAnAttributeThatNoRuleRead) {
  expectRefused(op("com.microsoft:QuickGelu", {input({1, 4})}, {{"novelty", 1}}), "'novelty'");
}

TEST(Refusal, OperatorsWithoutARule) {
  const Expr x = input({1, 4});
  expectRefused(op("Multinomial", {x}), "random");
  expectRefused(op("NonZero", {x}), "depends on the data");
  // Any operator without a rule will do.
  expectRefused(op("Det", {input({3, 3})}), "no exact form");
}

TEST(Refusal, SuggestsOutputsThatConvert) {
  const Expr trunk = op("Relu", {conv(input({1, 3, 5, 7}), {4, 3, 2, 2})});
  const Expr boxes = conv(trunk, {4, 4, 1, 1}, {}, "boxes");
  const Expr scores = op("Sigmoid", {conv(trunk, {1, 4, 1, 1})}, {}, "scores");
  expectWayOut({op("Bernoulli", {boxes}) * op("Bernoulli", {scores})}, {"boxes", "scores"});
  expectWayOut({op("Bernoulli", {boxes}), scores}, {"boxes", "scores"});
}

TEST(Refusal, OffersNoCutThatDiscardsTheModel) {
  const Expr early = op("Relu", {input({1, 4})});
  const auto refusalAfter = [](const Expr& y) {
    return refusalOf(modelOf({dense(y, 4, 3)}).graph()).value_or(Refused({{}}, {}));
  };
  const Refused fixed = refusalAfter(op("Bernoulli", {early}));
  EXPECT_EQ(fixed.convertibleOutputs(), Names{});
  EXPECT_NE(fixed.obstacles().front().wayOut.find("lamina extract"), std::string::npos);
  const Refused unknown = refusalAfter(op("my.domain:Magic", {early}));
  EXPECT_TRUE(unknown.obstacles().front().wayOut.starts_with("there is none"));
}

TEST(Refusal, OfBatchNormWithTheOutputsOfTrainingEvenIfUnread) {
  const Expr c = uniform({3}, 0.5F, 1);
  expectRefused(opWithOutputs(5, "BatchNormalization", {input({1, 3, 4}), c, c, c, c}), "training",
                11);
}

TEST(Refusal, ShapesThatOnnxDoesNotCheckAreErrors) {
  const Expr q = input({1, 2, 3, 4}, "q");
  for (const Expr& y :
       {op("PRelu", {q, input({5}, "slope")}), op("Attention", {q, q, q, input({5, 3}, "mask")}),
        op("Attention", {q, input({3, 2, 3, 4}, "k"), q}),
        op("Einsum", {q, input({1, 5, 3, 4}, "k")}, {{"equation", "bhqd,bhkd->bhqk"}})}) {
    EXPECT_THROW(obstacles({y}, 23), Error) << y.text();
  }
}

TEST(Refusal, OfMoreLayersThanTheServerTakes) {
  const Graph graph = modelOf({op("Softsign", {input({1, 4})})}).graph();
  ConvertOptions options;
  options.server.mostLayers = 1000;
  EXPECT_FALSE(refusalOf(graph, options).has_value());
  options.server.mostLayers = 5;
  EXPECT_TRUE(refusalOf(graph, options).has_value());
}

TEST(Refusal, OfAnAxisPastTheLimitIsQuick) {
  expectRefused(op("Pad", {input({1, 4}), Ints{0, 0, 0, 1 << 27}}), "limit");
}

}  // namespace
}  // namespace lamina::test::refusal_test
