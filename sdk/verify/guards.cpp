#include "sdk/verify/guards.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "converters/graph/queries.hpp"

namespace lamina {
namespace {

/// ONNX Runtime's message names the node that fails.
constexpr std::string_view kGuardName = "operand_out_of_reach";

/// A grid spans the map from -1 to 1. From here on even a cubic window lies outside it.
constexpr float kOutside = 8;
/// In half cells: up to here, float32 holds a coordinate and the edges between cells.
constexpr float kFarthestReflection = 1 << 23;

bool isGridSample(const Node& node) {
  return qualifiedOp(node) == "GridSample" && node.inputs.size() == 2;
}

bool dividesByWholeData(const Node& node, const Graph& analysed) {
  if (!isAmong(qualifiedOp(node), "Div Mod") || node.inputs.size() != 2) {
    return false;
  }
  const std::string& divisor = node.inputs[1];
  const TensorType* type = analysed.typeOf(divisor);
  return type != nullptr && type->element != DataType::Undefined && !isFloating(type->element) &&
         (analysed.producer(divisor) != nullptr || analysed.input(divisor) != nullptr);
}

bool holdsUnsafeNode(const Node& node, const Graph& analysed) {
  bool found = false;
  forEachNested(node, [&](const Node& inner) {
    found = found || isGridSample(inner) || dividesByWholeData(inner, analysed);
  });
  return found;
}

/// The nodes that come before an unsafe one. Each function gives the name of its result.
class Guard {
 public:
  /// `root` gives names that no subgraph has.
  explicit Guard(Graph& root) : root_(root) {}

  std::string safeGrid(const Node& sampler) {
    std::string grid = sampler.inputs[1];
    const auto likeGrid = [&](const std::string& x) { return add("CastLike", {x, grid}); };
    const bool reflects = attributeOr<std::string>(sampler, "padding_mode", "") == "reflection";
    std::string reach =
        constant({}, reflects ? kFarthestReflection : std::numeric_limits<float>::max());
    if (reflects) {
      const std::string sizes = add("Shape", {sampler.inputs[0]}, {{"start", int64_t{2}}});
      reach = add("Div", {reach, largest(cast(sizes, DataType::Float))});
    }
    const std::string zero =
        zeroIfAll(add("LessOrEqual", {add("Abs", {cast(grid, DataType::Float)}), reach}));
    if (!reflects) {
      grid =
          add("Clip", {grid, likeGrid(constant({}, -kOutside)), likeGrid(constant({}, kOutside))});
    }
    return add("Add", {grid, likeGrid(zero)});
  }

  /// The check goes into its shape, since Reshape takes every type and Add does not.
  std::string safeDivisor(const std::string& divisor) {
    const std::string zero = cast(zeroIfAll(cast(divisor, DataType::Bool)), DataType::Int64);
    return add("Reshape", {divisor, add("Add", {add("Shape", {divisor}), zero})});
  }

  std::vector<Node> take() && { return std::move(nodes_); }

 private:
  std::string add(const char* op, std::vector<std::string> inputs,
                  decltype(Node::attributes) attributes = {}) {
    nodes_.push_back({.op = op,
                      .inputs = std::move(inputs),
                      .outputs = {root_.freshTensorName("guard")},
                      .attributes = std::move(attributes)});
    return nodes_.back().outputs[0];
  }

  std::string constant(const Shape& shape, float value) {
    return add("Constant", {}, {{"value", Tensor::ofFloats(shape, {value})}});
  }

  std::string cast(const std::string& x, DataType type) {
    return add("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
  }

  std::string largest(const std::string& x) {
    return add("ReduceMax", {x}, {{"keepdims", int64_t{0}}});
  }

  /// ONNX has no assertion, but Gather checks its index: 1 lies beyond a table of one zero.
  std::string zeroIfAll(const std::string& truths) {
    const std::string index = largest(cast(add("Not", {truths}), DataType::Int32));
    std::string zero = add("Gather", {constant({1}, 0), index});
    nodes_.back().name = root_.freshTensorName(std::string(kGuardName));
    return zero;
  }

  Graph& root_;
  std::vector<Node> nodes_;
};

void guardWithin(Graph& graph, Graph& root, const Graph& analysed) {
  for (const Node* original : graph.nodes()) {
    if (!holdsUnsafeNode(*original, analysed)) {
      continue;
    }
    Node node = *original;
    const std::string name = node.name;
    for (auto& [key, attribute] : node.attributes) {
      if (auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute)) {
        auto copy = std::make_shared<Graph>(**body);
        guardWithin(*copy, root, analysed);
        *body = std::move(copy);
      }
    }
    Guard guard(root);
    if (isGridSample(node)) {
      node.inputs[1] = guard.safeGrid(node);
    } else if (dividesByWholeData(node, analysed)) {
      node.inputs[1] = guard.safeDivisor(node.inputs[1]);
    }
    std::vector<Node> nodes = std::move(guard).take();
    nodes.push_back(std::move(node));
    for (; nodes.size() > 1; nodes.pop_back()) {
      graph.insertNodeAfter(name, std::move(nodes.back()));
    }
    graph.replaceNode(name, std::move(nodes.front()));
  }
}

}  // namespace

bool needsGuards(const Graph& analysed) {
  return std::ranges::any_of(analysed.nodes(),
                             [&](const Node* node) { return holdsUnsafeNode(*node, analysed); });
}

void addGuards(Graph& graph, const Graph& analysed) { guardWithin(graph, graph, analysed); }

bool isFromGuard(const Error& error) {
  return std::string_view(error.what()).find(kGuardName) != std::string_view::npos;
}

}  // namespace lamina
