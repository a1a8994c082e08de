#include "lamina/graph.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "lamina/onnx.hpp"
#include "tests/support/model_builder.hpp"

namespace lamina::test::graph_test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

template <class Item>
Names namesOf(const std::vector<Item>& items) {
  Names names;
  for (const Item& item : items) {
    if constexpr (std::is_pointer_v<Item>) {
      names.push_back(item->name);
    } else {
      names.push_back(item.name);
    }
  }
  return names;
}

ValueInfo floatValue(const std::string& name, const Shape& shape) {
  return {name, {DataType::Float, shape}};
}

Tensor zeros(const Shape& shape) { return Tensor::ofFloats(shape, Floats(elementCount(shape))); }

Graph convGraph() {
  Graph graph;
  graph.setOpset("", 11);
  graph.addInputs({floatValue("data0", {1, 3, 224, 224}), floatValue("conv0", {64, 3, 7, 7})});
  graph.addInitializer("conv0", zeros({64, 3, 7, 7}));
  graph.appendNode({"", "Conv", {"data0", "conv0"}, {"output0"}, {{"strides", Ints{2, 2}}}});
  graph.setOutputs({{"output0"}});
  return parseOnnx(serializeOnnx(graph));
}

TEST(Graph, LoadsAnUnnamedConv) {
  const Graph graph = convGraph();
  ASSERT_THAT(namesOf(graph.nodes()), ElementsAre("Conv_0"));
  const Node& conv = *graph.node("Conv_0");
  EXPECT_EQ(conv.op, "Conv");
  EXPECT_THAT(conv.inputs, ElementsAre("data0", "conv0"));
  EXPECT_THAT(conv.outputs, ElementsAre("output0"));
  EXPECT_THAT(conv.origins, ElementsAre("Conv_0"));
  EXPECT_THAT(*conv.attribute<Ints>("strides"), ElementsAre(2, 2));
  EXPECT_THAT(graph.constantsOf(conv), ElementsAre(Key("conv0")));
  EXPECT_THAT(namesOf(graph.inputs()), ElementsAre("data0", "conv0"));
  EXPECT_THAT(namesOf(graph.dataInputs()), ElementsAre("data0"));
  EXPECT_THAT(namesOf(graph.outputs()), ElementsAre("output0"));
  EXPECT_EQ(graph.nodeIndex("Conv_0"), 0);
  EXPECT_EQ(graph.input("data0")->type.shape, (Shape{1, 3, 224, 224}));
  EXPECT_THAT(graph.initializer("conv0")->shape(), ElementsAre(64, 3, 7, 7));
}

TEST(Graph, KeepsParentsAndChildrenCurrent) {
  Graph graph = convGraph();
  const Node& conv = *graph.node("Conv_0");
  const Node& identity = graph.appendNode({"", "Identity", {"output0"}, {"copy"}});
  EXPECT_THAT(namesOf(graph.children(conv)), ElementsAre("Identity_1"));
  EXPECT_THAT(graph.parents(identity), ElementsAre(&conv));

  ASSERT_TRUE(graph.insertNodeAfter("Conv_0", {"twice", "Add", {"output0", "output0"}, {"sum"}}));
  EXPECT_EQ(graph.nodeIndex("twice"), 1);
  EXPECT_THAT(namesOf(graph.children(conv)), ElementsAre("twice", "Identity_1"));
  EXPECT_THAT(graph.parents(*graph.node("twice")), ElementsAre(&conv));

  ASSERT_TRUE(graph.replaceNode(identity.name, {"relu", "Relu", {"sum"}, {"y"}}));
  EXPECT_EQ(graph.node("relu"), &identity);
  EXPECT_EQ(graph.node("Identity_1"), nullptr);
  EXPECT_EQ(graph.producer("copy"), nullptr);
  EXPECT_THAT(namesOf(graph.children(conv)), ElementsAre("twice"));

  ASSERT_TRUE(graph.removeNode("twice"));
  EXPECT_THAT(graph.children(conv), IsEmpty());
  EXPECT_THAT(graph.parents(identity), IsEmpty());
  EXPECT_THAT(identity.inputs, ElementsAre("sum"));
}

TEST(Graph, GivesNullOrFalseForUnknownNames) {
  Graph graph = convGraph();
  const std::string before = serializeOnnx(graph);
  EXPECT_EQ(graph.node("no"), nullptr);
  EXPECT_EQ(graph.nodeIndex("no"), std::nullopt);
  EXPECT_EQ(graph.input("no"), nullptr);
  EXPECT_EQ(graph.initializer("no"), nullptr);
  EXPECT_EQ(graph.typeOf("no"), nullptr);
  EXPECT_FALSE(graph.insertNodeAfter("no", {"a", "Relu"}));
  EXPECT_FALSE(graph.replaceNode("no", {"a", "Relu"}));
  EXPECT_FALSE(graph.removeNode("no"));
  EXPECT_FALSE(graph.replaceInput("no", {"a"}));
  EXPECT_FALSE(graph.replaceInitializer("no", "a", zeros({1})));
  EXPECT_FALSE(graph.removeInitializer("no"));
  EXPECT_EQ(serializeOnnx(graph), before);
}

