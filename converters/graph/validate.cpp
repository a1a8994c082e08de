#include "converters/graph/validate.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/name_table.hpp"
#include "converters/graph/queries.hpp"
#include "lamina/error.hpp"

namespace lamina {

void checkTensors(const Graph& graph) {
  NameTable<const Node*> producers;
  for (const Node* node : graph.nodes()) {
    for (const std::string& output : node->outputs) {
      if (output.empty()) {
        continue;
      }
      if (const Node* first = std::exchange(producers[output], node)) {
        throw Error(fmt::format("tensor '{}' has two producers: {} and {}", output, mention(*first),
                                mention(*node)));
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
