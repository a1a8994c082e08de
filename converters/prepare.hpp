#pragma once

#include "converters/passes.hpp"

namespace lamina {

/// Makes a graph ready for lowering: sorted, cut to what its outputs need, with functions inlined,
/// constants folded into initializers, and `typeOf` set wherever it can be inferred.
///
/// Throws Error if the model is invalid or `options` do not suit it. Unknown operators and sizes
/// that depend on data are no errors: types are then missing, and lowering refuses.
Compilation prepare(Graph graph, const GraphSource& source, const ConvertOptions& options,
                    BatchSearch batch);

inline Compilation prepare(const Graph& graph, const ConvertOptions& options) {
  return prepare(graph, copiesOf(graph), options, BatchSearch::On);
}

}  // namespace lamina
