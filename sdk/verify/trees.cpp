#include "sdk/verify/trees.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <stdexcept>

#include "converters/graph/queries.hpp"
#include "sdk/verify/operations.hpp"

namespace lamina {
namespace {

using Mode = Trees::Mode;
using Integers = std::vector<int64_t>;

constexpr std::string_view kModeNames[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",   "BRANCH_GT",
                                           "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER"};

/// One node's trees, numbered from 0.
struct Ensemble {
  std::vector<Trees::Branch> branches;
  std::vector<size_t> roots;
};

Integers integersOf(const Node& node, std::string_view key) {
  return attributeOr(node, key, Integers{});
}

Row realsOf(const Node& node, const std::string& key) {
  for (const std::string& name : {key, key + "_as_tensor"}) {
    if (const auto* tensor = node.attribute<Tensor>(name)) {
      return tensor->doubles();
    }
  }
  const auto floats = attributeOr(node, key, std::vector<float>{});
  return {floats.begin(), floats.end()};
}

/// With what both spellings have in common.
std::vector<Trees::Branch> branchesOf(const Node& node, const std::string& thresholdsKey) {
  const Row thresholds = realsOf(node, thresholdsKey);
  const Integers features = integersOf(node, "nodes_featureids");
  const Integers missing = integersOf(node, "nodes_missing_value_tracks_true");
  std::vector<Trees::Branch> branches(features.size());
  for (size_t i = 0; i < branches.size(); ++i) {
    branches[i] = {.feature = static_cast<size_t>(features[i]),
                   .values = {thresholds.at(i)},
                   .missingIsTrue = i < missing.size() && missing[i] != 0};
  }
  return branches;
}

Ensemble ensembleOfIds(const Node& node) {
  Ensemble ensemble{branchesOf(node, "nodes_values")};
  const Integers trees = integersOf(node, "nodes_treeids");
  const Integers ids = integersOf(node, "nodes_nodeids");
  std::map<std::pair<int64_t, int64_t>, size_t> places;
  std::set<int64_t> rooted;
  for (size_t i = 0; i < ensemble.branches.size(); ++i) {
    places[{trees.at(i), ids.at(i)}] = i;
    if (rooted.insert(trees[i]).second) {
      ensemble.roots.push_back(i);
    }
  }
  const auto modes = attributeOr(node, "nodes_modes", std::vector<std::string>{});
  const Integers ifTrue = integersOf(node, "nodes_truenodeids");
  const Integers ifFalse = integersOf(node, "nodes_falsenodeids");
  for (size_t i = 0; i < ensemble.branches.size(); ++i) {
    Trees::Branch& branch = ensemble.branches[i];
    branch.mode = static_cast<Mode>(std::ranges::find(kModeNames, modes.at(i)) - kModeNames);
    if (branch.mode != Mode::Leaf) {
      branch.ifTrue = places.at({trees[i], ifTrue.at(i)});
      branch.ifFalse = places.at({trees[i], ifFalse.at(i)});
    }
  }
  return ensemble;
}

Ensemble ensembleOfPositions(const Node& node) {
  Ensemble ensemble{branchesOf(node, "nodes_splits")};
  const size_t splits = ensemble.branches.size();
  const Row modes = realsOf(node, "nodes_modes");
  const Integers ifTrue = integersOf(node, "nodes_truenodeids");
  const Integers ifFalse = integersOf(node, "nodes_falsenodeids");
  const Integers trueIsLeaf = integersOf(node, "nodes_trueleafs");
  const Integers falseIsLeaf = integersOf(node, "nodes_falseleafs");
  // NaN ends each set.
  const Row members = realsOf(node, "membership_values");
  auto nextSet = members.begin();
  for (size_t i = 0; i < splits; ++i) {
    Trees::Branch& branch = ensemble.branches[i];
    branch.mode = static_cast<Mode>(std::clamp(modes.at(i), 0.0, 6.0));
    branch.ifTrue = ifTrue.at(i) + (trueIsLeaf.at(i) != 0 ? splits : 0);
    branch.ifFalse = ifFalse.at(i) + (falseIsLeaf.at(i) != 0 ? splits : 0);
    if (branch.mode == Mode::Member) {
      const auto end = std::find_if(nextSet, members.end(), [](double v) { return std::isnan(v); });
      branch.values.assign(nextSet, end);
      nextSet = end == members.end() ? end : end + 1;
    }
  }
  ensemble.branches.resize(splits + integersOf(node, "leaf_targetids").size());
  const Integers roots = integersOf(node, "tree_roots");
  ensemble.roots.assign(roots.begin(), roots.end());
  return ensemble;
}

std::optional<Ensemble> ensembleOf(const Node& node, size_t width) {
  Ensemble ensemble;
  try {
    ensemble = node.op == "TreeEnsemble" ? ensembleOfPositions(node) : ensembleOfIds(node);
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
  const auto exists = [&](size_t branch) { return branch < ensemble.branches.size(); };
  const auto fits = [&](const Trees::Branch& branch) {
    return branch.mode == Mode::Leaf ||
           (branch.feature < width && exists(branch.ifTrue) && exists(branch.ifFalse));
  };
  return std::ranges::all_of(ensemble.branches, fits) && std::ranges::all_of(ensemble.roots, exists)
             ? std::optional(std::move(ensemble))
             : std::nullopt;
}

bool isMember(const Trees::Branch& split, double value) {
  return std::ranges::find(split.values, value) != split.values.end();
}

}  // namespace

bool Trees::Branch::holdsFor(double value) const {
  if (missingIsTrue && std::isnan(value)) {
    return true;
  }
  switch (mode) {
    case Mode::AtMost:
      return value <= values[0];
    case Mode::Below:
      return value < values[0];
    case Mode::AtLeast:
      return value >= values[0];
    case Mode::Above:
      return value > values[0];
    default:
      return isMember(*this, value) != (mode == Mode::Unequal);
  }
}

Trees::Trees(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    const Shape* shape = isTreeEnsemble(*node) ? inputShape(graph, *node, 0) : nullptr;
    if (shape == nullptr || shape->empty() || shape->back() <= 0) {
      continue;
    }
    const auto width = static_cast<size_t>(shape->back());
    std::optional<Ensemble> ensemble = ensembleOf(*node, width);
    if (!ensemble) {
      continue;
    }
    auto operand = std::ranges::find(operands, node->inputs[0], &Operand::tensor);
    if (operand == operands.end()) {
      operand = operands.insert(operand, {node->inputs[0], featureCount(), width});
    }
    const size_t first = branches.size();
    for (Branch& branch : ensemble->branches) {
      branch.feature += operand->first;
      branch.ifTrue += first;
      branch.ifFalse += first;
      branches.push_back(std::move(branch));
    }
    for (const size_t root : ensemble->roots) {
      roots.push_back(first + root);
    }
  }
}

size_t Trees::featureCount() const {
  return operands.empty() ? 0 : operands.back().first + operands.back().width;
}

int64_t Trees::leafCount() const { return std::ranges::count(branches, Mode::Leaf, &Branch::mode); }

std::vector<std::string> Trees::tensors() const {
  std::vector<std::string> names(operands.size());
  std::ranges::transform(operands, names.begin(), &Operand::tensor);
  return names;
}

Row Trees::featuresIn(const Rows& values) const {
  Row features;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].size() < operands[i].width) {
      return {};
    }
    features.insert(features.end(), values[i].data(), values[i].data() + operands[i].width);
  }
  return features;
}

