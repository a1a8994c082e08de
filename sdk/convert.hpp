#pragma once

#include <string>

#include "converters/onnx/graph_source.hpp"
#include "lamina/conversion.hpp"

namespace lamina {

/// As the public `convert`, of a `graph` that `source` has given.
Conversion convert(Graph graph, const GraphSource& source, std::string name,
                   const ConvertOptions& options);

}  // namespace lamina
