#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include "converters/operators/tables/predictions.hpp"
#include "converters/operators/tables/tree_attributes.hpp"
#include "converters/operators/tables/tree_sets.hpp"

namespace lamina {
namespace {

/// As TreeEnsemble numbers them.
enum class Aggregate { Average, Sum, Min, Max };

/// [rows, targets]: the sums or the maxima of the leaves, with `change` applied to their weights.
Term totalsOf(const Operands& node, Forest forest, int64_t targets,
              const std::function<float(float)>& change, bool takesMaxima = false) {
  requireValid(!forest.roots.empty(), "it has no trees");
  for (Forest::Leaf& leaf : forest.leaves) {
    std::ranges::for_each(leaf, [&](Tap& tap) { tap.weight = change(tap.weight); });
  }
  const Term x = asRows(node.input(0));
  requireValid(std::ranges::all_of(forest.splits,
                                   [&](const Forest::Split& split) {
                                     return split.feature >= 0 && split.feature < x.shape[1];
                                   }),
               "one of its trees tests a feature that its input lacks");
  joinSets(forest);
  return emit(op::Trees{std::make_shared<const Forest>(std::move(forest)), targets, takesMaxima},
              {x});
}

Term aggregated(const Operands& node, Forest forest, int64_t targets, Aggregate aggregate) {
  if (aggregate == Aggregate::Min) {
    return -totalsOf(node, std::move(forest), targets, std::negate{}, true);
  }
  const Term trees = node.program().scalar(static_cast<float>(forest.roots.size()));
  const Term total =
      totalsOf(node, std::move(forest), targets, std::identity{}, aggregate == Aggregate::Max);
  return aggregate == Aggregate::Average ? total / trees : total;
}

/// What the leaves show of the targets.
struct Survey {
  Survey(const Forest& forest, int64_t targets) : named(targets), always(targets) {
    for (const Forest::Leaf& leaf : forest.leaves) {
      for (const Tap& tap : leaf) {
        named[tap.index] = true;
        weights = hull(weights, {tap.weight, tap.weight});
      }
    }
    std::vector<bool> seen(forest.splits.size());
    for (const Forest::Branch root : forest.roots) {
      surveyTree(forest, root, seen);
    }
  }

  /// ONNX Runtime drops the base value of a target that no leaf scores for a row; ONNX keeps it.
  void requireScored(const std::vector<float>& base) const {
    for (size_t i = 0; i < base.size(); ++i) {
      if (base[i] != 0 && !always[i]) {
        throw Refusal(
            "it has a base value for a target that some rows get no score for, and "
            "ONNX and ONNX Runtime differ in what that gives",
            "export the model with a weight for each target in every leaf");
      }
    }
  }

  void surveyTree(const Forest& forest, Forest::Branch root, std::vector<bool>& seen) {
    std::vector<int64_t> counts(always.size());
    int64_t leaves = 0;
    for (std::vector pending{root}; !pending.empty();) {
      const Forest::Branch at = pending.back();
      pending.pop_back();
      if (at < 0) {
        for (const Tap& tap : forest.leaves[~at]) {
          counts[tap.index] += counts[tap.index] == leaves ? 1 : 0;
        }
        ++leaves;
      } else if (!seen[at]) {
        seen[at] = true;
        pending.insert(pending.end(), {forest.splits[at].passed, forest.splits[at].failed});
      }
    }
    for (size_t i = 0; i < counts.size(); ++i) {
      always[i] = always[i] || counts[i] == leaves;
    }
  }

