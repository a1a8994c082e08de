#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.hpp"
#include "sdk/table/duckdb_api.hpp"

/// DuckDB, which reads and writes Parquet, and sorts. All failures are thrown as Error.
namespace lamina::duckdb {

/// SQL for exactly this text, and for a column of this name.
std::string literal(std::string_view text);
std::string identifier(std::string_view name);
/// A path to the open file. DuckDB would take its own name for a pattern or an address.
std::string literal(const File& file);

/// In memory. It works on the calling thread, and neither fetches nor loads extensions.
class Database {
 public:
  Database();
  Handle handle() const { return database_.value; }

 private:
  Owned<&Api::close> database_;
};

class Connection {
 public:
  explicit Connection(const Database& database);
  Handle handle() const { return connection_.value; }

 private:
  Owned<&Api::disconnect> connection_;
};

/// The rows of a statement, in turn.
class Rows {
 public:
  virtual ~Rows() = default;

  /// Moves to the next row; false after the last.
  bool next() { return nextRows(1) > 0; }
  /// Moves on to as many as `most` rows at once; 0 after the last.
  size_t nextRows(size_t most);
  /// Of a VARCHAR in one of those; nothing for NULL. It lasts until the next move. Several threads
  /// may ask at once.
  std::optional<std::string_view> text(size_t column, size_t row = 0) const;
  /// Of a BIGINT that is not NULL.
  int64_t whole(size_t column) const;

 private:
  struct Column {
    void* cells;
    uint64_t* validity;
  };

  /// Null after the last. It lasts until the next call.
  virtual Handle nextChunk() = 0;

  const Api& api_ = api();
  std::vector<Column> columns_;
  Index rows_ = 0;
  /// In the chunk: the first of the rows that were moved to, and their number.
  Index row_ = 0;
  Index count_ = 0;
  bool ended_ = false;
};

/// Runs a statement to its end, and holds the whole result.
class Query : public Rows {
 public:
  Query(const Database& database, const std::string& sql);

 private:
  Handle nextChunk() override;

  Connection connection_;
  Owned<&Api::destroyPrepare> statement_;
  Owned<&Api::destroyResult, Result> result_;
  Owned<&Api::destroyDataChunk> chunk_;
};

}  // namespace lamina::duckdb
