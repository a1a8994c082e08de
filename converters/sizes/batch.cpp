#include "converters/sizes/batch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "converters/folding/simplify.hpp"
#include "converters/graph/cut.hpp"
#include "converters/graph/queries.hpp"
#include "converters/operators/batch_rules.hpp"
#include "converters/operators/operator.hpp"
#include "converters/sizes/shape_advice.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

using BatchAxes = NameMap<int64_t>;

// Empty unless it is static.
Shape shapeOf(const Graph& graph, const std::string& tensor) {
  return staticShapeOf(graph, tensor).value_or(Shape{});
}

// None if an output interleaves the samples, which an axis alone does not describe.
BatchAxes axesAtEnds(const Graph& single, const BatchTrace& trace) {
  BatchAxes axes;
  for (const auto& [tensor, place] : trace.places) {
    if (single.input(tensor) == nullptr && !single.isOutput(tensor)) {
      continue;
    }
    const Shape shape = shapeOf(single, tensor);
    if (place.axis >= std::ssize(shape) || shape[place.axis] != place.inner) {
      return {};
    }
    axes[tensor] = place.axis;
  }
  return axes;
}

bool isStatic(const Graph& graph, const Node& node) {
  const auto known = [&](const std::string& tensor) {
    return tensor.empty() || staticShapeOf(graph, tensor);
  };
  return std::ranges::all_of(node.inputs, known) && std::ranges::all_of(node.outputs, known);
}

std::optional<BatchStep> followBatch(const Graph& graph, const Node& node,
                                     const BatchTrace& trace) {
  const auto holdsBatch = [&](const std::string& tensor) { return trace.places.contains(tensor); };
  return std::ranges::any_of(node.inputs, holdsBatch)
             ? BatchSite(graph, node, trace).follow(operatorOf(node).batch)
             : std::nullopt;
}

void apply(Graph& graph, Node node, const BatchStep& step) {
  if (!step.becomes.empty()) {
    node.op = step.becomes;
    node.attributes.clear();
    node.inputs.resize(2);
  }
  for (const auto& [index, value] : step.constants) {
    node.inputs[index] = graph.freshTensorName(node.inputs[index]);
    graph.addInitializer(node.inputs[index], value);
  }
  const std::string name = node.name;
  graph.replaceNode(name, std::move(node));
}

// Follows the batch through `graph`, and edits its copy `single` for a batch of one. Gives the
// reason if the batch is none.
std::optional<std::string> follow(const Graph& graph, BatchTrace& trace, Graph& single) {
  for (const ValueInfo& input : graph.inputs()) {
    const Shape shape = shapeOf(graph, input.name);
    if (shape.empty() || shape.front() != trace.batch) {
      return fmt::format("input '{}' does not begin with it", input.name);
    }
    trace.places[input.name] = {};
  }
  for (const Node* node : graph.nodes()) {
    const auto step = isStatic(graph, *node) ? followBatch(graph, *node, trace) : std::nullopt;
    if (!step) {
      return fmt::format("{} may work across it", mention(*node));
    }
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      if (!node->outputs[i].empty()) {
        trace.places[node->outputs[i]] = step->places[i];
      }
    }
    if (!step->constants.empty()) {
      apply(single, *node, *step);
    }
  }
  for (const ValueInfo& output : graph.outputs()) {
    const Shape shape = shapeOf(graph, output.name);
    const auto found = trace.places.find(output.name);
    if (found == trace.places.end() ||
        elementCount(std::span(shape).first(found->second.axis + 1)) !=
            trace.batch * found->second.inner) {
      return fmt::format("output '{}' does not begin with it", output.name);
    }
  }
  return std::nullopt;
}

