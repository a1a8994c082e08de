#include "converters/program/axis_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "converters/program/refusal.hpp"

namespace lamina {
namespace {

using Row = AxisMatrix::Row;

bool isShifted(const Row& row, const Row& model, int64_t shift) {
  return std::ranges::equal(row, model, [&](const Tap& a, const Tap& b) {
    return a.index == b.index + shift && a.weight == b.weight;
  });
}

/// The largest divisor of `n` that passes the test, or 1.
int64_t largestDivisor(int64_t n, const std::function<bool(int64_t)>& test) {
  for (int64_t divisor = n; divisor > 1; --divisor) {
    if (n % divisor == 0 && test(divisor)) {
      return divisor;
    }
  }
  return 1;
}

}  // namespace

AxisMatrix::AxisMatrix(int64_t inputs, std::vector<Row> rows) : inputs_(inputs) {
  for (Row& row : rows) {
    if (!std::ranges::is_sorted(row, {}, &Tap::index)) {
      std::ranges::stable_sort(row, {}, &Tap::index);
    }
    for (size_t i = 1; i < row.size(); ++i) {
      if (row[i].index == row[i - 1].index) {
        row[i].weight += std::exchange(row[i - 1].weight, 0);
      }
    }
    std::erase_if(row, [](const Tap& tap) { return tap.weight == 0; });
    onlyMoves_ = onlyMoves_ && (row.empty() || (row.size() == 1 && row.front().weight == 1));
  }
  rows_ = std::make_shared<const std::vector<Row>>(std::move(rows));
}

AxisMatrix AxisMatrix::selecting(int64_t inputs, const std::vector<int64_t>& indices) {
  std::vector<Row> rows;
  rows.reserve(indices.size());
  for (const int64_t index : indices) {
    rows.push_back(index < 0 ? Row{} : Row{{.index = index}});
  }
  return {inputs, std::move(rows)};
}

AxisMatrix AxisMatrix::scattering(int64_t outputs, const std::vector<int64_t>& targets) {
  requireRoomFor(outputs);
  std::vector<Row> rows(outputs);
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    if (targets[i] >= 0) {
      rows[targets[i]].push_back({.index = i});
    }
  }
  return {std::ssize(targets), std::move(rows)};
}

AxisMatrix AxisMatrix::stepping(int64_t inputs, int64_t first, int64_t count, int64_t step) {
  requireRoomFor(count);
  std::vector<int64_t> indices(count);
  for (int64_t i = 0; i < count; ++i) {
    indices[i] = first + i * step;
  }
  return selecting(inputs, indices);
}

void AxisMatrix::requireRoomFor(int64_t outputs) {
  constexpr int64_t kMostOutputs = 1 << 24;
  if (outputs > kMostOutputs) {
    throw Refusal("it picks or computes " + std::to_string(outputs) +
                  " positions one by one; lamina's limit is " + std::to_string(kMostOutputs));
  }
}

int64_t AxisMatrix::tapCount() const {
  return std::accumulate(rows_->begin(), rows_->end(), int64_t{0},
                         [](int64_t count, const Row& row) { return count + std::ssize(row); });
}

std::vector<int64_t> AxisMatrix::inputsOf(int64_t first, int64_t end) const {
  std::vector<int64_t> read;
  for (int64_t i = first; i < end; ++i) {
    std::ranges::transform(row(i), std::back_inserter(read), &Tap::index);
  }
  std::ranges::sort(read);
  read.erase(std::ranges::unique(read).begin(), read.end());
  return read;
}

bool AxisMatrix::isIdentity() const {
  return inputs_ == outputs() && longestCopy() == std::pair<int64_t, int64_t>{0, inputs_};
}

bool AxisMatrix::isSelection() const {
  return std::ranges::all_of(*rows_, [](const Row& row) { return row.size() <= 1; });
}

bool AxisMatrix::isZero() const { return std::ranges::all_of(*rows_, &Row::empty); }

Facts AxisMatrix::factsAfter(const Facts& x) const {
  Interval raising{kInfinity, 0};
  Interval lowering{0, -kInfinity};
  bool whole = true;
  for (const Row& row : *rows_) {
    double positive = 0;
    double negative = 0;
    for (const Tap& tap : row) {
      (tap.weight > 0 ? positive : negative) += tap.weight;
      whole = whole && tap.weight == std::floor(tap.weight);
    }
    raising = hull(raising, {positive, positive});
    lowering = hull(lowering, {negative, negative});
  }
  Facts result = x * Facts::within(raising, whole) + x * Facts::within(lowering, whole);
  result.offset = x.offset * raising.high;
  return result;
}

Matrix AxisMatrix::dense() const {
  // A selection says that it is one, so that fusion need not search all its zeros.
  if (isSelection()) {
    std::vector<int64_t> indices;
    std::vector<float> weights;
    for (const Row& row : *rows_) {
      indices.push_back(row.empty() ? -1 : row.front().index);
      weights.push_back(row.empty() ? 1 : row.front().weight);
    }
    return Matrix::identity(inputs_).withRows(indices).scaledRows(weights);
  }
  return {outputs(), inputs_, [rows = rows_](int64_t row, std::span<float> out) {
            for (const Tap& tap : (*rows)[row]) {
              out[tap.index] = tap.weight;
            }
          }};
}

