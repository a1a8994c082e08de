#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "sdk/table/pieces.hpp"

namespace lamina {

struct TableColumn {
  enum class Kind { Text, Whole, Real, Double };

  /// No two may differ only in letter case.
  std::string name;
  Kind kind = Kind::Real;
  /// DuckDB's name for the type that its texts have in Parquet.
  std::string type = "VARCHAR";
};

/// Empty, or of its column's kind.
using Cell = std::variant<std::monostate, std::string_view, int64_t, float, double>;

inline Cell cellOf(const std::optional<std::string>& text) {
  return text ? Cell(std::string_view(*text)) : Cell();
}

using RowSink = std::function<void(std::span<const Cell>)>;

/// What a table is written from: samples in blocks, each of which gives any number of rows.
struct TableSource {
  /// Moves on to the next block, and says how many samples it has; 0 after the last.
  std::function<size_t()> nextBlock;
  /// Gives the rows of some of them in turn, with texts that last until the next block. Several
  /// threads call it at once, each for another piece.
  std::function<void(const RowPiece&, const RowSink&)> giveRows;
};

/// Writes CSV, TSV or Parquet, by the extension. The file is replaced whole, or not at all if
/// anything throws. In CSV, a text that a spreadsheet would take for a formula gets an apostrophe
/// before it.
void writeTable(const std::filesystem::path& path, std::span<const TableColumn> columns,
                const TableSource& source);

}  // namespace lamina
