#include "sdk/run/series.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.hpp"
#include "lamina/error.hpp"
#include "layers/lengths.hpp"
#include "sdk/run/classes.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/table/cells.hpp"
#include "sdk/table/last_steps.hpp"
#include "sdk/table/pieces.hpp"

namespace lamina {
namespace {

bool hasATokenForEachStep(const LayerModel& model, const Binding& input) {
  const std::vector<int64_t> offsets = offsetsOf(input.view);
  const int64_t tokenSize = model.layers[input.layer].shape.width;
  std::map<std::string_view, int64_t> steps;
  for (size_t element = 0; const std::string& name : input.names) {
    if (offsets[element++] / tokenSize != steps[name]++) {
      return false;
    }
  }
  return isSeries(input);
}

/// A length counts tokens, so it follows from a series only if those are its steps.
std::optional<size_t> lengthInSteps(const LayerModel& model) {
  std::optional<size_t> length;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (model.inputs[i].length) {
      length = i;
    } else if (model.type != ModelType::Rnn || !hasATokenForEachStep(model, model.inputs[i])) {
      return std::nullopt;
    }
  }
  return length;
}

InputCells cellsOfSteps(const LayerModel& model, const std::filesystem::path& file,
                        const std::vector<std::string>& keep, const SeriesColumns& series,
                        std::optional<size_t> length) {
  if (series.time.empty()) {
    throw Error("--by needs --time, the column that orders the steps of a series");
  }
  if (std::ranges::none_of(model.inputs, isSeries)) {
    throw Error(fmt::format(
        "the layers do not say which columns are the values of one step; convert with their names, "
        "as in --names {}=flow,heat",
        model.inputs.front().view.tensor));
  }
  std::vector<std::string> kept = series.by;
  UniqueNames keys;
  std::ranges::for_each(series.by, [&](const std::string& key) { keys.reserve(key); });
  if (keys.isTaken(series.time)) {
    throw Error(fmt::format("the column '{}' cannot be both --by and --time", series.time));
  }
  std::ranges::copy_if(keep, std::back_inserter(kept),
                       [&](const std::string& column) { return !keys.isTaken(column); });
  std::vector<std::vector<std::string>> sources = columnsInFile(model);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i == length) {
      sources[i].clear();
    } else if (isSeries(model.inputs[i])) {
      sources[i] = model.inputs[i].names;
    }
  }
  return {model, file, kept, sources, series.time};
}

}  // namespace

SeriesIntake::SeriesIntake(const LayerModel& model, const std::filesystem::path& file,
                           const std::vector<std::string>& keep, const SeriesColumns& series)
    : model_(model),
      keys_(series.by.size()),
      length_(lengthInSteps(model)),
      cells_(cellsOfSteps(model, file, keep, series, length_)) {
  findFields();
  readSeries();
}

void SeriesIntake::findFields() {
  for (size_t input = 0; input < model_.inputs.size(); ++input) {
    std::map<size_t, std::vector<int64_t>> byColumn;
    for (int64_t element = 0; const size_t column : cells_.columns(input)) {
      byColumn[column].push_back(element++);
    }
    for (auto& [column, elements] : byColumn) {
      steps_ = std::max(steps_, std::ssize(elements));
      fields_.push_back({input, std::move(elements)});
    }
  }
}

/// Only once the order is known can a cell be read, since its element has the rule for it.
void SeriesIntake::readSeries() {
  TableReader& reader = cells_.reader();
  const LastSteps last = lastStepsOf(reader, keys_, cells_.timeColumn(), steps_);
  size_t size = 0;
  series_.reserve(last.counts.size());
  for (const int64_t steps : last.counts) {
    if (!isTooShort(series_.emplace_back(Series{.steps = steps, .start = size}))) {
      for (const Field& field : fields_) {
        size += std::min(steps, std::ssize(field.elements));
      }
    }
  }
  values_.resize(size);
  for (const auto& [row, series, later] : last.steps) {
    reader.moveTo(row);
    readStep(series_[series], later);
  }
}

void SeriesIntake::readStep(Series& series, int64_t later) {
  const TableRow& row = cells_.reader().current();
  if (later == 0) {
    series.kept.resize(cells_.keptCount());
    cells_.keep(row, series.kept);
  }
  if (isTooShort(series)) {
    return;
  }
  size_t start = series.start;
  for (const auto& [input, elements] : fields_) {
    const int64_t steps = std::min(series.steps, std::ssize(elements));
    if (const int64_t step = steps - 1 - later; step >= 0) {
      values_[start + step] = cells_.read(row, input, elements[step], aside_);
    }
    start += steps;
  }
}

void SeriesIntake::fill(const Series& series, InputValues& values) const {
  size_t next = series.start;
  for (const auto& [input, elements] : fields_) {
    for (int64_t step = 0; const int64_t element : elements) {
      values[input][element] =
          step++ < series.steps ? values_[next++] : cells_.encoder(input).padding(element);
    }
  }
  if (length_) {
    const LayerData told = valuesForLength(model_.inputs[*length_], series.steps, steps_);
    values[*length_].assign(told.begin(), told.end());
  }
}

void SeriesIntake::read(size_t most, RowBlock& block) {
  block.reset(model_, std::min(most, series_.size() - done_), cells_.keptCount());
  const size_t first = std::exchange(done_, done_ + block.size());
  inPieces(block.size(), [&](const RowPiece& piece) {
    InputValues values = cells_.emptyValues();
    for (size_t row = piece.first; row < piece.end; ++row) {
      const Series& series = series_[first + row];
      std::ranges::copy(series.kept, block.keptOf(row).begin());
      if (isTooShort(series)) {
        block.states[row] = RowBlock::State::TooShort;
        continue;
      }
      try {
        fill(series, values);
        cells_.put(values, aside_, block, row);
      } catch (const Error& error) {
        throw Error(fmt::format("{}: {}", name(static_cast<int64_t>(first + row)), error.what()));
      }
    }
  });
}

std::string SeriesIntake::name(int64_t row) const {
  std::string name = cells_.reader().path().string();
  for (size_t key = 0; key < keys_; ++key) {
    name += fmt::format(", {} {}", cells_.reader().name(key),
                        unpadded(series_[row].kept[key].value_or("")));
  }
  return name;
}

std::vector<std::string> SeriesIntake::notes() const {
  std::vector<std::string> notes = aside_.unknown.notes();
  const auto isShort = [&](const Series& series) { return isTooShort(series); };
  if (const auto first = std::ranges::find_if(series_, isShort); first != series_.end()) {
    notes.push_back(fmt::format(
        "no score for {} series too short for the model's {} steps; the first is {}, with {}",
        withThousands(std::ranges::count_if(series_, isShort)), steps_,
        name(first - series_.begin()), first->steps));
  }
  return notes;
}

}  // namespace lamina
