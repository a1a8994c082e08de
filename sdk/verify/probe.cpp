#include "sdk/verify/probe.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "layers/lengths.hpp"
#include "layers/preprocessing.hpp"

namespace lamina {
namespace {

/// Turns logits into log-probabilities, over the channels at each pixel.
void normalise(Row& tensor, const TensorView& view, const MapShape& shape) {
  if (std::ssize(tensor) != shape.size() || elementCount(view.shape) != shape.size()) {
    return;
  }
  LayerData data = toLayerOrder(view, LayerData(tensor.begin(), tensor.end()));
  for (int64_t pixel = 0; pixel < shape.area(); ++pixel) {
    const auto at = [&](int64_t channel) -> float& { return data[channel * shape.area() + pixel]; };
    double top = at(0);
    for (int64_t c = 1; c < shape.channels; ++c) {
      top = std::max<double>(top, at(c));
    }
    double sum = 0;
    for (int64_t c = 0; c < shape.channels; ++c) {
      sum += std::exp(at(c) - top);
    }
    for (int64_t c = 0; c < shape.channels; ++c) {
      at(c) = static_cast<float>(at(c) - top - std::log(sum));
    }
  }
  std::ranges::copy(toTensorOrder(view, data), tensor.begin());
}

void clearPadding(Row& tensor, const TensorView& view, const MapShape& sequence, int64_t length) {
  if (std::ssize(tensor) != sequence.size()) {
    return;
  }
  LayerData real(length * sequence.width, 1);
  real.resize(sequence.size());
  std::ranges::transform(tensor, toTensorOrder(view, real), tensor.begin(),
                         [](double value, float isReal) { return isReal != 0 ? value : 0; });
}

void bringToTerms(Rows& rows, const Probe& probe, const LayerModel& model,
                  const SampleSet& samples) {
  const MapShape& shape = model.layers[probe.layer].shape;
  for (size_t i = 0; probe.softmaxAdded && i < rows.size(); ++i) {
    normalise(rows[i], probe.view, shape);
  }
  const Binding* input = lengthInputOf(model);
  for (size_t i = 0; input != nullptr && shape.height > 1 && i < rows.size(); ++i) {
    const Row& given = samples.inputs[input - model.inputs.data()][i];
    clearPadding(rows[i], probe.view, shape,
                 lengthOf(*input, LayerData(given.begin(), given.end()), shape.height));
  }
}

/// In the layer's order, with stand-ins for missing values.
LayerData fedTo(const Binding& input, const Row& row) {
  LayerData tensor(row.begin(), row.end());
  for (int64_t i = 0; i < std::ssize(tensor); ++i) {
    tensor[i] = std::isnan(tensor[i]) ? input.missingAt(i).value_or(tensor[i]) : tensor[i];
  }
  return toLayerOrder(input.view, tensor);
}

LayerModel upToProbes(LayerModel model, std::span<const Probe> probes) {
  LayerId last = std::ranges::max(probes, {}, &Probe::layer).layer;
  for (const Binding& input : model.inputs) {
    last = std::max(last, input.layer);
  }
  model.layers.resize(last + 1);
  std::erase_if(model.outputs, [&](const Binding& output) { return output.layer > last; });
  return model;
}

}  // namespace

std::vector<Probe> outputProbes(const LayerModel& model) {
  std::vector<Probe> probes = model.outputs;
  for (Probe& probe : probes) {
    if (const Layer& layer = model.layers[probe.layer]; layer.is<layer::UntrainedOutput>()) {
      probe.layer = layer.sources.front();
      probe.softmaxAdded = false;
    }
  }
  return probes;
}

std::vector<Probe> layerProbes(const LayerModel& model, const Graph& graph) {
  std::vector<Probe> probes = outputProbes(model);
  std::vector<bool> probed(model.layers.size());
  for (const Probe& probe : probes) {
    probed[probe.layer] = true;
  }
  for (LayerId id = 0; id < std::ssize(model.layers); ++id) {
    const Layer& layer = model.layers[id];
    if (!probed[id] && !layer.is<layer::UntrainedOutput>() && layer.holds &&
        graph.producer(layer.holds->tensor) != nullptr) {
      probes.push_back({.view = *layer.holds, .layer = id});
    }
  }
  std::ranges::sort(probes, {}, &Probe::layer);
  return probes;
}

std::vector<TensorView> viewsOf(std::span<const Probe> probes) {
  std::vector<TensorView> views(probes.size());
  std::ranges::transform(probes, views.begin(), &Probe::view);
  return views;
}

std::vector<Expected> inTermsOf(std::span<const Probe> probes, const LayerModel& model,
                                const SampleSet& samples, std::vector<Expected> results) {
  for (size_t p = 0; p < results.size(); ++p) {
    bringToTerms(results[p].rows, probes[p], model, samples);
  }
  return results;
}

std::vector<Rows> actualAt(std::span<const Probe> probes, const LayerModel& model,
                           const SampleSet& samples, Rounding rounding) {
  std::multimap<LayerId, size_t> probesOfLayer;
  for (size_t p = 0; p < probes.size(); ++p) {
    probesOfLayer.emplace(probes[p].layer, p);
  }
  const LayerModel needed = upToProbes(model, probes);
  std::vector<Rows> values(probes.size(), Rows(samples.count));
  SampleBlock fed{samples.count, Sample(model.inputs.size())};
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    for (size_t s = 0; s < samples.count; ++s) {
      LayerData data = fedTo(model.inputs[i], samples.inputs[i][s]);
      if (const auto& preprocessing = model.inputs[i].preprocessing) {
        toDeliveredPixels(*preprocessing, data);
      }
      fed.data[i].insert(fed.data[i].end(), data.begin(), data.end());
    }
  }
  const auto record = [&](LayerId layer, size_t sample, std::span<const float> data) {
    for (auto [entry, end] = probesOfLayer.equal_range(layer); entry != end; ++entry) {
      const std::vector<float> tensor = toTensorOrder(probes[entry->second].view, data);
      values[entry->second][sample].assign(tensor.begin(), tensor.end());
    }
  };
  SampleBlock unused;
  Executor(needed, {.keepLogits = true, .observer = record, .rounding = rounding}).run(fed, unused);
  for (size_t p = 0; p < probes.size(); ++p) {
    bringToTerms(values[p], probes[p], model, samples);
  }
  return values;
}

}  // namespace lamina
