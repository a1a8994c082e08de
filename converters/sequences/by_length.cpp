#include "converters/sequences/by_length.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "converters/program/evaluate.hpp"
#include "converters/program/tracer.hpp"
#include "converters/sequences/data.hpp"

namespace lamina::sequence {
namespace {

constexpr std::string_view kNoMask = "it makes more of the row's length than a mask";

/// A mask of 4,096 tokens, for each length.
void requireRoom(int64_t series, int64_t tokens) {
  constexpr int64_t kMostValues = int64_t{4097} * 4096;
  require(series * tokens <= kMostValues, kNoMask);
}

/// Numbers what differs, in the order in which it is met.
template <class Key>
class Numbering {
 public:
  explicit Numbering(int64_t tokens) : tokens_(tokens) {}

  void add(const Key& key) {
    const auto [entry, isNew] = known_.try_emplace(key, static_cast<int32_t>(distinct.size()));
    if (isNew) {
      distinct.push_back(key);
      requireRoom(std::ssize(distinct), tokens_);
    }
    numbers.push_back(entry->second);
  }

  std::vector<int32_t> numbers;
  std::vector<Key> distinct;

 private:
  int64_t tokens_;
  std::map<Key, int32_t> known_;
};

double castTo(DataType type, double value) {
  if (type == DataType::Bool) {
    return value != 0 ? 1 : 0;
  }
  // Masks and lengths stay far from where a type would wrap or round.
  require((!isNarrow(type) || std::abs(value) <= INT8_MAX) &&
              (isFloating(type) || (value >= 0 && value < INT32_MAX)),
          kNoMask);
  return isFloating(type) ? value : std::trunc(value);
}

}  // namespace

ByLength::ByLength(int64_t tokens, std::vector<int32_t> series, std::vector<double> values)
    : tokens_(tokens),
      series_(std::make_shared<std::vector<int32_t>>(std::move(series))),
      values_(std::make_shared<std::vector<double>>(std::move(values))) {}

ByLength ByLength::ofInput(Binding::Length kind, int64_t tokens) {
  std::vector<int32_t> series(kind == Binding::Length::Count ? 1 : tokens);
  requireRoom(std::ssize(series), tokens);
  std::iota(series.begin(), series.end(), 0);
  std::vector<double> values;
  for (const int32_t token : series) {
    for (int64_t length = 1; length <= tokens; ++length) {
      const int64_t ofMask = (token < length) == (kind == Binding::Length::Ones) ? 1 : 0;
      values.push_back(static_cast<double>(kind == Binding::Length::Count ? length : ofMask));
    }
  }
  return {tokens, std::move(series), std::move(values)};
}

ByLength ByLength::ofConstant(const Tensor& constant, int64_t tokens) {
  Numbering<uint64_t> numbering(tokens);
  for (const double value : constant.doubles()) {
    numbering.add(std::bit_cast<uint64_t>(value));
  }
  std::vector<double> values;
  for (const uint64_t bits : numbering.distinct) {
    values.insert(values.end(), tokens, std::bit_cast<double>(bits));
  }
  return {tokens, std::move(numbering.numbers), std::move(values)};
}

ByLength ByLength::of(const Program& program, const Instruction& instruction,
                      const std::function<ByLength(size_t)>& operand) {
  if (instruction.has(op::Elementwise)) {
    std::vector<ByLength> operands;
    operands.reserve(instruction.operands.size());
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      operands.push_back(operand(i));
    }
    return elementwise(program, instruction, operands);
  }
  if (instruction.is<op::Reduce>(Reduction::Sum)) {
    return operand(0).summed(program.operandOf(instruction, 0).shape, instruction.shape);
  }
  require(instruction.has(op::Moves) && instruction.operands.size() == 1, kNoMask);
  return operand(0).afterMove(program, instruction);
}

