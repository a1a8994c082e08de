#include "lamina/graph.hpp"

#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "base/name_table.hpp"
#include "base/names.hpp"
#include "converters/graph/node_table.hpp"
#include "converters/graph/queries.hpp"

namespace lamina {
namespace {

/// Inputs or outputs in order, with an index. Of repeated names, the first is found.
class ValueList {
 public:
  const std::vector<ValueInfo>& all() const { return values_; }

  const ValueInfo* find(std::string_view name) const {
    const size_t* index = lookUp(indices_, name);
    return index == nullptr ? nullptr : &values_[*index];
  }

  void add(ValueInfo value) {
    indices_.emplace(value.name, values_.size());
    values_.push_back(std::move(value));
  }

  bool replace(std::string_view name, ValueInfo value) {
    const auto found = indices_.find(name);
    if (found == indices_.end()) {
      return false;
    }
    const size_t index = found->second;
    indices_.erase(found);
    indices_.emplace(value.name, index);
    values_[index] = std::move(value);
    return true;
  }

  void assign(std::vector<ValueInfo> values) {
    *this = {};
    for (ValueInfo& value : values) {
      add(std::move(value));
    }
  }

 private:
  std::vector<ValueInfo> values_;
  NameMap<size_t> indices_;
};

struct Initializer {
  Initializer(Tensor tensor, int64_t place)
      : value(std::move(tensor)), type{value.type(), value.shape()}, position(place) {}

  Tensor value;
  TensorType type;
  int64_t position;
};

std::vector<const Node*> nodesOf(const NodeTable::EntrySet& entries) {
  std::vector<const Node*> nodes;
  nodes.reserve(entries.size());
  for (const NodeTable::Entry* entry : entries) {
    nodes.push_back(&entry->node);
  }
  return nodes;
}

template <class Visit>
void forEachSubgraph(const Node& node, const Visit& visit) {
  for (const auto& [name, value] : node.attributes) {
    const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&value);
    if (subgraph != nullptr && *subgraph != nullptr) {
      visit(**subgraph);
    }
  }
}

std::string_view canonicalDomain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

}  // namespace

bool TensorType::isStatic() const {
  return element != DataType::Undefined && shape &&
         std::ranges::all_of(*shape, [](int64_t size) { return size >= 0; });
}

std::vector<std::string> tensorsReadBy(const Node& node) {
  std::vector<std::string> tensors;
  NameSet seen;
  const auto add = [&](const std::vector<std::string>& names) {
    std::ranges::copy_if(names, std::back_inserter(tensors), [&](const std::string& name) {
      return !name.empty() && seen.insert(name).second;
    });
  };
  add(node.inputs);
  forEachSubgraph(node, [&](const Graph& subgraph) { add(subgraph.captures()); });
  return tensors;
}

struct Graph::State {
  std::map<std::string, int64_t, std::less<>> opsets;
  NodeTable nodes;
  ValueList inputs;
  ValueList outputs;
  /// Absent for one that has been removed.
  NameTable<std::optional<Initializer>> initializers;
  int64_t nextInitializerPosition = 0;
  NameTable<TensorType> types;
  /// Fresh names that were handed out, and the names in subgraphs, which ONNX forbids to shadow.
  NameSet reservedNames;
  Suffixes suffixes;
  std::shared_ptr<const Envelope> envelope;

  const Initializer* initializer(std::string_view name) const {
    const std::optional<Initializer>* entry = initializers.find(name);
    return entry != nullptr && *entry ? &**entry : nullptr;
  }

  void reserveSubgraphNames(const Node& node) {
    forEachSubgraph(node, [this](const Graph& subgraph) {
      const State& inner = *subgraph.state_;
      reservedNames.insert(inner.reservedNames.begin(), inner.reservedNames.end());
      for (const auto& [name, uses] : inner.nodes.tensors()) {
        reservedNames.insert(name);
      }
      for (const auto& [name, entry] : inner.initializers) {
        if (entry) {
          reservedNames.insert(name);
        }
      }
      for (const ValueInfo& input : inner.inputs.all()) {
        reservedNames.insert(input.name);
      }
    });
  }
};

Graph::Graph() : state_(std::make_unique<State>()) {}
Graph::Graph(const Graph& other) : state_(std::make_unique<State>(*other.state_)) {}
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(const Graph& other) { return *this = Graph(other); }
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

