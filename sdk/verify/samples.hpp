#pragma once

#include <span>
#include <string>
#include <vector>

#include "sdk/verify/source.hpp"

namespace lamina {

/// One tensor's elements for one sample, in ONNX's order.
using Row = std::vector<double>;
using Rows = std::vector<Row>;

/// Samples of one scale, which are judged together.
struct SampleSet {
  /// Rows for each input, in values that its type holds exactly.
  std::vector<Rows> inputs;
  size_t count = 0;
  /// As in "4 samples of standard noise".
  std::string description;
  /// Far from where models are used. Most amplify rounding there, so only gross errors count.
  bool far = false;
  /// Nothing says that the model is used on such values, so it may be chaotic on them.
  bool guessed = false;

  SampleSet subset(std::span<const size_t> samples) const;
};

/// A measure of what one sample costs to run.
int64_t workOf(const LayerModel& model);

/// Seeded samples where the source lives, and at several scales: more, the cheaper the layers are.
std::vector<SampleSet> drawSamples(const Source& source, const LayerModel& model);

/// The user's samples, with drawn ones for the inputs that have none. Too few to show how much the
/// output varies are joined by variations, and then judged alone too, as those widen the tolerance.
std::vector<SampleSet> setsAround(SampleSet given, const Source& source);

/// The ONNX input that stands for these planes of pixels, as the server delivers them.
Row preprocessed(const Binding& input, const Row& pixels);

/// The nearest values that the type holds.
Row roundedTo(DataType type, const Row& values);

}  // namespace lamina
