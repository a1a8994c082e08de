#include <algorithm>
#include <cmath>

#include "converters/operators/expansion.hpp"
#include "converters/operators/tables/predictions.hpp"

namespace lamina {
namespace {

using Floats = std::vector<float>;

Term byColumn(const Term& x, Floats values) { return along(x, x.rank() - 1, std::move(values)); }

Term lowerScaler(Operands& node) {
  const Term x = asFloats(node.input(0));
  return (x - byColumn(x, node.reals("offset").value_or(Floats{0}))) *
         byColumn(x, node.reals("scale").value_or(Floats{1}));
}

Term lowerImputer(Operands& node) {
  const Term x = node.input(0);
  const bool whole = isInteger(x.type);
  const Floats reals = node.reals("imputed_value_floats").value_or(Floats{});
  const Shape integers = node.integers("imputed_value_int64s").value_or(Shape{});
  const float real = node.real("replaced_value_float", 0);
  const int64_t integer = node.integer("replaced_value_int64", 0);
  Term fills = byColumn(x, whole ? exactFloats(integers, "values") : reals);
  fills.type = x.type;
  const float replaced = whole ? exactFloats({integer}, "values").front() : real;
  return std::isnan(replaced) ? emit(op::FillGaps{}, {x, fills})
                              : choose(equal(x, node.program().scalar(replaced)), fills, x);
}

Term lowerBinarizer(Operands& node) {
  return greater(node.input(0), node.program().scalar(node.real("threshold", 0)));
}

/// scikit-learn's exporter normalises what a classifier's softmax has just given.
bool sumsToOne(const Operands& node) {
  const Node* source = node.graph().producer(node.node().inputs.front());
  return source != nullptr && node.input(0).shape.back() > 2 &&
         attributeOr<std::string>(*source, "post_transform", "") == "SOFTMAX";
}

Term lowerNormalizer(Operands& node) {
  using enum op::Norm::Kind;
  const op::Norm::Kind kind =
      std::array{Largest, SumOfSizes, Length}[choiceOf(node, "norm", {"MAX", "L1", "L2"})];
  const Term x = asFloats(node.input(0));
  requireValid(x.rank() == 1 || x.rank() == 2, "its input must have one or two axes");
  return kind == SumOfSizes && sumsToOne(node) ? x : emit(op::Norm{kind, {x.rank() - 1}}, {x});
}

/// Along the last axis.
std::string gathered(Expansion& e, const std::string& x, size_t rank, const std::string& indices) {
  return e.add(spell::gather({x, indices}, static_cast<int64_t>(rank) - 1));
}

void expandExtractor(Expansion& e) {
  e.attributes("");
  const size_t rank = e.shape(e.input(0)).size();
  requireValid(rank > 0, "its input has no axis");
  const std::string picked = gathered(e, e.input(0), rank, e.reshape(e.input(1), {-1}));
  e.give(0, rank == 1 ? e.reshape(picked, {1, -1}) : picked);
}

void expandVectorizer(Expansion& e) {
  e.attributes("", "inputdimensions");
  const Shape widths = attributeOr(e.node, "inputdimensions", Shape{});
  requireValid(widths.size() == e.node.inputs.size(), "its inputdimensions do not fit its inputs");
  TensorNames pieces;
  for (size_t i = 0; i < widths.size(); ++i) {
    const Shape shape = e.shape(e.input(i));
    requireValid(!shape.empty() && elementCount(shape) > 0 && widths[i] >= 0,
                 "one of its inputs is empty, or has a negative size");
    const int64_t rows = shape.size() > 1 ? shape.front() : 1;
    const int64_t width = elementCount(shape) / rows;
    const std::string floats = e.add(spell::cast(e.input(i), DataType::Float));
    pieces.push_back(e.reshape(floats, {-1, width}));
    // An input is cut short, or continued with zeros.
    if (widths[i] < width) {
      const Tensor kept = Tensor::ofIntegers({widths[i]}, axesBetween(0, widths[i]));
      pieces.back() = gathered(e, pieces.back(), 2, e.store(kept));
    } else if (const Shape rest{rows, widths[i] - width}; rest.back() > 0) {
      AxisMatrix::requireRoomFor(elementCount(rest));
      pieces.push_back(e.store(Tensor::ofFloats(rest, Floats(elementCount(rest)))));
    }
  }
  e.give(0, e.add(spell::concat(std::move(pieces), 1)));
}

/// A ZipMap that gives an output is gone by now.
Term lowerZipMap(Operands& /*node*/) {
  throw Refusal("another node reads its maps, and layers hold only tensors");
}

/// The batch may lie along the last axis only if all columns are treated alike.
MaybePlace batchByColumn(BatchSite& site) {
  const BatchPlace place = site.lead();
  const auto varies = [&](const auto& attribute) {
    return attributeOr(site.node, attribute.first, Floats{}).size() > 1 ||
           attributeOr(site.node, attribute.first, Shape{}).size() > 1;
  };
  return placeIf(
      place.axis + 1 < site.rank(0) || std::ranges::none_of(site.node.attributes, varies), place);
}

constexpr std::string_view kTakesMap = "it takes a map, and layers take only tensors";
constexpr std::string_view kByColumn = "export the model with an input for each column";

constexpr Operator kTableOperators[] = {
    {.name = "ai.onnx.ml:ArrayFeatureExtractor", .manual = "as Gather", .expand = expandExtractor},
    elementwise({.name = "ai.onnx.ml:Binarizer",
                 .lower = lowerBinarizer,
                 .manual = "an exact step",
                 .shape = sameAsInput}),
    {.name = "ai.onnx.ml:CastMap", .manual = kTakesMap, .wayOut = kByColumn},
    {.name = "ai.onnx.ml:DictVectorizer", .manual = kTakesMap, .wayOut = kByColumn},
    {.name = "ai.onnx.ml:FeatureVectorizer", .manual = "as Concat", .expand = expandVectorizer},
    elementwise({.name = "ai.onnx.ml:Imputer",
                 .lower = lowerImputer,
                 .manual = "no layer, but the input's [`missing`](precision.md#missing-values); "
                           "else as Where",
                 .batch = batchByColumn,
                 .shape = sameAsInput}),
    {.name = "ai.onnx.ml:Normalizer",
     .lower = lowerNormalizer,
     .manual = "a reduction and a division; every norm",
     .batch = batchOfRows,
     .shape = sameAsInput},
    elementwise({.name = "ai.onnx.ml:Scaler",
                 .lower = lowerScaler,
                 .manual = "an affine map",
                 .batch = batchByColumn,
                 .shape = sameAsInput}),
    {.name = "ai.onnx.ml:ZipMap",
     .lower = lowerZipMap,
     .manual = "no layer, but the output's `categories`; it must give an output"},
};

}  // namespace

Family tableOperators() { return {"Columns of tables", kTableOperators}; }

}  // namespace lamina
