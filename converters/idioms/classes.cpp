#include "converters/idioms/classes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "converters/graph/queries.hpp"
#include "converters/graph/splice.hpp"
#include "converters/onnx/constant.hpp"
#include "converters/operators/operator.hpp"
#include "lamina/error.hpp"
#include "layers/categories.hpp"

namespace lamina {
namespace {

using Labels = std::vector<Category>;

template <class T>
Labels categoriesOf(const std::vector<T>& list) {
  return {list.begin(), list.end()};
}

Labels labelsOf(const Node& node) {
  const auto texts = attributeOr(node, "classlabels_strings", std::vector<std::string>{});
  return texts.empty() ? categoriesOf(attributeOr(node, "classlabels_int64s",
                                                  attributeOr(node, "classlabels_ints", Shape{})))
                       : categoriesOf(texts);
}

bool is(const Node* node, std::string_view op) {
  return node != nullptr && !node->inputs.empty() && !node->outputs.empty() &&
         qualifiedOp(*node) == op;
}

bool keepsClasses(const Node* node) {
  return passesOn(node) || (hasTrait(node, Casts) && !node->inputs.empty()) ||
         is(node, "ai.onnx.ml:Normalizer");
}

std::string before(const Graph& graph, std::string tensor, bool (*isPassed)(const Node*)) {
  while (isPassed(graph.producer(tensor))) {
    tensor = graph.producer(tensor)->inputs.front();
  }
  return tensor;
}

/// Those of the classifier that gives the scores, or the list that their ArgMax picks from.
Labels classesScoredBy(const Graph& graph, const std::string& output) {
  const std::string scores = before(graph, output, keepsClasses);
  const Node* source = graph.producer(scores);
  if (source != nullptr && source->outputs.size() == 2 && source->outputs[1] == scores) {
    const bool byPair =
        source->attributes.contains("vectors_per_class") && !source->attributes.contains("prob_a");
    return byPair ? Labels{} : labelsOf(*source);
  }
  for (const Node* best : graph.readers(scores)) {
    if (!is(best, "ArgMax") || intOr(*best, "axis", 0) == 0) {
      continue;
    }
    for (const Node* pick : graph.readers(best->outputs.front())) {
      const auto list = is(pick, "ai.onnx.ml:ArrayFeatureExtractor")
                            ? constantInput(graph, *pick, 0)
                            : std::nullopt;
      if (list && list->type() == DataType::String) {
        return categoriesOf(stringsOf(*list));
      }
      if (list && isInteger(list->type())) {
        return categoriesOf(list->integers());
      }
    }
  }
  return {};
}

}  // namespace

OutputClasses unzipOutputs(Graph& graph) {
  OutputClasses classes;
  std::vector<const Node*> maps;
  for (const std::string& output : outputNames(graph)) {
    const Node* source = graph.producer(before(graph, output, passesOn));
    if (is(source, "ai.onnx.ml:ZipMap")) {
      maps.push_back(source);
      classes.named[output] = classes.zipped[output] = labelsOf(*source);
    } else if (Labels scored = classesScoredBy(graph, output); !scored.empty()) {
      classes.named[output] = std::move(scored);
    }
  }
  for (const Node* map : maps) {
    edit(graph, *map, [](Node& view) { view = passingOn(view, view.inputs.front()); });
  }
  return classes;
}

void nameClasses(const OutputClasses& classes, LayerModel& model) {
  std::vector<int64_t> earlierSizes;
  for (Binding& output : model.outputs) {
    const Shape& shape = output.view.shape;
    const int64_t size = model.layers[output.layer].shape.channels;
    // The user's own output layer has classes of its own.
    if (model.layers[output.layer].is<layer::UntrainedOutput>()) {
      continue;
    }
    if (const auto map = classes.zipped.find(output.view.tensor); map != classes.zipped.end()) {
      if (shape.empty() || shape.back() != std::ssize(map->second)) {
        throw Error(fmt::format("the ZipMap of '{}' has {} labels for scores of shape {}",
                                map->first, map->second.size(), toString(shape)));
      }
      output.categories = map->second;
    }
    const auto named = classes.named.find(output.view.tensor);
    // Labels belong to the first output of their number.
    if (model.labels.empty() && named != classes.named.end() && std::ssize(named->second) == size &&
        elementCount(shape) == size && std::ranges::count(earlierSizes, size) == 0) {
      for (const Category& label : named->second) {
        model.labels.push_back(spellingOf(label));
      }
    }
    earlierSizes.push_back(size);
  }
}

}  // namespace lamina
