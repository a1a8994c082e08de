#include "sdk/table/writer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/atomic_file.hpp"
#include "lamina/error.hpp"
#include "sdk/table/csv_line.hpp"
#include "sdk/table/row_source.hpp"

namespace lamina {
namespace {

void writeCsv(const File& file, char delimiter, std::span<const TableColumn> columns,
              const TableSource& source) {
  int64_t size = 0;
  const auto write = [&](const std::string& text) {
    file.write(size, std::as_bytes(std::span(text)));
    size += std::ssize(text);
  };
  std::vector<Cell> names;
  for (const TableColumn& column : columns) {
    names.emplace_back(std::string_view(column.name));
  }
  std::vector<std::string> texts(1);
  appendCsvLine(texts.front(), names, delimiter);
  write(texts.front());
  while (const size_t samples = source.nextBlock()) {
    texts.resize(piecesOf(samples).size());
    inPieces(samples, [&](const RowPiece& piece) {
      // In the list it would share a cache line with another thread's.
      std::string text = std::move(texts[piece.index]);
      text.clear();
      source.giveRows(piece,
                      [&](std::span<const Cell> row) { appendCsvLine(text, row, delimiter); });
      texts[piece.index] = std::move(text);
    });
    std::ranges::for_each(texts, write);
  }
}

/// The rows of a source one by one, for DuckDB to pull.
class RowsInTurn {
 public:
  explicit RowsInTurn(const TableSource& source) : source_(source) {}

  bool next(std::span<Cell> row) {
    while (nextCell_ == cells_.size()) {
      if (nextPiece_ == pieces_.size()) {
        pieces_ = piecesOf(source_.nextBlock());
        nextPiece_ = 0;
      }
      if (pieces_.empty()) {
        return false;
      }
      cells_.clear();
      nextCell_ = 0;
      source_.giveRows(pieces_[nextPiece_++], [&](std::span<const Cell> given) {
        cells_.insert(cells_.end(), given.begin(), given.end());
      });
    }
    std::ranges::copy(std::span(cells_).subspan(nextCell_, row.size()), row.begin());
    nextCell_ += row.size();
    return true;
  }

 private:
  const TableSource& source_;
  std::vector<RowPiece> pieces_;
  size_t nextPiece_ = 0;
  std::vector<Cell> cells_;
  size_t nextCell_ = 0;
};

/// A group is held in memory until it is full. The most is DuckDB's default.
size_t rowsInAGroup(size_t columns) {
  constexpr size_t kCellsInAGroup = 1 << 25;
  return std::clamp<size_t>(kCellsInAGroup / std::max<size_t>(columns, 1), 2048, 122'880);
}

void writeParquet(const File& file, const std::filesystem::path& path,
                  std::span<const TableColumn> columns, const TableSource& source) {
  std::vector<std::string> selected;
  std::vector<TableColumn::Kind> kinds;
  for (const auto& [name, kind, type] : columns) {
    selected.push_back(fmt::format("c{}{} AS {}", selected.size(),
                                   kind == TableColumn::Kind::Text ? "::" + type : "",
                                   duckdb::identifier(name)));
    kinds.push_back(kind);
  }
  const duckdb::Database database;
  RowsInTurn rows(source);
  duckdb::RowSource table(database, std::move(kinds),
                          [&](std::span<Cell> cells) { return rows.next(cells); });
  try {
    const duckdb::Query copy(
        database, fmt::format("COPY (SELECT {} FROM {}) TO {} (FORMAT parquet, ROW_GROUP_SIZE {}, "
                              "USE_TMP_FILE false)",
                              fmt::join(selected, ", "), duckdb::RowSource::kTable,
                              duckdb::literal(file), rowsInAGroup(columns.size())));
  } catch (const Error& error) {
    table.rethrowFailure();
    throw Error(fmt::format("cannot write '{}': {}", path.string(), error.what()));
  }
}

}  // namespace

void writeTable(const std::filesystem::path& path, std::span<const TableColumn> columns,
                const TableSource& source) {
  FileTransaction transaction(path.parent_path(), {path.filename().string()});
  if (const std::string extension = extensionOf(path); extension == ".parquet") {
    writeParquet(transaction.file(0), path, columns, source);
  } else {
    writeCsv(transaction.file(0), extension == ".csv" ? ',' : '\t', columns, source);
  }
  transaction.commit();
}

}  // namespace lamina
