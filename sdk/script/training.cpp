#include "sdk/script/training.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.hpp"
#include "lamina/error.hpp"
#include "layers/lengths.hpp"
#include "layers/questions.hpp"
#include "sdk/run/classes.hpp"
#include "sdk/script/forms.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/plan.hpp"
#include "sdk/script/server_habits.hpp"
#include "sdk/script/tensors.hpp"

namespace lamina {
namespace {

using Names = std::vector<std::string>;

bool isNewHead(const Layer& layer) {
  const auto* untrained = layer.as<layer::UntrainedOutput>();
  return untrained != nullptr && untrained->fullConnect;
}

Json targetSpec(const std::string& layer, std::string_view kind, const Json& columns) {
  Json spec = {
      {"type", kind == "map" ? "IMAGE" : "NUMERICNOMINAL"}, {"layer", layer}, {"data", columns}};
  if (kind == "classes") {
    spec["nominals"] = columns;
  }
  return spec;
}

/// Also for a classifier of one picture, for which the plan leaves them to the server.
Json dataSpecsOf(const Json& plan) {
  if (!plan["dataSpecs"].is_null()) {
    return plan["dataSpecs"];
  }
  const Json& input = plan["inputs"][0];
  const Json& output = plan["outputs"][0];
  return {{{"type", "IMAGE"}, {"layer", input["layer"]}, {"data", input["columns"]}},
          targetSpec(output["layer"], "classes", output["columns"])};
}

/// Its place in `dataSpecs`, which have no entry for an input that gives the length.
size_t firstTargetOf(const LayerModel& model) {
  return model.inputs.size() - (lengthInputOf(model) == nullptr ? 0 : 1);
}

const Binding& outputOf(const LayerModel& model, const Json& spec) {
  return *std::ranges::find_if(model.outputs, [&](const Binding& binding) {
    return spec["layer"] == model.layers[binding.layer].name;
  });
}

/// Empty if the model has none.
std::string adviceOnLastPart(const LayerModel& model) {
  if (!model.pipeline || model.pipeline->after.empty()) {
    return {};
  }
  Names tensors;
  std::ranges::transform(model.outputs, std::back_inserter(tensors),
                         [](const Binding& output) { return printable(output.view.tensor); });
  return fmt::format(
      "the server cannot train through the model's last part, so the targets must be what the "
      "layers themselves are to give: {}",
      fmt::join(tensors, ", "));
}

/// `targets` are in the order of the outputs, and of each output's elements in ONNX.
void nameTargets(const LayerModel& model, const Names& targets, Json& specs) {
  size_t needed = 0;
  for (size_t i = firstTargetOf(model); i < specs.size(); ++i) {
    needed += specs[i]["data"].size();
  }
  if (targets.size() != needed || std::ranges::count(targets, "") > 0) {
    const std::string advice = adviceOnLastPart(model);
    throw Error(fmt::format("the model's outputs need {}, but --target names {}{}{}",
                            counted(static_cast<int64_t>(needed), "target column"),
                            targets.size() - std::ranges::count(targets, ""),
                            advice.empty() ? "" : "; ", advice));
  }
  auto next = targets.begin();
  for (size_t i = firstTargetOf(model); i < specs.size(); ++i) {
    Json& spec = specs[i];
    const Binding& output = outputOf(model, spec);
    const bool isOne = spec["data"].size() == 1;
    for (const int64_t offset : isOne ? std::vector<int64_t>{0} : offsetsOf(output.view)) {
      spec["data"][offset] = *next++;
    }
    if (spec.contains("nominals")) {
      spec["nominals"] = spec["data"];
    }
  }
}

bool lists(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

/// The layers at which an ONNX tensor or node, or else a layer of this name, is computed.
std::vector<LayerId> layersAt(const LayerModel& model, const std::string& name) {
  const std::function<bool(const Layer&)> tests[] = {
      [&](const Layer& layer) {
        return (layer.holds && layer.holds->tensor == name) || lists(layer.precedes, name);
      },
      [&](const Layer& layer) { return lists(layer.nodes, name); },
      [&](const Layer& layer) { return layer.name == lowered(name); }};
  for (const auto& test : tests) {
    std::vector<LayerId> found;
    for (LayerId id = 0; id < std::ssize(model.layers); ++id) {
      if (test(model.layers[id])) {
        found.push_back(id);
      }
    }
    if (!found.empty()) {
      return found;
    }
  }
  throw Error(
      fmt::format("--freeze-to: the layers know no ONNX node or tensor, and no layer, {:?}", name));
}

/// Those places, and all that they depend on.
std::vector<bool> frozenUpTo(const LayerModel& model, const Names& places) {
  std::vector<bool> frozen(model.layers.size());
  for (const std::string& name : places) {
    for (const LayerId id : layersAt(model, name)) {
      frozen[id] = true;
    }
  }
  for (LayerId id = std::ssize(frozen) - 1; id >= 0; --id) {
    for (const LayerId source : model.layers[id].sources) {
      frozen[source] = frozen[source] || frozen[id];
    }
  }
  return frozen;
}

struct Roles {
  Names trained;
  Names held;
  /// By the node that stops their gradient.
  std::map<std::string, Names> cutOff;
  bool holdsBatchNorm = false;
  bool trainsBatchNorm = false;
};

Roles rolesOf(const LayerModel& model, const Names& freezeTo) {
  const std::vector<bool> frozen = frozenUpTo(model, freezeTo);
  Roles roles;
  for (size_t id = 0; const Layer& layer : model.layers) {
    const bool wanted = !frozen[id++] && layer.trainable;
    if (wanted && !layer.cutOffBy.empty()) {
      roles.cutOff[layer.cutOffBy].push_back(layer.name);
    }
    const bool learns = (wanted && layer.cutOffBy.empty()) || isNewHead(layer);
    if (learns || parameterCount(layer) > 0) {
      (learns ? roles.trained : roles.held).push_back(layer.name);
      (learns ? roles.trainsBatchNorm : roles.holdsBatchNorm) |= layer.is<layer::BatchNorm>();
    }
  }
  return roles;
}

Names describeCuts(const Roles& roles) {
  Names sentences;
  for (const auto& [node, layers] : roles.cutOff) {
    sentences.push_back(fmt::format(
        "no gradient flows through the step of node '{}', which cuts {} off from the loss",
        printable(node), fmt::join(layers, ", ")));
  }
  return sentences;
}

[[noreturn]] void failForNothingToTrain(const LayerModel& model, const Roles& roles) {
  if (!roles.cutOff.empty()) {
    throw Error(
        fmt::format("nothing can be trained: {}; end the model before it, with convert --outputs",
                    fmt::join(describeCuts(roles), "; ")));
  }
  throw Error(std::ranges::any_of(model.layers, &Layer::trainable)
                  ? "nothing can be trained: --freeze-to holds every trainable layer"
                  : "nothing can be trained: no layer is marked trainable. Convert again if lamina "
                    "0.1 wrote the file; else add a layer with convert --new-head");
}

/// What must hold of the table, as the keys of the plan's `training`. dlTrain numbers the classes
/// that it finds, so each must be there, in a column that sorts as the output's channels do.
Json prepareTargets(const LayerModel& model, const Json& plan, Preparation preparation, Json& specs,
                    Names& warnings) {
  Json targets = Json::array();
  Json classes = Json::array();
  Json pictures = plan["pictures"];
  for (size_t i = firstTargetOf(model); i < specs.size(); ++i) {
    for (const Json& column : specs[i]["data"]) {
      targets.push_back(column);
      preparation.keep(column);
    }
  }
  for (size_t i = firstTargetOf(model); i < specs.size(); ++i) {
    Json& spec = specs[i];
    const Binding& output = outputOf(model, spec);
    const Layer& head = model.layers[output.layer];
    const auto target = spec["data"][0].get<std::string>();
    if (spec.contains("nominals")) {
      const Names labels = classNamesOf(model, output);
      const std::string sorted = preparation.addClasses(target, labels);
      if (labels.empty() && !head.is<layer::UntrainedOutput>()) {
        warnings.push_back(fmt::format(
            "layer {} has no labels, so its classes are taken to be those of {} in ascending "
            "order, in which the text 10 comes before 2; to say otherwise, convert with --labels",
            head.name, printable(target)));
      }
      if (sorted != target) {
        spec["data"] = spec["nominals"] = Names{sorted};
        warnings.push_back(fmt::format(
            "the labels do not ascend, so the server is trained on the column {}, which has its "
            "number before each; its predictions are named after that",
            sorted));
      }
      classes.push_back(
          {{"column", sorted},
           {"count", head.shape.size()},
           {"error", fmt::format("the column {} must hold each of the {} classes of layer {}",
                                 printable(target), head.shape.size(), head.name)}});
    } else if (spec["type"] != "IMAGE") {
      for (const Json& column : spec["data"]) {
        preparation.keepNumbers(column);
      }
    } else if (!plan["pictures"].empty()) {
      pictures.push_back(sizeCheck(target, head.shape, "fit each mask as its picture was fitted"));
    }
  }
  return {{"targets", std::move(targets)},
          {"pictures", std::move(pictures)},
          {"preparation", preparation.toJson()},
          {"checks", preparation.checks()},
          {"classes", std::move(classes)}};
}

/// `specs` name the targets.
Json trainingOf(const LayerModel& model, const Json& plan, const Training& training,
                const Preparation& ofInputs, Json specs, Names& notes) {
  if (training.table.empty() || training.epochs < 1 || training.batchSize < 1 ||
      !std::isfinite(training.learningRate) || training.learningRate <= 0) {
    throw Error("training needs a table, and epochs, a batch size and a learning rate above 0");
  }
  const Roles roles = rolesOf(model, training.freezeTo);
  if (roles.trained.empty()) {
    failForNothingToTrain(model, roles);
  }
  if (!roles.held.empty() && model.server.contains(question::kHeldLayers)) {
    throw Error(fmt::format(
        "training would ruin {}, as the probe did not find that this server holds layers; train "
        "in the model's own framework, and convert again",
        counted(std::ssize(roles.held), "layer")));
  }
  Json parameters = trainingParameters(training, roles.held);
  Names warnings = describeCuts(roles);
  if (std::string advice = adviceOnLastPart(model); !advice.empty()) {
    warnings.push_back(std::move(advice));
  }
  if (roles.holdsBatchNorm) {
    parameters["optimizer"]["freezeBatchNormStats"] = true;
    if (roles.trainsBatchNorm) {
      notes.emplace_back("a batchnorm is held, so the means and variances of all of them are");
    }
  }
  Json result = prepareTargets(model, plan, ofInputs, specs, warnings);
  notes.push_back(fmt::format("training changes {} and holds {}",
                              counted(std::ssize(roles.trained), "layer"), roles.held.size()));
  notes.insert(notes.end(), warnings.begin(), warnings.end());
  const auto name = plan["model"].get<std::string>();
  parameters.update({{"model", name},
                     {"initWeights", name + "_weights"},
                     {"modelWeights", replacing(name + "_weights")},
                     {"dataSpecs", std::move(specs)}});
  result.update({{"table", training.table},
                 {"trained", roles.trained},
                 {"warnings", warnings},
                 {"parameters", std::move(parameters)}});
  return result;
}

/// No import of a CNN is known to pass over a layer that the file lacks, so one without weights
/// stands in. An RNN has no such layer, but DLPy imports its BERT from a file that lacks one.
void deferNewHead(const LayerModel& model, Json& plan) {
  plan["newHead"] = nullptr;
  const LayerId id = model.outputs.front().layer;
  const Layer& head = model.layers[id];
  if (!isNewHead(head)) {
    return;
  }
  // The classes will be those of the table that it is trained on.
  plan["labels"] = Json::array();
  if (model.type == ModelType::Rnn) {
    return;
  }
  Layer standIn = head;
  standIn.shape = model.layers[head.sources.front()].shape;
  const bool isMap = standIn.shape.area() > 1;
  const bool isChoice = !isMap && standIn.shape.size() > 1;
  standIn.operation = isMap ? Operation(layer::Segmentation{}) : layer::Output{};
  standIn.activation = isChoice ? Activation::Softmax : Activation::Identity;
  plan["newHead"] = std::exchange(plan["layers"][id], addLayerArguments(standIn, model));
  if (!isChoice || !plan["dataSpecs"].is_null()) {
    plan["dataSpecs"] = dataSpecsOf(plan);
    plan["dataSpecs"].back() =
        isMap ? targetSpec(head.name, "map", {"_mask_"})
              : targetSpec(head.name, isChoice ? "classes" : "values", {"_label_"});
  }
}

}  // namespace

void bindToNewHead(LayerModel& model) {
  Binding& output = model.outputs.front();
  if (const Layer& head = model.layers[output.layer]; isNewHead(head)) {
    const TensorView own{.tensor = head.name, .shape = {1, head.shape.size()}};
    if (model.pipeline) {
      for (Binding& whole : model.pipeline->outputs) {
        if (whole.view.tensor == output.view.tensor) {
          whole = {.view = own, .layer = kNoLayer};
        }
      }
    }
    output = {.view = own, .layer = output.layer};
  }
}

void addTraining(const LayerModel& model, const ScriptOptions& options, const Preparation& ofInputs,
                 Json& plan, Names& notes) {
  plan["training"] = nullptr;
  const Layer& head = model.layers[model.outputs.front().layer];
  if (options.training) {
    Json specs = dataSpecsOf(plan);
    if (!options.training->targets.empty()) {
      nameTargets(model, options.training->targets, specs);
    }
    plan["training"] = trainingOf(model, plan, *options.training, ofInputs, specs, notes);
    // The spelling reads predictions, which are named after their targets.
    if (!plan["spelling"].is_null() && specs != dataSpecsOf(plan)) {
      plan["spelling"] = nullptr;
      notes.emplace_back("with --target, the program's scores give a text as its number");
    }
  } else if (head.is<layer::UntrainedOutput>()) {
    notes.push_back(fmt::format(
        "layer {} has no weights; train the model before scoring, with --train", head.name));
  }
  deferNewHead(model, plan);
}

}  // namespace lamina
