#include "converters/operators/batch_rules.hpp"

#include <algorithm>

#include "converters/constants/strided.hpp"

namespace lamina {

Shape sampleShape(Shape shape, BatchPlace place, int64_t batch) {
  shape.at(place.axis) /= batch;
  return shape;
}

BatchSite::BatchSite(const Graph& owner, const Node& subject, const BatchTrace& trace)
    : graph(owner),
      node(subject),
      batch(trace.batch),
      trace_(trace),
      accounted_(subject.inputs.size()) {}

MaybePlace BatchSite::place(size_t input) const {
  const auto found =
      hasInput(node, input) ? trace_.places.find(node.inputs[input]) : trace_.places.end();
  return found != trace_.places.end() ? MaybePlace(found->second) : std::nullopt;
}

const Shape& BatchSite::result() const {
  static const Shape kOmitted;
  const TensorType* type = graph.typeOf(node.outputs.front());
  return type != nullptr && type->shape ? *type->shape : kOmitted;
}

BatchPlace BatchSite::alignedPlace() const {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (const MaybePlace own = place(i)) {
      return {own->axis + std::ssize(result()) - rank(i), own->inner};
    }
  }
  return {};
}

std::optional<size_t> BatchSite::positionAmong(const Shape& axes, BatchPlace where) const {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (checkedAxis(axes[i], shape(0).size()) == where.axis) {
      return i;
    }
  }
  return axes.empty() ? std::optional<size_t>(where.axis) : std::nullopt;
}

BatchPlace BatchSite::lead(size_t input) {
  const BatchPlace own = leadIndices(input);
  if (own.drift != 0) {
    throw Misled{};
  }
  return own;
}

BatchPlace BatchSite::leadIndices(size_t input) {
  const MaybePlace own = place(input);
  if (!own) {
    throw Misled{};
  }
  accounted_[input] = true;
  return *own;
}

bool BatchSite::pairs(size_t input, BatchPlace where) {
  if (place(input)) {
    return lead(input) == where;
  }
  if (!hasInput(node, input) || where.axis < 0) {
    return true;
  }
  if (where.axis >= rank(input) || shape(input)[where.axis] == 1) {
    return where.axis < rank(input);
  }
  const std::optional<Tensor> all = constantInput(graph, node, input);
  if (!all || bitsOf(all->type()) < 8) {
    return false;
  }
  const int64_t run = where.inner * elementCount(std::span(all->shape()).subspan(where.axis + 1));
  const int64_t outer = all->size() / std::max<int64_t>(run * batch, 1);
  const Tensor one = takeElements(*all, 0, {{outer, run * batch}, {run, 1}}, {outer, 1, run});
  step.constants.emplace_back(input, one.reshaped(sampleShape(all->shape(), where, batch)));
  return broadcastTo(one, {outer, batch, run}).bytes() == all->bytes();
}

bool BatchSite::pairsBroadcast(size_t input, BatchPlace where) {
  return !hasInput(node, input) ||
         pairs(input, {where.axis - (std::ssize(result()) - rank(input)), where.inner});
}

void BatchSite::setList(size_t input, const Shape& list) {
  step.constants.emplace_back(input, Tensor::ofIntegers({std::ssize(list)}, list));
}

std::optional<BatchStep> BatchSite::follow(BatchRule rule) && {
  MaybePlace where;
  try {
    where = rule != nullptr && !node.outputs.empty() ? rule(*this) : std::nullopt;
  } catch (const Misled&) {
    return std::nullopt;
  }
  for (size_t i = 0; i < accounted_.size(); ++i) {
    where = place(i) && !accounted_[i] ? std::nullopt : where;
  }
  if (!where || (where->drift != 0 && graph.isOutput(node.outputs.front()))) {
    return std::nullopt;
  }
  step.places.resize(node.outputs.size(), *where);
  return std::move(step);
}

MaybePlace batchOfElementwise(BatchSite& site) {
  if (site.node.attributes.contains("axis")) {  // opset 6 aligns the second input by it
    const BatchPlace place = site.lead();
    return placeIf(place.axis < site.axis(0), place);
  }
  const BatchPlace place = site.alignedPlace();
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    if (!site.pairsBroadcast(i, place)) {
      return std::nullopt;
    }
  }
  return place;
}

MaybePlace batchOfFirstInput(BatchSite& site) { return site.lead(); }

MaybePlace batchOfImages(BatchSite& site) {
  const BatchPlace place = site.lead();
  const std::vector<std::string>& outputs = site.node.outputs;
  return placeIf(place.axis == 0 && intOr(site.node, "training_mode", 0) == 0 &&
                     std::count(outputs.begin() + 1, outputs.end(), "") + 1 == std::ssize(outputs),
                 place);
}

}  // namespace lamina
