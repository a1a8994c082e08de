#include "converters/lower/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "converters/graph/queries.hpp"
#include "converters/lower/kernels.hpp"
#include "converters/lower/refusal.hpp"
#include "converters/rules/rules.hpp"
#include "lamina/error.hpp"
#include "layers/geometry.hpp"
#include "layers/preprocessing.hpp"
#include "weights/scan.hpp"

namespace lamina {
namespace {

/// A tensor, or a reshape of it, with its axes in another sequence.
struct Arrangement {
  Shape shape;
  std::vector<int64_t> sequence;
};

Shape staticShape(const Graph& graph, const std::string& tensor) {
  return staticShapeOf(graph, tensor).value_or(Shape{0});
}

Arrangement plainArrangement(const Shape& shape) {
  return {shape, axesBetween(0, std::ssize(shape))};
}

/// Follows the first readers of a tensor, while they keep its order, to a Transpose.
Arrangement firstArrangement(const Graph& graph, std::string tensor) {
  const Shape shape = staticShape(graph, tensor);
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps && !graph.readers(tensor).empty(); ++step) {
    const Node& reader = *graph.readers(tensor).front();
    const Rule* rule = findRule(reader);
    if (const auto* permutation = reader.attribute<std::vector<int64_t>>("perm");
        reader.op == "Transpose" && permutation != nullptr && rule != nullptr) {
      return {staticShape(graph, tensor), *permutation};
    }
    if (rule == nullptr || !rule->keepsOrder ||
        elementCount(staticShape(graph, reader.outputs.front())) != elementCount(shape)) {
      break;
    }
    tensor = reader.outputs.front();
  }
  return plainArrangement(shape);
}

Arrangement pictureArrangement(const Shape& shape, const Arrangement& wanted) {
  const auto fits = [&](int64_t channels, int64_t height, int64_t width) {
    return (shape[channels] == 1 || shape[channels] == 3) && shape[height] > 1 && shape[width] > 1;
  };
  const std::vector<int64_t> channelsLast{0, 3, 1, 2};
  const bool last = !fits(1, 2, 3) || (fits(3, 1, 2) && wanted.sequence == channelsLast);
  return {shape, last ? channelsLast : std::vector<int64_t>{0, 1, 2, 3}};
}

/// [C], [C, W] or [..., H, W], after a leading batch of 1.
MapShape mapFor(const Arrangement& arrangement) {
  Shape sizes;
  for (const int64_t axis : arrangement.sequence) {
    sizes.push_back(arrangement.shape[axis]);
  }
  if (!sizes.empty() && sizes.front() == 1) {
    sizes.erase(sizes.begin());
  }
  MapShape map;
  map.width = sizes.size() > 1 ? sizes.back() : 1;
  map.height = sizes.size() > 2 ? sizes[sizes.size() - 2] : 1;
  map.channels = elementCount(sizes) / map.area();
  return map;
}

/// The input layer does the arithmetic, before any padding. It cannot swap channels, so a selection
/// does, which fusion folds into the first weights.
LayerId preprocess(LayerBuilder& out, LayerId input, const Preprocessing& steps, DataType type) {
  const layer::Input layer = inputLayerFor(steps);
  const int64_t channels = out.shapeOf(input).channels;
  if (!isFloating(type) && (layer.scale != 1 || layer.offsets != std::vector(channels, 0.0F) ||
                            layer.normStds != std::vector(channels, 1.0F))) {
    throw Error(
        fmt::format("the model takes its picture as {}, so it scales the pixels itself; "
                    "only the order of the channels can be chosen",
                    nameOf(type)));
  }
  out[input].operation = layer;
  if (steps.channels == Preprocessing::Channels::Bgr || channels == 1) {
    return input;
  }
  return out.add(layer::Convolution{.kernel = Matrix::identity(3).withRows(Shape{2, 1, 0})},
                 {input});
}

}  // namespace

LoweredInput lowerInput(const Graph& graph, const std::string& name, const ConvertOptions& options,
                        LayerBuilder& out) {
  const Shape shape = staticShape(graph, name);
  if (elementCount(shape) == 0 || graph.typeOf(name)->element == DataType::String) {
    throw Refusal(
        fmt::format("its input '{}' holds no numbers, and layers take nothing else", name),
        "export the model with numeric inputs");
  }
  Arrangement arrangement = firstArrangement(graph, name);
  if (isImage(shape)) {
    arrangement = pictureArrangement(shape, arrangement);
  } else if (options.onnxOrder) {
    arrangement = plainArrangement(shape);
  }
  out.attributeTo(name, {});
  Value value = out.value(out.input(mapFor(arrangement)), shape,
                          Layout(wholeAxes(arrangement.shape, arrangement.sequence)));
  Binding binding{value.layout.describe(name, shape), value.layer};
  if (options.preprocessing && isImage(shape)) {
    binding.preprocessing = fitted(*options.preprocessing, out.shapeOf(value.layer).channels);
    value.layer = preprocess(out, value.layer, *binding.preprocessing, graph.typeOf(name)->element);
  }
  out[value.layer].holds = binding.view;
  return {std::move(binding), value};
}

std::optional<Value> absorbImageScaler(const Graph& graph, const Node& node, const Values& values) {
  const std::string& name = node.inputs.empty() ? node.name : node.inputs.front();
  if (node.op != "ImageScaler" || graph.input(name) == nullptr || !values.contains(name) ||
      graph.readerCount(name) > 1 || graph.isOutput(name)) {
    return std::nullopt;
  }
  const Value& picture = values.at(name);
  Layer& layer = (*picture.builder)[picture.layer];
  const float scale = attributeOr(node, "scale", 1.0F);
  const auto bias = attributeOr(node, "bias", std::vector<float>(layer.shape.channels));
  if (!isImage(picture.shape) || picture.shape[1] != layer.shape.channels ||
      !picture.layout.isPlain() || std::ssize(bias) != layer.shape.channels ||
      node.attributes.size() != node.attributes.count("scale") + node.attributes.count("bias") ||
      scale == 0 || !std::isfinite(scale) || !allFinite(bias)) {
    return std::nullopt;
  }
  layer::Input input{.scale = scale};
  for (const float shift : bias) {
    input.offsets.push_back(0 - shift);
  }
  layer.operation = std::move(input);
  layer.nodes = node.origins;
  layer.holds = picture.layout.describe(node.outputs.front(), picture.shape);
  return picture;
}

}  // namespace lamina
