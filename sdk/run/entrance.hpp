#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sdk/run/intake.hpp"
#include "sdk/run/whole_model.hpp"

namespace lamina {

/// Brings a user's samples to the input layers, a block at a time and through any first part.
class Entrance {
 public:
  /// `model` and `inputs` must outlive it.
  Entrance(const LayerModel& model, const std::multimap<std::string, Samples>& inputs,
           const std::vector<std::string>& keep = {}, const SeriesColumns& series = {});
  Entrance(const LayerModel& model, std::unique_ptr<Intake> intake);
  Entrance(const Entrance&) = delete;
  Entrance& operator=(const Entrance&) = delete;

  /// Fills the block with the next rows; false after the last.
  bool next(RowBlock& block);
  /// Runs `task` for the block's complete rows on all cores, and names the row in an Error.
  void forEachComplete(const RowBlock& block, const std::function<void(size_t)>& task) const;

  const LayerModel& model() const { return model_; }
  const LayerModel& outline() const { return outline_ ? *outline_ : model_; }
  /// Null unless the model was split.
  const WholeModel* whole() const { return whole_.get(); }
  const Intake& intake() const { return *intake_; }
  int64_t done() const { return done_; }
  /// About the rows so far.
  std::vector<std::string> notes() const;

 private:
  void passFirstPart(RowBlock& block);

  const LayerModel& model_;
  std::optional<LayerModel> outline_;
  std::unique_ptr<Intake> intake_;
  std::unique_ptr<WholeModel> whole_;
  size_t rowsInABlock_;
  int64_t done_ = 0;
  int64_t withGaps_ = 0;
  int64_t firstWithGap_ = 0;
  int64_t unknownTexts_ = 0;
  int64_t firstWithUnknown_ = 0;
};

}  // namespace lamina
