#include "converters/lowering/undefined.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include "converters/analyses/nan_flow.hpp"
#include "converters/analyses/sweep.hpp"
#include "converters/graph/queries.hpp"
#include "converters/lowering/operations.hpp"
#include "converters/program/refusal.hpp"
#include "converters/recipes/functions/functions.hpp"
#include "converters/recipes/functions/rounding.hpp"
#include "converters/recipes/functions/steps.hpp"
#include "converters/recipes/linear/arithmetic.hpp"
#include "converters/recipes/linear/shapes.hpp"
#include "converters/recipes/predictors/encoding.hpp"

namespace lamina {
namespace {

bool isAnywhere(const Value& places) { return factsOf(places).range.high > 0; }

/// Whether each result is a test of the floats in its place, which gives a number for NaN too.
bool compares(const Instruction& instruction) {
  return instruction.is<op::Compare, op::Cast>() && instruction.type == DataType::Bool;
}

/// Where infinities of both signs meet.
Value whereInfinitiesCancel(std::span<const Value> terms) {
  const auto anyIs = [&](float sign) {
    Value found = terms.front().builder->scalar(0);
    for (const Value& term : terms) {
      found = eitherOf(found, wherePlusInfinity(term * sign));
    }
    return found;
  };
  return std::ranges::count_if(terms, [](const Value& x) { return factsOf(x).mayBeInfinite(); }) > 1
             ? bothOf(anyIs(1), anyIs(-1))
             : terms.front().builder->scalar(0);
}

Value whereOutside(const Value& x, Interval domain) {
  LayerBuilder& out = *x.builder;
  const Interval range = factsOf(x).range;
  if (range.high > domain.high) {
    return greater(absolute(x), out.scalar(static_cast<float>(domain.high)));
  }
  return range.low < domain.low ? greater(out.scalar(static_cast<float>(domain.low)), x)
                                : out.scalar(0);
}

}  // namespace

UndefinedPlaces::UndefinedPlaces(const Program& program, const std::vector<Value>& values,
                                 LayerBuilder& builder)
    : program_(program),
      values_(values),
      builder_(builder),
      missing_(missingValuesOf(program)),
      wanted_(sweepBackwards(program, Wanted{},
                             [&](TermId id, Wanted own, size_t i, Wanted& operand) {
                               const bool tests =
                                   program[id].has(op::TestsNaN) || compares(program[id]);
                               operand.byTest =
                                   operand.byTest || own.byTest ||
                                   (tests && isFloating(program.operandOf(program[id], i).type));
                             })),
      madeInside_(program.size()) {}

Value UndefinedPlaces::admit(TermId id, Binding& binding, const Value& input) {
  const auto found = missing_.byInput.find(id);
  if (found == missing_.byInput.end() || binding.preprocessing) {
    return input;
  }
  binding.missing = found->second;
  if (std::ranges::count(binding.missing, kStandIn) == 0) {
    return input;
  }
  const Value& gaps = places_[id] = equal(input, builder_.scalar(kStandIn));
  return unfused(input + unfused(gaps * -kStandIn)).with(input.facts);
}

Value UndefinedPlaces::of(TermId id) const {
  if (const auto lost = lost_.find(id); lost != lost_.end()) {
    throw Refusal(fmt::format("a NaN may reach it through {}, and layers hold none",
                              mention(*program_.sourceOf(program_[lost->second]).node)),
                  "in the model, replace the NaN right after the node that makes it, or Clip that "
                  "node's operand");
  }
  const auto found = places_.find(id);
  return found != places_.end() ? found->second
                                : builder_.constant(Tensor::ofFloats(
                                      program_[id].shape, std::vector<float>(program_[id].size())));
}

Value UndefinedPlaces::atNaN(const Instruction& test, Value result) const {
  for (const TermId operand : test.operands) {
    if ((madeInside_[operand] || lost_.contains(operand)) && compares(test)) {
      result = test.is<op::Cast>() ? logicalOr(result, of(operand))
                                   : logicalAnd(result, logicalNot(of(operand)));
    }
  }
  return result;
}

Value UndefinedPlaces::madeBy(const Instruction& instruction, std::span<const Value> x) const {
  Value nowhere = builder_.scalar(0);
  if (instruction.is<op::Add>()) {
    return whereInfinitiesCancel(x);
  }
  if (instruction.is<op::Multiply>()) {
    const auto meet = [&](const Value& large, const Value& small) {
      return factsOf(large).mayBeInfinite() && large.layer != small.layer
                 ? bothOf(whereInfinite(large), whereZero(small))
                 : nowhere;
    };
    return eitherOf(meet(x[0], x[1]), meet(x[1], x[0]));
  }
  if (instruction.is<op::Divide>()) {
    return eitherOf(bothOf(whereZero(x[0]), whereZero(x[1])),
                    bothOf(whereInfinite(x[0]), whereInfinite(x[1])));
  }
  if (instruction.is<op::Power>()) {
    return bothOf(whereOutside(x[0], {.low = 0}), greater(x[1], floorOf(x[1])));
  }
  if (instruction.is<op::Remainder>()) {
    return eitherOf(whereInfinite(x[0]), whereZero(x[1]));
  }
  if (const auto* function = instruction.as<op::Function>()) {
    return whereOutside(x[0], function->domain());
  }
  if (const auto* encode = instruction.as<op::Encode>()) {
    return encoded(x[0], of(instruction.operands[0]), *encode,
                   [](float value) { return std::isnan(value) ? 1.0F : 0.0F; });
  }
  // Where every score is minus infinity.
  if (const auto* softmax = instruction.as<op::Softmax>();
      softmax != nullptr && factsOf(x[0]).mayBeInfinite()) {
    return greater(builder_.scalar(-kLargest),
                   reduce(x[0], axesBetween(softmax->first, softmax->end), Reduction::Max));
  }
  return nowhere;
}

Value UndefinedPlaces::mappedBy(Instruction instruction, float mark,
                                std::optional<size_t> weights) const {
  std::vector<Value> places;
  for (const TermId operand : instruction.operands) {
    const bool isPosition = !isFloating(program_[operand].type) &&
                            instruction.is<op::LookUp, op::Scatter, op::Unpool>();
    places.push_back(isPosition ? values_[operand]
                                : of(operand) * mark + (places.size() == weights ? 1.0F : 0.0F));
  }
  if (auto* pad = std::get_if<op::Pad>(&instruction.operation)) {
    pad->value = 0;
  }
  return lowerOperation(instruction, places).front();
}

Value UndefinedPlaces::passedBy(const Instruction& instruction) const {
  const std::vector<TermId>& x = instruction.operands;
  const NaNFlow flow = flowThrough(instruction);
  if (flow == NaNFlow::Chosen) {
    return isTestedBranch(program_, instruction, 2) ? of(x[1])
                                                    : choose(values_[x[0]], of(x[1]), of(x[2]));
  }
  if (flow == NaNFlow::Lost || instruction.has(op::Moves)) {
    return spreadBy(instruction);
  }
  Value any = builder_.scalar(0);
  for (const TermId operand : x) {
    any = flow != NaNFlow::Ends && mayHave(operand) ? eitherOf(any, of(operand)) : any;
  }
  return any;
}

Value UndefinedPlaces::spreadBy(const Instruction& instruction) const {
  if (instruction.has(op::Moves) || instruction.is<op::LookUp>()) {
    return mappedBy(instruction, 1);
  }
  if (instruction.is<op::BatchNorm>()) {
    return of(instruction.operands.front());
  }
  if (const auto* softmax = instruction.as<op::Softmax>()) {
    return reduce(of(instruction.operands.front()), axesBetween(softmax->first, softmax->end),
                  Reduction::Max);
  }
  if (const auto* contract = instruction.as<op::Contract>();
      contract != nullptr && contract->isPadded) {
    throw Refusal("");
  }
  // One such term spoils a sum, whatever its weight, and a maximum.
  const auto reached = [&](std::optional<size_t> weights) {
    return logicalNot(whereZero(mappedBy(instruction, 1, weights)));
  };
  if (instruction.has(op::Weighs)) {
    const auto through = [&](size_t side) {
      return mayHave(instruction.operands[side]) ? reached(1 - side) : builder_.scalar(0);
    };
    return eitherOf(through(0), through(1));
  }
  const auto* map = instruction.as<op::Map>();
  const auto mayCancel = [](const auto& entry) {
    return entry.second.factsAfter(Facts::truth()).range.low < 0;
  };
  if (!instruction.has(op::Sums | op::Picks) || instruction.is<op::Further, op::Scatter>() ||
      (map != nullptr && std::ranges::any_of(map->matrices, mayCancel))) {
    throw Refusal("");
  }
  return reached(std::nullopt);
}

void UndefinedPlaces::follow(TermId id, std::span<const Value> operands) {
  const Instruction& own = program_[id];
  if (!wanted_[id].byTest || !isFloating(own.type)) {
    return;
  }
  const bool inside = std::ranges::any_of(
      own.operands, [&](TermId x) { return madeInside_[x] || lost_.contains(x); });
  // A stand-in is fed only for elements that keep to the carriers.
  const bool fed = missing_.carriers[id] &&
                   std::ranges::any_of(own.operands, [&](TermId x) { return places_.contains(x); });
  try {
    const Value made = madeBy(own, operands);
    if (const Value places = inside || fed ? eitherOf(made, passedBy(own)) : made;
        isAnywhere(places)) {
      places_[id] = broadcast(places, own.shape).with(Facts::truth());
      madeInside_[id] = inside || isAnywhere(made);
    }
  } catch (const Refusal&) {
    const auto earlier =
        std::ranges::find_if(own.operands, [&](TermId x) { return lost_.contains(x); });
    const TermId cause = earlier != own.operands.end() ? lost_.at(*earlier) : id;
    lost_[id] = cause;
  }
}

}  // namespace lamina
