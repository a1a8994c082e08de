#pragma once

#include <cstdint>

#include "converters/onnx/graph_source.hpp"
#include "converters/program/notes.hpp"
#include "lamina/graph.hpp"
#include "lamina/layers.hpp"
#include "lamina/options.hpp"

namespace lamina {

/// Whether to look for a batch, or to take the inputs for one sample as they are.
enum class BatchSearch : uint8_t { On, Off };

struct ConvertedGraph {
  /// Legal, and still without a name.
  LayerModel model;
  /// Of the ONNX model's convolutions, matrix products and recurrent cells, for one sample.
  int64_t sourceMultiplyAdds = 0;
  Notes notes;
};

/// The whole way from a loaded graph to layers. Throws Refused, or Error for an invalid model.
ConvertedGraph convertGraph(Graph graph, const GraphSource& source, const ConvertOptions& options,
                            BatchSearch batch = BatchSearch::On);

inline ConvertedGraph convertGraph(const Graph& graph, const ConvertOptions& options,
                                   BatchSearch batch = BatchSearch::On) {
  return convertGraph(graph, copiesOf(graph), options, batch);
}

}  // namespace lamina
