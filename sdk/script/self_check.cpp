#include "sdk/script/self_check.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <new>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/text.hpp"
#include "layers/questions.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/made_up_samples.hpp"
#include "sdk/script/other_rounding.hpp"
#include "sdk/script/server_habits.hpp"
#include "sdk/verify/tolerance.hpp"

namespace lamina {
namespace {

/// Of one layer and row, so that a SAS program stays short.
constexpr size_t kMostCheckedCells = 64;

/// Nothing says how large a model's numbers are, so these are tried until its scores vary.
constexpr ValueBounds kOtherNumbers[] = {{0, 1}, {-64, 64}, {0, 128}, {0, 0x1p12}, {0, 0x1p17}};

/// A layer whose values are compared, and those for each sample.
struct Witness {
  LayerId layer = 0;
  std::vector<LayerData> values;
  /// How far other rounding moves any value of a sample.
  std::vector<double> play;
  double signal = 0;
  double magnitude = 0;

  double usualTolerance() const {
    return Tolerance::kShareOfSignal * signal + Tolerance::kShareOfMagnitude * magnitude +
           Tolerance::kFloor;
  }
  double tolerance() const { return usualTolerance() + 2 * std::ranges::max(play); }

  /// As classes are, which a tie may move by any amount.
  bool isWhole() const {
    return std::ranges::all_of(values, [](const LayerData& row) {
      return std::ranges::all_of(row, [](float value) { return value == std::round(value); });
    });
  }

  double spreadOf(size_t cell) const {
    const auto [low, high] =
        std::ranges::minmax_element(values, {}, [&](const LayerData& row) { return row[cell]; });
    return double{(*high)[cell]} - (*low)[cell];
  }

  void measure() {
    signal = magnitude = 0;
    for (size_t cell = 0; cell < values.front().size(); ++cell) {
      signal = std::max(signal, spreadOf(cell));
      for (const LayerData& row : values) {
        magnitude = std::max<double>(magnitude, std::abs(row[cell]));
      }
    }
  }
};

/// The outputs. One that has no weights yet, or too many values for a table, gives way to a layer
/// before it. A softmax or a jump hides small differences, so the last learned vector is added.
std::vector<Witness> witnessesOf(const LayerModel& model) {
  const std::vector<bool> isSequence = givesTokens(model);
  const auto comesBack = [&](LayerId id) {
    return model.layers[id].shape.size() <= kWidestMap && !isSequence[id];
  };
  std::set<LayerId> layers;
  for (const Binding& output : model.outputs) {
    const Layer& head = model.layers[output.layer];
    for (LayerId id :
         head.is<layer::UntrainedOutput>() ? head.sources : std::vector{output.layer}) {
      while (!comesBack(id) && !model.layers[id].sources.empty()) {
        id = model.layers[id].sources.front();
      }
      if (comesBack(id)) {
        layers.insert(id);
      }
    }
  }
  for (LayerId id = std::ssize(model.layers) - 1; id >= 0; --id) {
    const Layer& layer = model.layers[id];
    if (layer.trainable && layer.activation != Activation::Softmax && layer.shape.area() == 1 &&
        !layer.is<layer::Recurrent>() && comesBack(id)) {
      layers.insert(id);
      break;
    }
  }
  std::vector<Witness> witnesses;
  witnesses.reserve(layers.size());
  for (const LayerId layer : layers) {
    witnesses.push_back({.layer = layer});
  }
  return witnesses;
}

/// Samples, and what they must give.
class Rehearsal {
 public:
  /// If ties show, they are sought again with so many other `errors`.
  Rehearsal(const LayerModel& model, const OtherRounding& rounding, std::vector<Sample> candidates,
            uint32_t errors)
      : samples_(std::move(candidates)), witnesses_(witnessesOf(model)) {
    const auto isSteady = [](const Witness& witness, size_t row) {
      return witness.play[row] <= witness.usualTolerance();
    };
    observe([&](const auto& record) { execute(model, samples_, {.observer = record}); });
    for (uint32_t seed = 0; seed <= errors; ++seed) {
      observe([&](const auto& record) { rounding.run(samples_, seed, record); });
      keepIf([](const Witness& witness, size_t row) { return std::isfinite(witness.play[row]); });
      if (rowsThat(isSteady).size() == samples_.size()) {
        break;
      }
    }
    // In a quantised network every sample has ties. Then the tolerance must allow for them.
    isSteady_ = 2 * rowsThat(isSteady).size() > samples_.size();
    if (isSteady_) {
      keepIf(isSteady);
      keepIf([](const Witness& /*witness*/, size_t row) { return row < kFewSamples; });
    }
    std::erase_if(witnesses_, [&](const Witness& witness) {
      return samples_.size() < 2 ||
             (!isSteady_ && (witness.isWhole() || 2 * witness.tolerance() > witness.magnitude));
    });
  }

