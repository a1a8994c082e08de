#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "converters/runtime/runtime.hpp"
#include "layers/executor.hpp"

/// How samples travel from a user's files to the scores: many at a time, in buffers that are
/// reused.
namespace lamina {

/// Makes room for so many samples of these bindings. The values are left as they were.
void resizeFor(SampleBlock& block, std::span<const Binding> bindings, size_t count);

/// What one sample has for one binding.
template <class Block>
auto valuesAt(Block& block, size_t binding, size_t sample) {
  const std::span all(block.data[binding]);
  const size_t size = all.size() / block.count;
  return all.subspan(sample * size, size);
}

Sample sampleAt(const SampleBlock& block, size_t sample);
/// Throws Error unless it has the block's sizes.
void putSample(SampleBlock& block, size_t sample, const Sample& values);

struct RowBlock {
  enum class State : uint8_t {
    Complete,
    /// A value is missing that the model does not handle.
    HasGap,
    /// A series that lacks steps.
    TooShort,
    /// The server gave no result for it.
    LacksResult,
  };

  /// Makes room for so many complete rows of an `outlineOf`.
  void reset(const LayerModel& outline, size_t rows, size_t keptColumns);

  size_t size() const { return states.size(); }
  bool isComplete(size_t row) const { return states[row] == State::Complete; }
  /// Among all rows, from 0.
  int64_t indexOf(size_t row) const { return first + static_cast<int64_t>(row); }
  std::span<std::optional<std::string>> keptOf(size_t row) {
    return std::span(kept).subspan(row * keptWidth, keptWidth);
  }
  std::span<const std::optional<std::string>> keptOf(size_t row) const {
    return std::span(kept).subspan(row * keptWidth, keptWidth);
  }

  int64_t first = 0;
  std::vector<State> states;
  /// For the input layers. Only a complete row's values mean anything.
  SampleBlock samples;
  /// Of a split model, for each row: its sample as WholeModel takes it, and behind the first part
  /// what is carried past the layers.
  std::vector<DatumFeeds> tensors;
  /// Row by row, the cells of the intake's `keptColumns`.
  std::vector<std::optional<std::string>> kept;
  size_t keptWidth = 0;
};

/// The rows that are still complete have a score.
struct ScoredBlock : RowBlock {
  /// Of the output layers; in ONNX's order unless the model was split.
  SampleBlock results;
  /// Empty unless it was: for each row, the outputs of the whole model.
  std::vector<std::vector<Datum>> outputs;
};

}  // namespace lamina