AxisMatrix AxisMatrix::rowRange(int64_t first, int64_t end) const {
  return {inputs_, {rows_->begin() + first, rows_->begin() + end}};
}

bool AxisMatrix::hasInnerIdentity(int64_t size) const {
  for (int64_t i = 0; i < outputs(); ++i) {
    const Row& model = (*rows_)[i - i % size];
    if (!isShifted((*rows_)[i], model, i % size) ||
        std::ranges::any_of(model, [&](const Tap& tap) { return tap.index % size != 0; })) {
      return false;
    }
  }
  return true;
}

bool AxisMatrix::hasOuterIdentity(int64_t size) const {
  const int64_t height = outputs() / size;
  const int64_t width = inputs_ / size;
  // Taps stay in their block, or those of the last would pass the end of the axis.
  for (int64_t i = height; i < outputs(); ++i) {
    if (!isShifted((*rows_)[i], (*rows_)[i % height], i / height * width)) {
      return false;
    }
  }
  return true;
}

AxisMatrix::Factored AxisMatrix::factored() const {
  const int64_t common = std::gcd(inputs_, outputs());
  const int64_t outer = largestDivisor(common, [&](int64_t n) { return hasOuterIdentity(n); });
  const int64_t inner =
      largestDivisor(common / outer, [&](int64_t n) { return hasInnerIdentity(n); });
  std::vector<Row> core;
  for (int64_t i = 0; i < outputs() / outer; i += inner) {
    for (Tap& tap : core.emplace_back((*rows_)[i])) {
      tap.index /= inner;
    }
  }
  return {outer, {inputs_ / outer / inner, std::move(core)}, inner};
}

std::optional<AxisMatrix::Sliding> AxisMatrix::slidingWith(int64_t phases) const {
  const int64_t places = outputs() / phases;
  const Row& middle = (*rows_)[(places - 1) / 2 * phases];
  const Row& next = (*rows_)[((places - 1) / 2 + 1) * phases];
  if (middle.empty() || next.empty() || next.back().index <= middle.back().index) {
    return std::nullopt;
  }
  const int64_t stride = next.back().index - middle.back().index;

  // Each filter is all that its rows read; every row must then be its filter, less the padding.
  constexpr size_t kMostTaps = 64;
  std::vector<std::map<int64_t, float>> filters(phases);
  int64_t lowest = inputs_;
  int64_t highest = -places * stride;
  for (int64_t i = 0; i < outputs(); ++i) {
    for (const Tap& tap : (*rows_)[i]) {
      const int64_t offset = tap.index - i / phases * stride;
      filters[i % phases].emplace(offset, tap.weight);
      lowest = std::min(lowest, offset);
      highest = std::max(highest, offset);
    }
    if (filters[i % phases].size() > kMostTaps) {
      return std::nullopt;
    }
  }
  for (int64_t i = 0; i < outputs(); ++i) {
    Row expected;
    for (const auto& [offset, weight] : filters[i % phases]) {
      if (const int64_t index = offset + i / phases * stride; index >= 0 && index < inputs_) {
        expected.push_back({index, weight});
      }
    }
    if (expected != (*rows_)[i]) {
      return std::nullopt;
    }
  }
  const Slide slide{
      .size = highest - lowest + 1, .stride = stride, .begin = -lowest, .places = places};
  if (slide.shortfall(inputs_) > 0) {
    return std::nullopt;
  }
  return Sliding{slide, Matrix(phases, slide.size, [=](int64_t phase, std::span<float> out) {
                   for (const auto& [offset, weight] : filters[phase]) {
                     out[offset - lowest] = weight;
                   }
                 })};
}

std::optional<AxisMatrix::Sliding> AxisMatrix::sliding() const {
  constexpr int64_t kMostPhases = 16;
  for (int64_t phases = 1; phases <= std::min(kMostPhases, outputs() / 2); ++phases) {
    if (outputs() % phases != 0) {
      continue;
    }
    if (auto found = slidingWith(phases)) {
      return found;
    }
  }
  return std::nullopt;
}

std::pair<int64_t, int64_t> AxisMatrix::longestCopy() const {
  std::pair<int64_t, int64_t> longest{0, 0};
  int64_t first = 0;
  for (int64_t i = 0; i < outputs(); ++i) {
    const Row& row = (*rows_)[i];
    if (row.size() != 1 || row.front().weight != 1) {
      first = i + 1;
    } else if (i > first && !isShifted(row, (*rows_)[i - 1], 1)) {
      first = i;
    }
    if (i + 1 - first > longest.second - longest.first) {
      longest = {first, i + 1};
    }
  }
  return longest;
}

}  // namespace lamina