  const std::vector<Sample>& samples() const { return samples_; }
  const std::vector<Witness>& witnesses() const { return witnesses_; }

  /// From 0 to 1, which is good enough: enough rows whose scores vary, but not with rounding.
  double merit() const {
    constexpr double kEnoughSignal = 0.02;
    constexpr double kOfUnsteady = 1e-6;
    if (witnesses_.empty()) {
      return 0;
    }
    double share = 0;
    for (const Witness& witness : witnesses_) {
      const double enough = kEnoughSignal * witness.magnitude + Tolerance::kFloor;
      share += std::clamp(witness.signal / enough, 4 * kOfUnsteady, 1.0);
    }
    share *= std::min(static_cast<double>(samples_.size()) / kFewSamples, 1.0);
    return share / static_cast<double>(witnesses_.size()) * (isSteady_ ? 1 : kOfUnsteady);
  }

 private:
  /// Calls `run(observer)`. The first run gives the values, and each later one their play.
  template <class Run>
  void observe(Run run) {
    std::map<LayerId, Witness*> byLayer;
    for (Witness& witness : witnesses_) {
      witness.values.resize(samples_.size());
      witness.play.resize(samples_.size());
      byLayer[witness.layer] = &witness;
    }
    if (witnesses_.empty()) {
      return;
    }
    run([&](LayerId id, size_t sample, std::span<const float> values) {
      if (const auto found = byLayer.find(id); found != byLayer.end()) {
        LayerData& expected = found->second->values[sample];
        double& play = found->second->play[sample];
        if (expected.empty()) {
          expected.assign(values.begin(), values.end());
        }
        for (size_t cell = 0; cell < values.size(); ++cell) {
          const double moved = std::abs(double{values[cell]} - expected[cell]);
          play = std::isfinite(moved) ? std::max(play, moved) : HUGE_VAL;
        }
      }
    });
  }

  /// Those for which `test(witness, row)` holds of every witness.
  template <class Test>
  std::vector<size_t> rowsThat(Test test) const {
    std::vector<size_t> rows;
    for (size_t row = 0; row < samples_.size(); ++row) {
      if (std::ranges::all_of(witnesses_, [&](const Witness& one) { return test(one, row); })) {
        rows.push_back(row);
      }
    }
    return rows;
  }

  template <class Test>
  void keepIf(Test test) {
    const std::vector<size_t> rows = rowsThat(test);
    const auto narrow = [&]<class T>(std::vector<T>& all) {
      std::vector<T> kept;
      kept.reserve(rows.size());
      for (const size_t row : rows) {
        kept.push_back(std::move(all[row]));
      }
      all = std::move(kept);
    };
    narrow(samples_);
    for (Witness& witness : witnesses_) {
      narrow(witness.values);
      narrow(witness.play);
      if (!rows.empty()) {
        witness.measure();
      }
    }
  }

