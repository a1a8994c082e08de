#include "converters/lowering/lower.hpp"

#include <algorithm>
#include "converters/analyses/demands.hpp"
#include "converters/analyses/whole_ranges.hpp"
#include "converters/graph/queries.hpp"
#include "converters/lowering/heads.hpp"
#include "converters/lowering/inputs.hpp"
#include "converters/lowering/operations.hpp"
#include "converters/lowering/outputs.hpp"
#include "converters/lowering/pieces.hpp"
#include "converters/lowering/rounded_integers.hpp"
#include "converters/lowering/size_limits.hpp"
#include "converters/lowering/trainable_layers.hpp"
#include "converters/lowering/undefined.hpp"
#include "converters/lowering/ways_out.hpp"
#include "converters/recipes/functions/integers.hpp"
#include "converters/recipes/linear/arithmetic.hpp"
#include "converters/recipes/weight_limit.hpp"
#include "converters/translation/widths.hpp"

namespace lamina {
namespace {

int64_t constantsOf(const Graph& graph) {
  int64_t count = 0;
  for (const std::string& name : graph.initializerNames()) {
    count += graph.initializer(name)->size();
  }
  return count;
}

Layer::Products productsOf(const Program& program, const Instruction& instruction) {
  if (instruction.has(op::Moves) || instruction.is<op::Input>()) {
    return Layer::Products::AreSingle;
  }
  const bool sums = instruction.has(op::Picks | op::Sums | op::Weighs) || instruction.is<op::Add>();
  const bool averages =
      instruction.is<op::Reduce>(Reduction::Mean) || instruction.is<op::Pool>(op::Pool::Kind::Mean);
  return sums && !averages && weighsExactly(program, instruction) ? Layer::Products::AreExact
                                                                  : Layer::Products::MayRound;
}

class Driver {
 public:
  Driver(const Translated& source, const ConvertOptions& options)
      : source_(source),
        program_(source.program),
        options_(options),
        refusals_(source.refusals),
        // Twice the limit, as some of those layers may yet be shared or prove dead.
        builder_(profileOf(options), options.anySize ? kMostLayers : 2 * kMostLoadableLayers),
        weights_(constantsOf(source.graph)),
        values_(program_.size()),
        exact_(exactnessOf(program_)),
        demands_(demandsOf(program_, exact_)),
        ranges_(wholeRangesOf(program_)),
        undefined_(program_, values_, builder_),
        rounded_(program_, values_, ranges_.bounded),
        pieces_(program_) {}

  void run(LayerModel& model, Notes& notes) && {
    TermId id = 0;
    for (; id < program_.size() && program_[id].is<op::Input>(); ++id) {
      attempt(nullptr, [&] { model.inputs.push_back(admit(id)); });
    }
    if (id == 0) {
      throw Refused({{.cause = "its outputs depend on no input, and every layer needs a source",
                      .wayOut = "export the model with an input"}},
                    {});
    }
    requireInputsFor(options_, source_.graph);
    if (const auto wide = options_.float32 ? std::nullopt : needOfFloat64(source_.graph)) {
      obstacles_.push_back(*wide);
    }
    for (; id < program_.size(); ++id) {
      builder_.under(demands_[id], [&] { visit(id); });
    }
    builder_.holdTo({});
    builder_.setProducts(Layer::Products::AreSingle);
    if (obstacles_.empty() && refusals_.empty()) {
      attempt(nullptr, [&] {
        model.outputs = lowerOutputs(source_.graph, named_, source_.texts, options_, builder_);
      });
    }
    if (!obstacles_.empty() || !refusals_.empty()) {
      refuse();
    }
    model.labels = options_.labels;
    std::ranges::copy(builder_.notes(), std::back_inserter(notes.advice));
    trainable_.mark(builder_);
    model.layers = std::move(builder_).takeLayers();
    requireOutputForLabels(source_.graph, model, options_);
    std::ranges::move(notesOnHeldWeights(program_, model.layers),
                      std::back_inserter(notes.training));
  }

 private:
  /// Whether the step was done; if not, it has been recorded as an obstacle of that node, if any.
  template <class Step>
  bool attempt(const Node* node, Step step) {
    try {
      step();
      return true;
    } catch (const LayerBuilder::OverBudget&) {
      throw Unfinished(std::move(builder_).takeLayers());
    } catch (const Refusal& refusal) {
      if (node != nullptr) {
        refusals_.emplace(node, refusal);
      } else {
        obstacles_.push_back({.cause = refusal.what(), .wayOut = refusal.wayOut()});
      }
      return false;
    } catch (const Error& error) {
      blameFor(node, error);
    }
  }

  Binding admit(TermId id) {
    const Instruction& input = program_[id];
    builder_.setProducts(productsOf(program_, input));
    auto [binding, value] = lowerInput(source_.graph, program_, id, readers_, options_, builder_);
    value.facts = Facts::ofInput();
    if (const auto own = ranges_.byInput.find(id); own != ranges_.byInput.end()) {
      binding.range = own->second;
      value.facts = Facts::within(
          {static_cast<double>(std::ranges::min(own->second, {}, &WholeRange::low).low),
           static_cast<double>(std::ranges::max(own->second, {}, &WholeRange::high).high)},
          true);
    }
    if (const auto own = source_.texts.find(input.tensor); own != source_.texts.end()) {
      binding.categories = own->second;
      if (takesOnlyListed(id)) {
        binding.range = {{0, std::ssize(own->second) - 1}};
      }
      value.facts = Facts::within({-1, static_cast<double>(own->second.size()) - 1}, true);
    }
    named_[input.tensor] = values_[id] = asType(undefined_.admit(id, binding, value), input.type);
    return std::move(binding);
  }

