#include "sdk/names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/text.hpp"
#include "lamina/error.hpp"
#include "sdk/run/classes.hpp"
#include "sdk/run/columns.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/table/reader.hpp"

namespace lamina {
namespace {

using NameList = std::vector<std::string>;

/// That of a column on the server, in bytes.
constexpr size_t kLongestColumn = 255;

void requireFit(const NameList& names, const TensorView& view, bool mayBeSeries) {
  const int64_t size = elementCount(view.shape);
  if (std::ssize(names) != size) {
    throw Error(fmt::format(
        "--names gives {} for '{}', which has {}{}", counted(std::ssize(names), "name"),
        view.tensor, counted(size, "value"),
        mayBeSeries ? fmt::format(" in the shape {}; name them all, or those of one step",
                                  toString(view.shape))
                    : ""));
  }
  std::map<std::string_view, int64_t> steps;
  for (const std::string& name : names) {
    ++steps[name];
  }
  const int64_t each = mayBeSeries ? size / std::max<int64_t>(std::ssize(steps), 1) : 1;
  const size_t longest = kLongestColumn - (each > 1 ? fmt::formatted_size("_{}", each - 1) : 0);
  std::map<std::string, std::string_view> spellings;
  for (const std::string& name : names) {
    if (trimmed(name).empty() || name.size() > longest || printable(name) != name) {
      throw Error(fmt::format(
          "--names gives '{}' the name '{:.60}'; each must be one line of 1 to {} bytes of UTF-8",
          view.tensor, name, longest));
    }
    if (steps[name] > each ||
        spellings.emplace(lowered(trimmed(name)), name).first->second != name) {
      throw Error(fmt::format("--names gives '{}' the name '{}' twice; letter case does not count",
                              view.tensor, name));
    }
  }
}

/// How far apart two neighbours along the axis lie, in ONNX's order.
int64_t strideAlong(const Shape& shape, size_t axis) {
  return elementCount(std::span(shape).subspan(axis + 1));
}

/// Those that leave a step with so many values. Of several, the layers' tokens may single one out.
std::vector<size_t> axesOfSteps(const LayerModel& model, const Binding& input, int64_t values) {
  const Shape& shape = input.view.shape;
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && shape[axis] * values == elementCount(shape)) {
      axes.push_back(axis);
    }
  }
  if (axes.size() > 1 && model.type == ModelType::Rnn && input.layer != kNoLayer) {
    const std::vector<int64_t> offsets = offsetsOf(input.view);
    const int64_t tokenSize = model.layers[input.layer].shape.width;
    for (const size_t axis : axes) {
      if (tokenSize == values && offsets[strideAlong(shape, axis)] == tokenSize) {
        return {axis};
      }
    }
  }
  return axes;
}

/// The names of one step, repeated for every step. Any others stay as they are.
NameList forEveryStep(const NameList& names, const LayerModel& model, const Binding& input) {
  const std::vector<size_t> axes = axesOfSteps(model, input, std::ssize(names));
  if (axes.empty()) {
    return names;
  }
  requireFit(names, {input.view.tensor, {std::ssize(names)}}, /*mayBeSeries=*/false);
  const Shape& shape = input.view.shape;
  if (axes.size() > 1) {
    throw Error(fmt::format(
        "--names gives {} for a step of '{}', but its shape {} does not tell which axis counts the "
        "steps; name all {} values in ONNX's order, repeating each name for every step",
        counted(std::ssize(names), "name"), input.view.tensor, toString(shape),
        withThousands(elementCount(shape))));
  }
  const int64_t stride = strideAlong(shape, axes.front());
  const int64_t round = stride * shape[axes.front()];
  NameList all(elementCount(shape));
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    all[i] = names[i / round * stride + i % stride];
  }
  return all;
}

/// Where the layers have the tensor too, both get the names.
void nameBinding(LayerModel& model, Binding& whole, bool isInput, const NameList& names) {
  std::vector<Binding>& ofLayers = isInput ? model.inputs : model.outputs;
  const Binding* found = bindingNamed(ofLayers, whole.view.tensor);
  Binding& own = found != nullptr ? ofLayers[found - ofLayers.data()] : whole;
  const bool mayBeSeries = isInput && !own.preprocessing;
  whole.names = own.names = mayBeSeries ? forEveryStep(names, model, own) : names;
  requireFit(own.names, {own.view.tensor, shapeOfRow(own)}, mayBeSeries);
}

void requireUseForLabels(const LayerModel& model) {
  const LayerModel outline = outlineOf(model);
  if (outline.pipeline && !outline.pipeline->labels.empty() && !classColumnOf(*outline.pipeline)) {
    throw Error(
        "--labels: no output has a score for each label, and none is the only one of integers; "
        "call the column of classes 'class' with --names");
  }
}

}  // namespace

void nameElements(LayerModel& model, const ConvertOptions& options) {
  std::vector<Binding>& inputs = model.pipeline ? model.pipeline->inputs : model.inputs;
  std::vector<Binding>& outputs = model.pipeline ? model.pipeline->outputs : model.outputs;
  for (const auto& [tensor, names] : options.names) {
    const std::string meant =
        tensor.empty() && inputs.size() == 1 ? inputs.front().view.tensor : tensor;
    bool found = false;
    std::vector<std::string> tensors;
    for (auto* bindings : {&inputs, &outputs}) {
      for (Binding& binding : *bindings) {
        tensors.push_back(binding.view.tensor);
        if (binding.view.tensor == meant) {
          nameBinding(model, binding, bindings == &inputs, names);
          found = true;
        }
      }
    }
    if (!found && !options.forManyModels) {
      throw Error(fmt::format("--names needs the form TENSOR=FILE or TENSOR=A,B with one of '{}'{}",
                              fmt::join(tensors, "', '"),
                              tensor.empty() ? "" : fmt::format(", not '{}'", tensor)));
    }
  }
  if (model.pipeline && !options.forManyModels) {
    requireUseForLabels(model);
  }
}

std::string describeSeries(const Binding& input) {
  NameList step;
  UniqueNames seen;
  for (const std::string& name : input.names) {
    if (!seen.isTaken(name)) {
      seen.reserve(step.emplace_back(name));
    }
  }
  return fmt::format("a series of {} with {}",
                     counted(std::ssize(input.names) / std::ssize(step), "step"),
                     listedNames(step));
}

}  // namespace lamina
