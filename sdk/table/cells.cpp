#include "sdk/table/cells.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>

#include "base/text.hpp"

namespace lamina {
namespace {

constexpr std::string_view kMinus = "\u2212";

bool take(std::string_view& text, std::string_view start) {
  const bool found = text.starts_with(start);
  text.remove_prefix(found ? start.size() : 0);
  return found;
}

std::string_view takeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

/// Takes the digits before the decimal mark; nothing if they are grouped by other than three.
std::optional<std::string> takeWholePart(std::string_view& text, char decimalMark) {
  std::string digits(takeDigits(text));
  const bool mayGroup = !digits.empty() && digits.size() <= 3 && digits.front() != '0';
  for (const char* separator :
       {decimalMark == '.' ? "," : ".", " ", "\u00A0", "\u202F", "'", "\u2019"}) {
    if (mayGroup && text.starts_with(separator)) {
      while (take(text, separator)) {
        const std::string_view group = takeDigits(text);
        if (group.size() != 3) {
          return std::nullopt;
        }
        digits += group;
      }
      break;
    }
  }
  return digits;
}

/// The bytes of the character that starts the text; 0 if it is none. From table 3-7 of Unicode.
size_t sizeOfCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) {
    return 1;
  }
  const size_t size = 2 + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < size) {
    return 0;
  }
  const auto second = static_cast<uint8_t>(text[1]);
  const bool isOverlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool isNoCharacter = (lead == 0xED && second > 0x9F) || (lead == 0xF4 && second > 0x8F);
  const auto continues = [](uint8_t c) { return (c & 0xC0) == 0x80; };
  return !isOverlong && !isNoCharacter && std::ranges::all_of(text.substr(1, size - 1), continues)
             ? size
             : 0;
}

}  // namespace

bool isUtf8(std::string_view text) {
  while (!text.empty()) {
    constexpr uint64_t kBeyondAscii = 0x8080808080808080;
    uint64_t eight = kBeyondAscii;
    if (text.size() >= sizeof eight) {
      std::memcpy(&eight, text.data(), sizeof eight);
    }
    const size_t size = (eight & kBeyondAscii) == 0 ? sizeof eight : sizeOfCharacter(text);
    if (size == 0) {
      return false;
    }
    text.remove_prefix(size);
  }
  return true;
}

std::string_view unpadded(std::string_view text) {
  const auto shows = [](char c) { return c > ' ' && c < '\x7F'; };
  constexpr std::string_view kPadding[] = {" ", "\t", "\r", "\u00A0", "\uFEFF", "\u200B"};
  for (size_t before = 0;
       before != text.size() && !text.empty() && !(shows(text.front()) && shows(text.back()));) {
    before = text.size();
    for (const std::string_view padding : kPadding) {
      take(text, padding);
      text.remove_suffix(text.ends_with(padding) ? padding.size() : 0);
    }
  }
  return text;
}

bool spellsMissing(std::string_view cell) {
  cell = unpadded(cell);
  return cell.empty() || cell == kPythonNone ||
         std::ranges::count(kMissingWords, lowered(cell)) > 0;
}

template <class Number>
std::optional<Number> numberIn(std::string_view cell, char decimalMark) {
  // Most cells are as a program writes them, and need none of the steps below.
  if (decimalMark == '.' && !cell.empty() && '0' <= cell.back() && cell.back() <= '9') {
    Number plain{};
    if (const auto [stop, error] = std::from_chars(cell.data(), cell.data() + cell.size(), plain);
        error == std::errc{} && stop == cell.data() + cell.size()) {
      return plain;
    }
  }
  cell = unpadded(cell);
  const bool negative = take(cell, "-") || take(cell, kMinus);
  if (!negative) {
    take(cell, "+");
  }
  // This also keeps out "inf" and "nan".
  if (cell.empty() ||
      (cell.front() != decimalMark && kDigits.find(cell.front()) == std::string_view::npos)) {
    return std::nullopt;
  }
  std::optional<Number> number = decimalMark == '.' ? parseNumber<Number>(cell) : std::nullopt;
  if (!number) {
    std::optional<std::string> plain = takeWholePart(cell, decimalMark);
    if (!plain || cell.starts_with(decimalMark == '.' ? ',' : '.')) {
      return std::nullopt;
    }
    *plain += take(cell, {&decimalMark, 1}) ? "." : "";
    number = parseNumber<Number>(plain->append(cell));
  }
  return number && negative ? -*number : number;
}

template std::optional<double> numberIn(std::string_view, char);
template std::optional<long double> numberIn(std::string_view, char);

bool looksLikeFormula(std::string_view cell) {
  const std::string_view start = trimmed(cell, " ");
  return !start.empty() &&
         std::string_view("=+-@\t\r").find(start.front()) != std::string_view::npos &&
         !numberIn(cell, '.') && !numberIn(cell, ',');
}

}  // namespace lamina
