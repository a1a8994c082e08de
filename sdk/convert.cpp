#include "sdk/convert.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/shell_word.hpp"
#include "converters/onnx/load.hpp"
#include "converters/splitting/split.hpp"
#include "layers/files.hpp"
#include "layers/preprocessing.hpp"
#include "sdk/names.hpp"
#include "sdk/run/columns.hpp"
#include "sdk/summary.hpp"

namespace lamina {
namespace {

void addNotesOnInput(const LayerModel& model, const Binding& input, Notes& notes) {
  const std::string& name = input.view.tensor;
  if (const auto& steps = input.preprocessing) {
    notes.background.push_back(
        fmt::format("input '{}' will receive {}; {}", name,
                    describePixels(*steps, model.layers[input.layer].shape.channels),
                    describeOtherSizes(*steps)));
    if (steps->scale == 1 && std::ranges::max(steps->deviation) < 1) {
      notes.advice.push_back(fmt::format(
          "the mean and std of '{}' look like those for pixels of 0 to 1, which need --scale 1/255",
          name));
    }
  } else if (isUndeclared(input)) {
    notes.advice.push_back(fmt::format(
        "'{}' takes only arrays: give --preset if it is a picture, or else --columns {}", name,
        shellWord(name)));
  } else if (isSeries(input)) {
    notes.background.push_back(fmt::format("input '{}' is {}", name, describeSeries(input)));
  }
}

void setNotes(Summary& summary, const Notes& notes, bool willTrain) {
  for (const auto* kind : {&notes.advice, &notes.background, &notes.training}) {
    std::ranges::copy(*kind, std::back_inserter(summary.notes));
  }
  summary.advice = notes.advice;
  if (willTrain) {
    std::ranges::copy(notes.training, std::back_inserter(summary.advice));
  } else if (!notes.training.empty()) {
    summary.advice.emplace_back(
        "before you fine-tune, see in --report or --json what training holds or gains");
  }
}

}  // namespace

Summary summaryOf(const LayerModel& model, Notes notes) {
  Summary summary{.layers = std::ssize(model.layers),
                  .assumptions = assumptionsOf(model),
                  .softmaxAdded = std::ranges::any_of(model.outputs, &Binding::softmaxAdded),
                  .type = model.type};
  const int64_t tokens = tokensOf(model);
  for (const Layer& layer : model.layers) {
    summary.parameters += parameterCount(layer);
    summary.multiplyAdds += multiplyAdds(layer, tokens);
    summary.cells += layer.shape.size();
    summary.largestMap = std::max(summary.largestMap, layer.shape.size());
  }
  for (const Binding& input : model.inputs) {
    addNotesOnInput(model, input, notes);
  }
  setNotes(summary, notes, std::ranges::any_of(model.layers, &Layer::is<layer::UntrainedOutput>));
  return summary;
}

std::string_view version() { return LAMINA_VERSION; }

Conversion convert(const std::filesystem::path& onnx, const ConvertOptions& options) {
  const GraphSource source = onnxInFile(onnx);
  return convert(source(), source, onnx.stem().string(), options);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is public
Conversion convert(Graph graph, std::string name, const ConvertOptions& options) {
  return convert(graph, copiesOf(graph), std::move(name), options);
}

Conversion convert(Graph graph, const GraphSource& source, std::string name,
                   const ConvertOptions& options) {
  ConvertedGraph converted = convertOrSplit(std::move(graph), source, options);
  converted.model.name = std::move(name);
  nameElements(converted.model, options);
  Summary summary = summaryOf(converted.model, std::move(converted.notes));
  summary.sourceMultiplyAdds = converted.sourceMultiplyAdds;
  return {.model = std::move(converted.model), .summary = std::move(summary)};
}

Conversion convertBytes(std::string onnx, std::string name, const ConvertOptions& options) {
  const GraphSource source = onnxInBytes(std::move(onnx));
  return convert(source(), source, std::move(name), options);
}

ModelFiles save(const LayerModel& model, const std::filesystem::path& folder) {
  return writeModel(model, folder);
}

LayerModel load(const std::filesystem::path& layersJson) { return readModel(layersJson); }

}  // namespace lamina
