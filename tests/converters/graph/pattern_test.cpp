#include "lamina/pattern.hpp"

#include <gmock/gmock.h>

#include "lamina/error.hpp"

namespace lamina::test::pattern_test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;
using testing::SizeIs;

Graph graphOf(const std::vector<Node>& nodes) {
  Graph graph;
  for (const Node& node : nodes) {
    graph.appendNode(node);
  }
  return graph;
}

Graph chain() {
  return graphOf({{"u", "Unsqueeze", {"x"}, {"a"}},
                  {"m", "Mul", {"a", "k"}, {"b"}},
                  {"s", "Add", {"b", "k"}, {"c"}}});
}

/// (x - y) * z + (x + y) * z
Graph tree() {
  return graphOf({{"minus", "Sub", {"x", "y"}, {"d"}},
                  {"plus", "Add", {"x", "y"}, {"s"}},
                  {"left", "Mul", {"d", "z"}, {"l"}},
                  {"right", "Mul", {"s", "z"}, {"r"}},
                  {"top", "Add", {"l", "r"}, {"t"}}});
}

TEST(ChainPattern, MatchesAtItsHeadAndMapsItsNodes) {
  const Graph graph = chain();
  const ChainPattern pattern("Unsqueeze", "head", {{"Mul", "middle", {{"Add", "tail"}}}});
  EXPECT_TRUE(match(graph, *graph.node("u"), pattern));
  EXPECT_FALSE(match(graph, *graph.node("m"), pattern));
  EXPECT_THAT(mapChain(graph, *graph.node("u"), pattern),
              ElementsAre(Pair("head", graph.node("u")), Pair("middle", graph.node("m")),
                          Pair("tail", graph.node("s"))));
  EXPECT_THAT(mapChain(graph, *graph.node("m"), pattern), IsEmpty());
}

TEST(ChainPattern, NeedsChildrenInNumberAndOrder) {
  Graph graph = chain();
  graph.appendNode({"r", "Relu", {"a"}, {"e"}});
  const auto matches = [&](const std::vector<ChainPattern>& children) {
    return match(graph, *graph.node("u"), ChainPattern("Unsqueeze", "", children)).has_value();
  };
  EXPECT_TRUE(matches({"Mul", "Relu"}));
  EXPECT_FALSE(matches({"Relu", "Mul"}));
  EXPECT_FALSE(matches({"Mul"}));
  EXPECT_FALSE(matches({"Mul", "Relu", "*"}));
  EXPECT_THAT(findMatches(graph, ChainPattern("Unsqueeze")), SizeIs(1));
}

TEST(ChainPattern, RejectsNoPatternAndAnUnnamedMapping) {
  static_assert(!std::is_default_constructible_v<Transform>);
  EXPECT_THROW(ChainPattern(""), Error);
  const Graph graph = chain();
  EXPECT_THROW(mapChain(graph, *graph.node("u"), {"Unsqueeze", "head", {"Mul"}}), Error);
}

TEST(TreePattern, ReordersOnlyWhereAsked) {
  const Graph graph = tree();
  const auto pattern = [](std::optional<Reorder> order) {
    return TreePattern("Add", "", {{"Mul", "sum", {"Add", "*"}}, {"Mul", "", {"Sub", "*"}}}, order);
  };
  EXPECT_THAT(findMatches(graph, pattern({})), IsEmpty());
  EXPECT_THAT(findMatches(graph, pattern(Reorder::No), Reorder::Yes), IsEmpty());
  EXPECT_THAT(findMatches(graph, pattern(Reorder::Yes)), SizeIs(1));
  const std::vector<Match> matches = findMatches(graph, pattern({}), Reorder::Yes);
  ASSERT_THAT(matches, SizeIs(1));
  EXPECT_EQ(matches[0].root->name, "top");
  EXPECT_EQ(matches[0].node("sum").name, "right");
  EXPECT_EQ(matches[0].tensor("sum"), "r");
}

TEST(TreePattern, KeepsNoCaptureOfAPermutationThatFailed) {
  const Graph graph = tree();
  const TreePattern pattern("Mul", "", {{"*", "any"}, {"Sub", "difference"}});
  const std::vector<Match> matches = findMatches(graph, pattern, Reorder::Yes);
  ASSERT_THAT(matches, SizeIs(1));
  EXPECT_EQ(matches[0].tensor("any"), "z");
  EXPECT_EQ(matches[0].tensor("difference"), "d");
  EXPECT_THROW(matches[0].node("any"), Error);
  EXPECT_THROW(matches[0].tensor("absent"), Error);
}

TEST(TreePattern, TakesTheFirstPermutationAndTheLastOfRepeatedNames) {
  const TreePattern pattern("Sub", "v", {{"*", "first"}, {"*", "v"}});
  const Graph graph = tree();
  const std::vector<Match> matches = findMatches(graph, pattern, Reorder::Yes);
  ASSERT_THAT(matches, SizeIs(1));
  EXPECT_EQ(matches[0].tensor("first"), "x");
  EXPECT_EQ(matches[0].tensor("v"), "y");
}

TEST(TreePattern, ReadsChoicesDomainsAndInputCounts) {
  Graph graph = tree();
  graph.appendNode({.op = "Add", .domain = "com.example"});
  EXPECT_THAT(findMatches(graph, TreePattern("Add|Sub")), SizeIs(3));
  EXPECT_THAT(findMatches(graph, TreePattern("com.example:Add")), SizeIs(1));
  EXPECT_THAT(findMatches(graph, TreePattern("*")), SizeIs(6));
  EXPECT_THAT(findMatches(graph, TreePattern("Mul", "", {"*"})), IsEmpty());
}

TEST(Transform, RewritesEligibleMatchesAndSkipsRemovedNodes) {
  Graph graph = tree();
  std::vector<std::string> rewritten;
  const Transform transform{
      .pattern = TreePattern("Sub|Mul"),
      .isEligible = [](const Graph&, const Match& found) { return found.root->name != "right"; },
      .rewrite =
          [&](Graph& edited, const Match& found) {
            rewritten.push_back(found.root->name);
            edited.removeNode(found.root->name);
            edited.removeNode("left");
          }};
  EXPECT_TRUE(transform(graph));
  EXPECT_FALSE(transform(graph));
  EXPECT_THAT(rewritten, ElementsAre("minus"));
}

}  // namespace
}  // namespace lamina::test::pattern_test
