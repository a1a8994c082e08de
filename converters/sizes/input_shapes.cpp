#include "converters/sizes/input_shapes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "converters/sizes/shape_advice.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

/// One note for all the inputs that have their batch on the same axis.
void noteBatchAxes(const OpenAxes& open, std::vector<std::string>& notes) {
  std::map<int64_t, std::vector<std::string>> inputsByAxis;
  for (const auto& [input, axis] : open.byInput) {
    inputsByAxis[axis].push_back(input);
  }
  for (const auto& [axis, names] : inputsByAxis) {
    const std::string inputs =
        names.size() > 1 && names.size() == open.inputs.size()
            ? "every input"
            : fmt::format("input{} '{}'", names.size() > 1 ? "s" : "", fmt::join(names, "', '"));
    notes.push_back(
        fmt::format("axis {} of {} is taken for the batch, and set to 1", axis, inputs));
  }
}

const Shape& sizesOf(const ValueInfo& input) {
  static const Shape kUnknownRank;
  return input.type.shape ? *input.type.shape : kUnknownRank;
}

std::string option(const std::string& name, const Shape& shape) {
  return fmt::format("--shape {}={}", name, fmt::join(shape, ","));
}

// The sizes of symbols, which hold for every input that uses them.
std::map<std::string, int64_t> symbolSizes(const Graph& graph, const InputShapes& shapes) {
  std::map<std::string, int64_t> sizes;
  for (const ValueInfo& input : graph.inputs()) {
    if (const auto given = shapes.find(input.name); given != shapes.end()) {
      for (size_t axis = 0; axis < given->second.size(); ++axis) {
        sizes.emplace(symbolOf(input, axis), given->second[axis]);
      }
    }
  }
  sizes.erase("");
  return sizes;
}

}  // namespace

void checkShapesGiven(const Graph& graph, const InputShapes& shapes) {
  for (const auto& [name, shape] : shapes) {
    const ValueInfo* input = graph.input(name);
    if (input == nullptr) {
      throw Error(fmt::format(
          "{}: the model has no input '{}'; its inputs are '{}'", option(name, shape), name,
          fmt::join(std::views::transform(graph.inputs(), &ValueInfo::name), "', '")));
    }
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 1; })) {
      throw Error(fmt::format("{}: sizes must be 1 or more", option(name, shape)));
    }
    const Shape& declared = sizesOf(*input);
    if (input->type.shape && declared.size() != shape.size()) {
      throw Error(fmt::format("{}: the input has {} axes, [{}]", option(name, shape),
                              declared.size(), spelledSizes(*input)));
    }
    for (size_t axis = 1; axis < declared.size(); ++axis) {
      if (declared[axis] >= 0 && declared[axis] != shape[axis]) {
        throw Error(fmt::format("{}: the model fixes axis {} of this input at {}, in [{}]",
                                option(name, shape), axis, declared[axis], spelledSizes(*input)));
      }
    }
  }
}

OpenAxes fixInputShapes(Graph& graph, const InputShapes& shapes, std::vector<std::string>& notes) {
  const std::map<std::string, int64_t> symbols = symbolSizes(graph, shapes);
  std::vector<ValueInfo> inputs = graph.inputs();
  OpenAxes open;
  bool isMissing = false;
  for (ValueInfo& input : inputs) {
    if (!input.type.opaque.empty()) {
      open.inputs.push_back(input);
      continue;
    }
    if (input.type.element == DataType::Undefined) {
      throw Error(fmt::format("the model's input '{}' has no type", input.name));
    }
    const auto given = shapes.find(input.name);
    Shape shape = input.type.shape || given == shapes.end() ? sizesOf(input) : given->second;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto known = symbols.find(symbolOf(input, axis));
      if (shape[axis] < 0 && (given != shapes.end() || known != symbols.end())) {
        shape[axis] = given != shapes.end() ? given->second[axis] : known->second;
      }
    }
    if (input.type.shape || given != shapes.end()) {
      input.type.shape = shape;
    }
    open.inputs.push_back(input);
    if (std::ranges::count(shape, -1) == 1) {
      const int64_t axis = std::ranges::find(shape, -1) - shape.begin();
      shape[axis] = 1;
      input.type.shape = shape;
      open.byInput[input.name] = axis;
    } else if (!input.type.isStatic()) {
      isMissing = true;
    }
    input.type.symbols.clear();
  }
  if (isMissing) {
    throw Error("the model leaves input sizes open, and layers have fixed sizes; " +
                shapeAdvice(graph, open.inputs));
  }
  for (const ValueInfo& input : inputs) {
    graph.setType(input.name, input.type);
  }
  graph.setInputs(std::move(inputs));
  noteBatchAxes(open, notes);
  return open;
}

void checkBatchesGiven(const Graph& graph, const InputShapes& shapes) {
  for (const auto& [name, shape] : shapes) {
    const ValueInfo* input = graph.input(name);
    if (input == nullptr || sizesOf(*input).empty()) {
      continue;
    }
    if (const int64_t first = sizesOf(*input).front(); first != 1 && first != shape.front()) {
      throw Error(
          fmt::format("{}: the model fixes the first axis at {}, and it is no batch of "
                      "independent samples",
                      option(name, shape), first));
    }
  }
}

}  // namespace lamina
