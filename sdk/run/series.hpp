#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sdk/run/input_cells.hpp"
#include "sdk/run/intake.hpp"

namespace lamina {

/// A sample for each series of a table that has a row for each step. Its keys are the first of the
/// kept columns. Those, and the values that a series has only once, are from its last step.
class SeriesIntake : public Intake {
 public:
  /// Reads the whole table. `model` must outlive it.
  SeriesIntake(const LayerModel& model, const std::filesystem::path& file,
               const std::vector<std::string>& keep, const SeriesColumns& series);

  void read(size_t most, RowBlock& block) override;
  std::string name(int64_t row) const override;
  std::vector<TableColumn> keptColumns() const override { return cells_.keptColumns(); }
  size_t count() const override { return series_.size(); }
  std::vector<std::string> notes() const override;
  const InputCells* cells() const override { return &cells_; }

 private:
  /// A column of the table, and the elements of one input that it gives, the earliest first.
  struct Field {
    size_t input = 0;
    std::vector<int64_t> elements;
  };

  struct Series {
    /// No more than the model takes.
    int64_t steps = 0;
    /// In `values_`, where each field has its steps in turn.
    size_t start = 0;
    std::vector<std::optional<std::string>> kept;
  };

  bool isTooShort(const Series& series) const { return series.steps < steps_ && !length_; }
  void findFields();
  void readSeries();
  void readStep(Series& series, int64_t later);
  void fill(const Series& series, InputValues& values) const;

  const LayerModel& model_;
  size_t keys_;
  /// The input that is told a series' length, so that a short one can be padded.
  std::optional<size_t> length_;
  InputCells cells_;
  std::vector<Field> fields_;
  /// The most that a field has.
  int64_t steps_ = 0;
  std::vector<Series> series_;
  std::vector<double> values_;
  CellsAside aside_;
  size_t done_ = 0;
};

}  // namespace lamina
