#pragma once

#include "layers/kernels/vectors.hpp"

/// Windows that are applied term by term, and the copies that make their taps runs.
namespace lamina::kernels::vectors {

namespace {

enum class Combination { Separate, Fused, Largest };

/// Neighbouring results, whose chains of steps the processor overlaps.
template <int64_t Vectors>
struct Stretch {
  Floats vectors[Vectors];

  Stretch operator+(Stretch other) const {
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
      other.vectors[v] += vectors[v];
    }
    return other;
  }
};

/// One filter on one run.
struct RunSum {
  const Term* terms;
  int64_t count;
  float bias;
  float floor;
  int64_t lanes;
};

}  // namespace

template <Combination Way, int64_t Vectors>
[[gnu::always_inline]] static inline Stretch<Vectors> chainOf(const Term* term, const Term* end,
                                                              const float* source, int64_t lanes,
                                                              float start) {
  Stretch<Vectors> sums;
#pragma GCC unroll 4
  for (Floats& sum : sums.vectors) {
    sum = all(start);
  }
  for (; term != end; ++term) {
    const float* from = source + term->offset * lanes;
    const Floats weight = all(term->weight);
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
      const Floats value = load(from + v * kWidth);
      Floats& sum = sums.vectors[v];
      if constexpr (Way == Combination::Largest) {
        // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself
        sum = ((value > sum) | (value != value)) ? value : sum;
      } else if constexpr (Way == Combination::Fused) {
        sum = fusedProductPlus(weight, value, sum);
      } else {
        sum += weight * value;
      }
    }
  }
  return sums;
}

template <Combination Way, int64_t Vectors>
[[gnu::noinline]] static Stretch<Vectors> longSumOf(RunSum s, const float* source, float start) {
  return inHalves(0, s.count, [&](int64_t first, int64_t end) {
    return chainOf<Way, Vectors>(s.terms + first, s.terms + end, source, s.lanes,
                                 first == 0 ? start : 0);
  });
}

template <Combination Way, int64_t Vectors>
[[gnu::always_inline]] static inline void combineStretch(const RunSum& s, const float* source,
                                                         int64_t room, float* result) {
  const auto finish = [&](const Stretch<Vectors>& sums) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
      const Floats sum = Way == Combination::Separate ? sums.vectors[v] + s.bias : sums.vectors[v];
      storeUpTo(Vectors > 1 ? kWidth : room, result + v * kWidth, atLeast(s.floor, sum));
    }
  };
  const float start = Way == Combination::Separate ? 0 : s.bias;
  if constexpr (Way != Combination::Largest) {
    if (s.count > kLongestChain) [[unlikely]] {
      finish(longSumOf<Way, Vectors>(s, source, start));
      return;
    }
  }
  finish(chainOf<Way, Vectors>(s.terms, s.terms + s.count, source, s.lanes, start));
}

template <Combination Way>
[[gnu::always_inline]] static inline void combineRun(const RunSum& s, const float* source,
                                                     int64_t length, float* result) {
  int64_t at = 0;
  for (; at + 4 * kWidth <= length; at += 4 * kWidth) {
    combineStretch<Way, 4>(s, source + at, 0, result + at);
  }
  if (at + 2 * kWidth <= length) {
    combineStretch<Way, 2>(s, source + at, 0, result + at);
    at += 2 * kWidth;
  }
  for (; at < length; at += kWidth) {
    combineStretch<Way, 1>(s, source + at, length - at, result + at);
  }
}

template <Combination Way>
static inline void combine(const Sums p) {
  const int64_t length = p.runs.length * p.lanes;
  const int64_t plane = p.runs.count * length;
  for (int64_t repeat = 0; repeat < p.repeats; ++repeat) {
    const float* source = p.source + repeat * p.sourceStep * p.lanes;
    int64_t first = 0;
    for (const TermList* list = p.lists; list != p.lists + p.listCount; ++list) {
      const RunSum sum{p.terms + first, list->end - first, list->bias, floorOf(p.rectifies),
                       p.lanes};
      float* result = p.result + (repeat + list->filter) * plane;
      first = list->end;
      for (int64_t run = 0; run < p.runs.count; ++run) {
        combineRun<Way>(sum, source + run * p.runs.pitch * p.lanes, length, result + run * length);
      }
    }
  }
}

static inline void addTerms(const Sums& sums, Rounding rounding) {
  if (rounding == Rounding::Fused) {
    combine<Combination::Fused>(sums);
  } else {
    combine<Combination::Separate>(sums);
  }
}

static inline void takeLargest(const Sums& sums) { combine<Combination::Largest>(sums); }

// These two write whole vectors, whose overrun the next call replaces, and give the place for it.
static inline float* fill(float value, int64_t count, float* to) {
  float* const end = to + count;
  for (; to < end; to += kWidth) {
    store(to, all(value));
  }
  return end;
}

static inline float* copy(const float* from, int64_t count, float* to) {
  float* const end = to + count;
  for (; to < end; from += kWidth, to += kWidth) {
    store(to, load(from));
  }
  return end;
}

static inline void stage(const Staging& staging) {
  const auto [channels, down, across, lanes, padding, source, result] = staging;
  const int64_t line = across.extent * lanes;
  float* to = result;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t copyX = 0; copyX < across.count; ++copyX) {
      const auto [left, right] = across.inside[copyX];
      const int64_t firstX = left * across.stride + copyX - across.border;
      for (int64_t copyY = 0; copyY < down.count; ++copyY) {
        const auto [top, end] = down.inside[copyY];
        const int64_t bottom = left < right ? end : top;
        to = fill(padding, top * line, to);
        for (int64_t y = top; y < bottom; ++y) {
          const int64_t row = channel * down.length + y * down.stride + copyY - down.border;
          const float* from = source + (row * across.length + firstX) * lanes;
          to = fill(padding, left * lanes, to);
          if (across.stride == 1) {
            to = copy(from, (right - left) * lanes, to);
          } else {
            for (int64_t x = 0; x < right - left; ++x) {
              to = copy(from + x * across.stride * lanes, lanes, to);
            }
          }
          to = fill(padding, (across.extent - right) * lanes, to);
        }
        to = fill(padding, (down.extent - bottom) * line, to);
      }
    }
  }
}

}  // namespace lamina::kernels::vectors
