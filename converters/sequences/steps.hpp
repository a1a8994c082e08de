#pragma once

#include <map>
#include <optional>
#include <vector>

#include "converters/program/program.hpp"

namespace lamina::sequence {

/// Constant weights on the right of a product.
struct Weights {
  op::Constant values;
  bool hasRowForEachUnit = false;

  bool operator==(const Weights&) const = default;
};

/// What all steps of one recurrence have in common.
struct CellForm {
  /// Of a plain cell; absent for an LSTM.
  std::optional<op::Function> activation;
  /// Holds token after token.
  TermId sequence = 0;
  Weights ofInput;
  std::vector<float> bias;
  /// Where the gates start within their sum, in ONNX's order.
  Shape gates;

  bool operator==(const CellForm&) const = default;
};

/// One step of a cell, which gives a hidden state.
struct Step {
  CellForm form;
  int64_t token = 0;
  /// The hidden state that it starts from, and its weights; absent if that is zero.
  std::optional<TermId> previous;
  Weights ofState;
  TermId cellState = 0;
  /// Its products with weights.
  std::vector<TermId> products;
};

/// By the instruction that gives the hidden state.
std::map<TermId, Step> stepsOf(const Program& program);

}  // namespace lamina::sequence
