#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "converters/convert.hpp"
#include "tests/converters/table_harness.hpp"

namespace lamina::test {
namespace {

/// How an exporter writes a set of categories.
enum class SetSpelling { Equalities, Inequalities, Copies };

/// Full trees, whose thresholds and categories are the whole numbers from kFirstLevel on.
struct LargeForest {
  /// ONNX Runtime folds chains of smaller numbers itself, and then takes one flag for missing
  /// values.
  static constexpr int kFirstLevel = 100;

  int trees = 1;
  int depth = 4;
  int64_t columns = 8;
  int levels = 16;
  /// With members, every other level of a tree asks whether column 0 or 1 is in a set.
  int members = 0;
  SetSpelling spelling = SetSpelling::Equalities;
  int targets = 1;

  Graph graph() const;
  int64_t splits() const { return int64_t{trees} * ((1 << depth) - 1); }

  /// Levels, numbers between them, and missing values.
  Rows rows(int64_t count) const {
    Floats values(levels / 4, kNaN);
    for (int i = -1; i <= levels; ++i) {
      const auto level = static_cast<float>(kFirstLevel + i);
      values.insert(values.end(), {level, level, level, std::nextafter(level, 1e9F)});
    }
    return rowsAmong(values, columns, count);
  }
};

class ForestWriter {
 public:
  explicit ForestWriter(const LargeForest& forest) : forest_(forest) {
    for (; tree_ < forest.trees; ++tree_) {
      first_ = std::ssize(modes_);
      subtree(forest.depth, tree_ + 1);
    }
  }

  Attributes attributes() const {
    Attributes all{{"nodes_modes", modes_},
                   {"nodes_values", values_},
                   {"target_weights", weights_},
                   {"n_targets", forest_.targets}};
    all.insert(lists_.begin(), lists_.end());
    return all;
  }

 private:
  int64_t node(const char* mode, int64_t feature = 0, float value = 0, bool missingIsTrue = false) {
    const int64_t id = std::ssize(modes_) - first_;
    modes_.emplace_back(mode);
    values_.push_back(value);
    lists_["nodes_treeids"].push_back(tree_);
    lists_["nodes_nodeids"].push_back(id);
    lists_["nodes_featureids"].push_back(feature);
    lists_["nodes_missing_value_tracks_true"].push_back(missingIsTrue ? 1 : 0);
    lists_["nodes_truenodeids"].push_back(0);
    lists_["nodes_falsenodeids"].push_back(0);
    return id;
  }

  void link(int64_t from, bool outcome, int64_t to) {
    lists_[outcome ? "nodes_truenodeids" : "nodes_falsenodeids"][first_ + from] = to;
  }

  /// The same seed gives a copy.
  int64_t subtree(int depth, uint64_t seed) {
    std::mt19937_64 random(seed);
    const auto draw = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
    const auto level = [&] {
      return static_cast<float>(LargeForest::kFirstLevel + draw(forest_.levels));
    };
    if (depth == 0) {
      const int64_t id = node("LEAF");
      lists_["target_treeids"].push_back(tree_);
      lists_["target_nodeids"].push_back(id);
      lists_["target_ids"].push_back(tree_ % forest_.targets);
      weights_.push_back(static_cast<float>(1 + draw(1000)));
      return id;
    }
    const uint64_t passed = random();
    const uint64_t failed = random();
    const bool isSet = forest_.members > 0 && depth % 2 == 0;
    const bool unequal = isSet && forest_.spelling == SetSpelling::Inequalities;
    const char* ofSet = unequal ? "BRANCH_NEQ" : "BRANCH_EQ";
    const int64_t feature = draw(isSet ? 2 : forest_.columns);
    const int count = isSet ? forest_.members : 1;
    Ints chain;
    for (int i = 0; i < count; ++i) {
      const float value = level();
      chain.push_back(
          node(isSet ? ofSet : "BRANCH_LEQ", feature, value, unequal != (draw(2L * count) == 0)));
    }
    int64_t shared = subtree(depth - 1, passed);
    for (int i = 0; i < count; ++i) {
      if (i > 0 && forest_.spelling == SetSpelling::Copies) {
        shared = subtree(depth - 1, passed);
      }
      link(chain[i], !unequal, shared);
      link(chain[i], unequal, i + 1 < count ? chain[i + 1] : subtree(depth - 1, failed));
    }
    return chain.front();
  }

