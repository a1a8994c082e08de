#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "layers/executor.hpp"
#include "sdk/table/writer.hpp"

namespace lamina {

/// What the server gave for a model's output layers.
struct ResultTables {
  struct Row {
    /// One for each of `labels`.
    std::vector<std::optional<std::string>> labels;
    /// As the executor gives it.
    Sample values;
  };

  /// What tells the rows apart: kSampleColumn, kPathColumn and those to keep, as far as every
  /// table has them.
  std::vector<TableColumn> labels;
  std::vector<Row> rows;
};

/// Reads the tables that the SAS program leaves, NAME_scores and NAME_maps, and joins them by their
/// labels; or one .npy with a row for each sample, in which the outputs' layers follow one another.
/// Throws Error if a layer's values are not all there.
ResultTables readResults(const LayerModel& model, std::span<const std::filesystem::path> files,
                         const std::vector<std::string>& keep);

}  // namespace lamina
