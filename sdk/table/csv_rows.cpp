#include "sdk/table/csv_rows.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/file_source.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool isLineEnd(char c) { return c == '\n' || c == '\r'; }

/// Whether the quote at `at` of a row, outside any quoted cell, makes its cell one.
bool opensCell(std::string_view row, size_t at, char delimiter) {
  at -= at > 0 && row[at - 1] == ' ' ? 1 : 0;
  return at == 0 || row[at - 1] == delimiter;
}

/// Of the cell whose first quote is at `at`; kNowhere if the text ends within quotes.
size_t endOfQuotedCell(std::string_view text, size_t at, char delimiter) {
  for (; at < text.size() && text[at] != delimiter && !isLineEnd(text[at]); ++at) {
    if (text[at] == '"') {
      at = text.find('"', at + 1);
      if (at == kNowhere) {
        break;
      }
    }
  }
  return at;
}

}  // namespace

CsvRows::CsvRows(std::shared_ptr<const ByteSource> file, char delimiter)
    : file_(std::move(file)), delimiter_(delimiter) {
  if (constexpr std::string_view kMark = "\uFEFF"; readPart(*file_, 0, kMark.size()) == kMark) {
    start_ = released_ = next_ = kMark.size();
  }
}

bool CsvRows::readMore() {
  constexpr int64_t kPart = 1 << 20;
  const int64_t end = start_ + std::ssize(held_);
  const std::string part = readPart(*file_, end, kPart);
  held_.erase(0, released_ - start_);
  start_ = released_;
  held_ += part;
  return !part.empty();
}

size_t CsvRows::endOfRow(size_t first) const {
  const std::string_view row = std::string_view(held_).substr(first);
  for (size_t at = 0;;) {
    at += std::strcspn(&held_[first + at], "\r\n\"");
    if (at == row.size() || isLineEnd(row[at])) {
      return first + at;
    }
    at = row[at] == '"' && opensCell(row, at, delimiter_) ? endOfQuotedCell(row, at, delimiter_)
                                                          : at + 1;
    if (at == kNowhere) {
      return kNowhere;
    }
  }
}

std::optional<CsvRows::Place> CsvRows::next() {
  for (;; ++next_) {
    if (next_ == start_ + std::ssize(held_) && !readMore()) {
      return std::nullopt;
    }
    const char c = held_[next_ - start_];
    if (!isLineEnd(c)) {
      break;
    }
    emptyLines_ += lineEnd_ == 0 || (lineEnd_ == '\r' && c == '\n') ? 0 : 1;
    lineEnd_ = c;
  }
  for (;;) {
    const size_t first = next_ - start_;
    const size_t end = endOfRow(first);
    const auto size = static_cast<int64_t>(std::min(end, held_.size()) - first);
    if (size > kLongestCsvRow) {
      throw Error("a row is longer than lamina's limit, or a quote is never closed");
    }
    if (end < held_.size() || !readMore()) {
      lineEnd_ = 0;
      return Place{.offset = std::exchange(next_, next_ + size),
                   .size = size,
                   .emptyLines = std::exchange(emptyLines_, 0),
                   .isOpen = end == kNowhere};
    }
  }
}

const std::vector<std::string_view>& CsvCells::split(std::string_view row, char delimiter) {
  cells_.clear();
  // No cell grows by losing its quotes, so none that points here has to move.
  unquoted_.clear();
  unquoted_.reserve(row.size());
  size_t first = 0;
  for (size_t at = 0; at < row.size(); ++at) {
    if (row[at] == delimiter) {
      cells_.emplace_back(&row[first], at - first);
      first = at + 1;
    } else if (row[at] == '"' && opensCell(row, at, delimiter)) {
      const size_t end = std::min(endOfQuotedCell(row, at, delimiter), row.size());
      cells_.push_back(unquoted(row.substr(at + 1, end - at - 1)));
      at = end;
      first = end + 1;
    }
  }
  if (first <= row.size()) {
    cells_.push_back(row.substr(first));
  }
  return cells_;
}

/// `cell` lacks its first quote. Two quotes within quotes are one, and spaces after the last go.
std::string_view CsvCells::unquoted(std::string_view cell) {
  if (const size_t last = cell.find_last_not_of(" \t"); last != kNowhere && cell[last] == '"') {
    cell = cell.substr(0, last);
  }
  if (cell.find('"') == kNowhere) {
    return cell;
  }
  const size_t first = unquoted_.size();
  bool isWithin = true;
  for (size_t at = 0; at < cell.size(); ++at) {
    if (cell[at] != '"') {
      unquoted_.push_back(cell[at]);
    } else if (isWithin && cell.substr(at + 1).starts_with('"')) {
      unquoted_.push_back(cell[at++]);
    } else {
      isWithin = !isWithin;
    }
  }
  return {unquoted_.data() + first, unquoted_.size() - first};
}

}  // namespace lamina
