#pragma once

#include <exception>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "sdk/table/duckdb.hpp"
#include "sdk/table/writer.hpp"

namespace lamina::duckdb {

/// A table function from which one statement pulls rows, until `nextRow` gives false.
class RowSource {
 public:
  /// For SQL. Its columns are c0, c1 and so on.
  static constexpr std::string_view kTable = "lamina_rows()";

  RowSource(const Database& database, std::vector<TableColumn::Kind> kinds,
            std::function<bool(std::span<Cell>)> nextRow);
  RowSource(const RowSource&) = delete;
  RowSource& operator=(const RowSource&) = delete;

  /// If `nextRow` throws, the statement fails without saying why. This throws the cause.
  void rethrowFailure() const;

 private:
  void declareColumns(Handle info) const;
  void fill(Handle chunk);
  void put(const Cell& cell, Handle vector, void* data, Index row) const;

  const Api& api_ = api();
  std::vector<TableColumn::Kind> kinds_;
  std::function<bool(std::span<Cell>)> nextRow_;
  bool ended_ = false;
  std::exception_ptr failure_;
};

}  // namespace lamina::duckdb
