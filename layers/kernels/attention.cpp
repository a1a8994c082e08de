#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/integers.hpp"
#include "layers/kernels/filters.hpp"

namespace lamina::kernels {
namespace {

/// The projections from `first` on, as one fc on each token.
Filters projectionsOf(const layer::Attention& op, int64_t first, int64_t count,
                      const Setting& setting) {
  const int64_t size = op.kernel.columns();
  std::vector<int64_t> rows(count * size);
  std::iota(rows.begin(), rows.end(), first * size);
  return {op.kernel.withRows(rows),
          std::span(op.bias).subspan(first * size, count * size),
          {.axes = {.across = WindowAxis::along(setting.area)}, .rounding = setting.rounding}};
}

/// One sample's keys or values for one head, which are the left operand of a product.
struct Operand {
  const float* data;
  int64_t rows;
  int64_t rowStride;
  int64_t columns;
  int64_t columnStride;
};

class Attention {
 public:
  Attention(const layer::Attention& op, const Setting& setting)
      : size_(op.kernel.columns()),
        depth_(size_ / op.heads),
        tokens_(setting.area),
        project_(projectionsOf(op, 0, 3, setting)),
        join_(projectionsOf(op, 3, 1, setting)),
        counting_(std::max(depth_, tokens_)) {
    std::iota(counting_.begin(), counting_.end(), 0);
  }

  void operator()(const Work& work) const {
    const int64_t whole = size_ * tokens_ * work.lanes;
    float* projected = work.scratch.joined.hold(3 * whole);
    project_.apply(work.sources[0], work.lanes, projected, work.scratch);
    for (int64_t head = 0; head < whole; head += depth_ * tokens_ * work.lanes) {
      for (int64_t lane = 0; lane < work.lanes; ++lane) {
        mix(projected + head + lane, whole, work.lengths[lane], work);
      }
    }
    join_.apply(projected, work.lanes, work.result, work.scratch);
  }

 private:
  /// Replaces one sample's queries for one head by its mixed values. Its keys and its values lie
  /// `apart` further each.
  void mix(float* queries, int64_t apart, int64_t length, const Work& work) const {
    const int64_t lanes = work.lanes;
    const int64_t cells = depth_ * tokens_;
    float* own = work.scratch.inner.hold(cells + length * tokens_);
    float* scores = own + cells;
    for (int64_t i = 0; i < cells; ++i) {
      own[i] = queries[i * lanes];
    }
    multiply({queries + apart, length, lanes, depth_, tokens_ * lanes}, own, scores, work.scratch);
    const auto factor = static_cast<float>(1 / std::sqrt(static_cast<double>(depth_)));
    std::for_each_n(scores, length * tokens_, [=](float& score) { score *= factor; });
    loops().softmax(scores, length, tokens_);
    multiply({queries + 2 * apart, depth_, tokens_ * lanes, length, lanes}, scores, own,
             work.scratch);
    for (int64_t i = 0; i < cells; ++i) {
      queries[i * lanes] = own[i];
    }
  }

  /// `right` and `result` have a column for each token.
  void multiply(const Operand& left, const float* right, float* result, Scratch& scratch) const {
    std::vector<Tile> tiles(ceilDivide(left.rows, kTileHeight));
    float* packed = scratch.staged.hold(std::ssize(tiles) * kTileHeight * left.columns);
    for (int64_t row = 0; Tile& tile : tiles) {
      tile = {row, std::min(kTileHeight, left.rows - row)};
      packTile(left.data + row * left.rowStride, left.rowStride, left.columnStride, tile.rows,
               left.columns, packed + row * left.columns);
      row += kTileHeight;
    }
    loops().multiply({.tiles = tiles.data(),
                      .tileCount = std::ssize(tiles),
                      .left = packed,
                      .depth = left.columns,
                      .right = right,
                      .offsets = counting_.data(),
                      .step = tokens_,
                      .columns = tokens_,
                      .result = result,
                      .resultStride = tokens_,
                      .panels = scratch.panels.hold(kPanelsSize)});
  }

  int64_t size_;
  /// Of a head.
  int64_t depth_;
  int64_t tokens_;
  Filters project_;
  Filters join_;
  std::vector<uint32_t> counting_;
};

}  // namespace

Kernel attention(const layer::Attention& op, const Setting& setting) {
  return {Attention(op, setting), true, setting.activation};
}

}  // namespace lamina::kernels
