#include "sdk/run/result_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "sdk/run/classes.hpp"
#include "sdk/run/outline.hpp"

namespace lamina {

ResultRows::ResultRows(const LayerModel& outline, UniqueNames taken)
    : columns_(
          std::make_shared<std::vector<ResultColumn>>(resultColumns(outline, std::move(taken)))) {
  if (columns_->empty()) {
    throw Error(fmt::format(
        "the outputs have more than the {} values that fit in a row of a table; write an .npy file",
        kMostResultColumns));
  }
  for (const Binding& output : wholeOutputsOf(outline)) {
    if (hasOpenSize(output) && !hasRows(output)) {
      throw Error(fmt::format(
          "the output '{}' has the shape {}, and in a table only the first size can depend on the "
          "data; write an .npy file",
          output.view.tensor, toString(output.view.shape)));
    }
    outputs_.push_back({.hasRows = hasRows(output), .width = elementCount(shapeOfRow(output))});
    hasBoxes_ = hasBoxes_ || hasRows(output);
  }
}

TableColumn::Kind ResultRows::kindOf(size_t column) const {
  using enum TableColumn::Kind;
  const ResultColumn& result = columns()[column];
  if (result.beyondLayers != ResultColumn::Beyond::No) {
    return result.beyondLayers == ResultColumn::Beyond::Float64 ? Double : Text;
  }
  const TableColumn::Kind number = result.whole ? Whole : Real;
  return result.texts.empty() ? number : Text;
}

void ResultRows::start(std::span<const Datum> outputs) {
  isScored_ = !outputs.empty();
  for (size_t i = 0; i < outputs.size(); ++i) {
    Values& values = outputs_[i];
    values = {.hasRows = values.hasRows, .width = values.width};
    if (const auto* numbers = std::get_if<Tensor>(&outputs[i]); numbers == nullptr) {
      values.texts = std::get<TextTensor>(outputs[i]).texts;
    } else if (numbers->type() == DataType::Double) {
      values.doubles = numbers->doubles();
    } else if (isFloating(numbers->type())) {
      values.reals = values.read = numbers->floats();
    } else {
      values.integers = numbers->integers();
    }
    values.rows = (std::ssize(values.texts) + std::ssize(values.doubles) +
                   std::ssize(values.reals) + std::ssize(values.integers)) /
                  std::max<int64_t>(values.width, 1);
  }
  countRows();
}

void ResultRows::start(const ScoredBlock& block, size_t row) {
  if (!block.outputs.empty()) {
    start(block.outputs[row]);
    return;
  }
  isScored_ = block.isComplete(row);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i].reals = valuesAt(block.results, i, row);
    outputs_[i].rows = 1;
  }
  countRows();
}

void ResultRows::countRows() {
  boxes_ = hasBoxes_ || !isScored_ ? 0 : 1;
  int64_t fewest = INT64_MAX;
  for (const Values& values : outputs_) {
    if (isScored_ && values.hasRows) {
      boxes_ = std::max(boxes_, values.rows);
      fewest = std::min(fewest, values.rows);
    }
  }
  tally_.add(
      {.rows = rows(), .withoutRow = rows() == 0 ? 1 : 0, .uneven = fewest < boxes_ ? 1 : 0});
}

int64_t ResultRows::rows() const {
  const bool tellsMore = !isScored_ || !std::ranges::all_of(outputs_, &Values::hasRows);
  return std::max<int64_t>(boxes_, tellsMore ? 1 : 0);
}

Cell ResultRows::cell(size_t column, int64_t row) const {
  const ResultColumn& result = columns()[column];
  const Values& values = outputs_[result.output];
  row = values.hasRows ? row : 0;
  if (!isScored_ || row >= values.rows) {
    return {};
  }
  const int64_t first = row * values.width;
  const int64_t at = first + result.element.value_or(0);
  if (!values.texts.empty()) {
    return std::string_view(values.texts[at]);
  }
  float value = 0;
  if (!values.reals.empty()) {
    value = valueOf(result, values.reals.subspan(first, values.width));
  } else if (result.texts.empty() && result.element) {
    return values.doubles.empty() ? Cell(values.integers[at]) : Cell(values.doubles[at]);
  } else {
    std::vector<float> own(values.width);
    for (int64_t i = 0; i < values.width; ++i) {
      own[i] = values.doubles.empty() ? static_cast<float>(values.integers[first + i])
                                      : static_cast<float>(values.doubles[first + i]);
    }
    value = valueOf(result, own);
  }
  if (!result.texts.empty()) {
    const std::optional<size_t> place = placeAmong(result.texts.size(), value);
    return place ? Cell(std::string_view(result.texts[*place])) : Cell();
  }
  if (result.whole) {
    return std::isfinite(value) ? Cell(int64_t{std::llround(value)}) : Cell();
  }
  return value;
}

void ResultTally::add(const ResultTally& other) {
  rows += other.rows;
  withoutRow += other.withoutRow;
  uneven += other.uneven;
}

std::vector<std::string> ResultTally::notes() const {
  std::vector<std::string> notes;
  if (withoutRow > 0) {
    notes.push_back(fmt::format("the table has no row for {} in which the model found nothing",
                                counted(withoutRow, "sample")));
  }
  if (uneven > 0) {
    notes.push_back(
        fmt::format("the outputs differ in length for {}, so the shorter ones end in empty cells",
                    counted(uneven, "sample")));
  }
  return notes;
}

}  // namespace lamina
