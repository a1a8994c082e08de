#pragma once

#include <string>
#include <vector>

#include "lamina/error.hpp"

namespace lamina {

/// One reason why a model cannot be converted exactly.
struct Obstacle {
  /// The node's name and operator; both empty if the model as a whole is the cause.
  std::string node;
  std::string op;
  std::string cause;
  std::string wayOut;
  /// Of the operator; empty for ONNX's own.
  std::string domain;
};

/// Thrown for a valid model that has no exact form on the server.
class Refused : public Error {
 public:
  Refused(std::vector<Obstacle> obstacles, std::vector<std::string> convertibleOutputs);

  /// Every independent obstacle, in graph order.
  const std::vector<Obstacle>& obstacles() const { return obstacles_; }
  /// A value for ConvertOptions::outputs that ends the model before all obstacles; empty if there
  /// is none.
  const std::vector<std::string>& convertibleOutputs() const { return convertibleOutputs_; }

 private:
  std::vector<Obstacle> obstacles_;
  std::vector<std::string> convertibleOutputs_;
};

}  // namespace lamina