  std::vector<Sample> samples_;
  std::vector<Witness> witnesses_;
  bool isSteady_ = false;
};

/// A large model gets fewer candidates, and fewer tries.
Rehearsal bestRehearsalOf(const LayerModel& model) {
  constexpr uint32_t kFurtherErrors = 4;
  constexpr int64_t kMostCheapWork = 50'000'000;
  const int64_t tokens = tokensOf(model);
  int64_t work = 0;
  for (const Layer& layer : model.layers) {
    work += multiplyAdds(layer, tokens) + layer.shape.size();
  }
  const bool isCheap = work <= kMostCheapWork;
  const OtherRounding rounding(model);
  const size_t count = kFewSamples * (isCheap ? 2 : 1);
  const uint32_t errors = isCheap ? kFurtherErrors : 0;
  const std::vector<Sample> usual = madeUpSamples(model, count);
  Rehearsal best(model, rounding, usual, errors);
  for (const ValueBounds& numbers : kOtherNumbers) {
    if (isCheap ? best.merit() == 1 : best.merit() > 0) {
      break;
    }
    std::vector<Sample> samples = madeUpSamples(model, count, numbers);
    if (samples == usual) {
      break;
    }
    if (Rehearsal next(model, rounding, std::move(samples), errors); next.merit() > best.merit()) {
      best = std::move(next);
    }
  }
  return best;
}

/// The one that varies most, of each of so many runs of cells.
std::vector<size_t> cellsToCompare(const Witness& witness) {
  std::vector<size_t> all(witness.values.front().size());
  std::iota(all.begin(), all.end(), 0);
  const size_t count = std::min(all.size(), kMostCheckedCells);
  std::vector<size_t> cells;
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i * all.size() / count;
    const auto run = std::span(all).subspan(first, (i + 1) * all.size() / count - first);
    cells.push_back(std::ranges::max(run, {}, [&](size_t cell) { return witness.spreadOf(cell); }));
  }
  return cells;
}

/// The shortest decimal that gives back the float.
double inDigits(float value) { return parseNumber<double>(fmt::to_string(value)).value_or(value); }

Json comparisonOf(const LayerModel& model, const Witness& witness) {
  const Layer& layer = model.layers[witness.layer];
  const std::string_view order = question::cellOrderOf(model.server, question::kMapOrder);
  const std::vector<int64_t> served =
      question::cellsInOrder(layer.shape, order.empty() ? question::kCellOrders[0] : order);
  const std::vector<size_t> cells = cellsToCompare(witness);
  Json places = Json::array();
  for (const size_t cell : cells) {
    places.push_back(std::ranges::find(served, static_cast<int64_t>(cell)) - served.begin());
  }
  Json values = Json::array();
  for (const LayerData& row : witness.values) {
    Json& own = values.emplace_back();
    for (const size_t cell : cells) {
      own.push_back(inDigits(row[cell]));
    }
  }
  return {{"layer", layer.name},
          {"size", layer.shape.size()},
          {"tolerance", inDigits(static_cast<float>(witness.tolerance()))},
          {"cells", cells},
          {"places", std::move(places)},
          {"values", std::move(values)}};
}

std::string adviceFor(const std::vector<std::string>& assumptions) {
  return fmt::format(
      "{}. The probe (lamina probe) finds where the server differs; convert again with its "
      "server.json",
      assumptions.empty() ? "The model lists no assumption"
                          : fmt::format("The model assumes {}", fmt::join(assumptions, ", ")));
}

}  // namespace

Json selfCheckOf(const LayerModel& model) {
  try {
    const Rehearsal rehearsal = bestRehearsalOf(model);
    if (rehearsal.witnesses().empty()) {
      return {{"obstacle", "no made-up row gives scores that can be compared"}};
    }
    Json rows = Json::array();
    for (const Sample& sample : rehearsal.samples()) {
      rows.push_back(rowForServer(model, sample));
    }
    Json compared = Json::array();
    for (const Witness& witness : rehearsal.witnesses()) {
      compared.push_back(comparisonOf(model, witness));
    }
    const std::vector<std::string> assumptions = assumptionsOf(model);
    return {{"obstacle", nullptr},
            {"rows", std::move(rows)},
            {"compared", std::move(compared)},
            {"assumptions", assumptions},
            {"advice", adviceFor(assumptions)}};
  } catch (const std::bad_alloc&) {
    return {{"obstacle", "this machine has too little memory to run the model"}};
  }
}

}  // namespace lamina
