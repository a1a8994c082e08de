#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/run/columns.hpp"

/// The one statement of how values reach the input layers. InputEncoder runs it, for Python too,
/// and Preparation renders it for the server.
namespace lamina {

/// Inclusive. Unlike a WholeRange, it holds the ends of every type of integer.
struct ValueBounds {
  double low = 0;
  double high = 0;

  bool holds(double value) const { return low <= value && value <= high; }
};

/// From this size on a number rounds to infinity, and is an error.
inline constexpr double kRoundsToInfinity = 0x1.ffffffp127;
/// The place of a text that the model does not know.
inline constexpr double kUnknownText = -1;
/// An export spells Python's None as it does the text "None".
inline constexpr std::string_view kDoubtAboutNone =
    "and ONNX does not say whether the category None stood for missing texts in training or was a "
    "real text; write None there if it stood for them, and else a text that the model does not "
    "know, such as ?";

/// For one element of an input. A text becomes its place, that is checked, and a gap is filled.
struct ValueRule {
  /// The place of a text that is not known and `spellsMissing`; NaN leaves a gap. Without one, such
  /// a text is an error, for kDoubtAboutNone.
  std::optional<double> missingText;
  /// The only numbers or places that are taken: whole ones of the range, or else of the type.
  std::optional<ValueBounds> whole;
  /// Fed for a gap, unchecked. Without it, the sample gets no score.
  std::optional<float> fill;

  bool spans(double value) const { return !whole || whole->holds(value); }
};

struct InputPlan {
  /// Without columns, whose names depend on the whole model.
  explicit InputPlan(const Binding& input);

  /// Elements count in ONNX's order.
  const ValueRule& at(int64_t element) const { return rules[rules.size() == 1 ? 0 : element]; }
  /// Sets `targets` from `sources`. A column that is `fed` already must be copied.
  void nameTargets(UniqueNames& taken, UniqueNames& fed);

  const Binding& binding;
  /// The texts that are known. One that is not here is sought again without the spaces around it.
  std::map<std::string, int64_t, std::less<>> places;
  /// The numbers that round to kStandIn, if the layers look for it. They are errors.
  std::optional<ValueBounds> standIn;
  /// One for all, or one for each element.
  std::vector<ValueRule> rules;
  /// For each element, the column of the user's table, and the one that the layer reads on the
  /// server: the same, unless it must be computed.
  std::vector<std::string> sources;
  std::vector<std::string> targets;
};

/// A model of type RNN reads each row's number of tokens from a column, which is computed.
struct LengthPlan {
  /// On the server; no other column has this name.
  std::string column;
  /// What it holds in every row, unless there is an `input`.
  int64_t tokens = 0;
  /// Among the inputs, the one that gives the length and feeds no layer. The column holds the
  /// `lengthOf` its targets: the count, or how many of them are ones, or zeros, as its binding
  /// says. A row that `lengthOf` rejects is an error, and one with a gap there gets no score.
  std::optional<size_t> input;
};

/// The plans of a model's inputs. A picture has no columns here.
struct TablePlan {
  /// No target is called as a column to `keep`.
  TablePlan(const LayerModel& model, const std::vector<std::string>& keep);

  std::vector<InputPlan> inputs;
  /// Nothing for a model of type CNN.
  std::optional<LengthPlan> length;
  /// These two go on to name further columns.
  ColumnNames columns;
  UniqueNames taken;
};

/// The column of the server's table that holds the pictures of one of the model's inputs.
std::string imageColumnOf(const LayerModel& model, const Binding& input);

/// A sample as the server's table holds it: what the input layers take, one after another, and for
/// a model of type RNN the number of tokens.
std::vector<float> rowForServer(const LayerModel& model,
                                std::span<const std::vector<float>> sample);

/// For each input, the columns of a file with a row for each sample. Unlike the server's table, it
/// holds a picture as a column for each value.
std::vector<std::vector<std::string>> columnsInFile(const LayerModel& model);

}  // namespace lamina
