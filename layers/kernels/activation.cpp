#include <algorithm>
#include <cmath>
#include <numbers>

#include "layers/kernels/kernels.hpp"

namespace lamina::kernels {
namespace {

float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

/// 1 + erf(x) would cancel for negative x.
float gelu(float x) { return 0.5F * x * std::erfc(-x / std::numbers::sqrt2_v<float>); }

}  // namespace

void activate(Activation activation, int64_t channels, std::span<float> data) {
  const auto map = [&](auto function) { std::ranges::transform(data, data.begin(), function); };
  switch (activation) {
    case Activation::Softplus:
      map(softplus);
      return;
    case Activation::Gelu:
      map(gelu);
      return;
    case Activation::Sin:
      map([](float x) { return std::sin(x); });
      return;
    case Activation::Cos:
      map([](float x) { return std::cos(x); });
      return;
    case Activation::Softmax:
      loops().softmax(data.data(), channels, std::ssize(data) / channels);
      return;
    default:
      loops().activate(activation, data.data(), std::ssize(data));
  }
}

}  // namespace lamina::kernels
