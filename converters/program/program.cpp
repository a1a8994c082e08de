#include "converters/program/program.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <ostream>
#include <ranges>
#include "converters/program/evaluate.hpp"
#include "converters/program/refusal.hpp"
#include "converters/program/types.hpp"

namespace lamina {

namespace {

/// The axes that an operation works along, where its shapes may not show them.
std::string axesOf(const Op& operation) {
  return std::visit(
      [](const auto& own) {
        if constexpr (requires { own.axis; }) {
          return toString(Shape{own.axis});
        } else if constexpr (requires { own.axes; }) {
          return toString(own.axes);
        } else if constexpr (requires { own.permutation; }) {
          return toString(own.permutation);
        } else {
          return std::string();
        }
      },
      operation);
}

}  // namespace

TermId Program::append(Op operation, std::vector<TermId> operands, Shape shape, DataType type) {
  const uint32_t traits = signatureOf(operation).traits;
  instructions_.push_back({.operation = std::move(operation),
                           .operands = std::move(operands),
                           .shape = std::move(shape),
                           .type = type,
                           .traits = traits,
                           .source = sources_.size() - 1,
                           .approximate = approximate_ && (traits & op::Computes) != 0});
  return size() - 1;
}

TermId Program::idOf(const Term& term) {
  return term.isConstant()
             ? append(op::Constant{term.constant, term.type}, {}, term.shape, term.type)
             : term.id;
}

Term Program::add(Op operation, const std::vector<Term>& operands) {
  auto [shape, type] = typeOf(*this, operation, operands);
  if (elementCount(shape) > kMostElements) {
    throw Refusal(fmt::format("its result of {} has more than {} values, lamina's limit",
                              toString(shape), kMostElements),
                  "convert for a smaller size");
  }
  if (!operands.empty() && elementCount(shape) == 0) {
    return {this, Term::kConstant, shape, type, Tensor::ofFloats(shape, {})};
  }
  if (!operands.empty() && std::ranges::all_of(operands, &Term::isConstant)) {
    if (std::optional<Tensor> value =
            evaluate(operation, operands, shape, type == DataType::Float && !approximate_)) {
      return {this, Term::kConstant, std::move(shape), type, std::move(*value)};
    }
  }
  std::vector<TermId> ids(operands.size());
  std::ranges::transform(operands, ids.begin(), [&](const Term& own) { return idOf(own); });
  return term(append(std::move(operation), std::move(ids), std::move(shape), type));
}

Term Program::constant(const Tensor& value) {
  return {this, Term::kConstant, value.shape(), value.type(), value};
}

Term Program::scalar(float number) {
  Term result = constant(Tensor::ofFloats({}, {number}));
  if (number == std::floor(number) && std::abs(number) <= kLargestWhole) {
    result.type = DataType::Int64;
  }
  return result;
}

Term Program::list(std::vector<float> values) {
  const int64_t count = std::ssize(values);
  return constant(Tensor::ofFloats({count}, std::move(values)));
}

Term Program::term(TermId id) {
  const Instruction& own = instructions_[id];
  const auto* constant = own.as<op::Constant>();
  return constant != nullptr ? Term{this, Term::kConstant, own.shape, own.type, constant->value}
                             : Term{this, id, own.shape, own.type};
}

void Program::attributeTo(SourceNodes source, bool approximate) {
  sources_.push_back(std::move(source));
  approximate_ = approximate;
}

TermId Program::name(const Term& term, std::string tensor) {
  TermId id = idOf(term);
  if (!instructions_[id].tensor.empty() || instructions_[id].source + 1 != sources_.size()) {
    id = append(op::Reshape{term.shape}, {id}, term.shape, term.type);
  }
  instructions_[id].tensor = std::move(tensor);
  // The node may end in moves, which round nothing.
  TermId computed = id;
  while (instructions_[computed].has(op::Moves) &&
         (computed == id || instructions_[computed].tensor.empty())) {
    computed = instructions_[computed].operands.front();
  }
  instructions_[computed].isStored = true;
  return id;
}

void Program::replace(TermId id, const Term& by) {
  const TermId other = idOf(by);
  Instruction& own = instructions_[id];
  own.operation = op::Reshape{own.shape};
  own.operands = {other};
  own.traits = signatureOf(own.operation).traits;
  own.approximate = false;
}

std::vector<std::vector<TermId>> Program::readers() const {
  std::vector<std::vector<TermId>> all(instructions_.size());
  for (TermId id = 0; id < size(); ++id) {
    for (const TermId operand : instructions_[id].operands) {
      all[operand].push_back(id);
    }
  }
  return all;
}

std::vector<TermId> Program::tidy(bool keepsNamed) {
  std::vector<bool> live(instructions_.size());
  std::vector<TermId> pending = outputs;
  for (TermId id = 0; id < size(); ++id) {
    if (instructions_[id].is<op::Input>() || (keepsNamed && !instructions_[id].tensor.empty())) {
      pending.push_back(id);
    }
  }
  while (!pending.empty()) {
    const TermId id = pending.back();
    pending.pop_back();
    if (!live[id]) {
      live[id] = true;
      std::ranges::copy(instructions_[id].operands, std::back_inserter(pending));
    }
  }

  std::vector<TermId> places(instructions_.size(), kDropped);
  std::vector<Instruction> sorted;
  sorted.reserve(std::ranges::count(live, true));
  for (TermId root = 0; root < size(); ++root) {
    for (pending.assign(live[root] ? 1 : 0, root); !pending.empty();) {
      const TermId id = pending.back();
      const size_t before = pending.size();
      std::vector<TermId>& operands = instructions_[id].operands;
      std::ranges::copy_if(operands | std::views::reverse, std::back_inserter(pending),
                           [&](TermId operand) { return places[operand] == kDropped; });
      if (pending.size() > before) {
        continue;
      }
      pending.pop_back();
      if (places[id] == kDropped) {
        std::ranges::for_each(operands, [&](TermId& operand) { operand = places[operand]; });
        places[id] = static_cast<TermId>(sorted.size());
        sorted.push_back(std::move(instructions_[id]));
      }
    }
  }
  instructions_ = std::move(sorted);
  std::ranges::for_each(outputs, [&](TermId& output) { output = places[output]; });
  return places;
}

TermId behindReshapes(const Program& program, TermId id, const std::function<bool(TermId)>& stops) {
  while (program[id].is<op::Reshape>() && !(stops && stops(id))) {
    id = program[id].operands.front();
  }
  return id;
}

std::string faultOf(const Program& program) {
  Program copy = program;
  for (TermId id = 0; id < program.size(); ++id) {
    const Instruction& own = program[id];
    const auto fault = [&](std::string_view problem) {
      return fmt::format("%{} ({}): {}", id, signatureOf(own.operation).name, problem);
    };
    std::vector<Term> operands;
    for (const TermId operand : own.operands) {
      if (operand < 0 || operand >= id) {
        return fault("it reads what is not defined before it");
      }
      operands.push_back(copy.term(operand));
    }
    try {
      const auto [shape, type] = typeOf(program, own.operation, operands);
      if (shape != own.shape || type != own.type ||
          signatureOf(own.operation).traits != own.traits) {
        return fault(fmt::format("its operands make it {} {}", nameOf(type), toString(shape)));
      }
    } catch (const Error& error) {
      return fault(error.what());
    }
  }
  const auto exists = [&](TermId id) { return id >= 0 && id < program.size(); };
  return std::ranges::all_of(program.outputs, exists) ? "" : "an output is no instruction";
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  for (TermId id = 0; id < program.size(); ++id) {
    const Instruction& own = program[id];
    out << fmt::format("%{} {}{} = {}{}", id, nameOf(own.type), toString(own.shape),
                       own.approximate ? "~" : "", signatureOf(own.operation).name);
    out << axesOf(own.operation);
    for (const TermId operand : own.operands) {
      out << " %" << operand;
    }
    out << (own.tensor.empty() ? "" : fmt::format("  {:?}", own.tensor)) << '\n';
  }
  return out;
}

}  // namespace lamina
