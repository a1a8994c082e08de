#include "lamina/compose.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "converters/graph/queries.hpp"
#include "converters/onnx/check.hpp"
#include "converters/prepare/order.hpp"
#include "converters/prepare/validate.hpp"
#include "lamina/error.hpp"
#include "sdk/tools/compose/append.hpp"
#include "sdk/tools/compose/rename.hpp"
#include "sdk/tools/types/inferred_types.hpp"

namespace lamina {
namespace {

using NameSet = std::set<std::string>;

constexpr const char* kFirstSuffix = "_sg1";
constexpr const char* kSecondSuffix = "_sg2";

enum class UnknownNames { Warn, Fail };

tools::Rename suffixing(bool enabled, const char* suffix, const NameSet& spared = {}) {
  return [=](const std::string& name) {
    return enabled && !spared.contains(name) ? name + suffix : name;
  };
}

std::string noSuchOutput(const Graph& graph, const Link& match) {
  return fmt::format("match {}={}: there is no output '{}' to feed from; the outputs are {}",
                     match.from, match.to, match.from, tools::quotedNames(graph.outputs()));
}

/// One run of the steps that all compositions are made of.
class Concatenation {
 public:
  Concatenation(const Graph& a, const Graph& b, const ConcatOptions& options, UnknownNames unknown)
      : a_(a), b_(b), options_(options), unknown_(unknown) {}

  /// `keptOutputs` stay outputs of `a` although they are matched.
  Composition run(const NameSet& keptOutputs = {}) {
    for (const ValueInfo& output : a_.outputs()) {
      outputsOfA_.emplace(output.name, &output.type);
    }
    for (const Link& match : options_.matches) {
      addMatch(match);
    }
    for (const Link& edge : options_.edges) {
      addEdge(edge);
    }
    Graph graph = first(keptOutputs);
    if (const auto clashes = tools::append(graph, second()); !clashes.empty()) {
      complain(options_.complete,
               fmt::format("both models define '{0}'{1}; if one is to feed the other, match "
                           "{0}={0}, or else add --rename-io --rename-edges --rename-init",
                           clashes.front(),
                           clashes.size() > 1 ? fmt::format(" and {} more", clashes.size() - 1)
                                              : std::string()));
    }
    if (options_.complete) {
      check(graph);
    }
    return {std::move(graph), std::move(warnings_)};
  }

 private:
  void complain(bool isFatal, std::string message) {
    if (isFatal) {
      throw Error(message);
    }
    warnings_.push_back(std::move(message));
  }

  void noteUnknown(std::string message) {
    complain(unknown_ == UnknownNames::Fail, std::move(message));
  }

  void addMatch(const Link& match) {
    const auto output = outputsOfA_.find(match.from);
    const ValueInfo* input = b_.initializer(match.to) == nullptr ? b_.input(match.to) : nullptr;
    if (output == outputsOfA_.end()) {
      noteUnknown(noSuchOutput(a_, match));
    } else if (input == nullptr) {
      noteUnknown(fmt::format("match {}={}: there is no input '{}' to feed; the inputs are {}",
                              match.from, match.to, match.to, tools::quotedNames(b_.dataInputs())));
    } else {
      link("match", match, output->second, &input->type);
      matchedOutputs_.insert(match.from);
      matchedInputs_.insert(match.to);
    }
  }

  void addEdge(const Link& edge) {
    if (!defines(a_, edge.from)) {
      noteUnknown(
          fmt::format("edge {0}={1}: the first model has no tensor '{0}'", edge.from, edge.to));
    } else if (b_.readerCount(edge.to) == 0) {
      noteUnknown(
          fmt::format("edge {0}={1}: no node of the second model reads '{1}'", edge.from, edge.to));
    } else {
      const auto output = outputsOfA_.find(edge.from);
      link("edge", edge, output != outputsOfA_.end() ? output->second : a_.typeOf(edge.from),
           b_.typeOf(edge.to));
    }
  }

  void link(std::string_view kind, const Link& link, const TensorType* given,
            const TensorType* taken) {
    if (given != nullptr && taken != nullptr && !tools::areCompatible(*given, *taken)) {
      complain(options_.complete,
               fmt::format("{0} {1}={2}: '{1}' is {3}, but '{2}' is {4}", kind, link.from, link.to,
                           tools::describe(*given), tools::describe(*taken)));
    }
    if (const auto& source = sources_.emplace(link.to, link.from).first->second;
        source != link.from) {
      throw Error(fmt::format("'{}' is fed twice, by '{}' and '{}'", link.to, source, link.from));
    }
    linked_.insert(link.from);
  }

  tools::NewNames newNames(const char* suffix, const NameSet& spared) const {
    const Renaming& rename = options_.rename;
    const tools::Rename edge = suffixing(rename.edges, suffix, spared);
    return {.node = suffixing(rename.nodes, suffix),
            .end = suffixing(rename.io, suffix, spared),
            .initializer = suffixing(rename.initializers, suffix, spared),
            .read = edge,
            .written = edge,
            .local = edge};
  }

