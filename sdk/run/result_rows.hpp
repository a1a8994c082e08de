#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "converters/runtime/runtime.hpp"
#include "sdk/run/columns.hpp"
#include "sdk/run/row_block.hpp"
#include "sdk/table/writer.hpp"

namespace lamina {

struct ResultTally {
  void add(const ResultTally& other);
  std::vector<std::string> notes() const;

  int64_t rows = 0;
  /// These count samples.
  int64_t withoutRow = 0;
  int64_t uneven = 0;
};

/// The outputs of one sample after another, as rows of cells. Outputs that have rows share them,
/// and the values of any other stand in each. Copies are cheap, and each thread needs its own.
class ResultRows {
 public:
  /// `outline` must outlive it. Throws Error if a table cannot hold the outputs.
  explicit ResultRows(const LayerModel& outline, UniqueNames taken = {});

  const std::vector<ResultColumn>& columns() const { return *columns_; }
  TableColumn::Kind kindOf(size_t column) const;
  /// Whether any output has rows.
  bool hasBoxes() const { return hasBoxes_; }

  /// Moves on to a sample, whose outputs must last until the next. It has none without a score.
  void start(std::span<const Datum> outputs);
  void start(const ScoredBlock& block, size_t row);
  /// The rows of its longest output, if any `hasRows`; else 1.
  int64_t boxes() const { return boxes_; }
  /// A sample without a box has a row only if that has something to tell.
  int64_t rows() const;
  Cell cell(size_t column, int64_t row) const;

  /// Of the samples so far.
  const ResultTally& tally() const { return tally_; }

 private:
  /// One of the four holds the sample's values.
  struct Values {
    bool hasRows = false;
    int64_t width = 0;
    int64_t rows = 0;
    std::span<const float> reals;
    std::vector<double> doubles;
    std::vector<int64_t> integers;
    std::span<const std::string> texts;
    /// What `reals` points to, unless that is a block.
    std::vector<float> read;
  };

  void countRows();

  std::shared_ptr<const std::vector<ResultColumn>> columns_;
  std::vector<Values> outputs_;
  bool hasBoxes_ = false;
  bool isScored_ = false;
  int64_t boxes_ = 0;
  ResultTally tally_;
};

}  // namespace lamina
