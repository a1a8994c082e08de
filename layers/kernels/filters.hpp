#pragma once

#include <span>
#include <vector>

#include "layers/kernels/kernels.hpp"

namespace lamina::kernels {

/// Copies the rows of a tile as a Product wants them.
void packTile(const float* from, int64_t rowStride, int64_t columnStride, int64_t rows,
              int64_t columns, float* to);

/// The weights of a convolution or an fc, read once. Filters that are mostly zeros become lists of
/// terms, which round in the way that is asked; the others become the tiles of a matrix product.
class Filters {
 public:
  struct Options {
    WindowAxes axes;
    int64_t groups = 1;
    Rounding rounding = Rounding::Separate;
    bool rectifies = false;
  };

  /// `bias` may be empty.
  Filters(const Matrix& kernel, std::span<const float> bias, const Options& options);

  void apply(const float* source, int64_t lanes, float* result, Scratch& scratch) const;
  bool worksInPlace() const;

 private:
  void addTile(int64_t first, int64_t rows, const float* weights);
  void addList(int64_t filter, const float* weights);
  void multiply(const float* source, int64_t lanes, float* result, Buffer& panels) const;
  void spreadNaN(const float* source, int64_t lanes, float* result) const;

  Options options_;
  int64_t depth_;
  int64_t groupFilters_;
  int64_t groupChannels_;
  Taps taps_;
  /// Within the first group.
  std::vector<uint32_t> offsets_;
  std::vector<float> bias_;

  std::vector<Tile> tiles_;
  std::vector<float> tileWeights_;
  std::vector<TermList> lists_;
  std::vector<Term> terms_;
  bool skipsZeros_ = false;
};

}  // namespace lamina::kernels
