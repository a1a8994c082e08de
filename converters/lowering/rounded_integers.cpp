#include "converters/lowering/rounded_integers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "converters/graph/queries.hpp"
#include "converters/lowering/whole_ranges.hpp"
#include "converters/operators/operator.hpp"

namespace lamina {
namespace {

/// A rounded integer stays exact up to this size at least, so its error is float32's own.
constexpr double kAlwaysExact = kLargestWhole / 2;

constexpr uint32_t kRoundsNothing = Moves | SameValues | PicksValues | KeepsDigits;

/// ONNX drops the upper bits of an integer that is cast to a type too small for it.
bool needsWideWrap(DataType type, Interval range) {
  return isInteger(type) && !isNarrow(type) &&
         !(rangeOf(type).contains(range.low) && rangeOf(type).contains(range.high));
}

/// Whether each result is one sum, product or quotient, which cannot lose more than a rounding.
bool roundsOnce(const Node& node) {
  return hasTrait(&node, KeepsOrder) && hasTrait(&node, Adds | Subtracts | Multiplies | Divides);
}

[[noreturn]] void refuse(const Node& node, const Node& origin) {
  throw Refusal(
      fmt::format("{} may pass {:.0f}, beyond which float32 rounds them",
                  &node == &origin ? "its integers"
                                   : "it needs every digit of the integers from " +
                                         mention(origin) + ", but they",
                  kLargestWhole),
      "pass --float32 if they stay below that on your data, and check that with --verify --input; "
      "or bound them in the model, with a Clip or an input of integers");
}

}  // namespace

double RoundedIntegers::sizeOf(const std::string& tensor) const {
  if (values_.contains(tensor)) {
    return factsOf(values_.at(tensor)).range.size();
  }
  const Tensor* constant = graph_.initializer(tensor);
  return constant != nullptr ? Facts::of(constant->floats()).range.size() : 0;
}

double RoundedIntegers::sizeOfOthers(const Node& node, size_t input) const {
  double size = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    size = std::max(size, i == input ? 0 : sizeOf(node.inputs[i]));
  }
  return size;
}

bool RoundedIntegers::roundsExactOperands(const Node& node, Interval result) const {
  const auto holdsIntegers = [&](const std::string& tensor) {
    const auto found = values_.find(tensor);
    return found != values_.end() && !found->second.isConstant() && isInteger(found->second.type);
  };
  return !result.isWithin(kLargestWhole) && !hasTrait(&node, kRoundsNothing) &&
         !bounded_.contains(&node) && std::ranges::any_of(node.inputs, holdsIntegers);
}

std::optional<RoundedIntegers::Rounding> RoundedIntegers::passedOn(
    const Node& node, size_t input, const std::string& output) const {
  Rounding rounding = rounded_.at(node.inputs[input]);
  const Operator& entry = operatorOf(node);
  const TensorType& type = *graph_.typeOf(output);
  const bool isIndex = entry.domain != nullptr && isOfIndex(entry.domain(graph_, node, input));
  const bool testsEach = hasTrait(&node, Jumps) && !hasTrait(&node, Slopes) &&
                         elementCount(type.shape.value_or(Shape{})) >=
                             elementCount(values_.at(node.inputs[input]).shape);
  const bool leavesIntegers =
      hasTrait(&node, Casts) && (isFloating(type.element) || type.element == DataType::Bool);
  if (isIndex || leavesIntegers || (testsEach && sizeOfOthers(node, input) < rounding.exactTo)) {
    return std::nullopt;
  }
  if (hasTrait(&node, Adds | Subtracts)) {
    rounding.exactTo -= sizeOfOthers(node, input);
  }
  const bool keepsSize = hasTrait(&node, kRoundsNothing)
                             ? !hasTrait(&node, Jumps)
                             : roundsOnce(node) && !hasTrait(&node, Divides);
  if (!keepsSize || isNarrow(type.element) || rounding.exactTo < kAlwaysExact) {
    refuse(node, *rounding.origin);
  }
  return rounding;
}

void RoundedIntegers::follow(const Node& node, const std::string& output, const Value& result) {
  if (result.isConstant()) {
    return;
  }
  const DataType type = graph_.typeOf(output)->element;
  const Interval range = result.facts.range;
  if (hasTrait(&node, Casts) && !bounded_.contains(&node) && needsWideWrap(type, range)) {
    refuse(node, node);
  }
  std::optional<Rounding> rounding;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const auto passed = contains(node.inputs[i]) ? passedOn(node, i, output) : std::nullopt;
    if (passed && !range.isWithin(kAlwaysExact) &&
        (!rounding || passed->exactTo < rounding->exactTo)) {
      rounding = passed;
    }
  }
  if (!rounding && isInteger(type) && type != DataType::Bool && roundsExactOperands(node, range)) {
    // Terms of either sign may cancel, and the operators on bits hold only for small operands.
    const bool onlyGrows = range.low >= 0 && operatorOf(node).domain == nullptr;
    if (isNarrow(type) || !(roundsOnce(node) || onlyGrows)) {
      refuse(node, node);
    }
    rounding = {&node, kLargestWhole};
  }
  if (rounding) {
    if (graph_.isOutput(output)) {
      refuse(node, *rounding->origin);
    }
    rounded_.emplace(output, *rounding);
  }
}

}  // namespace lamina
