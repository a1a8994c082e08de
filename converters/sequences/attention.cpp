#include "converters/sequences/attention.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "layers/fusion/wiring.hpp"

namespace lamina::sequence {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

/// Rows of an fc, each scaled and shifted.
struct Projection {
  LayerId dense = kNoLayer;
  Shape rows;
  std::vector<double> scale;
  std::vector<double> shift;
};

/// Looks back through maps. `heir` takes over the nodes on the way.
Projection projectionOf(const Builder& out, const Cells& cells, Layer& heir) {
  Projection own{
      cells.front().layer, {}, std::vector(cells.size(), 1.0), std::vector(cells.size(), 0.0)};
  constexpr std::string_view kNone = "its queries, keys and values come from no dense layer";
  for (const Cell& cell : cells) {
    require(cell.layer == own.dense && cell.layer != kNoLayer, kNone);
    own.rows.push_back(cell.channel);
  }
  for (;; own.dense = out[own.dense].sources.front()) {
    const Draft& layer = out[own.dense];
    const auto* dense = layer.as<layer::Dense>();
    require(dense != nullptr && layer.activation == Activation::Identity, kNone);
    adoptNodes(heir, layer);
    for (size_t i = 0; i < cells.size() && !dense->bias.empty(); ++i) {
      own.shift[i] += own.scale[i] * dense->bias[own.rows[i]];
    }
    if (layer.role != Role::Map) {
      heir.trainable = heir.trainable && layer.trainable;
      return own;
    }
    require(layer.sources.size() == 1, kNone);
    const Taps taps = dense->kernel.taps().value_or(Taps{});
    for (size_t i = 0; i < cells.size(); ++i) {
      own.scale[i] *= taps[own.rows[i]].value;
      own.rows[i] = taps[own.rows[i]].column;
    }
  }
}

/// For each channel of a layer whose heads are `padded` wide, its place among heads of `size`.
Shape placesInHeads(int64_t heads, int64_t size, int64_t padded) {
  Shape places(heads * padded);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    places[i] = i % padded < size ? i / padded * size + i % padded : -1;
  }
  return places;
}

layer::Dense squareOf(const Builder& out, const Projection& own, int64_t heads, int64_t padded) {
  const Matrix& kernel = out[own.dense].as<layer::Dense>()->kernel;
  const std::vector<float> scale(own.scale.begin(), own.scale.end());
  const Shape places = placesInHeads(heads, std::ssize(own.rows) / heads, padded);
  layer::Dense square{kernel.withRows(own.rows).scaledRows(scale).withRows(places).withColumns(
      placesInHeads(1, kernel.columns(), heads * padded))};
  for (const int64_t place : places) {
    square.bias.push_back(place < 0 ? 0 : static_cast<float>(own.shift[place]));
  }
  return square;
}

double lengthOf(std::span<const float> values) {
  double sum = 0;
  for (const double value : values) {
    sum += value * value;
  }
  return std::sqrt(sum);
}

/// No vector grows by more.
double gainOf(const Matrix& kernel) {
  const std::optional<Taps> taps = kernel.taps();
  if (!taps) {
    return lengthOf(kernel.values());
  }
  std::vector<double> squares(kernel.columns());
  for (const Matrix::Tap& tap : *taps) {
    squares[tap.column] += static_cast<double>(tap.value) * tap.value;
  }
  return std::sqrt(std::ranges::max(squares));
}

/// A bound on the Euclidean length of a layer's tokens, for any input.
double boundOn(const Builder& out, LayerId id, std::map<LayerId, double>& known) {
  const Draft& layer = out[id];
  const double ofUnits = std::sqrt(static_cast<double>(layer.width()));
  if (layer.role == Role::OneHot) {
    return 1;
  }
  if (layer.is<layer::LayerNorm>() || layer.activation == Activation::Tanh ||
      layer.activation == Activation::Sigmoid) {
    return ofUnits;
  }
  if (layer.is<layer::Input, layer::Recurrent>()) {
    return kUnbounded;
  }
  double ofSources = 0;
  for (const LayerId source : layer.sources) {
    if (!known.contains(source)) {
      const double bound = boundOn(out, source, known);
      known.emplace(source, bound);
    }
    ofSources += known.at(source);
  }
  if (layer.is<layer::Attention>()) {
    const layer::Dense& value = layer.projections[2];
    return (gainOf(value.kernel) * ofSources + lengthOf(value.bias)) *
           std::sqrt(static_cast<double>(layer.as<layer::Attention>()->heads));
  }
  // No other activation is further from its operand than 1.
  const auto* dense = layer.as<layer::Dense>();
  const double sum =
      dense != nullptr ? gainOf(dense->kernel) * ofSources + lengthOf(dense->bias) : ofSources;
  return sum + (layer.activation == Activation::Identity ? 0 : ofUnits);
}

