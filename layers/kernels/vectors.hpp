#pragma once

// This and the loops that include it are compiled once for each instruction set. All in them is
// private and calls no template of a library, or the linker might give a copy with wide
// instructions to code that must run on any processor.

#if defined(__FMA__) && defined(__AVX2__)
#include <immintrin.h>
#define LAMINA_WIDE_VECTORS
#endif

#include "layers/kernels/loops.hpp"

namespace lamina::kernels::vectors {

#ifdef LAMINA_WIDE_VECTORS
constexpr int64_t kWidth = 8;
#else
constexpr int64_t kWidth = 4;
#endif
static_assert(2 * kWidth <= kOverrun);

using Floats = float __attribute__((vector_size(kWidth * sizeof(float))));
using Bits = uint32_t __attribute__((vector_size(sizeof(Floats))));

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static inline Floats load(const float* from) {
  Floats values;
  __builtin_memcpy(&values, from, sizeof values);
  return values;
}

static inline void store(float* to, Floats values) { __builtin_memcpy(to, &values, sizeof values); }

/// The first `count` values, or all.
static inline void storeUpTo(int64_t count, float* to, Floats values) {
  if (count >= kWidth) {
    store(to, values);
    return;
  }
  float each[kWidth];
  store(each, values);
  int64_t done = 0;
#pragma GCC unroll 3
  for (int64_t piece = kWidth / 2; piece > 0; piece /= 2) {
    if ((count & piece) != 0) {
      __builtin_memcpy(to + done, each + done, piece * sizeof(float));
      done += piece;
    }
  }
}

static inline Floats all(float value) { return value - Floats{}; }

/// With one rounding where the processor has that, and else with two.
static inline Floats productPlus(Floats a, Floats b, Floats addend) {
#ifdef LAMINA_WIDE_VECTORS
  return _mm256_fmadd_ps(a, b, addend);
#else
  return a * b + addend;
#endif
}

static inline Floats fusedProductPlus(Floats a, Floats b, Floats addend) {
#ifdef LAMINA_WIDE_VECTORS
  return productPlus(a, b, addend);
#else
  for (int64_t i = 0; i < kWidth; ++i) {
    addend[i] = __builtin_fmaf(a[i], b[i], addend[i]);
  }
  return addend;
#endif
}

/// Both give `x` if it is NaN.
static inline Floats atLeast(float bound, Floats x) {
#ifdef LAMINA_WIDE_VECTORS
  return _mm256_max_ps(all(bound), x);
#else
  return x < bound ? all(bound) : x;
#endif
}

static inline Floats atMost(float bound, Floats x) {
#ifdef LAMINA_WIDE_VECTORS
  return _mm256_min_ps(all(bound), x);
#else
  return x > bound ? all(bound) : x;
#endif
}

/// What a result is kept above: 0 for a relu.
static inline float floorOf(bool rectifies) { return rectifies ? 0 : -__builtin_inff(); }

constexpr int64_t kLongestChain = 32;

/// Halves a long sum until its parts are short, so that it does not drift. `part(first, end)` adds
/// up one of them.
template <class Part>
static inline auto inHalves(int64_t first, int64_t end, const Part& part) -> decltype(part(0, 0)) {
  if (end - first <= kLongestChain) {
    return part(first, end);
  }
  const int64_t middle = first + (end - first) / 2;
  const auto low = inHalves(first, middle, part);
  return low + inHalves(middle, end, part);
}

}  // namespace lamina::kernels::vectors
