#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lamina/scoring.hpp"
#include "sdk/run/row_block.hpp"
#include "sdk/table/writer.hpp"

namespace lamina {

class InputCells;

/// The samples of all of a model's inputs, in turn: from tables, or from pictures and arrays.
class Intake {
 public:
  /// `model` is an `outlineOf`. It and `inputs` must outlive the intake. `keep` names columns of
  /// the tables.
  static std::unique_ptr<Intake> open(const LayerModel& model,
                                      const std::multimap<std::string, Samples>& inputs,
                                      const std::vector<std::string>& keep = {},
                                      const SeriesColumns& series = {});
  virtual ~Intake() = default;

  /// Resets the block, and fills it with up to `most` further rows; with none after the last. An
  /// Error is that of the first row that has one.
  virtual void read(size_t most, RowBlock& block) = 0;
  /// Where a row that has been read came from. They count from 0.
  virtual std::string name(int64_t row) const = 0;
  /// What tells the rows apart in a table of their scores.
  virtual std::vector<TableColumn> keptColumns() const = 0;
  /// 0 if it is not known beforehand.
  virtual size_t count() const = 0;
  /// About the rows so far.
  virtual std::vector<std::string> notes() const = 0;
  /// Null unless the samples are a table's.
  virtual const InputCells* cells() const { return nullptr; }
};

}  // namespace lamina
