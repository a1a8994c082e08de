#include "converters/prepare/validate.hpp"

#include <fmt/format.h>

#include <unordered_map>

#include "converters/graph/queries.hpp"
#include "converters/prepare/schemas.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

constexpr int64_t kOldestOpset = 6;

}  // namespace

void checkOpset(const Graph& graph) {
  const int64_t opset = graph.opset();
  if (opset == 0) {
    throw Error("the model states no opset, so its operators have no defined meaning");
  }
  if (opset < kOldestOpset || opset > newestOpset()) {
    throw Error(fmt::format(
        "the model states opset {}, and lamina reads opsets {} to {}; export it with one of these",
        opset, kOldestOpset, newestOpset()));
  }
}

void checkTensors(const Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  std::unordered_map<std::string_view, const Node*> producers;
  producers.reserve(nodes.size());
  for (const Node* node : nodes) {
    for (const std::string& output : node->outputs) {
      if (output.empty()) {
        continue;
      }
      if (const auto [first, isNew] = producers.emplace(output, node); !isNew) {
        throw Error(fmt::format("tensor '{}' has two producers: {} and {}", output,
                                mention(*first->second), mention(*node)));
      }
      if (graph.initializer(output) != nullptr || graph.input(output) != nullptr) {
        throw Error(fmt::format("tensor '{}' is {} of the model, but {} produces it too", output,
                                graph.initializer(output) != nullptr ? "a constant" : "an input",
                                mention(*node)));
      }
    }
    for (const std::string& tensor : tensorsReadBy(*node)) {
      if (!defines(graph, tensor)) {
        throw Error(
            fmt::format("{} reads tensor '{}', which is not defined", mention(*node), tensor));
      }
    }
  }
}

}  // namespace lamina
