#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <utility>

#include "lamina/scoring.hpp"
#include "layers/categories.hpp"
#include "sdk/run/classes.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/run/scorer.hpp"

namespace lamina {
namespace {

Shape stacked(Shape shape, int64_t count) {
  if (!shape.empty() && shape.front() == 1) {
    shape.front() = count;
  } else if (count != 1) {
    shape.insert(shape.begin(), count);
  }
  return shape;
}

/// Gathers one output of all samples.
class OutputStack {
 public:
  OutputStack(const Entrance& entrance, size_t index)
      : outline_(entrance.outline()),
        output_(outline_.outputs[index]),
        whole_(wholeOutputsOf(outline_)[index]),
        categories_(output_.categories),
        expected_(entrance.intake().count()) {
    const DataType type = output_.onnxType;
    const bool isOfLayers = bindingNamed(entrance.model().outputs, output_.view.tensor) != nullptr;
    const bool fitsFloats = holdsTexts(output_) || (isFloating(type) && type != DataType::Double);
    type_ = isOfLayers || fitsFloats ? DataType::Float : type;
  }

  void add(const Datum& datum) {
    if (hasOpenSize(whole_)) {
      scored_.shapes.push_back(shapeOf(datum));
    }
    if (const auto* texts = std::get_if<TextTensor>(&datum)) {
      for (const std::string& text : texts->texts) {
        reals_.push_back(static_cast<float>(categories_.placeOf(text)));
        scored_.texts.push_back(text);
      }
      return;
    }
    const auto& numbers = std::get<Tensor>(datum);
    if (type_ != DataType::Float) {
      std::ranges::copy(numbers.doubles(), std::back_inserter(doubles_));
      std::ranges::copy(numbers.bytes(), std::back_inserter(bytes_));
      return;
    }
    add(numbers.floats());
  }

  void add(std::span<const float> values) {
    reals_.reserve(hasOpenSize(whole_) ? 0 : expected_ * values.size());
    reals_.insert(reals_.end(), values.begin(), values.end());
    for (size_t i = 0; holdsTexts(output_) && i < values.size(); ++i) {
      const std::optional<size_t> place = placeAmong(output_.categories.size(), values[i]);
      scored_.texts.push_back(place ? spellingOf(output_.categories[*place]) : "");
    }
  }

  void addUnscored() {
    if (hasOpenSize(whole_)) {
      std::ranges::replace(scored_.shapes.emplace_back(whole_.view.shape), -1, 0);
      return;
    }
    const int64_t size = elementCount(output_.view.shape);
    if (type_ == DataType::Float) {
      reals_.resize(reals_.size() + size, NAN);
    } else {
      doubles_.resize(doubles_.size() + size, NAN);
      type_ = DataType::Double;
    }
    scored_.texts.resize(holdsTexts(output_) ? reals_.size() : 0);
  }

  ScoredOutput finish(const Scores& scores, int64_t top) {
    const int64_t size = std::ssize(reals_) + std::ssize(doubles_);
    Shape shape{size};
    if (hasRows(whole_)) {
      shape = whole_.view.shape;
      std::ranges::replace(shape, -1,
                           size / std::max<int64_t>(elementCount(output_.view.shape), 1));
    } else if (!hasOpenSize(whole_)) {
      shape = stacked(output_.view.shape, std::ssize(scores.samples));
      const std::vector<float> narrowed(doubles_.begin(), doubles_.end());
      scored_.classes = rankClasses(outline_, output_, doubles_.empty() ? reals_ : narrowed, top);
    }
    for (size_t i = 0; !scored_.classes.empty() && i < scores.unscored.size(); ++i) {
      scored_.classes[scores.unscored[i]].clear();
    }
    if (type_ == DataType::Float) {
      scored_.values = Tensor::ofFloats(shape, std::move(reals_));
    } else {
      scored_.values = type_ == DataType::Double ? Tensor::ofDoubles(shape, doubles_)
                                                 : Tensor::ofBytes(type_, shape, std::move(bytes_));
    }
    return std::move(scored_);
  }

 private:
  const LayerModel& outline_;
  const Binding& output_;
  const Binding& whole_;
  Categories categories_;
  size_t expected_;
  DataType type_;
  ScoredOutput scored_;
  /// The values; or else both as doubles, which can be NaN, and as they are.
  std::vector<float> reals_;
  std::vector<double> doubles_;
  std::vector<std::byte> bytes_;
};

}  // namespace

Scores scoresOf(Scorer& scorer) {
  Entrance& entrance = scorer.entrance();
  const LayerModel& model = entrance.model();
  const ScoreOptions& options = scorer.options();
  Scores scores;
  std::vector<OutputStack> outputs;
  outputs.reserve(entrance.outline().outputs.size());
  for (size_t i = 0; i < entrance.outline().outputs.size(); ++i) {
    outputs.emplace_back(entrance, i);
  }
  std::vector<std::vector<float>> layers(model.layers.size());
  const ScoredBlock& block = scorer.block();
  std::mutex observing;
  LayerObserver observer;
  if (options.everyLayer) {
    observer = [&](LayerId id, size_t row, std::span<const float> data) {
      const std::scoped_lock lock(observing);
      layers[id].reserve(entrance.intake().count() * data.size());
      layers[id].resize(entrance.done() * data.size());
      std::ranges::copy(data, &layers[id][block.indexOf(row) * data.size()]);
    };
  }
  while (scorer.next(observer)) {
    for (size_t row = 0; row < block.size(); ++row) {
      scores.samples.push_back(entrance.intake().name(block.indexOf(row)));
      if (options.series.areGiven()) {
        std::ranges::transform(block.keptOf(row), std::back_inserter(scores.keys.emplace_back()),
                               [](const auto& cell) { return cell.value_or(""); });
      }
      if (!block.isComplete(row)) {
        scores.unscored.push_back(block.indexOf(row));
        std::ranges::for_each(outputs, &OutputStack::addUnscored);
        continue;
      }
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (block.outputs.empty()) {
          outputs[i].add(valuesAt(block.results, i, row));
        } else {
          outputs[i].add(block.outputs[row][i]);
        }
      }
    }
  }

  scores.notes = scorer.notes();
  for (OutputStack& output : outputs) {
    scores.outputs.push_back(output.finish(scores, options.top));
  }
  for (size_t id = 0; options.everyLayer && id < layers.size(); ++id) {
    if (const Layer& layer = model.layers[id]; !layer.is<layer::UntrainedOutput>()) {
      for (const int64_t sample : scores.unscored) {
        std::fill_n(&layers[id][sample * layer.shape.size()], layer.shape.size(),
                    std::numeric_limits<float>::quiet_NaN());
      }
      const auto [channels, height, width] = layer.shape;
      scores.layers[layer.name] =
          Tensor::ofFloats({entrance.done(), channels, height, width}, std::move(layers[id]));
    }
  }
  return scores;
}

Scores score(const LayerModel& model, const std::multimap<std::string, Samples>& inputs,
             const ScoreOptions& options) {
  Entrance entrance(model, inputs, {}, options.series);
  Scorer scorer(entrance, options);
  return scoresOf(scorer);
}

}  // namespace lamina
