#include "converters/sequences/steps.hpp"

#include <algorithm>

#include "converters/program/tracer.hpp"

namespace lamina::sequence {
namespace {

/// Elements that follow one another in the result of an instruction that is no move.
struct Run {
  TermId source = 0;
  int64_t offset = 0;
};

std::optional<Run> runOf(const Program& program, TermId id) {
  Shape places = axesBetween(0, program[id].size());
  while (program[id].has(op::Moves)) {
    const Tracer tracer(program, program[id]);
    const size_t operand = tracer.sourceOf(places.front()).value_or(Element{}).operand;
    for (int64_t& place : places) {
      const std::optional<Element> source = tracer.sourceOf(place);
      if (!source || source->operand != operand) {
        return std::nullopt;
      }
      place = source->index;
    }
    id = program[id].operands[operand];
  }
  return places == axesBetween(places.front(), places.front() + std::ssize(places))
             ? std::optional(Run{id, places.front()})
             : std::nullopt;
}

/// One row of a product with constant weights.
struct Product {
  TermId id = 0;
  TermId data = 0;
  int64_t row = 0;
  Weights weights;
};

/// A vector as a bias and such products.
class Terms {
 public:
  Terms(const Program& program, int64_t size) : bias(size), program_(program) {}

  /// Whether that row of the tensor is such a sum.
  bool add(TermId id, int64_t row) {
    constexpr int kMostParts = 12;
    const Instruction& own = program_[id = behindReshapes(program_, id)];
    const int64_t size = std::ssize(bias);
    if (++parts_ > kMostParts || own.size() % size != 0) {
      return false;
    }
    if (const auto* constant = own.as<op::Constant>(); constant != nullptr && own.size() == size) {
      std::ranges::transform(bias, constant->value.doubles(), bias.begin(), std::plus{});
      return true;
    }
    if (own.has(op::Moves)) {
      const std::optional<Run> run = own.size() == size ? runOf(program_, id) : std::nullopt;
      return run && run->offset % size == 0 && add(run->source, run->offset / size);
    }
    if (own.shape.empty() || own.shape.back() != size) {
      return false;
    }
    if (own.is<op::Add>()) {
      return std::ranges::all_of(own.operands, [&](TermId term) {
        const Instruction& part = program_[term];
        return part.is<op::Constant>()
                   ? !part.shape.empty() && part.shape.back() == size && add(term, 0)
                   : part.size() == own.size() && add(term, row);
      });
    }
    const auto* contract = own.as<op::Contract>();
    const auto* weights =
        contract != nullptr ? program_.operandOf(own, 1).as<op::Constant>() : nullptr;
    if (weights == nullptr || contract->transposesLeft || weights->value.shape().size() != 2) {
      return false;
    }
    products.push_back({id, own.operands.front(), row, {*weights, contract->transposesRight}});
    return true;
  }

  std::vector<double> bias;
  std::vector<Product> products;

 private:
  const Program& program_;
  int parts_ = 0;
};

class StepFinder {
 public:
  explicit StepFinder(const Program& program) : program_(program) {}

  std::map<TermId, Step> run() && {
    for (TermId id = 0; id < program_.size(); ++id) {
      if (std::optional<Step> step =
              program_[id].is<op::Function>() ? plainStep(id) : lstmStep(id)) {
        steps_.emplace(id, std::move(*step));
      }
    }
    return std::move(steps_);
  }

 private:
  using Kind = op::Function::Kind;
  using Pair = std::pair<TermId, TermId>;

  /// Both orders of the two operands, if the instruction is such an operation and broadcasts
  /// nothing.
  template <class T>
  std::vector<Pair> ordersOf(TermId id) const {
    const Instruction& own = program_[id];
    const auto isWhole = [&](TermId operand) { return program_[operand].size() == own.size(); };
    if (!own.is<T>() || own.operands.size() != 2 || !std::ranges::all_of(own.operands, isWhole)) {
      return {};
    }
    const TermId a = behindReshapes(program_, own.operands[0]);
    const TermId b = behindReshapes(program_, own.operands[1]);
    return {{a, b}, {b, a}};
  }

  /// Of sigmoid(gate) * other: the operand of the sigmoid, and the other.
  std::optional<Pair> gated(TermId id) const {
    for (const auto& [gate, other] : ordersOf<op::Multiply>(id)) {
      if (program_[gate].is<op::Function>(Kind::Sigmoid)) {
        return Pair{program_[gate].operands.front(), other};
      }
    }
    return std::nullopt;
  }

