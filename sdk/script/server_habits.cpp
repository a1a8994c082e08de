#include "sdk/script/server_habits.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.hpp"
#include "layers/geometry.hpp"
#include "layers/legality.hpp"
#include "layers/questions.hpp"
#include "sdk/run/columns.hpp"
#include "sdk/script/forms.hpp"
#include "sdk/script/json.hpp"

namespace lamina {
namespace {

using namespace question;

/// A mask has a byte for each pixel.
constexpr int64_t kMostMaskClasses = 256;

/// The columns keep their meaning, and are only listed in the order in which the server fills.
void followInputs(const LayerModel& model, Json& plan) {
  const std::string_view order = cellOrderOf(model.server, kInputOrder);
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const Binding& input = model.inputs[i];
    const bool isPicture = input.preprocessing.has_value();
    if (!input.length && model.server.contains(isPicture ? kPictureDefaults : kInputDefaults)) {
      stateDefaults(plan["layers"][input.layer]["layer"], isPicture);
    }
    // The server takes a sequence as one row, which has one order only.
    if (isPicture || model.type == ModelType::Rnn || order.empty() || order == kCellOrders[0]) {
      continue;
    }
    Json& listed = plan["dataSpecs"][i]["data"];
    const Json fed = std::exchange(listed, Json::array());
    for (const int64_t cell : cellsInOrder(model.layers[input.layer].shape, order)) {
      listed.push_back(fed[cell]);
    }
    plan["inputs"][i]["fed"] = fed;
  }
}

/// Where each digit of an element's place goes in `data.reshape(factors).transpose(order)`.
Json moveOf(const Shape& factors, const std::vector<int64_t>& order) {
  Json digits = Json::array();
  int64_t to = elementCount(factors);
  for (const int64_t axis : order) {
    to /= factors[axis];
    const int64_t from = elementCount(Shape(factors.begin() + axis + 1, factors.end()));
    digits.push_back({{"from", from}, {"size", factors[axis]}, {"to", to}});
  }
  return digits;
}

/// From the server's columns to C x H x W, and from there to the ONNX tensor. Empty if they agree.
Json movesOf(const MapShape& shape, std::string_view cellOrder, const TensorView& view) {
  Json moves = Json::array();
  if (shape.area() > 1 && !cellOrder.empty() && cellOrder != kCellOrders[0]) {
    const Shape sizes{shape.channels, shape.height, shape.width};
    Shape factors;
    std::vector<int64_t> order;
    for (size_t i = 0; i < sizes.size(); ++i) {
      factors.push_back(sizes[kCellOrders[0].find(cellOrder[i])]);
      order.push_back(static_cast<int64_t>(cellOrder.find(kCellOrders[0][i])));
    }
    moves.push_back(moveOf(factors, order));
  }
  if (!view.order.empty()) {
    moves.push_back(moveOf(view.factors, view.order));
  }
  return moves;
}

void renumberMaps(const LayerModel& model, Json& plan) {
  Json maps = Json::array();
  auto waiting = layersInColumns(plan).get<std::vector<std::string>>();
  UniqueNames stems;
  for (const Binding& output : model.outputs) {
    const Layer& layer = model.layers[output.layer];
    const Json moves = movesOf(layer.shape, cellOrderOf(model.server, kMapOrder), output.view);
    // A layer's columns can follow only the first of its tensors.
    if (std::erase(waiting, layer.name) > 0 && !model.columnsInLayerOrder && !moves.empty()) {
      const size_t room = kLongestName - fmt::formatted_size("_{}", layer.shape.size() - 1);
      maps.push_back({{"layer", layer.name},
                      {"stem", stems.take(layer.name, room) + '_'},
                      {"size", layer.shape.size()},
                      {"moves", moves}});
    }
  }
  plan["renumbered"] = std::move(maps);
}

void followMaps(const LayerModel& model, Json& plan, std::vector<std::string>& notes) {
  const std::string_view order = cellOrderOf(model.server, kMapOrder);
  plan["mapOrder"] = nullptr;
  plan["mask"] = nullptr;
  plan["sequences"] = Json::array();
  for (size_t id = 0; const bool isSequence : givesTokens(model)) {
    if (const Layer& layer = model.layers[id++]; isSequence) {
      plan["sequences"].push_back(layer.name);
    }
  }
  if (order != kCellOrders[0]) {
    plan["mapOrder"] = {{"axes", order}};
    Json& shapes = plan["mapOrder"]["shapes"] = Json::array();
    for (const Layer& layer : model.layers) {
      shapes.push_back({layer.shape.channels, layer.shape.height, layer.shape.width});
    }
  }
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const LayerId id = model.outputs[i].layer;
    const Layer& layer = model.layers[id];
    if (!layer.is<layer::Segmentation>()) {
      continue;
    }
    const auto [channels, height, width] = layer.shape;
    // The scores have one column for a picture, so they can hold one mask only. `finish` reads
    // none.
    const bool hasMask = !model.pipeline && model.outputs.size() == 1 &&
                         model.outputs[i].view.shape.size() == 4 && layer.shape.area() > 1 &&
                         channels > 1 && channels <= kMostMaskClasses;
    const bool asMask =
        hasMask && layer.activation == Activation::Softmax && layer.shape.size() > kWidestMap;
    if (hasMask) {
      plan["mask"] = {{"shape", {height, width}}, {"byDefault", asMask}};
    }
    if (asMask) {
      plan["layers"][id]["layer"]["outputImageType"] = "PNG";
      notes.push_back(fmt::format(
          "layer {} is scored as a picture of its likeliest classes, in _DL_PredImg_", layer.name));
    } else if (layer.shape.size() > kWidestMap) {
      notes.push_back(fmt::format(
          "layer {} leaves the server as {} columns, where SAS's examples have at most {}",
          layer.name, withThousands(layer.shape.size()), withThousands(kWidestMap)));
    }
    if (!asMask && layer.shape.area() > 1 && order != kCellOrders[0]) {
      notes.push_back(fmt::format(
          "this server gives the cells of layer {} (c = {}, h = {}, w = {}) in the order {}, the "
          "last running fastest",
          layer.name, channels, height, width, order));
    }
  }
}

