#include "converters/operators/tables/tree_sets.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "converters/program/refusal.hpp"

namespace lamina {
namespace {

void requireNoCircle(const Forest& forest) {
  enum class State : uint8_t { New, Open, Closed };
  std::vector<State> states(forest.splits.size());
  for (std::vector pending = forest.roots; !pending.empty();) {
    const Forest::Branch at = pending.back();
    if (at < 0 || states[at] != State::New) {
      if (at >= 0) {
        states[at] = State::Closed;
      }
      pending.pop_back();
      continue;
    }
    states[at] = State::Open;
    for (const Forest::Branch next : {forest.splits[at].passed, forest.splits[at].failed}) {
      requireValid(next < 0 || states[next] != State::Open, "one of its trees leads in a circle");
      pending.push_back(next);
    }
  }
}

class SetJoiner {
 public:
  explicit SetJoiner(Forest& forest) : forest_(forest) {}

  /// From the roots down, so that copies are compared before either is changed.
  void run() {
    std::vector<bool> seen(forest_.splits.size());
    for (std::vector pending = forest_.roots; !pending.empty();) {
      const Forest::Branch at = pending.back();
      pending.pop_back();
      if (at >= 0 && !seen[at]) {
        seen[at] = true;
        Forest::Split& split = forest_.splits[at];
        if (split.members) {
          joinChain(split, *split.members);
        }
        pending.insert(pending.end(), {split.passed, split.failed});
      }
    }
  }

 private:
  void joinChain(Forest::Split& first, std::vector<float>& members) {
    while (first.failed >= 0) {
      const Forest::Split& next = forest_.splits[first.failed];
      if (!next.members || next.feature != first.feature || !areAlike(first.passed, next.passed)) {
        break;
      }
      Forest::requireFewSteps(steps_ += std::ssize(*next.members));
      members.insert(members.end(), next.members->begin(), next.members->end());
      first.missingPasses = first.missingPasses || next.missingPasses;
      first.failed = next.failed;
    }
    std::ranges::sort(members);
    members.erase(std::ranges::unique(members).begin(), members.end());
  }

  bool areAlike(Forest::Branch first, Forest::Branch second) {
    for (std::vector pending{std::pair{first, second}}; !pending.empty();) {
      const auto [a, b] = pending.back();
      pending.pop_back();
      Forest::requireFewSteps(++steps_);
      if (a == b || (a < 0 && b < 0 && forest_.leaves[~a] == forest_.leaves[~b])) {
        continue;
      }
      if (a < 0 || b < 0) {
        return false;
      }
      const Forest::Split& x = forest_.splits[a];
      const Forest::Split& y = forest_.splits[b];
      if (x.feature != y.feature || x.threshold != y.threshold || x.members != y.members ||
          x.missingPasses != y.missingPasses) {
        return false;
      }
      pending.insert(pending.end(), {{x.passed, y.passed}, {x.failed, y.failed}});
    }
    return true;
  }

  Forest& forest_;
  int64_t steps_ = 0;
};

}  // namespace

void joinSets(Forest& forest) {
  requireNoCircle(forest);
  SetJoiner(forest).run();
}

}  // namespace lamina
