#pragma once

#include <string>
#include <vector>
#include "base/names.hpp"
#include "converters/idioms/texts.hpp"
#include "converters/program/notes.hpp"
#include "converters/translation/translate.hpp"
#include "lamina/layers.hpp"
#include "lamina/options.hpp"
#include "layers/profile.hpp"

namespace lamina {

Profile profileOf(const ConvertOptions& options);

/// A model as the back ends take it.
struct Translated {
  /// For the model's two ends, and for ways out.
  const Graph& graph;
  const Program& program;
  const Refusals& refusals;
  /// The tensors that a user can find in the file.
  const NameSet& fileTensors;
  const Texts& texts;
};

/// The back end for maps: fills the layers and bindings of `model`, unfused. Throws Refused with
/// every obstacle, those of the translation included.
void lower(const Translated& source, const ConvertOptions& options, LayerModel& model,
           Notes& notes);

}  // namespace lamina
