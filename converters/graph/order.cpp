#include "converters/graph/order.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

#include "converters/graph/queries.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

// Depth first, on a stack of its own.
std::vector<const Node*> dependencyOrder(const Graph& graph,
                                         const std::vector<const Node*>& roots) {
  struct Visit {
    const Node* node;
    std::vector<std::string> reads;
    size_t next = 0;
  };
  std::vector<const Node*> order;
  std::pmr::monotonic_buffer_resource sideBySide;
  std::pmr::unordered_map<const Node*, bool> finished(&sideBySide);
  std::vector<Visit> stack;
  for (const Node* root : roots) {
    if (finished.emplace(root, false).second) {
      stack.push_back({root, tensorsReadBy(*root)});
    }
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.next == visit.reads.size()) {
        finished[visit.node] = true;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }
      const std::string& tensor = visit.reads[visit.next++];
      const Node* parent = graph.producer(tensor);
      if (parent == nullptr) {
        continue;
      }
      if (const auto [state, isNew] = finished.emplace(parent, false); isNew) {
        stack.push_back({parent, tensorsReadBy(*parent)});
      } else if (!state->second) {
        throw Error(fmt::format("the graph has a cycle: {} reads '{}', which depends on it",
                                mention(*visit.node), tensor));
      }
    }
  }
  return order;
}

}  // namespace

std::vector<const Node*> nodesBehind(const Graph& graph, const std::vector<std::string>& tensors) {
  std::vector<const Node*> producers;
  for (const std::string& tensor : tensors) {
    if (const Node* producer = graph.producer(tensor)) {
      producers.push_back(producer);
    }
  }
  return dependencyOrder(graph, producers);
}

void sortNodes(Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  const std::vector<const Node*> sorted = dependencyOrder(graph, nodes);
  for (auto next = std::ranges::mismatch(sorted, nodes).in1; next != sorted.end(); ++next) {
    Node moved = **next;
    graph.removeNode(moved.name);
    graph.appendNode(std::move(moved));
  }
}

}  // namespace lamina
