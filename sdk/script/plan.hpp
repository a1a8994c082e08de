#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "lamina/layers.hpp"
#include "sdk/script/preparation.hpp"

namespace lamina {

/// The calls that load the model, in the form that docs/file-format.md gives. The names of tables
/// and layers in it are plain SAS names. The columns that it adds differ from those to `keep`.
/// `ofInputs` becomes the preparation of the inputs alone, to which training adds its targets.
/// A table that is `prepared` has the columns that the layers read.
nlohmann::ordered_json planOf(const LayerModel& model, const std::string& weightsFile,
                              const std::vector<std::string>& keep, Preparation& ofInputs,
                              bool prepared = false);

/// What tables call the classes of a softmax output, in its layer's order: its labels, or else
/// their numbers in ONNX where those are others. Empty if the server's own numbers will do.
std::vector<std::string> classNamesOf(const LayerModel& model, const Binding& output);

/// What a user of the plan should know of, as sentences.
std::vector<std::string> notesOnPlan(const LayerModel& model);

}  // namespace lamina
