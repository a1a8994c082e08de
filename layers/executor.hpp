#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/parallel.hpp"
#include "layers/kernels/rounding.hpp"
#include "layers/tensor_view.hpp"

namespace lamina {

/// The values of one layer for one sample, as C x H x W.
using LayerData = std::vector<float>;
/// One LayerData for each of a model's inputs, or of its outputs. An input that gives the length
/// has its ONNX tensor: a count or a mask.
using Sample = std::vector<LayerData>;

/// Samples side by side in memory: for each of a model's inputs, or of its outputs, the LayerData
/// of one sample after another.
struct SampleBlock {
  size_t count = 0;
  std::vector<std::vector<float>> data;
};

/// Sees each result, one at a time: a sample's layers in order, but the samples in any. `sample`
/// counts those of one run.
using LayerObserver = std::function<void(LayerId layer, size_t sample, std::span<const float>)>;

struct ExecuteOptions {
  /// Leave out a softmax that the conversion added.
  bool keepLogits = false;
  /// For a run that is given none.
  LayerObserver observer;
  /// A filter with many weights that are not 0 may round as the processor's matrix product does.
  Rounding rounding = Rounding::Separate;
  /// May change a result before anything reads it. Called from any thread.
  std::function<void(LayerId layer, std::span<float>)> disturb;
};

/// Computes what the server would, in float32. It is planned once for a model, which must outlive
/// it, and holds its weights. A sample's results depend neither on the other samples nor on the
/// number of threads. An untrained output passes its source on.
class Executor {
 public:
  explicit Executor(const LayerModel& model, ExecuteOptions options = {});
  ~Executor();

  /// On up to `workers` threads; several threads may also call it at once. It reuses the memory of
  /// `outputs`. Throws Error for a length that `lengthOf` rejects.
  void run(const SampleBlock& inputs, SampleBlock& outputs, size_t workers = processorCount(),
           const LayerObserver& observer = {}) const;
  std::vector<Sample> run(std::span<const Sample> samples,
                          const LayerObserver& observer = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// For samples that are all at hand.
std::vector<Sample> execute(const LayerModel& model, std::span<const Sample> samples,
                            const ExecuteOptions& options = {});

}  // namespace lamina
