#include "sdk/verify/repairs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "converters/graph/queries.hpp"
#include "lamina/layers.hpp"

namespace lamina {
namespace {

using Floats = std::vector<float>;
using Texts = std::vector<std::string>;
using Nodes = std::vector<Node>;

constexpr const char* kTables = "ai.onnx.ml";
/// In the order in which TreeEnsemble numbers them.
constexpr const char* kTransforms[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};

struct Site {
  Graph& graph;
  const Graph& typed;
};

std::string transformOf(const Node& node) {
  const auto* number = node.attribute<int64_t>("post_transform");
  return number != nullptr && *number >= 0 && *number < std::ssize(kTransforms)
             ? kTransforms[*number]
             : attributeOr<std::string>(node, "post_transform", "NONE");
}

/// The transforms that ONNX Runtime applies only to several scores.
bool isSkipped(const std::string& transform) {
  return transform != "NONE" && transform != "PROBIT";
}

/// `node` without its transform, and with its scores in a tensor of their own.
Node untransformed(const Site& site, Node node) {
  node.attributes.erase("post_transform");
  node.outputs.back() = site.graph.freshTensorName("scores");
  return node;
}

Nodes transformOneScore(const Site& site, const Node& node) {
  const std::string transform = transformOf(node);
  const bool skipped =
      node.op == "SVMRegressor"
          ? transform != "NONE"
          : isSkipped(transform) && intOr(node, "n_targets", intOr(node, "targets", 1)) == 1;
  if (!skipped) {
    return {};
  }
  const Node raw = untransformed(site, node);
  Node last{.op = transform == "LOGISTIC" ? "Sigmoid" : "Softmax",
            .inputs = raw.outputs,
            .outputs = node.outputs};
  if (transform == "PROBIT") {
    last.op = "LinearRegressor";
    last.domain = kTables;
    last.attributes = {{"coefficients", Floats{1}}, {"post_transform", transform}};
  }
  return {raw, last};
}

/// The transform of two linear maps of the scores, and the class of the larger.
Node classifierOf(const Node& original, const std::string& scores, Floats coefficients) {
  Node node{.op = "LinearClassifier",
            .inputs = {scores},
            .outputs = original.outputs,
            .attributes = {{"coefficients", std::move(coefficients)},
                           {"intercepts", Floats{0, 0}},
                           {"post_transform", transformOf(original)}},
            .domain = kTables};
  for (const auto& [key, labels] : original.attributes) {
    if (key.starts_with("classlabels_")) {
      node.attributes[key == "classlabels_int64s" ? "classlabels_ints" : key] = labels;
    }
  }
  return node;
}

bool hasTwoClasses(const Node& node) {
  const size_t numbers =
      attributeOr(node, "classlabels_ints", attributeOr(node, "classlabels_int64s", Shape{}))
          .size();
  return node.outputs.size() == 2 &&
         numbers + attributeOr(node, "classlabels_strings", Texts{}).size() == 2;
}

/// Of a LinearClassifier or an SVMClassifier, which gives its one score in the second column.
Nodes transformOneDecision(const Site& site, const Node& node) {
  const bool isLinear = node.op == "LinearClassifier";
  const bool hasOneScore = isLinear ? attributeOr(node, "intercepts", Floats{}).size() == 1
                                    : !attributeOr(node, "support_vectors", Floats{}).empty() &&
                                          attributeOr(node, "prob_a", Floats{}).empty();
  if (!hasTwoClasses(node) || !hasOneScore || !isSkipped(transformOf(node))) {
    return {};
  }
  const Node raw = untransformed(site, node);
  Node last = classifierOf(node, raw.outputs.back(), {0, -1, 0, 1});
  last.outputs.front() = site.graph.freshTensorName("label");
  return {raw, last};
}

Nodes sumTreesOfTwoClasses(const Site& site, const Node& node) {
  const Shape named = attributeOr(node, "class_ids", Shape{});
  const bool first = std::ranges::count(named, 0) > 0;
  const bool second = std::ranges::count(named, 1) > 0;
  if (!hasTwoClasses(node) || !((first && second) || isSkipped(transformOf(node)))) {
    return {};
  }
  Node sums{.op = "TreeEnsembleRegressor",
            .inputs = {site.graph.freshTensorName("features")},
            .outputs = {site.graph.freshTensorName("scores")},
            .attributes = {{"n_targets", int64_t{second ? 2 : 1}}},
            .domain = kTables};
  Floats base = attributeOr(node, "base_values", Floats{});
  for (const auto& [key, value] : node.attributes) {
    if (key.starts_with("nodes_")) {
      sums.attributes[key] = value;
    } else if (key.starts_with("class_")) {
      sums.attributes["target" + key.substr(key.find('_'))] = value;
    } else if (const auto* wide = std::get_if<Tensor>(&value);
               key == "base_values_as_tensor" && wide != nullptr) {
      base = wide->floats();
    }
  }
  base.resize(second ? 2 : 1);
  sums.attributes["base_values"] = base;
  // The regressor has no kernel for integers.
  const TensorType* type = site.typed.typeOf(node.inputs.front());
  const Node cast{.op = "Cast",
                  .inputs = node.inputs,
                  .outputs = sums.inputs,
                  .attributes = {{"to", static_cast<int64_t>(type != nullptr && type->element ==
                                                                                    DataType::Double
                                                                 ? DataType::Double
                                                                 : DataType::Float)}}};
  return {cast, sums,
          classifierOf(node, sums.outputs.front(), second ? Floats{1, 0, 0, 1} : Floats{-1, 1})};
}

/// ONNX Runtime finds NaN unequal to all, so each such split becomes its opposite.
Nodes testForEquality(const Site& /*site*/, const Node& original) {
  constexpr int64_t kEqual = 4;
  constexpr int64_t kUnequal = 5;
  Node node = original;
  Texts names = attributeOr(node, "nodes_modes", Texts{});
  const auto* tensor = node.attribute<Tensor>("nodes_modes");
  Shape numbers = tensor != nullptr ? tensor->integers() : Shape{};
  const size_t count = names.size() + numbers.size();
  Shape missing = attributeOr(node, "nodes_missing_value_tracks_true", Shape{});
  missing.resize(count);
  std::vector<size_t> splits;
  for (size_t i = 0; i < count; ++i) {
    if (missing[i] == 0 &&
        (tensor != nullptr ? numbers[i] == kUnequal : names[i] == "BRANCH_NEQ")) {
      splits.push_back(i);
      missing[i] = 1;
      if (tensor != nullptr) {
        numbers[i] = kEqual;
      } else {
        names[i] = "BRANCH_EQ";
      }
    }
  }
  if (splits.empty()) {
    return {};
  }
  for (const std::string list : {"nodeids", "leafs"}) {
    Shape yes = attributeOr(node, "nodes_true" + list, Shape{});
    Shape no = attributeOr(node, "nodes_false" + list, Shape{});
    if (yes.size() == count && no.size() == count) {
      std::ranges::for_each(splits, [&](size_t i) { std::swap(yes[i], no[i]); });
      node.attributes["nodes_true" + list] = yes;
      node.attributes["nodes_false" + list] = no;
    }
  }
  node.attributes["nodes_modes"] =
      tensor != nullptr ? Attribute(Tensor::ofIntegers(tensor->shape(), numbers, tensor->type()))
                        : Attribute(names);
  node.attributes["nodes_missing_value_tracks_true"] = missing;
  return {node};
}

/// ONNX Runtime cuts the fraction off a feature before it looks among the members, which must be
/// whole. So those splits read a second copy of the features, with no member in place of a
/// fraction.
Nodes keepFractionsOutOfSets(const Site& site, const Node& original) {
  constexpr int64_t kMember = 6;
  const auto* modes = original.attribute<Tensor>("nodes_modes");
  const auto* values = original.attribute<Tensor>("membership_values");
  const Shape* shape = inputShape(site.typed, original, 0);
  if (modes == nullptr || values == nullptr || shape == nullptr || shape->size() != 2) {
    return {};
  }
  const Shape kinds = modes->integers();
  Shape features = attributeOr(original, "nodes_featureids", Shape{});
  if (features.size() != kinds.size() || std::ranges::count(kinds, kMember) == 0) {
    return {};
  }
  for (size_t i = 0; i < kinds.size(); ++i) {
    features[i] += kinds[i] == kMember ? shape->back() : 0;
  }
  std::vector<double> members = values->doubles();
  std::erase_if(members, [](double v) { return std::isnan(v); });
  std::ranges::sort(members);
  std::vector<double> outsider{0};
  while (std::ranges::binary_search(members, outsider.front())) {
    ++outsider.front();
  }

  Nodes nodes;
  const auto add = [&](const char* op, Texts inputs) {
    nodes.push_back(
        {.op = op, .inputs = std::move(inputs), .outputs = {site.graph.freshTensorName(op)}});
    return nodes.back().outputs.front();
  };
  const std::string x = original.inputs.front();
  const std::string filler = add("Constant", {});
  nodes.back().attributes["value"] = Tensor::ofDoubles({}, outsider, values->type());
  const std::string hasFraction = add("Less", {add("Floor", {x}), x});
  Node node = original;
  node.inputs = {add("Concat", {x, add("Where", {hasFraction, filler, x})})};
  nodes.back().attributes["axis"] = int64_t{1};
  node.attributes["nodes_featureids"] = features;
  nodes.push_back(node);
  return nodes;
}

/// Before version 4, ONNX Runtime finds no key of NaN.
Nodes findKeyOfNaN(const Site& site, const Node& original) {
  const auto isNaN = [](float key) { return std::isnan(key); };
  Floats keys = attributeOr(original, "keys_floats", Floats{});
  if (site.graph.opset(kTables) >= 4 || std::ranges::none_of(keys, isNaN)) {
    return {};
  }
  const Node imputer{
      .op = "Imputer",
      .inputs = original.inputs,
      .outputs = {site.graph.freshTensorName("keys")},
      .attributes = {{"replaced_value_float", NAN}, {"imputed_value_floats", Floats{kStandIn}}},
      .domain = kTables};
  Node node = original;
  std::ranges::replace_if(keys, isNaN, kStandIn);
  node.attributes["keys_floats"] = keys;
  node.inputs = imputer.outputs;
  return {imputer, node};
}

/// From version 4 on the last of equal keys counts, where ONNX Runtime takes the first.
Nodes reverseRepeatedKeys(const Site& site, const Node& original) {
  Node node = original;
  bool repeats = false;
  for (auto& [key, attribute] : node.attributes) {
    const bool isKeys = key.starts_with("keys_");
    const auto reversed = [&]<class T>(std::vector<T> list) {
      repeats = repeats || (isKeys && std::set<T>(list.begin(), list.end()).size() < list.size());
      std::ranges::reverse(list);
      return list;
    };
    if (!isKeys && !key.starts_with("values_")) {
      continue;
    }
    if (const auto* texts = std::get_if<Texts>(&attribute)) {
      attribute = reversed(*texts);
    } else if (const auto* integers = std::get_if<Shape>(&attribute)) {
      attribute = reversed(*integers);
    } else if (const auto* reals = std::get_if<Floats>(&attribute)) {
      attribute = reversed(*reals);
    } else if (const auto* tensor = std::get_if<Tensor>(&attribute);
               tensor != nullptr && bitsOf(tensor->type()) > 0) {
      attribute = Tensor::ofDoubles(tensor->shape(), reversed(tensor->doubles()), tensor->type());
    } else {
      return {};
    }
  }
  return repeats && site.graph.opset(kTables) >= 4 ? Nodes{node} : Nodes{};
}

Nodes truncateIndices(const Site& site, const Node& original) {
  const TensorType* type = site.typed.typeOf(original.inputs.front());
  if (type == nullptr || !isFloating(type->element)) {
    return {};
  }
  const auto cast = [&](const std::string& tensor, DataType to) {
    return Node{.op = "Cast",
                .inputs = {tensor},
                .outputs = {site.graph.freshTensorName("indices")},
                .attributes = {{"to", static_cast<int64_t>(to)}}};
  };
  const Node whole = cast(original.inputs.front(), DataType::Int64);
  const Node back = cast(whole.outputs.front(), type->element);
  Node node = original;
  node.inputs.front() = back.outputs.front();
  return {whole, back, node};
}

Nodes repeatMaskForQueries(const Site& site, const Node& original) {
  constexpr size_t kMask = 3;
  if (!original.domain.empty() || original.inputs.size() <= kMask) {
    return {};
  }
  const auto rowsOf = [&](size_t input) {
    const std::optional<Shape> shape = staticShapeOf(site.typed, original.inputs[input]);
    return shape && shape->size() >= 2 ? (*shape)[shape->size() - 2] : 0;
  };
  const int64_t queries = rowsOf(0);
  if (queries <= 1 || rowsOf(kMask) != 1) {
    return {};
  }
  const Node shape{.op = "Constant",
                   .outputs = {site.graph.freshTensorName("shape")},
                   .attributes = {{"value", Tensor::ofIntegers({2}, Shape{queries, 1})}}};
  const Node repeated{.op = "Expand",
                      .inputs = {original.inputs[kMask], shape.outputs.front()},
                      .outputs = {site.graph.freshTensorName("mask")}};
  Node node = original;
  node.inputs[kMask] = repeated.outputs.front();
  return {shape, repeated, node};
}

struct Repair {
  std::string_view operators;
  /// What takes the node's place; nothing if ONNX Runtime is right about it.
  Nodes (*spell)(const Site& site, const Node& node);
  std::string_view fault;
};

constexpr Repair kRepairs[] = {
    {"TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor", testForEquality,
     "sends a missing value down the wrong branch of BRANCH_NEQ"},
    {"TreeEnsemble", keepFractionsOutOfSets, "cuts the fraction off a feature of BRANCH_MEMBER"},
    {"LinearRegressor SVMRegressor TreeEnsemble TreeEnsembleRegressor", transformOneScore,
     "skips the post_transform of a single score"},
    {"LinearClassifier SVMClassifier", transformOneDecision,
     "skips the post_transform of one score for two classes"},
    {"TreeEnsembleClassifier", sumTreesOfTwoClasses,
     "may skip the post_transform of trees for two classes, or mistake their label"},
    {"LabelEncoder", findKeyOfNaN, "finds no key of NaN"},
    {"LabelEncoder", reverseRepeatedKeys, "takes the first of equal keys"},
    {"OneHot", truncateIndices, "does not truncate the indices of a OneHot"},
    {"Attention", repeatMaskForQueries, "does not broadcast an Attention's mask over the queries"},
};

}  // namespace

std::vector<std::string> repairForRuntime(Graph& graph, const Graph& typed) {
  std::vector<std::string> notes;
  for (const Repair& repair : kRepairs) {
    bool found = false;
    for (const Node* node : graph.nodes()) {
      if (!isAmong(node->op, repair.operators) || node->inputs.empty() || node->outputs.empty()) {
        continue;
      }
      Nodes nodes = repair.spell({graph, typed}, *node);
      if (nodes.empty()) {
        continue;
      }
      found = true;
      const std::string name = node->name;
      for (; nodes.size() > 1; nodes.pop_back()) {
        graph.insertNodeAfter(name, std::move(nodes.back()));
      }
      graph.replaceNode(name, std::move(nodes.front()));
    }
    if (found) {
      notes.push_back(fmt::format("ONNX Runtime {}, so it got other nodes that say what ONNX means",
                                  repair.fault));
    }
  }
  if (!notes.empty() && graph.opset() == 0) {
    graph.setOpset("", typed.opset());
  }
  return notes;
}

}  // namespace lamina
