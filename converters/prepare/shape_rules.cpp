#include "converters/prepare/shape_rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "converters/graph/queries.hpp"
#include "converters/prepare/slices.hpp"
#include "converters/prepare/windows.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

using MaybeShape = std::optional<Shape>;

bool agree(int64_t a, int64_t b) { return a < 0 || b < 0 || a == b; }

void checkPerChannel(const Graph& graph, const Node& node, size_t index, int64_t channels) {
  const Shape* shape = inputShape(graph, node, index);
  if (shape != nullptr && (shape->size() != 1 || !agree(shape->front(), channels))) {
    throw Error(fmt::format("its input '{}' has shape {}, not one value for each of {} channels",
                            node.inputs[index], toString(*shape), channels));
  }
}

void checkBroadcasts(const Graph& graph, const Node& node, size_t index, const Shape& to) {
  const Shape* shape = inputShape(graph, node, index);
  if (shape != nullptr &&
      (shape->size() > to.size() ||
       !std::equal(shape->rbegin(), shape->rend(), to.rbegin(),
                   [](int64_t a, int64_t b) { return a == 1 || agree(a, b); }))) {
    throw Error(fmt::format("its input '{}' of shape {} cannot be broadcast to {}",
                            node.inputs[index], toString(*shape), toString(to)));
  }
}

MaybeShape sameAsInput(const Graph& graph, const Node& node, size_t /*output*/) {
  const Shape* x = inputShape(graph, node, 0);
  return x != nullptr ? MaybeShape(*x) : std::nullopt;
}

template <auto ShapeOf, size_t Weights = 1, size_t Bias = 2>
MaybeShape convolution(const Graph& graph, const Node& node, size_t /*output*/) {
  const Shape* x = inputShape(graph, node, 0);
  const Shape* weights = inputShape(graph, node, Weights);
  if (x == nullptr || weights == nullptr) {
    return std::nullopt;
  }
  Shape shape = ShapeOf(node, *x, *weights);
  checkPerChannel(graph, node, Bias, shape[1]);
  return shape;
}

MaybeShape pool(const Graph& graph, const Node& node, size_t /*output*/) {
  const Shape* x = inputShape(graph, node, 0);
  return x != nullptr ? MaybeShape(poolShape(node, *x)) : std::nullopt;
}

MaybeShape slice(const Graph& graph, const Node& node, size_t output) {
  MaybeShape shape = sameAsInput(graph, node, output);
  const auto slices = slicesOf(graph, node);
  for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
    (*shape)[axis] = slices ? (*slices)[axis].count : -1;
  }
  return shape;
}

// Exporters also give the bounds as lists of one, which libonnx rejects and ONNX Runtime runs.
MaybeShape range(const Graph& graph, const Node& node, size_t /*output*/) {
  std::vector<Tensor> bounds;
  for (size_t i = 0; i < 3; ++i) {
    const std::optional<Tensor> bound = constantInput(graph, node, i);
    if (!bound) {
      return Shape{-1};
    }
    if (bound->size() != 1) {
      throw Error(fmt::format("its input '{}' is not one value", node.inputs[i]));
    }
    bounds.push_back(*bound);
  }
  double length = bounds[1].doubles()[0] - bounds[0].doubles()[0];
  if (bounds[0].type() == DataType::Float) {
    length = static_cast<float>(length);
  }
  const double count = std::ceil(length / bounds[2].doubles()[0]);
  if (!std::isfinite(count)) {
    throw Error("its steps never reach its limit");
  }
  return Shape{static_cast<int64_t>(std::clamp(count, 0.0, 0x1p62))};
}

MaybeShape channelNorm(const Graph& graph, const Node& node, size_t output) {
  const Shape* x = inputShape(graph, node, 0);
  if (x == nullptr) {
    return std::nullopt;
  }
  const int64_t channels = x->size() > 1 ? (*x)[1] : 1;
  for (size_t i = 1; i < node.inputs.size() && intOr(node, "spatial", 1) != 0; ++i) {
    checkPerChannel(graph, node, i, channels);
  }
  return output == 0 ? *x : Shape{channels};
}

// The further outputs are the mean and the inverse deviation.
MaybeShape layerNorm(const Graph& graph, const Node& node, size_t output) {
  MaybeShape shape = sameAsInput(graph, node, output);
  if (shape) {
    checkBroadcasts(graph, node, 1, *shape);
    checkBroadcasts(graph, node, 2, *shape);
    const int64_t axis = checkedAxis(intOr(node, "axis", -1), shape->size());
    std::fill(output == 0 ? shape->end() : shape->begin() + axis, shape->end(), 1);
  }
  return shape;
}

MaybeShape crop(const Graph& graph, const Node& node, size_t output) {
  MaybeShape shape = sameAsInput(graph, node, output);
  const auto border = attributeOr(node, "border", Shape{});  // left, top, right, bottom
  const auto scale = attributeOr(node, "scale", Shape{});    // height, width
  if ((shape && shape->size() != 4) || border.size() != 4 ||
      (!scale.empty() && scale.size() != 2)) {
    throw Error("it needs an input of rank 4, 4 borders, and 2 scales or none");
  }
  for (size_t i = 0; shape && i < 2; ++i) {
    int64_t& size = (*shape)[2 + i];
    const int64_t before = border[1 - i];
    const int64_t kept = scale.empty() ? size - before - border[3 - i] : scale[i];
    if (size >= 0 && (std::ranges::min(border) < 0 || kept < 0 || before + kept > size)) {
      throw Error(
          fmt::format("its border {} does not fit an axis of size {}", toString(border), size));
    }
    size = size >= 0 || !scale.empty() ? kept : -1;
  }
  return shape;
}

