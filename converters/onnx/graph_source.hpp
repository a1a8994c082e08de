#pragma once

#include <functional>

#include "lamina/graph.hpp"

namespace lamina {

/// Gives the same graph each time. Passes edit their graph, and what must start again after a
/// failure asks this, so that a conversion that succeeds pays for no copy.
using GraphSource = std::function<Graph()>;

/// `graph` must outlive it.
inline GraphSource copiesOf(const Graph& graph) {
  return [&graph] { return graph; };
}

}  // namespace lamina
