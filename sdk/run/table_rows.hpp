#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sdk/run/input_cells.hpp"

namespace lamina {

/// A table feeds every input, so this throws Error if `given`, the number of files, is above 1.
void requireOnlyFile(const std::filesystem::path& table, size_t given);

/// The rows of a table, as the values of a model's inputs.
class TableRows {
 public:
  /// `model` must outlive it. The columns of `keep` come first among those of `reader`.
  TableRows(const LayerModel& model, const std::filesystem::path& file,
            const std::vector<std::string>& keep = {});

  /// As Intake::read, on all cores. Throws Error, with its place, for a cell or a length that the
  /// layers cannot take.
  void read(size_t most, RowBlock& block);

  /// Moves to the next row alone, and reads its cells; false after the last.
  bool next();
  /// Of that row, in ONNX's order: texts by their places, and NaN where one is missing.
  const std::vector<double>& values(size_t input) const { return values_[input]; }
  /// Whether the layers can score that row. Throws Error for a length that they cannot take.
  bool isComplete() const;

  const TableReader& reader() const { return cells_.reader(); }
  const InputCells& cells() const { return cells_; }

  /// About the rows so far.
  std::vector<std::string> notes() const;

 private:
  void readCells(const TableRow& row, InputValues& values, CellsAside& aside) const;
  void put(const TableRow& row, const InputValues& values, const CellsAside& aside, RowBlock& block,
           size_t place) const;

  const LayerModel& model_;
  InputCells cells_;
  InputValues values_;
  CellsAside aside_;
};

}  // namespace lamina