  LargeForest forest_;
  int64_t tree_ = 0;
  int64_t first_ = 0;
  std::map<std::string, Ints> lists_;
  Names modes_;
  Floats values_;
  Floats weights_;
};

Graph LargeForest::graph() const {
  return predictorModel("TreeEnsembleRegressor", columns, ForestWriter(*this).attributes());
}

int64_t weightsIn(const LayerModel& model) {
  int64_t weights = 0;
  for (const Layer& layer : model.layers) {
    weights += parameterCount(layer);
  }
  return weights;
}

/// The leaves are whole numbers, so their sums round nothing. ONNX Runtime loads no tree whose
/// splits share a false branch, so it gets the sets as equalities.
LayerModel expectLeaves(const LargeForest& forest) {
  LargeForest plain = forest;
  plain.spelling = SetSpelling::Equalities;
  const Graph reference = plain.graph();
  return expectScores(forest.graph(), forest.rows(64), 0, &reference);
}

TEST(Forests, TakeASetAsOneSplitInEverySpelling) {
  using enum SetSpelling;
  for (const SetSpelling spelling : {Equalities, Inequalities, Copies}) {
    SCOPED_TRACE(static_cast<int>(spelling));
    const LargeForest forest{.trees = 8, .members = 6, .spelling = spelling};
    // A path for each member would make 196 leaves of a tree's 16.
    for (const Layer& layer : expectLeaves(forest).layers) {
      EXPECT_LE(layer.shape.size(), 8 * 16) << layer.name;
    }
  }
}

TEST(Forests, KeepApartTestsThatAreNoSet) {
  const auto chainOf = [](const Ints& features, const Ints& ifTrue, const Floats& weights) {
    return predictorModel("TreeEnsembleRegressor", 2,
                          {{"n_targets", 1},
                           {"nodes_modes", Names{"BRANCH_EQ", "BRANCH_EQ", "LEAF", "LEAF", "LEAF"}},
                           {"nodes_treeids", Ints(5)},
                           {"nodes_nodeids", Ints{0, 1, 2, 3, 4}},
                           {"nodes_featureids", Ints{features[0], features[1], 0, 0, 0}},
                           {"nodes_values", Floats{100, 101, 0, 0, 0}},
                           {"nodes_missing_value_tracks_true", Ints{0, 1, 0, 0, 0}},
                           {"nodes_truenodeids", Ints{ifTrue[0], ifTrue[1], 0, 0, 0}},
                           {"nodes_falsenodeids", Ints{1, 4, 0, 0, 0}},
                           {"target_treeids", Ints(3)},
                           {"target_nodeids", Ints{2, 3, 4}},
                           {"target_ids", Ints(3)},
                           {"target_weights", weights}});
  };
  const Rows rows = rowsAmong({100, 101, 102, kNaN}, 2);
  expectScores(chainOf({0, 1}, {2, 3}, {1, 1, 4}), rows, 0);
  expectScores(chainOf({0, 0}, {2, 3}, {1, 2, 4}), rows, 0);
}

TEST(Forests, TellAnInfinityFromTheLargestMember) {
  const Graph graph = tableModel(R"(
    (float[N,2] x) => (float[N,1] y) {
      two = Constant <value = float {2}> ()
      doubled = Mul(x, two)
      y = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1,
        nodes_modes = ["BRANCH_EQ", "LEAF", "LEAF"], nodes_treeids = [0, 0, 0],
        nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0],
        nodes_values = [3.4028234e38, 0.0, 0.0], nodes_truenodeids = [1, 0, 0],
        nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
        target_ids = [0, 0], target_weights = [1.0, 2.0]> (doubled)
    })");
  expectScores(graph, rowsAmong({std::numeric_limits<float>::max() / 2, 2e38F, 0, kNaN}, 2, 30), 0);
}

TEST(Forests, TakeWeightsForTheirSplitsAndNotForEachColumn) {
  // Their columns are dealt to the groups; and too many for that.
  for (const int64_t columns : {500, 3000}) {
    SCOPED_TRACE(columns);
    const LargeForest forest{.trees = 100, .depth = 6, .columns = columns};
    const LayerModel model = expectLeaves(forest);
    EXPECT_LT(weightsIn(model), (columns < 1000 ? 200 : 450) * forest.splits());
    EXPECT_LE(model.layers.size(), 100);
  }
}

TEST(Forests, TakeWeightsForTheMembersOfTheirSetsAndNotForEachLevel) {
  const LargeForest forest{.trees = 300, .levels = 4000, .members = 30};
  const int64_t members = int64_t{forest.trees} * 5 * forest.members;
  EXPECT_LT(weightsIn(expectLeaves(forest)), 170 * members);
}

TEST(Forests, TakeWeightsForTheirLeavesAndNotForEachTarget) {
  const LargeForest forest{.trees = 600, .depth = 4, .targets = 300};
  EXPECT_LT(weightsIn(expectLeaves(forest)), 150 * forest.splits());
}

TEST(SparseMaps, PickFewInputsManyTimesOrManyAFewTimes) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  for (const int64_t inputs : {500, 3000}) {
    for (const int64_t lanes : {1, 3}) {
      SCOPED_TRACE(testing::PrintToString(std::pair{inputs, lanes}));
      Ints picks(8000);
      std::ranges::generate(picks, [&] { return static_cast<int64_t>(random() % inputs); });
      const LayerModel model =
          expectExact(op("Gather", {input({1, lanes, inputs}), picks}, {{"axis", 2}}));
      EXPECT_LT(weightsIn(model), 200 * std::ssize(picks));
    }
  }
}

}  // namespace
}  // namespace lamina::test