  /// For each target, whether some leaf names it, and whether every leaf of some tree does.
  std::vector<bool> named;
  std::vector<bool> always;
  Interval weights{kInfinity, -kInfinity};
};

std::vector<float> baseValuesOf(Operands& node) {
  const std::vector<double> values = realsOrTensor(node, "base_values");
  return {values.begin(), values.end()};
}

Term lowerRegressor(Operands& node) {
  const int64_t targets = node.integer("n_targets", 0);
  const auto aggregate = static_cast<Aggregate>(
      choiceOf(node, "aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}, 1));
  std::vector<float> base = baseValuesOf(node);
  requireValid(base.empty() || std::ssize(base) == targets, "its base_values do not fit n_targets");
  base.resize(targets);
  Forest forest = forestOfNodeIds(node, "target", targets);
  Survey(forest, targets).requireScored(base);
  return transformed(
      aggregated(node, std::move(forest), targets, aggregate) + node.program().list(base),
      postTransformOf(node));
}

Term lowerEnsemble(Operands& node) {
  const int64_t targets = node.integer("n_targets", 0);
  const int64_t aggregate = node.integer("aggregate_function", 1);
  const int64_t transform = node.integer("post_transform", 0);
  requireValid(aggregate >= 0 && aggregate <= static_cast<int>(Aggregate::Max) && transform >= 0 &&
                   transform <= static_cast<int>(PostTransform::Probit),
               "its aggregate_function or post_transform is unknown");
  return transformed(aggregated(node, forestOfPositions(node, targets), targets,
                                static_cast<Aggregate>(aggregate)),
                     static_cast<PostTransform>(transform));
}

/// All that decides how a classifier's sums become its scores and its label.
struct Scoring {
  Scoring(const Forest& forest, std::vector<float> baseValues, int64_t classes)
      : survey(forest, classes), base(std::move(baseValues)) {
    // One tree's score is its leaf, to the last digit.
    if (base.empty() && survey.weights.low >= 0 && survey.weights.high > 0 &&
        forest.roots.size() > 1) {
      voters = forest.roots.size();
      unit = static_cast<float>(survey.weights.high);
    }
  }

  Survey survey;
  std::vector<float> base;
  /// How many trees vote, and the weight of a whole vote.
  size_t voters = 0;
  float unit = 1;
};

/// The sums of a classifier. Where the trees vote, they are counted in whole votes, so that a tie
/// is one in whatever order the server adds.
struct Tally {
  Term counts;
  float unit = 1;

  Term scores(const std::vector<float>& base) const {
    return sum({unit == 1 ? counts : counts * unit, counts.program->list(base)});
  }

  /// The largest count whose score, added up vote by vote in float32, is at most `bound`.
  float countAtMost(float bound, size_t trees) const {
    const float count = bound / unit;
    const float votes = std::round(count);
    if (std::abs(count - votes) > 0x1p-16F * votes || votes > static_cast<float>(trees)) {
      return count;
    }
    float score = 0;
    for (int i = 0; i < static_cast<int>(votes); ++i) {
      score += unit;
    }
    return score > bound ? std::nextafter(votes, 0.0F) : votes;
  }
};

struct Prediction {
  Term label;
  Term scores;
};

/// For trees that score only one of two classes. Their sum is its chance, as a random forest's is,
/// if no transform follows and no leaf is negative; otherwise it is a margin.
Prediction betweenTwo(Scoring scoring, const Tally& tally, const std::vector<float>& labels,
                      PostTransform transform) {
  auto& [survey, base, voters, unit] = scoring;
  Program& out = *tally.counts.program;
  const int64_t scored = survey.named[1] ? 1 : 0;
  if (scored == 1 && !survey.always[1]) {
    throw Refusal(
        "only some of its leaves score the second of two classes, and ONNX does not "
        "say what the others mean",
        "export the model with a weight for the same classes in every leaf");
  }
  survey.requireScored(base);
  if (base.size() == 2 && !takesMargins(transform)) {
    throw Refusal(
        "it has base values for two classes and leaves for one, and ONNX does not say what that "
        "means",
        "export the model with one base value");
  }
  const bool isChance = survey.weights.low >= 0 && !takesMargins(transform);
  const float bound = isChance ? 0.5F : 0;
  const bool counted = base.empty();
  base.resize(2);
  const Term scores = tally.scores(base);
  const Term score = slice(scores, 1, scored, 1);
  const Term wins = counted ? greater(slice(tally.counts, 1, scored, 1),
                                      out.scalar(tally.countAtMost(bound, voters)))
                            : greater(score, out.scalar(bound));
  return {labelAt(wins, labels), scored == 1 ? transformed(scores, transform)
                                             : forBothClasses(score, transform, isChance)};
}

Term lowerClassifier(Operands& node) {
  Program& out = node.program();
  const std::vector<float> labels = labelsOf(node);
  const int64_t classes = std::ssize(labels);
  const PostTransform transform = postTransformOf(node);
  const std::vector<float> own = baseValuesOf(node);
  requireValid(classes > 1 && std::ssize(own) <= classes,
               "it needs two classes or more, and at most as many base_values");
  const Forest forest = forestOfNodeIds(node, "class", classes);
  Scoring scoring(forest, own, classes);
  const Survey& survey = scoring.survey;
  std::vector<float>& base = scoring.base;

  const bool votes = scoring.voters > 0;
  const Term counts =
      totalsOf(node, forest, classes, [&](float weight) { return weight / scoring.unit; });
  const Tally tally{votes ? stored(counts) : counts, scoring.unit};
  if (classes == 2 && !(survey.named[0] && survey.named[1])) {
    const Prediction prediction = betweenTwo(scoring, tally, labels, transform);
    node.define(1, prediction.scores);
    return prediction.label;
  }

  // A class that has neither a leaf nor a base value cannot win.
  std::vector<float> given(base.size(), 1);
  given.insert(given.end(), survey.always.begin() + std::ssize(base), survey.always.end());
  base.resize(classes);
  const Term scores = tally.scores(base);
  Term ranked = votes ? tally.counts : scores;
  if (classes > 2 && std::ranges::count(given, 0) > 0) {
    const Term mentions = totalsOf(node, forest, classes, [](float) { return 1.0F; });
    ranked = choose(greater(sum({mentions, out.list(given)}), out.scalar(0)), ranked,
                    out.scalar(-0x1p64F));
  }
  node.define(1, transformed(scores, transform));
  return labelAt(positionOfLargest(ranked, 1), labels);
}

MaybeShape shapeOfRegressor(const Graph& graph, const Node& node, size_t /*output*/) {
  const int64_t targets = intOr(node, "n_targets", 0);
  requireValid(targets > 0, "its n_targets must be positive");
  return shapeByRow(graph, node, targets);
}

constexpr Operator kTreeOperators[] = {
    predictor({.name = "ai.onnx.ml:TreeEnsemble",
               .lower = lowerEnsemble,
               .manual =
                   "an exact step for each split, and [groups of leaves](precision.md#trees); "
                   "every mode and aggregate",
               .traits = HoldsTrees,
               .shape = shapeOfRegressor}),
    classifier({.name = "ai.onnx.ml:TreeEnsembleClassifier",
                .lower = lowerClassifier,
                .manual = "as TreeEnsemble, and the label",
                .traits = HoldsTrees,
                .shape = shapeOfClassifier}),
    predictor({.name = "ai.onnx.ml:TreeEnsembleRegressor",
               .lower = lowerRegressor,
               .manual = "as TreeEnsemble",
               .traits = HoldsTrees,
               .shape = shapeOfRegressor}),
};

}  // namespace

Family treeOperators() { return {"Decision trees", kTreeOperators}; }

}  // namespace lamina
