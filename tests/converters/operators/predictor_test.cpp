#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "converters/convert.hpp"
#include "tests/converters/table_harness.hpp"

namespace lamina::test::predictor_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr float kEndless = std::numeric_limits<float>::infinity();
constexpr const char* kTransforms[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"};

// Where ONNX Runtime departs from ONNX, tests/cli/test_onnx_text.py has the cases.
const Names& branchModes() {
  static const Names kModes{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ"};
  return kModes;
}

const Floats& testedThresholds() {
  static const Floats kThresholds{-1e30F, -2.5F, 0, 0.1F, 1, 3, 16777216, kEndless, -kEndless};
  return kThresholds;
}

/// Every threshold, its neighbours, and a missing value.
Rows rowsOnThresholds(int64_t features) {
  Floats values{kNaN, kNaN, kNaN, 3e38F, -2e38F};
  for (const float t : testedThresholds()) {
    if (std::isfinite(t)) {
      values.insert(values.end(), {t, std::nextafter(t, kEndless), std::nextafter(t, -kEndless)});
    }
  }
  return rowsAmong(values, features);
}

/// Random trees over three features, in the lists of the older operators.
struct Trees {
  int count = 4;
  int depth = 4;
  Names modes = branchModes();
  /// The targets that a leaf names; each only in some leaves if `sparse`.
  Ints targets{0};
  bool sparse = false;
  Floats weights = noise(97);

  Attributes attributes(const std::string& prefix) const {
    std::seed_seq seed{count, depth};
    std::mt19937 random(seed);
    std::map<std::string, Ints> lists;
    Names nodeModes;
    Floats values;
    Floats leafWeights;
    for (int tree = 0; tree < count; ++tree) {
      std::vector<int> levels{0};
      for (size_t id = 0; id < levels.size(); ++id) {
        const bool isLeaf = levels[id] == depth || (id > 2 && random() % 5 == 0);
        const auto add = [&](const std::string& name, size_t value) {
          lists[name].push_back(static_cast<int64_t>(value));
        };
        add("nodes_treeids", tree);
        add("nodes_nodeids", id);
        add("nodes_featureids", random() % 3);
        add("nodes_missing_value_tracks_true", random() % 2);
        add("nodes_truenodeids", isLeaf ? 0 : levels.size());
        add("nodes_falsenodeids", isLeaf ? 0 : levels.size() + 1);
        nodeModes.push_back(isLeaf ? "LEAF" : modes[random() % modes.size()]);
        values.push_back(testedThresholds()[random() % testedThresholds().size()]);
        levels.resize(levels.size() + (isLeaf ? 0 : 2), levels[id] + 1);
        const int64_t only = targets[random() % targets.size()];
        for (const int64_t target : targets) {
          if (isLeaf && (!sparse || target == only)) {
            add(prefix + "_treeids", tree);
            add(prefix + "_nodeids", id);
            add(prefix + "_ids", target);
            leafWeights.push_back(weights[random() % weights.size()]);
          }
        }
      }
    }
    Attributes all{
        {"nodes_modes", nodeModes}, {"nodes_values", values}, {prefix + "_weights", leafWeights}};
    all.insert(lists.begin(), lists.end());
    return all;
  }

  Graph regressor(const Attributes& more = {}) const {
    return predictorModel(
        "TreeEnsembleRegressor", 3,
        attributes("target") | more | Attributes{{"n_targets", std::ssize(targets)}});
  }
  Graph classifier(const Attributes& more) const {
    return predictorModel("TreeEnsembleClassifier", 3, attributes("class") | more);
  }
};

TEST(Trees, SendRowsOnThresholdsAndGapsWhereOnnxDoes) {
  for (const std::string& mode : branchModes()) {
    SCOPED_TRACE(mode);
    expectScores(Trees{.count = 12, .depth = 2, .modes = {mode}}.regressor(), rowsOnThresholds(3));
  }
  expectScores(Trees{.count = 12, .depth = 2, .modes = {"BRANCH_NEQ"}}.regressor(),
               rowsAmong({-2.5F, 0, 0.1F, 2, 3}, 3));
  expectScores(Trees{.count = 3, .depth = 9}.regressor(), rowsOnThresholds(3));
  expectScores(Trees{.depth = 0}.regressor(), rowsOnThresholds(3));
}

TEST(Trees, Aggregate) {
  for (const char* aggregate : {"SUM", "AVERAGE", "MIN", "MAX"}) {
    SCOPED_TRACE(aggregate);
    const Attributes more{{"aggregate_function", aggregate}};
    expectScores(Trees{.targets = {0, 1, 2}, .sparse = true}.regressor(more), rowsOnThresholds(3));
    const Attributes based = more | Attributes{{"base_values", Floats{1, -2, 3}}};
    expectScores(Trees{.targets = {0, 1, 2}}.regressor(based), rowsOnThresholds(3));
    EXPECT_TRUE(refusalOf(Trees{.targets = {0, 1, 2}, .sparse = true}.regressor(based)));
  }
  expectScores(Trees{.targets = {0, 1}}.regressor({{"post_transform", "LOGISTIC"}}),
               rowsOnThresholds(3));
}

TEST(Trees, TakeFewLayersAndWeightsInProportionToTheLeaves) {
  const auto weightsOf = [](const Trees& trees) {
    const LayerModel model = convertGraph(trees.regressor(), {}).model;
    EXPECT_LE(model.layers.size(), 60);
    int64_t weights = 0;
    for (const Layer& layer : model.layers) {
      weights += parameterCount(layer);
    }
    return weights /
           std::ssize(std::get<Floats>(trees.attributes("target").at("target_weights").value));
  };
  EXPECT_LT(weightsOf({.count = 200, .depth = 6, .modes = {"BRANCH_LEQ"}}), 100);
  EXPECT_LT(weightsOf({.count = 2, .depth = 15, .modes = {"BRANCH_LEQ"}}), 100);
}

TEST(Trees, ClassifyAmongSeveral) {
  for (const char* transform : kTransforms) {
    SCOPED_TRACE(transform);
    const Attributes more{{"post_transform", transform},
                          {"classlabels_strings", Names{"a", "b", "c"}}};
    expectScores(Trees{.targets = {0, 1, 2}}.classifier(
                     more | Attributes{{"base_values", Floats{1, 0, -1}}}),
                 rowsOnThresholds(3));
    expectScores(Trees{.count = 2, .targets = {0, 1, 2}, .sparse = true}.classifier(more),
                 rowsOnThresholds(3));
  }
}

TEST(Trees, ClassifyBetweenTwo) {
  for (const Ints& targets : {Ints{0}, Ints{1}}) {
    for (const Floats& weights : {noise(97), Floats{0.01F, 0.13F, 0.29F}}) {
      for (const Floats& base : {Floats{}, Floats{0.1F}, Floats{0.2F, -0.1F}}) {
        SCOPED_TRACE(testing::PrintToString(std::tuple(targets, weights[0], base)));
        Attributes more{{"classlabels_int64s", Ints{7, -3}}};
        if (!base.empty()) {
          more.emplace("base_values", base);
        }
        const Graph graph =
            Trees{.depth = 2, .targets = targets, .weights = weights}.classifier(more);
        if (base.size() > targets.size() || (!base.empty() && targets.front() == 1)) {
          EXPECT_TRUE(refusalOf(graph));
        } else {
          expectScores(graph, rowsAmong({-3, 0, 1, 5, kNaN}, 3, 30));
        }
      }
    }
  }
}

TEST(Trees, BreakTiedVotesAsOnnxRuntimeDoes) {
  for (const int count : {10, 20, 30, 50}) {
    const Trees trees{.count = count, .depth = 2, .weights = {0, 1 / static_cast<float>(count)}};
    expectScores(trees.classifier({{"classlabels_int64s", Ints{0, 1}}}), rowsOnThresholds(3));
    Trees several = trees;
    several.targets = {0, 1, 2};
    expectScores(several.classifier({{"classlabels_int64s", Ints{5, 1, 9}}}), rowsOnThresholds(3));
  }
}

Attributes ensembleOf(DataType type, const Ints& modes) {
  const auto reals = [&](const std::vector<double>& values) {
    return Tensor::ofDoubles({std::ssize(values)}, values, type);
  };
  return {{"n_targets", 2},
          {"tree_roots", Ints{0, 2}},
          {"nodes_modes", Tensor::ofIntegers({3}, modes, DataType::UInt8)},
          {"nodes_featureids", Ints{0, 1, 1}},
          {"nodes_splits", reals({1, 3, -2.5})},
          {"nodes_missing_value_tracks_true", Ints{1, 0, 1}},
          {"nodes_truenodeids", Ints{1, 0, 3}},
          {"nodes_trueleafs", Ints{0, 1, 1}},
          {"nodes_falsenodeids", Ints{2, 1, 4}},
          {"nodes_falseleafs", Ints{1, 1, 1}},
          {"leaf_targetids", Ints{0, 1, 0, 1, 0}},
          {"leaf_weights", reals({1, 2, 4, 8, 16})},
          {"membership_values", reals({0, 3, kNaN, 1, 16777216, kNaN})}};
}

// ONNX Runtime cuts the fraction off a feature before it looks among the members.
TEST(Trees, ReadTheNewOperator) {
  for (const DataType type : {DataType::Float, DataType::Double}) {
    for (const Ints& modes : {Ints{6, 0, 6}, Ints{1, 6, 6}, Ints{6, 6, 3}}) {
      expectScores(predictorModel("TreeEnsemble", 2, ensembleOf(type, modes), type),
                   rowsAmong({-3, 0, 1, 2, 3, 16777216, kNaN}, 2));
    }
  }
}

TEST(Trees, CompareFloatsWithDoubleThresholdsExactly) {
  // 0.1F lies above 0.1, and 0.7F below 0.7.
  for (const std::string& mode : branchModes()) {
    for (const double threshold : {0.1, 0.7, 1e300, 1e-300}) {
      SCOPED_TRACE(mode + std::to_string(threshold));
      Attributes stump = Trees{.count = 1, .depth = 1, .modes = {mode}}.attributes("target");
      stump.erase("nodes_values");
      stump.erase("target_weights");
      stump =
          stump |
          Attributes{{"n_targets", 1},
                     {"target_weights_as_tensor", Tensor::ofDoubles({2}, std::vector{1.0, 2.0})},
                     {"nodes_values_as_tensor", Tensor::ofDoubles({3}, std::vector(3, threshold))}};
      const Graph wide = predictorModel("TreeEnsembleRegressor", 3, stump, DataType::Double);
      expectScores(
          predictorModel("TreeEnsembleRegressor", 3, stump),
          rowsAmong({0.1F, std::nextafter(0.1F, 0.0F), 0.7F, std::nextafter(0.7F, 1.0F), 0, kNaN},
                    3, 40),
          0, &wide);
    }
  }
}

TEST(Trees, RejectListsThatAreNoTrees) {
  const auto convertWith = [](const std::string& name, const Ints& list) {
    Attributes attributes = ensembleOf(DataType::Float, {0, 0, 0});
    attributes.insert_or_assign(name, list);
    return [=] { convertGraph(predictorModel("TreeEnsemble", 2, attributes), {}); };
  };
  EXPECT_THAT(convertWith("nodes_truenodeids", {0, 0, 3}),
              ThrowsMessage<Error>(HasSubstr("circle")));
  EXPECT_THAT(convertWith("nodes_truenodeids", {9, 0, 3}),
              ThrowsMessage<Error>(HasSubstr("a node")));
  EXPECT_THAT(convertWith("nodes_featureids", {0, 2, 1}),
              ThrowsMessage<Error>(HasSubstr("feature")));
  EXPECT_THAT(convertWith("nodes_featureids", {0}),
              ThrowsMessage<Error>(HasSubstr("3 are needed")));
  EXPECT_THAT(convertWith("leaf_targetids", {0, 1, 2, 1, 0}),
              ThrowsMessage<Error>(HasSubstr("target")));
}

TEST(LinearModels, TakeEveryPostTransform) {
  for (const char* transform : kTransforms) {
    for (const int targets : {std::string_view(transform) == "NONE" ? 1 : 2, 2, 3}) {
      SCOPED_TRACE(transform + std::to_string(targets));
      const Attributes model{{"coefficients", noise(4L * targets)},
                             {"intercepts", noise(targets)},
                             {"post_transform", transform}};
      expectScores(predictorModel("LinearRegressor", 4, model | Attributes{{"targets", targets}}),
                   noiseRows(4));
      const Ints labels = targets == 3 ? Ints{4, -1, 100} : Ints{5, 2};
      expectScores(
          predictorModel("LinearClassifier", 4, model | Attributes{{"classlabels_ints", labels}}),
          noiseRows(4));
    }
  }
  const Attributes probit{{"coefficients", Floats{1}}, {"post_transform", "PROBIT"}};
  expectScores(predictorModel("LinearRegressor", 1, probit),
               rowsAmong({1e-6F, 0.01F, 0.3F, 0.6F, 0.999F}, 1, 20));
}

Attributes kernelOf(const char* kernel, int64_t vectors) {
  return {{"kernel_type", kernel},
          {"kernel_params", Floats{0.4F, 0.3F, 3}},
          {"support_vectors", noise(3 * vectors)}};
}

TEST(SupportVectorMachines, TakeEveryKernel) {
  for (const char* kernel : {"LINEAR", "POLY", "RBF", "SIGMOID"}) {
    for (const int oneClass : {0, 1}) {
      SCOPED_TRACE(kernel);
      const Attributes model{{"n_supports", 7},
                             {"coefficients", noise(7)},
                             {"rho", Floats{0.2F}},
                             {"one_class", oneClass}};
      expectScores(predictorModel("SVMRegressor", 3, model | kernelOf(kernel, 7)), noiseRows(3));
    }
  }
}

TEST(SupportVectorMachines, VoteAndCoupleProbabilities) {
  for (const int64_t classes : {2, 3, 4}) {
    const int64_t pairs = classes * (classes - 1) / 2;
    Names labels{"w", "x", "y", "z"};
    labels.resize(classes);
    const Attributes model = kernelOf("RBF", 3 * classes) |
                             Attributes{{"classlabels_strings", labels},
                                        {"vectors_per_class", Ints(classes, 3)},
                                        {"coefficients", noise(3 * classes * (classes - 1), 3)},
                                        {"rho", noise(pairs, 0.2F)}};
    for (const char* transform : {"NONE", classes > 2 ? "LOGISTIC" : "NONE"}) {
      expectScores(
          predictorModel("SVMClassifier", 3, model | Attributes{{"post_transform", transform}}),
          noiseRows(3));
    }
    for (const float slope : {-2.0F, -30.0F}) {
      const Attributes platt{{"prob_a", Floats(pairs, slope)}, {"prob_b", noise(pairs)}};
      expectScores(predictorModel("SVMClassifier", 3, model | platt), noiseRows(3), 1e-4);
    }
    const Attributes linear{{"classlabels_strings", labels},
                            {"coefficients", noise(3 * classes)},
                            {"rho", Floats{0.1F}},
                            {"kernel_params", Floats{0, 0, 0}}};
    expectScores(predictorModel("SVMClassifier", 3, linear), noiseRows(3));
  }
}

}  // namespace
}  // namespace lamina::test::predictor_test
