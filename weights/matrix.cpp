#include "lamina/matrix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "lamina/error.hpp"
#include "weights/transpose.hpp"

namespace lamina {
namespace {

constexpr int64_t kBlockElements = int64_t{1} << 18;
/// A block of a transposed matrix takes one read for each column, so it pays to make it tall.
constexpr int64_t kTransposedBlockElements = int64_t{1} << 23;
/// Lines shorter than this cost less to copy whole than to fetch with a system call each.
constexpr int64_t kLongLine = 512;
constexpr int64_t kCacheElements = int64_t{1} << 14;
constexpr int64_t kTileColumns = 64;

/// The stored or generated values. Its rows are called lines, and their elements cells, since
/// either may be the rows of a Matrix.
struct Base {
  Tensor tensor;
  std::shared_ptr<const Matrix::RowGenerator> generate;
  int64_t lineLength = 0;
  bool isIdentity = false;

  void readLines(int64_t first, std::span<float> out) const {
    if (!generate) {
      tensor.readFloats(first * lineLength, out);
      return;
    }
    std::ranges::fill(out, 0.0F);
    for (int64_t i = 0; i * lineLength < std::ssize(out); ++i) {
      (*generate)(first + i, out.subspan(i * lineLength, lineLength));
    }
  }
};

/// What the rows, or the columns, of a Matrix take from its base. Null stands for no change.
struct Axis {
  std::shared_ptr<const std::vector<int64_t>> index;
  std::shared_ptr<const std::vector<float>> scale;

  int64_t at(int64_t position) const { return index ? (*index)[position] : position; }
  float factor(int64_t position) const { return scale ? (*scale)[position] : 1; }

  /// The least and the greatest size of its factors, apart from zeros.
  std::pair<double, double> factorRange() const {
    if (!scale) {
      return {1, 1};
    }
    std::pair range{std::numeric_limits<double>::infinity(), 0.0};
    for (const double value : *scale) {
      if (value != 0) {
        range = {std::min(range.first, std::abs(value)), std::max(range.second, std::abs(value))};
      }
    }
    return range;
  }
};

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool contains(int64_t value) const { return begin <= value && value < end; }
  Range including(int64_t value) const {
    return size() == 0 ? Range{value, value + 1}
                       : Range{std::min(begin, value), std::max(end, value + 1)};
  }
};

void checkIndex(int64_t index, int64_t size) {
  if (index < -1 || index >= size) {
    throw Error(fmt::format("index {} is outside a matrix axis of size {}", index, size));
  }
}

void checkFactors(std::span<const float> factors, int64_t size) {
  if (std::ssize(factors) != size) {
    throw Error(
        fmt::format("{} factors do not suit a matrix axis of size {}", factors.size(), size));
  }
}

Axis selected(const Axis& axis, int64_t size, int64_t baseSize, std::span<const int64_t> indices) {
  std::vector<int64_t> index(indices.size(), -1);
  std::vector<float> scale(axis.scale ? indices.size() : 0, 1.0F);
  bool identity = std::ssize(indices) == baseSize;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    checkIndex(indices[i], size);
    if (indices[i] >= 0) {
      index[i] = axis.at(indices[i]);
      if (axis.scale) {
        scale[i] = (*axis.scale)[indices[i]];
      }
    }
    identity = identity && index[i] == i;
  }
  return {identity ? nullptr : std::make_shared<std::vector<int64_t>>(std::move(index)),
          axis.scale ? std::make_shared<std::vector<float>>(std::move(scale)) : nullptr};
}

Axis scaled(const Axis& axis, int64_t size, std::span<const float> factors) {
  checkFactors(factors, size);
  std::vector<float> scale(factors.begin(), factors.end());
  if (axis.scale) {
    std::ranges::transform(scale, *axis.scale, scale.begin(), std::multiplies());
  }
  const bool ones = std::ranges::all_of(scale, [](float factor) { return factor == 1; });
  return {axis.index, ones ? nullptr : std::make_shared<std::vector<float>>(std::move(scale))};
}

