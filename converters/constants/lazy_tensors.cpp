#include "converters/constants/lazy_tensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "base/memory_source.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

constexpr int64_t kBlockElements = 1 << 16;
constexpr int64_t kTransposeBlockBytes = 1 << 22;
// A result this small is computed at once, which keeps long chains of shape glue flat.
constexpr int64_t kEagerElements = 1 << 10;
// Reading recurses through a chain of lazy operators.
constexpr int kMaxChain = 64;

// Another form of a stored constant.
class DerivedSource : public ByteSource {
 public:
  explicit DerivedSource(const Tensor& from) : stored_(storedFormOf(from)) {}

  const Tensor& stored() const { return stored_; }

 private:
  Tensor stored_;
};

// A small result, held in memory.
class SettledSource final : public DerivedSource {
 public:
  SettledSource(const Tensor& from, std::vector<std::byte> bytes)
      : DerivedSource(from), bytes_(std::move(bytes)) {}

  int64_t size() const override { return bytes_.size(); }
  void read(int64_t offset, std::span<std::byte> out) const override { bytes_.read(offset, out); }

 private:
  MemorySource<std::vector<std::byte>> bytes_;
};

// The same few bytes, over and over.
class RepeatedSource final : public ByteSource {
 public:
  RepeatedSource(std::vector<std::byte> bytes, int64_t times)
      : bytes_(std::move(bytes)), times_(times) {}

  int64_t size() const override { return std::ssize(bytes_) * times_; }
  void read(int64_t offset, std::span<std::byte> out) const override {
    size_t next = offset % bytes_.size();
    for (std::byte& byte : out) {
      byte = bytes_[next];
      next = next + 1 < bytes_.size() ? next + 1 : 0;
    }
  }

 private:
  std::vector<std::byte> bytes_;
  int64_t times_;
};

// A tensor of whole-byte elements that are computed from another tensor, a block at a time.
class ComputedSource : public DerivedSource {
 public:
  using Compute = std::function<void(int64_t first, int64_t count, std::span<std::byte> out)>;

  ComputedSource(const Tensor& from, DataType type, int64_t block, Compute compute)
      : DerivedSource(from),
        count_(from.size()),
        width_(bitsOf(type) / 8),
        block_(block),
        compute_(std::move(compute)) {
    if (const auto* below = dynamic_cast<const ComputedSource*>(from.source().get())) {
      chain_ = below->chain_ + 1;
    }
    if (chain_ > kMaxChain) {
      throw Error(fmt::format("a constant is converted more than {} times in a row", kMaxChain));
    }
  }

  int64_t size() const override { return count_ * width_; }

  void read(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const int64_t skip = offset % width_;
      const int64_t count = skip == 0 ? std::min(std::ssize(out) / width_, block_) : 0;
      int64_t done = count * width_;
      if (count > 0) {
        compute_(offset / width_, count, out.first(done));
      } else {
        std::vector<std::byte> element(width_);
        compute_(offset / width_, 1, element);
        done = std::min(width_ - skip, std::ssize(out));
        std::copy_n(element.begin() + skip, done, out.begin());
      }
      offset += done;
      out = out.subspan(done);
    }
  }

 private:
  int64_t count_;
  int64_t width_;
  int64_t block_;
  int chain_ = 1;
  Compute compute_;
};

// Reads, of each row of the original, the run of columns that the wanted elements lie in.
void readTransposed(const Tensor& original, int64_t first, int64_t count,
                    std::span<std::byte> out) {
  const int64_t rows = original.shape()[0];
  const int64_t columns = original.shape()[1];
  const int64_t width = bitsOf(original.type()) / 8;
  const int64_t firstColumn = first / rows;
  const int64_t run = (first + count - 1) / rows - firstColumn + 1;
  std::vector<std::byte> buffer(run * width);
  for (int64_t i = 0; i < std::min(rows, count); ++i) {
    const int64_t row = (first + i) % rows;
    original.source()->read(original.offset() + (row * columns + firstColumn) * width, buffer);
    for (int64_t at = i, column = (first + i) / rows - firstColumn; at < count; at += rows) {
      std::memcpy(&out[at * width], &buffer[column++ * width], width);
    }
  }
}

