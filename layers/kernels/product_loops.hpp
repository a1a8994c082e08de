#pragma once

#include "layers/kernels/vectors.hpp"

/// The matrix product, in blocks that stay in the caches.
namespace lamina::kernels::vectors {

/// With a tile's height, this leaves enough of 16 registers for the operands.
constexpr int64_t kPanelWidth = 2 * kWidth;
/// So much of a tile stays in the first cache, and a longer sum would drift.
constexpr int64_t kDepthAtOnce = 256;
constexpr int64_t kColumnsAtOnce = kPanelsSize / kDepthAtOnce;

namespace {

/// A tile times a panel, for some of the depth.
struct TileProduct {
  const float* left;
  /// How far off the next tile's weights lie, which are in no cache when a model is large.
  int64_t ahead;
  const float* panel;
  int64_t depth;
  int64_t rows;
  int64_t columns;
  bool continues;
  /// Only the last part of the depth has these.
  const float* bias;
  float floor;
  float* result;
  int64_t resultStride;
};

}  // namespace

template <int64_t Vectors>
static inline void multiplyTile(const TileProduct& p) {
  Floats sums[kTileHeight][Vectors] = {};
  const float* left = p.left;
  const float* panel = p.panel;
#pragma GCC unroll 4
  for (int64_t k = 0; k < p.depth; ++k, left += kTileHeight, panel += kPanelWidth) {
    __builtin_prefetch(left + p.ahead);
#pragma GCC unroll 6
    for (int64_t row = 0; row < kTileHeight; ++row) {
#pragma GCC unroll 2
      for (int64_t v = 0; v < Vectors; ++v) {
        sums[row][v] = productPlus(all(left[row]), load(panel + v * kWidth), sums[row][v]);
      }
    }
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < kTileHeight; ++row) {
    if (row < p.rows) {
      const float bias = p.bias != nullptr ? p.bias[row] : 0;
#pragma GCC unroll 2
      for (int64_t v = 0; v < Vectors; ++v) {
        float* to = p.result + row * p.resultStride + v * kWidth;
        const Floats sum = p.continues ? load(to) + sums[row][v] : sums[row][v];
        storeUpTo(p.columns - v * kWidth, to, atLeast(p.floor, sum + bias));
      }
    }
  }
}

static inline void copyToPanels(const Product& p, int64_t firstRow, int64_t rows,
                                int64_t firstColumn, int64_t columns) {
  constexpr int64_t kRowsAhead = 4;
  for (int64_t k = 0; k < rows; ++k) {
    const float* from = p.right + p.offsets[firstRow + k] * p.step + firstColumn;
    float* to = p.panels + k * kPanelWidth;
    const int64_t later = least(firstRow + k + kRowsAhead, p.depth - 1);
    const float* ahead = p.right + p.offsets[later] * p.step + firstColumn;
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      __builtin_prefetch(ahead + column);
      store(to + column * rows, load(from + column));
      store(to + column * rows + kWidth, load(from + column + kWidth));
    }
  }
}

static inline void multiply(const Product& p) {
  const int64_t blocks = (p.columns + kColumnsAtOnce - 1) / kColumnsAtOnce;
  const int64_t blockWidth = (p.columns + blocks * kPanelWidth - 1) / (blocks * kPanelWidth);
  for (int64_t start = 0; start < p.columns; start += blockWidth * kPanelWidth) {
    const int64_t columns = least(blockWidth * kPanelWidth, p.columns - start);
    for (int64_t first = 0; first < p.depth; first += kDepthAtOnce) {
      const int64_t depth = least(kDepthAtOnce, p.depth - first);
      const bool last = first + depth == p.depth;
      copyToPanels(p, first, depth, start, columns);
      for (int64_t t = 0; t < p.tileCount; ++t) {
        const Tile tile = p.tiles[t];
        TileProduct part{.left = p.left + (t * p.depth + first) * kTileHeight,
                         .ahead = t + 1 < p.tileCount ? p.depth * kTileHeight : 0,
                         .panel = p.panels,
                         .depth = depth,
                         .rows = tile.rows,
                         .columns = columns,
                         .continues = first > 0,
                         .bias = last && p.bias != nullptr ? p.bias + tile.firstRow : nullptr,
                         .floor = floorOf(last && p.rectifies),
                         .result = p.result + tile.firstRow * p.resultStride + start,
                         .resultStride = p.resultStride};
        for (; part.columns > kWidth; part.columns -= kPanelWidth) {
          multiplyTile<2>(part);
          part.panel += depth * kPanelWidth;
          part.result += kPanelWidth;
        }
        if (part.columns > 0) {
          multiplyTile<1>(part);
        }
      }
    }
  }
}

}  // namespace lamina::kernels::vectors