/// Picks cells from lines of the base, with few reads and bounded memory.
class LineReader {
 public:
  /// For lines up to position `linesEnd`, in rising order, and cells at positions in `wanted`.
  LineReader(const Base& base, const Axis& lines, int64_t linesEnd, const Axis& cells, Range wanted)
      : base_(base),
        lines_(lines),
        linesEnd_(linesEnd),
        cells_(cells),
        longLines_(!base.generate && base.lineLength >= kLongLine),
        cachedCells_{0, base.lineLength} {
    if (longLines_ && cells.index) {
      cachedCells_ = {};
      for (int64_t i = wanted.begin; i < wanted.end; ++i) {
        cachedCells_ = cells.at(i) < 0 ? cachedCells_ : cachedCells_.including(cells.at(i));
      }
    }
  }

  /// Fills `out` with the cells from position `first` on, of the line at `position`.
  void read(int64_t position, int64_t first, std::span<float> out) {
    const int64_t line = lines_.at(position);
    if (line < 0) {
      std::ranges::fill(out, 0.0F);
    } else if (cells_.index) {
      const float* values = cached(position);
      const int64_t* index = cells_.index->data() + first;
      for (size_t i = 0; i < out.size(); ++i) {
        out[i] = index[i] < 0 ? 0.0F : values[index[i] - cachedCells_.begin];
      }
    } else if (longLines_) {
      base_.tensor.readFloats(line * base_.lineLength + first, out);
    } else {
      std::copy_n(cached(position) + first, out.size(), out.begin());
    }
  }

  /// Fills each row of `tile`, which lie `stride` apart, with the `wanted` cells of one line.
  void readTile(Range positions, Range wanted, std::span<float> tile, int64_t stride) {
    const Tensor& stored = base_.tensor;
    const bool asStored = longLines_ && !cells_.index && stored.type() == DataType::Float;
    pieces_.clear();
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      const std::span out = tile.subspan((position - positions.begin) * stride, wanted.size());
      if (const int64_t line = lines_.at(position); asStored && line >= 0) {
        const int64_t first = line * base_.lineLength + wanted.begin;
        pieces_.push_back(
            {stored.offset() + first * int64_t{sizeof(float)}, std::as_writable_bytes(out)});
      } else {
        read(position, wanted.begin, out);
      }
    }
    if (!pieces_.empty()) {
      stored.source()->readEach(pieces_);
    }
  }

 private:
  const float* cached(int64_t position) {
    const int64_t line = lines_.at(position);
    if (!cachedLines_.contains(line)) {
      cachedLines_ = linesToCache(position);
      cache_.resize(cachedLines_.size() * cachedCells_.size());
      if (longLines_) {
        base_.tensor.readFloats(line * base_.lineLength + cachedCells_.begin, cache_);
      } else {
        base_.readLines(cachedLines_.begin, cache_);
      }
    }
    return cache_.data() + (line - cachedLines_.begin) * cachedCells_.size();
  }

  /// Looks ahead for as long as the lines to come lie close together.
  Range linesToCache(int64_t position) const {
    Range lines = Range{}.including(lines_.at(position));
    while (!longLines_ && !base_.generate && ++position < linesEnd_) {
      const Range wider = lines_.at(position) < 0 ? lines : lines.including(lines_.at(position));
      if (wider.size() * base_.lineLength > kCacheElements) {
        break;
      }
      lines = wider;
    }
    return lines;
  }

  const Base& base_;
  const Axis& lines_;
  int64_t linesEnd_;
  const Axis& cells_;
  bool longLines_;
  Range cachedLines_;
  Range cachedCells_;
  std::vector<float> cache_;
  std::vector<ByteSource::Piece> pieces_;
};

/// A run of elements, whose first and last row may be incomplete.
struct Request {
  int64_t first;
  std::span<float> out;
  int64_t columns;

  Range rows() const { return {first / columns, (first + std::ssize(out) - 1) / columns + 1}; }
  Range columnsOf(int64_t row) const {
    const int64_t start = first - row * columns;
    return {std::max<int64_t>(start, 0), std::min(start + std::ssize(out), columns)};
  }
  std::span<float> part(int64_t row, Range wanted) const {
    return out.subspan(row * columns + wanted.begin - first, wanted.size());
  }
};

}  // namespace

