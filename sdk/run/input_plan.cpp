#include "sdk/run/input_plan.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "layers/categories.hpp"
#include "layers/legality.hpp"
#include "layers/lengths.hpp"
#include "sdk/table/cells.hpp"

namespace lamina {
namespace {

std::optional<ValueBounds> boundsOfType(DataType type) {
  using enum DataType;
  const double count = std::ldexp(1.0, bitsOf(type));
  // Of 64 bits, end - 1 would round back to the end.
  const auto below = [](double end) { return std::floor(std::nextafter(end, 0.0)); };
  switch (type) {
    case Bool:
      return ValueBounds{0, 1};
    case UInt4:
    case UInt8:
    case UInt16:
    case UInt32:
    case UInt64:
      return ValueBounds{0, below(count)};
    case Int4:
    case Int8:
    case Int16:
    case Int32:
    case Int64:
      return ValueBounds{-count / 2, below(count / 2)};
    default:
      return std::nullopt;
  }
}

std::optional<double> placeOfMissingText(const InputPlan& input, const ValueRule& rule) {
  const auto placeOf = [&](std::string_view text) {
    const auto found = input.places.find(text);
    return found == input.places.end() ? kUnknownText : static_cast<double>(found->second);
  };
  const double place = placeOf("");
  const double none = placeOf(kPythonNone);
  if (place == kUnknownText && none != kUnknownText && rule.spans(none)) {
    return std::nullopt;
  }
  return rule.spans(place) ? place : NAN;
}

}  // namespace

InputPlan::InputPlan(const Binding& input) : binding(input) {
  for (int64_t place = 0; const Category& category : input.categories) {
    places.emplace(spellingOf(category), place++);
  }
  // Spaces around a text count only where they tell two categories apart.
  for (int64_t place = 0; const Category& category : input.categories) {
    places.emplace(trimmed(spellingOf(category), " "), place++);
  }
  // What scikit-learn makes of a missing text.
  if (const auto found = places.find("nan"); found != places.end()) {
    places.emplace("", found->second);
  }
  // The layers look for it in every element, if in any. It is even, so both ties round to it.
  if (std::ranges::count(input.missing, kStandIn) > 0) {
    const auto halfwayTo = [](float end) {
      return (double{kStandIn} + double{std::nextafter(kStandIn, end)}) / 2;
    };
    standIn = {halfwayTo(-HUGE_VALF), halfwayTo(0)};
  }
  rules.resize(std::max({input.range.size(), input.missing.size(), size_t{1}}));
  for (int64_t element = 0; ValueRule& rule : rules) {
    if (const std::optional<WholeRange> range = input.rangeAt(element)) {
      rule.whole = {static_cast<double>(range->low), static_cast<double>(range->high)};
    } else if (!input.preprocessing) {
      rule.whole = boundsOfType(input.onnxType);
    }
    rule.missingText = placeOfMissingText(*this, rule);
    rule.fill = input.missingAt(element++);
  }
}

void InputPlan::nameTargets(UniqueNames& taken, UniqueNames& fed) {
  for (const std::string& source : sources) {
    const bool asItIs = !holdsTexts(binding) && !at(std::ssize(targets)).fill &&
                        isPlainName(source) && !fed.isTaken(source);
    fed.reserve(targets.emplace_back(
        asItIs ? source : taken.take("_in_" + plainName(source), kLongestName)));
  }
}

TablePlan::TablePlan(const LayerModel& model, const std::vector<std::string>& keep)
    : columns(model) {
  const auto reserve = [&](const std::string& column) { taken.reserve(column); };
  std::ranges::for_each(keep, reserve);
  for (const Binding& binding : model.inputs) {
    if (InputPlan& input = inputs.emplace_back(binding); !binding.preprocessing) {
      input.sources = columns.of(binding);
      std::ranges::for_each(input.sources, reserve);
    }
  }
  UniqueNames fed;
  for (InputPlan& input : inputs) {
    input.nameTargets(taken, fed);
  }
  if (model.type == ModelType::Rnn) {
    length = {.column = taken.take("_length_"), .tokens = tokensOf(model)};
    if (const Binding* input = lengthInputOf(model)) {
      length->input = input - model.inputs.data();
    }
  }
}

std::string imageColumnOf(const LayerModel& model, const Binding& input) {
  const int64_t earlier = std::count_if(model.inputs.data(), &input, [](const Binding& other) {
    return other.preprocessing.has_value();
  });
  return earlier == 0 ? "_image_" : "_image_" + std::to_string(earlier + 1);
}

std::vector<float> rowForServer(const LayerModel& model,
                                std::span<const std::vector<float>> sample) {
  const int64_t tokens = tokensOf(model);
  int64_t length = tokens;
  std::vector<float> row;
  for (size_t i = 0; i < sample.size(); ++i) {
    if (model.inputs[i].length) {
      length = lengthOf(model.inputs[i], sample[i], tokens);
    } else {
      row.insert(row.end(), sample[i].begin(), sample[i].end());
    }
  }
  if (model.type == ModelType::Rnn) {
    row.push_back(static_cast<float>(length));
  }
  return row;
}

std::vector<std::vector<std::string>> columnsInFile(const LayerModel& model) {
  TablePlan plan(model, {});
  std::vector<std::vector<std::string>> columns;
  columns.reserve(plan.inputs.size());
  for (InputPlan& input : plan.inputs) {
    columns.push_back(input.binding.preprocessing ? plan.columns.of(input.binding)
                                                  : std::move(input.sources));
  }
  return columns;
}

}  // namespace lamina
