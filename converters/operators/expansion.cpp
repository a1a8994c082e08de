#include "converters/operators/expansion.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "converters/graph/order.hpp"
#include "converters/graph/splice.hpp"
#include "lamina/transforms.hpp"

namespace lamina {
namespace {

constexpr int64_t kMostUnrolledNodes = 200'000;

// ONNX keeps the names that begin with two underscores for tools.
constexpr const char* kCause = "__cause";
constexpr const char* kWayOut = "__way_out";

/// A step also takes a node of its own, so that an empty body counts.
int64_t nodesOfStep(const Graph& body) { return static_cast<int64_t>(body.nodeCount()) + 1; }

}  // namespace

Sequence::Sequence(TensorNames tensors)
    : tensors_(std::make_shared<TensorNames>(std::move(tensors))), size_(std::ssize(*tensors_)) {}

Sequence Sequence::inserting(int64_t position, const std::string& tensor) const {
  Sequence longer = position == size_ && size_ == std::ssize(*tensors_) ? *this : Sequence(all());
  longer.tensors_->insert(longer.tensors_->begin() + position, tensor);
  ++longer.size_;
  return longer;
}

Sequence Sequence::erasing(int64_t position) const {
  TensorNames rest = all();
  rest.erase(rest.begin() + position);
  return Sequence(std::move(rest));
}

Expansion::Expansion(Graph& owner, const Node& subject, ExpansionState& shared)
    : graph(owner), node(subject), state(shared) {}

const std::string& Expansion::input(size_t index) const {
  requireValid(has(index), fmt::format("it lacks input {}", index));
  return node.inputs[index];
}

Tensor Expansion::constant(size_t index, std::string_view role) const {
  if (const Tensor* value = graph.initializer(input(index))) {
    return *value;
  }
  throw Refusal(
      fmt::format("it takes its {} from '{}', which depends on the data; layers need a constant",
                  role, input(index)));
}

DataType Expansion::element(const std::string& tensor) const {
  shape(tensor);
  return graph.typeOf(tensor)->element;
}

Shape Expansion::shape(const std::string& tensor) const {
  if (const std::optional<Shape> known = staticShapeOf(graph, tensor)) {
    return *known;
  }
  requireValid(!state.sequences.contains(tensor) && !state.optionals.contains(tensor),
               fmt::format("'{}' is no tensor", tensor));
  throw Refusal(
      fmt::format("the size of '{}' depends on the data; layers have fixed shapes", tensor));
}

const Graph& Expansion::subgraph(std::string_view attribute) const {
  const auto* body = node.attribute<std::shared_ptr<const Graph>>(attribute);
  requireValid(body != nullptr, fmt::format("it has no {}", attribute));
  return **body;
}

NodeAttributes Expansion::attributes(std::string_view passed, std::string_view read) const {
  NodeAttributes kept;
  for (const auto& [key, value] : node.attributes) {
    if (isAmong(key, passed)) {
      kept.emplace(key, value);
    } else if (!isAmong(key, read)) {
      throw Refusal(fmt::format("lamina does not know what its attribute '{}' means here", key));
    }
  }
  return kept;
}

void Expansion::requireRoomFor(int64_t copies, const Graph& body) const {
  if (copies > (kMostUnrolledNodes - state.nodesUnrolled) / nodesOfStep(body)) {
    throw Refusal(
        fmt::format("with its steps, the model unrolls to more than {} nodes, lamina's limit",
                    kMostUnrolledNodes),
        "export the model with fewer steps");
  }
}

void Expansion::countUnrolled(int64_t copies, const Graph& body) {
  requireRoomFor(copies, body);
  state.nodesUnrolled += copies * nodesOfStep(body);
}

std::string Expansion::freshName(std::string_view stem) {
  return graph.freshTensorName(fmt::format("{}/{}", originOf(node), stem));
}

std::string Expansion::store(Tensor value) {
  std::string name = freshName("constant");
  graph.addInitializer(name, std::move(value));
  return name;
}

std::string Expansion::storeInteger(int64_t value, Shape shape) {
  return store(Tensor::ofIntegers(std::move(shape), Shape{value}));
}

std::string Expansion::add(Node spelled) { return addSeveral(1, std::move(spelled)).front(); }

TensorNames Expansion::addSeveral(size_t outputs, Node spelled) {
  spelled.name = fmt::format("{}/{}", originOf(node), spelled.op);
  spelled.outputs.resize(outputs);
  std::ranges::generate(spelled.outputs, [&] { return freshName(spelled.op); });
  return added_.emplace_back(std::move(spelled)).outputs;
}

std::string Expansion::add(std::string_view op, TensorNames inputs, NodeAttributes attributes) {
  return addSeveral(1, op, std::move(inputs), std::move(attributes)).front();
}

TensorNames Expansion::addSeveral(size_t outputs, std::string_view op, TensorNames inputs,
                                  NodeAttributes attributes) {
  const size_t colon = op.find(':');
  const bool qualified = colon != std::string_view::npos;
  return addSeveral(outputs, {.op = std::string(qualified ? op.substr(colon + 1) : op),
                              .inputs = std::move(inputs),
                              .attributes = std::move(attributes),
                              .domain = std::string(qualified ? op.substr(0, colon) : "")});
}

std::string Expansion::reshape(const std::string& tensor, const Shape& shape) {
  return add(spell::reshape(graph, tensor, shape));
}

std::string Expansion::at(const std::string& tensor, int64_t axis, int64_t position) {
  return add(spell::gather({tensor, storeInteger(position)}, axis));
}

std::string Expansion::stack(TensorNames tensors, int64_t axis) {
  for (std::string& tensor : tensors) {
    tensor = add(spell::unsqueeze(graph, tensor, {axis}));
  }
  return add(spell::concat(std::move(tensors), axis));
}

TensorNames Expansion::call(Graph body, const TensorNames& inputs) {
  constantsToInitializers(body);
  sortNodes(body);
  Instance copy = instantiate(graph, body, inputs, originOf(node) + '/');
  std::ranges::move(copy.nodes, std::back_inserter(added_));
  return copy.outputs;
}

void Expansion::give(size_t output, const std::string& tensor) {
  given_.resize(std::max(given_.size(), output + 1));
  given_[output] = tensor;
}

void Expansion::give(const TensorNames& tensors) { given_ = tensors; }

std::vector<const Node*> Expansion::finish() && {
  if (given_.empty()) {
    return {};
  }
  return replaceCall(graph, node, {std::move(added_), std::move(given_)});
}

void markRefused(Graph& graph, const Node& node, TensorNames inputs, const Refusal& refusal) {
  edit(graph, node, [&](Node& marked) {
    marked.inputs = std::move(inputs);
    marked.attributes = {{kCause, std::string(refusal.what())}, {kWayOut, refusal.wayOut()}};
  });
}

std::optional<Refusal> markedRefusal(const Node& node) {
  const auto* cause = node.attribute<std::string>(kCause);
  return cause != nullptr
             ? std::optional(Refusal(*cause, attributeOr<std::string>(node, kWayOut, "")))
             : std::nullopt;
}

}  // namespace lamina
