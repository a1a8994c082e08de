#pragma once

#include <cstdint>
#include <vector>

#include "layers/kernels/buffer.hpp"
#include "layers/kernels/loops.hpp"

namespace lamina::kernels {

/// A window's way along one axis. A tap is a position within the window.
struct WindowAxis {
  int64_t length = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t border = 0;
  int64_t places = 1;

  /// A window of one cell, at each.
  static WindowAxis along(int64_t length) { return {.length = length, .places = length}; }

  /// The cell of the source under a tap; outside 0 .. length it is padding.
  int64_t cell(int64_t place, int64_t tap) const { return place * stride + tap - border; }
  /// How many taps are not on padding.
  int64_t tapsInside(int64_t place) const;
};

struct WindowAxes {
  WindowAxis down;
  WindowAxis across;
};

/// Makes every window the same to the loops: what a tap reads at all places is a few runs of
/// neighbouring cells. Where strides or padding stand against that, the source is first staged as
/// copies that have neither.
class Taps {
 public:
  /// Throws Error if the copies would have 2^32 cells.
  Taps(const WindowAxes& axes, int64_t channels);

  /// The source itself, or its copies in `buffer`.
  const float* staged(const float* source, int64_t lanes, float padding, Buffer& buffer) const;

  /// Where the first run of each tap starts, for so many channels and in the order of a filter.
  std::vector<uint32_t> offsets(int64_t channels) const;
  int64_t cellsOfChannel() const { return cellsOfChannel_; }
  const Runs& runs() const { return runs_; }
  int64_t places() const { return runs_.count * runs_.length; }
  /// Whether each result reads just the cell at its own place.
  bool isPointwise() const { return !copies_ && cellsOfChannel_ == places(); }

 private:
  /// Tap t reads copy t % period, from its cell t / period on.
  struct Axis : WindowAxis {
    int64_t period = 1;
    int64_t extent = 1;
    std::vector<AxisCopies::Range> inside;

    void copyWith(int64_t tapsApart);
    AxisCopies copies() const;
  };

  int64_t channels_;
  Axis down_;
  Axis across_;
  bool copies_ = false;
  int64_t cellsOfChannel_ = 0;
  Runs runs_;
};

}  // namespace lamina::kernels
