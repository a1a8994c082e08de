#include "layers/execution_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/integers.hpp"
#include "base/overloaded.hpp"
#include "base/parallel.hpp"
#include "lamina/error.hpp"
#include "layers/geometry.hpp"

namespace lamina {
namespace {

/// Reading a weight, and making a cell, take about as long as so many multiply-adds.
constexpr int64_t kWorkOfWeight = 32;
constexpr int64_t kWorkOfCell = 16;

int64_t tokensIn(const LayerModel& model, const Layer& layer) {
  return model.type == ModelType::Rnn ? layer.shape.height : 1;
}

/// The kernels trust the shapes. The server's other rules do not matter to them.
void requireRunnable(const LayerModel& model, size_t id, int64_t tokens) {
  const Layer& layer = model.layers[id];
  if (resultShape(layer, std::span(model.layers).first(id)) != layer.shape) {
    throw Error("it does not give the shape that it states");
  }
  if (layer.is<layer::Input>()) {
    return;
  }
  const Layer& source = model.layers[layer.sources.front()];
  const layer::Dense* dense = denseOf(layer);
  const bool readsTokens = layer.is<layer::Recurrent, layer::Attention, layer::LayerNorm>() ||
                           (dense != nullptr && dense->perToken);
  if (readsTokens && (model.type != ModelType::Rnn || source.shape.channels != 1 ||
                      source.shape.height != tokens)) {
    throw Error("it needs the sequences of a model of type RNN");
  }
  const auto isSequence = [&](LayerId each) { return tokensIn(model, model.layers[each]) > 1; };
  if (!readsTokens && !layer.is<layer::Residual, layer::UntrainedOutput>() &&
      (tokensIn(model, layer) > 1 || std::ranges::any_of(layer.sources, isSequence))) {
    throw Error("it does not work on sequences");
  }
}

kernels::WindowAxes axesOf(const Window& window, const MapShape& source) {
  const Extent border = borderOf(window, source).begin;
  const Extent places = placesOf(window, source);
  return {{source.height, window.size.height, window.stride.height, border.height, places.height},
          {source.width, window.size.width, window.stride.width, border.width, places.width}};
}

kernels::Kernel kernelFor(const LayerModel& model, const Layer& layer, kernels::Setting setting) {
  const Layer& first = layer.sources.empty() ? layer : model.layers[layer.sources.front()];
  const MapShape& source = first.shape;
  setting.area = model.type == ModelType::Rnn && &first != &layer ? source.height : source.area();
  setting.sources = {source.size()};
  for (size_t i = 1; i < layer.sources.size(); ++i) {
    setting.sources.push_back(model.layers[layer.sources[i]].shape.size());
  }
  return std::visit(
      Overloaded{
          [&](const layer::Input& op) { return kernels::input(op, setting); },
          [&](const layer::Convolution& op) {
            return kernels::convolution(op, axesOf(op.window, source), setting);
          },
          [&](const layer::Pool& op) {
            const Window window = op.window.value_or(Window{.size = {source.height, source.width}});
            return kernels::pool(op.kind, axesOf(window, source), setting);
          },
          [&](const layer::Dense& op) { return kernels::dense(op, setting); },
          [&](const layer::BatchNorm& op) { return kernels::batchNorm(op, setting); },
          [&](const layer::Residual&) { return kernels::residual(setting); },
          [&](const layer::Concat&) { return kernels::concat(setting); },
          [&](const layer::Reshape&) { return kernels::concat(setting); },
          [&](const layer::Scale&) { return kernels::scale(setting); },
          [&](const layer::Output& op) {
            return op.dense ? kernels::dense(*op.dense, setting) : kernels::concat(setting);
          },
          [&](const layer::UntrainedOutput&) { return kernels::concat(setting); },
          [&](const layer::Segmentation&) { return kernels::concat(setting); },
          [&](const layer::Recurrent& op) { return kernels::recurrence(op, setting); },
          [&](const layer::LayerNorm& op) { return kernels::layerNorm(op, setting); },
          [&](const layer::Attention& op) { return kernels::attention(op, setting); },
      },
      layer.operation);
}

/// Gives each result a slot of the arena, which is free again after its last reader has run.
void placeResults(const LayerModel& model, ExecutionPlan& plan) {
  std::vector<int64_t> readers(model.layers.size());
  for (const Layer& layer : model.layers) {
    for (const LayerId source : layer.sources) {
      ++readers[source];
    }
  }
  for (const Binding& output : model.outputs) {
    ++readers.at(output.layer);
  }
  std::vector<int64_t> sizes;
  std::multimap<int64_t, size_t> freeBySize;
  const auto slotFor = [&](int64_t cells) {
    if (freeBySize.empty()) {
      sizes.push_back(0);
      return sizes.size() - 1;
    }
    const auto fitting = freeBySize.lower_bound(cells);
    return freeBySize.extract(fitting == freeBySize.end() ? std::prev(fitting) : fitting).mapped();
  };
  std::vector<size_t> slots;
  for (size_t id = 0; id < model.layers.size(); ++id) {
    const Layer& layer = model.layers[id];
    const int64_t cells = dataShapeOf(model, layer).size();
    const bool takesOver =
        plan.steps[id].kernel.inPlace && !layer.sources.empty() && readers[layer.sources[0]] == 1;
    const size_t slot = takesOver ? slots[layer.sources[0]] : slotFor(cells);
    slots.push_back(slot);
    sizes[slot] = std::max(sizes[slot], cells);
    for (const LayerId source : layer.sources) {
      if (--readers[source] == 0 && slots[source] != slot) {
        freeBySize.emplace(sizes[slots[source]], slots[source]);
      }
    }
  }
  std::vector<int64_t> starts;
  for (const int64_t cells : sizes) {
    constexpr int64_t kLine = kernels::Buffer::kFloatsInLine;
    starts.push_back(plan.arenaCells);
    plan.arenaCells += ceilDivide(cells, kLine) * kLine;
  }
  for (size_t id = 0; id < slots.size(); ++id) {
    plan.steps[id].start = starts[slots[id]];
  }
}

}  // namespace

const MapShape& dataShapeOf(const LayerModel& model, const Layer& layer) {
  return layer.is<layer::UntrainedOutput>() ? model.layers[layer.sources.front()].shape
                                            : layer.shape;
}

size_t workersFor(int64_t work, size_t most) {
  constexpr int64_t kWorkOfThread = int64_t{1} << 22;
  return std::clamp<size_t>(work / kWorkOfThread, 1, std::max<size_t>(most, 1));
}

ExecutionPlan::ExecutionPlan(const LayerModel& model, Rounding rounding, bool keepLogits)
    : steps(model.layers.size()) {
  const auto naming = [&](size_t id, auto task) {
    try {
      task();
    } catch (const Error& error) {
      throw Error(fmt::format("cannot run layer '{}': {}", model.layers[id].name, error.what()));
    }
  };
  const int64_t tokens = tokensOf(model);
  int64_t weights = 0;
  std::vector<int64_t> bindings(steps.size());
  for (const Binding& input : model.inputs) {
    if (!input.length) {
      ++bindings.at(input.layer);
    }
  }
  std::vector<Activation> activations;
  for (size_t id = 0; id < steps.size(); ++id) {
    const Layer& layer = model.layers[id];
    naming(id, [&] {
      requireRunnable(model, id, tokens);
      if (bindings[id] != (layer.is<layer::Input>() ? 1 : 0)) {
        throw Error("it must be bound to one input");
      }
    });
    steps[id].tokens = model.type == ModelType::Rnn ? dataShapeOf(model, layer).height : 1;
    activations.push_back(layer.is<layer::UntrainedOutput>() ? Activation::Identity
                                                             : layer.activation);
    weights += parameterCount(layer);
    work += multiplyAdds(layer, tokens) + kWorkOfCell * layer.shape.size();
  }
  for (const Binding& output : model.outputs) {
    if (keepLogits && output.softmaxAdded) {
      activations.at(output.layer) = Activation::Identity;
    }
  }
  inParallel(steps.size(), workersFor(weights * kWorkOfWeight, processorCount()),
             [&](size_t id, size_t /*worker*/) {
               naming(id, [&] {
                 steps[id].kernel =
                     kernelFor(model, model.layers[id],
                               {.activation = activations[id], .rounding = rounding});
               });
             });
  placeResults(model, *this);
}

}  // namespace lamina