/// The layer gives no weight at all to a key beyond the row's length. ONNX does the same if its
/// mask is about the lowest float, or so far below any score that the exponential is 0.
void requireHidden(const Builder& out, const Draft& attention, double hidden) {
  constexpr double kLowest = -0x1p120;
  constexpr double kUnderflows = 104;
  if (hidden <= kLowest) {
    return;
  }
  const int64_t heads = attention.as<layer::Attention>()->heads;
  const int64_t size = attention.width() / heads;
  std::map<LayerId, double> known;
  const double token = boundOn(out, attention.sources.front(), known);
  for (int64_t head = 0; head < heads; ++head) {
    double score = 1 / std::sqrt(static_cast<double>(size));
    for (const layer::Dense& own : std::span(attention.projections).first(2)) {
      score *= gainOf(own.kernel.withRows(axesBetween(head * size, (head + 1) * size))) * token +
               lengthOf(std::span(own.bias).subspan(head * size, size));
    }
    if (!(2 * score + kUnderflows < -hidden)) {
      throw Refusal(
          fmt::format("its mask of {:g} does not hide padding from every possible score", hidden),
          "export the model with a mask of -inf");
    }
  }
}

}  // namespace

void hide(Scores& scores, const ByLength& mask, const Shape& ofMask, const Builder& out) {
  const int64_t tokens = out.tokens();
  const int64_t keys = ofMask.empty() ? 1 : ofMask.back();
  const int64_t queries = ofMask.size() < 2 ? 1 : ofMask.rbegin()[1];
  double hidden = -kUnbounded;
  // What holds for a query holds for later ones, which count for fewer lengths.
  std::vector<int32_t> checked(tokens, -1);
  for (int64_t row = 0; row < mask.size() / keys; ++row) {
    const int64_t query = row % queries;
    for (int64_t key = 0; key < tokens; ++key) {
      const int64_t element = row * keys + key % keys;
      if (std::exchange(checked[key], mask.seriesOf(element)) == mask.seriesOf(element) &&
          query > 0) {
        continue;
      }
      for (int64_t length = out.hasLength() ? query + 1 : tokens; length <= tokens; ++length) {
        const double value = mask[element][length - 1];
        require(key < length ? value == 0 : value < 0,
                "its mask does more than hide the padding at the end of a row");
        hidden = key < length ? hidden : std::max(hidden, value);
      }
    }
  }
  if (out.hasLength()) {
    scores.hidden = std::max(hidden, scores.hidden.value_or(hidden));
  }
}

Cells attend(Builder& out, const Scores& weights, const Cells& values) {
  require(weights.areWeights, "it multiplies values by scores without a softmax");
  require(weights.hidden || !out.hasLength(), "it attends to the tokens that pad a row");
  Layer heir{.nodes = weights.nodes, .trainable = true};
  Projection query = projectionOf(out, weights.query, heir);
  Projection key = projectionOf(out, weights.key, heir);
  const Projection value = projectionOf(out, values, heir);
  const std::vector<LayerId> sources = out[query.dense].sources;
  require(out[key.dense].sources == sources && out[value.dense].sources == sources,
          "its queries, keys and values are not of the same tokens, as in self-attention");
  Cells tokens;
  for (const LayerId source : sources) {
    std::ranges::copy(out.cellsOf(source), std::back_inserter(tokens));
  }

  // The layer's heads divide its width. Zeros make up for others, and get no gradient.
  const int64_t heads = weights.heads;
  const int64_t size = std::ssize(values) / heads;
  const int64_t padded =
      std::max({std::ssize(weights.key) / heads, size, (std::ssize(tokens) + heads - 1) / heads});
  tokens.resize(heads * padded);
  // Whatever the layer does not scale by itself goes to the queries.
  for (size_t i = 0; i < key.scale.size(); ++i) {
    const double ofKey = key.scale[i] != 0 ? key.scale[i] : 1;
    const double factor = weights.factor * ofKey * std::sqrt(static_cast<double>(padded));
    query.scale[i] *= factor;
    query.shift[i] *= factor;
    key.scale[i] /= ofKey;
    key.shift[i] /= ofKey;
  }
  Shape compact(tokens.size(), -1);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    compact[i] = i / size * padded + i % size;
  }

  const LayerId id = out.add("", layer::Attention{.heads = heads}, {out.hold(tokens)});
  Draft& layer = out[id];
  layer.projections = {squareOf(out, query, heads, padded),
                       squareOf(out, key, heads, padded),
                       squareOf(out, value, heads, padded),
                       {Matrix::identity(layer.width()).withRows(compact)}};
  layer.spare = layer.width() - std::ssize(values);
  layer.dropout = weights.dropout;
  layer.trainable = heir.trainable;
  adoptNodes(layer, heir);
  if (weights.hidden) {
    requireHidden(out, layer, *weights.hidden);
  }
  Cells result = out.cellsOf(id);
  result.resize(values.size());
  return result;
}

Cells meanWithinLength(Builder& out, AlongTokens& along, const Cells& cells) {
  const LayerId id = out.add("mean", layer::Attention{.heads = 1}, {out.hold(cells)});
  const layer::Dense none{Matrix::zeros(std::ssize(cells), std::ssize(cells))};
  const layer::Dense same{Matrix::identity(std::ssize(cells))};
  out[id].projections = {none, none, same, same};
  return along.pick(out.cellsOf(id), End::First);
}

}  // namespace lamina::sequence