struct Matrix::View {
  Base base;
  int64_t lineCount = 0;
  bool transposed = false;
  Axis rows;
  Axis columns;

  int64_t baseRows() const { return transposed ? base.lineLength : lineCount; }
  int64_t baseColumns() const { return transposed ? lineCount : base.lineLength; }

  void gather(const Request& request) const {
    const Range wanted = request.rows();
    LineReader reader(base, rows, wanted.end, columns, {0, request.columns});
    for (int64_t row = wanted.begin; row < wanted.end; ++row) {
      const Range part = request.columnsOf(row);
      reader.read(row, part.begin, request.part(row, part));
    }
  }

  /// Turns a few columns at a time, in a tile that stays in cache.
  void gatherTransposed(const Request& request) const {
    const Range wanted = request.rows();
    LineReader reader(base, columns, request.columns, rows, wanted);
    // An odd number of cache lines, so that a row of the tile spreads over the cache's sets.
    const int64_t stride = ((wanted.size() / 16 + 1) | 1) * 16;
    std::vector<float> tile(std::min(kTileColumns, request.columns) * stride);
    for (int64_t left = 0; left < request.columns; left += kTileColumns) {
      const int64_t right = std::min(left + kTileColumns, request.columns);
      reader.readTile({left, right}, wanted, tile, stride);
      const auto turn = [&](Range some) {
        const Range all = request.columnsOf(some.begin);
        const Range part{std::max(all.begin, left), std::min(all.end, right)};
        if (some.size() > 0 && part.size() > 0) {
          transpose(&tile[(part.begin - left) * stride + some.begin - wanted.begin], stride,
                    request.part(some.begin, part).data(), request.columns, some.size(),
                    part.size());
        }
      };
      // Only the first and the last row may be incomplete.
      turn({wanted.begin, wanted.begin + 1});
      turn({wanted.begin + 1, wanted.end - 1});
      turn({std::max(wanted.begin + 1, wanted.end - 1), wanted.end});
    }
  }

  void applyScales(const Request& request) const {
    const Range wanted = request.rows();
    for (int64_t row = wanted.begin; row < wanted.end; ++row) {
      const Range part = request.columnsOf(row);
      const std::span<float> out = request.part(row, part);
      if (columns.scale) {
        std::ranges::transform(out, std::span(*columns.scale).subspan(part.begin), out.begin(),
                               std::multiplies());
      }
      if (rows.scale) {
        const float factor = (*rows.scale)[row];
        for (float& value : out) {
          value *= factor;
        }
      }
    }
  }
};

/// Matrices one below the other, or side by side. Each operation passes to the parts, so that each
/// is still read in the way that suits its source.
struct Matrix::Stack {
  std::vector<Matrix> parts;
  bool sideBySide = false;

  template <class Change>
  Matrix withEach(Change change, bool turned = false) const {
    Stack result{.sideBySide = sideBySide != turned};
    std::ranges::transform(parts, std::back_inserter(result.parts), change);
    return Matrix(std::move(result));
  }

  Matrix withRows(std::span<const int64_t> indices, int64_t rows) const {
    if (sideBySide) {
      return withEach([&](const Matrix& part) { return part.withRows(indices); });
    }
    std::vector<int64_t> starts{0};
    for (const Matrix& part : parts) {
      starts.push_back(starts.back() + part.rows());
    }
    // Neighbours that come from one part stay together.
    Stack result;
    std::vector<int64_t> run;
    size_t part = 0;
    for (const int64_t index : indices) {
      checkIndex(index, rows);
      const size_t own =
          index < 0 ? part : std::ranges::upper_bound(starts, index) - starts.begin() - 1;
      if (own != part && !run.empty()) {
        result.parts.push_back(parts[part].withRows(std::exchange(run, {})));
      }
      part = own;
      run.push_back(index < 0 ? index : index - starts[part]);
    }
    result.parts.push_back(parts[part].withRows(run));
    return stacked(std::move(result.parts));
  }

