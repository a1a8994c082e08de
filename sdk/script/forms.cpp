#include "sdk/script/forms.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <vector>

#include "layers/json.hpp"
#include "sdk/script/json.hpp"

namespace lamina {

Json addLayerArguments(const Layer& layer, const LayerModel& model) {
  Json sources = Json::array();
  for (const LayerId source : layer.sources) {
    sources.push_back(model.layers[source].name);
  }
  return {{"name", layer.name},
          {"layer", parametersOf(layer, model.type)},
          {"srcLayers", std::move(sources)}};
}

void stateDefaults(Json& parameters, bool isPicture) {
  parameters.emplace("scale", 1);
  parameters.emplace("std", "NONE");
  if (isPicture) {
    const auto channels = parameters["nChannels"].get<size_t>();
    parameters.emplace("offsets", std::vector(channels, 0));
    parameters.emplace("normStds", std::vector(channels, 1));
  }
}

void addSequenceParameters(Json& spec, const Layer& input, const std::string& length) {
  spec["numericNominalParms"] = {{"tokenSize", input.shape.width}, {"length", length}};
}

std::string labelCastQuery(const std::string& from, const std::string& to) {
  return fmt::format(R"(create table "{}" {{options replace=true}} as select )"
                     R"(cast("label_id" as bigint) as "label_id", "label" from "{}")",
                     to, from);
}

Json trainingParameters(const Training& training, const std::vector<std::string>& held) {
  constexpr double kMomentum = 0.9;
  constexpr int64_t kMostThreads = 16;
  Json optimizer = {
      {"algorithm",
       {{"method", "momentum"}, {"momentum", kMomentum}, {"learningRate", training.learningRate}}},
      {"totalMiniBatchSize", training.batchSize},
      {"maxEpochs", training.epochs},
      // ONNX models were trained with this kind, which leaves nothing to scale in scoring.
      {"dropoutType", "inverted"}};
  if (!held.empty()) {
    optimizer["freezeLayers"] = held;
  }
  // The server fails unless its threads divide the batch.
  return {{"nThreads", std::gcd(training.batchSize, kMostThreads)},
          {"targetOrder", "ascending"},
          {"optimizer", std::move(optimizer)}};
}

std::string layerFilter(const std::string& layer) {
  return fmt::format("_DLKey1_ = 'layertype' and _DLKey0_ = '{}'", layer);
}

Json replacing(const std::string& table) { return {{"name", table}, {"replace", true}}; }

}  // namespace lamina