TEST(Graph, MakesNodeNamesUniqueButWritesTheGivenOnes) {
  ModelBuilder g;
  for (const char* name : {"/a/b", "_a_b", "", "same", "same"}) {
    g.node("Relu", {"x"}, {}, name);
  }
  const Graph graph = g.graph();
  EXPECT_THAT(namesOf(graph.nodes()), ElementsAre("_a_b", "_a_b_1", "Relu_2", "same", "same_1"));
  EXPECT_THAT(graph.node("_a_b")->origins, ElementsAre("/a/b"));
  EXPECT_EQ(graph.node("/a/b"), graph.node("_a_b"));

  const Graph again = parseOnnx(serializeOnnx(graph));
  Names given;
  for (const Node* node : again.nodes()) {
    given.push_back(again.givenName(*node));
  }
  EXPECT_THAT(given, ElementsAre("/a/b", "_a_b", "", "same", "same_1"));
}

TEST(Graph, AddsAndReplacesInputsAndInitializersInPlace) {
  Graph graph = convGraph();
  graph.addInput(floatValue("a", {1}));
  graph.addInitializers({{"b", zeros({1})}, {"c", zeros({2})}});
  ASSERT_TRUE(graph.replaceInput("data0", floatValue("image", {1, 3, 8, 8})));
  ASSERT_TRUE(graph.replaceInitializer("b", "renamed", zeros({3})));
  ASSERT_TRUE(graph.replaceInitializer("conv0", "conv0", zeros({4})));

  EXPECT_THAT(namesOf(graph.inputs()), ElementsAre("image", "conv0", "a"));
  EXPECT_EQ(graph.input("data0"), nullptr);
  EXPECT_EQ(graph.typeOf("image")->shape, (Shape{1, 3, 8, 8}));
  EXPECT_THAT(graph.initializerNames(), ElementsAre("conv0", "renamed", "c"));
  EXPECT_EQ(graph.typeOf("conv0")->shape, Shape{4});
}

TEST(Graph, RemovesWhatIsNeitherReadNorOutput) {
  Graph graph = convGraph();
  graph.addInitializer("answer", zeros({1}));
  graph.setOutputs({{"answer"}});
  graph.removeUnread();
  EXPECT_THAT(graph.initializerNames(), ElementsAre("conv0", "answer"));

  graph.setOutputs({});
  graph.removeNode("Conv_0");
  graph.removeUnread();
  EXPECT_THAT(graph.inputs(), IsEmpty());
  EXPECT_THAT(graph.initializerNames(), IsEmpty());
}

TEST(Graph, SerialisesWithConstantsAsInputs) {
  Graph graph = convGraph();
  graph.setOpset("com.example", 3);
  graph.setInputs({*graph.input("data0"), floatValue("unread", {1})});
  graph.addInitializer("spare", zeros({1}));

  const Graph made = parseOnnx(serializeOnnx(graph, {.constantsAsInputs = true}));
  EXPECT_EQ(made.nodeCount(), 1);
  EXPECT_THAT(namesOf(made.inputs()), ElementsAre("data0", "conv0"));
  EXPECT_THAT(made.initializerNames(), ElementsAre("conv0"));
  EXPECT_EQ(made.opsets(), graph.opsets());
}

TEST(Graph, CountsWhatSubgraphsCaptureAsRead) {
  auto inner = std::make_shared<Graph>();
  inner->appendNode({"", "Add", {"deep", "local"}, {"sum"}});
  inner->setOutputs({{"sum"}, {"passed"}});
  auto body = std::make_shared<Graph>();
  body->addInput({"local"});
  body->appendNode({"", "If", {"local"}, {"r"}, {{"then_branch", inner}}});
  Graph graph;
  graph.addInitializers({{"deep", zeros({1})}, {"local", zeros({1})}, {"passed", zeros({1})}});
  const Node& loop = graph.appendNode({"loop", "Loop", {"", "go"}, {"y"}, {{"body", body}}});

  EXPECT_THAT(tensorsReadBy(loop), ElementsAre("go", "deep", "passed"));
  EXPECT_THAT(graph.readers("deep"), ElementsAre(&loop));
  graph.removeUnread();
  EXPECT_THAT(graph.initializerNames(), ElementsAre("deep", "passed"));
  EXPECT_EQ(graph.freshTensorName("sum"), "sum_1");
  EXPECT_EQ(graph.freshTensorName("new"), "new");
  EXPECT_EQ(graph.freshTensorName("new"), "new_1");
}

TEST(Graph, CopiesAreIndependent) {
  const Graph graph = convGraph();
  Graph copy = graph;
  EXPECT_THAT(copy.readers("data0"), ElementsAre(copy.node("Conv_0")));
  copy.removeNode("Conv_0");
  EXPECT_EQ(copy.readerCount("data0"), 0);
  EXPECT_EQ(graph.readerCount("data0"), 1);
}

TEST(Graph, KeepsReadersInOrderThroughCrowdedEdits) {
  Graph graph;
  Names expected = {"first", "last"};
  for (const std::string& name : expected) {
    graph.appendNode({name, "Relu", {"x"}});
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat
  for (int i = 0; i < 3000; ++i) {
    const auto at = expected.begin() + random() % std::min<size_t>(expected.size(), 3);
    if (i % 5 == 4) {
      ASSERT_TRUE(graph.removeNode(*at));
      expected.erase(at);
    } else {
      ASSERT_TRUE(graph.insertNodeAfter(*at, {std::to_string(i), "Relu", {"x"}}));
      expected.insert(at + 1, std::to_string(i));
    }
  }
  EXPECT_EQ(namesOf(graph.nodes()), expected);
  EXPECT_EQ(namesOf(graph.readers("x")), expected);
}

}  // namespace
}  // namespace lamina::test::graph_test
