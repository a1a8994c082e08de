#include "sdk/tools/compose/append.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <type_traits>
#include <unordered_set>

#include "converters/graph/queries.hpp"
#include "converters/onnx/envelope.hpp"
#include "lamina/error.hpp"
#include "sdk/tools/types/inferred_types.hpp"

namespace lamina::tools {
namespace {

/// The elements of a type without a fixed width are all of their source.
int64_t storedBytes(const Tensor& value) {
  return bitsOf(value.type()) == 0 && value.source() != nullptr ? value.source()->size()
                                                                : value.byteSize();
}

bool areEqual(const Tensor& a, const Tensor& b) {
  constexpr int64_t kBlockBytes = 1 << 20;
  const int64_t size = storedBytes(a);
  if (a.type() != b.type() || a.shape() != b.shape() || size != storedBytes(b)) {
    return false;
  }
  std::string left;
  std::string right;
  for (int64_t done = 0; done < size && left == right; done += kBlockBytes) {
    left.resize(std::min(kBlockBytes, size - done));
    right.resize(left.size());
    a.source()->read(a.offset() + done, std::as_writable_bytes(std::span(left)));
    b.source()->read(b.offset() + done, std::as_writable_bytes(std::span(right)));
  }
  return left == right;
}

bool isSameAttribute(const Attribute& a, const Attribute& b) {
  const auto equalsB = [&b]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return areEqual(value, std::get<T>(b));
    } else if constexpr (std::is_same_v<T, OpaqueAttribute>) {
      return value.bytes == std::get<T>(b).bytes;
    } else {
      return value == std::get<T>(b);
    }
  };
  return a.index() == b.index() && std::visit(equalsB, a);
}

bool computeTheSame(const Node& a, const Node& b) {
  const bool isRandom = a.op.starts_with("Random") || isAmong(a.op, "Bernoulli Multinomial");
  return !isRandom && a.op == b.op && a.domain == b.domain && a.overload == b.overload &&
         a.inputs == b.inputs && a.outputs == b.outputs &&
         std::ranges::equal(a.attributes, b.attributes, [](const auto& x, const auto& y) {
           return x.first == y.first && isSameAttribute(x.second, y.second);
         });
}

class Appender {
 public:
  Appender(Graph& graph, const Graph& other) : graph_(graph), other_(other) {}

  std::vector<std::string> run() {
    addOpsets();
    mergeEnvelope(graph_, other_);
    addInitializers();
    addInputs();
    addNodes();
    std::vector<ValueInfo> outputs = graph_.outputs();
    std::ranges::copy_if(other_.outputs(), std::back_inserter(outputs),
                         [this](const ValueInfo& output) { return !graph_.isOutput(output.name); });
    graph_.setOutputs(std::move(outputs));
    return std::move(clashes_);
  }

 private:
  void addOpsets() {
    for (const auto& [domain, version] : other_.opsets()) {
      if (const int64_t own = graph_.opset(domain); own != 0 && own != version) {
        throw Error(fmt::format(
            "the models use unlike opsets of '{}', {} and {}; export them with the same one",
            domain.empty() ? "ai.onnx" : domain, own, version));
      }
      graph_.setOpset(domain, version);
    }
  }

  void addInitializers() {
    for (const std::string& name : other_.initializerNames()) {
      const Tensor& value = *other_.initializer(name);
      const Tensor* own = graph_.initializer(name);
      if (own == nullptr) {
        noteIfDefined(name);
        graph_.addInitializer(name, value);
      } else if (areEqual(*own, value)) {
        sharedConstants_.insert(name);
      } else {
        throw Error(
            fmt::format("the models have different constants named '{}'; keep them apart with "
                        "--rename-io --rename-edges --rename-init",
                        name));
      }
    }
  }

  void addInputs() {
    for (const ValueInfo& input : other_.inputs()) {
      const ValueInfo* own = graph_.input(input.name);
      if (other_.initializer(input.name) == nullptr) {
        const bool isShared = own != nullptr && graph_.initializer(input.name) == nullptr &&
                              areCompatible(own->type, input.type);
        if (!isShared) {
          noteIfDefined(input.name);
        }
      }
      if (own == nullptr) {
        graph_.addInput(input);
      }
    }
  }

  /// Two parts of one model both hold the nodes that compute the constants which they share.
  bool repeatsConstant(const Node& node) const {
    const Node* own = node.outputs.empty() ? nullptr : graph_.producer(node.outputs.front());
    const auto isShared = [this](const std::string& name) {
      return sharedConstants_.contains(name);
    };
    return own != nullptr && std::ranges::all_of(tensorsReadBy(node), isShared) &&
           computeTheSame(*own, node);
  }

  void addNodes() {
    for (const Node* node : other_.nodes()) {
      if (repeatsConstant(*node)) {
        sharedConstants_.insert(node->outputs.begin(), node->outputs.end());
        continue;
      }
      for (const std::string& output : node->outputs) {
        noteIfDefined(output);
        if (const TensorType* type = other_.typeOf(output)) {
          graph_.setType(output, *type);
        }
      }
      Node copy = *node;
      copy.name = other_.givenName(*node);
      graph_.appendNode(std::move(copy));
    }
  }

  void noteIfDefined(const std::string& tensor) {
    if (!tensor.empty() && defines(graph_, tensor)) {
      clashes_.push_back(tensor);
    }
  }

  Graph& graph_;
  const Graph& other_;
  std::unordered_set<std::string> sharedConstants_;
  std::vector<std::string> clashes_;
};

}  // namespace

std::vector<std::string> append(Graph& graph, const Graph& other) {
  return Appender(graph, other).run();
}

}  // namespace lamina::tools
