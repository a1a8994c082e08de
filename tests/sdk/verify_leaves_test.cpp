// Which leaves the samples reach, whatever lies before the trees.

#include <gtest/gtest.h>

#include <cmath>

#include "tests/sdk/verify_forest.hpp"
#include "tests/sdk/verify_pairs.hpp"

namespace lamina::test::verify_leaves_test {
namespace {

/// Those reached, then all.
using Count = std::pair<int64_t, int64_t>;

Count leavesOf(const Graph& graph, const VerifyOptions& options = {}) {
  const Verification result = verify(graph, convert(graph, "net").model, options);
  EXPECT_TRUE(result.passed());
  const Leaves leaves = result.leaves.value_or(Leaves{});
  return {leaves.reached, leaves.total};
}

Count leavesBehind(const Function& features, const GrownForest& forest, int64_t columns) {
  return leavesOf(graphOf(
      [&](ModelBuilder& m, const std::string& x) { return forest.addTo(m, features(m, x)); },
      {1, columns}));
}

TEST(VerifyLeaves, AllAreReachedBehindAScaler) {
  const Function scaled = [](ModelBuilder& m, const std::string& x) {
    return m.node(
        "ai.onnx.ml:Scaler", {x},
        {{"offset", Floats{40, 650, -2, 9e4F}}, {"scale", Floats{0.1F, -0.01F, 30, 1e-4F}}});
  };
  EXPECT_EQ(leavesBehind(scaled, {10, 8, GrownForest::Ranges(4, {-3, 3})}, 4), Count(2560, 2560));
}

TEST(VerifyLeaves, AllAreReachedBehindALogarithm) {
  const Function logarithm = [](ModelBuilder& m, const std::string& x) {
    return m.node("Log", {with(m, "Max", x, 1e-3F)});
  };
  EXPECT_EQ(leavesBehind(logarithm, {4, 6, GrownForest::Ranges(3, {-2, 15})}, 3), Count(256, 256));
}

TEST(VerifyLeaves, AllAreReachedBehindAQuotientOfColumns) {
  const Function ratios = [](ModelBuilder& m, const std::string& x) {
    const Names halves = m.nodeWithOutputs(2, "Split", {x}, {{"axis", 1}});
    return m.node("Concat", {m.node("Div", {halves[0], with(m, "Max", halves[1], 1)}), halves[1]},
                  {{"axis", 1}});
  };
  EXPECT_EQ(leavesBehind(ratios, {4, 5, {{0, 2}, {0, 2}, {1e3F, 1e6F}, {2, 90}}}, 4),
            Count(128, 128));
}

/// One tree whose splits each have a leaf on their true side, and the next split on the other.
Attributes ladder(const Ints& features, const Ints& modes, const Floats& thresholds,
                  const Ints& missingIsTrue) {
  const int64_t count = std::ssize(features);
  Ints leaves;
  Ints next;
  Floats weights{-1};
  for (int64_t i = 0; i < count; ++i) {
    leaves.push_back(i);
    next.push_back(i + 1);
    weights.push_back(static_cast<float>(i));
  }
  Ints nextIsLeaf(count);
  nextIsLeaf.back() = 1;
  return {{"n_targets", 1},
          {"tree_roots", Ints{0}},
          {"nodes_featureids", features},
          {"nodes_modes", Tensor::ofIntegers({count}, modes, DataType::UInt8)},
          {"nodes_splits", Tensor::ofFloats({count}, thresholds)},
          {"nodes_missing_value_tracks_true", missingIsTrue},
          {"nodes_truenodeids", leaves},
          {"nodes_trueleafs", Ints(count, 1)},
          {"nodes_falsenodeids", next},
          {"nodes_falseleafs", nextIsLeaf},
          {"leaf_targetids", Ints(count + 1)},
          {"leaf_weights", Tensor::ofFloats({count + 1}, weights)}};
}

constexpr int64_t kAtMost = 0;
constexpr int64_t kAbove = 3;
constexpr int64_t kMember = 6;

Graph endedBy(ModelBuilder& m, const std::string& features, const Attributes& tree) {
  m.output(m.node("ai.onnx.ml:TreeEnsemble", {features}, tree));
  Graph graph = m.graph();
  graph.setOpset("ai.onnx.ml", 5);
  return graph;
}

TEST(VerifyLeaves, MembersAndMissingValuesAreTriedAndOnlyWhatIsReachedCounts) {
  // The second set lies within the first. Only a missing value fails both of the last splits.
  Attributes tree = ladder({0, 0, 0, 1, 1}, {kMember, kMember, kMember, kAtMost, kAbove},
                           {0, 0, 0, 5, 5}, {0, 0, 0, 0, 0});
  tree.emplace("membership_values", Tensor::ofFloats({7}, {7001, 33, NAN, 33, NAN, -912, NAN}));
  ModelBuilder m(21);
  EXPECT_EQ(leavesOf(endedBy(m, m.input("x", {1, 2}), tree)), Count(5, 6));
}

TEST(VerifyLeaves, AnImputerLeavesNoWayToALeafForMissingValues) {
  ModelBuilder m(21);
  const auto x = m.node("ai.onnx.ml:Imputer", {m.input("x", {1, 1})},
                        {{"imputed_value_floats", Floats{3}}, {"replaced_value_float", NAN}});
  EXPECT_EQ(leavesOf(endedBy(m, x, ladder({0, 0}, {kAtMost, kAbove}, {5, 5}, {0, 0}))),
            Count(2, 3));
}

TEST(VerifyLeaves, EachCategoryOfAnEncoderIsTried) {
  constexpr int64_t kCount = 300;
  Ints features;
  Ints codes;
  Names texts;
  for (int64_t i = 0; i < kCount; ++i) {
    features.push_back(i);
    codes.push_back(1000 + i * 37 % 601);
    texts.push_back(std::to_string(i));
  }
  for (const bool ofTexts : {false, true}) {
    ModelBuilder m(21);
    const auto x = m.input("x", {1, 1}, ofTexts ? DataType::String : DataType::Int64);
    const auto hot =
        m.node("ai.onnx.ml:OneHotEncoder", {x},
               ofTexts ? Attributes{{"cats_strings", texts}} : Attributes{{"cats_int64s", codes}});
    const Attributes tree =
        ladder(features, Ints(kCount, kAbove), Floats(kCount, 0.5F), Ints(kCount));
    EXPECT_EQ(leavesOf(endedBy(m, m.node("Flatten", {hot}), tree)), Count(kCount + 1, kCount + 1))
        << ofTexts;
  }
}

TEST(VerifyLeaves, ALabelMayFallEitherWayOnlyWhereSumsOfFractionsTie) {
  // Stumps of which the second class gets these shares, where x is at most 0.
  const auto stumps = [](const Floats& shares) {
    return graphOf(
        [&](ModelBuilder& m, const std::string& x) {
          const Ints trees{0, 0, 0, 1, 1, 1};
          const Names modes{"BRANCH_LEQ", "LEAF", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"};
          return m.nodeWithOutputs(2, "ai.onnx.ml:TreeEnsembleClassifier", {x},
                                   {{"nodes_treeids", trees},
                                    {"nodes_nodeids", Ints{0, 1, 2, 0, 1, 2}},
                                    {"nodes_modes", modes},
                                    {"nodes_featureids", Ints(6)},
                                    {"nodes_values", Floats(6)},
                                    {"nodes_truenodeids", Ints{1, 0, 0, 1, 0, 0}},
                                    {"nodes_falsenodeids", Ints{2, 0, 0, 2, 0, 0}},
                                    {"class_treeids", Ints{0, 0, 1, 1}},
                                    {"class_nodeids", Ints{1, 2, 1, 2}},
                                    {"class_ids", Ints(4)},
                                    {"class_weights", Floats{shares[0], 0, shares[1], 0}},
                                    {"classlabels_int64s", Ints{0, 1}}})[0];
        },
        {1, 1});
  };
  const LayerModel above = convert(stumps({0.125F, 0.4F}), "net").model;
  const Verification tie = verify(stumps({0.125F, 0.375F}), above);
  EXPECT_TRUE(tie.passed());
  EXPECT_GT(tie.outputs[0].ties, 0);
  EXPECT_EQ(verify(stumps({0.125F, 0.3749F}), above).verdict, Verdict::Different);
  EXPECT_EQ(verify(stumps({0.25F, 0.25F}), above).verdict, Verdict::Different);
}

TEST(VerifyLeaves, GivenSamplesAreCountedToo) {
  ModelBuilder m(21);
  const Graph graph =
      endedBy(m, m.input("x", {1, 1}), ladder({0, 0, 0}, Ints(3, kAtMost), {1, 9, 20}, Ints(3)));
  EXPECT_EQ(leavesOf(graph, samplesOf({5, 1}, [](float i) { return i; })), Count(2, 4));
}

}  // namespace
}  // namespace lamina::test::verify_leaves_test
