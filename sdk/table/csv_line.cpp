#include "sdk/table/csv_line.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string_view>

#include "base/overloaded.hpp"
#include "sdk/table/cells.hpp"

namespace lamina {
namespace {

/// Room for any number that is written here.
using NumberText = std::array<char, 32>;

template <class... Arguments>
std::string_view spellInto(NumberText& room, Arguments... arguments) {
  return {room.data(), std::to_chars(room.data(), room.data() + room.size(), arguments...).ptr};
}

/// The fixed form of `to_chars` would give a large number all its digits.
template <class Real>
void appendReal(std::string& text, Real value) {
  constexpr int kLowestFixed = -4;
  constexpr int kHighestFixed = 15;
  if (value == 0) {
    text += std::signbit(value) ? "-0.0" : "0.0";
    return;
  }
  NumberText room;
  const std::string_view scientific = spellInto(room, value, std::chars_format::scientific);
  const size_t mark = scientific.rfind('e');
  int exponent = kHighestFixed + 1;
  if (std::isfinite(value)) {
    const size_t first = mark + (scientific[mark + 1] == '+' ? 2 : 1);
    std::from_chars(&scientific[first], scientific.data() + scientific.size(), exponent);
  }
  if (exponent < kLowestFixed || exponent > kHighestFixed) {
    text += scientific;
    return;
  }
  // The first digit takes the place of the point, or of the mark if it is the only one.
  const size_t lead = value < 0 ? 1 : 0;
  room[lead + 1] = room[lead];
  const std::string_view digits(&room[lead + 1], std::max<size_t>(mark - lead - 1, 1));
  text.append(lead, '-');
  if (exponent < 0) {
    text.append("0.000", 1 - exponent).append(digits);
  } else if (const size_t whole = exponent + 1; whole < digits.size()) {
    text.append(digits, 0, whole).append(1, '.').append(digits, whole);
  } else {
    text.append(digits).append(whole - digits.size(), '0').append(".0");
  }
}

void appendText(std::string& text, std::string_view cell, char delimiter) {
  // Some readers take # for the start of a comment.
  const bool needsQuotes = std::ranges::any_of(cell, [&](char c) {
    return c == delimiter || c == '"' || c == '\n' || c == '\r' || c == '#';
  });
  if (needsQuotes) {
    text += '"';
  }
  if (looksLikeFormula(cell)) {
    text += '\'';
  }
  if (!needsQuotes) {
    text += cell;
    return;
  }
  for (const char c : cell) {
    text.append(c == '"' ? 2 : 1, c);
  }
  text += '"';
}

}  // namespace

void appendCsvLine(std::string& text, std::span<const Cell> cells, char delimiter) {
  const size_t start = text.size();
  const Overloaded append{[](std::monostate) {},
                          [&](std::string_view cell) { appendText(text, cell, delimiter); },
                          [&](int64_t whole) {
                            NumberText room;
                            text += spellInto(room, whole);
                          },
                          [&](auto real) { appendReal(text, real); }};
  for (const Cell& cell : cells) {
    if (&cell != cells.data()) {
      text += delimiter;
    }
    std::visit(append, cell);
  }
  // Readers pass over an empty line, so a row of one empty cell is written as two quotes.
  if (text.size() == start) {
    text += R"("")";
  }
  text += '\n';
}

}  // namespace lamina
