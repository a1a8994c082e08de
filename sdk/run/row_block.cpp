#include "sdk/run/row_block.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "lamina/error.hpp"
#include "sdk/run/outline.hpp"

namespace lamina {

void resizeFor(SampleBlock& block, std::span<const Binding> bindings, size_t count) {
  block.count = count;
  block.data.resize(bindings.size());
  for (size_t i = 0; i < bindings.size(); ++i) {
    block.data[i].resize(count * elementCount(bindings[i].view.shape));
  }
}

Sample sampleAt(const SampleBlock& block, size_t sample) {
  Sample values;
  values.reserve(block.data.size());
  for (size_t i = 0; i < block.data.size(); ++i) {
    const std::span<const float> own = valuesAt(block, i, sample);
    values.emplace_back(own.begin(), own.end());
  }
  return values;
}

void putSample(SampleBlock& block, size_t sample, const Sample& values) {
  for (size_t i = 0; i < block.data.size(); ++i) {
    const std::span<float> own = valuesAt(block, i, sample);
    if (values.at(i).size() != own.size()) {
      throw Error(
          fmt::format("a sample has {} values for a tensor of {}", values[i].size(), own.size()));
    }
    std::ranges::copy(values[i], own.begin());
  }
}

void RowBlock::reset(const LayerModel& outline, size_t rows, size_t keptColumns) {
  states.assign(rows, State::Complete);
  keptWidth = keptColumns;
  kept.clear();
  kept.resize(rows * keptColumns);
  tensors.clear();
  if (isSplitOutline(outline)) {
    tensors.resize(rows);
  } else {
    resizeFor(samples, outline.inputs, rows);
  }
}

}  // namespace lamina
