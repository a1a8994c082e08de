#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "converters/runtime/runtime.hpp"
#include "sdk/run/input_encoder.hpp"

namespace lamina {

/// Runs a model that was split, in three steps: `enter`, the layers, and `leave`. Its methods may
/// be called from several threads.
///
/// A sample has a Datum for each of the pipeline's inputs, in that input's shape. As for `score`, a
/// picture is its delivered pixels, BGR from 0 to 255, and NaN is a missing value.
class WholeModel {
 public:
  /// A sample after the first part.
  struct Entry {
    /// For the executor. Nothing if a value is missing that the layers do not handle.
    std::optional<Sample> sample;
    /// What the last part and the outputs need of the inputs and of the first part.
    DatumFeeds carried;
    /// How many texts the layers take for none of their categories.
    int64_t unknownTexts = 0;
  };

  /// `model` has a pipeline, and must outlive it.
  explicit WholeModel(const LayerModel& model);

  /// The sample as the ONNX model takes it, with its pictures preprocessed.
  DatumFeeds asOnnx(DatumFeeds given) const;

  /// Throws Error, which names no sample, if the first part fails or the layers cannot take what
  /// it gives.
  Entry enter(const DatumFeeds& given) const;

  /// One Datum for each of the pipeline's outputs, from what the executor gave for the sample.
  /// Texts are texts, a ZipMap is a row of scores, and numbers straight from the layers stay
  /// float32.
  std::vector<Datum> leave(DatumFeeds carried, const Sample& results) const;

  /// All three steps, on all cores. Nothing for a sample without a score.
  std::vector<std::optional<std::vector<Datum>>> run(std::span<const DatumFeeds> samples) const;

  /// The names of Entry::carried.
  const std::vector<std::string>& carried() const { return carried_; }

 private:
  struct Part {
    void addResults(DatumFeeds& tensors) const;

    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::optional<RuntimeSession> session;
  };

  bool lacksAnInteger(const DatumFeeds& given) const;
  Part load(const std::string& bytes) const;
  std::optional<LayerData> admit(size_t input, const Datum& datum, Entry& entry) const;
  /// Planned on first use, as a server may run the layers instead.
  const Executor& executor() const;

  const LayerModel& model_;
  const Pipeline& pipeline_;
  Part before_;
  Part after_;
  /// For each input of the layers.
  std::vector<InputEncoder> encoders_;
  std::vector<std::string> carried_;
  mutable std::mutex planning_;
  mutable std::unique_ptr<Executor> executor_;
};

const Shape& shapeOf(const Datum& datum);

/// Runs `task` for each row on all cores, and names the row in an Error.
void forEachRow(size_t rows, const std::function<std::string(size_t)>& name,
                const std::function<void(size_t)>& task);

}  // namespace lamina
