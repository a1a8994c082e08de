#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "converters/program/program.hpp"
#include "lamina/layers.hpp"

namespace lamina::sequence {

/// A tensor that depends on nothing but the row's length, such as a mask. It is worked out for each
/// length, so it does not matter how an exporter has spelled it.
class ByLength {
 public:
  /// The input that gives the length, for rows of up to so many tokens.
  static ByLength ofInput(Binding::Length kind, int64_t tokens);
  static ByLength ofConstant(const Tensor& constant, int64_t tokens);

  /// The result of an instruction of `program`. It asks for no operand of an operation that makes
  /// no mask, such as a table of words.
  static ByLength of(const Program& program, const Instruction& instruction,
                     const std::function<ByLength(size_t)>& operand);

  /// Elements that have one number here are equal for each length.
  int32_t seriesOf(int64_t element) const { return (*series_)[element]; }
  /// An element's values, for the lengths from 1 on.
  std::span<const double> operator[](int64_t element) const {
    return std::span(*values_).subspan(seriesOf(element) * tokens_, tokens_);
  }
  int64_t size() const { return std::ssize(*series_); }

  /// Of truths.
  ByLength chosen(double ifTrue, double ifFalse) const;

  /// Whether each element is the length plus `offset`.
  bool isLengthPlus(double offset) const;

 private:
  ByLength(int64_t tokens, std::vector<int32_t> series, std::vector<double> values);

  ByLength afterMove(const Program& program, const Instruction& move) const;
  ByLength summed(const Shape& shape, const Shape& result) const;
  static ByLength elementwise(const Program& program, const Instruction& instruction,
                              std::span<const ByLength> operands);

  int64_t tokens_;
  std::shared_ptr<const std::vector<int32_t>> series_;
  /// [series, lengths]
  std::shared_ptr<const std::vector<double>> values_;
};

}  // namespace lamina::sequence
