#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/file.hpp"
#include "lamina/error.hpp"
#include "sdk/table/csv_rows.hpp"
#include "sdk/table/duckdb.hpp"

namespace lamina {

/// By its extension: CSV under any of its names, or Parquet.
bool isTable(const std::filesystem::path& file);

/// The first few, in quotes.
std::string listedNames(std::span<const std::string> names);

struct MissingColumns : Error {
  MissingColumns(const std::string& message, size_t index) : Error(message), first(index) {}

  /// Among those wanted.
  size_t first;
};

class TableReader;

/// The wanted cells of one row, until its reader moves on. Each thread has its own.
class TableRow {
 public:
  explicit TableRow(const TableReader& reader) : reader_(reader) {}

  /// Becomes a row of the reader's block. Throws Error if it does not suit the header.
  void read(size_t index);

  /// From 1 below the header, without the empty ones.
  int64_t row() const { return row_; }
  std::optional<std::string_view> text(size_t column) const;
  /// As double or long double; NaN if it is missing. The file's decimal mark is that of the first
  /// such cell that tells it, among the columns given to `expectNumbers`.
  template <class Number = double>
  Number number(size_t column) const;
  /// Throws an Error about this cell.
  [[noreturn]] void fail(size_t column, std::string_view cause) const;

 private:
  void requireWidth() const;
  char decimalMarkOf(size_t column, std::string_view cell) const;

  const TableReader& reader_;
  size_t index_ = 0;
  int64_t row_ = 0;
  CsvCells csv_;
};

/// Some columns of a table, row by row or in blocks. Every Error names the file.
class TableReader {
 public:
  /// How many of the wanted columns the table must have.
  enum class Need { All, None };

  /// Finds the columns in any order and letter case. The header of a CSV file is the row that
  /// holds their names, and tells the delimiter.
  TableReader(std::filesystem::path path, const std::vector<std::string>& wanted,
              Need need = Need::All);

  const std::filesystem::path& path() const { return path_; }
  /// Nothing else may be asked about a wanted column that the table lacks.
  bool has(size_t column) const { return places_[column] != kAbsent; }
  /// The names of those that are not wanted.
  std::vector<std::string> otherColumns() const;

  /// As the file spells it. `column` counts those wanted, here and below.
  const std::string& name(size_t column) const { return header_[places_[column]]; }
  /// In the header, from 0.
  size_t place(size_t column) const { return places_[column]; }
  /// DuckDB's name for its type.
  std::string type(size_t column) const;

  void expectNumbers(size_t column) { numeric_.push_back(places_[column]); }

  /// Moves on to as many as `most` rows that are not empty, for TableRow to read; 0 after the last.
  size_t nextBlock(size_t most);
  /// Moves to the next one alone, which becomes `current`; false after the last.
  bool next();
  /// Starts again, before the first row.
  void rewind();
  /// Moves on to a row that an earlier pass has seen.
  void moveTo(int64_t row);
  /// The number of the last row so far.
  int64_t row() const { return rowsBefore_ + static_cast<int64_t>(blockSize_); }

  const TableRow& current() const { return current_; }
  std::optional<std::string_view> text(size_t column) const { return current_.text(column); }
  template <class Number = double>
  Number number(size_t column) const {
    return current_.number<Number>(column);
  }
  [[noreturn]] void fail(size_t column, std::string_view cause) const {
    current_.fail(column, cause);
  }

  /// How many rows of empty cells have been passed over so far.
  int64_t emptyRows() const { return emptyRows_; }
  /// About the rows so far.
  std::vector<std::string> notes() const;

 private:
  friend class TableRow;

  static constexpr size_t kAbsent = SIZE_MAX;

  /// What the file's cells say of its decimal mark.
  struct Marks {
    /// By a column of numbers.
    std::optional<char> told;
    /// Failing that, the place and text of a cell that speaks against the usual one.
    std::optional<std::pair<size_t, std::string>> doubt;
  };

  void openParquet();
  void findHeader(const std::vector<std::string>& wanted);
  void findColumns(const std::vector<std::string>& wanted, Need need);
  std::string folded(std::string_view name);
  std::unique_ptr<CsvRows> csvBelowHeader() const;
  /// Only the wanted columns are read, or also all that hold texts.
  std::unique_ptr<duckdb::Rows> parquetRows(bool withEveryText = false) const;
  size_t nextCsvBlock(size_t most);
  bool isEmptyRow(std::string_view text);
  bool holdsText(size_t place) const { return types_.empty() || types_[place] == "VARCHAR"; }
  char usualMark() const { return delimiter_ == ';' ? ',' : '.'; }
  Marks seekMarks() const;
  /// Seeks them on first use, on whichever thread that is.
  const Marks& marks() const;

  std::filesystem::path path_;
  std::shared_ptr<const ByteSource> bytes_;
  /// For Parquet.
  std::unique_ptr<File> file_;
  /// Null until it is needed: for Parquet, or to fold names beyond ASCII.
  std::unique_ptr<duckdb::Database> database_;
  /// 0 for Parquet.
  char delimiter_ = 0;
  int64_t rowsAbove_ = 0;
  std::vector<std::string> header_;
  /// Empty for CSV.
  std::vector<std::string> types_;
  /// In the header: of the wanted columns, and of those that hold numbers.
  std::vector<size_t> places_;
  std::vector<size_t> numeric_;

  /// One of the two is null.
  std::unique_ptr<duckdb::Rows> parquet_;
  std::unique_ptr<CsvRows> csv_;
  std::vector<CsvRows::Place> csvBlock_;
  CsvCells maybeEmpty_;
  int64_t rowsBefore_ = 0;
  size_t blockSize_ = 0;
  TableRow current_{*this};

  bool endsWithinQuotes_ = false;
  int64_t emptyRows_ = 0;
  int64_t rowAboveFirstEmpty_ = 0;
  int64_t emptyLines_ = 0;

  mutable std::mutex seeking_;
  mutable std::atomic<bool> hasMarks_ = false;
  mutable Marks marks_;
};

}  // namespace lamina