  std::optional<TermId> operandOfTanh(const std::optional<Pair>& product) const {
    return product && program_[product->second].is<op::Function>(Kind::Tanh)
               ? std::optional(program_[product->second].operands.front())
               : std::nullopt;
  }

  bool isZero(TermId id) const {
    const auto* constant = program_[id].as<op::Constant>();
    return constant != nullptr &&
           std::ranges::count(constant->value.floats(), 0.0F) == program_[id].size();
  }

  std::optional<Step> plainStep(TermId id) const {
    std::optional<Step> step = program_[id].operands.size() == 1
                                   ? stepFrom(program_[id].operands.front(), program_[id].size())
                                   : std::nullopt;
    if (step) {
      step->form.activation = *program_[id].as<op::Function>();
      step->form.gates = {0};
    }
    return step;
  }

  // h = sigmoid(o) * tanh(c), where c = sigmoid(f) * before + sigmoid(i) * tanh(g)
  std::optional<Step> lstmStep(TermId id) const {
    const std::optional<Pair> output = gated(id);
    const std::optional<TermId> operand = operandOfTanh(output);
    if (!output || !operand) {
      return std::nullopt;
    }
    const TermId cell = behindReshapes(program_, *operand);
    for (const auto& [first, second] : ordersOf<op::Add>(cell)) {
      const std::optional<Pair> kept = gated(first);
      const std::optional<Pair> taken = gated(second);
      const std::optional<TermId> fresh = operandOfTanh(taken);
      if (!kept || !taken || !fresh) {
        continue;
      }
      std::optional<Step> step = stepFromGates({taken->first, output->first, kept->first, *fresh});
      if (step && (step->previous ? steps_.at(*step->previous).cellState == kept->second
                                  : isZero(kept->second))) {
        step->cellState = cell;
        return step;
      }
    }
    return std::nullopt;
  }

  std::optional<Step> stepFromGates(const std::vector<TermId>& gates) const {
    std::optional<TermId> sum;
    Shape offsets;
    for (const TermId gate : gates) {
      const std::optional<Run> run = runOf(program_, gate);
      if (!run || sum.value_or(run->source) != run->source) {
        return std::nullopt;
      }
      sum = run->source;
      offsets.push_back(run->offset);
    }
    std::optional<Step> step = stepFrom(sum.value_or(0), program_[gates.front()].size());
    if (step) {
      step->form.gates = std::move(offsets);
    }
    return step;
  }

  /// From the sum of a token's product, a bias, and but for the first step that of a hidden state.
  std::optional<Step> stepFrom(TermId sum, int64_t hidden) const {
    Terms terms(program_, program_[sum].size());
    if (!terms.add(sum, 0) || terms.products.empty() || terms.products.size() > 2) {
      return std::nullopt;
    }
    Step step{.form = {.bias = {terms.bias.begin(), terms.bias.end()}}};
    for (const Product& product : terms.products) {
      step.products.push_back(product.id);
    }
    if (terms.products.size() == 2) {
      const auto state = std::ranges::find_if(terms.products, [&](const Product& own) {
        return steps_.contains(behindReshapes(program_, own.data)) &&
               program_[own.data].size() == hidden && program_[own.data].shape.back() == hidden;
      });
      if (state == terms.products.end()) {
        return std::nullopt;
      }
      step.previous = behindReshapes(program_, state->data);
      step.ofState = state->weights;
      terms.products.erase(state);
    }
    const Product& input = terms.products.front();
    const int64_t size = program_[input.data].shape.back();
    const std::optional<Run> run = program_[input.data].size() == size
                                       ? runOf(program_, input.data)
                                       : Run{input.data, input.row * size};
    if (!run || run->offset % size != 0 || program_[run->source].size() % size != 0) {
      return std::nullopt;
    }
    step.form.sequence = run->source;
    step.form.ofInput = input.weights;
    step.token = run->offset / size;
    return step;
  }

  const Program& program_;
  std::map<TermId, Step> steps_;
};

}  // namespace

std::map<TermId, Step> stepsOf(const Program& program) { return StepFinder(program).run(); }

}  // namespace lamina::sequence
