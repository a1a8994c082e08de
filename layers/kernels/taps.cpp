#include "layers/kernels/taps.hpp"

#include <algorithm>
#include <limits>

#include "base/integers.hpp"
#include "lamina/error.hpp"

namespace lamina::kernels {
namespace {

/// A run of so many cells keeps vectors busy even for one sample.
constexpr int64_t kLongRun = 32;
/// Shorter rows are joined into one run, by a copy for each tap, if that takes at most so many.
constexpr int64_t kMostShiftedCopies = 8;

bool isUnpadded(const WindowAxis& axis) {
  return axis.border == 0 && axis.cell(axis.places - 1, axis.taps - 1) < axis.length;
}

bool visitsEachCell(const WindowAxis& axis) {
  return axis.taps == 1 && axis.border == 0 && axis.places == axis.length &&
         (axis.stride == 1 || axis.places == 1);
}

/// The same window over the same memory, with the inner axis as long as can be.
WindowAxes straightened(WindowAxes axes) {
  auto& [down, across] = axes;
  for (WindowAxis* axis : {&down, &across}) {
    // It takes no step, so any stride will do.
    axis->stride = axis->places == 1 ? axis->length : axis->stride;
  }
  if (visitsEachCell(down) && isUnpadded(across) &&
      across.places * across.stride == across.length) {
    across.length *= down.length;
    across.places *= down.length;
    return {{}, across};
  }
  return visitsEachCell(across) && across.length == 1 ? WindowAxes{across, down} : axes;
}

}  // namespace

int64_t WindowAxis::tapsInside(int64_t place) const {
  return std::min(taps, length - cell(place, 0)) - std::max<int64_t>(0, -cell(place, 0));
}

void Taps::Axis::copyWith(int64_t tapsApart) {
  period = tapsApart;
  extent = places + (taps - 1) / period;
  for (int64_t copy = 0; copy < std::min(period, taps); ++copy) {
    const auto firstAtOrAfter = [&](int64_t target) {
      return std::clamp<int64_t>(ceilDivide(target - cell(0, copy), stride), 0, extent);
    };
    inside.push_back({firstAtOrAfter(0), firstAtOrAfter(length)});
  }
}

AxisCopies Taps::Axis::copies() const {
  return {length, stride, border, extent, std::ssize(inside), inside.data()};
}

Taps::Taps(const WindowAxes& axes, int64_t channels)
    : channels_(channels), down_{straightened(axes).down}, across_{straightened(axes).across} {
  const bool oneRow = down_.places == 1;
  const bool rowsAdjoin = down_.stride == 1 && across_.places == across_.length;
  copies_ = !isUnpadded(down_) || !isUnpadded(across_) ||
            (across_.stride > 1 && across_.places > 1) ||
            (!oneRow && !rowsAdjoin && across_.places < kLongRun);
  int64_t pitch = down_.stride * across_.length;
  cellsOfChannel_ = down_.length * across_.length;
  if (copies_) {
    const int64_t shifts = std::min(ceilDivide(across_.taps, across_.stride), across_.places);
    down_.copyWith(down_.stride);
    across_.copyWith(!oneRow && shifts <= kMostShiftedCopies ? across_.taps : across_.stride);
    pitch = across_.extent;
    cellsOfChannel_ = std::ssize(across_.inside) * std::ssize(down_.inside) * down_.extent * pitch;
  }
  runs_ = oneRow || pitch == across_.places ? Runs{.length = down_.places * across_.places}
                                            : Runs{down_.places, across_.places, pitch};
  if (cellsOfChannel_ > std::numeric_limits<uint32_t>::max() / channels) {
    throw Error("its windows cover more than 2^32 cells");
  }
}

const float* Taps::staged(const float* source, int64_t lanes, float padding, Buffer& buffer) const {
  if (!copies_) {
    return source;
  }
  float* result = buffer.hold(channels_ * cellsOfChannel_ * lanes);
  loops().stage({channels_, down_.copies(), across_.copies(), lanes, padding, source, result});
  return result;
}

std::vector<uint32_t> Taps::offsets(int64_t channels) const {
  const auto offsetOf = [&](int64_t y, int64_t x) {
    if (!copies_) {
      return y * across_.length + x;
    }
    const int64_t plane = x % across_.period * std::ssize(down_.inside) + y % down_.period;
    return (plane * down_.extent + y / down_.period) * across_.extent + x / across_.period;
  };
  const int64_t taps = down_.taps * across_.taps;
  std::vector<uint32_t> offsets(channels * taps);
  for (int64_t k = 0; k < std::ssize(offsets); ++k) {
    offsets[k] = k < taps ? offsetOf(k / across_.taps, k % across_.taps)
                          : offsets[k - taps] + cellsOfChannel_;
  }
  return offsets;
}

}  // namespace lamina::kernels
