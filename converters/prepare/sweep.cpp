#include "converters/prepare/sweep.hpp"

#include <fmt/format.h>

#include "converters/graph/queries.hpp"
#include "converters/prepare/fold.hpp"
#include "converters/prepare/infer.hpp"
#include "converters/prepare/order.hpp"
#include "converters/prepare/splice.hpp"
#include "lamina/error.hpp"
#include "lamina/transforms.hpp"

namespace lamina {
namespace {

class Sweep {
 public:
  Sweep(Graph& graph, const SweepOptions& options) : graph_(graph), options_(options) {}

  std::vector<SweepFailure> run() {
    if (options_.fold) {
      constantsToInitializers(graph_);
    }
    schedule(graph_.nodes());
    std::vector<SweepFailure> failures;
    while (!pending_.empty()) {
      const Node& node = *pending_.back();
      pending_.pop_back();
      try {
        visit(node);
      } catch (const Error& error) {
        const std::string message = fmt::format("{}: {}", mention(node), error.what());
        if (!options_.keepGoing) {
          throw Error(message);
        }
        failures.push_back({node.name, message});
        setTypes(node, std::vector<TensorType>(node.outputs.size()));
      }
    }
    std::vector<ValueInfo> outputs = graph_.outputs();
    for (ValueInfo& output : outputs) {
      const TensorType* type = graph_.typeOf(output.name);
      output.type = type != nullptr ? *type : TensorType{};
    }
    graph_.setOutputs(std::move(outputs));
    return failures;
  }

 private:
  void schedule(const std::vector<const Node*>& nodes) {
    pending_.insert(pending_.end(), nodes.rbegin(), nodes.rend());
  }

  void visit(const Node& node) {
    if (options_.fold && qualifiedOp(node) == "If") {
      if (const std::optional<Tensor> condition = constantInput(graph_, node, 0)) {
        takeBranch(node, *condition);
        return;
      }
    }
    std::vector<TensorType> types =
        inferOutputs(graph_, node, std::bind_front(&Sweep::inferSubgraph, this));
    const auto values = options_.fold ? folder_.fold(graph_, node, types) : std::nullopt;
    if (!values) {
      setTypes(node, std::move(types));
      return;
    }
    const std::vector<std::string> outputs = node.outputs;
    const std::vector<std::string> inputs = tensorsReadBy(node);
    graph_.removeNode(std::string(node.name));
    for (const std::string& input : inputs) {
      if (graph_.readerCount(input) == 0 && !graph_.isOutput(input)) {
        graph_.removeInitializer(input);
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].empty()) {
        graph_.addInitializer(outputs[i], (*values)[i]);
      }
    }
  }

  void setTypes(const Node& node, std::vector<TensorType> types) {
    for (size_t i = 0; i < types.size(); ++i) {
      const bool known = types[i].element != DataType::Undefined || !types[i].opaque.empty();
      if (!node.outputs[i].empty() && (known || graph_.typeOf(node.outputs[i]) != nullptr)) {
        graph_.setType(node.outputs[i], std::move(types[i]));
      }
    }
  }

  void takeBranch(const Node& node, const Tensor& condition) {
    if (condition.size() != 1) {
      throw Error(fmt::format("its condition has shape {}", toString(condition.shape())));
    }
    const char* key = condition.integers().front() != 0 ? "then_branch" : "else_branch";
    const auto* branch = node.attribute<std::shared_ptr<const Graph>>(key);
    if (branch == nullptr) {
      throw Error(fmt::format("it has no {}", key));
    }
    Graph body = **branch;
    constantsToInitializers(body);
    sortNodes(body);
    schedule(splice(graph_, node, body, ""));
  }

  // A subgraph may be invalid for the sizes at hand and yet never run, so failures do not count.
  std::vector<TensorType> inferSubgraph(const Graph& subgraph, std::vector<TensorType> inputs) {
    Graph body = subgraph;
    for (const auto& [domain, version] : graph_.opsets()) {
      body.setOpset(domain, version);
    }
    for (size_t i = 0; i < std::min(inputs.size(), body.inputs().size()); ++i) {
      body.setType(body.inputs()[i].name, std::move(inputs[i]));
    }
    for (const std::string& captured : subgraph.captures()) {
      if (const Tensor* value = graph_.initializer(captured)) {
        body.addInitializer(captured, *value);
      } else {
        const TensorType* type = graph_.typeOf(captured);
        body.addInput({captured, type != nullptr ? *type : TensorType{}});
      }
    }
    sortNodes(body);
    sweep(body, {.fold = options_.fold, .keepGoing = true});
    std::vector<TensorType> outputs;
    for (size_t i = 0; i < body.outputs().size(); ++i) {
      outputs.push_back(body.outputs()[i].type);
      if (outputs[i].element == DataType::Undefined && outputs[i].opaque.empty()) {
        outputs[i] = {.element = subgraph.outputs()[i].type.element};
      }
    }
    return outputs;
  }

  Graph& graph_;
  SweepOptions options_;
  ConstantFolder folder_;
  // The next node is the last.
  std::vector<const Node*> pending_;
};

}  // namespace

std::vector<SweepFailure> sweep(Graph& graph, const SweepOptions& options) {
  return Sweep(graph, options).run();
}

}  // namespace lamina