ByLength ByLength::afterMove(const Program& program, const Instruction& move) const {
  const Tracer tracer(program, move);
  std::vector<int32_t> series(move.size());
  for (int64_t i = 0; i < std::ssize(series); ++i) {
    const std::optional<Element> source = tracer.sourceOf(i);
    require(source.has_value(), kNoMask);
    series[i] = seriesOf(source.value_or(Element{}).index);
  }
  ByLength result = *this;
  result.series_ = std::make_shared<std::vector<int32_t>>(std::move(series));
  return result;
}

ByLength ByLength::summed(const Shape& shape, const Shape& result) const {
  const Shape strides = stridesOf(result);
  std::vector<std::vector<int32_t>> termsOfSums(elementCount(result));
  for (int64_t i = 0; i < size(); ++i) {
    termsOfSums[stridedIndex(i, shape, strides)].push_back(seriesOf(i));
  }
  Numbering<std::vector<int32_t>> numbering(tokens_);
  std::ranges::for_each(termsOfSums, [&](const auto& terms) { numbering.add(terms); });
  std::vector<double> sums;
  for (const std::vector<int32_t>& terms : numbering.distinct) {
    for (int64_t i = 0; i < tokens_; ++i) {
      sums.push_back(0);
      for (const int32_t term : terms) {
        sums.back() += (*values_)[term * tokens_ + i];
      }
    }
  }
  return {tokens_, std::move(numbering.numbers), std::move(sums)};
}

ByLength ByLength::elementwise(const Program& program, const Instruction& instruction,
                               std::span<const ByLength> operands) {
  const int64_t tokens = operands.front().tokens_;
  std::vector<Shape> strides;
  strides.reserve(operands.size());
  for (const TermId operand : instruction.operands) {
    strides.push_back(stridesOf(program[operand].shape));
  }
  Numbering<std::vector<int32_t>> numbering(tokens);
  std::vector<int32_t> key(operands.size());
  for (int64_t i = 0, size = instruction.size(); i < size; ++i) {
    for (size_t j = 0; j < key.size(); ++j) {
      key[j] = operands[j].seriesOf(stridedIndex(i, instruction.shape, strides[j]));
    }
    numbering.add(key);
  }

  // Each combination of operands that occurs is one row of constants.
  const Shape shape{std::ssize(numbering.distinct), tokens};
  std::vector<Term> terms;
  for (size_t j = 0; j < operands.size(); ++j) {
    std::vector<double> values;
    for (const std::vector<int32_t>& combination : numbering.distinct) {
      const auto first = operands[j].values_->begin() + combination[j] * tokens;
      values.insert(values.end(), first, first + tokens);
    }
    if (instruction.is<op::Cast>()) {
      std::ranges::for_each(values, [&](double& x) { x = castTo(instruction.type, x); });
      return {tokens, std::move(numbering.numbers), std::move(values)};
    }
    terms.push_back({.shape = shape, .constant = Tensor::ofDoubles(shape, values)});
  }
  const std::optional<Tensor> result =
      evaluate(instruction.operation, terms, shape, isFloating(instruction.type));
  require(result.has_value(), kNoMask);
  return {tokens, std::move(numbering.numbers), result.value_or(Tensor()).doubles()};
}

ByLength ByLength::chosen(double ifTrue, double ifFalse) const {
  std::vector<double> values = *values_;
  std::ranges::for_each(values, [&](double& truth) { truth = truth != 0 ? ifTrue : ifFalse; });
  ByLength result = *this;
  result.values_ = std::make_shared<std::vector<double>>(std::move(values));
  return result;
}

bool ByLength::isLengthPlus(double offset) const {
  return std::ranges::all_of(*series_, [&](int32_t series) {
    for (int64_t i = 0; i < tokens_; ++i) {
      if ((*values_)[series * tokens_ + i] != static_cast<double>(i + 1) + offset) {
        return false;
      }
    }
    return true;
  });
}

}  // namespace lamina::sequence