int64_t Graph::opset(std::string_view domain) const {
  const int64_t* version = lookUp(state_->opsets, canonicalDomain(domain));
  return version == nullptr ? 0 : *version;
}

void Graph::setOpset(const std::string& domain, int64_t version) {
  state_->opsets[std::string(canonicalDomain(domain))] = version;
}

const std::map<std::string, int64_t, std::less<>>& Graph::opsets() const { return state_->opsets; }

std::vector<const Node*> Graph::nodes() const {
  std::vector<const Node*> all;
  all.reserve(nodeCount());
  for (const NodeTable::Entry& entry : state_->nodes.entries()) {
    all.push_back(&entry.node);
  }
  return all;
}

size_t Graph::nodeCount() const { return state_->nodes.entries().size(); }

const Node* Graph::node(std::string_view name) const {
  const NodeTable::Entry* entry = state_->nodes.find(name);
  return entry == nullptr ? nullptr : &entry->node;
}

const std::string& Graph::givenName(const Node& node) const {
  const NodeTable::Entry* entry = state_->nodes.find(node.name);
  return entry == nullptr ? node.name : entry->givenName;
}

std::optional<size_t> Graph::nodeIndex(std::string_view name) const {
  size_t index = 0;
  for (const NodeTable::Entry& entry : state_->nodes.entries()) {
    if (entry.node.name == name) {
      return index;
    }
    ++index;
  }
  return std::nullopt;
}

const Node* Graph::producer(std::string_view tensor) const {
  const NodeTable::EntrySet& producers = state_->nodes.uses(tensor).producers;
  return producers.empty() ? nullptr : &(*producers.begin())->node;
}

bool Graph::isDefinedOnce(std::string_view tensor) const {
  const bool isGiven = input(tensor) != nullptr || initializer(tensor) != nullptr;
  return state_->nodes.uses(tensor).producers.size() == (isGiven ? 0 : 1);
}

std::vector<const Node*> Graph::readers(std::string_view tensor) const {
  return nodesOf(state_->nodes.uses(tensor).readers);
}

size_t Graph::readerCount(std::string_view tensor) const {
  return state_->nodes.uses(tensor).readers.size();
}

std::vector<const Node*> Graph::parents(const Node& node) const {
  std::vector<const Node*> found;
  std::unordered_set<const Node*> seen;
  for (const std::string& tensor : tensorsReadBy(node)) {
    const Node* parent = producer(tensor);
    if (parent != nullptr && seen.insert(parent).second) {
      found.push_back(parent);
    }
  }
  return found;
}

std::vector<const Node*> Graph::children(const Node& node) const {
  NodeTable::EntrySet found;
  for (const std::string& tensor : node.outputs) {
    const NodeTable::EntrySet& entries = state_->nodes.uses(tensor).readers;
    found.insert(entries.begin(), entries.end());
  }
  return nodesOf(found);
}

const Node& Graph::appendNode(Node node) {
  state_->reserveSubgraphNames(node);
  return state_->nodes.append(std::move(node));
}

bool Graph::insertNodeAfter(std::string_view name, Node node) {
  state_->reserveSubgraphNames(node);
  return state_->nodes.insertAfter(name, std::move(node));
}

bool Graph::replaceNode(std::string_view name, Node node) {
  state_->reserveSubgraphNames(node);
  return state_->nodes.replace(name, std::move(node));
}

bool Graph::removeNode(std::string_view name) { return state_->nodes.remove(name); }

const std::vector<ValueInfo>& Graph::inputs() const { return state_->inputs.all(); }

std::vector<ValueInfo> Graph::dataInputs() const {
  std::vector<ValueInfo> data;
  std::ranges::copy_if(inputs(), std::back_inserter(data),
                       [this](const ValueInfo& info) { return initializer(info.name) == nullptr; });
  return data;
}

const ValueInfo* Graph::input(std::string_view name) const { return state_->inputs.find(name); }

void Graph::addInput(ValueInfo input) { state_->inputs.add(std::move(input)); }

void Graph::addInputs(std::vector<ValueInfo> inputs) {
  for (ValueInfo& info : inputs) {
    addInput(std::move(info));
  }
}

bool Graph::replaceInput(std::string_view name, ValueInfo input) {
  return state_->inputs.replace(name, std::move(input));
}

