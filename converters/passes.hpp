#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/names.hpp"
#include "converters/convert.hpp"
#include "converters/idioms/classes.hpp"
#include "converters/idioms/texts.hpp"
#include "converters/translation/translate.hpp"
#include "lamina/graph.hpp"
#include "lamina/layers.hpp"
#include "lamina/options.hpp"

namespace lamina {

/// What the passes hand on.
struct Compilation {
  ConvertOptions options;
  Graph graph;
  /// Of the graph as it was before the first pass. Set only while that is prepared.
  GraphSource source;
  BatchSearch batch = BatchSearch::On;
  /// Empty until the graph is lowered.
  LayerModel model;
  Notes notes;
  /// The tensors that a user can find in the file.
  NameSet fileTensors;
  OutputClasses classes;
  Texts texts;
  /// Of the inputs and outputs that hold a batch.
  NameMap<int64_t> batchAxes;
  bool sorted = false;
  size_t passesDone = 0;
  /// Empty until the graph is translated. They refer to its nodes.
  Program program;
  Refusals refusals;
  /// What has kept a recurrence or attention from the layers for sequences.
  std::optional<std::string> whyUnrolled;
};

struct Pass {
  std::string_view name;
  void (*run)(Compilation& state);
};

/// With LAMINA_CHECK_PASSES set, throws std::logic_error after a pass that leaves the graph, the
/// program or the layers unsound. With LAMINA_DUMP_PASSES=FOLDER, writes them there as text after
/// each.
void runPasses(std::span<const Pass> passes, Compilation& state);

}  // namespace lamina
