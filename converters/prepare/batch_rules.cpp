#include "converters/prepare/batch_rules.hpp"

#include <algorithm>
#include <numeric>

#include "converters/graph/einsum_equation.hpp"
#include "converters/graph/queries.hpp"
#include "converters/prepare/slices.hpp"
#include "converters/prepare/strided.hpp"

namespace lamina {
namespace {

using MaybePlace = std::optional<BatchPlace>;

MaybePlace placeIf(bool condition, BatchPlace place) {
  return condition ? MaybePlace(place) : std::nullopt;
}

// A node as a rule sees it. The rule gives the place of the batch in the first output, and must
// account for every input that holds the batch, by `lead` or `pairs`.
class Site {
 public:
  Site(const Graph& owner, const Node& subject, const BatchTrace& trace)
      : graph(owner),
        node(subject),
        batch(trace.batch),
        trace_(trace),
        accounted_(subject.inputs.size()) {}

  MaybePlace place(size_t input) const {
    const auto found =
        hasInput(node, input) ? trace_.places.find(node.inputs[input]) : trace_.places.end();
    return found != trace_.places.end() ? MaybePlace(found->second) : std::nullopt;
  }
  const Shape& shape(size_t input) const { return *inputShape(graph, node, input); }
  int64_t rank(size_t input) const { return std::ssize(shape(input)); }
  const Shape& result() const {
    static const Shape kOmitted;
    const TensorType* type = graph.typeOf(node.outputs.front());
    return type != nullptr && type->shape ? *type->shape : kOmitted;
  }
  int64_t axis(int64_t fallback) const {
    return checkedAxis(intOr(node, "axis", fallback), shape(0).size());
  }

  // The place of the batch in an input that is known to hold it.
  BatchPlace lead(size_t input = 0) {
    accounted_[input] = true;
    return trace_.places.at(node.inputs[input]);
  }

