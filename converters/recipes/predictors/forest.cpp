#include "converters/recipes/predictors/forest.hpp"

#include <algorithm>
#include <memory>
#include <optional>

#include "converters/recipes/functions/steps.hpp"
#include "converters/recipes/linear/arithmetic.hpp"
#include "converters/recipes/linear/blocks.hpp"
#include "converters/recipes/linear/dealing.hpp"
#include "converters/recipes/linear/linear.hpp"
#include "converters/recipes/linear/shapes.hpp"
#include "converters/recipes/predictors/split_tests.hpp"

namespace lamina {
namespace {

/// A smaller group would mostly repeat the tests on the way to it.
constexpr int64_t kSmallestGroup = 32;

struct Turn {
  int32_t test;
  bool passes;
};
using Path = std::vector<Turn>;

void forEachPath(const Forest& forest, const SplitTests& tests,
                 const std::function<void(const Path&, int64_t)>& visit) {
  int64_t steps = 0;
  Path path;
  std::vector<Forest::Branch> splits;
  for (Forest::Branch at : forest.roots) {
    while (true) {
      for (; at >= 0; at = forest.splits[at].passed) {
        path.push_back({tests.positionOf(at), true});
        splits.push_back(at);
      }
      Forest::requireFewSteps(steps += std::ssize(path) + 1);
      visit(path, ~at);
      while (!path.empty() && !path.back().passes) {
        path.pop_back();
        splits.pop_back();
      }
      if (path.empty()) {
        break;
      }
      path.back().passes = false;
      at = forest.splits[splits.back()].failed;
    }
  }
}

struct Group {
  std::vector<int32_t> tests;
  std::vector<int64_t> leaves;
  /// For each leaf. A turn names its test by its position in the group.
  std::vector<Path> paths;
};

/// Each has at most `size` tests and leaves, or twice the tests of the longest path.
std::vector<Group> groupsOf(const Forest& forest, const SplitTests& tests, size_t size) {
  forEachPath(forest, tests,
              [&](const Path& path, int64_t) { size = std::max(size, 2 * path.size()); });

  std::vector<Group> groups(1);
  std::vector<int32_t> slots(tests.all().size(), -1);
  forEachPath(forest, tests, [&](Path path, int64_t leaf) {
    const size_t fresh = std::ranges::count_if(path, [&](Turn t) { return slots[t.test] < 0; });
    if (groups.back().tests.size() + fresh > size || groups.back().leaves.size() == size) {
      for (const int32_t test : groups.back().tests) {
        slots[test] = -1;
      }
      groups.emplace_back();
    }
    Group& group = groups.back();
    for (Turn& turn : path) {
      if (slots[turn.test] < 0) {
        slots[turn.test] = static_cast<int32_t>(group.tests.size());
        group.tests.push_back(turn.test);
      }
      turn.test = slots[turn.test];
    }
    group.leaves.push_back(leaf);
    group.paths.push_back(std::move(path));
  });
  if (groups.front().tests.empty()) {
    groups.front().tests.push_back(0);
  }
  return groups;
}

/// How each test gets its column.
enum class Supply {
  /// One layer, with a weight for each term: the fewest cells.
  Dense,
  /// The weights of a test grow with the root of the columns, for two or three more layers as wide.
  Dealt,
  /// As any sparse map, whose weights hardly grow with the columns.
  Selected
};

Supply supplyFor(const SplitTests& tests) {
  // The weights that a dense layer may take in any case, and for each split and member.
  constexpr int64_t kFewWeights = 1 << 16;
  constexpr int64_t kForSplit = 160;
  constexpr int64_t kForMember = 32;
  constexpr int64_t kMostDealt = 6000;
  const int64_t splits = tests.splitCount();
  if (tests.termCount() * splits <=
      kFewWeights + kForSplit * splits + kForMember * tests.memberCount()) {
    return Supply::Dense;
  }
  const int64_t columns = tests.columnCount();
  return columns <= kMostDealt && 2 * columns <= splits ? Supply::Dealt : Supply::Selected;
}

/// The tests of each group, in slots.
struct Outcomes {
  /// [groups, slots, rows]: the test's height where it is passed, and 0 elsewhere.
  Value steps;
  /// [groups, slots]
  std::vector<float> heights;
  /// For each group, the slot of each of its tests.
  std::vector<std::vector<int64_t>> slots;
};

Outcomes outcomesOf(const std::vector<Group>& groups, const SplitTests& tests, Supply supply) {
  std::vector<Dealing::Hand> hands;
  int64_t width = 1;
  for (const Group& group : groups) {
    width = std::max(width, std::ssize(group.tests));
    std::ranges::transform(group.tests, std::back_inserter(hands.emplace_back()),
                           [&](int32_t test) { return tests.all()[test].column; });
  }
  Outcomes outcomes;
  Value values;
  if (supply == Supply::Dealt) {
    const Dealing dealing(tests.columnCount(), hands);
    for (int64_t group = 0; group < std::ssize(groups); ++group) {
      outcomes.slots.push_back(dealing.slotsOf(group));
    }
    width = dealing.slots();
    values = swapAxes(dealing.apply(tests.columns(), 0), 0, 1);
  } else {
    std::vector<int64_t> picked;
    for (Dealing::Hand& hand : hands) {
      outcomes.slots.push_back(axesBetween(0, std::ssize(hand)));
      hand.resize(width, -1);
      picked.insert(picked.end(), hand.begin(), hand.end());
    }
    values =
        supply == Supply::Dense ? tests.columnsAtOnce(picked) : select(tests.columns(), 0, picked);
    values = reshape(values, {std::ssize(groups), width, values.shape[1]});
  }
  std::vector<float> thresholds(values.shape[0] * width);
  for (size_t group = 0; group < groups.size(); ++group) {
    for (size_t i = 0; i < groups[group].tests.size(); ++i) {
      thresholds[group * width + outcomes.slots[group][i]] =
          tests.all()[groups[group].tests[i]].threshold;
    }
  }
  const auto [steps, heights] = stepsAtMost(
      values, values.builder->constant(Tensor::ofFloats({values.shape[0], width, 1}, thresholds)));
  outcomes.steps = steps;
  outcomes.heights = heights.constant.floats();
  return outcomes;
}

}  // namespace

Arrivals::Arrivals(const Forest& forest, const Value& x, const Value& missing) {
  // The maps are as wide as the splits, and each row of a table pays for all of them.
  hits_ = x.builder->leanest({[&] {
    const SplitTests tests(forest, x, missing);
    return x.builder->under({}, [&] { return hitsOf(forest, tests); });
  }});
}

Value Arrivals::hitsOf(const Forest& forest, const SplitTests& tests) {
  const Supply supply = supplyFor(tests);
  const int64_t wanted = supply == Supply::Dealt ? Dealing::outputsOfGroup(tests.columnCount()) : 0;
  const int64_t size = std::max<int64_t>((wanted + kSmallestGroup / 2) / kSmallestGroup, 1);
  const auto groups =
      std::make_shared<const std::vector<Group>>(groupsOf(forest, tests, size * kSmallestGroup));
  const auto outcomes = std::make_shared<const Outcomes>(outcomesOf(*groups, tests, supply));
  const Shape& shape = outcomes->steps.shape;

  int64_t height = 1;
  for (const Group& group : *groups) {
    height = std::max(height, std::ssize(group.leaves));
  }
  leafAt_.resize(shape[0] * height, -1);
  std::vector<float> shifts(leafAt_.size());
  for (int64_t first = 0; const Group& group : *groups) {
    std::ranges::copy(group.leaves, leafAt_.begin() + first);
    std::ranges::transform(group.paths, shifts.begin() + first, [](const Path& path) {
      return static_cast<float>(1 - std::ranges::count(path, true, &Turn::passes));
    });
    first += height;
  }
  const Matrix signs(std::ssize(leafAt_), shape[1], [=](int64_t place, std::span<float> row) {
    const int64_t group = place / height;
    if (group < std::ssize(*groups) && place % height < std::ssize((*groups)[group].paths)) {
      for (const Turn turn : (*groups)[group].paths[place % height]) {
        const int64_t slot = outcomes->slots[group][turn.test];
        row[slot] += (turn.passes ? 1.0F : -1.0F) / outcomes->heights[group * row.size() + slot];
      }
    }
  });
  const Value agreed = applyBlocksLast(outcomes->steps, 0, signs);
  const Value shift =
      agreed.builder->constant(Tensor::ofFloats({shape[0], height, 1}, std::move(shifts)));
  return reshape(unfused(relu(agreed + shift)), {signs.rows(), shape[2]}).with(Facts::truth());
}

Value Arrivals::sums(const std::vector<Forest::Leaf>& leaves, int64_t targets) const {
  std::vector<AxisMatrix::Row> rows(targets);
  for (int64_t place = 0; place < std::ssize(leafAt_); ++place) {
    if (leafAt_[place] >= 0) {
      for (const Tap& tap : leaves[leafAt_[place]]) {
        rows[tap.index].push_back({place, tap.weight});
      }
    }
  }
  const AxisMatrix weights(std::ssize(leafAt_), std::move(rows));
  return swapAxes(hits_.builder->leanest({[&] { return mapAxes(hits_, {{0, weights}}); }}), 0, 1);
}

Value Arrivals::maxima(const std::vector<Forest::Leaf>& leaves, int64_t targets) const {
  LayerBuilder& out = *hits_.builder;
  const int64_t places = std::ssize(leafAt_);
  AxisMatrix::requireRoomFor(targets * places);
  std::vector<float> offered(targets * places, -kLargest);
  for (int64_t place = 0; place < places; ++place) {
    if (leafAt_[place] >= 0) {
      for (const Tap& tap : leaves[leafAt_[place]]) {
        float& cell = offered[tap.index * places + place];
        cell = std::max(cell, tap.weight);
      }
    }
  }
  const Value offers = out.constant(Tensor::ofFloats({targets, places, 1}, std::move(offered)));
  const Value none = out.scalar(-kLargest);
  const Value best = reduce(choose(withRank(hits_, 3), offers, none), {1}, Reduction::Max);
  return swapAxes(
      reshape(choose(atMost(best, none), out.scalar(0), best), {targets, best.shape[2]}), 0, 1);
}

}  // namespace lamina
