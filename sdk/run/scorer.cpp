#include "sdk/run/scorer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/file.hpp"
#include "base/scan.hpp"
#include "base/text.hpp"
#include "layers/lengths.hpp"
#include "sdk/table/pieces.hpp"

namespace lamina {
namespace {

Sample zerosFor(const LayerModel& model) {
  Sample sample;
  for (const Binding& input : model.inputs) {
    sample.push_back(input.length ? valuesForLength(input, 1, tokensOf(model))
                                  : LayerData(model.layers.at(input.layer).shape.size()));
  }
  return sample;
}

}  // namespace

Scorer::Scorer(Entrance& entrance, const ScoreOptions& options, Results* results)
    : model_(entrance.model()),
      entrance_(entrance),
      options_(options),
      results_(results),
      overflows_(model_.outputs.size()) {}

void Scorer::runLayers(const LayerObserver& observer) {
  Sample zeros;
  for (size_t row = 0; row < block_.size(); ++row) {
    if (!block_.isComplete(row)) {
      if (zeros.empty()) {
        zeros = zerosFor(model_);
      }
      putSample(block_.samples, row, zeros);
    }
  }
  const Executor& executor = executor_ ? *executor_ : executor_.emplace(model_);
  executor.run(block_.samples, block_.results, processorCount(), observer);
}

void Scorer::takeResults() {
  resizeFor(block_.results, model_.outputs, block_.size());
  for (size_t row = 0; row < block_.size(); ++row) {
    if (!block_.isComplete(row)) {
      continue;
    }
    if (const std::optional<Sample> result = results_->take(block_.indexOf(row))) {
      putSample(block_.results, row, *result);
    } else {
      block_.states[row] = RowBlock::State::LacksResult;
      ++withoutResult_;
    }
  }
}

void Scorer::seekOverflows() {
  for (size_t i = 0; i < overflows_.size(); ++i) {
    const bool mayOverflow = !allFinite(block_.results.data[i]);
    for (size_t row = 0; mayOverflow && !overflows_[i] && row < block_.size(); ++row) {
      overflows_[i] = block_.isComplete(row) && !allFinite(valuesAt(block_.results, i, row));
    }
  }
}

void Scorer::leaveLayers() {
  if (const WholeModel* whole = entrance_.whole()) {
    block_.tensors.resize(block_.size());
    block_.outputs.resize(block_.size());
    entrance_.forEachComplete(block_, [&](size_t row) {
      block_.outputs[row] =
          whole->leave(std::move(block_.tensors[row]), sampleAt(block_.results, row));
    });
    return;
  }
  for (size_t i = 0; i < model_.outputs.size(); ++i) {
    if (const TensorView& view = model_.outputs[i].view; !view.order.empty()) {
      inPieces(block_.size(), [&](const RowPiece& piece) {
        for (size_t row = piece.first; row < piece.end; ++row) {
          const std::span<float> values = valuesAt(block_.results, i, row);
          std::ranges::copy(toTensorOrder(view, values), values.begin());
        }
      });
    }
  }
}

bool Scorer::next(const LayerObserver& observer) {
  block_.outputs.clear();
  if (!entrance_.next(block_)) {
    if (results_ != nullptr) {
      results_->requireAllTaken();
    }
    return false;
  }
  if (results_ == nullptr) {
    runLayers(observer);
  } else {
    takeResults();
  }
  unscored_ +=
      std::ssize(block_.states) - std::ranges::count(block_.states, RowBlock::State::Complete);
  seekOverflows();
  leaveLayers();
  for (size_t row = 0; onRow && row < block_.size(); ++row) {
    onRow(block_, row);
  }
  if (options_.onProgress && entrance_.intake().count() > 0) {
    options_.onProgress(entrance_.done(), entrance_.intake().count());
  }
  return true;
}

std::vector<std::string> Scorer::notes() const {
  std::vector<std::string> notes = entrance_.notes();
  if (withoutResult_ > 0) {
    notes.push_back(fmt::format("no score for {} that the server's results lack",
                                counted(withoutResult_, "row")));
  }
  for (size_t i = 0; i < model_.outputs.size(); ++i) {
    const Binding& output = model_.outputs[i];
    const std::string& name = output.view.tensor;
    if (model_.layers[output.layer].is<layer::UntrainedOutput>()) {
      if (results_ == nullptr) {
        notes.push_back(
            fmt::format("the last layer is untrained, so '{}' is what it would read", name));
      }
    } else if (output.softmaxAdded) {
      notes.push_back(fmt::format(
          "the values are the softmax of '{}', which the conversion added (--head exact omits it)",
          name));
    }
    if (overflows_[i]) {
      notes.push_back(fmt::format("'{}' includes NaN or infinity", name));
    }
  }
  return notes;
}

void requireNoInput(const std::filesystem::path& file,
                    const std::multimap<std::string, Samples>& inputs) {
  for (const auto& [name, samples] : inputs) {
    const auto* input = std::get_if<std::filesystem::path>(&samples);
    if (input != nullptr && isSameFile(file, *input)) {
      throw Error(fmt::format("writing '{}' would replace an input", file.string()));
    }
  }
}

}  // namespace lamina
