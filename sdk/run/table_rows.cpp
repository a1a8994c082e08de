#include "sdk/run/table_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "sdk/table/pieces.hpp"

namespace lamina {

void requireOnlyFile(const std::filesystem::path& table, size_t given) {
  if (given > 1) {
    throw Error(
        fmt::format("the table '{}' feeds every input, so give no other file", table.string()));
  }
}

TableRows::TableRows(const LayerModel& model, const std::filesystem::path& file,
                     const std::vector<std::string>& keep)
    : model_(model),
      cells_(model, file, keep, columnsInFile(model)),
      values_(cells_.emptyValues()) {}

void TableRows::readCells(const TableRow& row, InputValues& values, CellsAside& aside) const {
  aside.freeTexts.clear();
  aside.longIntegers.clear();
  for (size_t input = 0; input < values.size(); ++input) {
    for (int64_t element = 0; double& value : values[input]) {
      value = cells_.read(row, input, element++, aside);
    }
  }
}

void TableRows::put(const TableRow& row, const InputValues& values, const CellsAside& aside,
                    RowBlock& block, size_t place) const {
  try {
    cells_.put(values, aside, block, place);
  } catch (const Error& error) {
    throw Error(fmt::format("'{}', row {}: {}", reader().path().string(), row.row(), error.what()));
  }
}

void TableRows::read(size_t most, RowBlock& block) {
  block.reset(model_, cells_.reader().nextBlock(most), cells_.keptCount());
  std::vector<UnknownTexts> unknown(piecesOf(block.size()).size());
  inPieces(block.size(), [&](const RowPiece& piece) {
    TableRow row(reader());
    InputValues values = cells_.emptyValues();
    CellsAside aside;
    for (size_t place = piece.first; place < piece.end; ++place) {
      row.read(place);
      readCells(row, values, aside);
      put(row, values, aside, block, place);
      cells_.keep(row, block.keptOf(place));
    }
    unknown[piece.index] = std::move(aside.unknown);
  });
  for (const UnknownTexts& texts : unknown) {
    aside_.unknown.add(texts);
  }
}

bool TableRows::next() {
  if (!cells_.reader().next()) {
    return false;
  }
  readCells(reader().current(), values_, aside_);
  return true;
}

bool TableRows::isComplete() const {
  RowBlock block;
  block.reset(model_, 1, 0);
  put(reader().current(), values_, aside_, block, 0);
  return block.isComplete(0);
}

std::vector<std::string> TableRows::notes() const {
  std::vector<std::string> notes = reader().notes();
  std::ranges::move(aside_.unknown.notes(), std::back_inserter(notes));
  return notes;
}

}  // namespace lamina
