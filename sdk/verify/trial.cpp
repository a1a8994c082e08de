#include "sdk/verify/trial.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "sdk/verify/tolerance.hpp"

namespace lamina {
namespace {

/// A value that is within rounding of a jump crosses it in about half of the runs.
constexpr int64_t kNudgedRuns = 16;
/// But each of many rivals for a maximum seldom wins, so a cheap model is searched for longer.
constexpr int64_t kMostRunsForTies = 256;
constexpr int64_t kMostHalvings = 16;
constexpr int64_t kWorkForTies = 200'000'000;

constexpr double kHopeless = 4;

bool isFinite(const Row& row) {
  return std::ranges::all_of(row, [](double value) { return std::isfinite(value); });
}

}  // namespace

Verdict Trial::verdict() const {
  if (comparisons.empty()) {
    return Verdict::NotFinite;
  }
  if (!std::ranges::all_of(comparisons, &Comparison::agrees)) {
    return Verdict::Different;
  }
  return std::ranges::any_of(comparisons, &Comparison::varies) ? Verdict::Equal
                                                               : Verdict::ConstantOutput;
}

Comparer::Comparer(const Source& source, const LayerModel& model, std::vector<Probe> probes)
    : source_(source),
      model_(model),
      probes_(std::move(probes)),
      reference_(source, viewsOf(probes_)) {}

Trial Comparer::run(const SampleSet& samples) {
  std::vector<Expected> expected = inTermsOf(probes_, model_, reference_.run(samples));
  std::vector<size_t> finite;
  for (size_t sample = 0; sample < samples.count; ++sample) {
    if (std::ranges::all_of(expected, [&](const auto& e) { return isFinite(e.rows[sample]); })) {
      finite.push_back(sample);
    }
  }
  for (Expected& tensor : expected) {
    Rows kept;
    for (const size_t sample : finite) {
      kept.push_back(std::move(tensor.rows[sample]));
    }
    tensor.rows = std::move(kept);
  }
  return compare(samples.subset(finite), expected, true);
}

std::vector<Comparison> Comparer::runWhereFinite(const SampleSet& samples, bool measure) {
  std::vector<Expected> expected = inTermsOf(probes_, model_, reference_.run(samples));
  for (Expected& tensor : expected) {
    if (!std::ranges::all_of(tensor.rows, isFinite)) {
      tensor.rows.clear();
    }
  }
  return compare(samples, expected, measure).comparisons;
}

Trial Comparer::compare(SampleSet samples, const std::vector<Expected>& expected, bool measure) {
  Trial trial{.samples = std::move(samples)};
  const std::vector<Rows> actual = actualAt(probes_, model_, trial.samples);
  const bool halfPrecision = source_.computesInHalf();
  std::map<size_t, Tolerance> tolerances;
  std::map<size_t, Tolerance::Judgement> judgements;
  const auto agrees = [&](const auto& entry) {
    const auto& [p, tolerance] = entry;
    return (judgements[p] = tolerance.judge(actual[p])).comparison.agrees();
  };
  for (size_t p = 0; p < probes_.size(); ++p) {
    if (!expected[p].rows.empty()) {
      const auto entry =
          tolerances.try_emplace(p, expected[p], probes_[p].view.shape, halfPrecision).first;
      if (agrees(*entry)) {
        tolerances.erase(entry);
      }
    }
  }
  if (!nudged_ && measure && !tolerances.empty()) {
    nudged_.emplace(source_, viewsOf(probes_));
  }
  // Where results jump, the optimised ones differ by whole steps, which are no rounding.
  if (nudged_ && !nudged_->jumps() && !tolerances.empty()) {
    const auto optimised = inTermsOf(probes_, model_, reference_.runOptimised(trial.samples));
    for (auto& [p, tolerance] : tolerances) {
      if (!optimised.empty()) {
        tolerance.addReordering(optimised[p].rows);
      }
    }
    std::erase_if(tolerances, agrees);
  }
  const int64_t runs = nudged_ && nudged_->jumps() ? std::clamp(kWorkForTies / workOf(model_),
                                                                kNudgedRuns, kMostRunsForTies)
                                                   : kNudgedRuns;
  for (int64_t run = 0; nudged_ && run < runs && !tolerances.empty(); ++run) {
    nudged_->draw();
    bool ran = false;
    const auto nudgeBy = [&](double size, const auto& learn) {
      const auto results = inTermsOf(probes_, model_, nudged_->run(trial.samples, size));
      for (auto& [p, tolerance] : tolerances) {
        if (!results.empty()) {
          learn(tolerance, results[p].rows);
          ran = true;
        }
      }
      std::erase_if(tolerances, agrees);
    };
    if (run < kNudgedRuns) {
      nudgeBy(Tolerance::kStrongNudge,
              [&](Tolerance& t, const Rows& rows) { t.addRounding(rows, trial.samples.far); });
    }
    if (!tolerances.empty() && nudged_->jumps()) {
      // Rivals that are closer than a weak nudge take a fainter one to be told apart.
      const auto halvings = static_cast<int>(run < kNudgedRuns ? 0 : run / 2 % kMostHalvings);
      nudgeBy(std::ldexp(Tolerance::kWeakNudge, -halvings),
              [&](Tolerance& t, const Rows& rows) { t.addJumps(rows, nudged_->quantises()); });
    } else if (!tolerances.empty() && trial.samples.guessed) {
      nudgeBy(Tolerance::kFaintNudge, [](Tolerance& t, const Rows& rows) { t.addChaos(rows); });
    }
    if (!ran) {
      break;
    }
    // Further runs seldom double a response, though they may find a jump or, far out, a tie.
    if (run > 0 && !nudged_->jumps() && !trial.samples.far) {
      std::erase_if(tolerances, [&](const auto& entry) {
        const Comparison& worst = judgements[entry.first].comparison;
        return worst.error > kHopeless * worst.tolerance;
      });
    }
  }
  for (auto& [p, judgement] : judgements) {
    judgement.comparison.layer = model_.layers[probes_[p].layer].name;
    judgement.comparison.tensor = probes_[p].view.tensor;
    trial.worstSample = judgement.comparison.agrees() ? trial.worstSample : judgement.worstSample;
    trial.comparisons.push_back(std::move(judgement.comparison));
  }
  return trial;
}

}  // namespace lamina