std::vector<size_t> Trees::leavesFor(const Row& features) const {
  std::vector<size_t> leaves = roots;
  for (size_t& at : leaves) {
    while (branches[at].mode != Mode::Leaf) {
      at = branches[at].next(branches[at].holdsFor(features[branches[at].feature]));
    }
  }
  return leaves;
}

void Passage::narrow(const Trees::Branch& split, bool outcome) {
  missing_ = missing_ && split.holdsFor(std::numeric_limits<double>::quiet_NaN()) == outcome;
  if (split.mode >= Mode::Equal) {
    narrowTo(split.values, outcome != (split.mode == Mode::Unequal));
    return;
  }
  const double threshold = split.values[0];
  if (std::isnan(threshold)) {
    high_ = outcome ? -HUGE_VAL : high_;
    return;
  }
  const bool below = outcome == (split.mode <= Mode::Below);
  const double edge = split.holdsFor(threshold) == outcome
                          ? threshold
                          : std::nextafter(threshold, below ? -HUGE_VAL : HUGE_VAL);
  if (below) {
    high_ = std::min(high_, edge);
  } else {
    low_ = std::max(low_, edge);
  }
}

void Passage::narrowTo(Row values, bool among) {
  std::erase_if(values, [&](double v) { return std::isnan(v) || !admits(v); });
  if (!among && values.empty()) {
    return;
  }
  std::ranges::sort(values);
  Row listed;
  if (among) {
    listed = std::move(values);
  } else if (onlyListed_) {
    std::ranges::copy_if(*listed_, std::back_inserter(listed),
                         [&](double v) { return !std::ranges::binary_search(values, v); });
  } else {
    std::ranges::merge(*listed_, values, std::back_inserter(listed));
  }
  listed_ = std::make_shared<const Row>(std::move(listed));
  onlyListed_ = onlyListed_ || among;
}

bool Passage::admits(double value) const {
  if (std::isnan(value)) {
    return missing_;
  }
  return low_ <= value && value <= high_ &&
         std::ranges::binary_search(*listed_, value) == onlyListed_;
}

bool Passage::isShut() const {
  const auto isAdmitted = [&](double v) { return admits(v); };
  return !missing_ && (low_ > high_ || (onlyListed_ && std::ranges::none_of(*listed_, isAdmitted)));
}

std::optional<double> Passage::entryFrom(double value) const {
  if (low_ > high_) {
    return std::nullopt;
  }
  const double nearest = std::clamp(std::isnan(value) ? 0 : value, low_, high_);
  Row candidates{nearest};
  // Categories are mostly counted, so the numbers beside a set are likely to be outside it.
  const double beside = onlyListed_ ? 0 : 1;
  for (const double each : *listed_) {
    candidates.insert(candidates.end(), {each + beside, each - beside});
  }
  candidates.push_back(low_ / 2 + high_ / 2);
  const auto found =
      std::ranges::find_if(candidates, [&](double v) { return std::isfinite(v) && admits(v); });
  return found == candidates.end() ? std::nullopt : std::optional(*found);
}

}  // namespace lamina
