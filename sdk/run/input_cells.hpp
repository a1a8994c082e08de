#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sdk/run/input_encoder.hpp"
#include "sdk/run/row_block.hpp"
#include "sdk/table/reader.hpp"
#include "sdk/table/writer.hpp"

namespace lamina {

/// For each input, its values in ONNX's order: texts by their places, and NaN where one is missing.
/// What a double cannot hold of a whole input is set aside, and has a number here.
using InputValues = std::vector<std::vector<double>>;

/// The texts that a model took for none of its categories.
struct UnknownTexts {
  /// Those of rows further down.
  void add(const UnknownTexts& later);
  std::vector<std::string> notes() const;

  int64_t count = 0;
  /// With its place.
  std::string first;
};

/// What reading cells gives beside their InputValues.
struct CellsAside {
  std::vector<std::string> freeTexts;
  std::vector<long double> longIntegers;
  UnknownTexts unknown;
};

/// The cells of a table, as the values of a model's inputs. Several threads may read at once.
class InputCells {
 public:
  /// `model` must outlive it. `sources` has for each input the column of each element, or none if
  /// the table is not to give it. The columns of `reader` start with those to `keep`, then `time`.
  InputCells(const LayerModel& model, const std::filesystem::path& file,
             const std::vector<std::string>& keep,
             const std::vector<std::vector<std::string>>& sources, const std::string& time = "");

  TableReader& reader() { return reader_; }
  const TableReader& reader() const { return reader_; }
  const InputEncoder& encoder(size_t input) const { return encoders_[input]; }
  /// The reader's column for each element.
  const std::vector<size_t>& columns(size_t input) const { return columns_[input]; }

  size_t timeColumn() const { return kept_; }
  std::vector<TableColumn> keptColumns() const;
  size_t keptCount() const { return kept_; }

  /// Room for one sample.
  InputValues emptyValues() const;
  void keep(const TableRow& row, std::span<std::optional<std::string>> cells) const;
  /// Throws Error, with row and column, if the layers cannot take the cell.
  double read(const TableRow& row, size_t input, int64_t element, CellsAside& aside) const;
  /// Makes the values a row of the block: for the layers, or for the first part of a split model.
  /// Throws Error, which names no place, for a length that the layers cannot take.
  void put(const InputValues& values, const CellsAside& aside, RowBlock& block, size_t row) const;

 private:
  TableReader open(const std::filesystem::path& file, std::vector<std::string> wanted,
                   const std::vector<std::vector<std::string>>& sources, const std::string& time);
  DatumFeeds given(const InputValues& values, const CellsAside& aside) const;

  const LayerModel& model_;
  size_t kept_;
  std::vector<std::vector<size_t>> columns_;
  TableReader reader_;
  std::vector<InputEncoder> encoders_;
};

}  // namespace lamina
