#include "converters/translation/translate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <memory_resource>
#include "base/name_table.hpp"
#include "converters/operators/expansion.hpp"
#include "converters/operators/operator.hpp"
#include "converters/translation/learned.hpp"

namespace lamina {
namespace {

class Translator {
 public:
  Translator(const Graph& graph, Refusals& refusals, std::vector<std::string>& notes)
      : graph_(graph), refusals_(refusals), notes_(notes), learned_(graph) {
    // Few collisions, as each misses the cache in a long graph.
    terms_.reserve(4 * graph.nodeCount());
  }

  Program run() && {
    program_.attributeTo({});
    for (const ValueInfo& input : graph_.dataInputs()) {
      const Term term = program_.add(
          op::Input{staticShapeOf(graph_, input.name).value_or(Shape{0}), input.type.element});
      fromData_[input.name] = true;
      if (const TermId id = program_.name(term, input.name); term.size() > 0) {
        terms_[input.name] = id;
      }
    }
    for (const Node* node : graph_.nodes()) {
      visit(*node);
    }
    for (const ValueInfo& output : graph_.outputs()) {
      if (const TermId* id = lookUp(terms_, output.name)) {
        program_.outputs.push_back(*id);
      }
    }
    program_.tidy(/*keepsNamed=*/!refusals_.empty());
    return std::move(program_);
  }

 private:
  void visit(const Node& node) {
    const Operator& entry = operatorOf(node);
    // An unnamed node goes by the name that the graph gave it.
    std::vector<std::string> origins = node.origins;
    std::erase(origins, "");
    origins.resize(std::max<size_t>(origins.size(), 1), node.name);
    program_.attributeTo({&node, std::move(origins), learned_.of(node)},
                         (entry.traits & Approximates) != 0);

    // A node that lacks an input can be judged by its operator alone, unless that would have
    // become a constant, as a Shape does.
    const bool starved = std::ranges::any_of(node.inputs, [&](const std::string& name) {
      return !name.empty() && !terms_.contains(name) && graph_.initializer(name) == nullptr;
    });
    const bool neverConverts =
        entry.lower == nullptr && entry.expand == nullptr && entry.fold == nullptr;
    try {
      if (neverConverts || !starved) {
        applyRule(entry, node);
      } else {
        refusals_[&node];
      }
    } catch (const NotConstant& refusal) {
      refusals_[&node] =
          fromData_[refusal.tensor()] ? std::optional<Refusal>(refusal) : std::nullopt;
    } catch (const Refusal& refusal) {
      refusals_[&node] = refusal;
    } catch (const Error& error) {
      blameFor(&node, error);
    }
    if (std::ranges::any_of(node.inputs, [&](auto& name) { return fromData_[name]; })) {
      for (const std::string& name : node.outputs) {
        fromData_[name] = !name.empty();
      }
    }
    // A shape would have been a constant, so no data can stand in for it.
    if (refusals_.contains(&node) && !hasTrait(&node, MeasuresShape)) {
      std::ranges::for_each(node.outputs, [&](const std::string& output) { standIn(output); });
    }
  }

  void applyRule(const Operator& entry, const Node& node) {
    if (entry.lower == nullptr || markedRefusal(node)) {
      throw refusalOf(node);
    }
    requireRepresentable(node);
    Operands operands(graph_, node, terms_, program_);
    operands.define(0, entry.lower(operands));
    if (const auto unread = operands.unreadAttributes(); !unread.empty()) {
      throw Refusal(fmt::format("lamina does not know what its attribute '{}' means here",
                                fmt::join(unread, "', '")));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!operands.needs(i)) {
        continue;
      }
      const std::string& name = node.outputs[i];
      const std::optional<Term>& term = operands.defined()[i];
      if (!term) {
        throw Refusal(fmt::format("layers cannot give its output {} ('{}')", i, name));
      }
      if (const Shape inferred = operands.outputShape(i); term->shape != inferred) {
        throw Refusal(fmt::format("lamina's layers would give the shape {}, where ONNX gives {}",
                                  toString(term->shape), toString(inferred)));
      }
      terms_[name] = program_.name(cast(*term, graph_.typeOf(name)->element), name);
    }
    std::ranges::copy_if(operands.notes(), std::back_inserter(notes_),
                         [&](auto& note) { return std::ranges::count(notes_, note) == 0; });
  }

  /// Layers hold float32 maps that are neither empty nor endless.
  void requireRepresentable(const Node& node) const {
    const TensorType* type = node.outputs.empty() ? nullptr : graph_.typeOf(node.outputs.front());
    if (type == nullptr || !type->isStatic()) {
      return;
    }
    const Shape shape = type->shape.value_or(Shape{});
    if (elementCount(shape) > kMostElements) {
      throw Refusal(fmt::format("its result of {} has more than {} values, lamina's limit",
                                toString(shape), kMostElements),
                    "convert for a smaller size");
    }
    if (elementCount(shape) == 0 && !hasTrait(&node, Moves)) {
      throw Refusal(fmt::format("its result of {} is empty", toString(shape)),
                    "convert for a larger input");
    }
  }

  void standIn(const std::string& tensor) {
    terms_.erase(tensor);
    const std::optional<Shape> shape = staticShapeOf(graph_, tensor);
    if (!shape || elementCount(*shape) == 0 || elementCount(*shape) > kMostElements) {
      return;
    }
    if (const DataType type = graph_.typeOf(tensor)->element; isFloating(type) || isInteger(type)) {
      terms_[tensor] = program_.name(program_.add(op::Unknown{*shape, type}), tensor);
    }
  }

  const Graph& graph_;
  Refusals& refusals_;
  std::vector<std::string>& notes_;
  LearnedWeights learned_;
  Program program_;
  std::pmr::monotonic_buffer_resource sideBySide_;
  Terms terms_{&sideBySide_};
  /// Whether a tensor depends on an input of the model.
  NameTable<bool> fromData_;
};

}  // namespace

void blameFor(const Node* node, const Error& error) {
  throw node == nullptr ? error
                        : Error(fmt::format("node '{}' ({}) is invalid: {}", originOf(*node),
                                            node->op, error.what()));
}

Program translate(const Graph& graph, Refusals& refusals, std::vector<std::string>& notes) {
  return Translator(graph, refusals, notes).run();
}

}  // namespace lamina
