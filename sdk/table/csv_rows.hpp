#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/byte_source.hpp"

/// The syntax of a CSV file. DuckDB's reader holds 2,048 rows of every column, and with the
/// leniency that people's files need it runs on one core. Here, finding where the rows end is the
/// only step that must go in turn.
///
/// A cell that starts with a quote, or with a space and a quote, is quoted: each quote in it opens
/// or closes a stretch in which delimiters and line ends are text. In any other cell a quote is
/// text.
namespace lamina {

/// In bytes.
inline constexpr int64_t kLongestCsvRow = 2 << 20;

/// The rows of a file in turn, without its empty lines. Each CR and LF ends one.
class CsvRows {
 public:
  /// In the file.
  struct Place {
    int64_t offset = 0;
    int64_t size = 0;
    /// Directly above it.
    int64_t emptyLines = 0;
    /// A quote is still open at the end of the file.
    bool isOpen = false;
  };

  CsvRows(std::shared_ptr<const ByteSource> file, char delimiter);

  /// Nothing after the last. After an Error it has not moved on.
  std::optional<Place> next();
  /// Of a row that is held. It lasts until the next call of `next`.
  std::string_view text(const Place& row) const {
    return std::string_view(held_).substr(row.offset - start_, row.size);
  }
  /// Lets go of the rows so far.
  void release() { released_ = next_; }

 private:
  /// Where the row at `first` of `held_` ends: its size if that comes first, or npos within quotes.
  size_t endOfRow(size_t first) const;
  bool readMore();

  std::shared_ptr<const ByteSource> file_;
  char delimiter_;
  /// The file from `start_` on.
  std::string held_;
  int64_t start_ = 0;
  int64_t released_ = 0;
  int64_t next_ = 0;
  int64_t emptyLines_ = 0;
  /// The last line end; 0 within a line.
  char lineEnd_ = '\n';
};

/// The cells of one row. They point into the row's text, or into this.
class CsvCells {
 public:
  const std::vector<std::string_view>& split(std::string_view row, char delimiter);
  const std::vector<std::string_view>& cells() const { return cells_; }

 private:
  std::string_view unquoted(std::string_view cell);

  std::vector<std::string_view> cells_;
  std::vector<char> unquoted_;
};

}  // namespace lamina
