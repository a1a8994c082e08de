#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "lamina/error.hpp"
#include "lamina/export.hpp"
#include "layers/legality.hpp"
#include "layers/questions.hpp"
#include "sdk/export/arranger.hpp"
#include "sdk/export/weight_list.hpp"
#include "sdk/export/weights_table.hpp"

namespace lamina {
namespace {

void takeFrom(WeightList& list, layer::Convolution& op) {
  op.kernel = list.matrix(op.kernel.rows(), op.kernel.columns());
  op.bias = list.floats(std::ssize(op.bias));
}

void takeFrom(WeightList& list, layer::Dense& op) {
  op.kernel = list.matrix(op.kernel.columns(), op.kernel.rows()).transposed();
  op.bias = list.floats(std::ssize(op.bias));
}

void takePairs(WeightList& list, std::vector<float>& firsts, std::vector<float>& seconds) {
  const std::vector<float> both = list.floats(2 * std::ssize(firsts));
  for (size_t i = 0; i < firsts.size(); ++i) {
    firsts[i] = both[2 * i];
    seconds[i] = both[2 * i + 1];
  }
}

void takeFrom(WeightList& list, layer::BatchNorm& op) {
  takePairs(list, op.gamma, op.beta);
  takePairs(list, op.mean, op.variance);
  for (size_t c = 0; c < op.gamma.size(); ++c) {
    // Gamma makes up for what the range of a stored variance cuts off.
    const double variance = double{op.variance[c]} * op.variance[c];
    const double kept = std::clamp(variance, 2 * kSmallestVariance, kLargestVariance / 2);
    op.variance[c] = variance > 0 ? static_cast<float>(kept) : 0;
    op.gamma[c] *= variance > 0 ? static_cast<float>(std::sqrt(kept / variance)) : 1;
  }
}

bool hasDocumentedOrder(const Layer& layer) { return question::aboutRowsOf(layer).empty(); }

/// For a layer that has weights, in a documented order.
Layer filled(Layer layer, const Tensor& weights) {
  WeightList list(weights);
  if (auto* convolution = layer.as<layer::Convolution>()) {
    takeFrom(list, *convolution);
  } else if (auto* norm = layer.as<layer::BatchNorm>()) {
    takeFrom(list, *norm);
  } else if (auto* output = layer.as<layer::Output>(); output != nullptr && output->dense) {
    takeFrom(list, *output->dense);
  } else {
    takeFrom(list, std::get<layer::Dense>(layer.operation));
  }
  return layer;
}

template <class Weighted>
bool haveSameWeights(const Weighted& a, const Weighted& b) {
  bool same = arePrintedAs(a.bias, b.bias);
  std::vector<float> own;
  b.kernel.forEachBlock([&](int64_t first, std::span<const float> block) {
    own.resize(block.size());
    a.kernel.readRows(first, own);
    same = same && arePrintedAs(own, block);
  });
  return same;
}

bool isUnchanged(const Layer& before, const Layer& after) {
  if (!hasDocumentedOrder(before)) {
    return arePrintedAs(gatedWeightsOf(before), gatedWeightsOf(after));
  }
  if (const auto* norm = before.as<layer::BatchNorm>()) {
    const auto& other = *after.as<layer::BatchNorm>();
    return arePrintedAs(norm->gamma, other.gamma) && arePrintedAs(norm->beta, other.beta) &&
           arePrintedAs(norm->mean, other.mean) && arePrintedAs(norm->variance, other.variance);
  }
  const auto* convolution = before.as<layer::Convolution>();
  return convolution != nullptr ? haveSameWeights(*convolution, *after.as<layer::Convolution>())
                                : haveSameWeights(*denseOf(before), *denseOf(after));
}

std::vector<Tensor> listsIn(const ServerTables& tables, const std::vector<Layer>& layers) {
  std::vector<int64_t> counts(layers.size());
  std::ranges::transform(layers, counts.begin(), parameterCount);
  return readWeightsTable(tables, layers, counts);
}

/// Empty if there is no such table. It is evidence only if it has the model's own weights.
std::vector<Tensor> importedLists(const LayerModel& model, const ServerTables& tables) {
  if (tables.imported.empty()) {
    return {};
  }
  std::vector<Tensor> lists = listsIn({tables.imported, tables.model}, model.layers);
  for (size_t id = 0; const Layer& layer : model.layers) {
    const Tensor& list = lists[id++];
    if (list.size() > 0 && !(hasDocumentedOrder(layer)
                                 ? isUnchanged(layer, filled(layer, list))
                                 : arePrintedInAnyOrderAs(gatedWeightsOf(layer), list.floats()))) {
      throw Error(fmt::format(
          "'{}' does not have the weights that layer '{}' has in its file; load the model again, "
          "and save the table of weights before any training",
          tables.imported.string(), layer.name));
    }
  }
  return lists;
}

/// Makes an ordinary output of an untrained one, with room for its weights.
void completeHead(LayerModel& model, Binding& output) {
  Layer& head = model.layers[output.layer];
  const auto* untrained = head.as<layer::UntrainedOutput>();
  if (untrained == nullptr) {
    return;
  }
  const int64_t size = head.shape.size();
  layer::Output trained;
  if (untrained->fullConnect) {
    int64_t inputs = 0;
    for (const LayerId source : head.sources) {
      inputs += model.layers[source].shape.size();
    }
    trained.dense = {Matrix::zeros(size, inputs),
                     std::vector<float>(untrained->includeBias ? size : 0)};
  }
  head.trainable = trained.dense.has_value();
  head.operation = std::move(trained);
  std::string name = head.name;
  while (std::ranges::count(model.inputs, name, [](auto& end) { return end.view.tensor; }) > 0) {
    name += '_';
  }
  if (model.pipeline) {
    std::ranges::replace_if(
        model.pipeline->outputs,
        [&](const Binding& whole) { return whole.view.tensor == output.view.tensor; },
        Binding{.view = {.tensor = name, .shape = {1, size}}, .layer = kNoLayer});
  }
  output = {.view = {.tensor = std::move(name), .shape = {1, size}},
            .layer = output.layer,
            .batchAxis = output.batchAxis ? std::optional<int64_t>(0) : std::nullopt};
}

}  // namespace

std::vector<std::string> takeWeights(LayerModel& model, const ServerTables& tables) {
  LayerModel tuned = model;
  for (Binding& output : tuned.outputs) {
    completeHead(tuned, output);
  }
  const std::vector<Tensor> lists = listsIn(tables, tuned.layers);
  Arranger arranger(model, importedLists(model, tables), tables.imported);

  std::vector<std::string> changed;
  for (LayerId id = 0; id < std::ssize(tuned.layers); ++id) {
    if (lists[id].size() == 0) {
      continue;
    }
    Layer& layer = tuned.layers[id];
    if (hasDocumentedOrder(layer)) {
      layer = filled(layer, lists[id]);
    } else {
      setGatedWeights(layer, arranger.arrange(id, lists[id].floats()));
    }
    if (layer.trainable) {
      continue;
    }
    // A recipe may need every bit of its constants.
    if (isUnchanged(model.layers[id], layer)) {
      layer = model.layers[id];
    } else {
      changed.push_back(layer.name);
    }
  }
  requireLegal(tuned);
  model = std::move(tuned);
  if (changed.empty()) {
    return {};
  }
  return {
      fmt::format("the table changes {}, first '{}'; unless training was meant to change such "
                  "layers, it has not held them, and the model no longer computes its operators",
                  counted(std::ssize(changed), "fixed layer"), changed.front())};
}

}  // namespace lamina
