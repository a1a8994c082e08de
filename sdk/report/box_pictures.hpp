#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/staged_folder.hpp"
#include "sdk/run/feed.hpp"
#include "sdk/run/result_rows.hpp"
#include "sdk/run/row_block.hpp"

namespace lamina::report {

/// Which of the scores' columns make a box.
struct Corners {
  /// Left, top, right and bottom.
  std::vector<std::string> columns;
  /// Of the input's width and height, and not its pixels.
  bool areFractions = false;
};

/// Draws a model's boxes on the user's pictures: NAME.svg for each, with the picture inside.
class BoxPictures {
 public:
  /// `outline` must outlive it. Throws Error unless the samples are files of pictures, and the
  /// corners are columns of numbers.
  BoxPictures(const LayerModel& outline, const std::multimap<std::string, Samples>& inputs,
              const Corners& corners, const std::filesystem::path& folder);

  void draw(const ScoredBlock& block, size_t sample);
  /// Only now do the drawings appear.
  void commit() { folder_.commit(); }

 private:
  std::string captionOf(int64_t row) const;

  const Binding& input_;
  std::vector<PictureFile> files_;
  ResultRows rows_;
  std::vector<size_t> corners_;
  bool areFractions_;
  StagedFolder folder_;
};

}  // namespace lamina::report