  /// Whether a text that the input's list lacks is an error to what reads it.
  bool takesOnlyListed(TermId id) const {
    return std::ranges::any_of(readers_[id], [&](TermId reader) {
      const auto* index = program_[reader].as<op::Index>();
      return index != nullptr ? !index->domain.contains(-1)
                              : program_[reader].is<op::Reshape>() && takesOnlyListed(reader);
    });
  }

  void visit(TermId id) {
    const Instruction& own = program_[id];
    const SourceNodes& source = program_.sourceOf(own);
    if (const auto* constant = own.as<op::Constant>()) {
      values_[id] = builder_.constant(constant->value);
      values_[id].type = own.type;
    } else {
      if (&source != std::exchange(attributed_, &source)) {
        builder_.attributeTo(source.nodes.front(), source.nodes);
      }
      if (refusals_.contains(source.node) || !attempt(source.node, [&] { compute(id); })) {
        standIn(id);
      }
    }
    if (!own.tensor.empty()) {
      named_[own.tensor] = values_[id];
    }
  }

  void compute(TermId id) {
    const Instruction& own = program_[id];
    if (const auto scaled = absorbImageScaler(source_.graph, own.tensor, options_, named_)) {
      values_[id] = *scaled;
      return;
    }
    if (const auto cause = ranges_.obstacles.find(id); cause != ranges_.obstacles.end()) {
      throw Refusal(cause->second);
    }
    std::vector<Value> operands(own.operands.size());
    std::ranges::transform(own.operands, operands.begin(), [&](TermId x) { return values_[x]; });
    const LayerId firstNew = builder_.size();
    builder_.holdTo(exact_[id]);
    builder_.setProducts(productsOf(program_, own));
    Value result = resultOf(id, operands);
    builder_.holdTo({});
    result = undefined_.atNaN(own, std::move(result));
    if (!options_.float32) {
      rounded_.follow(id, result);
    }
    const Value& value = values_[id] = asType(std::move(result), own.type);
    // A move rounds nothing, so the one step after it may be folded into it.
    if (exact_[id].ofResult && own.isStored && !own.has(op::Moves)) {
      unfused(value);
    }
    if (!own.tensor.empty() && !value.isConstant() && own.type != DataType::String &&
        !builder_[value.layer].holds) {
      builder_[value.layer].holds = value.layout.describe(own.tensor, value.shape);
    }
    trainable_.collect(program_.sourceOf(own), builder_, firstNew);
    const LayerId firstForNaN = builder_.size();
    undefined_.follow(id, operands);
    trainable_.collect({}, builder_, firstForNaN);
    weights_.charge(builder_);
  }

  Value resultOf(TermId id, const std::vector<Value>& operands) {
    const Instruction& own = program_[id];
    if (const auto* further = own.as<op::Further>()) {
      return further_.at(own.operands.front())[further->index];
    }
    if (std::optional<Value> piece = pieces_.of(own, operands.front())) {
      return std::move(*piece);
    }
    std::vector<Value> results = lowerOperation(
        own, operands, own.has(op::TestsNaN) ? undefined_.of(own.operands.front()) : Value{});
    return results.size() == 1 ? std::move(results.front())
                               : (further_[id] = std::move(results)).front();
  }

  /// A placeholder lets the readers of a refused result be judged on their own.
  void standIn(TermId id) {
    const Instruction& own = program_[id];
    // An affine map has weights for each channel, so a large tensor must not be all channels.
    constexpr int64_t kMostChannels = 1 << 16;
    const int64_t width = own.size() > kMostChannels ? own.shape.back() : 1;
    if (builder_.size() >= kMostLayers) {
      refuse();
    }
    const LayerId layer = builder_.input({own.size() / width, 1, width});
    values_[id] = asType(builder_.value(layer, own.shape).with(Facts::truth()), own.type);
  }

  [[noreturn]] void refuse() {
    throw refusalWithWaysOut(source_.graph, source_.fileTensors, std::move(obstacles_), refusals_,
                             [&](const std::string& tensor) { return cutAt(tensor); });
  }

  Cut cutAt(const std::string& tensor) {
    const auto found = named_.find(tensor);
    if (found == named_.end() || found->second.type == DataType::String ||
        rounded_.contains(tensor)) {
      return Cut::Impossible;
    }
    const Value& value = found->second;
    return value.isConstant() || builder_[value.layer].is<layer::Input>() ? Cut::Pointless
                                                                          : Cut::Possible;
  }

  const Translated& source_;
  const Program& program_;
  const ConvertOptions& options_;
  Refusals refusals_;
  /// Those of no node.
  std::vector<Obstacle> obstacles_;
  LayerBuilder builder_;
  WeightLimit weights_;
  std::vector<std::vector<TermId>> readers_ = program_.readers();
  std::vector<Value> values_;
  Values named_;
  std::unordered_map<TermId, std::vector<Value>> further_;
  const SourceNodes* attributed_ = nullptr;
  std::vector<Exactness> exact_;
  std::vector<Demand> demands_;
  WholeRanges ranges_;
  UndefinedPlaces undefined_;
  RoundedIntegers rounded_;
  Pieces pieces_;
  TrainableLayers trainable_;
};

}  // namespace

void lower(const Translated& source, const ConvertOptions& options, LayerModel& model,
           Notes& notes) {
  Driver(source, options).run(model, notes);
}

}  // namespace lamina
