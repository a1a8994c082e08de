#pragma once

#include <cstdint>

#include "lamina/matrix.hpp"
#include "lamina/tensor.hpp"

// Operators on constants that are computed as their result is read, so that folding them neither
// reads nor copies a weight.

namespace lamina {

/// ONNX's Cast between numeric types.
Tensor lazyCast(const Tensor& tensor, DataType to);

/// The transpose of a tensor of rank 2 whose elements are whole bytes.
Tensor lazyTranspose(const Tensor& matrix);

/// The elements of `tensor` and then zeros, as a list of `size`.
Tensor lazyLengthened(const Tensor& tensor, int64_t size);

/// A tensor of that shape in which each element is `scalar`, whose type has whole bytes.
Tensor lazyFilled(const Tensor& scalar, const Shape& shape);

/// The scales and zero points of QuantizeLinear and DequantizeLinear.
struct Quantisation {
  /// One value, one for each index along `axis`, or one for each block.
  Tensor scale;
  /// As many values as `scale`; a default Tensor stands for zeros.
  Tensor zeroPoint;
  /// Not negative.
  int64_t axis = 1;
  /// 0 unless blocked.
  int64_t blockSize = 0;
};

/// Both throw Error if the scales do not fit the tensor.
Tensor lazyDequantise(const Tensor& tensor, const Quantisation& quantisation, DataType to);
Tensor lazyQuantise(const Tensor& tensor, const Quantisation& quantisation, DataType to);

/// The constant that `tensor` was cast, transposed or dequantised from, or else itself. The way
/// back ends at integers.
Tensor storedFormOf(const Tensor& tensor);

/// The elements of `tensor`, row by row. Unlike Matrix's constructor it sees through
/// `lazyTranspose`, so that transposing the result back reads the original at full speed.
Matrix matrixOf(const Tensor& tensor, int64_t rows, int64_t columns);

}  // namespace lamina