void Graph::setInputs(std::vector<ValueInfo> inputs) { state_->inputs.assign(std::move(inputs)); }

const std::vector<ValueInfo>& Graph::outputs() const { return state_->outputs.all(); }

bool Graph::isOutput(std::string_view tensor) const {
  return state_->outputs.find(tensor) != nullptr;
}

void Graph::setOutputs(std::vector<ValueInfo> outputs) {
  state_->outputs.assign(std::move(outputs));
}

std::vector<std::string> Graph::initializerNames() const {
  std::map<int64_t, const std::string*> byPosition;
  for (const auto& [name, entry] : state_->initializers) {
    if (entry) {
      byPosition.emplace(entry->position, &name);
    }
  }
  std::vector<std::string> names;
  names.reserve(byPosition.size());
  for (const auto& [position, name] : byPosition) {
    names.push_back(*name);
  }
  return names;
}

const Tensor* Graph::initializer(std::string_view name) const {
  const Initializer* entry = state_->initializer(name);
  return entry == nullptr ? nullptr : &entry->value;
}

void Graph::addInitializer(const std::string& name, Tensor value) {
  const Initializer* old = state_->initializer(name);
  const int64_t position = old == nullptr ? state_->nextInitializerPosition++ : old->position;
  state_->initializers[name] = Initializer(std::move(value), position);
}

void Graph::addInitializers(std::vector<std::pair<std::string, Tensor>> values) {
  for (auto& [name, value] : values) {
    addInitializer(name, std::move(value));
  }
}

bool Graph::replaceInitializer(std::string_view name, const std::string& newName, Tensor value) {
  const Initializer* old = state_->initializer(name);
  if (old == nullptr) {
    return false;
  }
  state_->initializers[newName] = Initializer(std::move(value), old->position);
  if (name != newName) {
    removeInitializer(name);
  }
  return true;
}

bool Graph::removeInitializer(std::string_view name) {
  std::optional<Initializer>* entry = state_->initializers.find(name);
  return entry != nullptr && std::exchange(*entry, std::nullopt).has_value();
}

std::map<std::string, Tensor> Graph::constantsOf(const Node& node) const {
  std::map<std::string, Tensor> constants;
  for (const std::string& name : node.inputs) {
    if (const Tensor* value = initializer(name)) {
      constants.emplace(name, *value);
    }
  }
  return constants;
}

void Graph::removeUnread() {
  const auto isUnread = [this](const std::string& name) {
    return readerCount(name) == 0 && !isOutput(name);
  };
  std::vector<ValueInfo> kept = inputs();
  std::erase_if(kept, [&](const ValueInfo& info) { return isUnread(info.name); });
  setInputs(std::move(kept));
  for (const auto& [name, entry] : state_->initializers) {
    if (isUnread(name)) {
      removeInitializer(name);
    }
  }
}

const TensorType* Graph::typeOf(std::string_view tensor) const {
  if (const Initializer* entry = state_->initializer(tensor)) {
    return &entry->type;
  }
  if (const TensorType* type = state_->types.find(tensor)) {
    return type;
  }
  const ValueInfo* declared = input(tensor);
  return declared == nullptr ? nullptr : &declared->type;
}

void Graph::setType(const std::string& tensor, TensorType type) {
  state_->types[tensor] = std::move(type);
}

std::vector<std::string> Graph::captures() const {
  std::set<std::string> names;
  for (const auto& [name, uses] : state_->nodes.tensors()) {
    if (!uses.readers.empty() && !defines(*this, name)) {
      names.insert(name);
    }
  }
  for (const ValueInfo& output : outputs()) {
    if (!defines(*this, output.name)) {
      names.insert(output.name);
    }
  }
  return {names.begin(), names.end()};
}

std::string Graph::freshTensorName(const std::string& stem) {
  std::string fresh = state_->suffixes.firstFree(stem, [this](const std::string& name) {
    return name.empty() || state_->nodes.tensors().find(name) != nullptr ||
           typeOf(name) != nullptr || isOutput(name) || state_->reservedNames.contains(name);
  });
  state_->reservedNames.insert(fresh);
  return fresh;
}

const std::shared_ptr<const Graph::Envelope>& Graph::envelope() const { return state_->envelope; }

void Graph::setEnvelope(std::shared_ptr<const Envelope> envelope) {
  state_->envelope = std::move(envelope);
}

}  // namespace lamina
