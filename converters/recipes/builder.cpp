#include "converters/recipes/builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <limits>
#include <numeric>
#include <utility>

#include "converters/program/refusal.hpp"
#include "layers/fusion/channel_map.hpp"
#include "layers/geometry.hpp"

namespace lamina {
namespace {

bool hasInfinity(const std::vector<float>& values) {
  return std::ranges::any_of(values, [](float v) { return std::isinf(v); });
}

void requireNumbers(const std::vector<float>& values) {
  if (std::ranges::any_of(values, [](float v) { return std::isnan(v); })) {
    throw Refusal("it needs the constant NaN, and layer weights must be numbers",
                  "give the model a number in its place");
  }
}

/// An infinity becomes `size`, with its sign; a finite value stays, or becomes `otherwise`.
std::vector<float> bounded(std::vector<float> values, float size,
                           std::optional<float> otherwise = {}) {
  for (float& value : values) {
    value = std::isinf(value) ? std::copysign(size, value) : otherwise.value_or(value);
  }
  return values;
}

std::vector<float> spread(const std::vector<float>& values, int64_t count) {
  std::vector<float> result;
  for (const float value : values) {
    result.insert(result.end(), count / values.size(), value);
  }
  return result;
}

bool resistsMerging(const Layer& layer) {
  return layer.is<layer::Pool, layer::Residual, layer::Concat, layer::Scale>() ||
         (layer.activation != Activation::Identity && layer.activation != Activation::Relu);
}

}  // namespace

Facts factsOf(const Value& x) { return x.isConstant() ? Facts::of(x.constant.floats()) : x.facts; }

void LayerBuilder::require(Assumption assumption) const {
  if (!allows(assumption)) {
    throw Refusal(fmt::format("it relies on the assumption '{}', and no other route exists",
                              nameOf(assumption)),
                  "convert without --strict");
  }
}

void LayerBuilder::attributeTo(std::string name, std::vector<std::string> nodes) {
  name_ = std::move(name);
  nodes_ = std::move(nodes);
}

LayerId LayerBuilder::add(Operation operation, std::vector<LayerId> sources,
                          Activation activation) {
  Layer layer{
      .operation = std::move(operation), .sources = std::move(sources), .activation = activation};
  layer.shape = resultShape(layer, layers_);
  layer.products = products_;
  return add(std::move(layer));
}

LayerId LayerBuilder::add(Layer layer) {
  if (size() >= kMostLayers) {
    throw Refusal(fmt::format("the model needs more than {} layers, lamina's limit", kMostLayers));
  }
  const auto* convolution = layer.as<layer::Convolution>();
  const int64_t weights = convolution != nullptr ? convolution->kernel.size() : 0;
  if (const int64_t most = std::max(layer.shape.size(), weights); most > kMostElements) {
    throw Refusal(
        fmt::format("it needs a layer of {} values; lamina's limit is {}", most, kMostElements),
        "convert for a smaller input");
  }
  if (layer.is<layer::Scale>() && layer.shape.channels > profile_.scaleLimit()) {
    require(Assumption::WideScale);
    throw Refusal(fmt::format("it needs a scale of {} channels; the server takes {}",
                              layer.shape.channels, profile_.widestScale),
                  "convert for a smaller input");
  }
  if (convolution != nullptr && convolution->groups > profile_.mostGroups) {
    throw Refusal(fmt::format("it needs a convolution of {} groups; the server takes {}",
                              convolution->groups, profile_.mostGroups),
                  "convert for a smaller input");
  }
  if (convolution != nullptr) {
    requireNumbers(convolution->bias);
  }
  if (const auto assumption = assumptionOf(layer.activation)) {
    require(*assumption);
  }
  if (layer.name.empty()) {
    layer.name = name_;
    layer.nodes = nodes_;
  }
  if (resistsMerging(layer) && --budget_ < 0) {
    throw OverBudget();
  }
  nonNegative_.push_back(lamina::isNonNegative(layer, nonNegative_));
  layers_.push_back(std::move(layer));
  return size() - 1;
}

LayerId LayerBuilder::input(MapShape shape) {
  return add(Layer{.operation = layer::Input{}, .shape = shape});
}

LayerId LayerBuilder::reshape(LayerId source, MapShape shape) {
  if (shapeOf(source) == shape) {
    return source;
  }
  return add(Layer{.operation = layer::Reshape{}, .sources = {source}, .shape = shape});
}

LayerId LayerBuilder::affine(LayerId source, const std::vector<float>& scale,
                             const std::vector<float>& shift, Activation activation) {
  requireNumbers(scale);
  const auto unfused = [&](const std::vector<float>& factors, const std::vector<float>& terms) {
    source = affine(source, factors, terms);
    layers_[source].verbatim = true;
  };
  if (hasInfinity(scale)) {
    std::vector<float> further = bounded(scale, 0x1p100F, 1);
    std::ranges::transform(further, further.begin(), [](float v) { return std::abs(v); });
    unfused(further, {});
    unfused(further, {});
    return affine(source, bounded(scale, 0x1p100F), shift, activation);
  }
  if (hasInfinity(shift)) {
    unfused(scale, bounded(shift, kLargest));
    unfused({}, bounded(shift, kLargest, 0));
    return affine(source, {}, bounded(shift, kLargest, 0), activation);
  }
  const MapShape map = shapeOf(source);
  const int64_t channels = map.channels;
  if (const auto needed = static_cast<int64_t>(
          std::lcm(std::max<size_t>(scale.size(), 1), std::max<size_t>(shift.size(), 1)));
      channels > profile_.mostGroups && needed < channels) {
    return reshape(
        affine(reshape(source, {needed, 1, map.size() / needed}), scale, shift, activation), map);
  }
  const Tensor factors =
      Tensor::ofFloats({channels}, spread(scale.empty() ? std::vector{1.0F} : scale, channels));
  const bool exact = std::ranges::all_of(scale, multipliesExactly);
  return with(products_, exact ? Layer::Products::AreSingle : Layer::Products::MayRound, [&] {
    return add(layer::Convolution{.groups = channels,
                                  .kernel = Matrix(factors, channels, 1),
                                  .bias = spread(shift, channels)},
               {source}, activation);
  });
}

LayerId LayerBuilder::constantMap(std::vector<float> values) {
  if (layers_.empty()) {
    throw Refusal("the model has no input, and every layer needs a source");
  }
  if (hasInfinity(values)) {
    return affine(constantMap(bounded(values, 0)), {}, bounded(values, kInfinity, 0));
  }
  // A maximum cannot overflow, so its product with zero is zero.
  const Extent all{1, shapeOf(0).size()};
  const LayerId anchor = add(layer::Pool{.window = Window{.size = all, .stride = all}},
                             {reshape(0, {1, 1, all.width})});
  const Matrix zeros = Matrix::zeros(std::ssize(values), 1);
  return add(layer::Convolution{.kernel = zeros, .bias = std::move(values)}, {anchor});
}

Value LayerBuilder::value(LayerId layer, Shape shape, Layout layout) {
  return {.builder = this, .layer = layer, .shape = std::move(shape), .layout = std::move(layout)};
}

Value LayerBuilder::constant(const Tensor& tensor) {
  return {.builder = this, .shape = tensor.shape(), .constant = tensor, .type = tensor.type()};
}

Value LayerBuilder::scalar(float number) { return constant(Tensor::ofFloats({}, {number})); }

Value LayerBuilder::cheapest(const std::vector<Recipe>& recipes,
                             const std::function<void(const Value&)>& sequel) {
  if (recipes.size() == 1) {
    return recipes.front()();
  }
  const LayerId first = size();
  double lowest = std::numeric_limits<double>::infinity();
  Value best;
  std::vector<Layer> bestLayers;
  std::exception_ptr refusal;
  for (const Recipe& recipe : recipes) {
    try {
      Value result = recipe();
      const LayerId end = size();
      if (sequel) {
        sequel(result);
      }
      if (const double total = priceOf(std::span(layers_).subspan(first), elementPrice_);
          total < lowest) {
        removeFrom(end);
        lowest = total;
        best = std::move(result);
        bestLayers = removeFrom(first);
      }
    } catch (const Refusal&) {
      refusal = std::current_exception();
    }
    removeFrom(first);
    if (lowest == 0) {
      break;
    }
  }
  if (best.builder == nullptr) {
    std::rethrow_exception(refusal);
  }
  for (Layer& layer : bestLayers) {
    add(std::move(layer));
  }
  return best;
}

Value LayerBuilder::leanest(const std::vector<Recipe>& recipes) {
  return with(elementPrice_, price::kElementInBulk, [&] { return cheapest(recipes); });
}

std::optional<LayerId> LayerBuilder::knownInverse(LayerId layer) const {
  const auto found = inverses_.find(layer);
  return found != inverses_.end() ? std::optional(found->second) : std::nullopt;
}

double priceOf(std::span<const Layer> layers, double elementPrice) {
  double total = 0;
  for (const Layer& layer : layers) {
    const auto* convolution = layer.as<layer::Convolution>();
    total += static_cast<double>(multiplyAdds(layer)) + price::kLayer +
             price::kWeight * static_cast<double>(parameterCount(layer)) +
             elementPrice * static_cast<double>(layer.shape.size()) +
             price::kGroup * static_cast<double>(convolution != nullptr ? convolution->groups : 0);
  }
  return total;
}

std::vector<Layer> LayerBuilder::removeFrom(LayerId first) {
  std::vector<Layer> removed(std::make_move_iterator(layers_.begin() + first),
                             std::make_move_iterator(layers_.end()));
  budget_ += std::ranges::count_if(removed, resistsMerging);
  layers_.resize(first);
  nonNegative_.resize(first);
  inverses_.erase(inverses_.lower_bound(first), inverses_.end());
  return removed;
}

}  // namespace lamina