  Matrix scaledRows(std::span<const float> factors, int64_t rows) const {
    checkFactors(factors, rows);
    int64_t first = 0;
    Stack result{.sideBySide = sideBySide};
    for (const Matrix& part : parts) {
      result.parts.push_back(part.scaledRows(factors.subspan(first, part.rows())));
      first += sideBySide ? 0 : part.rows();
    }
    return Matrix(std::move(result));
  }

  void readBelowEachOther(int64_t first, std::span<float> out) const {
    for (const Matrix& part : parts) {
      const int64_t count = std::min(part.size() - first, std::ssize(out));
      if (count > 0) {
        part.readElements(first, out.first(count));
        out = out.subspan(count);
      }
      first = std::max<int64_t>(0, first - part.size());
    }
  }

  void readSideBySide(const Request& request) const {
    const Range rows = request.rows();
    std::vector<float> block;
    int64_t left = 0;
    for (const Matrix& part : parts) {
      block.resize(rows.size() * part.columns());
      part.readRows(rows.begin, block);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const Range all = request.columnsOf(row);
        const Range own{std::max(all.begin, left), std::min(all.end, left + part.columns())};
        if (own.size() > 0) {
          std::copy_n(&block[(row - rows.begin) * part.columns() + own.begin - left], own.size(),
                      request.part(row, own).begin());
        }
      }
      left += part.columns();
    }
  }
};

Matrix::Matrix(Stack stack) {
  for (const Matrix& part : stack.parts) {
    rows_ = part.rows() + (stack.sideBySide ? 0 : rows_);
    columns_ = part.columns() + (stack.sideBySide ? columns_ : 0);
  }
  elementCount(std::array{rows_, columns_});
  stack_ = std::make_shared<Stack>(std::move(stack));
}

Matrix Matrix::stacked(std::vector<Matrix> parts) {
  if (parts.empty()) {
    throw Error("a stack of matrices needs at least one");
  }
  for (const Matrix& part : parts) {
    if (part.columns() != parts.front().columns()) {
      throw Error(fmt::format("cannot stack matrices of {} and {} columns", parts.front().columns(),
                              part.columns()));
    }
  }
  return parts.size() == 1 ? parts.front() : Matrix(Stack{std::move(parts)});
}

Matrix::Matrix(int64_t rows, int64_t columns, View view)
    : rows_(rows), columns_(columns), view_(std::make_shared<View>(std::move(view))) {
  elementCount(std::array{rows, columns});
}

Matrix::Matrix(Tensor tensor, int64_t rows, int64_t columns)
    : Matrix(
          rows, columns,
          View{.base = {.tensor = std::move(tensor), .lineLength = columns}, .lineCount = rows}) {
  if (view_->base.tensor.size() != size()) {
    throw Error(fmt::format("a tensor of shape {} does not make a {} x {} matrix",
                            toString(view_->base.tensor.shape()), rows, columns));
  }
}

Matrix::Matrix(int64_t rows, int64_t columns, RowGenerator generate)
    : Matrix(rows, columns,
             View{.base = {.generate = std::make_shared<RowGenerator>(std::move(generate)),
                           .lineLength = columns},
                  .lineCount = rows}) {}

Matrix Matrix::zeros(int64_t rows, int64_t columns) {
  return {rows, columns, [](int64_t /*row*/, std::span<float> /*out*/) {}};
}

Matrix Matrix::identity(int64_t size) {
  View result = Matrix(size, size, [](int64_t row, std::span<float> out) { out[row] = 1; }).view();
  result.base.isIdentity = true;
  return {size, size, std::move(result)};
}

const Matrix::View& Matrix::view() const {
  static const View empty;
  return view_ ? *view_ : empty;
}

Matrix Matrix::transposed() const {
  if (stack_) {
    return stack_->withEach(std::mem_fn(&Matrix::transposed), /*turned=*/true);
  }
  View result = view();
  result.transposed = !result.transposed;
  std::swap(result.rows, result.columns);
  return {columns_, rows_, std::move(result)};
}

