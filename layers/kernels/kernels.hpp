#pragma once

#include <functional>
#include <span>

#include "lamina/layers.hpp"
#include "layers/kernels/buffer.hpp"
#include "layers/kernels/rounding.hpp"
#include "layers/kernels/taps.hpp"

/// The arithmetic of the executor, on a pack of samples at once. A cell of a map is `lanes` floats,
/// one for each sample. A sequence is held as a map whose channels are the elements of a token.
namespace lamina::kernels {

/// A thread's memory for what does not outlast a layer.
struct Scratch {
  /// For `Taps` and `Filters`.
  Buffer staged;
  Buffer panels;
  /// For the layers that use those.
  Buffer joined;
  Buffer inner;
};

/// One layer's work on one pack. A kernel that is `inPlace` may be given its first source as
/// result.
struct Work {
  int64_t lanes;
  std::span<const float* const> sources;
  float* result;
  /// How many of each sample's tokens are real.
  std::span<const int64_t> lengths;
  Scratch& scratch;
};

/// Holds the layer's weights in the form that its loops want. Any thread may run it.
struct Kernel {
  std::function<void(const Work&)> run;
  bool inPlace = false;
  /// What is left to do of the layer's activation.
  Activation activation = Activation::Identity;
};

/// What a kernel must know of its layer beyond the operation.
struct Setting {
  /// The cells of each source.
  std::vector<int64_t> sources;
  /// Of the first source. That of a sequence is its tokens.
  int64_t area = 1;
  Activation activation = Activation::Identity;
  Rounding rounding = Rounding::Separate;

  int64_t channels() const { return sources.front() / area; }
  bool rectifies() const { return activation == Activation::Relu; }
  /// For a kernel whose loops apply a relu themselves.
  Activation besidesRelu() const { return rectifies() ? Activation::Identity : activation; }
};

Kernel convolution(const layer::Convolution& op, const WindowAxes& axes, const Setting& setting);
Kernel pool(layer::Pool::Kind kind, const WindowAxes& axes, const Setting& setting);
Kernel dense(const layer::Dense& op, const Setting& setting);

Kernel input(const layer::Input& op, const Setting& setting);
Kernel batchNorm(const layer::BatchNorm& op, const Setting& setting);
Kernel layerNorm(const layer::LayerNorm& op, const Setting& setting);
Kernel residual(const Setting& setting);
Kernel scale(const Setting& setting);
/// Of one source, it passes that on.
Kernel concat(const Setting& setting);

Kernel attention(const layer::Attention& op, const Setting& setting);
/// Its tokens beyond the length are zeros.
Kernel recurrence(const layer::Recurrent& op, const Setting& setting);

/// Copies the sources, of so many cells each, one behind the other.
void concatenate(const Work& work, std::span<const int64_t> cells, float* to);

/// Softmax goes over the channels.
void activate(Activation activation, int64_t channels, std::span<float> data);

}  // namespace lamina::kernels
