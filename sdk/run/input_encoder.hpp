#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "converters/runtime/runtime.hpp"
#include "layers/executor.hpp"
#include "sdk/run/input_plan.hpp"

namespace lamina {

/// A double that stands for a whole number of up to 64 bits: it rounds to the same float32, and
/// lies within the same integer types. The nearest double may do neither. A fraction is an Error.
double doubleFor(long double whole);

/// The array's values, its integers by `doubleFor`.
std::vector<double> valuesIn(const Tensor& array);

/// The same with every digit.
std::vector<long double> exactValuesIn(const Tensor& array);

/// Runs an input's plan. Elements count in ONNX's order, and Errors are about "it".
class InputEncoder {
 public:
  InputEncoder(const LayerModel& model, const Binding& input);

  bool takesIntegers(int64_t element) const { return plan_.at(element).whole.has_value(); }

  /// A text's place, or NaN for a gap. Throws Error if the model takes no such text.
  double numberOf(std::string_view text, int64_t element) const;

  /// Throws Error unless the layers can take the value, or it is NaN.
  void check(double value, int64_t element) const;
  /// The same for one sample, of float or double.
  template <class Real>
  void checkAll(std::span<const Real> values) const;

  /// A value that the layers take, for a token beyond a row's length.
  double padding(int64_t element) const;

  /// Fills the gaps in one sample of checked values, and puts it in the layer's order. False if one
  /// is missing where the model does not handle that. Throws Error for a length that `lengthOf`
  /// rejects.
  bool admit(std::span<float> sample) const;

  /// One sample of a whole input, from checked values and with all their digits. It is of float64
  /// if an integer is missing.
  Tensor tensorOf(std::span<const long double> values) const;
  /// A free text is taken as it is. Throws Error if ONNX Runtime would cut it short.
  static std::string freeText(std::string_view text);

 private:
  InputPlan plan_;
  int64_t tokens_;
  bool takesAnyInteger_;
};

}  // namespace lamina
