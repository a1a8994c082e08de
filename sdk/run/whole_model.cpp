#include "sdk/run/whole_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/parallel.hpp"
#include "converters/graph/queries.hpp"
#include "lamina/onnx.hpp"
#include "layers/geometry.hpp"
#include "sdk/run/classes.hpp"
#include "sdk/run/outline.hpp"

namespace lamina {
namespace {

Tensor tensorOfPixels(const Binding& input, const Preprocessing& steps, const Tensor& delivered) {
  const MapShape planes = planesOfImage(input.view.shape);
  const int64_t stride = input.view.shape[1] == planes.channels ? planes.area() : 1;
  const bool swaps = steps.channels == Preprocessing::Channels::Rgb;
  const std::vector<double> pixels = delivered.doubles();
  std::vector<double> values(pixels.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t channel = i / stride % planes.channels;
    const int64_t source = swaps ? planes.channels - 1 - channel : channel;
    values[i] = (pixels[i + (source - channel) * stride] * steps.scale - steps.mean[channel]) /
                steps.deviation[channel];
  }
  return Tensor::ofDoubles(input.view.shape, values, input.onnxType);
}

Datum datumOfLayer(const Binding& output, const LayerData& data) {
  std::vector<float> values = toTensorOrder(output.view, data);
  if (holdsTexts(output)) {
    TextTensor tensor{output.view.shape};
    for (const float value : values) {
      const std::optional<size_t> place = placeAmong(output.categories.size(), value);
      tensor.texts.push_back(place ? spellingOf(output.categories[*place]) : "");
    }
    return tensor;
  }
  // A cast would cut off what a server leaves just below a whole number.
  if (holdsWholeNumbers(output)) {
    std::ranges::transform(values, values.begin(), [](float value) { return std::round(value); });
  }
  return Tensor::ofFloats(output.view.shape, std::move(values));
}

const Datum& datumNamed(const DatumFeeds& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) {
    throw Error(fmt::format("no input and no part of the model gives '{}'", name));
  }
  return found->second;
}

}  // namespace

const Shape& shapeOf(const Datum& datum) {
  const auto* numbers = std::get_if<Tensor>(&datum);
  return numbers != nullptr ? numbers->shape() : std::get<TextTensor>(datum).shape;
}

void forEachRow(size_t rows, const std::function<std::string(size_t)>& name,
                const std::function<void(size_t)>& task) {
  inParallel(rows, processorCount(), [&](size_t row, size_t /*worker*/) {
    try {
      task(row);
    } catch (const Error& error) {
      throwIfOutOfMemory(error);
      throw Error(fmt::format("{}: {}", name(row), error.what()));
    }
  });
}

WholeModel::WholeModel(const LayerModel& model)
    : model_(model),
      pipeline_(model.pipeline.value()),  // NOLINT(bugprone-unchecked-optional-access): it throws
      before_(load(pipeline_.before)),
      after_(load(pipeline_.after)) {
  for (const Binding& input : model.inputs) {
    encoders_.emplace_back(model, input);
  }
  std::vector<std::string> wanted = after_.inputs;
  for (const Binding& output : pipeline_.outputs) {
    wanted.push_back(output.view.tensor);
  }
  for (const std::string& name : wanted) {
    if (bindingNamed(model.outputs, name) == nullptr &&
        std::ranges::count(after_.outputs, name) + std::ranges::count(carried_, name) == 0) {
      carried_.push_back(name);
    }
  }
}

WholeModel::Part WholeModel::load(const std::string& bytes) const {
  if (bytes.empty()) {
    return {};
  }
  const Graph graph = parseOnnx(bytes);
  Part part{.outputs = outputNames(graph)};
  std::ranges::transform(graph.dataInputs(), std::back_inserter(part.inputs), &ValueInfo::name);
  RuntimeSession& session = part.session.emplace(graph, part.outputs);
  for (const Binding& output : pipeline_.outputs) {
    if (!output.categories.empty() && !holdsTexts(output)) {
      session.number(output.view.tensor, Categories(output.categories));
    }
  }
  return part;
}

void WholeModel::Part::addResults(DatumFeeds& tensors) const {
  if (session) {
    for (size_t i = 0; Datum& result : session->runWithTexts(tensors)) {
      tensors.insert_or_assign(outputs[i++], std::move(result));
    }
  }
}

DatumFeeds WholeModel::asOnnx(DatumFeeds given) const {
  for (const Binding& input : pipeline_.inputs) {
    const auto found = given.find(input.view.tensor);
    if (const std::optional<Preprocessing>& steps = input.preprocessing;
        steps && found != given.end()) {
      found->second = tensorOfPixels(input, *steps, std::get<Tensor>(found->second));
    }
  }
  return given;
}

