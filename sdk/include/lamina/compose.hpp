#pragma once

#include <string>
#include <vector>

#include "lamina/graph.hpp"

// Makes one model of several. Equal tensor names are one tensor. Every function throws Error for
// unlike opsets, and for constants or functions that share a name but differ.

namespace lamina::compose {

/// The later model's readers of `to` read the earlier model's `from`.
struct Link {
  std::string from;
  std::string to;
};

/// Which names get the suffix `_sg1` in the earlier model and `_sg2` in the later one. Linked
/// tensors and empty names never do, and a name that would become a linked one is numbered first.
struct Renaming {
  bool nodes = true;
  /// The declarations of inputs and outputs.
  bool io = false;
  /// What nodes read and write.
  bool edges = false;
  bool initializers = false;
};

struct Composition {
  Graph graph;
  std::vector<std::string> warnings;
};

struct Options {
  /// From an output to an input; both declarations are dropped.
  std::vector<Link> matches;
  /// Between any tensors; declarations stay.
  std::vector<Link> edges;
  Renaming rename;
};

/// Whether the result must be a valid model.
enum class Complete { No, Yes };

/// Appends `b` to `a`; either may be partial. A link with an unknown name is only a warning.
Composition concat(const Graph& a, const Graph& b, const Options& options = {},
                   Complete complete = Complete::No);

// The rest give valid models. An unknown name, a clash of names, and a match of unlike types or
// shapes are errors.

/// Feeds `b` from `a`. Without any link, outputs are matched with the inputs of the same name.
Composition merge(const Graph& a, const Graph& b, const Options& options = {});

/// Feeds `child` from two parents.
Composition join(const Graph& parent1, const Graph& parent2, const Graph& child,
                 const std::vector<Link>& matches1, const std::vector<Link>& matches2,
                 const Renaming& rename = {});

/// Feeds two children from `parent`; one output may feed both.
Composition split(const Graph& parent, const Graph& child1, const Graph& child2,
                  const std::vector<Link>& matches1, const std::vector<Link>& matches2,
                  const Renaming& rename = {});

}  // namespace lamina::compose