void followScores(const LayerModel& model, Json& plan, std::vector<std::string>& notes) {
  if (model.server.contains(kDropout)) {
    size_t count = 0;
    for (Json& entry : plan["layers"]) {
      count += entry["layer"].erase("dropout");
    }
    if (count > 0) {
      notes.emplace_back("dropout is left out, as it may change this server's scores");
    }
  }
  if (model.server.contains(kPredictionNames) && !plan["spelling"].is_null()) {
    plan["spelling"] = nullptr;
    notes.emplace_back(
        "the program's scores give a text as its number, as this server has other names for "
        "predictions; Python's score spells it");
  }
  if (plan["labels"].empty()) {
    return;
  }
  if (labelTableOf(plan) == LabelTable::None) {
    notes.emplace_back(
        "the SAS program leaves the labels out, as this server did not take the probe's label "
        "table; Python's deploy passes them");
  } else if (model.server.contains(kClassNames)) {
    notes.emplace_back("this server does not call the probabilities P__label_ and their labels");
  }
}

}  // namespace

std::vector<bool> givesTokens(const LayerModel& model) {
  std::vector<bool> flat;
  std::vector<bool> tokens;
  for (const Layer& layer : model.layers) {
    flat.push_back(isFlat(layer, flat));
    tokens.push_back(model.type == ModelType::Rnn && !flat.back());
  }
  return tokens;
}

LabelTable labelTableOf(const Json& plan) {
  const std::string answer = plan["server"].value(std::string(kLabelCast), "");
  if (plan["labels"].empty() || (!answer.empty() && answer != kNeedless)) {
    return LabelTable::None;
  }
  return answer.empty() ? LabelTable::Cast : LabelTable::Plain;
}

void followServer(const LayerModel& model, Json& plan, std::vector<std::string>& notes) {
  plan["server"] = model.server;
  plan["keepsImported"] = needsImportedTable(model);
  followInputs(model, plan);
  followMaps(model, plan, notes);
  renumberMaps(model, plan);
  followScores(model, plan, notes);
}

Json layersInColumns(const Json& plan) {
  Json layers = Json::array();
  for (const Json& output : plan["outputs"]) {
    if (output["kind"] == "map" && (plan["mask"].is_null() || plan["mask"]["byDefault"] == false)) {
      layers.push_back(output["layer"]);
    }
  }
  return layers;
}

}  // namespace lamina
