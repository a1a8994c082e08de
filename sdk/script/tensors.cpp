#include "sdk/script/tensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "layers/categories.hpp"
#include "layers/preprocessing.hpp"
#include "sdk/script/json.hpp"
#include "sdk/table/cells.hpp"

namespace lamina {
namespace {

Json tensorOf(const Binding& binding) {
  const TensorView& view = binding.view;
  Json tensor = {{"shape", view.shape}, {"factors", view.factors}, {"order", view.order}};
  if (holdsTexts(binding)) {
    Json& categories = tensor["categories"] = Json::array();
    for (const Category& category : binding.categories) {
      categories.push_back(spellingOf(category));
    }
  }
  return tensor;
}

Json inputOf(const InputPlan& planned) {
  const Binding& input = planned.binding;
  Json tensor = tensorOf(input);
  for (int64_t i = 0; i < std::max<int64_t>(std::ssize(input.range), 1); ++i) {
    if (const std::optional<ValueBounds>& bounds = planned.at(i).whole) {
      tensor["range"].push_back({bounds->low, bounds->high});
    }
  }
  for (const std::optional<float>& value : input.missing) {
    tensor["missing"].push_back(value ? Json(*value) : Json());
  }
  if (planned.standIn) {
    tensor["standIn"] = kStandIn;
  }
  if (input.preprocessing) {
    if (const std::optional<Fit>& fit = input.preprocessing->fit) {
      tensor["fit"] = {{"kind", nameOf(fit->kind)}, {"resize", fit->resize}, {"fill", fit->fill}};
    }
  }
  return tensor;
}

}  // namespace

void describeTensors(const LayerModel& model, const TablePlan& table, Json& plan) {
  for (const InputPlan& input : table.inputs) {
    if (holdsTexts(input.binding)) {
      plan["texts"][input.binding.view.tensor] = input.places;
    }
    plan["tensors"]["inputs"].push_back(inputOf(input));
  }
  for (const Binding& output : model.outputs) {
    plan["tensors"]["outputs"].push_back(tensorOf(output));
  }
  plan["missingTexts"] = {{"anyCase", kMissingWords}, {"exact", Json::array({"", kPythonNone})}};
}

Json sizeCheck(const std::string& column, const MapShape& layer, const std::string& wayOut) {
  return {{"column", column},
          {"width", layer.width},
          {"height", layer.height},
          {"error", fmt::format("the column {} has a picture that is not {}x{}, which the server "
                                "would stretch; {}",
                                column, layer.width, layer.height, wayOut)}};
}

Json sizeChecks(const LayerModel& model, const Json& inputs) {
  Json checks = Json::array();
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const Binding& input = model.inputs[i];
    if (!input.preprocessing) {
      continue;
    }
    const std::optional<Fit>& fit = input.preprocessing->fit;
    if (!fit || fit->kind != Fit::Kind::Stretch) {
      checks.push_back(sizeCheck(
          inputs[i]["columns"][0], model.layers[input.layer].shape,
          fit ? fmt::format(
                    "to {} the files as in training, pass them through lamina prepare or Python's "
                    "lamina.fit_pictures, and load those",
                    nameOf(fit->kind))
              : "say how training fitted it, with convert --fit stretch, crop or pad"));
    }
  }
  return checks;
}

}  // namespace lamina