  // Whether an input suits meeting the batch at `where`: it holds the batch there, or does not
  // vary along that axis, or is a constant that repeats for each sample.
  bool pairs(size_t input, BatchPlace where) {
    if (place(input)) {
      return lead(input) == where;
    }
    if (!hasInput(node, input) || where.axis < 0 || shape(input)[where.axis] == 1) {
      return true;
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

  // The same for an input that is broadcast to the result, where the batch is at `where`.
  bool pairsBroadcast(size_t input, BatchPlace where) {
    return !hasInput(node, input) ||
           pairs(input, {where.axis - (std::ssize(result()) - rank(input)), where.inner});
  }

  void setList(size_t input, const Shape& list) {
    step.constants.emplace_back(input, Tensor::ofIntegers({std::ssize(list)}, list));
  }

  bool accountsForAllInputs() const {
    for (size_t i = 0; i < accounted_.size(); ++i) {
      if (place(i) && !accounted_[i]) {
        return false;
      }
    }
    return true;
  }

  const Graph& graph;
  const Node& node;
  int64_t batch;
  BatchStep step;

 private:
  const BatchTrace& trace_;
  std::vector<bool> accounted_;
};

// The place in the result of the batch of the first input that has it, by NumPy's alignment.
BatchPlace alignedPlace(const Site& site) {
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    if (const MaybePlace place = site.place(i)) {
      return {place->axis + std::ssize(site.result()) - site.rank(i), place->inner};
    }
  }
  return {};
}

MaybePlace elementwise(Site& site) {
  if (site.node.attributes.contains("axis")) {  // opset 6 aligns the second input by it
    const MaybePlace place = site.place(0);
    return place && place->axis < site.axis(0) ? MaybePlace(site.lead()) : std::nullopt;
  }
  const BatchPlace place = alignedPlace(site);
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    if (!site.pairsBroadcast(i, place)) {
      return std::nullopt;
    }
  }
  return place;
}

MaybePlace unary(Site& site) { return site.lead(); }

// Only the type of the second input counts.
MaybePlace castLike(Site& site) {
  if (site.place(1)) {
    site.lead(1);
  }
  return site.lead();
}

MaybePlace quantisation(Site& site) {
  const BatchPlace place = site.lead();
  return placeIf(elementCount(site.shape(1)) == 1 ||
                     (site.rank(1) == 1 && site.rank(0) > 1 && site.axis(1) != place.axis),
                 place);
}

// FusedConv adds its fourth input to the result.
MaybePlace perImage(Site& site) {
  const BatchPlace place = site.lead();
  const bool adds = site.node.op == "FusedConv";
  return placeIf(place.axis == 0 && intOr(site.node, "training_mode", 0) == 0 &&
                     (!adds || site.pairsBroadcast(3, place)),
                 place);
}

MaybePlace reshape(Site& site) {
  const BatchPlace from = site.lead();
  const Shape& shape = site.result();
  const int64_t stride = from.inner * elementCount(std::span(site.shape(0)).subspan(from.axis + 1));
  int64_t below = 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0 && stride > 0; below *= shape[axis--]) {
    if (stride % below == 0 && below * shape[axis] % (stride * site.batch) == 0) {
      const BatchPlace place{axis, stride / below};
      site.step.becomesReshape = site.node.op == "Squeeze";
      if (site.node.op == "Reshape" || site.step.becomesReshape) {
        site.setList(1, sampleShape(shape, place, site.batch));
      }
      return place;
    }
  }
  return std::nullopt;
}

MaybePlace transpose(Site& site) {
  const BatchPlace place = site.lead();
  Shape order(site.rank(0));
  std::iota(order.rbegin(), order.rend(), 0);
  order = attributeOr(site.node, "perm", order);
  return BatchPlace{std::ranges::find(order, place.axis) - order.begin(), place.inner};
}

template <int64_t DefaultAxis>
MaybePlace alongOneAxis(Site& site) {
  const BatchPlace place = site.lead();
  return placeIf(place.axis != site.axis(DefaultAxis), place);
}

// Before opset 13, the axis and all after it count as one.
MaybePlace softmax(Site& site) {
  const BatchPlace place = site.lead();
  return site.graph.opset() >= 13 ? alongOneAxis<-1>(site)
                                  : placeIf(place.axis < site.axis(1), place);
}

MaybePlace layerNorm(Site& site) {
  const BatchPlace place = site.lead();
  return placeIf(
      place.axis < site.axis(-1) && site.pairsBroadcast(1, place) && site.pairsBroadcast(2, place),
      place);
}

MaybePlace reduce(Site& site) {
  const BatchPlace place = site.lead();
  const Shape axes = site.node.op.starts_with("Arg")
                         ? Shape{site.axis(0)}
                         : listOperand(site.graph, site.node, "axes", 1).value_or(Shape{});
  std::vector<bool> reduced(site.rank(0),
                            axes.empty() && intOr(site.node, "noop_with_empty_axes", 0) == 0);
  for (const int64_t axis : axes) {
    reduced[checkedAxis(axis, reduced.size())] = true;
  }
  const int64_t dropped = intOr(site.node, "keepdims", 1) != 0
                              ? 0
                              : std::count(reduced.begin(), reduced.begin() + place.axis, true);
  return placeIf(!reduced[place.axis], {place.axis - dropped, place.inner});
}

MaybePlace concat(Site& site) {
  const BatchPlace place = alignedPlace(site);
  bool apart = place.axis != site.axis(0);
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    apart = apart && site.pairs(i, place);
  }
  return placeIf(apart, place);
}

// Bounds that take a whole axis still do when it shrinks.
MaybePlace slice(Site& site) {
  const BatchPlace place = site.lead();
  const auto slices = slicesOf(site.graph, site.node);
  return placeIf(slices && (*slices)[place.axis].step == 1 &&
                     site.result()[place.axis] == site.shape(0)[place.axis],
                 place);
}

MaybePlace gather(Site& site) {
  const int64_t axis = site.axis(0);
  if (!site.place(0)) {
    const BatchPlace place = site.lead(1);
    return BatchPlace{axis + place.axis, place.inner};
  }
  const BatchPlace place = site.lead();
  return placeIf(place.axis != axis,
                 {place.axis + (place.axis > axis ? site.rank(1) - 1 : 0), place.inner});
}

// The position of the batch's axis in a list that has a value for each of `axes`, or for each axis.
std::optional<size_t> positionAmong(const Site& site, const Shape& axes, BatchPlace place) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (checkedAxis(axes[i], site.shape(0).size()) == place.axis) {
      return i;
    }
  }
  return axes.empty() ? std::optional<size_t>(place.axis) : std::nullopt;
}

MaybePlace pad(Site& site) {
  const BatchPlace place = site.lead();
  const Shape pads = listOperand(site.graph, site.node, "pads", 1).value_or(Shape{});
  const auto at =
      positionAmong(site, listOperand(site.graph, site.node, "axes", 3).value_or(Shape{}), place);
  return placeIf(
      !at || (*at < pads.size() / 2 && pads[*at] == 0 && pads[*at + pads.size() / 2] == 0), place);
}