std::optional<LayerData> WholeModel::admit(size_t input, const Datum& datum, Entry& entry) const {
  const Binding& binding = model_.inputs[input];
  const InputEncoder& encoder = encoders_[input];
  if (shapeOf(datum) != binding.view.shape) {
    throw Error(fmt::format("its shape is {}, but the layers take {}", toString(shapeOf(datum)),
                            toString(binding.view.shape)));
  }
  std::vector<double> values;
  if (const auto* texts = std::get_if<TextTensor>(&datum)) {
    for (const std::string& text : texts->texts) {
      values.push_back(encoder.numberOf(text, std::ssize(values)));
    }
    entry.unknownTexts += std::ranges::count(values, kUnknownText);
  } else {
    values = valuesIn(std::get<Tensor>(datum));
    encoder.checkAll<double>(values);
  }
  LayerData data(values.begin(), values.end());
  return encoder.admit(data) ? std::optional(std::move(data)) : std::nullopt;
}

/// ONNX has no missing integer, so only the layers can fill such a gap.
bool WholeModel::lacksAnInteger(const DatumFeeds& given) const {
  return std::ranges::any_of(pipeline_.inputs, [&](const Binding& input) {
    const std::string& name = input.view.tensor;
    if (isFloating(input.onnxType) ||
        std::ranges::count(before_.inputs, name) + std::ranges::count(carried_, name) == 0) {
      return false;
    }
    const auto* numbers = std::get_if<Tensor>(&datumNamed(given, name));
    return numbers != nullptr && isFloating(numbers->type()) &&
           std::ranges::any_of(numbers->doubles(), [](double value) { return std::isnan(value); });
  });
}

WholeModel::Entry WholeModel::enter(const DatumFeeds& given) const {
  if (lacksAnInteger(given)) {
    return {};
  }
  DatumFeeds tensors = before_.session || !carried_.empty() ? asOnnx(given) : given;
  before_.addResults(tensors);
  Entry entry;
  Sample sample;
  for (size_t i = 0; i < model_.inputs.size(); ++i) {
    const Binding& input = model_.inputs[i];
    const Datum& datum = datumNamed(input.preprocessing ? given : tensors, input.view.tensor);
    try {
      std::optional<LayerData> data = admit(i, datum, entry);
      if (!data) {
        return entry;
      }
      sample.push_back(std::move(*data));
    } catch (const Error& error) {
      throw Error(fmt::format("the layers cannot take '{}': {}", input.view.tensor, error.what()));
    }
  }
  entry.sample = std::move(sample);
  for (const std::string& name : carried_) {
    entry.carried.emplace(name, datumNamed(tensors, name));
  }
  return entry;
}

std::vector<Datum> WholeModel::leave(DatumFeeds carried, const Sample& results) const {
  for (size_t i = 0; const Binding& output : model_.outputs) {
    carried.insert_or_assign(output.view.tensor, datumOfLayer(output, results.at(i++)));
  }
  after_.addResults(carried);
  std::vector<Datum> outputs;
  outputs.reserve(pipeline_.outputs.size());
  for (const Binding& output : pipeline_.outputs) {
    const Shape& shape = shapeOf(outputs.emplace_back(datumNamed(carried, output.view.tensor)));
    const auto suits = [](int64_t size, int64_t stated) { return stated < 0 || size == stated; };
    if (!std::ranges::equal(shape, output.view.shape, suits)) {
      throw Error(fmt::format("the output '{}' has the shape {}, but the conversion found {}",
                              output.view.tensor, toString(shape), toString(output.view.shape)));
    }
  }
  return outputs;
}

const Executor& WholeModel::executor() const {
  const std::scoped_lock lock(planning_);
  if (!executor_) {
    executor_ = std::make_unique<Executor>(model_);
  }
  return *executor_;
}

std::vector<std::optional<std::vector<Datum>>> WholeModel::run(
    std::span<const DatumFeeds> samples) const {
  const auto name = [](size_t i) { return fmt::format("sample {}", i + 1); };
  std::vector<Entry> entries(samples.size());
  forEachRow(samples.size(), name, [&](size_t i) { entries[i] = enter(samples[i]); });
  std::vector<size_t> places;
  std::vector<Sample> fed;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (std::optional<Sample>& sample = entries[i].sample) {
      places.push_back(i);
      fed.push_back(std::move(*sample));
    }
  }
  const std::vector<Sample> results = fed.empty() ? fed : executor().run(fed);
  std::vector<std::optional<std::vector<Datum>>> outputs(samples.size());
  forEachRow(
      places.size(), [&](size_t i) { return name(places[i]); },
      [&](size_t i) {
        outputs[places[i]] = leave(std::move(entries[places[i]].carried), results[i]);
      });
  return outputs;
}

}  // namespace lamina
