#pragma once

#include <cstdint>

#include "lamina/layers.hpp"
#include "layers/kernels/rounding.hpp"

/// The executor's inner loops. Each lane of a vector computes one result by itself, in an order
/// that only the weights decide, so no score depends on where its sample stands. A library's matrix
/// product does not promise that.
namespace lamina::kernels {

/// A loop may read so many floats beyond the end of its data, and write them where that is said.
inline constexpr int64_t kOverrun = 16;
/// The filters that a matrix product applies at once.
inline constexpr int64_t kTileHeight = 6;
/// The floats that it copies its right operand to, piece by piece.
inline constexpr int64_t kPanelsSize = int64_t{256} * 112;

/// Some neighbouring rows of a left operand: for each column in turn, `kTileHeight` weights.
struct Tile {
  int64_t firstRow;
  int64_t rows;
};

/// result = left * right + bias, where row k of `right` starts at `offsets[k] * step`.
struct Product {
  const Tile* tiles;
  int64_t tileCount;
  const float* left;
  int64_t depth;
  const float* right;
  const uint32_t* offsets;
  int64_t step;
  int64_t columns;
  /// One for each row, or null.
  const float* bias;
  bool rectifies;
  float* result;
  int64_t resultStride;
  float* panels;
};

/// A weight, and the cell that it multiplies at a window's first place.
struct Term {
  float weight;
  uint32_t offset;
};

/// A filter as a list of terms, which ends where that of the next starts.
struct TermList {
  uint32_t filter;
  float bias;
  int64_t end;
};

/// The cells that one tap reads at all places: `count` runs of `length`, whose starts lie `pitch`
/// apart. Their results have no gaps.
struct Runs {
  int64_t count = 1;
  int64_t length = 1;
  int64_t pitch = 0;
};

/// Applies each list at each place. A cell is `lanes` floats, one for each sample.
struct Sums {
  const TermList* lists;
  int64_t listCount;
  const Term* terms;
  /// It does so for so many sources, which lie so many cells apart.
  int64_t repeats = 1;
  int64_t sourceStep = 0;
  Runs runs;
  int64_t lanes;
  const float* source;
  bool rectifies = false;
  float* result;
};

/// Copy c of an axis holds its cells c - border, c - border + stride, and so on: `extent` in all.
struct AxisCopies {
  /// Those of a copy that are not padding.
  struct Range {
    int64_t begin;
    int64_t end;
  };

  int64_t length;
  int64_t stride;
  int64_t border;
  int64_t extent;
  int64_t count;
  const Range* inside;
};

/// For each channel, each copy across, and each copy down, a plane. May overrun `result`.
struct Staging {
  int64_t channels;
  AxisCopies down;
  AxisCopies across;
  int64_t lanes;
  float padding;
  const float* source;
  float* result;
};

/// A recurrent cell at one token. Each gate, the state and the memory have `size` floats, and the
/// last two may be overrun.
struct CellStep {
  int64_t size;
  const float* gates;
  float* state;
  /// An LSTM's cell, or a GRU's state after its reset.
  float* memory;
};

struct Loops {
  void (*multiply)(const Product&);
  void (*addTerms)(const Sums&, Rounding);
  /// Ignores the weights. A NaN wins, so that it cannot hide from verification.
  void (*takeLargest)(const Sums&);
  void (*stage)(const Staging&);
  void (*add)(const float* a, const float* b, int64_t size, bool rectifies, float* result);
  /// For relu, leaky, sigmoid, tanh, elu and exp.
  void (*activate)(Activation, float* data, int64_t size);
  /// Down each column.
  void (*softmax)(float* data, int64_t rows, int64_t columns);
  void (*stepLstm)(const CellStep&);
  /// A GRU's third gate reads the memory that this gives.
  void (*resetGru)(const CellStep&);
  void (*stepGru)(const CellStep&);
};

/// With the widest vector instructions that both the build and this processor have.
const Loops& loops();

/// Only for `loops`, which first asks the processor, and for tests.
extern const Loops kPlainLoops;
extern const Loops kLoopsWithAvx2;

}  // namespace lamina::kernels