MaybePlace resize(Site& site) {
  const BatchPlace place = site.lead();
  const Node& node = site.node;
  const auto at = positionAmong(site, attributeOr(node, "axes", Shape{}), place);
  if (!at) {
    return place;
  }
  if (site.result()[place.axis] != site.shape(0)[place.axis] ||
      attributeOr<std::string>(node, "coordinate_transformation_mode", "").starts_with("tf_") ||
      attributeOr<std::string>(node, "keep_aspect_ratio_policy", "stretch") != "stretch") {
    return std::nullopt;
  }
  if (Shape sizes = listOperand(site.graph, node, "sizes", 3).value_or(Shape{});
      *at < sizes.size()) {
    sizes[*at] /= site.batch;
    site.setList(3, sizes);
    return place;
  }
  const std::optional<Tensor> given =
      constantInput(site.graph, node, node.inputs.size() > 2 ? 2 : 1);
  const auto scales = given ? given->floats() : attributeOr(node, "scales", std::vector<float>{});
  return placeIf(*at < scales.size() && scales[*at] == 1, place);
}

MaybePlace expand(Site& site) {
  site.lead();
  const BatchPlace place = alignedPlace(site);
  site.setList(1, sampleShape(site.result(), place, site.batch));
  return place;
}

MaybePlace gemm(Site& site) {
  const size_t side = site.place(0) ? 0 : 1;
  if (!site.place(side)) {
    return std::nullopt;
  }
  const BatchPlace from = site.lead(side);
  const bool transposed = intOr(site.node, side == 0 ? "transA" : "transB", 0) != 0;
  const BatchPlace place{transposed ? 1 - from.axis : from.axis, from.inner};
  return placeIf(std::cmp_equal(place.axis, side) && site.pairsBroadcast(2, place), place);
}

MaybePlace matMul(Site& site) {
  const size_t side = site.place(0) ? 0 : 1;
  const bool transposes = std::ranges::any_of(site.node.attributes, [&](const auto& attribute) {
    return attribute.first.starts_with("trans") && intOr(site.node, attribute.first, 0) != 0;
  });
  if (transposes || site.rank(side) < 2) {
    return std::nullopt;
  }
  const BatchPlace from = site.lead(side);
  const int64_t fromEnd = site.rank(side) - from.axis;
  if (fromEnd == (side == 0 ? 1 : 2)) {  // the axis that is summed over
    return std::nullopt;
  }
  if (site.rank(1 - side) == 1) {
    return BatchPlace{std::min(from.axis, std::ssize(site.result()) - 1), from.inner};
  }
  const BatchPlace place = alignedPlace(site);
  return placeIf(fromEnd <= 2 || site.pairsBroadcast(1 - side, place), place);
}

// The batch is a label that stays in the result.
MaybePlace einsum(Site& site) {
  const std::optional<EinsumEquation> equation = equationOf(site.graph, site.node);
  size_t first = 0;
  while (!site.place(first)) {
    ++first;
  }
  const BatchPlace from = site.lead(first);
  if (!equation) {
    return std::nullopt;
  }
  const char label = equation->inputs[first][from.axis];
  const auto placeAmong = [&](const std::string& labels) {
    const size_t axis = labels.find(label);
    return BatchPlace{axis == std::string::npos ? -1 : static_cast<int64_t>(axis), from.inner};
  };
  for (size_t i = 0; i < equation->inputs.size(); ++i) {
    if (std::ranges::count(equation->inputs[i], label) > 1 ||
        !site.pairs(i, placeAmong(equation->inputs[i]))) {
      return std::nullopt;
    }
  }
  const BatchPlace place = placeAmong(equation->result);
  return placeIf(place.axis >= 0, place);
}

// Every input and output begins with the batch, but the mask, which is broadcast to four axes.
MaybePlace attention(Site& site) {
  constexpr size_t kMask = 3;
  const BatchPlace place = alignedPlace(site);
  bool apart = place.axis == 0;
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    const int64_t axis = i == kMask && hasInput(site.node, i) ? site.rank(i) - 4 : 0;
    apart = apart && site.pairs(i, {axis, place.inner});
  }
  return placeIf(apart, place);
}

