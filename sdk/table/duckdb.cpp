#include "sdk/table/duckdb.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "converters/runtime/shared_library.hpp"
#include "lamina/error.hpp"

namespace lamina::duckdb {
namespace {

constexpr std::string_view kOpenFiles = "/proc/self/fd/";

std::string quoted(std::string_view text, char mark) {
  std::string sql(1, mark);
  for (const char c : text) {
    sql.append(c == mark ? 2 : 1, c);
  }
  return sql + mark;
}

/// Without the advice, which is about options that a user of lamina does not have.
[[noreturn]] void fail(std::string_view message) {
  if (const size_t kind = message.find(" Error: "); kind != std::string_view::npos) {
    message.remove_prefix(message.find(':', kind) + 2);
  }
  std::string cause(trimmed(message.substr(0, message.find('\n'))));
  if (const size_t path = cause.find(kOpenFiles); path != std::string::npos && path >= 2) {
    const size_t end = cause.find_first_of("'\"", path);
    cause.erase(path - 2, end == std::string::npos ? end : end - path + 3);  // with its quotes
  }
  throw Error(fmt::format("{:.300}", cause));
}

}  // namespace

Symbol::Symbol(const char* name) {
  static void* const kLibrary = openSharedLibrary("libduckdb.so", "DuckDB");
  address = dlsym(kLibrary, name);
  if (address == nullptr) {
    throw Error(fmt::format("DuckDB 1.5 is needed; this one lacks {}", name));
  }
}

const Api& api() {
  static const Api kApi;
  return kApi;
}

std::string literal(std::string_view text) { return quoted(text, '\''); }
std::string literal(const File& file) {
  return literal(fmt::format("{}{}", kOpenFiles, file.descriptor()));
}
std::string identifier(std::string_view name) { return quoted(name, '"'); }

Database::Database() {
  Owned<&Api::destroyConfig> config;
  bool opened = api().createConfig(&config.value) == State::Success;
  for (const auto& [name, value] : {std::pair{"threads", "1"},
                                    {"autoinstall_known_extensions", "false"},
                                    {"autoload_known_extensions", "false"},
                                    {"enable_external_file_cache", "false"},
                                    {"temp_directory", ""}}) {
    opened = opened && api().setConfig(config.value, name, value) == State::Success;
  }
  if (!opened ||
      api().openExt(nullptr, &database_.value, config.value, nullptr) != State::Success) {
    throw Error("cannot start DuckDB");
  }
}

Connection::Connection(const Database& database) {
  if (api().connect(database.handle(), &connection_.value) != State::Success) {
    throw Error("cannot connect to DuckDB");
  }
}

Query::Query(const Database& database, const std::string& sql) : connection_(database) {
  if (api().prepare(connection_.handle(), sql.c_str(), &statement_.value) != State::Success) {
    fail(api().prepareError(statement_.value));
  }
  if (api().executePrepared(statement_.value, &result_.value) != State::Success) {
    fail(api().resultError(&result_.value));
  }
}

Handle Query::nextChunk() {
  api().destroyDataChunk(&chunk_.value);
  return chunk_.value = api().fetchChunk(result_.value);
}

size_t Rows::nextRows(size_t most) {
  for (row_ += count_; row_ >= rows_ && !ended_;) {
    Handle chunk = nextChunk();
    ended_ = chunk == nullptr;
    row_ = 0;
    rows_ = ended_ ? 0 : api_.dataChunkGetSize(chunk);
    columns_.resize(ended_ ? 0 : api_.dataChunkGetColumnCount(chunk));
    for (Index i = 0; i < columns_.size(); ++i) {
      Handle vector = api_.dataChunkGetVector(chunk, i);
      columns_[i] = {api_.vectorGetData(vector), api_.vectorGetValidity(vector)};
    }
  }
  return count_ = std::min<Index>(most, rows_ - row_);
}

std::optional<std::string_view> Rows::text(size_t column, size_t row) const {
  const auto [cells, validity] = columns_.at(column);
  if (validity != nullptr && !api_.validityRowIsValid(validity, row_ + row)) {
    return std::nullopt;
  }
  String& cell = static_cast<String*>(cells)[row_ + row];
  return std::string_view(api_.stringTData(&cell), api_.stringTLength(cell));
}

int64_t Rows::whole(size_t column) const {
  return static_cast<const int64_t*>(columns_.at(column).cells)[row_];
}

}  // namespace lamina::duckdb
