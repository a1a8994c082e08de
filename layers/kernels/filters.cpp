#include "layers/kernels/filters.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/integers.hpp"
#include "base/scan.hpp"

namespace lamina::kernels {
namespace {

/// A term costs as much as so many weights of a tile.
constexpr int64_t kPriceOfTerm = 4;
/// A matrix product pays for its set-up from this many multiply-adds of a sample on.
constexpr int64_t kSmallestProduct = 2048;
/// A filter of so few weights that are not 0, or of one in so many, is a list even within a tile,
/// so that its rounding does not depend on the filters beside it.
constexpr int64_t kAlwaysListed = 4;
constexpr int64_t kListedShare = 64;

int64_t nonzerosIn(const float* weights, int64_t count) {
  return std::count_if(weights, weights + count, [](float weight) { return weight != 0; });
}

}  // namespace

void packTile(const float* from, int64_t rowStride, int64_t columnStride, int64_t rows,
              int64_t columns, float* to) {
  for (int64_t k = 0; k < columns; ++k) {
    for (int64_t row = 0; row < rows; ++row) {
      to[k * kTileHeight + row] = from[row * rowStride + k * columnStride];
    }
  }
}

Filters::Filters(const Matrix& kernel, std::span<const float> bias, const Options& options)
    : options_(options),
      depth_(kernel.columns()),
      groupFilters_(kernel.rows() / options.groups),
      groupChannels_(depth_ / (options.axes.down.taps * options.axes.across.taps)),
      taps_(options.axes, groupChannels_ * options.groups),
      offsets_(taps_.offsets(groupChannels_)),
      bias_(bias.begin(), bias.end()) {
  const auto heightAt = [&](int64_t filter) {
    return std::min(kTileHeight, groupFilters_ - filter % groupFilters_);
  };
  const int64_t rowsAtOnce = kernel.rowsPerBlock();
  std::vector<float> block;
  for (int64_t first = 0, end = 0; first < kernel.rows(); first = end) {
    while (end < std::min(kernel.rows(), first + rowsAtOnce)) {
      end += heightAt(end);
    }
    block.resize((end - first) * depth_);
    kernel.readRows(first, block);
    for (int64_t filter = first; filter < end; filter += heightAt(filter)) {
      addTile(filter, heightAt(filter), &block[(filter - first) * depth_]);
    }
  }
}

void Filters::addTile(int64_t first, int64_t rows, const float* weights) {
  const int64_t mostListed = std::max(kAlwaysListed, depth_ / kListedShare);
  bool multiplies = false;
  int64_t counts[kTileHeight] = {};
  if (depth_ > mostListed && groupFilters_ * depth_ * taps_.places() >= kSmallestProduct) {
    int64_t unlisted = 0;
    for (int64_t row = 0; row < rows; ++row) {
      counts[row] = nonzerosIn(weights + row * depth_, depth_);
      unlisted += counts[row] > mostListed ? counts[row] : 0;
    }
    multiplies = unlisted * kPriceOfTerm > kTileHeight * depth_;
  }
  if (multiplies) {
    if (tiles_.empty()) {
      // Else growing would hold large weights twice.
      const int64_t groupsLeft = options_.groups - first / groupFilters_;
      tileWeights_.reserve(groupsLeft * ceilDivide(groupFilters_, kTileHeight) * kTileHeight *
                           depth_);
    }
    tiles_.push_back({first, rows});
    const size_t start = tileWeights_.size();
    tileWeights_.resize(start + kTileHeight * depth_);
    packTile(weights, depth_, 1, rows, depth_, &tileWeights_[start]);
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (!multiplies || counts[row] <= mostListed) {
      addList(first + row, weights + row * depth_);
    }
  }
}

void Filters::addList(int64_t filter, const float* weights) {
  const int64_t start = filter / groupFilters_ * groupChannels_ * taps_.cellsOfChannel();
  for (int64_t k = 0; k < depth_; ++k) {
    if (weights[k] != 0 || depth_ == 1) {
      terms_.push_back({weights[k], static_cast<uint32_t>(start + offsets_[k])});
    } else {
      skipsZeros_ = true;
    }
  }
  lists_.push_back(
      {static_cast<uint32_t>(filter), bias_.empty() ? 0 : bias_[filter], std::ssize(terms_)});
}

bool Filters::worksInPlace() const {
  return depth_ == 1 && groupFilters_ == 1 && taps_.isPointwise();
}

void Filters::apply(const float* source, int64_t lanes, float* result, Scratch& scratch) const {
  source = taps_.staged(source, lanes, 0, scratch.staged);
  multiply(source, lanes, result, scratch.panels);
  loops().addTerms({.lists = lists_.data(),
                    .listCount = std::ssize(lists_),
                    .terms = terms_.data(),
                    .runs = taps_.runs(),
                    .lanes = lanes,
                    .source = source,
                    .rectifies = options_.rectifies,
                    .result = result},
                   options_.rounding);
  const size_t size = options_.groups * groupChannels_ * taps_.cellsOfChannel() * lanes;
  if (skipsZeros_ && !allFinite({source, size})) {
    spreadNaN(source, lanes, result);
  }
}

void Filters::multiply(const float* source, int64_t lanes, float* result, Buffer& panels) const {
  const Runs& runs = taps_.runs();
  for (size_t first = 0, end = 0; first < tiles_.size(); first = end) {
    const int64_t group = tiles_[first].firstRow / groupFilters_;
    while (end < tiles_.size() && tiles_[end].firstRow < (group + 1) * groupFilters_) {
      ++end;
    }
    const int64_t start = group * groupChannels_ * taps_.cellsOfChannel();
    for (int64_t run = 0; run < runs.count; ++run) {
      loops().multiply({.tiles = &tiles_[first],
                        .tileCount = static_cast<int64_t>(end - first),
                        .left = &tileWeights_[first * kTileHeight * depth_],
                        .depth = depth_,
                        .right = source + (start + run * runs.pitch) * lanes,
                        .offsets = offsets_.data(),
                        .step = lanes,
                        .columns = runs.length * lanes,
                        .bias = bias_.empty() ? nullptr : bias_.data(),
                        .rectifies = options_.rectifies,
                        .result = result + run * runs.length * lanes,
                        .resultStride = taps_.places() * lanes,
                        .panels = panels.hold(kPanelsSize)});
    }
  }
}

/// A weight of 0 turns an infinity into NaN. So a result is NaN where its window holds more values
/// that are not finite than its terms read.
void Filters::spreadNaN(const float* source, int64_t lanes, float* result) const {
  const Runs& runs = taps_.runs();
  const int64_t length = runs.length * lanes;
  const auto count = [&](int64_t offset, int32_t each, std::vector<int32_t>& counts) {
    for (int64_t run = 0; run < runs.count; ++run) {
      const float* values = source + (offset + run * runs.pitch) * lanes;
      for (int64_t i = 0; i < length; ++i) {
        counts[run * length + i] += std::isfinite(values[i]) ? 0 : each;
      }
    }
  };
  std::vector<int32_t> inWindow;
  std::vector<int32_t> unread;
  for (int64_t group = -1, term = 0; const TermList& list : lists_) {
    if (group != list.filter / groupFilters_) {
      group = list.filter / groupFilters_;
      inWindow.assign(runs.count * length, 0);
      for (const uint32_t offset : offsets_) {
        count(group * groupChannels_ * taps_.cellsOfChannel() + offset, 1, inWindow);
      }
    }
    unread = inWindow;
    for (; term < list.end; ++term) {
      count(terms_[term].offset, -1, unread);
    }
    float* results = result + list.filter * unread.size();
    for (size_t i = 0; i < unread.size(); ++i) {
      results[i] = unread[i] > 0 ? std::numeric_limits<float>::quiet_NaN() : results[i];
    }
  }
}

Kernel convolution(const layer::Convolution& op, const WindowAxes& axes, const Setting& setting) {
  Filters filters(op.kernel, op.bias, {axes, op.groups, setting.rounding, setting.rectifies()});
  const bool inPlace = filters.worksInPlace();
  return {[filters = std::move(filters)](const Work& work) {
            filters.apply(work.sources[0], work.lanes, work.result, work.scratch);
          },
          inPlace, setting.besidesRelu()};
}

Kernel dense(const layer::Dense& op, const Setting& setting) {
  const WindowAxes axes{.across = WindowAxis::along(op.perToken ? setting.area : 1)};
  const int64_t cells = op.kernel.columns() * axes.across.length;
  return {[filters = Filters(op.kernel, op.bias, {axes, 1, setting.rounding, setting.rectifies()}),
           sources = setting.sources, cells](const Work& work) {
            const float* source = work.sources[0];
            if (sources.size() > 1) {
              float* joined = work.scratch.joined.hold(cells * work.lanes);
              concatenate(work, sources, joined);
              source = joined;
            }
            filters.apply(source, work.lanes, work.result, work.scratch);
          },
          false, setting.besidesRelu()};
}

}  // namespace lamina::kernels
