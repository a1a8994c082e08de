#pragma once

#include <map>
#include <string>
#include <vector>

#include "lamina/graph.hpp"

namespace lamina::tools {

/// The types of a graph's tensors, found by sweeping a copy so that the graph stays as it is.
class InferredTypes {
 public:
  /// `graph` must outlive this. A tensor that folds to a constant is typed only if it is `wanted`
  /// or an output, as each is held in memory.
  explicit InferredTypes(const Graph& graph, const std::vector<std::string>& wanted = {});

  /// What was inferred, with the gaps filled from what the graph declares.
  TensorType of(const std::string& tensor) const;
  /// Each names its node, if it has one.
  const std::vector<std::string>& failures() const { return failures_; }

 private:
  const Graph& graph_;
  Graph swept_;
  std::map<std::string, TensorType> declaredOutputs_;
  std::vector<std::string> failures_;
};

/// Whether one tensor could have both types.
bool areCompatible(const TensorType& a, const TensorType& b);

/// Each size as a number, a symbol or "?"; none if the rank is unknown.
std::vector<std::string> sizeTexts(const TensorType& type);

/// As in "float [batch,3,?,?]".
std::string describe(const TensorType& type);

/// As in "'a', 'b'", or "none".
std::string quotedNames(const std::vector<ValueInfo>& values);

}  // namespace lamina::tools
