#include "converters/convert.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <optional>

#include "converters/blame.hpp"
#include "converters/fine_tuning.hpp"
#include "converters/graph/cut.hpp"
#include "converters/idioms/idioms.hpp"
#include "converters/lowering/lower.hpp"
#include "converters/lowering/size_limits.hpp"
#include "converters/lowering/trainable_layers.hpp"
#include "converters/operators/operator.hpp"
#include "converters/optimiser/choice.hpp"
#include "converters/optimiser/merge.hpp"
#include "converters/optimiser/moves.hpp"
#include "converters/prepare.hpp"
#include "converters/sequences/lower.hpp"
#include "converters/server.hpp"
#include "lamina/obstacle.hpp"
#include "layers/fusion/fusion.hpp"

namespace lamina {
namespace {

bool hasHalfPrecisionResult(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.outputs, [&](const std::string& output) {
    const TensorType* type = graph.typeOf(output);
    return type != nullptr && isFloating(type->element) && bitsOf(type->element) == 16;
  });
}

template <auto kPass>
void onGraph(Compilation& state) {
  kPass(state.graph);
}

template <auto kPass>
void onLayers(Compilation& state) {
  kPass(state.model);
}

void merge(Compilation& state) { mergeNeighbours(state.model, profileOf(state.options)); }

void bindBatch(Compilation& state) {
  for (auto* bindings : {&state.model.inputs, &state.model.outputs}) {
    for (Binding& binding : *bindings) {
      if (const int64_t* axis = lookUp(state.batchAxes, binding.view.tensor)) {
        binding.batchAxis = *axis;
      }
    }
  }
}

void checkSize(Compilation& state) {
  if (!state.options.anySize) {
    requireLoadable(state.model.layers);
  }
  if (const int64_t most = profileOf(state.options).mostLayers;
      std::ssize(state.model.layers) > most) {
    throw Refused(
        {{.cause = fmt::format("it needs {} layers; the server takes {}", state.model.layers.size(),
                               most),
          .wayOut = "cut the model in parts with `lamina extract`, and score them in turn"}},
        {});
  }
}

constexpr Pass kTextPasses[] = {
    {"number-texts", [](Compilation& s) { s.texts = numberTexts(s.graph); }},
};

constexpr Pass kTranslatingPasses[] = {
    {"fuse-gelu", onGraph<fuseGelu>},
    {"fuse-padding", onGraph<fusePadIntoWindow>},
    {"skip-expand", onGraph<skipExpandOfDivisor>},
    {"drop-unneeded", onGraph<dropUnneededNodes>},
    {"translate",
     [](Compilation& s) { s.program = translate(s.graph, s.refusals, s.notes.background); }},
    {"cancel-moves",
     [](Compilation& s) {
       cancelMoves(s.program);
       s.program.tidy(!s.refusals.empty());
     }},
};

void translateGraph(Compilation& state) {
  runPasses(kTextPasses, state);
  runPasses(kTranslatingPasses, state);
  if (state.refusals.empty() && bypassCancelledMoves(state.program, state.graph)) {
    state.program = {};
    dropUnneededNodes(state.graph);
    runPasses(kTranslatingPasses, state);
  }
}

Translated translatedOf(const Compilation& s) {
  return {s.graph, s.program, s.refusals, s.fileTensors, s.texts};
}

constexpr Pass kSequencePasses[] = {
    {"lower-sequences",
     [](Compilation& s) {
       s.whyUnrolled = lowerToSequences(translatedOf(s), s.options, s.model, s.notes);
     }},
};

constexpr Pass kLoweringPasses[] = {
    {"lower", [](Compilation& s) { lower(translatedOf(s), s.options, s.model, s.notes); }},
    {"drop-dead", onLayers<removeDeadLayers>},
    {"merge", merge},
    // Merging makes layers alike, and sharing leaves a layer that had two readers with one.
    {"share", onLayers<shareDuplicates>},
    {"merge-again", merge},
    {"separate-sources", onLayers<separateRepeatedSources>},
    {"form-dense", onLayers<formDenseLayers>},
};

constexpr Pass kLastPasses[] = {
    {"name-classes", [](Compilation& s) { nameClasses(s.classes, s.model); }},
    {"bind-batch", bindBatch},
    {"check-size", checkSize},
    {"name", onLayers<nameLayers>},
    {"fit-server", [](Compilation& s) { fitToServer(s.options.server, s.model); }},
    {"mark-training",
     [](Compilation& s) { markForTraining(s.graph, s.program, s.fileTensors, s.model); }},
};

/// What lowering reads and changes.
struct Attempt {
  Program program;
  LayerModel model;
  Notes notes;

  void swapWith(Compilation& state) {
    std::swap(program, state.program);
    std::swap(model, state.model);
    std::swap(notes, state.notes);
  }
};

/// So that the merged program is checked and dumped too.
constexpr Pass kMergedPasses[] = {{"merge-branches", [](Compilation&) {}}};

/// Lowers the program as it is, and where that promises to pay, again with its alike branches
/// merged. Gives the merged program if its layers were kept. Obstacles are always those of the
/// plain one.
std::optional<Program> lowerPlainOrMerged(Compilation& state) {
  Attempt merged{.model = state.model, .notes = state.notes};
  std::exception_ptr unfinished;
  try {
    runPasses(kLoweringPasses, state);
  } catch (const Unfinished&) {
    unfinished = std::current_exception();
  }
  if (auto program = state.refusals.empty() ? withBranchesMerged(state.program, state.model.layers)
                                            : std::nullopt) {
    merged.program = std::move(*program);
    merged.swapWith(state);
    bool lowered = true;
    try {
      runPasses(kMergedPasses, state);
      runPasses(kLoweringPasses, state);
    } catch (const Error&) {
      lowered = false;
    }
    if (lowered && (unfinished || servesBetter(state.model, merged.model))) {
      return std::exchange(state.program, std::move(merged.program));
    }
    merged.swapWith(state);
  }
  if (unfinished) {
    std::rethrow_exception(unfinished);
  }
  return std::nullopt;
}

}  // namespace

ConvertedGraph convertGraph(Graph graph, const GraphSource& source, const ConvertOptions& options,
                            BatchSearch batch) {
  const Blame blame(graph);
  Compilation state = prepare(std::move(graph), source, options, batch);
  std::optional<Program> merged;
  try {
    translateGraph(state);
    runPasses(kSequencePasses, state);
    if (state.model.type == ModelType::Cnn) {
      merged = lowerPlainOrMerged(state);
    }
    runPasses(kLastPasses, state);
  } catch (const Refused& refused) {
    throw blame.inUsersTerms(refused);
  }
  ConvertedGraph converted{.model = std::move(state.model), .notes = std::move(state.notes)};
  if (state.whyUnrolled) {
    converted.notes.advice.insert(converted.notes.advice.begin(), *state.whyUnrolled);
  }
  if (converted.model.type == ModelType::Cnn) {
    std::ranges::move(notesOnTrainableLayers(merged ? *merged : state.program, converted.model),
                      std::back_inserter(converted.notes.training));
  }
  bool halfPrecision = false;
  for (const Node* node : state.graph.nodes()) {
    converted.sourceMultiplyAdds += multiplyAdds(state.graph, *node);
    halfPrecision = halfPrecision || hasHalfPrecisionResult(state.graph, *node);
  }
  if (halfPrecision) {
    converted.notes.background.emplace_back(
        "the model rounds to 16 bits; the layers compute in float32, and so round less");
  }
  return converted;
}

}  // namespace lamina
