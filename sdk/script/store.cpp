#include "sdk/script/store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "sdk/script/forms.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/server_habits.hpp"
#include "sdk/script/store_code.hpp"

namespace lamina {

Json storeOf(const LayerModel& model, const Json& plan, const Preparation& ofInputs,
             const ScriptOptions& options, std::vector<std::string>& notes) {
  const auto name = plan["model"].get<std::string>();
  Json parameters = {{"modelTable", name},
                     {"initWeights", name + "_weights"},
                     {"casOut", replacing(name + "_astore")},
                     {"randomCrop", "none"},
                     {"randomFlip", "none"},
                     {"randomMutation", "none"}};
  if (const Json maps = layersInColumns(plan); !maps.empty()) {
    parameters["layers"] = maps;
    parameters["layerImageType"] = "wide";
  }
  const Json& client = plan["client"];
  std::vector<std::string> warnings;
  std::vector<std::string> withoutCode;
  if (client["prepare"] == true) {
    warnings.push_back("the analytic store and its code take no raw data, but what this writes: " +
                       client["before"].get<std::string>());
  } else if (!plan["length"].is_null()) {
    withoutCode.push_back(fmt::format(
        "the analytic store takes each row's number of tokens from the column {}, which its code "
        "computes",
        plan["length"].get<std::string>()));
  } else if (std::ranges::any_of(model.inputs, [](const Binding& input) {
               return !input.range.empty() || !input.categories.empty() || !input.missing.empty();
             })) {
    withoutCode.emplace_back(
        "the analytic store holds the layers alone, and only its code numbers texts, fills gaps "
        "and checks ranges");
  }
  if (client["finish"] == true) {
    warnings.emplace_back(
        "the analytic store gives the outputs of the layers; for those of the model, pass its "
        "results through lamina finish");
  }
  if (!plan["pictures"].empty()) {
    warnings.emplace_back(
        "the analytic store checks no picture's size, so give it only pictures that lamina prepare "
        "has fitted");
  }
  if (!plan["renumbered"].empty()) {
    warnings.emplace_back("the analytic store gives a map in its layer's order, and not in ONNX's");
  }
  Json files = storeFilesOf(model, plan, ofInputs, options, warnings);
  notes.insert(notes.end(), withoutCode.begin(), withoutCode.end());
  notes.insert(notes.end(), warnings.begin(), warnings.end());
  return {{"parameters", std::move(parameters)},
          {"files", std::move(files)},
          {"warnings", warnings},
          {"withoutCode", withoutCode}};
}

}  // namespace lamina
