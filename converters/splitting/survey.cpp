#include "converters/splitting/survey.hpp"

#include <algorithm>

#include "converters/folding/functions.hpp"
#include "converters/folding/simplify.hpp"
#include "converters/graph/cut.hpp"
#include "converters/graph/order.hpp"
#include "converters/graph/queries.hpp"
#include "converters/operators/operator.hpp"
#include "converters/runtime/observe.hpp"
#include "converters/runtime/runtime.hpp"
#include "converters/sizes/input_shapes.hpp"

namespace lamina {
namespace {

NameSet varyingTensorsOf(const Graph& graph) {
  NameSet varying;
  for (const ValueInfo& input : graph.inputs()) {
    varying.insert(input.name);
  }
  for (const Node* node : graph.nodes()) {
    const Operator& entry = operatorOf(*node);
    if ((entry.traits & NeverRun) != 0 ||
        (entry.isRandom != nullptr && entry.isRandom(graph, *node)) ||
        std::ranges::any_of(tensorsReadBy(*node),
                            [&](auto& name) { return varying.contains(name); })) {
      varying.insert(node->outputs.begin(), node->outputs.end());
    }
  }
  varying.erase("");
  return varying;
}

bool hasLearned(const Node& outer) {
  bool found = false;
  forEachNested(outer, [&](const Node& node) {
    found = found || operatorOf(node).multiplyAdds != nullptr || hasTrait(&node, HoldsTrees);
  });
  return found;
}

/// The graph after the conversion's own sweep.
Graph sweptCopyOf(Graph graph) {
  inferAndExpand(graph, OnFailure::KeepGoing);
  return graph;
}

void takeTypes(const Graph& swept, Graph& graph) {
  for (const Node* node : graph.nodes()) {
    for (const std::string& tensor : node->outputs) {
      if (const TensorType* type = tensor.empty() ? nullptr : swept.typeOf(tensor)) {
        graph.setType(tensor, *type);
      }
    }
  }
}

/// Else a last part would need a whole map from the server, only to measure it.
void takeConstants(const Graph& swept, Graph& graph) {
  const NameSet varying = varyingTensorsOf(graph);
  for (const Node* node : graph.nodes()) {
    const std::vector<std::string> outputs = node->outputs;
    if (!outputs.empty() && std::ranges::all_of(outputs, [&](const std::string& tensor) {
          return varying.contains(tensor) && swept.initializer(tensor) != nullptr;
        })) {
      graph.removeNode(std::string(node->name));
      for (const std::string& tensor : outputs) {
        graph.addInitializer(tensor, *swept.initializer(tensor));
      }
    }
  }
  dropUnneeded(graph);
}

/// The open tensors whose sizes an operator is known to take from its data, and those open ones
/// that follow. Samples may agree on such a size by chance, as when a detector fills its quota.
std::vector<ValueInfo> tensorsSizedByData(const Graph& graph) {
  std::vector<ValueInfo> sized;
  NameSet names;
  for (const Node* node : graph.nodes()) {
    const std::vector<std::string> read = tensorsReadBy(*node);
    const bool starts =
        !operatorOf(*node).name.empty() && std::ranges::all_of(read, [&](auto& name) {
          return staticShapeOf(graph, name).has_value();
        });
    const bool follows =
        std::ranges::any_of(read, [&](auto& name) { return names.contains(name); });
    for (const std::string& tensor : node->outputs) {
      const TensorType* type = graph.typeOf(tensor);
      const TensorType own = type != nullptr ? *type : TensorType{};
      if (!tensor.empty() && !own.isStatic() && (follows || (starts && bitsOf(own.element) > 0))) {
        names.insert(tensor);
        sized.push_back({tensor, own});
      }
    }
  }
  return sized;
}

/// Whether ONNX Runtime has given their types. Layers cannot start where it has not.
bool observe(Graph& graph, const std::vector<std::string>& tensors) try {
  const std::vector<TensorType> seen = observeTypes(graph, tensors);
  for (size_t i = 0; i < tensors.size(); ++i) {
    graph.setType(tensors[i], seen[i]);
  }
  return true;
} catch (const Error& error) {
  throwIfOutOfMemory(error);
  return false;
}

/// Where layers might start again behind an operator that lamina does not know.
void observeOpenTensors(Graph& graph, const NameSet& varying) {
  std::vector<std::string> learned;
  for (const Node* node : graph.nodes()) {
    if (hasLearned(*node)) {
      std::ranges::copy_if(node->outputs, std::back_inserter(learned),
                           [&](const std::string& tensor) { return varying.contains(tensor); });
    }
  }
  std::vector<std::string> open;
  for (const Node* node : nodesBehind(graph, learned)) {
    std::ranges::copy_if(node->outputs, std::back_inserter(open), [&](const std::string& tensor) {
      const TensorType* type = varying.contains(tensor) ? graph.typeOf(tensor) : nullptr;
      return varying.contains(tensor) && (type == nullptr || !type->isStatic());
    });
  }
  if (open.empty() || observe(graph, open)) {
    return;
  }
  // Another branch may reject what is made up, as an encoder does an unknown category.
  for (const std::string& tensor : open) {
    if (operatorOf(*graph.producer(tensor)).lower == nullptr) {
      observe(graph, {tensor});
    }
  }
}

/// What follows from observed types, which the sweep could not know.
void inferBehindObserved(Graph& graph) {
  Graph rest = graph;
  std::vector<ValueInfo> inputs = rest.inputs();
  for (const Node* node : rest.nodes()) {
    const auto isKnown = [&](const std::string& tensor) {
      return tensor.empty() ||
             (graph.typeOf(tensor) != nullptr && graph.typeOf(tensor)->isStatic());
    };
    if (std::ranges::all_of(node->outputs, isKnown) &&
        !std::ranges::all_of(tensorsReadBy(*node), isKnown)) {
      for (const std::string& tensor : node->outputs) {
        if (!tensor.empty()) {
          inputs.push_back({tensor, *graph.typeOf(tensor)});
        }
      }
      rest.removeNode(std::string(node->name));
    }
  }
  if (inputs.size() == rest.inputs().size()) {
    return;
  }
  rest.setInputs(std::move(inputs));
  const Graph swept = sweptCopyOf(std::move(rest));
  for (const Node* node : graph.nodes()) {
    for (const std::string& tensor : node->outputs) {
      if (!tensor.empty() && !staticShapeOf(graph, tensor) && swept.typeOf(tensor) != nullptr) {
        graph.setType(tensor, *swept.typeOf(tensor));
      }
    }
  }
}

/// Weights count at least once, also where a size is open.
double workOf(const Graph& graph, const Node& node) {
  int64_t weights = 1;
  if (hasTrait(&node, HoldsTrees)) {
    for (const auto& [name, attribute] : node.attributes) {
      const auto* list = node.attribute<std::vector<int64_t>>(name);
      weights = std::max(weights, list != nullptr ? std::ssize(*list) : 0);
    }
  }
  for (const std::string& tensor : tensorsReadBy(node)) {
    const Tensor* constant = graph.initializer(tensor);
    weights = std::max(weights, constant != nullptr ? constant->size() : 0);
  }
  const auto isFixed = [&](const std::string& name) {
    return name.empty() || staticShapeOf(graph, name);
  };
  const bool fixed =
      std::ranges::all_of(node.inputs, isFixed) && std::ranges::all_of(node.outputs, isFixed);
  return static_cast<double>(std::max(weights, fixed ? multiplyAdds(graph, node) : 0));
}

}  // namespace

bool SurveyedModel::varies(const Node& node) const {
  return std::ranges::any_of(node.outputs, [&](auto& tensor) { return varying.contains(tensor); });
}

SurveyedModel surveyOf(Graph graph, const ConvertOptions& options) {
  SurveyedModel survey{.graph = std::move(graph)};
  Graph& own = survey.graph;
  own.setInputs(own.dataInputs());
  inlineFunctions(own);
  const std::vector<ValueInfo> declared = own.outputs();
  chooseOutputs(own, options.outputs);
  sortNodes(own);
  dropUnneeded(own);
  fixInputShapes(own, options.shapes, survey.notes);

  Graph unzipped = own;
  survey.classes = unzipOutputs(unzipped);
  const Graph swept = sweptCopyOf(std::move(unzipped));
  takeTypes(swept, own);
  takeConstants(swept, own);
  survey.varying = varyingTensorsOf(own);
  const std::vector<ValueInfo> sizedByData = tensorsSizedByData(own);
  observeOpenTensors(own, survey.varying);
  inferBehindObserved(own);

  std::vector<ValueInfo> outputs = own.outputs();
  for (ValueInfo& output : outputs) {
    const auto found = std::ranges::find(declared, output.name, &ValueInfo::name);
    output = found != declared.end() ? *found : output;
  }
  own.setOutputs(std::move(outputs));
  for (const Node* node : own.nodes()) {
    if (survey.varies(*node) && hasLearned(*node)) {
      survey.learnedWork.emplace(node, workOf(own, *node));
    }
  }
  for (const ValueInfo& tensor : sizedByData) {
    own.setType(tensor.name, tensor.type);
  }
  return survey;
}

}  // namespace lamina
