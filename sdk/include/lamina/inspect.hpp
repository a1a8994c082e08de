#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lamina/graph.hpp"
#include "lamina/obstacle.hpp"

namespace lamina {

struct InspectOptions {
  /// Describe each node of this operator, in any letter case: "Conv", or "com.example:Gelu".
  std::string op;
  /// Shapes of inputs, by name, in place of the model's.
  std::map<std::string, Shape> shapes;
};

struct InspectedNode {
  /// Named as in the file, or else `layer<index in the graph>`.
  Node node;
  /// One for each of the node's tensors; empty where it is omitted or unknown.
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
};

struct Inspection {
  /// Without initializers.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// Of the main graph. A domain other than ONNX's comes first, as in "com.example:Gelu".
  std::map<std::string, int64_t> opCounts;
  std::vector<InspectedNode> nodes;
  std::vector<std::string> warnings;

  /// What `convert` and `save` say, given the same shapes: the refusal, or else the error.
  std::vector<Obstacle> obstacles;
  std::vector<std::string> convertibleOutputs;
  std::string conversionError;

  bool converts() const { return obstacles.empty() && conversionError.empty(); }
};

/// Infers types and tries a conversion, which reads the weights. Throws Error only for wrong
/// `shapes`: where inference fails, there is a warning.
Inspection inspect(const Graph& graph, const InspectOptions& options = {});

}  // namespace lamina
