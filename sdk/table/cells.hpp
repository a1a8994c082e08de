#pragma once

#include <optional>
#include <string>
#include <string_view>

/// What the cells of a table mean, as people and spreadsheets write them.
namespace lamina {

inline constexpr std::string_view kDigits = "0123456789";

bool isUtf8(std::string_view text);

/// Without the spaces around it, also those that do not show.
std::string_view unpadded(std::string_view text);

/// What SAS, R, pandas, databases and spreadsheets write for a missing value, in any letter case.
inline constexpr std::string_view kMissingWords[] = {".",    "na",  "n/a",  "#n/a", "#na",
                                                     "<na>", "nan", "-nan", "null"};
/// Python's, which counts only so: "none" is an ordinary answer.
inline constexpr std::string_view kPythonNone = "None";

/// Empty or one of those words, with any padding. In a column of texts, this holds only for a cell
/// that is none of the model's categories.
bool spellsMissing(std::string_view cell);

/// The number that the cell is with this decimal mark, '.' or ','. Thousands may be grouped.
template <class Number = double>
std::optional<Number> numberIn(std::string_view cell, char decimalMark);

/// Whether a spreadsheet would compute the cell, and not show it.
bool looksLikeFormula(std::string_view cell);

}  // namespace lamina