// The inputs are X, W, R, B, the lengths and the initial states; the outputs Y and the last states.
MaybePlace recurrent(Site& site) {
  const BatchPlace place = site.lead();
  const bool batchFirst = intOr(site.node, "layout", 0) != 0;
  const BatchPlace sequence{batchFirst ? 0 : 2, place.inner};
  site.step.places.assign(site.node.outputs.size(), place);
  site.step.places.front() = sequence;
  return placeIf(place.axis == (batchFirst ? 0 : 1) && site.pairs(4, {0, place.inner}) &&
                     site.pairs(5, place) && site.pairs(6, place),
                 sequence);
}

struct BatchRule {
  std::string_view ops;
  MaybePlace (*follow)(Site&);
  // Otherwise the first input must hold the batch.
  bool anyInputLeads = false;
  // Otherwise further outputs, such as a pool's indices, must be omitted.
  bool hasSeveralOutputs = false;
};

constexpr BatchRule kRules[] = {
    {.ops = "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow "
            "PRelu Sub Sum Where Xor com.microsoft:BiasGelu com.microsoft:FastGelu",
     .follow = elementwise,
     .anyInputLeads = true},
    {.ops =
         "Abs Acos Acosh Affine Asin Asinh Atan Atanh Cast Ceil Celu Clip Cos Cosh Dropout Elu "
         "Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not "
         "Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan "
         "Tanh ThresholdedRelu com.microsoft:Gelu com.microsoft:QuickGelu "
         "ai.onnx.ml:Scaler",
     .follow = unary,
     .hasSeveralOutputs = true},
    {"CastLike", castLike},
    {"DequantizeLinear QuantizeLinear", quantisation},
    {"AveragePool BatchNormalization Conv ConvTranspose Crop DepthToSpace GlobalAveragePool "
     "GlobalLpPool GlobalMaxPool GroupNormalization ImageScaler InstanceNormalization LpPool LRN "
     "MaxPool SpaceToDepth com.microsoft:FusedConv",
     perImage},
    {"Flatten Reshape Squeeze Unsqueeze", reshape},
    {"Transpose", transpose},
    {"LpNormalization", alongOneAxis<-1>},
    {.ops = "Split", .follow = alongOneAxis<0>, .hasSeveralOutputs = true},
    {"Hardmax LogSoftmax Softmax", softmax},
    {.ops = "LayerNormalization RMSNormalization", .follow = layerNorm, .hasSeveralOutputs = true},
    {"ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin "
     "ReduceProd ReduceSum ReduceSumSquare",
     reduce},
    {.ops = "Concat", .follow = concat, .anyInputLeads = true},
    {"Slice", slice},
    {.ops = "Gather", .follow = gather, .anyInputLeads = true},
    {"Pad", pad},
    {"Resize Upsample", resize},
    {"Expand", expand},
    {"Tile", unary},  // whole copies of an axis keep each index with its sample
    {.ops = "Gemm com.microsoft:FusedGemm", .follow = gemm, .anyInputLeads = true},
    {.ops = "MatMul com.microsoft:FusedMatMul", .follow = matMul, .anyInputLeads = true},
    {.ops = "Einsum", .follow = einsum, .anyInputLeads = true},
    {.ops = "Attention", .follow = attention, .anyInputLeads = true, .hasSeveralOutputs = true},
    {.ops = "GRU LSTM RNN", .follow = recurrent, .hasSeveralOutputs = true},
};

}  // namespace

Shape sampleShape(Shape shape, BatchPlace place, int64_t batch) {
  shape.at(place.axis) /= batch;
  return shape;
}

std::optional<BatchStep> followBatch(const Graph& graph, const Node& node,
                                     const BatchTrace& trace) {
  const std::string op = qualifiedOp(node);
  const auto* rule =
      std::ranges::find_if(kRules, [&](const BatchRule& entry) { return isAmong(op, entry.ops); });
  Site site(graph, node, trace);
  const auto holdsBatch = [&](const std::string& input) { return trace.places.contains(input); };
  const auto isOmitted = [](const std::string& output) { return output.empty(); };
  if (rule == std::end(kRules) || node.outputs.empty() ||
      !(rule->anyInputLeads ? std::ranges::any_of(node.inputs, holdsBatch)
                            : site.place(0).has_value()) ||
      !(rule->hasSeveralOutputs ||
        std::all_of(node.outputs.begin() + 1, node.outputs.end(), isOmitted))) {
    return std::nullopt;
  }
  const MaybePlace place = rule->follow(site);
  if (!place || !site.accountsForAllInputs()) {
    return std::nullopt;
  }
  site.step.places.resize(node.outputs.size(), *place);
  return std::move(site.step);
}

}  // namespace lamina
