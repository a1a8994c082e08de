#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sdk/run/entrance.hpp"

namespace lamina {

/// Takes the rows of an entrance through the layers and any last part, a block at a time.
class Scorer {
 public:
  /// What a server has made of the layers, in place of the executor.
  class Results {
   public:
    virtual ~Results() = default;
    /// Asked in turn for the rows that the layers can take.
    virtual std::optional<Sample> take(int64_t row) = 0;
    /// After the last row. Throws Error if any is left.
    virtual void requireAllTaken() const = 0;
  };

  /// All must outlive it.
  Scorer(Entrance& entrance, const ScoreOptions& options, Results* results = nullptr);

  /// Moves `block` on; false after the last. The observer sees the rows without a score too, as if
  /// their inputs were 0.
  bool next(const LayerObserver& observer = {});
  const ScoredBlock& block() const { return block_; }

  Entrance& entrance() { return entrance_; }
  const ScoreOptions& options() const { return options_; }
  int64_t unscored() const { return unscored_; }
  /// About the rows so far.
  std::vector<std::string> notes() const;

  /// Sees each row of a block in turn, before `next` returns.
  std::function<void(const ScoredBlock&, size_t row)> onRow;

 private:
  void runLayers(const LayerObserver& observer);
  void takeResults();
  void seekOverflows();
  void leaveLayers();

  const LayerModel& model_;
  Entrance& entrance_;
  const ScoreOptions& options_;
  Results* results_;
  /// Planned for the first block, unless there are `results_`.
  std::optional<Executor> executor_;
  ScoredBlock block_;
  int64_t unscored_ = 0;
  int64_t withoutResult_ = 0;
  /// For each output of the layers.
  std::vector<bool> overflows_;
};

/// As `score` and `scoreToTable`.
Scores scoresOf(Scorer& scorer);
ScoredTable writeScores(Scorer& scorer, const std::filesystem::path& table);

/// Throws Error if writing the file would replace one of the inputs.
void requireNoInput(const std::filesystem::path& file,
                    const std::multimap<std::string, Samples>& inputs);

}  // namespace lamina
