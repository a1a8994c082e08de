#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lamina/tensor.hpp"

namespace lamina {

/// A layer's weights, one row for each filter. Immutable and cheap to copy.
///
/// The operations read nothing: they amend one flat description, which `readRows` applies as the
/// values stream from their source, so a long chain of them costs no more to read than one.
class Matrix {
 public:
  /// Sets the nonzero elements of one row in `out`, which starts as zeros. Called from any thread.
  using RowGenerator = std::function<void(int64_t row, std::span<float> out)>;

  /// No rows and no columns.
  Matrix() = default;
  /// The elements of `tensor`, row by row.
  Matrix(Tensor tensor, int64_t rows, int64_t columns);
  /// A matrix that is computed whenever it is read.
  Matrix(int64_t rows, int64_t columns, RowGenerator generate);

  static Matrix zeros(int64_t rows, int64_t columns);
  static Matrix identity(int64_t size);
  /// The rows of each part in turn. Throws Error unless there is one, and all have as many columns.
  static Matrix stacked(std::vector<Matrix> parts);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t size() const { return rows_ * columns_; }

  Matrix transposed() const;
  /// Row i of the result is row `indices[i]`; an index may repeat, and -1 gives zeros.
  Matrix withRows(std::span<const int64_t> indices) const;
  Matrix withColumns(std::span<const int64_t> indices) const;
  /// Multiplies each row by its factor.
  Matrix scaledRows(std::span<const float> factors) const;
  Matrix scaledColumns(std::span<const float> factors) const;

  /// The one element of a row that may not be 0.
  struct Tap {
    int64_t column = 0;
    float value = 0;
  };
  /// One for each row, if the matrix was made by choosing and scaling rows of an identity.
  std::optional<std::vector<Tap>> taps() const;

  /// Whether the factors that have gathered on any element come to 0, or to between 1 / `bound`
  /// and `bound` in size.
  bool isScaledWithin(float bound) const;

  /// Fills `out` with whole rows, from row `first` on.
  void readRows(int64_t first, std::span<float> out) const;
  /// Fills `out` with the elements from `first` on, counted row by row.
  void readElements(int64_t first, std::span<float> out) const;
  std::vector<float> values() const;

  /// How many rows to read at a time: few enough to stay in cache, unless they are scattered over
  /// their source. At least 1.
  int64_t rowsPerBlock() const;

  /// Calls `visit(firstRow, values)` for consecutive blocks of rows, in bounded memory.
  void forEachBlock(const std::function<void(int64_t, std::span<const float>)>& visit) const;

 private:
  struct View;
  struct Stack;

  Matrix(int64_t rows, int64_t columns, View view);
  explicit Matrix(Stack stack);
  const View& view() const;
  /// Whether its rows lie across those of its source.
  bool isScattered() const;

  int64_t rows_ = 0;
  int64_t columns_ = 0;
  /// At most one of the two is set.
  std::shared_ptr<const View> view_;
  std::shared_ptr<const Stack> stack_;
};

}  // namespace lamina
