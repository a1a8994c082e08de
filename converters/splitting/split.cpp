#include "converters/splitting/split.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "converters/graph/queries.hpp"
#include "converters/lowering/inputs.hpp"
#include "converters/lowering/ways_out.hpp"
#include "converters/splitting/parts.hpp"
#include "converters/translation/widths.hpp"
#include "lamina/obstacle.hpp"

namespace lamina {
namespace {

bool takes(const Graph& graph, DataType type) {
  return std::ranges::any_of(graph.inputs(),
                             [=](auto& input) { return input.type.element == type; });
}

/// With --float32 the layers take over at the first learned work; without it they compute no
/// float64.
void excludeFloat64(const SurveyedModel& survey, bool narrows, Partition& partition) {
  NameSet afterLearning;
  for (const Node* node : survey.graph.nodes()) {
    const bool learned = survey.learnedWork.contains(node) ||
                         std::ranges::any_of(tensorsReadBy(*node), [&](auto& name) {
                           return afterLearning.contains(name);
                         });
    if (learned) {
      afterLearning.insert(node->outputs.begin(), node->outputs.end());
    }
    if (computesInFloat64(survey.graph, *node) &&
        !(narrows && (learned || survey.learnedWork.empty()))) {
      partition.exclude(*node);
    }
  }
}

/// Layers give only the texts that a model lists, and not those that it passes on.
bool excludeOutputsOfTexts(const SurveyedModel& survey, Partition& partition) {
  bool any = false;
  for (const ValueInfo& output : survey.graph.outputs()) {
    const Node* node = survey.graph.producer(output.name);
    const TensorType* type = survey.graph.typeOf(output.name);
    any = (node != nullptr && type != nullptr && type->element == DataType::String &&
           partition.exclude(*node)) ||
          any;
  }
  return any;
}

/// Whether any of their nodes was still in the layers.
bool excludeObstacles(const SurveyedModel& survey, const Refused& refused, Partition& partition) {
  NameSet named;
  for (const Obstacle& obstacle : refused.obstacles()) {
    named.insert(obstacle.node);
  }
  bool any = false;
  for (const Node* outer : survey.graph.nodes()) {
    forEachNested(*outer, [&](const Node& node) {
      any = (named.contains(originOf(node)) && partition.exclude(*outer)) || any;
    });
  }
  return any;
}

/// The last part takes tensors as ONNX has them, and what the first gives is no picture.
ConvertOptions optionsOfLayers(const SurveyedModel& survey, const Graph& middle, bool hasLast,
                               ConvertOptions options) {
  options.shapes.clear();
  options.outputs.clear();
  options.forManyModels = true;
  for (const ValueInfo& input : middle.inputs()) {
    if (survey.graph.input(input.name) == nullptr) {
      options.columns.push_back(input.name);
    }
  }
  if (hasLast) {
    if (options.outputLayer) {
      throw Error(
          "an output layer of your own cannot follow a part that stays in ONNX; end the model "
          "before that with --outputs");
    }
    options.head = Head::Exact;
    options.labels.clear();
  }
  return options;
}

std::string noteOn(const SurveyedModel& survey, const Partition& partition, Stage stage) {
  std::vector<const Node*> nodes = survey.graph.nodes();
  std::erase_if(nodes, [&](const Node* node) { return !partition.isIn(*node, stage); });
  const bool isFirst = stage == Stage::Before;
  return fmt::format("{} {} in ONNX, to run on the client {} the layers{}", nodes.size(),
                     nodes.size() == 1 ? "node stays" : "nodes stay", isFirst ? "before" : "after",
                     nodes.empty()
                         ? ""
                         : fmt::format(", {} {}", isFirst ? "up to" : "from",
                                       mention(*(isFirst ? nodes.back() : nodes.front()))));
}

[[noreturn]] void refuseShare(const Refused* first, double share, bool isWide) {
  std::vector<Obstacle> obstacles = first != nullptr ? first->obstacles() : std::vector<Obstacle>{};
  obstacles.push_back(
      {.cause = fmt::format("with --split, the server would do only {:.0f}% of its learned work",
                            100 * share),
       .wayOut =
           isWide
               ? "pass --float32 as well, if 7 digits are enough from its first learned weights on"
               : "run the whole model in ONNX Runtime"});
  throw Refused(std::move(obstacles),
                first != nullptr ? first->convertibleOutputs() : std::vector<std::string>{});
}

/// `first` is the refusal of the whole model, if it has been tried. Absent if no node needs an end.
std::optional<ConvertedGraph> split(Graph graph, const ConvertOptions& options,
                                    const Refused* first) {
  const SurveyedModel survey = surveyOf(std::move(graph), options);
  requireInputsFor(options, survey.graph);
  Partition partition(survey, options.float32);
  excludeFloat64(survey, options.float32, partition);
  if (first != nullptr && !excludeObstacles(survey, *first, partition) &&
      !needOfFloat64(survey.graph)) {
    excludeOutputsOfTexts(survey, partition);
  }
  // An obstacle may hide those behind it, and a cut may make new ones.
  while (true) {
    partition.close();
    const bool hasFirst = !partition.outputsOf(Stage::Before).empty();
    const bool hasLast = !partition.outputsOf(Stage::After).empty();
    if (!hasFirst && !hasLast) {
      return std::nullopt;
    }
    const bool isEmpty = partition.outputsOf(Stage::Layers).empty();
    if (isEmpty || partition.shareOfLayers() < 0.5) {
      refuseShare(first, isEmpty ? 0 : partition.shareOfLayers(),
                  !options.float32 && needOfFloat64(survey.graph));
    }
    try {
      const Graph middle = graphOfStage(survey, partition, Stage::Layers);
      const ConvertOptions own = optionsOfLayers(survey, middle, hasLast, options);
      ConvertedGraph converted = convertGraph(middle, own, BatchSearch::Off);
      converted.model.pipeline = pipelineOf(survey, partition, options);
      converted.model.pipeline->labels = hasLast ? options.labels : std::vector<std::string>{};
      std::vector<std::string> notes = survey.notes;
      for (const auto& [stage, exists] :
           {std::pair(Stage::Before, hasFirst), {Stage::After, hasLast}}) {
        if (exists) {
          notes.push_back(noteOn(survey, partition, stage));
        }
      }
      std::vector<std::string>& background = converted.notes.background;
      background.insert(background.begin(), notes.begin(), notes.end());
      return converted;
    } catch (const Refused& refused) {
      if (!excludeObstacles(survey, refused, partition) &&
          !excludeOutputsOfTexts(survey, partition)) {
        throw;
      }
    }
  }
}

bool splitWouldWork(const GraphSource& source, const ConvertOptions& options,
                    const Refused& refused) {
  const bool isOfNodes =
      std::ranges::any_of(refused.obstacles(), [](auto& own) { return !own.node.empty(); });
  try {
    Graph graph = source();
    return (isOfNodes || takes(graph, DataType::Double) || takes(graph, DataType::String)) &&
           split(std::move(graph), options, &refused);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

ConvertedGraph convertOrSplit(Graph graph, const GraphSource& source,
                              const ConvertOptions& options) {
  // The whole would convert, but lose the digits that a first part keeps.
  if (options.split && options.float32 && takes(graph, DataType::Double)) {
    if (std::optional<ConvertedGraph> parts = split(graph, options, nullptr)) {
      return std::move(*parts);
    }
  }
  try {
    return convertGraph(std::move(graph), source, options);
  } catch (const Refused& refused) {
    if (!options.split) {
      throw splitWouldWork(source, options, refused) ? withSplitAsWayOut(refused) : refused;
    }
    if (std::optional<ConvertedGraph> parts = split(source(), options, &refused)) {
      return std::move(*parts);
    }
    throw;
  }
}

}  // namespace lamina
