#include <algorithm>
#include <cmath>
#include <numeric>

#include "converters/operators/tables/predictions.hpp"

namespace lamina {
namespace {

using Floats = std::vector<float>;

Floats floatsOf(Operands& node, std::string_view name) {
  return node.reals(name).value_or(Floats{});
}

Term isPositive(const Term& x) { return greater(x, x.program->scalar(0)); }

Term linearScores(Operands& node, int64_t targets) {
  const Floats intercepts = floatsOf(node, "intercepts");
  requireValid(targets > 0 && (intercepts.empty() || std::ssize(intercepts) == targets),
               "its intercepts do not fit its targets");
  const Term sums = weighted(asRows(node.input(0)), floatsOf(node, "coefficients"), targets);
  return intercepts.empty() ? sums : sum({sums, node.program().list(intercepts)});
}

Term lowerLinearRegressor(Operands& node) {
  return transformed(linearScores(node, node.integer("targets", 1)), postTransformOf(node));
}

Term lowerLinearClassifier(Operands& node) {
  node.ignore({"multi_class"});
  const Floats labels = labelsOf(node);
  const PostTransform transform = postTransformOf(node);
  requireValid(labels.size() > 1, "it needs two classes or more");
  if (labels.size() == 2 && floatsOf(node, "intercepts").size() == 1) {
    const Term score = linearScores(node, 1);
    node.define(1, forBothClasses(score, transform, true));
    return labelAt(isPositive(score), labels);
  }
  const Term scores = linearScores(node, std::ssize(labels));
  node.define(1, transformed(scores, transform));
  return labelAt(positionOfLargest(scores, 1), labels);
}

/// [rows, count]: the kernel of each row with each support vector.
Term kernelsOf(Operands& node, int64_t count) {
  enum class Kernel { Linear, Polynomial, Radial, Sigmoid };
  Program& out = node.program();
  const auto kernel =
      static_cast<Kernel>(choiceOf(node, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}));
  Floats parameters = floatsOf(node, "kernel_params");
  parameters.resize(3);
  const float gamma = parameters[0];
  const float degree = parameters[2];
  const Term x = asRows(node.input(0));
  Floats vectors = floatsOf(node, "support_vectors");
  requireValid(std::ssize(vectors) % count == 0 && std::ssize(vectors) / count == x.shape[1],
               "its support_vectors do not fit its input");
  if (kernel == Kernel::Radial) {
    // Differences first: |x|^2 - 2 x.v + |v|^2 would cancel for columns that are not centred.
    const Term centres = out.constant(Tensor::ofFloats({count, x.shape[1]}, std::move(vectors)));
    const Term offsets = reshape(x, {x.shape[0], 1, x.shape[1]}) - centres;
    const Term distances =
        reshape(reduce(offsets * offsets, {2}, Reduction::Sum), {x.shape[0], count});
    return emit(op::Function::Kind::Exp, distances * -gamma);
  }
  Term products = weighted(x, std::move(vectors), count);
  if (kernel == Kernel::Linear) {
    return products;
  }
  const Term shifted = products * gamma + parameters[1];
  return kernel == Kernel::Sigmoid ? emit(op::Function::Kind::Tanh, shifted)
                                   : power(shifted, degree);
}

/// Without support vectors, the coefficients are those of a linear model.
Term scoresWithoutVectors(Operands& node, int64_t targets) {
  node.ignore({"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"});
  const Floats rho = floatsOf(node, "rho");
  requireValid(!rho.empty(), "it has no rho");
  return weighted(asRows(node.input(0)), floatsOf(node, "coefficients"), targets) + rho.front();
}

Term lowerSvmRegressor(Operands& node) {
  const int64_t count = node.integer("n_supports", 0);
  const Floats rho = floatsOf(node, "rho");
  requireValid(!rho.empty(), "it has no rho");
  const Term score =
      count > 0 ? weighted(kernelsOf(node, count), floatsOf(node, "coefficients"), 1) + rho.front()
                : scoresWithoutVectors(node, 1);
  return transformed(node.integer("one_class", 0) != 0 ? isPositive(score) * 2.0F + -1.0F : score,
                     postTransformOf(node));
}

/// [rows, pairs]: positive where the first class of the pair beats the second.
Term decisionsOf(Operands& node, const Shape& counts) {
  const int64_t classes = std::ssize(counts);
  const Floats coefficients = floatsOf(node, "coefficients");
  const Floats rho = floatsOf(node, "rho");
  requireValid(
      std::ranges::min(counts) >= 0 && std::ranges::max(counts) <= std::ssize(coefficients),
      "its vectors_per_class do not fit its coefficients");
  Shape starts{0};
  std::partial_sum(counts.begin(), counts.end(), std::back_inserter(starts));
  const int64_t vectors = starts.back();
  requireValid(vectors > 0 && std::ssize(coefficients) == (classes - 1) * vectors &&
                   std::ssize(rho) == classes * (classes - 1) / 2,
               "its coefficients or rho do not fit its classes");
  // A vector has a coefficient for each class but its own.
  std::vector<AxisMatrix::Row> rows;
  for (const auto& [first, second] : pairsAmong(classes)) {
    AxisMatrix::Row& row = rows.emplace_back();
    for (const auto& [own, other] : {std::pair{first, second - 1}, std::pair{second, first}}) {
      for (int64_t v = starts[own]; v < starts[own + 1]; ++v) {
        row.push_back({v, coefficients[other * vectors + v]});
      }
    }
  }
  const int64_t pairs = std::ssize(rows);
  return weighted(kernelsOf(node, vectors), AxisMatrix(vectors, std::move(rows)).dense().values(),
                  pairs) +
         node.program().list(rho);
}

Term winnerOf(const Term& decisions, int64_t classes) {
  const Term firstWins = isPositive(decisions);
  if (classes == 2) {
    return logicalNot(firstWins);
  }
  std::vector<AxisMatrix::Row> rows(classes);
  Floats whereFirstLoses(classes);
  for (int64_t pair = 0; const auto& [first, second] : pairsAmong(classes)) {
    rows[first].push_back({pair, 1});
    rows[second].push_back({pair++, -1});
    ++whereFirstLoses[second];
  }
  const Term votes = mapAxes(firstWins, {{1, AxisMatrix(decisions.shape[1], std::move(rows))}}) +
                     decisions.program->list(whereFirstLoses);
  return positionOfLargest(votes, 1);
}

Term classifyWithoutVectors(Operands& node, const Floats& labels, PostTransform transform) {
  Program& out = node.program();
  const Term scores = scoresWithoutVectors(node, std::ssize(labels));
  node.define(1, transformed(scores, transform));
  Term winner = positionOfLargest(scores, 1);
  if (labels.size() == 2) {
    // In ONNX Runtime, the second class also wins if either score is high.
    const Term best = reduce(scores, {1}, Reduction::Max);
    const bool areShares = std::ranges::min(floatsOf(node, "coefficients")) >= 0;
    winner = maximum(winner, areShares ? atMost(out.scalar(0.5F), best) : isPositive(best));
  }
  return labelAt(winner, labels);
}

bool hasVectors(const Node& node) {
  return std::ranges::any_of(attributeOr(node, "vectors_per_class", Shape{}),
                             [](int64_t count) { return count != 0; });
}

Term lowerSvmClassifier(Operands& node) {
  Program& out = node.program();
  const Floats labels = labelsOf(node);
  const int64_t classes = std::ssize(labels);
  const PostTransform transform = postTransformOf(node);
  const Shape counts = node.integers("vectors_per_class").value_or(Shape{});
  requireValid(classes > 1, "it needs two classes or more");
  if (!hasVectors(node.node())) {
    return classifyWithoutVectors(node, labels, transform);
  }
  requireValid(std::ssize(counts) == classes, "its vectors_per_class do not fit its classes");
  const Term decisions = decisionsOf(node, counts);
  const Floats slopes = floatsOf(node, "prob_a");
  const Floats shifts = floatsOf(node, "prob_b");
  if (!slopes.empty()) {
    requireValid(std::ssize(slopes) == decisions.shape[1] && shifts.size() == slopes.size(),
                 "its prob_a or prob_b do not fit its classes");
    const Term logits = -(decisions * out.list(slopes) + out.list(shifts));
    node.define(1, transformed(emit(op::Coupling{classes}, {logits}), transform));
  } else if (classes > 2) {
    node.define(1, transformed(decisions, transform));
  } else {
    node.define(1, forBothClasses(decisions, transform, false));
  }
  return labelAt(winnerOf(decisions, classes), labels);
}

MaybeShape shapeOfLinearRegressor(const Graph& graph, const Node& node, size_t /*output*/) {
  const int64_t targets = intOr(node, "targets", 1);
  requireValid(targets > 0, "its targets must be positive");
  return shapeByRow(graph, node, targets);
}

MaybeShape shapeOfSvmClassifier(const Graph& graph, const Node& node, size_t output) {
  const int64_t classes = classCountOf(node);
  const bool byPair =
      hasVectors(node) && attributeOr(node, "prob_a", Floats{}).empty() && classes > 2;
  const int64_t scores = byPair ? classes * (classes - 1) / 2 : classes;
  return shapeByRow(graph, node, output == 0 ? 0 : scores);
}

/// One for each coefficient and each value of a support vector.
int64_t multiplyAddsOfWeights(const Graph& graph, const Node& node) {
  return countedShape(graph, node.outputs, 0).front() *
         (std::ssize(attributeOr(node, "coefficients", Floats{})) +
          std::ssize(attributeOr(node, "support_vectors", Floats{})));
}

constexpr Operator linear(Operator entry) {
  entry.traits |= Learns | LearnsLists;
  return entry;
}

constexpr Operator kLinearModelOperators[] = {
    linear(classifier({.name = "ai.onnx.ml:LinearClassifier",
                       .lower = lowerLinearClassifier,
                       .manual = "as LinearRegressor, and the label",
                       .shape = shapeOfClassifier,
                       .multiplyAdds = multiplyAddsOfWeights})),
    linear(predictor({.name = "ai.onnx.ml:LinearRegressor",
                      .lower = lowerLinearRegressor,
                      .manual = "`fc`; every post-transform",
                      .shape = shapeOfLinearRegressor,
                      .multiplyAdds = multiplyAddsOfWeights})),
    classifier({.name = "ai.onnx.ml:SVMClassifier",
                .lower = lowerSvmClassifier,
                .manual = "as SVMRegressor for each pair of classes, and their votes; "
                          "[probabilities](precision.md#support-vector-machines) take many layers",
                .traits = Approximates,
                .shape = shapeOfSvmClassifier,
                .multiplyAdds = multiplyAddsOfWeights}),
    predictor({.name = "ai.onnx.ml:SVMRegressor",
               .lower = lowerSvmRegressor,
               .manual = "the kernel with each support vector, then `fc`; every kernel",
               .traits = Approximates,
               .shape = shapeOfLinearRegressor,
               .multiplyAdds = multiplyAddsOfWeights}),
};

}  // namespace

Family linearModelOperators() {
  return {"Linear models and support vector machines", kLinearModelOperators};
}

}  // namespace lamina