class TransposedSource final : public ComputedSource {
 public:
  explicit TransposedSource(const Tensor& original)
      : ComputedSource(original, original.type(), kTransposeBlockBytes / sizeof(float),
                       std::bind_front(readTransposed, original)),
        original_(original) {}

  // What `tensor`, as a matrix of that size, is the transpose of; else null.
  static const Tensor* originalOf(const Tensor& tensor, int64_t rows, int64_t columns) {
    const auto* source = dynamic_cast<const TransposedSource*>(tensor.source().get());
    const bool whole = source != nullptr && tensor.type() == source->original_.type() &&
                       tensor.byteSize() == source->size() &&
                       source->original_.shape() == Shape{columns, rows};
    return whole ? &source->original_ : nullptr;
  }

 private:
  Tensor original_;
};

class LengthenedSource final : public ByteSource {
 public:
  LengthenedSource(Tensor start, int64_t size) : start_(std::move(start)), size_(size) {}

  int64_t size() const override { return (size_ * bitsOf(start_.type()) + 7) / 8; }

  void read(int64_t offset, std::span<std::byte> out) const override {
    const int64_t stored = std::clamp<int64_t>(start_.byteSize() - offset, 0, std::ssize(out));
    if (stored > 0) {
      start_.source()->read(start_.offset() + offset, out.first(stored));
    }
    std::ranges::fill(out.subspan(stored), std::byte{0});
  }

 private:
  Tensor start_;
  int64_t size_;
};

Tensor settled(const Tensor& from, const Tensor& lazy) {
  return lazy.size() > kEagerElements ? lazy
                                      : Tensor(lazy.type(), lazy.shape(),
                                               std::make_shared<SettledSource>(from, lazy.bytes()));
}

Tensor computed(const Tensor& from, DataType type, ComputedSource::Compute compute) {
  return settled(
      from, {type, from.shape(),
             std::make_shared<ComputedSource>(from, type, kBlockElements, std::move(compute))});
}

void storeFloats(std::span<const float> values, DataType type, std::span<std::byte> out) {
  if (type == DataType::Float) {
    std::memcpy(out.data(), values.data(), out.size());
  } else {
    const std::vector<double> wide(values.begin(), values.end());
    std::ranges::copy(Tensor::ofDoubles({std::ssize(wide)}, wide, type).bytes(), out.begin());
  }
}

std::vector<float> floatRange(const Tensor& tensor, int64_t first, int64_t count) {
  std::vector<float> values(count);
  tensor.readFloats(first, values);
  return values;
}

Tensor castNow(const Tensor& tensor, DataType to) {
  return isFloating(to) || isFloating(tensor.type())
             ? Tensor::ofDoubles(tensor.shape(), tensor.doubles(), to)
             : Tensor::ofIntegers(tensor.shape(), tensor.integers(), to);
}

