#include "sdk/table/row_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

#include "base/overloaded.hpp"
#include "lamina/error.hpp"

namespace lamina::duckdb {
namespace {

Type typeOf(TableColumn::Kind kind) {
  switch (kind) {
    case TableColumn::Kind::Text:
      return Type::Varchar;
    case TableColumn::Kind::Whole:
      return Type::BigInt;
    case TableColumn::Kind::Real:
      return Type::Float;
    case TableColumn::Kind::Double:
      break;
  }
  return Type::Double;
}

}  // namespace

RowSource::RowSource(const Database& database, std::vector<TableColumn::Kind> kinds,
                     std::function<bool(std::span<Cell>)> nextRow)
    : kinds_(std::move(kinds)), nextRow_(std::move(nextRow)) {
  const Owned<&Api::destroyTableFunction> function(api_.createTableFunction());
  api_.tableFunctionSetName(function.value,
                            std::string(kTable.substr(0, kTable.find('('))).c_str());
  api_.tableFunctionSetExtraInfo(function.value, this, nullptr);
  api_.tableFunctionSetInit(function.value, [](Handle) {});
  api_.tableFunctionSetBind(function.value, [](Handle info) {
    static_cast<RowSource*>(api().bindGetExtraInfo(info))->declareColumns(info);
  });
  api_.tableFunctionSetFunction(function.value, [](Handle info, Handle chunk) {
    auto& self = *static_cast<RowSource*>(api().functionGetExtraInfo(info));
    try {
      self.fill(chunk);
    } catch (...) {
      self.failure_ = std::current_exception();
      api().functionSetError(info, "no more rows");
    }
  });
  if (api_.registerTableFunction(Connection(database).handle(), function.value) != State::Success) {
    throw Error("DuckDB does not take the rows");
  }
}

void RowSource::rethrowFailure() const {
  if (failure_) {
    std::rethrow_exception(failure_);
  }
}

void RowSource::declareColumns(Handle info) const {
  for (size_t i = 0; i < kinds_.size(); ++i) {
    const Owned<&Api::destroyLogicalType> type(api_.createLogicalType(typeOf(kinds_[i])));
    api_.bindAddResultColumn(info, fmt::format("c{}", i).c_str(), type.value);
  }
}

void RowSource::fill(Handle chunk) {
  std::vector<Cell> cells(kinds_.size());
  std::vector<std::pair<Handle, void*>> vectors;
  vectors.reserve(cells.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    Handle vector = api_.dataChunkGetVector(chunk, i);
    vectors.emplace_back(vector, api_.vectorGetData(vector));
  }
  Index row = 0;
  // A writer holds several copies of a chunk, which in a wide table would take gigabytes.
  constexpr Index kMostCells = 1 << 22;
  const Index most = std::clamp<Index>(kMostCells / cells.size(), 1, api_.vectorSize());
  while (row < most && !ended_) {
    ended_ = !nextRow_(cells);
    for (size_t i = 0; !ended_ && i < cells.size(); ++i) {
      put(cells[i], vectors[i].first, vectors[i].second, row);
    }
    row += ended_ ? 0 : 1;
  }
  api_.dataChunkSetSize(chunk, row);
}

void RowSource::put(const Cell& cell, Handle vector, void* data, Index row) const {
  const auto putNothing = [&](std::monostate) {
    api_.vectorEnsureValidityWritable(vector);
    api_.validitySetRowInvalid(api_.vectorGetValidity(vector), row);
  };
  const auto putText = [&](std::string_view text) {
    api_.vectorAssignStringElementLen(vector, row, text.data(), text.size());
  };
  std::visit(
      Overloaded{putNothing, putText,
                 [&]<class Number>(Number number) { static_cast<Number*>(data)[row] = number; }},
      cell);
}

}  // namespace lamina::duckdb
