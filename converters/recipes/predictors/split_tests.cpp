#include "converters/recipes/predictors/split_tests.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <unordered_map>

#include "converters/recipes/functions/steps.hpp"
#include "converters/recipes/linear/arithmetic.hpp"
#include "converters/recipes/linear/infinities.hpp"
#include "converters/recipes/linear/linear.hpp"
#include "converters/recipes/linear/shapes.hpp"

namespace lamina {
namespace {

constexpr int64_t kFewFeatures = 256;

/// Numbers keys in the order in which they are first seen.
template <class Key>
class Numbering {
 public:
  int64_t of(const Key& key) {
    const auto [entry, isNew] = numbers_.try_emplace(key, keys_.size());
    if (isNew) {
      keys_.push_back(key);
    }
    return entry->second;
  }
  const std::vector<Key>& keys() const { return keys_; }
  int64_t size() const { return std::ssize(keys_); }

 private:
  std::map<Key, int64_t> numbers_;
  std::vector<Key> keys_;
};

/// Each is [features, rows].
struct Features {
  Value finite;
  /// As `overflowsOf` gives them.
  Value overflows;
  Value missing;

  bool mayMiss() const { return factsOf(missing).range.high > 0; }
  Value none() const { return finite.builder->empty({0, finite.shape[1]}); }
};

struct Set {
  int64_t feature;
  bool missingPasses;
  std::vector<float> members;

