#include "converters/sequences/lower.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "converters/lowering/heads.hpp"
#include "converters/lowering/inputs.hpp"
#include "converters/lowering/trainable_layers.hpp"
#include "converters/sequences/ends.hpp"
#include "converters/sequences/fusion.hpp"
#include "converters/sequences/rolling.hpp"
#include "converters/translation/widths.hpp"
#include "layers/fusion/fusion.hpp"
#include "layers/geometry.hpp"

namespace lamina::sequence {
namespace {

/// The first recurrence, or else product of data that a softmax has weighed.
std::optional<TermId> firstSequenceOperation(const Program& program) {
  bool hasSoftmax = false;
  for (TermId id = 0; id < program.size(); ++id) {
    const Instruction& own = program[id];
    hasSoftmax = hasSoftmax || own.is<op::Softmax>();
    const auto isData = [&](TermId operand) { return !program[operand].is<op::Constant>(); };
    if (own.is<op::Recurrence>() ||
        (hasSoftmax && own.is<op::Contract>() && std::ranges::all_of(own.operands, isData))) {
      return id;
    }
  }
  return std::nullopt;
}

struct Lowered {
  LayerModel model;
  Notes notes;
};

std::variant<Lowered, Misfit> lowerAs(const Framing& framing, const Translated& source,
                                      const std::vector<Exactness>& exact,
                                      const ConvertOptions& options, Lowered result) {
  const Program& program = source.program;
  LayerModel& model = result.model;
  Builder out(profileOf(options), framing.tokens, framing.hasLength());
  TermId culprit = 0;
  try {
    const Interpreter meanings(program, exact, out, admitInputs(program, framing, out, model));
    for (const TermId output : program.outputs) {
      if (const auto* misfit = std::get_if<Misfit>(&meanings[output])) {
        return *misfit;
      }
    }
    require(meanings.needsLength() == framing.hasLength(), "");
    for (const TermId output : program.outputs) {
      culprit = output;
      const auto* chances = std::get_if<Chances>(&meanings[output]);
      out.attributeTo(chances != nullptr ? program.sourceOf(program[chances->instruction])
                                         : SourceNodes{});
      model.outputs.push_back(lowerOutput(source.graph, program[output], meanings[output], options,
                                          out, result.notes.advice));
      require(
          !options.onnxOrder ||
              std::ranges::all_of(model.inputs, [](auto& own) { return own.view.order.empty(); }),
          "its input does not have the tokens first, and --onnx-order keeps it so");
    }
    boundInputs(program, meanings, out, model);
  } catch (const Refusal& refusal) {
    return Misfit{culprit, refusal};
  }
  model.type = ModelType::Rnn;
  model.labels = options.labels;
  fuseInto(model, std::move(out).takeLayers());
  removeDeadLayers(model);
  requireOutputForLabels(source.graph, model, options);
  std::ranges::move(notesOnHeldWeights(program, model.layers),
                    std::back_inserter(result.notes.training));
  std::ranges::move(notesOnUntiedWeights(program, model.layers),
                    std::back_inserter(result.notes.training));
  return result;
}

std::string sentenceOn(const Program& program, const Misfit& misfit) {
  const std::vector<std::string>& nodes = program.sourceOf(program[misfit.instruction]).nodes;
  const std::string& wayOut = misfit.refusal.wayOut();
  return fmt::format("{} rules out the short form of type RNN: {}{}",
                     nodes.empty() ? "an input" : fmt::format("node '{}'", nodes.front()),
                     misfit.refusal.what(), wayOut.empty() ? "" : "; " + wayOut);
}

}  // namespace
}  // namespace lamina::sequence

namespace lamina {

std::optional<std::string> lowerToSequences(const Translated& given, const ConvertOptions& options,
                                            LayerModel& model, Notes& notes) {
  if (options.unroll || !given.refusals.empty()) {
    return std::nullopt;
  }
  const std::optional<Program> rolled = sequence::withStepsRolledUp(given.program);
  const Program& program = rolled ? *rolled : given.program;
  const Translated source{given.graph, program, given.refusals, given.fileTensors, given.texts};
  const std::optional<TermId> first = sequence::firstSequenceOperation(program);
  if (!first || (!options.float32 && needOfFloat64(source.graph))) {
    return std::nullopt;
  }
  sequence::Misfit furthest{*first, Refusal("the model's inputs are not sequences of one length")};
  for (TermId id = 0; program[id].is<op::Input>(); ++id) {
    if (isImage(program[id].shape) || source.texts.contains(program[id].tensor)) {
      furthest.refusal = Refusal("the model takes a picture or texts");
      return program[*first].is<op::Recurrence>()
                 ? std::optional(sequence::sentenceOn(program, furthest))
                 : std::nullopt;
    }
  }
  if (!profileOf(options).allows(Assumption::RecurrentLayers)) {
    furthest.refusal = Refusal("it needs 'recurrent-layers', which the server has not confirmed");
    return sequence::sentenceOn(program, furthest);
  }
  requireInputsFor(options, source.graph);

  const std::vector<Exactness> exact = exactnessOf(program);
  bool tried = false;
  for (const sequence::Framing& framing : sequence::framingsOf(program)) {
    auto result = sequence::lowerAs(framing, source, exact, options, {model, notes});
    if (auto* lowered = std::get_if<sequence::Lowered>(&result)) {
      model = std::move(lowered->model);
      notes = std::move(lowered->notes);
      return std::nullopt;
    }
    // The framing that gets furthest is the one that was meant.
    const auto& misfit = std::get<sequence::Misfit>(result);
    if (misfit.instruction > (tried ? furthest.instruction : 0)) {
      furthest = misfit;
      tried = true;
    }
  }
  return sequence::sentenceOn(program, furthest);
}

}  // namespace lamina
