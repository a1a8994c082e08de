#include "sdk/script/plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/fingerprint.hpp"
#include "lamina/error.hpp"
#include "layers/categories.hpp"
#include "layers/legality.hpp"
#include "layers/preprocessing.hpp"
#include "sdk/run/classes.hpp"
#include "sdk/script/forms.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/spelling.hpp"
#include "sdk/script/tensors.hpp"

namespace lamina {
namespace {

using Names = std::vector<std::string>;

/// A SAS name with room for "_weights". If that drops more than punctuation, a hash keeps two
/// models from replacing each other's tables.
std::string tableNameOf(std::string_view model) {
  constexpr size_t kLongest = kLongestName - std::string_view("_weights").size();
  constexpr size_t kHashDigits = 6;
  std::string name;
  bool lossy = false;
  for (const unsigned char c : model) {
    const char lower = 'A' <= c && c <= 'Z' ? c - 'A' + 'a' : c;
    if (('a' <= lower && lower <= 'z') || ('0' <= c && c <= '9')) {
      name += lower;
    } else if (!name.empty() && !name.ends_with('_')) {
      name += '_';
    }
    lossy = lossy || c > INT8_MAX;
  }
  if (name.empty() || name.front() <= '9') {
    name.insert(0, name.empty() ? "model" : "model_");
  }
  if (!lossy && name.size() <= kLongest) {
    return name;
  }
  Fingerprint hash;
  hash.add(model);
  const std::string digits = hash.hex();
  return name.substr(0, kLongest - kHashDigits - 1) + '_' +
         digits.substr(digits.size() - kHashDigits);
}

bool givesClasses(const Layer& layer) {
  return !layer.is<layer::Segmentation>() && layer.activation == Activation::Softmax;
}

/// The label table names no layer, so it is unambiguous only with one class target.
Names serversLabels(const LayerModel& model) {
  const Binding* target = nullptr;
  for (const Binding& output : model.outputs) {
    if (givesClasses(model.layers[output.layer])) {
      if (target != nullptr && target->layer != output.layer) {
        return {};
      }
      target = target == nullptr ? &output : target;
    }
  }
  return target == nullptr ? Names{} : classNamesOf(model, *target);
}

void requireAnyPixel(const Binding& input, const std::string& layer) {
  for (const auto& [low, high] : input.range) {
    if (low > 0 || high < UINT8_MAX) {
      throw Error(
          fmt::format("layer {} takes only whole numbers from {} to {}, which cannot be checked in "
                      "a picture; convert with --columns",
                      layer, low, high));
    }
  }
}

/// Binds tensors to columns, and writes the data specification of each layer once.
class Bindings {
 public:
  Bindings(const LayerModel& model, const Names& keep, bool prepared)
      : model_(model), keep_(keep), prepared_(prepared), table_(model, keep) {
    for (const std::string& column : keep) {
      kept_.reserve(column);
    }
  }

  /// Gives the preparation of the inputs.
  Preparation addTo(Json& plan) {
    Preparation preparation(table_.taken);
    Json inputs = Json::array();
    for (const InputPlan& planned : table_.inputs) {
      inputs.push_back(input(planned, preparation));
    }
    plan["length"] = nullptr;
    if (table_.length) {
      plan["length"] = table_.length->column;
      if (prepared_) {
        preparation.keepNumbers(table_.length->column);
      } else {
        preparation.addLength(*table_.length, table_.inputs);
      }
    }
    table_.taken = preparation.names();
    Json outputs = Json::array();
    std::vector<Names> targets;
    for (const Binding& binding : model_.outputs) {
      const Json& entry = outputs.emplace_back(output(binding));
      Names& own = targets.emplace_back();
      if (entry["kind"] == "values") {
        for (const int64_t offset : offsetsOf(binding.view)) {
          own.push_back(entry["columns"][offset]);
        }
      }
    }
    const bool serversDefault =
        dataSpecs_.size() == 2 && inputs[0]["kind"] == "image" && outputs[0]["kind"] == "classes";
    const std::vector<ResultColumn> results = resultColumns(model_);
    plan["dataSpecs"] = serversDefault ? Json() : std::move(dataSpecs_);
    plan["pictures"] = sizeChecks(model_, inputs);
    plan["inputs"] = std::move(inputs);
    plan["outputs"] = std::move(outputs);
    plan["texts"] = Json::object();
    Preparation scoring = preparation;
    for (const std::string& column : keep_) {
      scoring.keep(column);
    }
    plan["preparation"] = scoring.toJson();
    plan["checks"] = scoring.checks();
    plan["spelling"] = spellingOfScores(results, targets, kept_);
    plan["results"] = jsonOf(results);
    describeTensors(model_, table_, plan);
    return preparation;
  }

 private:
  Json input(const InputPlan& planned, Preparation& preparation) {
    const Binding& binding = planned.binding;
    if (binding.length) {
      if (!prepared_) {
        preparation.add(planned, {});
      }
      return {
          {"tensor", binding.view.tensor},
          {"layer", nullptr},
          {"kind", "length"},
          {"columns", prepared_ && table_.length ? Names{table_.length->column} : planned.sources}};
    }
    const std::string& layer = model_.layers[binding.layer].name;
    if (binding.preprocessing) {
      requireAnyPixel(binding, layer);
      const Names column{imageColumnOf(model_, binding)};
      preparation.keep(column.front());
      return bind(binding, "image", "IMAGE", column);
    }
    if (prepared_) {
      std::ranges::for_each(planned.targets, [&](auto& name) { preparation.keepNumbers(name); });
    } else {
      preparation.add(planned, layer);
    }
    Json entry =
        bind(binding, "columns", "NUMERICNOMINAL", inLayerOrder(binding.view, planned.targets));
    entry["columns"] = inLayerOrder(binding.view, prepared_ ? planned.targets : planned.sources);
    if (table_.length) {
      addSequenceParameters(dataSpecs_.back(), model_.layers[binding.layer], table_.length->column);
    }
    return entry;
  }