// Applies `map(value, scale, zeroPoint)` to each element.
template <class Map>
Tensor mapQuantised(const Tensor& tensor, const Quantisation& quantisation, DataType to, Map map) {
  const auto& [scale, zeroPoint, axis, blockSize] = quantisation;
  // The tensor is outer x extent x inner; one scale for all is one axis of extent 1.
  int64_t extent = 1;
  int64_t inner = std::max<int64_t>(tensor.size(), 1);
  const bool blocked = blockSize > 0 && scale.size() != 1;
  if (scale.size() != 1) {
    Shape expected;
    if (axis < std::ssize(tensor.shape())) {
      extent = tensor.shape()[axis];
      inner = elementCount(std::span(tensor.shape()).subspan(axis + 1));
      expected = blocked ? tensor.shape() : Shape{extent};
      if (blocked) {
        expected[axis] = (extent - 1) / blockSize + 1;
      }
    }
    if (scale.shape() != expected) {
      throw Error(fmt::format("scales of shape {} do not fit axis {} of a tensor of shape {}",
                              toString(scale.shape()), axis, toString(tensor.shape())));
    }
  }
  const bool hasZeroPoint = zeroPoint.type() != DataType::Undefined;
  if (hasZeroPoint && zeroPoint.size() != scale.size()) {
    throw Error(fmt::format("it has {} scales but {} zero points", scale.size(), zeroPoint.size()));
  }
  const int64_t blocks = blocked ? scale.shape()[axis] : 0;
  return computed(
      tensor, to,
      [=, scales = scale.floats(),
       zeros = hasZeroPoint ? zeroPoint.floats() : std::vector<float>(scale.size()),
       block = blockSize](int64_t first, int64_t count, std::span<std::byte> out) {
        std::vector<float> values = floatRange(tensor, first, count);
        for (int64_t i = 0; i < count;) {
          const int64_t line = (first + i) / inner;
          const int64_t within = (first + i) % inner;
          int64_t k = blocked ? (line / extent * blocks + line % extent / block) * inner + within
                              : line % extent;
          for (const int64_t end = std::min(count, i + inner - within); i < end; ++i) {
            values[i] = map(values[i], scales[k], zeros[k]);
            k += blocked ? 1 : 0;
          }
        }
        storeFloats(values, to, out);
      });
}

}  // namespace

Tensor lazyCast(const Tensor& tensor, DataType to) {
  if (to == tensor.type()) {
    return tensor;
  }
  return computed(tensor, to, [=](int64_t first, int64_t count, std::span<std::byte> out) {
    const int bits = bitsOf(tensor.type());
    if (to == DataType::Float) {
      storeFloats(floatRange(tensor, first, count), to, out);
      return;
    }
    // Elements narrower than a byte pass through float unchanged.
    const Tensor part = bits < 8 ? Tensor::ofFloats({count}, floatRange(tensor, first, count))
                                 : Tensor(tensor.type(), {count}, tensor.source(),
                                          tensor.offset() + first * bits / 8);
    std::ranges::copy(castNow(part, to).bytes(), out.begin());
  });
}

Tensor lazyTranspose(const Tensor& matrix) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  if (rows <= 1 || columns <= 1) {
    return matrix.reshaped({columns, rows});
  }
  if (const Tensor* original = TransposedSource::originalOf(matrix, rows, columns)) {
    return *original;
  }
  return settled(matrix,
                 {matrix.type(), {columns, rows}, std::make_shared<TransposedSource>(matrix)});
}

Tensor lazyLengthened(const Tensor& tensor, int64_t size) {
  return size == tensor.size()
             ? tensor.reshaped({size})
             : Tensor(tensor.type(), {size}, std::make_shared<LengthenedSource>(tensor, size));
}

Tensor lazyFilled(const Tensor& scalar, const Shape& shape) {
  return {scalar.type(), shape,
          std::make_shared<RepeatedSource>(scalar.bytes(), elementCount(shape))};
}

Tensor lazyDequantise(const Tensor& tensor, const Quantisation& quantisation, DataType to) {
  return mapQuantised(tensor, quantisation, to,
                      [](float value, float scale, float zero) { return (value - zero) * scale; });
}

Tensor lazyQuantise(const Tensor& tensor, const Quantisation& quantisation, DataType to) {
  const float levels = std::ldexp(1.0F, bitsOf(to));
  const float low = to == DataType::Int8 || to == DataType::Int16 ? -levels / 2 : 0;
  return mapQuantised(tensor, quantisation, to, [=](float value, float scale, float zero) {
    return std::fmin(std::fmax(std::nearbyint(value / scale) + zero, low), low + levels - 1);
  });
}

Tensor storedFormOf(const Tensor& tensor) {
  const auto* derived = dynamic_cast<const DerivedSource*>(tensor.source().get());
  return derived != nullptr && isFloating(tensor.type()) ? derived->stored() : tensor;
}

Matrix matrixOf(const Tensor& tensor, int64_t rows, int64_t columns) {
  if (const Tensor* original = TransposedSource::originalOf(tensor, rows, columns)) {
    return Matrix(*original, original->shape()[0], original->shape()[1]).transposed();
  }
  return {tensor, rows, columns};
}

}  // namespace lamina