  bool operator<(const Set& other) const {
    return std::tie(feature, missingPasses, members) <
           std::tie(other.feature, other.missingPasses, other.members);
  }
};

std::vector<Forest::Branch> reachedSplitsOf(const Forest& forest) {
  std::vector<Forest::Branch> reached;
  std::vector<bool> seen(forest.splits.size());
  for (std::vector pending(forest.roots.rbegin(), forest.roots.rend()); !pending.empty();) {
    const Forest::Branch at = pending.back();
    pending.pop_back();
    if (at >= 0 && !seen[at]) {
      seen[at] = true;
      reached.push_back(at);
      pending.insert(pending.end(), {forest.splits[at].failed, forest.splits[at].passed});
    }
  }
  return reached;
}

/// Some features, once for each of the `fills` that stand where they are missing.
Value filledColumns(const Features& all, const std::vector<int64_t>& features,
                    const std::vector<float>& fills) {
  if (features.empty()) {
    return all.none();
  }
  Value x = unfused(select(all.finite, 0, features));
  if (!all.mayMiss()) {
    return x;
  }
  const Value missing = unfused(select(all.missing, 0, features));
  const Value present = unfused(x * logicalNot(missing));
  std::vector<Value> columns;
  columns.reserve(fills.size());
  for (const float fill : fills) {
    columns.push_back(unfused(present + unfused(missing * fill)));
  }
  return concat(columns, 0);
}

/// Each set is a sparse sum over one test for each distinct member of a feature. A missing feature
/// matches one member at most, which the term for that outweighs.
std::pair<Value, std::vector<AxisMatrix::Row>> matchesAndSums(const Features& all,
                                                              const std::vector<Set>& sets) {
  LayerBuilder& out = *all.finite.builder;
  const int64_t features = all.finite.shape[0];
  // A feature and a value; the overflows count as further features.
  using Match = std::pair<int64_t, float>;
  std::map<Match, int64_t> matches;
  const auto forEachTerm = [&](const Set& set, const auto& visit) {
    for (const float member : set.members) {
      if (std::isfinite(member)) {
        visit({set.feature, member}, -1);
      }
      // An infinity has become the largest float.
      if (std::abs(member) >= kLargest && !all.overflows.isConstant()) {
        visit({features + set.feature, std::copysign(1.0F, member)}, std::isinf(member) ? -1 : 1);
      }
    }
  };
  for (const Set& set : sets) {
    forEachTerm(set, [&](Match match, float) { matches.try_emplace(match); });
  }
  std::vector<int64_t> matched;
  std::vector<float> members;
  for (auto& [match, position] : matches) {
    position = std::ssize(matched);
    matched.push_back(match.first);
    members.push_back(match.second);
  }
  Numbering<int64_t> gaps;
  std::vector<AxisMatrix::Row> sums;
  for (const Set& set : sets) {
    AxisMatrix::Row& row = sums.emplace_back();
    forEachTerm(set, [&](Match match, float sign) { row.push_back({matches.at(match), sign}); });
    if (all.mayMiss()) {
      row.push_back({std::ssize(matches) + gaps.of(set.feature), set.missingPasses ? -1.0F : 1.0F});
    }
  }

  std::vector<Value> terms{all.none()};
  if (!matches.empty()) {
    const Value tested =
        matched.back() >= features ? concat({all.finite, all.overflows}, 0) : all.finite;
    const Shape shape{std::ssize(members), 1};
    terms.push_back(equal(select(tested, 0, matched),
                          out.constant(Tensor::ofFloats(shape, std::move(members)))));
  }
  if (gaps.size() > 0) {
    terms.push_back(select(all.missing, 0, gaps.keys()));
  }
  return {unfused(concat(terms, 0)), std::move(sums)};
}

}  // namespace

SplitTests::SplitTests(const Forest& forest, const Value& x, const Value& missing)
    : positions_(forest.splits.size(), -1) {
  const Value finite = saturated(x);
  x.builder->under({}, [&] {
    const Features all{swapAxes(finite, 0, 1), swapAxes(withRank(overflowsOf(x, finite), 2), 0, 1),
                       swapAxes(missing, 0, 1)};
    const bool mayMiss = all.mayMiss();
    const auto fillOf = [&](const Forest::Split& split) {
      return mayMiss && split.missingPasses ? -kLargest : kLargest;
    };
    const std::vector<Forest::Branch> reached = reachedSplitsOf(forest);
    splitCount_ = std::ssize(reached);
    std::vector<int64_t> features;
    Numbering<float> fills;
    for (const Forest::Branch at : reached) {
      if (const Forest::Split& split = forest.splits[at]; !split.members) {
        features.push_back(split.feature);
        fills.of(fillOf(split));
      }
    }
    if (reached.empty()) {
      features.push_back(0);
      fills.of(kLargest);
      tests_.push_back({0, 0});
    }
    std::ranges::sort(features);
    features.erase(std::ranges::unique(features).begin(), features.end());
    // Dropping a few from many features would take more layers than it saves weights.
    if (const int64_t width = x.shape[1];
        width > kFewFeatures && 2 * std::ssize(features) > width) {
      features = axesBetween(0, width);
    }

    Numbering<Set> sets;
    const auto testOf = [&](const Forest::Split& split) -> Test {
      if (split.members) {
        memberCount_ += std::ssize(*split.members);
        const Set set{split.feature, mayMiss && split.missingPasses, *split.members};
        return {fills.size() * std::ssize(features) + sets.of(set), -1};
      }
      const int64_t place = std::ranges::lower_bound(features, split.feature) - features.begin();
      return {fills.of(fillOf(split)) * std::ssize(features) + place, split.threshold};
    };
    std::unordered_map<int64_t, int32_t> known;
    for (const Forest::Branch at : reached) {
      const Test test = testOf(forest.splits[at]);
      const auto [entry, isNew] = known.try_emplace(
          (test.column << 32) + std::bit_cast<uint32_t>(test.threshold), tests_.size());
      if (isNew) {
        tests_.push_back(test);
      }
      positions_[at] = entry->second;
    }

    numbers_ = filledColumns(all, features, fills.keys());
    std::tie(matches_, sets_) = matchesAndSums(all, sets.keys());
  });
}

Value SplitTests::columns() const {
  if (sets_.empty()) {
    return numbers_;
  }
  const int64_t count = std::ssize(sets_);
  const int64_t rows = matches_.shape[1];
  const Value sums = matches_.size() > 0
                         ? mapAxes(matches_, {{0, AxisMatrix(matches_.shape[0], sets_)}})
                         : matches_.builder->constant(
                               Tensor::ofFloats({count, rows}, std::vector<float>(count * rows)));
  return concat({numbers_, unfused(sums)}, 0);
}

Value SplitTests::columnsAtOnce(const std::vector<int64_t>& picked) const {
  if (termCount() == 0) {
    return select(columns(), 0, picked);
  }
  const int64_t numbers = numbers_.shape[0];
  std::vector<AxisMatrix::Row> rows;
  rows.reserve(picked.size());
  for (const int64_t column : picked) {
    AxisMatrix::Row& row = rows.emplace_back();
    if (column >= numbers) {
      row = sets_[column - numbers];
      std::ranges::for_each(row, [&](Tap& tap) { tap.index += numbers; });
    } else if (column >= 0) {
      row.push_back({.index = column});
    }
  }
  return applyWeights(concat({numbers_, matches_}, 0), 0,
                      AxisMatrix(termCount(), std::move(rows)).dense());
}

}  // namespace lamina
