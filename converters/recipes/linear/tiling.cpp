#include "converters/recipes/linear/tiling.hpp"

#include <algorithm>
#include <cmath>

#include "base/integers.hpp"
#include "converters/recipes/linear/blocks.hpp"
#include "converters/recipes/linear/linear.hpp"
#include "converters/recipes/linear/shapes.hpp"

namespace lamina {
namespace {

using Ints = std::vector<int64_t>;

/// Small divisors, and a few sizes for which the axis must be padded or cropped.
Ints sizesFor(int64_t length) {
  constexpr int64_t kLargest = 64;
  Ints sizes;
  for (int64_t size = 1, last = 0; size <= std::min(kLargest, length); ++size) {
    if (length % size == 0 && 4 * size > 5 * last) {
      sizes.push_back(last = size);
    } else if (size == 4 || size == 8 || size == 16) {
      sizes.push_back(size);
    }
  }
  return sizes;
}

/// The most tiles that a block reads; the count ends once it is past `enough`.
int64_t slotsOf(const AxisMatrix& matrix, int64_t tile, int64_t block, int64_t enough) {
  Ints lastReader(ceilDivide(matrix.inputs(), tile), -1);
  int64_t most = 1;
  for (int64_t first = 0; first < matrix.outputs() && most <= enough; first += block) {
    int64_t count = 0;
    for (int64_t i = first; i < std::min(first + block, matrix.outputs()); ++i) {
      for (const Tap& tap : matrix.row(i)) {
        count += std::exchange(lastReader[tap.index / tile], first) != first ? 1 : 0;
      }
    }
    most = std::max(most, count);
  }
  return most;
}

double priceOf(const Tiling& tiling, const AxisMatrix& matrix, const Lanes& lanes) {
  const auto real = [](int64_t n) { return static_cast<double>(n); };
  const double tiles = real(ceilDivide(matrix.inputs(), tiling.tile));
  const double picks = real(ceilDivide(matrix.outputs(), tiling.block) * tiling.slots);
  const double picked = picks * real(tiling.tile);
  double picking = tiles * (picked * lanes.count + price::kWeight * picks);
  // A selection that has shrunk so much is as local as the matrix, and is tiled in its turn.
  if (2 * picks <= real(matrix.outputs())) {
    constexpr double kTypicalWeights = 24;
    picking = std::min(
        picking, lanes.move * picked + kTypicalWeights * price::kWeight * picks + kPriceOfStage);
  }
  const double weights = real(matrix.outputs() * tiling.slots * tiling.tile);
  const auto unevenness = [&](int64_t length, int64_t size) {
    return length % size == 0 ? 0 : lanes.move * real(length) + kPriceOfStage;
  };
  return picking + weights * lanes.weight + price::kGroup * picks +
         2 * lanes.element * (picked + real(matrix.outputs() * tiling.slots)) +
         unevenness(matrix.inputs(), tiling.tile) + unevenness(matrix.outputs(), tiling.block) +
         kPriceOfStage;
}

/// For each block and slot, its tile or -1.
Ints tilesOf(const AxisMatrix& matrix, const Tiling& tiling) {
  Ints all;
  for (int64_t first = 0; first < matrix.outputs(); first += tiling.block) {
    Ints own;
    for (int64_t i = first; i < std::min(first + tiling.block, matrix.outputs()); ++i) {
      for (const Tap& tap : matrix.row(i)) {
        own.push_back(tap.index / tiling.tile);
      }
    }
    std::ranges::sort(own);
    own.erase(std::ranges::unique(own).begin(), own.end());
    own.resize(tiling.slots, -1);
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

/// The same tiles as a window that slides evenly over `count` of them, if one holds them all.
Ints evenedOut(const Ints& tiles, int64_t slots, int64_t count) {
  const int64_t blocks = std::ssize(tiles) / slots;
  const int64_t middle = (blocks - 1) / 2 * slots;
  if (blocks < 2 || tiles[middle] < 0 || tiles[middle + slots] < 0) {
    return tiles;
  }
  const int64_t stride = tiles[middle + slots] - tiles[middle];
  Ints even(tiles.size());
  for (int64_t i = 0; i < std::ssize(tiles); ++i) {
    const int64_t first = tiles[middle] + (i / slots - middle / slots) * stride;
    if (tiles[i] >= 0 && (tiles[i] < first || tiles[i] >= first + slots)) {
      return tiles;
    }
    const int64_t tile = first + i % slots;
    even[i] = tile >= 0 && tile < count ? tile : -1;
  }
  return even;
}

/// The matrix that serves every block, if there is one. What meets only padding does not count.
std::optional<Matrix> sharedBlock(const Matrix& blocks, const Ints& tiles, const Tiling& tiling,
                                  const AxisMatrix& matrix) {
  const int64_t width = blocks.columns();
  std::vector<float> shared(tiling.block * width, NAN);
  std::vector<float> row(width);
  for (int64_t i = 0; i < matrix.outputs(); ++i) {
    blocks.readRows(i, row);
    for (int64_t column = 0; column < width; ++column) {
      const int64_t tile = tiles[i / tiling.block * tiling.slots + column / tiling.tile];
      if (tile < 0 || tile * tiling.tile + column % tiling.tile >= matrix.inputs()) {
        continue;
      }
      float& weight = shared[i % tiling.block * width + column];
      if (!std::isnan(weight) && weight != row[column]) {
        return std::nullopt;
      }
      weight = row[column];
    }
  }
  std::ranges::replace_if(shared, [](float weight) { return std::isnan(weight); }, 0.0F);
  return Matrix(Tensor::ofFloats({tiling.block, width}, std::move(shared)), tiling.block, width);
}

}  // namespace

std::optional<Tiling> Tiling::of(const AxisMatrix& matrix, const Lanes& lanes) {
  std::optional<Tiling> best;
  for (const int64_t block : sizesFor(matrix.outputs())) {
    for (const int64_t tile : sizesFor(matrix.inputs())) {
      // The selection of tiles must be smaller than the matrix, or there would be no end to it.
      const int64_t room =
          (matrix.inputs() + matrix.outputs()) * 3 / 4 - ceilDivide(matrix.inputs(), tile);
      const int64_t mostSlots = room / ceilDivide(matrix.outputs(), block);
      Tiling tiling{.tile = tile, .block = block};
      if (mostSlots < 1 || (best && priceOf(tiling, matrix, lanes) >= best->price)) {
        continue;
      }
      tiling.slots = slotsOf(matrix, tile, block, mostSlots);
      tiling.price = priceOf(tiling, matrix, lanes);
      if (tiling.slots <= mostSlots && (!best || tiling.price < best->price)) {
        best = tiling;
      }
    }
  }
  return best;
}

Value Tiling::apply(const Value& x, int64_t axis, const AxisMatrix& matrix) const {
  const int64_t count = ceilDivide(matrix.inputs(), tile);
  const int64_t groups = ceilDivide(matrix.outputs(), block);
  const Ints tiles = evenedOut(tilesOf(matrix, *this), slots, count);
  const Matrix blocks(groups * block, slots * tile,
                      [matrix, tiles, *this](int64_t row, std::span<float> out) {
                        if (row >= matrix.outputs()) {
                          return;
                        }
                        const auto own = std::span(tiles).subspan(row / block * slots, slots);
                        for (const Tap& tap : matrix.row(row)) {
                          const auto slot = std::ranges::find(own, tap.index / tile) - own.begin();
                          out[slot * tile + tap.index % tile] = tap.weight;
                        }
                      });
  const std::optional<Matrix> shared = sharedBlock(blocks, tiles, *this, matrix);

  const auto finish = [&](const Value& picked) {
    const Value read = reshape(picked, replaceAxis(x.shape, axis, {groups, slots * tile}));
    return reshape(shared ? applyWeights(read, axis + 1, *shared) : applyBlocks(read, axis, blocks),
                   replaceAxis(x.shape, axis, {groups * block}));
  };
  const Value cut =
      reshape(fitted(x, axis, count * tile), replaceAxis(x.shape, axis, {count, tile}));
  return fitted(finish(mapAxis(cut, axis, AxisMatrix::selecting(count, tiles), finish)), axis,
                matrix.outputs());
}

}  // namespace lamina