  Json output(const Binding& binding) {
    if (const auto earlier = entries_.find(binding.layer); earlier != entries_.end()) {
      Json entry = earlier->second;
      entry["tensor"] = binding.view.tensor;
      return entry;
    }
    const Layer& layer = model_.layers[binding.layer];
    if (layer.is<layer::Segmentation>()) {
      return bind(binding, "map", "IMAGE", single("_mask_"));
    }
    if (!givesClasses(layer)) {
      return bind(binding, "values", "NUMERICNOMINAL", targetsOf(binding));
    }
    Json entry = bind(binding, "classes", "NUMERICNOMINAL", single("_label_"));
    dataSpecs_.back()["nominals"] = entry["columns"];
    return entry;
  }

  /// `usual` the first time, then with a number from 2.
  Names single(const std::string& usual) {
    const int64_t use = ++uses_[usual];
    return {use == 1 ? usual : fmt::format("{}{}", usual, use)};
  }

  /// The server calls its predictions P_ and these. A long name keeps its end, which tells most.
  Names targetsOf(const Binding& binding) {
    constexpr size_t kLongest = kLongestName - std::string_view("P_").size();
    Names names = table_.columns.of(binding);
    const bool asTheyAre = table_.columns.areNumbered(binding) && !holdsTexts(binding);
    for (size_t i = 0; !asTheyAre && i < names.size(); ++i) {
      const size_t excess = std::max(names[i].size(), kLongest) - kLongest;
      names[i] =
          table_.taken.take(plainName(names[i].substr(excess > 0 ? excess + 1 : 0)), kLongest);
    }
    return inLayerOrder(binding.view, std::move(names));
  }

  Json bind(const Binding& binding, const char* kind, const char* type, const Names& columns) {
    const std::string& layer = model_.layers[binding.layer].name;
    dataSpecs_.push_back({{"type", type}, {"layer", layer}, {"data", columns}});
    return entries_[binding.layer] = {{"tensor", binding.view.tensor},
                                      {"layer", layer},
                                      {"kind", kind},
                                      {"columns", columns}};
  }

  const LayerModel& model_;
  const Names& keep_;
  bool prepared_;
  TablePlan table_;
  UniqueNames kept_;
  std::map<std::string, int64_t> uses_;
  Json dataSpecs_ = Json::array();
  std::map<LayerId, Json> entries_;
};

}  // namespace

Names classNamesOf(const LayerModel& model, const Binding& output) {
  Names names = labelsOf(model, output);
  if (!names.empty() || output.view.order.empty() || model.columnsInLayerOrder ||
      model.layers[output.layer].is<layer::UntrainedOutput>()) {
    return names;
  }
  for (int64_t i = 0; i < elementCount(output.view.shape); ++i) {
    names.push_back(fmt::to_string(i));
  }
  return inLayerOrder(output.view, std::move(names));
}

Json planOf(const LayerModel& model, const std::string& weightsFile, const Names& keep,
            Preparation& ofInputs, bool prepared) {
  if (const auto input = std::ranges::find_if(model.inputs, isUndeclared);
      input != model.inputs.end()) {
    throw Error(describeUndeclared(*input));
  }
  Json layers = Json::array();
  for (const Layer& layer : model.layers) {
    layers.push_back(addLayerArguments(layer, model));
  }
  std::map<std::string, Names> assumptions;
  for (const auto& [layer, name] : assumptionsByLayer(model)) {
    assumptions[model.layers[layer].name].emplace_back(name);
  }
  Json plan = {{"model", tableNameOf(model.name)}, {"type", nameOf(model.type)},
               {"weights", weightsFile},           {"layers", std::move(layers)},
               {"labels", serversLabels(model)},   {"assumptions", assumptions}};
  ofInputs = Bindings(model, keep, prepared).addTo(plan);
  return plan;
}

std::vector<std::string> notesOnPlan(const LayerModel& model) {
  std::vector<std::string> notes;
  if (const Binding* labelled = labelledOutput(model)) {
    const Layer& head = model.layers[labelled->layer];
    if (head.is<layer::Segmentation>()) {
      notes.emplace_back("the labels are left out: the server names no channel of a map");
    } else if (givesClasses(head) && serversLabels(model).empty()) {
      notes.emplace_back(
          "the labels are left out: a label table cannot say which of several softmax outputs it "
          "is for");
    }
  }
  for (const auto* bindings : {&model.inputs, &model.outputs}) {
    for (const Binding& binding : *bindings) {
      if (binding.length) {
        continue;
      }
      const Layer& layer = model.layers[binding.layer];
      if (model.columnsInLayerOrder && !layer.is<layer::UntrainedOutput>() &&
          !binding.preprocessing && binding.names.empty() && !binding.view.order.empty()) {
        notes.push_back(
            fmt::format("the columns of layer {} are not in ONNX's order: the tensor is "
                        "columns.reshape({}).transpose({}); convert again to have them so",
                        layer.name, toString(binding.view.factors), toString(binding.view.order)));
      }
    }
  }
  return notes;
}

}  // namespace lamina
