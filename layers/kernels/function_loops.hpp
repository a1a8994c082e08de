#pragma once

#include <numbers>

#include "layers/kernels/vectors.hpp"

/// Activations, and the cells of recurrent layers. Each function is within about two units of the
/// last place, and keeps a NaN.
namespace lamina::kernels::vectors {

namespace {

/// e^x = power * (1 + rest)
struct Exponential {
  Floats power;
  Floats rest;
};

}  // namespace

/// `power` comes times 2^`scale`, which must make it a normal float.
static inline Exponential exponentialOf(Floats x, Floats scale = Floats{}) {
  // The sum with this is whole, and its last bits are the exponent field of 2^whole.
  constexpr float kShift = 0x1.8p23F + 127;
  constexpr float kLog2OfE = std::numbers::log2e_v<float>;
  // The first has so few digits that its product is exact.
  // NOLINTNEXTLINE(modernize-use-std-numbers)
  constexpr float kLogOf2[] = {0x1.62e4p-1F, 0x1.7f7d1cp-20F};
  const Floats shifted = productPlus(x, all(kLog2OfE), all(kShift));
  const Floats whole = shifted - kShift;
  const Floats r = productPlus(whole, all(-kLogOf2[1]), productPlus(whole, all(-kLogOf2[0]), x));
  Floats series = productPlus(r, all(1.0F / 5040), all(1.0F / 720));
  series = productPlus(r, series, all(1.0F / 120));
  series = productPlus(r, series, all(1.0F / 24));
  series = productPlus(r, series, all(1.0F / 6));
  series = productPlus(r, series, all(0.5F));
  return {__builtin_bit_cast(Floats, __builtin_bit_cast(Bits, shifted + scale) << 23),
          productPlus(r * r, series, r)};
}

/// Down to the smallest floats, and up to infinity.
static inline Floats expOf(Floats x) {
  const Exponential e = exponentialOf(atMost(89, atLeast(-105, x)), x < 0 ? all(32) : all(-32));
  return productPlus(e.power, e.rest, e.power) * (x < 0 ? all(0x1p-32F) : all(0x1p32F));
}

/// e^x - 1, which keeps the digits of a small x. Beyond a size of 87, that of 87.
static inline Floats expLess1Of(Floats x) {
  const Exponential e = exponentialOf(atMost(87, atLeast(-87, x)));
  return productPlus(e.power, e.rest, e.power - 1);
}

static inline Floats sigmoidOf(Floats x) {
  const Floats small = expOf(x < 0 ? x : -x);
  return (x < 0 ? small : all(1)) / (1 + small);
}

/// The sigmoid, but 0 near the end of the normal floats, below which later steps would be slow.
static inline Floats gateOf(Floats x) {
  const Exponential e = exponentialOf(atMost(87, atLeast(-87, -x)));
  return x < -80 ? Floats{} : 1 / (1 + productPlus(e.power, e.rest, e.power));
}

static inline Floats tanhOf(Floats x) {
  const Floats less1 = expLess1Of(x + x);
  return less1 / (less1 + 2);
}

template <class Function>
static inline void mapOver(float* data, int64_t size, Function function) {
  int64_t at = 0;
  for (; at + kWidth <= size; at += kWidth) {
    store(data + at, function(load(data + at)));
  }
  if (at < size) {
    storeUpTo(size - at, data + at, function(load(data + at)));
  }
}

static inline void activate(Activation activation, float* data, int64_t size) {
  switch (activation) {
    case Activation::Relu:
      mapOver(data, size, [](Floats x) { return atLeast(0, x); });
      return;
    case Activation::Leaky:
      mapOver(data, size, [](Floats x) { return x < 0 ? kLeakySlope * x : x; });
      return;
    case Activation::Sigmoid:
      mapOver(data, size, [](Floats x) { return sigmoidOf(x); });
      return;
    case Activation::Tanh:
      mapOver(data, size, [](Floats x) { return tanhOf(x); });
      return;
    case Activation::Elu:
      mapOver(data, size, [](Floats x) { return x < 0 ? expLess1Of(x) : x; });
      return;
    case Activation::Exp:
      mapOver(data, size, [](Floats x) { return expOf(x); });
      return;
    default:
      return;
  }
}

static inline void add(const float* a, const float* b, int64_t size, bool rectifies,
                       float* result) {
  for (int64_t at = 0; at < size; at += kWidth) {
    storeUpTo(size - at, result + at, atLeast(floorOf(rectifies), load(a + at) + load(b + at)));
  }
}

static inline void softmax(float* data, int64_t rows, int64_t columns) {
  for (int64_t room = columns; room > 0; room -= kWidth, data += kWidth) {
    Floats largest = load(data);
    for (int64_t row = 1; row < rows; ++row) {
      const Floats value = load(data + row * columns);
      largest = value > largest ? value : largest;
    }
    const Floats total = inHalves(0, rows, [&](int64_t first, int64_t end) {
      Floats sum{};
      for (int64_t row = first; row < end; ++row) {
        const Floats power = expOf(load(data + row * columns) - largest);
        storeUpTo(room, data + row * columns, power);
        sum += power;
      }
      return sum;
    });
    for (int64_t row = 0; row < rows; ++row) {
      storeUpTo(room, data + row * columns, load(data + row * columns) / total);
    }
  }
}

// In several passes, since a processor overlaps short chains of steps better than long ones.
static inline void stepLstm(const CellStep& step) {
  const auto [size, gates, state, memory] = step;
  for (int64_t at = 0; at < size; at += kWidth) {
    store(state + at, gateOf(load(gates + at)) * tanhOf(load(gates + 2 * size + at)));
  }
  for (int64_t at = 0; at < size; at += kWidth) {
    store(memory + at,
          productPlus(gateOf(load(gates + size + at)), load(memory + at), load(state + at)));
  }
  for (int64_t at = 0; at < size; at += kWidth) {
    store(state + at, gateOf(load(gates + 3 * size + at)) * tanhOf(load(memory + at)));
  }
}

static inline void resetGru(const CellStep& step) {
  const auto [size, gates, state, memory] = step;
  for (int64_t at = 0; at < size; at += kWidth) {
    store(memory + at, gateOf(load(gates + size + at)) * load(state + at));
  }
}

static inline void stepGru(const CellStep& step) {
  const auto [size, gates, state, memory] = step;
  for (int64_t at = 0; at < size; at += kWidth) {
    const Floats update = gateOf(load(gates + at));
    const Floats fresh = (1 - update) * tanhOf(load(gates + 2 * size + at));
    store(state + at, productPlus(update, load(state + at), fresh));
  }
}

}  // namespace lamina::kernels::vectors
