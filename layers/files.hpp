#pragma once

#include <filesystem>
#include <string>

#include "lamina/layers.hpp"

namespace lamina {

/// Where writeModel puts the model called `name`.
ModelFiles modelFilesIn(const std::filesystem::path& folder, const std::string& name);

/// Writes NAME.layers.json and its weights into `folder`, which is created if need be. Either both
/// replace an earlier pair, or Error is thrown and that pair stays. Rejects an illegal model.
ModelFiles writeModel(const LayerModel& model, const std::filesystem::path& folder);

/// Reads a layers JSON and opens its weights, which stay in their file. Throws Error unless the
/// two are a legal pair.
LayerModel readModel(const std::filesystem::path& layersJson);

}  // namespace lamina
