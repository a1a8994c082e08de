#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "lamina/tensor.hpp"

namespace lamina {

class Graph;

/// What is known of a tensor without its data.
struct TensorType {
  /// Undefined if unknown, or if the value is no tensor but a sequence or a map.
  DataType element = DataType::Undefined;
  /// Absent if the rank is unknown. An unknown size is -1.
  std::optional<Shape> shape;
  /// The symbol of each size, such as "batch"; empty, or as long as the shape.
  std::vector<std::string> symbols;
  /// The serialised TypeProto of a value that is no tensor.
  std::string opaque;

  /// Whether the element type and every size are known.
  bool isStatic() const;
};

/// An input or output of a graph.
struct ValueInfo {
  std::string name;
  TensorType type;
  /// A serialised ValueInfoProto with the doc string, metadata and denotations, if it has any.
  std::string annotations;
};

/// A serialised AttributeProto of a kind that lamina only carries along.
struct OpaqueAttribute {
  std::string bytes;
};

using Attribute =
    std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                 std::vector<std::string>, std::shared_ptr<const Graph>, OpaqueAttribute>;

struct Node {
  std::string name;
  std::string op;
  /// Tensor names; an omitted optional one is empty.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  /// Empty for ONNX's own operators.
  std::string domain;
  /// The nodes of the file that this one stands for, as the file spells them. The loader sets it
  /// to the node's own name, or `<op>_<index>`; a transform that merges nodes joins their lists.
  std::vector<std::string> origins;
  /// Chooses among local functions of one name.
  std::string overload;
  /// A serialised NodeProto with the doc string, metadata and devices, if it has any.
  std::string annotations;

  /// The attribute, or null if it is absent or no T.
  template <class T>
  const T* attribute(std::string_view key) const {
    const auto found = attributes.find(key);
    return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  }
};

/// The node's inputs, then what its subgraphs take from outside; no repeats and no empty names.
std::vector<std::string> tensorsReadBy(const Node& node);

/// An editable ONNX model. It validates nothing, so it may be partial, unsorted or cyclic.
///
/// A node keeps its address until it is removed. Lookups give null for an unknown name, and take
/// no longer in a larger graph; edits keep them current, and give false for an unknown name. An
/// edit's time grows only with the size of its node and the logarithm of a tensor's readers.
class Graph {
 public:
  Graph();
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(const Graph& other);
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  /// The version of an operator set; 0 if the model does not import it.
  int64_t opset(std::string_view domain = "") const;
  void setOpset(const std::string& domain, int64_t version);
  const std::map<std::string, int64_t, std::less<>>& opsets() const;

  /// The nodes as they are now, in order; safe to hold across edits of other nodes.
  std::vector<const Node*> nodes() const;
  size_t nodeCount() const;
  /// Here and in the edits, a name may keep the `/` that the file spells it with.
  const Node* node(std::string_view name) const;
  /// The name that a node of this graph came with, which may be empty or repeated.
  const std::string& givenName(const Node& node) const;
  /// Takes linear time.
  std::optional<size_t> nodeIndex(std::string_view name) const;
  const Node* producer(std::string_view tensor) const;
  /// Whether the tensor has one source only: a node, an input, or an initializer.
  bool isDefinedOnce(std::string_view tensor) const;
  /// In order, without repeats. A node reads what its subgraphs take from this graph, too.
  std::vector<const Node*> readers(std::string_view tensor) const;
  size_t readerCount(std::string_view tensor) const;
  std::vector<const Node*> parents(const Node& node) const;
  std::vector<const Node*> children(const Node& node) const;

  /// A node's name is made unique: an unnamed one becomes `<op>_<index>`, and `/` becomes `_`.
  const Node& appendNode(Node node);
  /// These three rewire nothing. A replaced node keeps its address. For `<index>` they take the
  /// number of nodes.
  bool insertNodeAfter(std::string_view name, Node node);
  bool replaceNode(std::string_view name, Node node);
  bool removeNode(std::string_view name);

  const std::vector<ValueInfo>& inputs() const;
  /// The inputs that have no initializer.
  std::vector<ValueInfo> dataInputs() const;
  const ValueInfo* input(std::string_view name) const;
  void addInput(ValueInfo input);
  void addInputs(std::vector<ValueInfo> inputs);
  bool replaceInput(std::string_view name, ValueInfo input);
  void setInputs(std::vector<ValueInfo> inputs);

  const std::vector<ValueInfo>& outputs() const;
  bool isOutput(std::string_view tensor) const;
  void setOutputs(std::vector<ValueInfo> outputs);

  /// In order.
  std::vector<std::string> initializerNames() const;
  const Tensor* initializer(std::string_view name) const;
  /// Replaces the value if the name is taken.
  void addInitializer(const std::string& name, Tensor value);
  void addInitializers(std::vector<std::pair<std::string, Tensor>> values);
  bool replaceInitializer(std::string_view name, const std::string& newName, Tensor value);
  bool removeInitializer(std::string_view name);
  /// The node's constant inputs, by name.
  std::map<std::string, Tensor> constantsOf(const Node& node) const;

  /// Drops the inputs and initializers that no node reads and that are no outputs.
  void removeUnread();

  /// The type of an initializer, else what `setType` gave, else that of a declared input.
  const TensorType* typeOf(std::string_view tensor) const;
  void setType(const std::string& tensor, TensorType type);

  /// The tensors that are read or output but not defined: what a subgraph takes from outside.
  std::vector<std::string> captures() const;

  /// `stem`, with a suffix if a tensor here or in a subgraph has that name. Never the same twice.
  std::string freshTensorName(const std::string& stem);

  /// What the file holds beside the above: metadata, functions, annotations. Copies share it.
  struct Envelope;
  const std::shared_ptr<const Envelope>& envelope() const;
  void setEnvelope(std::shared_ptr<const Envelope> envelope);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lamina
