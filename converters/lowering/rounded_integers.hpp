#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/names.hpp"
#include "converters/operators/operands.hpp"
#include "lamina/graph.hpp"

namespace lamina {

/// Follows the integers that may outgrow float32, as those that a model makes from floats do. Such
/// a one is exact while it is small, and rounded like a float beyond that. So it may be clipped,
/// compared with a small one, used as an index or cast to float; its last digits may not be read.
class RoundedIntegers {
 public:
  /// `bounded` are the nodes whose results are known to stay small, whatever their facts say.
  RoundedIntegers(const Graph& graph, const Values& values, const std::set<const Node*>& bounded)
      : graph_(graph), values_(values), bounded_(bounded) {}

  /// Takes a result before a narrow type wraps it. Throws Refusal if it could be wrong.
  void follow(const Node& node, const std::string& output, const Value& result);

  bool contains(const std::string& tensor) const { return rounded_.contains(tensor); }

 private:
  struct Rounding {
    /// The first node that rounds.
    const Node* origin;
    /// The size up to which the values are exact.
    double exactTo;
  };

  double sizeOf(const std::string& tensor) const;
  double sizeOfOthers(const Node& node, size_t input) const;
  bool roundsExactOperands(const Node& node, Interval result) const;
  /// What is left of the rounding of one operand in the result.
  std::optional<Rounding> passedOn(const Node& node, size_t input, const std::string& output) const;

  const Graph& graph_;
  const Values& values_;
  const std::set<const Node*>& bounded_;
  NameMap<Rounding> rounded_;
};

}  // namespace lamina
