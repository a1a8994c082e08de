#include "sdk/run/entrance.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/text.hpp"
#include "sdk/run/outline.hpp"

namespace lamina {
namespace {

/// Bounded by the memory of the model's ends, and by the time until progress is shown. A power of
/// two spreads evenly over the cores, and is the same however many they are.
size_t rowsInABlock(const LayerModel& model) {
  constexpr int64_t kMostValues = 1 << 22;
  constexpr int64_t kMostMultiplyAdds = int64_t{1} << 36;
  constexpr int64_t kEnoughForTheCores = 16;
  // A split model's rows also hold tensors whose size is not known.
  const int64_t most = model.pipeline ? 1 << 10 : 1 << 14;
  int64_t values = 1;
  const auto count = [&](const std::vector<Binding>& ends) {
    for (const Binding& end : ends) {
      values += elementCount(end.view.shape);
    }
  };
  count(model.inputs);
  count(model.outputs);
  if (model.pipeline) {
    count(model.pipeline->inputs);
  }
  const int64_t tokens = tokensOf(model);
  int64_t work = 1;
  for (const Layer& layer : model.layers) {
    work += multiplyAdds(layer, tokens);
  }
  const int64_t inTime = std::max(kMostMultiplyAdds / work, kEnoughForTheCores);
  return std::bit_floor<size_t>(
      std::clamp<int64_t>(std::min(kMostValues / values, inTime), 1, most));
}

std::optional<LayerModel> outlineIfSplit(const LayerModel& model) {
  return model.pipeline ? std::optional(outlineOf(model)) : std::nullopt;
}

std::unique_ptr<WholeModel> partsToRun(const LayerModel& model) {
  return model.pipeline ? std::make_unique<WholeModel>(model) : nullptr;
}

}  // namespace

Entrance::Entrance(const LayerModel& model, const std::multimap<std::string, Samples>& inputs,
                   const std::vector<std::string>& keep, const SeriesColumns& series)
    : model_(model),
      outline_(outlineIfSplit(model)),
      intake_(Intake::open(outline(), inputs, keep, series)),
      whole_(partsToRun(model)),
      rowsInABlock_(rowsInABlock(model)) {}

Entrance::Entrance(const LayerModel& model, std::unique_ptr<Intake> intake)
    : model_(model),
      outline_(outlineIfSplit(model)),
      intake_(std::move(intake)),
      whole_(partsToRun(model)),
      rowsInABlock_(rowsInABlock(model)) {}

bool Entrance::next(RowBlock& block) {
  intake_->read(rowsInABlock_, block);
  block.first = std::exchange(done_, done_ + static_cast<int64_t>(block.size()));
  if (!block.tensors.empty()) {
    passFirstPart(block);
  }
  for (size_t row = 0; row < block.size(); ++row) {
    if (block.states[row] == RowBlock::State::HasGap && withGaps_++ == 0) {
      firstWithGap_ = block.indexOf(row);
    }
  }
  return block.size() > 0;
}

void Entrance::passFirstPart(RowBlock& block) {
  resizeFor(block.samples, model_.inputs, block.size());
  std::vector<int64_t> unknownTexts(block.size());
  forEachComplete(block, [&](size_t row) {
    WholeModel::Entry entry = whole_->enter(block.tensors[row]);
    block.tensors[row] = std::move(entry.carried);
    unknownTexts[row] = entry.unknownTexts;
    if (entry.sample) {
      putSample(block.samples, row, *entry.sample);
    } else {
      block.states[row] = RowBlock::State::HasGap;
    }
  });
  for (size_t row = 0; row < block.size(); ++row) {
    firstWithUnknown_ = unknownTexts_ == 0 ? block.indexOf(row) : firstWithUnknown_;
    unknownTexts_ += unknownTexts[row];
  }
}

void Entrance::forEachComplete(const RowBlock& block,
                               const std::function<void(size_t)>& task) const {
  forEachRow(
      block.size(), [&](size_t row) { return intake_->name(block.indexOf(row)); },
      [&](size_t row) {
        if (block.isComplete(row)) {
          task(row);
        }
      });
}

std::vector<std::string> Entrance::notes() const {
  std::vector<std::string> notes = intake_->notes();
  if (unknownTexts_ > 0) {
    notes.push_back(fmt::format("the model took {} for none of its categories, first in {}",
                                counted(unknownTexts_, "text"), intake_->name(firstWithUnknown_)));
  }
  if (withGaps_ > 0) {
    notes.push_back(fmt::format(
        "no score for {} with a missing value that the model does not handle; the first is {}",
        counted(withGaps_, "row"), intake_->name(firstWithGap_)));
  }
  return notes;
}

}  // namespace lamina
