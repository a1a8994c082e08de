#include "sdk/script/preparation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "layers/categories.hpp"
#include "layers/legality.hpp"
#include "layers/lengths.hpp"
#include "sdk/run/classes.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/row_programs.hpp"
#include "sdk/table/cells.hpp"

namespace lamina {
namespace {

using Names = Preparation::Names;

/// Whether a column of numbers may stand for these texts: some are numbers, and `cats` spells each
/// such number as its text does. It would never give 007 or 1.0.
bool mayBeNumbers(const Names& texts) {
  constexpr size_t kWidestNumber = 12;
  bool any = false;
  for (const std::string& text : texts) {
    if (const auto number = parseNumber<double>(text); number && std::isfinite(*number)) {
      const auto whole = parseNumber<int64_t>(text);
      if (!whole || fmt::to_string(*whole) != text || text.size() > kWidestNumber) {
        return false;
      }
      any = true;
    }
  }
  return any;
}

/// Whether they ascend by bytes, by letters and as numbers, so that any server sorts them so.
bool ascend(const Names& labels) {
  const auto isDisorder = [](const std::string& a, const std::string& b) {
    const auto x = parseNumber<double>(a);
    const auto y = parseNumber<double>(b);
    return a >= b || lowered(a) >= lowered(b) || (x && y && *x >= *y);
  };
  return std::ranges::adjacent_find(labels, isDisorder) == labels.end();
}

std::string spellsMissingTest(const std::string& cell) {
  Names words{literalOf("")};
  std::ranges::transform(kMissingWords, std::back_inserter(words), literalOf);
  return fmt::format("lowcase({0}) in ({1}) or {0} = {2}", cell, fmt::join(words, ", "),
                     literalOf(kPythonNone));
}

}  // namespace

void Preparation::Columns::add(const std::string& column) {
  if (!seen.isTaken(column)) {
    seen.reserve(column);
    names.push_back(column);
  }
}

Preparation::Preparation(UniqueNames names)
    : names_(std::move(names)), gaps_(names_.take("_gaps_")), fault_(names_.take("_fault_")) {}

void Preparation::add(const InputPlan& input, const std::string& layer) {
  const bool texts = holdsTexts(input.binding);
  Names fills;
  Names gaps;
  std::map<std::string, Names> testsByError;
  for (int64_t i = 0; i < std::ssize(input.sources); ++i) {
    const ValueRule& rule = input.at(i);
    const std::string& source = input.sources[i];
    const std::string& column = input.targets[i];
    if (column != source) {
      computed_.push_back(column);
    }
    if (texts) {
      numberTexts(input, i);
    } else {
      numbers_.add(source);
      if (column != source) {
        statements_.push_back(fmt::format("{} = {};", column, variableOf(source)));
      }
    }
    if (input.binding.length) {
      // `addLength` judges it as a whole, and knows the way out.
    } else if (const std::optional<ValueBounds>& bounds = rule.whole) {
      const std::string error =
          texts ? fmt::format("layer {} takes only the texts that the model knows", layer)
                : fmt::format("layer {} takes only whole numbers from {:.0f} to {:.0f}", layer,
                              bounds->low, bounds->high);
      testsByError[error].push_back(fmt::format(
          "(missing({0}) = 0 and ({0} < {1:.0f} or {0} > {2:.0f} or {0} ne floor({0})))", column,
          bounds->low, bounds->high));
    } else if (!texts) {
      testsByError[fmt::format("layer {} takes no value that is too large for float32", layer)]
          .push_back(fmt::format("abs({}) >= {}", column, kRoundsToInfinity));
    }
    if (input.standIn) {
      testsByError[fmt::format("layer {} cannot take {}, which stands for a missing value there",
                               layer, kStandIn)]
          .push_back(fmt::format("({0} >= {1} and {0} <= {2})", column, input.standIn->low,
                                 input.standIn->high));
    }
    if (rule.fill) {
      // Nine digits give back the same float32.
      fills.push_back(fmt::format("if missing({0}) then {0} = {1:.9g};", column, *rule.fill));
    } else {
      gaps.push_back(fmt::format("missing({})", column));
    }
  }
  // What fills a gap is not judged.
  for (const auto& [error, tests] : testsByError) {
    reject(tests, error);
  }
  std::ranges::move(fills, std::back_inserter(statements_));
  setIfAny(gaps, gaps_, 1);
  for (const std::string& column : inLayerOrder(input.binding.view, input.targets)) {
    columns_.add(column);
  }
}

Names Preparation::add(const Binding& binding, const std::string& layer, const Names& columns) {
  InputPlan input(binding);
  input.sources = columns;
  UniqueNames fed;
  input.nameTargets(names_, fed);
  add(input, layer);
  return input.targets;
}

void Preparation::addLength(const LengthPlan& length, std::span<const InputPlan> inputs) {
  const std::string& column = computed_.emplace_back(length.column);
  columns_.add(column);
  if (!length.input) {
    statements_.push_back(fmt::format("{} = {};", column, length.tokens));
    return;
  }
  const InputPlan& input = inputs[*length.input];
  if (input.binding.length != Binding::Length::Count) {
    measureMask(length, input);
    return;
  }
  statements_.push_back(fmt::format("{} = {};", column, input.targets.front()));
  reject({fmt::format("missing({0}) = 0 and ({0} < 1 or {0} > {1} or {0} ne floor({0}))", column,
                      length.tokens)},
         fmt::format("input '{}' gives a length that is not 1 to {} tokens; give such a length, {}",
                     printable(input.binding.view.tensor), length.tokens, kOrUnrolled));
}

/// The length is the place of the last token, or missing if the mask has a gap.
void Preparation::measureMask(const LengthPlan& length, const InputPlan& mask) {
  const std::string& column = length.column;
  const int token = mask.binding.length == Binding::Length::Ones ? 1 : 0;
  Names gaps;
  Names holes;
  Names others;
  statements_.push_back(fmt::format("{} = 0;", column));
  for (int64_t place = 1; const std::string& cell : mask.targets) {
    statements_.push_back(fmt::format("if {} = {} then {} = {};", cell, token, column, place));
    gaps.push_back(fmt::format("missing({})", cell));
    holes.push_back(fmt::format("({} = {} and {} > {})", cell, 1 - token, column, place++));
    others.push_back(fmt::format("(missing({0}) = 0 and {1} ne 0 and {1} ne 1)", column, cell));
  }
  for (const std::string& filter : anyOf(gaps)) {
    statements_.push_back(fmt::format("if {} then {} = .;", filter, column));
  }
  const std::string name = fmt::format("the mask '{}'", printable(mask.binding.view.tensor));
  reject({column + " = 0"},
         fmt::format("{} is all padding, but the layers take no length of 0; mark at least one "
                     "token with {}, {}",
                     name, token, kOrUnrolled));
  reject(holes, fmt::format("{} is not padded at its end alone, and the layers cannot skip "
                            "padding; pad at the end, {}",
                            name, kOrUnrolled));
  reject(others, fmt::format("{} holds another number than 0 and 1; mark each token with {} and "
                             "the padding with {}, {}",
                             name, token, 1 - token, kOrUnrolled));
}

void Preparation::keep(const std::string& column) {
  names_.reserve(column);
  others_.add(column);
  columns_.add(shortName(column));
}

void Preparation::keepNumbers(const std::string& column) {
  keep(column);
  numbers_.add(column);
}

std::string Preparation::addClasses(const std::string& target, const Names& labels) {
  keep(target);
  const std::string variable = variableOf(target);
  setIfAny({fmt::format("missing({})", variable)}, gaps_, 1);
  if (labels.empty()) {
    return target;
  }
  const bool anyType = mayBeNumbers(labels);
  if (!anyType) {
    texts_.add(target);
  }
  const std::string cell = anyType ? fmt::format("cats({})", variable) : variable;
  const std::string ranked =
      computed_.emplace_back(names_.take("_ranked_" + plainName(target), kLongestName));
  columns_.add(ranked);
  statements_.push_back(fmt::format("length {} varchar(*);", ranked));
  statements_.push_back(fmt::format("{} = ' ';", ranked));
  const size_t digits = fmt::formatted_size("{}", labels.size() - 1);
  for (size_t place = 0; const std::string& label : labels) {
    statements_.push_back(fmt::format("if {} = {} then {} = {};", cell, literalOf(label), ranked,
                                      literalOf(fmt::format("{:0{}} {}", place++, digits, label))));
  }
  reject({fmt::format("missing({}) and missing({}) = 0", ranked, variable)},
         fmt::format("the column {} holds a class that is none of the model's labels; for other "
                     "classes, convert with --new-head",
                     printable(target)));
  return ascend(labels) ? target : ranked;
}

std::string Preparation::shortName(const std::string& column) {
  if (column.size() <= kLongestName) {
    return column;
  }
  auto& [name, shorter] = renames_[lowered(column)];
  if (name.empty()) {
    name = column;
    shorter = names_.take("_long_" + plainName(column), kLongestName);
    columns_.add(shorter);
  }
  return shorter;
}

std::string Preparation::variableOf(const std::string& column) {
  const std::string name = shortName(column);
  return isPlainName(name) ? name : literalOf(name) + 'n';
}

/// SAS ignores the spaces after a text, so a category that differs from another only in those
/// cannot be told from it.
void Preparation::numberTexts(const InputPlan& input, int64_t element) {
  const ValueRule& rule = input.at(element);
  const std::string& column = input.sources[element];
  const std::string& fed = input.targets[element];
  Names categories;
  std::ranges::transform(input.binding.categories, std::back_inserter(categories), spellingOf);
  const bool anyType = mayBeNumbers(categories) && std::ranges::all_of(categories, [](auto& text) {
                         return trimmed(text, " ") == text;
                       });
  (anyType ? others_ : texts_).add(column);
  const std::string source = variableOf(column);
  const std::string cell = fmt::format("{}({})", anyType ? "cats" : "strip", source);

  // A missing text that is an error is marked as a gap, and rejected below.
  const double ofMissing = rule.missingText.value_or(NAN);
  statements_.push_back(fmt::format("{} = {};", fed, kUnknownText));
  statements_.push_back(fmt::format("if {} then {} = {};", spellsMissingTest(cell), fed,
                                    std::isnan(ofMissing) ? "." : fmt::to_string(ofMissing)));
  Names exact;
  for (const auto& [text, place] : input.places) {
    const std::string_view bare = trimmed(text, " ");
    const std::string rest = fmt::format(" = {} then {} = {};", literalOf(text), fed, place);
    if (bare == text && !text.empty()) {
      statements_.push_back(fmt::format("if {}{}", cell, rest));
    } else if (!text.ends_with(' ') && input.places.find(bare)->second != place) {
      exact.push_back(fmt::format("if {}{}", source, rest));
    }
  }
  std::ranges::move(exact, std::back_inserter(statements_));
  if (!rule.missingText) {
    reject({fmt::format("missing({})", fed)}, fmt::format("the column {} holds a missing text, {}",
                                                          printable(column), kDoubtAboutNone));
  }
  if (rule.spans(kUnknownText)) {
    counts_.emplace_back(fmt::format("{} = {}", fed, kUnknownText),
                         fmt::format("texts in the column {} that the model takes for none of its "
                                     "categories",
                                     printable(column)));
  }
}

void Preparation::setIfAny(const Names& tests, const std::string& flag, size_t value) {
  for (const std::string& filter : anyOf(tests)) {
    statements_.push_back(fmt::format("if {} then {} = {};", filter, flag, value));
  }
}

void Preparation::reject(const Names& tests, const std::string& error) {
  errors_.push_back(error);
  setIfAny(tests, fault_, errors_.size());
}

Json Preparation::toJson() const {
  if (statements_.empty()) {
    return {};
  }
  Names computed = computed_;
  Columns columns = columns_;
  Names statements;
  for (const std::string& flag : errors_.empty() ? Names{gaps_} : Names{fault_, gaps_}) {
    computed.push_back(flag);
    columns.add(flag);
    statements.push_back(flag + " = 0;");
  }
  std::ranges::copy(statements_, std::back_inserter(statements));
  Names others = others_.names;
  std::erase_if(others, [&](const std::string& column) {
    return numbers_.seen.isTaken(column) || texts_.seen.isTaken(column);
  });
  Json renames = Json::array();
  for (const auto& [key, names] : renames_) {
    renames.push_back({{"name", names.first}, {"rename", names.second}});
  }
  Json counts = Json::array();
  for (const auto& [where, note] : counts_) {
    counts.push_back({{"where", where}, {"note", note}});
  }
  return {{"needs", {{"numbers", numbers_.names}, {"texts", texts_.names}, {"either", others}}},
          {"renames", std::move(renames)},
          {"vars", columns.names},
          {"computedVars", computed},
          {"statements", statements},
          {"complete", gaps_ + " = 0"},
          {"incomplete", gaps_ + " > 0"},
          {"counts", std::move(counts)}};
}

Json Preparation::checks() const {
  Json checks = Json::array();
  for (const std::string& error : errors_) {
    checks.push_back(
        {{"where", fmt::format("{} = {}", fault_, checks.size() + 1)}, {"error", error}});
  }
  return checks;
}

}  // namespace lamina
