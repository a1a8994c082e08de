#pragma once

#include <optional>
#include <vector>

#include "converters/program/facts.hpp"
#include "converters/program/shapes.hpp"
#include "lamina/matrix.hpp"

namespace lamina {

struct Tap {
  int64_t index = 0;
  float weight = 1;

  bool operator==(const Tap&) const = default;
};

/// A sparse linear map of the positions along one axis, such as a slice, padding or a resize.
/// Its structure decides how cheaply layers can apply it.
class AxisMatrix {
 public:
  using Row = std::vector<Tap>;

  /// Taps of one index are added up.
  AxisMatrix(int64_t inputs, std::vector<Row> rows);
  /// Output i is input `indices[i]`, or zero for -1.
  static AxisMatrix selecting(int64_t inputs, const std::vector<int64_t>& indices);
  /// Input i is added to output `targets[i]`, or to none for -1.
  static AxisMatrix scattering(int64_t outputs, const std::vector<int64_t>& targets);
  /// Output i is input `first + i * step`.
  static AxisMatrix stepping(int64_t inputs, int64_t first, int64_t count, int64_t step = 1);
  /// Throws Refusal if a matrix of so many rows would take too much memory.
  static void requireRoomFor(int64_t outputs);

  int64_t inputs() const { return inputs_; }
  int64_t outputs() const { return std::ssize(*rows_); }
  const Row& row(int64_t output) const { return (*rows_)[output]; }
  int64_t tapCount() const;
  /// What the rows from `first` up to `end` read, in rising order.
  std::vector<int64_t> inputsOf(int64_t first, int64_t end) const;
  bool isIdentity() const;
  /// Whether no row has more than one tap.
  bool isSelection() const;
  /// Whether each row copies one input, or is zero.
  bool onlyMoves() const { return onlyMoves_; }
  bool isZero() const;
  bool operator==(const AxisMatrix& other) const {
    return inputs_ == other.inputs_ && (rows_ == other.rows_ || *rows_ == *other.rows_);
  }
  /// Of the results for data with these facts.
  Facts factsAfter(const Facts& x) const;
  Matrix dense() const;
  AxisMatrix rowRange(int64_t first, int64_t end) const;

  /// The matrix as I(outer) x core x I(inner), with the smallest core.
  struct Factored;
  Factored factored() const;

  /// The matrix as a zero-padded convolution: output j * phases + p is filter p at place j.
  struct Sliding {
    Slide slide;
    /// [phases, slide.size]
    Matrix filters;
  };
  std::optional<Sliding> sliding() const;

  /// The longest range of rows that copies a range of inputs, as [first, end).
  std::pair<int64_t, int64_t> longestCopy() const;

 private:
  bool hasInnerIdentity(int64_t size) const;
  bool hasOuterIdentity(int64_t size) const;
  std::optional<Sliding> slidingWith(int64_t phases) const;

  int64_t inputs_;
  bool onlyMoves_ = true;
  /// Shared with the matrices that `dense` gives.
  std::shared_ptr<const std::vector<Row>> rows_;
};

struct AxisMatrix::Factored {
  int64_t outer;
  AxisMatrix core;
  int64_t inner;
};

}  // namespace lamina
