#include "sdk/run/input_cells.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "layers/categories.hpp"
#include "sdk/run/outline.hpp"

namespace lamina {
namespace {

/// From here on a double has no room for a fraction, and soon none for the last digits.
constexpr double kLongInteger = 0x1p52;

/// Empty if the column's name is all that there is to say.
std::string adviceOnColumn(const LayerModel& model, const Binding& input,
                           const std::string& column) {
  const std::string& tensor = input.view.tensor;
  if (ColumnNames(model).areNumbered(input)) {
    return fmt::format(
        ". To name the columns of input '{0}', convert with --names {0}=FILE, or list them there "
        "as in age,income",
        tensor);
  }
  return isSeries(input) && std::ranges::count(input.names, column) == 0
             ? ". To score a table with a row for each step, give run --by and --time"
             : "";
}

}  // namespace

void UnknownTexts::add(const UnknownTexts& later) {
  if (count == 0) {
    first = later.first;
  }
  count += later.count;
}

std::vector<std::string> UnknownTexts::notes() const {
  if (count == 0) {
    return {};
  }
  return {fmt::format("the model took {} for none of its categories, first {}",
                      counted(count, "text"), first)};
}

InputCells::InputCells(const LayerModel& model, const std::filesystem::path& file,
                       const std::vector<std::string>& keep,
                       const std::vector<std::vector<std::string>>& sources,
                       const std::string& time)
    : model_(model), kept_(keep.size()), reader_(open(file, keep, sources, time)) {
  for (size_t input = 0; input < model.inputs.size(); ++input) {
    encoders_.emplace_back(model, model.inputs[input]);
    if (!holdsTexts(model.inputs[input])) {
      for (const size_t column : std::set(columns_[input].begin(), columns_[input].end())) {
        reader_.expectNumbers(column);
      }
    }
  }
}

TableReader InputCells::open(const std::filesystem::path& file, std::vector<std::string> wanted,
                             const std::vector<std::vector<std::string>>& sources,
                             const std::string& time) {
  if (!time.empty()) {
    wanted.push_back(time);
  }
  std::vector<const Binding*> owners(wanted.size());
  std::map<std::string_view, size_t> known;
  for (size_t input = 0; input < sources.size(); ++input) {
    std::vector<size_t>& columns = columns_.emplace_back();
    for (const std::string& source : sources[input]) {
      const auto [found, isNew] = known.emplace(source, wanted.size());
      columns.push_back(found->second);
      if (isNew) {
        wanted.push_back(source);
        owners.push_back(&model_.inputs[input]);
      }
    }
  }
  try {
    return {file, wanted};
  } catch (const MissingColumns& error) {
    const Binding* input = owners[error.first];
    throw Error(error.what() +
                (input == nullptr ? "" : adviceOnColumn(model_, *input, wanted[error.first])));
  }
}

std::vector<TableColumn> InputCells::keptColumns() const {
  std::vector<TableColumn> columns;
  columns.reserve(kept_);
  for (size_t i = 0; i < kept_; ++i) {
    columns.push_back({reader_.name(i), TableColumn::Kind::Text, reader_.type(i)});
  }
  return columns;
}

InputValues InputCells::emptyValues() const {
  InputValues values;
  for (const Binding& input : model_.inputs) {
    values.emplace_back(elementCount(input.view.shape));
  }
  return values;
}

void InputCells::keep(const TableRow& row, std::span<std::optional<std::string>> cells) const {
  for (size_t i = 0; i < kept_; ++i) {
    cells[i] = row.text(i);
  }
}

double InputCells::read(const TableRow& row, size_t input, int64_t element,
                        CellsAside& aside) const {
  const size_t column = columns_[input][element];
  const bool isText = holdsTexts(model_.inputs[input]);
  double value = isText ? 0 : row.number(column);
  const bool isWhole = isWholeInput(model_.inputs[input]);
  const bool isLong = encoders_[input].takesIntegers(element) && std::abs(value) >= kLongInteger;
  const long double exact = isLong ? row.number<long double>(column) : 0;
  try {
    if (!isText) {
      value = isLong ? doubleFor(exact) : value;
      encoders_[input].check(value, element);
      if (isLong && isWhole) {
        aside.longIntegers.push_back(exact);
        return kLongInteger + static_cast<double>(aside.longIntegers.size() - 1);
      }
      return value;
    }
    const std::string_view text = row.text(column).value_or("");
    if (isWhole) {
      aside.freeTexts.push_back(InputEncoder::freeText(text));
      return static_cast<double>(aside.freeTexts.size() - 1);
    }
    value = encoders_[input].numberOf(text, element);
    if (value == kUnknownText && aside.unknown.count++ == 0) {
      aside.unknown.first =
          fmt::format("'{:.60}' in row {}, column '{}'", text, row.row(), reader_.name(column));
    }
    return value;
  } catch (const Error& error) {
    row.fail(column, error.what());
  }
}

void InputCells::put(const InputValues& values, const CellsAside& aside, RowBlock& block,
                     size_t row) const {
  if (isSplitOutline(model_)) {
    block.tensors[row] = given(values, aside);
    return;
  }
  for (size_t input = 0; input < encoders_.size(); ++input) {
    const std::span<float> sample = valuesAt(block.samples, input, row);
    std::ranges::copy(values[input], sample.begin());
    if (!encoders_[input].admit(sample)) {
      block.states[row] = RowBlock::State::HasGap;
      return;
    }
  }
}

DatumFeeds InputCells::given(const InputValues& values, const CellsAside& aside) const {
  DatumFeeds sample;
  for (size_t input = 0; input < encoders_.size(); ++input) {
    const Binding& binding = model_.inputs[input];
    TextTensor texts{binding.view.shape};
    std::vector<long double> numbers;
    for (int64_t element = 0; const double value : values[input]) {
      if (holdsTexts(binding)) {
        texts.texts.push_back(aside.freeTexts.at(static_cast<size_t>(value)));
      } else if (encoders_[input].takesIntegers(element++) && value >= kLongInteger) {
        numbers.push_back(aside.longIntegers.at(static_cast<size_t>(value - kLongInteger)));
      } else {
        numbers.push_back(value);
      }
    }
    sample.emplace(binding.view.tensor, holdsTexts(binding)
                                            ? Datum(std::move(texts))
                                            : Datum(encoders_[input].tensorOf(numbers)));
  }
  return sample;
}

}  // namespace lamina
