#pragma once

#include <span>
#include <string_view>

#include "converters/constants/constant_node.hpp"
#include "converters/operators/batch_rules.hpp"
#include "converters/operators/operands.hpp"
#include "converters/operators/shape_rules.hpp"
#include "converters/program/refusal.hpp"

namespace lamina {

class Expansion;

/// What the passes over the graph may ask of an operator. Ranges, gaps, jumps and demands follow
/// from the instructions that its rule writes.
enum Trait : uint32_t {
  /// Each result has the flat index of the element that it comes from.
  KeepsOrder = 1U << 0U,
  /// It only moves elements, so they may be of any type, or none.
  Moves = 1U << 1U,
  /// Its result holds each value of its first input once, and no other.
  SameValues = 1U << 2U,
  /// The values of its result are among those of its operands.
  PicksValues = 1U << 3U,
  /// It adds or subtracts, multiplies, or divides its operands.
  Adds = 1U << 4U,
  Subtracts = 1U << 5U,
  Multiplies = 1U << 6U,
  Divides = 1U << 7U,
  /// Beside constant parameters, it scales and shifts its first input.
  ScalesAndShifts = 1U << 8U,
  /// It sums products of its first two operands.
  Weighs = 1U << 9U,
  Convolves = 1U << 10U,
  /// It takes means or maxima of windows or axes.
  Averages = 1U << 11U,
  Pools = 1U << 12U,
  /// It gives the softmax of its input, or the logarithm of that.
  Softmax = 1U << 13U,
  Logarithmic = 1U << 14U,
  /// It only changes the element type; a second operand only names that type.
  Casts = 1U << 15U,
  /// Its `fold` reads only the shape of its input, which may be data.
  MeasuresShape = 1U << 16U,
  /// Its `fold` refers to the input's source, so a large result takes no memory.
  FoldsLazily = 1U << 17U,
  /// Its `fold` reads 4-bit integers and 8-bit floats.
  FoldsPacked = 1U << 18U,
  /// ONNX Runtime's kernel takes empty operands. Others may crash on them, within this process.
  TakesEmpty = 1U << 19U,
  /// It is never run during conversion: it is random, or its kernel trusts its operands.
  NeverRun = 1U << 20U,
  /// It applies its weights once for each step of a sequence.
  Recurs = 1U << 21U,
  /// Its floating-point constants are weights that the model has learned.
  Learns = 1U << 22U,
  /// The same for its lists of floats.
  LearnsLists = 1U << 23U,
  /// ONNX leaves open how the arithmetic within it rounds.
  Approximates = 1U << 24U,
  /// It is decision trees, whose nodes are its longest lists of integers.
  HoldsTrees = 1U << 25U,
};

/// All that lamina knows of an operator.
struct Operator {
  /// With its domain, if that is not ONNX's own: "com.microsoft:FusedConv".
  std::string_view name;
  /// Says what the first output means, or throws Refusal. Without it, the operator is refused.
  Term (*lower)(Operands& node) = nullptr;
  /// For the manual: what it becomes and what is refused; or else why it is refused.
  std::string_view manual;
  uint32_t traits = 0;
  /// Without it, the operator counts as working across every axis.
  BatchRule batch = nullptr;
  /// Where libonnx lacks the shape, checks too little, or differs from ONNX Runtime.
  ShapeRule shape = nullptr;
  /// For one sample; unknown shapes count as empty.
  int64_t (*multiplyAdds)(const Graph& graph, const Node& node) = nullptr;
  /// Computes a node of constants. Without it, ONNX Runtime does.
  Tensor (*fold)(const ConstantNode& node) = nullptr;
  /// Throws Error for operands that libonnx or ONNX Runtime would not survive.
  void (*check)(const Graph& graph, const Node& node) = nullptr;
  /// Whether this node's results are random, where the operator's need not be.
  bool (*isRandom)(const Graph& graph, const Node& node) = nullptr;
  /// An opset whose schema means the same as the earlier ones, and infers more than they do.
  int64_t inferredAsIn = 0;
  /// Of a refused operator, if there is a better one than ending the model before it.
  std::string_view wayOut;
  /// In place of `lower`: spells the node with simpler ones, before the batch is followed.
  void (*expand)(Expansion& node) = nullptr;
  /// Where libonnx does not give the result's, and it is not that of the first input.
  DataType (*element)(const Graph& graph, const Node& node) = nullptr;
};

/// Exporters counted axes from the end before this opset allowed it, and ONNX Runtime runs that.
inline constexpr int64_t kNegativeAxesOpset = 11;

/// Adds what holds for every operator that computes each element from those in its place.
constexpr Operator elementwise(Operator entry) {
  entry.traits |= KeepsOrder;
  entry.batch = entry.batch != nullptr ? entry.batch : batchOfElementwise;
  return entry;
}

constexpr Operator elementwise(std::string_view name, Term (*lower)(Operands&),
                               std::string_view manual, uint32_t traits = 0) {
  return elementwise({.name = name, .lower = lower, .manual = manual, .traits = traits});
}

template <Term (*kFunction)(const Term&)>
Term lowerUnary(Operands& node) {
  return kFunction(node.input(0));
}

template <Term (*kFunction)(const Term&, const Term&)>
Term lowerBinary(Operands& node) {
  return kFunction(node.input(0), node.input(1));
}

/// For an operator that is one operation of the language, on the same operands.
template <auto kOperation>
Term lowerAs(Operands& node) {
  return emit(kOperation, node.inputs());
}

template <op::Function::Kind kKind>
Term lowerFunction(Operands& node) {
  return emit(kKind, node.input(0));
}

/// The operators of one file, which are one table of the manual.
struct Family {
  std::string_view title;
  std::span<const Operator> operators;
};

/// In the manual's order.
std::span<const Family> families();

/// An entry without a name or a rule, if lamina does not know the node's operator.
const Operator& operatorOf(const Node& node);

/// Whether there is a node, and its operator has one of these traits.
inline bool hasTrait(const Node* node, uint32_t traits) {
  return node != nullptr && (operatorOf(*node).traits & traits) != 0;
}

/// Of convolutions, matrix products and recurrent cells; 0 for any other node.
int64_t multiplyAdds(const Graph& graph, const Node& node);

/// Why an operator without a rule has none.
Refusal refusalOf(const Node& node);

}  // namespace lamina
