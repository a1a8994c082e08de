#pragma once

#include "converters/convert.hpp"

namespace lamina {

/// As `convertGraph`. With `options.split`, the ends of the model that layers cannot hold stay in
/// ONNX; without it, a refusal names that option if it would work.
ConvertedGraph convertOrSplit(Graph graph, const GraphSource& source,
                              const ConvertOptions& options);

}  // namespace lamina