// Sweeps `single` with a batch of one, and tells whether it gives one sample of each output.
bool sweepSingle(Graph& single, const Graph& graph, const BatchTrace& trace) {
  std::vector<ValueInfo> inputs = single.inputs();
  for (ValueInfo& input : inputs) {
    Shape shape = shapeOf(single, input.name);
    if (!shape.empty() && shape.front() == trace.batch) {
      input.type.shape = sampleShape(shape, {}, trace.batch);
      single.setType(input.name, input.type);
    }
  }
  single.setInputs(std::move(inputs));
  if (!inferAndExpand(single, OnFailure::KeepGoing).empty()) {
    return false;
  }
  dropUnneeded(single);
  return std::ranges::all_of(graph.outputs(), [&](const ValueInfo& output) {
    return shapeOf(single, output.name) ==
           sampleShape(shapeOf(graph, output.name), trace.places.at(output.name), trace.batch);
  });
}

void resizeInputs(Graph& graph, const OpenAxes& open, int64_t size) {
  for (const auto& [name, axis] : open.byInput) {
    ValueInfo input = *graph.input(name);
    Shape shape = shapeOf(graph, name);
    shape[axis] = size;
    input.type.shape = shape;
    graph.setType(name, input.type);
    graph.replaceInput(name, input);
  }
}

// Whether the node computes with a number that follows the size of the batch, as a count does.
bool countsSamples(const Graph& several, const Node& node, const BatchStep& step,
                   const Graph& single) {
  constexpr int64_t kLargestCount = 4096;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor* own = several.initializer(node.inputs[i]);
    const Tensor* other = single.initializer(node.inputs[i]);
    const auto part = std::ranges::find(step.constants, i, &std::pair<size_t, Tensor>::first);
    own = part != step.constants.end() ? &part->second : own;
    if (own != nullptr && other != nullptr && isFloating(own->type()) &&
        own->source() != other->source() && own->size() <= kLargestCount &&
        own->bytes() != other->bytes()) {
      return true;
    }
  }
  return false;
}

// Why the open axes of `several`, which hold two samples, are no batch; `single` has one.
std::optional<std::string> whyNoBatch(Graph several, const Graph& single, const OpenAxes& open,
                                      BatchTrace& trace) {
  trace = {.batch = 2};
  resizeInputs(several, open, trace.batch);
  if (const auto failures = inferAndExpand(several, OnFailure::KeepGoing); !failures.empty()) {
    return fmt::format("with a size of 2, {}", failures.front().message);
  }
  dropUnneeded(several);
  for (const auto& [name, axis] : open.byInput) {
    trace.places[name] = {.axis = axis};
  }
  const auto holdsBatch = [&](const std::string& tensor) { return trace.places.contains(tensor); };
  for (const Node* node : several.nodes()) {
    if (operatorOf(*node).lower == nullptr || !isStatic(several, *node)) {
      break;  // the model will be refused, whatever its sizes
    }
    if (std::ranges::none_of(node->inputs, holdsBatch)) {
      continue;
    }
    const std::optional<BatchStep> step = followBatch(several, *node, trace);
    if (!step || countsSamples(several, *node, *step, single)) {
      return fmt::format("{} may work across it", mention(*node));
    }
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      trace.places[node->outputs[i]] = step->places[i];
    }
    trace.places.erase("");
  }
  return std::nullopt;
}

// Adds an axis of size 1 of each other input: the first, or a later one. The states of a recurrence
// may leave their batch open under names of their own, while that of its data is given.
OpenAxes withGivenBatches(OpenAxes open, size_t choice) {
  for (const ValueInfo& input : open.inputs) {
    const Shape shape = input.type.shape.value_or(Shape{});
    std::vector<int64_t> axes;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      axes.insert(axes.end(), shape[axis] == 1 ? 1 : 0, axis);
    }
    if (!axes.empty()) {
      open.byInput.emplace(input.name, axes[std::min(choice, axes.size() - 1)]);
    }
  }
  return open;
}

