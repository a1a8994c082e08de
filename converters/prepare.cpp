#include "converters/prepare.hpp"

#include "converters/folding/functions.hpp"
#include "converters/folding/simplify.hpp"
#include "converters/graph/cut.hpp"
#include "converters/graph/order.hpp"
#include "converters/graph/validate.hpp"
#include "converters/idioms/quantisation.hpp"
#include "converters/inference/schemas.hpp"
#include "converters/sizes/batch.hpp"

namespace lamina {
namespace {

void validate(Compilation& state) {
  checkOpset(state.graph);
  if (needsNoOpset(state.graph)) {
    // For the nodes that others are spelled with.
    constexpr int64_t kAnyOpset = 17;
    state.graph.setOpset("", kAnyOpset);
  }
  state.graph.setInputs(state.graph.dataInputs());
  checkTensors(state.graph);
  checkShapesGiven(state.graph, state.options.shapes);
  for (const Node* node : state.graph.nodes()) {
    state.fileTensors.insert(node->outputs.begin(), node->outputs.end());
  }
}

void cut(Compilation& state) {
  chooseOutputs(state.graph, state.options.outputs);
  sortNodes(state.graph);
  state.sorted = true;
  dropUnneeded(state.graph);
}

constexpr Pass kTidyingPasses[] = {
    {"dequantize",
     [](Compilation& s) {
       s.model.dequantized = s.options.dequantize && dropActivationQuantisation(s.graph);
     }},
    {"validate", validate},
    {"inline-functions", [](Compilation& s) { inlineFunctions(s.graph); }},
    {"cut", cut},
    {"unzip", [](Compilation& s) { s.classes = unzipOutputs(s.graph); }},
};

void inferAndFoldForOneSample(Compilation& state) {
  if (state.batch == BatchSearch::On) {
    const auto tidiedAgain = [&] {
      Compilation again{.options = state.options, .graph = state.source()};
      runPasses(kTidyingPasses, again);
      return std::move(again.graph);
    };
    state.batchAxes =
        inferForOneSample(state.graph, tidiedAgain, state.options.shapes, state.notes);
  } else {
    inferAndExpand(state.graph);
    dropUnneeded(state.graph);
  }
}

constexpr Pass kInferringPasses[] = {{"infer-and-fold", inferAndFoldForOneSample}};

}  // namespace

Compilation prepare(Graph graph, const GraphSource& source, const ConvertOptions& options,
                    BatchSearch batch) {
  Compilation state{
      .options = options, .graph = std::move(graph), .source = source, .batch = batch};
  runPasses(kTidyingPasses, state);
  runPasses(kInferringPasses, state);
  state.source = nullptr;
  return state;
}

}  // namespace lamina