Matrix Matrix::withRows(std::span<const int64_t> indices) const {
  if (stack_) {
    return stack_->withRows(indices, rows_);
  }
  View result = view();
  result.rows = selected(result.rows, rows_, result.baseRows(), indices);
  return {std::ssize(indices), columns_, std::move(result)};
}

Matrix Matrix::withColumns(std::span<const int64_t> indices) const {
  if (stack_) {
    return transposed().withRows(indices).transposed();
  }
  View result = view();
  result.columns = selected(result.columns, columns_, result.baseColumns(), indices);
  return {rows_, std::ssize(indices), std::move(result)};
}

Matrix Matrix::scaledRows(std::span<const float> factors) const {
  if (stack_) {
    return stack_->scaledRows(factors, rows_);
  }
  View result = view();
  result.rows = scaled(result.rows, rows_, factors);
  return {rows_, columns_, std::move(result)};
}

Matrix Matrix::scaledColumns(std::span<const float> factors) const {
  if (stack_) {
    return transposed().scaledRows(factors).transposed();
  }
  View result = view();
  result.columns = scaled(result.columns, columns_, factors);
  return {rows_, columns_, std::move(result)};
}

std::optional<std::vector<Matrix::Tap>> Matrix::taps() const {
  if (!view().base.isIdentity || view().columns.index) {
    return std::nullopt;
  }
  std::vector<Tap> result(rows_);
  for (int64_t row = 0; row < rows_; ++row) {
    if (const int64_t column = view().rows.at(row); column >= 0) {
      result[row] = {column, view().columns.factor(column) * view().rows.factor(row)};
    }
  }
  return result;
}

bool Matrix::isScaledWithin(float bound) const {
  if (stack_) {
    return std::ranges::all_of(stack_->parts,
                               [&](const Matrix& part) { return part.isScaledWithin(bound); });
  }
  const auto [rowsLow, rowsHigh] = view().rows.factorRange();
  const auto [columnsLow, columnsHigh] = view().columns.factorRange();
  // Each axis alone as well, since its factors are applied first or last.
  return std::min({rowsLow, columnsLow, rowsLow * columnsLow}) * bound >= 1 &&
         std::max({rowsHigh, columnsHigh, rowsHigh * columnsHigh}) <= bound;
}

void Matrix::readRows(int64_t first, std::span<float> out) const {
  readElements(first * columns_, out);
}

void Matrix::readElements(int64_t first, std::span<float> out) const {
  if (first < 0 || std::ssize(out) > size() - first) {
    throw Error(fmt::format("cannot read {} elements from position {} of a {} x {} matrix",
                            out.size(), first, rows_, columns_));
  }
  if (out.empty()) {
    return;
  }
  const Request request{first, out, columns_};
  if (stack_) {
    stack_->sideBySide ? stack_->readSideBySide(request) : stack_->readBelowEachOther(first, out);
    return;
  }
  if (view_->transposed) {
    view_->gatherTransposed(request);
  } else if (view_->base.generate || view_->rows.index || view_->columns.index) {
    view_->gather(request);
  } else {
    view_->base.tensor.readFloats(first, out);
  }
  if (view_->rows.scale || view_->columns.scale) {
    view_->applyScales(request);
  }
}

std::vector<float> Matrix::values() const {
  std::vector<float> result(size());
  readElements(0, result);
  return result;
}

bool Matrix::isScattered() const {
  return stack_ ? std::ranges::any_of(stack_->parts, &Matrix::isScattered) : view().transposed;
}

int64_t Matrix::rowsPerBlock() const {
  const int64_t elements = isScattered() ? kTransposedBlockElements : kBlockElements;
  return std::max<int64_t>(1, std::min(rows_, elements / std::max<int64_t>(columns_, 1)));
}

void Matrix::forEachBlock(const std::function<void(int64_t, std::span<const float>)>& visit) const {
  const int64_t step = rowsPerBlock();
  std::vector<float> block;
  for (int64_t first = 0; first < rows_; first += step) {
    block.resize(std::min(step, rows_ - first) * columns_);
    readRows(first, block);
    visit(first, block);
  }
}

}  // namespace lamina
