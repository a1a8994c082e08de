#include "converters/lowering/trainable_layers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/name_table.hpp"
#include "base/names.hpp"

namespace lamina {
namespace {

/// As in "'a', 'b', 'c' and 2 more".
std::string someOf(const std::vector<std::string>& names) {
  constexpr size_t kShown = 3;
  NameSet seen;
  std::vector<std::string> shown;
  for (const std::string& name : names) {
    if (seen.insert(name).second && shown.size() < kShown) {
      shown.push_back(name);
    }
  }
  const std::string list = fmt::format("'{}'", fmt::join(shown, "', '"));
  return seen.size() > kShown ? fmt::format("{} and {} more", list, seen.size() - kShown) : list;
}

/// The nodes with learned weights that are in trainable layers, or that are not.
std::map<Learned, std::vector<std::string>> learnersOf(const Program& program,
                                                       std::span<const Layer> layers,
                                                       bool trained) {
  NameSet inTrainable;
  for (const Layer& layer : layers) {
    if (layer.trainable) {
      inTrainable.insert(layer.nodes.begin(), layer.nodes.end());
    }
  }
  std::map<Learned, std::vector<std::string>> nodes;
  for (TermId id = 0; id < program.size(); ++id) {
    const SourceNodes& source = program.sourceOf(program[id]);
    if (source.learned != Learned::Nothing &&
        inTrainable.contains(source.nodes.front()) == trained) {
      nodes[source.learned].push_back(source.nodes.front());
    }
  }
  return nodes;
}

/// How many factors and how many summands a node or a layer has.
struct Counts {
  int64_t factors = 0;
  int64_t summands = 0;

  void include(const Counts& other) {
    factors = std::max(factors, other.factors);
    summands = std::max(summands, other.summands);
  }
};

Counts countsOf(const Program& program, const Instruction& instruction) {
  if (const auto* norm = instruction.as<op::BatchNorm>()) {
    return {std::ssize(norm->gamma), std::ssize(norm->beta)};
  }
  Counts counts;
  const bool weighs = instruction.has(op::Weighs) || instruction.is<op::LookUp>();
  for (size_t i = 0; i < instruction.operands.size() && (weighs || instruction.is<op::Add>());
       ++i) {
    if (const Instruction& operand = program.operandOf(instruction, i);
        operand.is<op::Constant>()) {
      counts.include(weighs && i < 2 ? Counts{.factors = operand.size()}
                                     : Counts{.summands = operand.size()});
    }
  }
  return counts;
}

Counts countsOf(const Layer& layer) {
  if (const auto* convolution = layer.as<layer::Convolution>()) {
    return {convolution->kernel.size(), std::ssize(convolution->bias)};
  }
  const layer::Dense* dense = denseOf(layer);
  return dense != nullptr ? Counts{dense->kernel.size(), std::ssize(dense->bias)} : Counts{};
}

}  // namespace

void TrainableLayers::collect(const SourceNodes& source, LayerBuilder& out, LayerId first) {
  for (LayerId id = first; id < out.size(); ++id) {
    if (std::exchange(out[id].trainable, false) && source.learned == Learned::Own) {
      marked_[&source].push_back(id);
    }
  }
}

void TrainableLayers::mark(LayerBuilder& out) const {
  for (const auto& [source, layers] : marked_) {
    if (layers.size() == 1) {
      out[layers.front()].trainable = true;
    }
  }
}

std::vector<std::string> notesOnUntiedWeights(const Program& program,
                                              std::span<const Layer> layers) {
  const std::vector<std::string> tied = learnersOf(program, layers, true)[Learned::Shared];
  if (tied.empty()) {
    return {};
  }
  return {fmt::format("training unties the weights that {} share with other nodes", someOf(tied))};
}

std::vector<std::string> notesOnHeldWeights(const Program& program, std::span<const Layer> layers) {
  std::map<Learned, std::vector<std::string>> held = learnersOf(program, layers, false);
  std::ranges::move(held[Learned::Recurrent], std::back_inserter(held[Learned::Shared]));
  const std::pair<Learned, std::string_view> reasons[] = {
      {Learned::Shared, "are used more than once"},
      {Learned::Quantised, "are quantised"},
      {Learned::Own, "are repeated within a layer, or which others rely on"}};
  std::vector<std::string> notes;
  for (const auto& [learned, reason] : reasons) {
    if (!held[learned].empty()) {
      notes.push_back(
          fmt::format("training holds the weights of {}, which {}", someOf(held[learned]), reason));
    }
  }
  return notes;
}

std::vector<std::string> notesOnTrainableLayers(const Program& program, const LayerModel& model) {
  NameTable<Counts> byOrigin;
  for (TermId id = 0; id < program.size(); ++id) {
    if (const Counts counts = countsOf(program, program[id]);
        counts.factors + counts.summands > 0) {
      for (const std::string& origin : program.sourceOf(program[id]).nodes) {
        byOrigin[origin].include(counts);
      }
    }
  }
  std::vector<std::string> wider;
  std::vector<std::string> biased;
  std::vector<std::string> unbiased;
  for (const Layer& layer : model.layers) {
    if (!layer.trainable) {
      continue;
    }
    Counts source;
    for (const std::string& node : layer.nodes) {
      source.include(byOrigin[node]);
    }
    if (countsOf(layer).factors > source.factors) {
      wider.push_back(layer.name);
    }
    if (countsOf(layer).summands > source.summands) {
      biased.push_back(layer.name);
    }
    if (!layer.is<layer::BatchNorm>() && countsOf(layer).summands == 0 && source.summands > 0) {
      unbiased.push_back(layer.name);
    }
  }
  std::vector<std::string> notes;
  if (!wider.empty()) {
    notes.push_back(
        fmt::format("training gains weights in {}, where lamina has filled a kernel with zeros",
                    someOf(wider)));
  }
  if (!biased.empty()) {
    notes.push_back(
        fmt::format("training gains biases in {}, where ONNX has fewer or none", someOf(biased)));
  }
  if (!unbiased.empty()) {
    notes.push_back(fmt::format(
        "training holds the biases of {}, which are zero or in a later layer", someOf(unbiased)));
  }
  return notes;
}

}  // namespace lamina