  Graph first(const NameSet& keptOutputs) const {
    Graph graph = tools::renamed(a_, newNames(kFirstSuffix, linked_));
    std::vector<ValueInfo> outputs;
    for (const ValueInfo& output : graph.outputs()) {
      if (!matchedOutputs_.contains(output.name) || keptOutputs.contains(output.name)) {
        outputs.push_back(output);
      } else {
        graph.setType(output.name, output.type);
      }
    }
    graph.setOutputs(std::move(outputs));
    return graph;
  }

  Graph second() const {
    Graph graph = b_;
    std::vector<ValueInfo> inputs = b_.inputs();
    std::erase_if(inputs, [&](const ValueInfo& in) { return matchedInputs_.contains(in.name); });
    graph.setInputs(std::move(inputs));

    tools::NewNames names = newNames(kSecondSuffix, {});
    for (const std::string& input : matchedInputs_) {
      // An input that is an output as well now needs a node to give it.
      if (b_.isOutput(input) && names.written(input) != sources_.at(input)) {
        graph.appendNode({.op = "Identity", .inputs = {input}, .outputs = {input}});
      }
    }
    names.read = [&](const std::string& name) {
      const auto source = sources_.find(name);
      return source != sources_.end() ? source->second : names.written(name);
    };
    // A subgraph's own tensor must not hide a linked one.
    names.local = [&](const std::string& name) {
      return linked_.contains(name) ? name + kSecondSuffix : names.written(name);
    };
    return tools::renamed(graph, names);
  }

  void check(Graph& graph) const {
    try {
      checkTensors(graph);
      sortNodes(graph);
      checkOnnx(graph);
    } catch (const Error& error) {
      const Renaming& rename = options_.rename;
      if (rename.io == rename.edges && rename.edges == rename.initializers) {
        throw;
      }
      throw Error(fmt::format(
          "{}; --rename-io, --rename-edges and --rename-init usually go together", error.what()));
    }
  }

  const Graph& a_;
  const Graph& b_;
  const ConcatOptions& options_;
  UnknownNames unknown_;
  std::map<std::string, const TensorType*> outputsOfA_;
  /// For a tensor of `b`, the tensor of `a` that is read in its place.
  std::map<std::string, std::string> sources_;
  NameSet linked_;
  NameSet matchedOutputs_;
  NameSet matchedInputs_;
  std::vector<std::string> warnings_;
};

Composition concatStrictly(const Graph& a, const Graph& b, ConcatOptions options,
                           const NameSet& keptOutputs = {}) {
  options.complete = true;
  return Concatenation(a, b, options, UnknownNames::Fail).run(keptOutputs);
}

/// The matches from `parent`, once a concatenation has renamed its outputs.
std::vector<Link> afterRenaming(const Graph& parent, std::vector<Link> matches,
                                const tools::Rename& rename) {
  for (Link& match : matches) {
    if (!parent.isOutput(match.from)) {
      throw Error(noSuchOutput(parent, match));
    }
    match.from = rename(match.from);
  }
  return matches;
}

NameSet sourcesOf(const std::vector<Link>& links) {
  NameSet names;
  for (const Link& link : links) {
    names.insert(link.from);
  }
  return names;
}

}  // namespace

Composition concat(const Graph& a, const Graph& b, const ConcatOptions& options) {
  return Concatenation(a, b, options, UnknownNames::Warn).run();
}

Composition merge(const Graph& a, const Graph& b, const ConcatOptions& options) {
  if (!options.matches.empty() || !options.edges.empty()) {
    return concatStrictly(a, b, options);
  }
  ConcatOptions byName = options;
  for (const ValueInfo& input : b.dataInputs()) {
    if (a.isOutput(input.name)) {
      byName.matches.push_back({input.name, input.name});
    }
  }
  Composition result = concatStrictly(a, b, byName);
  if (byName.matches.empty()) {
    result.warnings.emplace_back("no output is matched with an input; see --match");
  }
  return result;
}

Composition join(const Graph& parent1, const Graph& parent2, const Graph& child,
                 const std::vector<Link>& matches1, const std::vector<Link>& matches2,
                 const Renaming& rename) {
  std::vector<Link> matches = afterRenaming(parent1, matches1, suffixing(rename.io, kFirstSuffix));
  std::ranges::copy(afterRenaming(parent2, matches2, suffixing(rename.io, kSecondSuffix)),
                    std::back_inserter(matches));
  const Graph parents = concatStrictly(parent1, parent2, {.rename = rename}).graph;
  return concatStrictly(parents, child, {.matches = std::move(matches), .rename = rename});
}

Composition split(const Graph& parent, const Graph& child1, const Graph& child2,
                  const std::vector<Link>& matches1, const std::vector<Link>& matches2,
                  const Renaming& rename) {
  std::vector<Link> later =
      afterRenaming(parent, matches2, suffixing(rename.io, kFirstSuffix, sourcesOf(matches1)));
  const Graph first =
      concatStrictly(parent, child1, {.matches = matches1, .rename = rename}, sourcesOf(matches2))
          .graph;
  return concatStrictly(first, child2, {.matches = std::move(later), .rename = rename});
}

}  // namespace lamina