BatchAxes sweepWithOpenBatch(Graph& graph, const GraphSource& unswept, const OpenAxes& open) {
  Graph several = graph;
  try {
    inferAndExpand(graph);
  } catch (const Error& error) {
    throw Error(fmt::format("{}; if the model's open size is no batch, {}", error.what(),
                            shapeAdvice(unswept(), open.inputs)));
  }
  dropUnneeded(graph);
  BatchTrace trace;
  const std::optional<std::string> reason = whyNoBatch(std::move(several), graph, open, trace);
  if (!reason) {
    return axesAtEnds(graph, trace);
  }
  std::map<std::string, int64_t> tried = open.byInput;
  for (const size_t choice : {0, 1}) {
    const OpenAxes wider = withGivenBatches(open, choice);
    if (std::exchange(tried, wider.byInput) != wider.byInput &&
        !whyNoBatch(unswept(), graph, wider, trace)) {
      return axesAtEnds(graph, trace);
    }
  }
  throw Error(
      fmt::format("the model leaves a size open that lamina cannot take for a batch, as {}; "
                  "layers have fixed sizes, so {}",
                  *reason, shapeAdvice(unswept(), open.inputs)));
}

// For a model whose open first axes the user has set to 1: they need not be a batch.
BatchAxes firstAxesIfBatch(Graph several, const Graph& single) {
  OpenAxes open;
  for (const ValueInfo& input : several.inputs()) {
    const Shape shape = shapeOf(several, input.name);
    if (shape.empty() || shape.front() != 1) {
      return {};
    }
    open.byInput[input.name] = 0;
  }
  BatchTrace trace;
  return whyNoBatch(std::move(several), single, open, trace) ? BatchAxes{}
                                                             : axesAtEnds(single, trace);
}

int64_t firstAxisOf(const Graph& graph) {
  const Shape shape =
      graph.inputs().empty() ? Shape{} : shapeOf(graph, graph.inputs().front().name);
  return shape.empty() ? 1 : shape.front();
}

// `open` is the graph before the sweep, if the file leaves the batch open. Then the file itself
// says what a batch of one gives.
BatchAxes normaliseBatch(Graph& graph, std::optional<Graph> open, Notes& notes) {
  BatchTrace trace{.batch = firstAxisOf(graph)};
  if (trace.batch <= 1) {
    return open ? firstAxesIfBatch(std::move(*open), graph) : BatchAxes{};
  }
  Graph single = graph;
  std::optional<std::string> obstacle = follow(graph, trace, single);
  if (open) {
    single = std::move(*open);
  }
  if (!obstacle && !sweepSingle(single, graph, trace)) {
    obstacle = "the model does not run with a batch of 1";
  }
  if (obstacle) {
    notes.advice.push_back(
        fmt::format("feed the whole input as one sample: its first axis of {} is no batch, as {}",
                    trace.batch, *obstacle));
    return {};
  }
  graph = std::move(single);
  notes.background.push_back(
      fmt::format("the batch of {} is set to 1, as no operator works across it", trace.batch));
  return axesAtEnds(graph, trace);
}

bool leavesFirstAxisOpen(const ValueInfo& input) {
  return !input.type.shape || (!input.type.shape->empty() && input.type.shape->front() < 0);
}

}  // namespace

BatchAxes inferForOneSample(Graph& graph, const GraphSource& source, const InputShapes& shapes,
                            Notes& notes) {
  const bool batchIsOpen = std::ranges::all_of(graph.inputs(), leavesFirstAxisOpen);
  BatchAxes found;
  if (const OpenAxes axes = fixInputShapes(graph, shapes, notes.background);
      !axes.byInput.empty()) {
    const auto unswept = [&] {
      Graph again = source();
      std::vector<std::string> repeated;
      fixInputShapes(again, shapes, repeated);
      return again;
    };
    found = sweepWithOpenBatch(graph, unswept, axes);
  } else {
    auto open = batchIsOpen ? std::optional(graph) : std::nullopt;
    inferAndExpand(graph);
    dropUnneeded(graph);
    found = normaliseBatch(graph, std::move(open), notes);
  }
  checkBatchesGiven(graph, shapes);
  return found;
}

}  // namespace lamina
