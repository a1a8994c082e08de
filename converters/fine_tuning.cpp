#include "converters/fine_tuning.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include "base/name_table.hpp"
#include "converters/analyses/sweep.hpp"
#include "converters/graph/queries.hpp"
#include "converters/operators/operator.hpp"

namespace lamina {
namespace {

using Layers = std::set<LayerId>;

/// Finds the trainable layers that hold a node's weights.
class Learners {
 public:
  Learners(const Graph& graph, const LayerModel& model) : graph_(graph) {
    for (LayerId id = 0; id < std::ssize(model.layers); ++id) {
      for (const std::string& node : model.layers[id].nodes) {
        if (model.layers[id].trainable) {
          byOrigin_[node].insert(id);
        }
      }
    }
  }

  bool empty() const { return byOrigin_.empty(); }

  Layers of(const Node& node) const {
    const auto isConstant = [&](const std::string& name) {
      return graph_.initializer(name) != nullptr;
    };
    const bool learns =
        hasTrait(&node, Learns | Recurs) &&
        (hasTrait(&node, LearnsLists) || std::ranges::any_of(node.inputs, isConstant));
    const Layers* layers = learns ? byOrigin_.find(originOf(node)) : nullptr;
    return layers != nullptr ? *layers : Layers{};
  }

 private:
  const Graph& graph_;
  NameTable<Layers> byOrigin_;
};

/// The tensors to which their own node lets no gradient through.
NameSet flatTensorsOf(const Program& program) {
  NameSet tensors;
  sweepForwards<bool>(program, [&](TermId id, const std::vector<bool>& earlier) {
    const Instruction& own = program[id];
    // The gradient reaches a learned table, though not the positions in it.
    const bool embeds = own.is<op::LookUp>() && program.sourceOf(own).learned == Learned::Own;
    const bool flat = !isFloatData(own) || (own.has(op::Jumps) && !own.has(op::Slopes)) ||
                      (!embeds && std::ranges::all_of(own.operands, [&](TermId x) {
                        return earlier[x] && program[x].source == own.source;
                      }));
    if (flat) {
      tensors.insert(own.tensor);
    }
    return flat;
  });
  return tensors;
}

void markCuts(const Graph& graph, const NameSet& flat, const Learners& learners,
              LayerModel& model) {
  // For each tensor, the nearest node that stops its gradient; empty if one gets through.
  NameMap<std::string> stops;
  std::map<LayerId, std::string> cuts;
  const auto merge = [](auto& map, const auto& key, const std::string& stop) {
    if (const auto [entry, isNew] = map.emplace(key, stop); stop.empty()) {
      entry->second.clear();
    }
  };
  for (const ValueInfo& output : graph.outputs()) {
    stops.emplace(output.name, "");
  }
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : nodes | std::views::reverse) {
    for (const std::string& output : node->outputs) {
      // All its readers have been seen, and a small table stays in the cache.
      const auto later = stops.extract(output);
      if (later.empty()) {
        continue;
      }
      const std::string stop = flat.contains(output) ? originOf(*node) : later.mapped();
      for (const std::string& input : node->inputs) {
        if (graph.initializer(input) == nullptr) {
          merge(stops, input, stop);
        }
      }
      for (const LayerId layer : learners.of(*node)) {
        merge(cuts, layer, stop);
      }
    }
  }
  for (auto& [layer, stop] : cuts) {
    model.layers[layer].cutOffBy = std::move(stop);
  }
}

/// Ties each node and tensor to layers that have the same trainable layers before or among them.
class Places {
 public:
  Places(const Learners& learners, const NameSet& fileTensors, LayerModel& model)
      : learners_(learners), fileTensors_(fileTensors), model_(model) {
    for (LayerId id = 0; id < std::ssize(model.layers); ++id) {
      if (const auto& held = model.layers[id].holds) {
        settle(held->tensor, Layers{id});
      }
    }
    for (const Binding& input : model.inputs) {
      settle(input.view.tensor, input.length ? Layers{} : Layers{input.layer});
    }
  }

  void visit(const Node& node) {
    const std::optional<Layers> before = layersBefore(node);
    for (const std::string& output : node.outputs) {
      const bool isNew = settle(output, before);
      const Layers layers = places_[output].value_or(Layers{});
      for (const LayerId id : layers) {
        Layer& layer = model_.layers[id];
        if (isNew && fileTensors_.contains(output)) {
          layer.precedes.push_back(output);
        }
        const bool shown =
            layers.size() == 1 && std::ranges::count(layer.nodes, originOf(node)) > 0;
        // A node that was expanded is placed by the parts that give the file's tensors.
        if (!shown && fileTensors_.contains(output)) {
          layer.precedes.push_back(originOf(node));
        }
      }
    }
  }

 private:
  /// False if the tensor has its place already.
  bool settle(const std::string& tensor, const std::optional<Layers>& layers) {
    const auto [place, isNew] = places_.findOrAdd(tensor);
    if (isNew) {
      place = layers;
    }
    return isNew;
  }

  /// Nothing if they are so many that the file would grow with the square of the model.
  std::optional<Layers> layersBefore(const Node& node) const {
    constexpr size_t kMost = 16;
    Layers layers = learners_.of(node);
    if (!layers.empty()) {
      return layers;
    }
    for (const std::string& input : node.inputs) {
      if (const std::optional<Layers>* earlier = places_.find(input)) {
        if (!*earlier) {
          return std::nullopt;
        }
        layers.insert((*earlier)->begin(), (*earlier)->end());
      }
    }
    return layers.size() > kMost ? std::nullopt : std::optional(layers);
  }

  const Learners& learners_;
  const NameSet& fileTensors_;
  LayerModel& model_;
  NameTable<std::optional<Layers>> places_;
};

}  // namespace

void markForTraining(const Graph& graph, const Program& program, const NameSet& fileTensors,
                     LayerModel& model) {
  const Learners learners(graph, model);
  if (learners.empty()) {
    return;
  }
  markCuts(graph, flatTensorsOf(program), learners, model);
  Places places(learners, fileTensors, model);
  for (const Node* node : graph.nodes()) {
    places.visit(*node);
  }
}

}  // namespace lamina