MaybeShape gatherNd(const Graph& graph, const Node& node, size_t /*output*/) {
  const Shape* x = inputShape(graph, node, 0);
  const Shape* indices = inputShape(graph, node, 1);
  if (x == nullptr || indices == nullptr || (!indices->empty() && indices->back() < 0)) {
    return std::nullopt;
  }
  const int64_t batch = intOr(node, "batch_dims", 0);
  if (batch < 0 || batch >= std::ssize(*indices) || indices->back() == 0 ||
      indices->back() > std::ssize(*x) - batch ||
      !std::equal(x->begin(), x->begin() + batch, indices->begin(), agree)) {
    throw Error(fmt::format("its indices of shape {} do not fit its input {} with batch_dims {}",
                            toString(*indices), toString(*x), batch));
  }
  Shape shape(indices->begin(), indices->end() - 1);
  shape.insert(shape.end(), x->begin() + batch + indices->back(), x->end());
  return shape;
}

// Before opset 7 the scales are two attributes, and libonnx infers nothing.
MaybeShape oldUpsample(const Graph& graph, const Node& node, size_t output) {
  MaybeShape shape = sameAsInput(graph, node, output);
  if (shape && shape->size() != 4) {
    throw Error("it needs an input of rank 4");
  }
  for (size_t axis = 2; shape && axis < 4; ++axis) {
    const char* key = axis == 2 ? "height_scale" : "width_scale";
    const float scale = attributeOr(node, key, 0.0F);
    if (!(scale >= 1)) {
      throw Error(fmt::format("its {} is {}, but must be at least 1", key, scale));
    }
    int64_t& size = (*shape)[axis];
    if (size > 0) {
      size = static_cast<int64_t>(std::min(static_cast<float>(size) * scale, 0x1p62F));
    }
  }
  return shape;
}

// An operand of a matrix product, after the transposes that the attributes ask for.
Shape factor(const Node& node, Shape shape, const std::string& side) {
  if (shape.size() > 2 && intOr(node, "transBatch" + side, 0) != 0) {
    std::rotate(shape.begin(), shape.begin() + 1, shape.end() - 1);
  }
  if (shape.size() > 1 && intOr(node, "trans" + side, 0) != 0) {
    std::swap(shape.back(), shape[shape.size() - 2]);
  }
  return shape;
}

MaybeShape matrixProduct(const Graph& graph, const Node& node, size_t /*output*/) {
  const Shape* left = inputShape(graph, node, 0);
  const Shape* right = inputShape(graph, node, 1);
  if (left == nullptr || right == nullptr) {
    return std::nullopt;
  }
  Shape a = factor(node, *left, "A");
  Shape b = factor(node, *right, "B");
  const auto mismatch = [&] {
    return Error(fmt::format("it cannot multiply shapes {} and {}",
                             toString(factor(node, *left, "A")),
                             toString(factor(node, *right, "B"))));
  };
  if (a.empty() || b.empty() || (node.op.ends_with("Gemm") && (a.size() != 2 || b.size() != 2)) ||
      !agree(a.back(), b[b.size() > 1 ? b.size() - 2 : 0])) {
    throw mismatch();
  }
  Shape shape;
  const size_t rank = std::max({a.size(), b.size(), size_t{2}});
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    if (a[axis] != 1 && b[axis] != 1 && !agree(a[axis], b[axis])) {
      throw mismatch();
    }
    shape.push_back(a[axis] == 1 || (a[axis] < 0 && b[axis] != 1) ? b[axis] : a[axis]);
  }
  if (left->size() > 1) {
    shape.push_back(a[rank - 2]);
  }
  if (right->size() > 1) {
    shape.push_back(b.back());
  }
  checkBroadcasts(graph, node, 2, shape);
  return shape;
}

constexpr ShapeRule kRules[] = {
    {"Conv com.microsoft:FusedConv", convolution<convolutionShape>},
    {"ConvInteger", convolution<convolutionShape, 1, 4>},
    {"QLinearConv", convolution<convolutionShape, 3, 8>},
    {"ConvTranspose", convolution<transposedConvolutionShape>},
    {"AveragePool LpPool MaxPool", pool},
    {"Gemm MatMul com.microsoft:FusedGemm com.microsoft:FusedMatMul", matrixProduct},
    {"BatchNormalization InstanceNormalization", channelNorm},
    {"LayerNormalization RMSNormalization", layerNorm},
    {"Slice", slice},
    {"GatherND", gatherNd},
    {"Range", range},
    {"Crop", crop},
    {"Affine Dropout GroupNormalization ImageScaler MeanVarianceNormalization ThresholdedRelu "
     "ai.onnx.ml:Imputer ai.onnx.ml:Normalizer ai.onnx.ml:Scaler com.microsoft:BiasGelu "
     "com.microsoft:FastGelu com.microsoft:Gelu com.microsoft:QuickGelu",
     sameAsInput},
};

}  // namespace

const ShapeRule* shapeRuleFor(const Node& node) {
  static constexpr ShapeRule kOldUpsample{"Upsample", oldUpsample};
  const std::string op = qualifiedOp(node);
  if (op == kOldUpsample.ops && node.attributes.contains("height_scale")) {
    return &kOldUpsample;
  }
  const auto* rule =
      std::ranges::find_if(kRules, [&](const ShapeRule& entry) { return isAmong(op, entry.ops); });
  return rule != std::end(kRules) ? rule : nullptr;
}

}  // namespace lamina
