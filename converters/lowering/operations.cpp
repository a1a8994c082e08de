#include "converters/lowering/operations.hpp"

#include <cmath>
#include <stdexcept>
#include "converters/constants/lazy_tensors.hpp"
#include "converters/program/refusal.hpp"
#include "converters/recipes/functions/as_written.hpp"
#include "converters/recipes/functions/functions.hpp"
#include "converters/recipes/functions/integers.hpp"
#include "converters/recipes/functions/named.hpp"
#include "converters/recipes/functions/norms.hpp"
#include "converters/recipes/functions/quantisation.hpp"
#include "converters/recipes/functions/rounding.hpp"
#include "converters/recipes/functions/steps.hpp"
#include "converters/recipes/indexing/look_up.hpp"
#include "converters/recipes/indexing/ranking.hpp"
#include "converters/recipes/indexing/scatter.hpp"
#include "converters/recipes/indexing/scatter_by_data.hpp"
#include "converters/recipes/linear/arithmetic.hpp"
#include "converters/recipes/linear/infinities.hpp"
#include "converters/recipes/linear/linear.hpp"
#include "converters/recipes/linear/padding.hpp"
#include "converters/recipes/linear/products.hpp"
#include "converters/recipes/linear/running_sum.hpp"
#include "converters/recipes/linear/shapes.hpp"
#include "converters/recipes/predictors/coupling.hpp"
#include "converters/recipes/predictors/encoding.hpp"
#include "converters/recipes/predictors/forest.hpp"
#include "converters/recipes/sequences/unrolling.hpp"
#include "converters/recipes/windows/patches.hpp"
#include "converters/recipes/windows/pools.hpp"
#include "converters/recipes/windows/spectrum.hpp"
#include "converters/recipes/windows/windows.hpp"

namespace lamina {
namespace {

/// The recipe for each operation.
class Recipes {
 public:
  Recipes(const Instruction& own, std::span<const Value> x, const Value& whereNaN,
          std::vector<Value>& further)
      : own_(own), x_(x), whereNaN_(whereNaN), further_(further), out_(*x.front().builder) {}

  template <class Leaf>
    requires std::is_same_v<Leaf, op::Input> || std::is_same_v<Leaf, op::Constant> ||
             std::is_same_v<Leaf, op::Unknown> || std::is_same_v<Leaf, op::Further>
  Value operator()(const Leaf& /*o*/) const {
    throw std::logic_error("what computes nothing has no recipe");
  }

  Value operator()(const op::Reshape& o) const { return reshape(x_[0], o.shape); }
  Value operator()(const op::Transpose& o) const { return transpose(x_[0], o.permutation); }
  Value operator()(const op::Broadcast& o) const { return broadcast(x_[0], o.shape); }
  Value operator()(const op::Concat& o) const {
    return joined({x_.begin(), x_.end()}, o.axis, own_.shape);
  }
  Value operator()(const op::Pad& o) const { return pad(x_[0], o.begin, o.end, o.fill, o.value); }
  Value operator()(const op::Map& o) const { return mapAxes(x_[0], o.matrices); }

  Value operator()(const op::Add& o) const {
    return o.inAnyOrder ? sum(std::vector(x_.begin(), x_.end()))
                        : sumAsWritten(asMask(x_[0], x_[1]), asMask(x_[1], x_[0]));
  }
  Value operator()(const op::Multiply& /*o*/) const { return productAsWritten(x_[0], x_[1]); }
  Value operator()(const op::Maximum& /*o*/) const { return maximum(x_[0], x_[1]); }
  Value operator()(const op::Bitwise& o) const { return bitwise(o.kind, x_[0], x_[1]); }
  Value operator()(const op::Cast& o) const { return converted(x_[0], o); }
  Value operator()(const op::Choose& o) const {
    return o.onlyEndsNaN ? x_[1] : choose(x_[0], x_[1], x_[2]);
  }
  Value operator()(const op::IsNaN& /*o*/) const { return whereNaN_; }
  Value operator()(const op::Index& o) const {
    return o.size > 0 ? fromFront(x_[0], o.size) : x_[0];
  }

  Value operator()(const op::Divide& o) const {
    return o.whole
               ? floorDivide(absolute(x_[0]), absolute(x_[1])) * signOrOne(x_[0]) * signOrOne(x_[1])
               : quotientAsWritten(x_[0], x_[1]);
  }

  Value operator()(const op::Remainder& o) const {
    return (o.truncates ? truncatedRemainder : floorRemainder)(x_[0], x_[1]);
  }

  Value operator()(const op::Power& /*o*/) const {
    if (const Facts exponents = factsOf(x_[1]);
        isInteger(own_.type) && (!exponents.whole || exponents.range.low < 0)) {
      throw Refusal("it cuts a root or a quotient to an integer, which turns on its last digit",
                    "cast its base to float in the model");
    }
    return powerAsWritten(x_[0], x_[1]);
  }

  Value operator()(const op::Function& o) const {
    return x_.size() > 1 ? leakyRelu(x_[0], x_[1]) : applyFunction(o, x_[0]);
  }

  Value operator()(const op::Store& o) const {
    Value result = unfused(x_[0]);
    result.facts.whole = result.facts.whole || o.whole;
    return result;
  }

  Value operator()(const op::Compare& o) const {
    using enum op::Compare::Kind;
    if (o.kind == Equal) {
      return equal(x_[0], x_[1]);
    }
    return o.kind == AtMost ? atMost(x_[0], x_[1]) : greater(x_[0], x_[1]);
  }

  Value operator()(const op::Logic& o) const {
    using enum op::Logic::Kind;
    if (o.kind == Not || o.kind == Xor) {
      return o.kind == Not ? logicalNot(x_[0]) : absolute(x_[0] - x_[1]);
    }
    return o.kind == And ? logicalAnd(x_[0], x_[1]) : logicalOr(x_[0], x_[1]);
  }

  Value operator()(const op::Round& o) const {
    using enum op::Round::Kind;
    if (o.kind == ToEven || o.kind == Down) {
      return o.kind == ToEven ? roundToEven(x_[0]) : floorOf(x_[0]);
    }
    const Value zero = out_.scalar(0);
    return o.kind == TowardZero ? truncated(x_[0])
                                : unfused(atMost(zero, x_[0]) - atMost(x_[0], zero));
  }

  Value operator()(const op::Quantise& o) const {
    return quantised(stepsOf(x_[0], x_[1], out_.exactness().ofJump && !o.onGrid), x_[2],
                     rangeOf(o.to));
  }

  // The bindings have filled the gaps of an input that nothing else reads.
  Value operator()(const op::FillGaps& /*o*/) const {
    return factsOf(whereNaN_).range.high > 0 ? choose(whereNaN_, x_[1], x_[0]) : x_[0];
  }

  Value operator()(const op::Encode& o) const {
    return encoded(x_[0], whereNaN_, o, [](float value) { return std::isnan(value) ? 0 : value; });
  }

  Value operator()(const op::LookUp& o) const {
    return o.elements ? takeAlong(x_[0], o.axis, x_[1]) : lookUp(x_[0], o.axis, x_[1]);
  }
  Value operator()(const op::OneHot& o) const { return oneHotAlong(x_[0], o.axis, o.count); }
  Value operator()(const op::Unpool& o) const { return unpooled(x_[0], x_[1], o); }

  Value operator()(const op::Rank& o) const {
    return o.count == 1 ? positionOfLargest(x_[0], o.axis, o.ties)
                        : positionsOfLargest(x_[0], o.axis, o.count);
  }

  Value operator()(const op::Scatter& o) const {
    return x_[1].isConstant() && x_[1].size() == x_[1].shape[o.axis]
               ? scatter(x_[0], o.axis, x_[1].constant.integers(), x_[2], o.meeting)
               : scatterByData(x_[0], o.axis, x_[1], x_[2], o.meeting);
  }

  Value operator()(const op::Contract& o) const {
    return matrixProduct({x_[0], o.transposesLeft}, {x_[1], o.transposesRight});
  }

  Value operator()(const op::Convolve& o) const {
    const Value& kernel = x_[1];
    if (o.lengths) {
      return kernel.isConstant()
                 ? convolveTransposed(x_[0], kernel.constant, x_[2], o.groups, o.slides, *o.lengths)
                 : convolveTransposedByData(x_[0], kernel, o.groups, o.slides, *o.lengths) +
                       alignedAt(x_[2], 1, x_[0].rank());
    }
    const int64_t filters = kernel.shape.front();
    return kernel.isConstant()
               ? convolveVolume(x_[0], matrixOf(kernel.constant, filters, kernel.size() / filters),
                                o.groups, o.slides)
               : convolveByData(x_[0], kernel, o.groups, o.slides);
  }

  Value operator()(const op::Pool& o) const {
    return x_.size() > 1 ? placesOfMaxima(x_[0], x_[1], o) : pooled(x_[0], o);
  }
  Value operator()(const op::Overlay& o) const { return sumOfPatches(x_[0], o.slides, o.lengths); }
  Value operator()(const op::Spectrum& o) const { return spectrumOf(x_, o); }

  Value operator()(const op::Reduce& o) const {
    if (o.kind == Reduction::LogSumExp) {
      return logSumExp(x_[0], o.axes);
    }
    return o.kind == Reduction::Mean ? meanAsWritten(x_[0], o.axes) : reduce(x_[0], o.axes, o.kind);
  }

  Value operator()(const op::Accumulate& o) const {
    return (o.multiplies ? runningProduct : runningSum)(x_[0], o.axis, o.running);
  }

  Value operator()(const op::Softmax& o) const {
    return o.logarithmic ? logSoftmax(x_[0], o.first, o.end) : softmax(x_[0], o.first, o.end);
  }
  Value operator()(const op::Norm& o) const { return normalised(x_[0], o); }
  Value operator()(const op::BatchNorm& o) const { return batchNormalised(x_[0], o); }
  Value operator()(const op::Coupling& o) const { return coupledProbabilities(x_[0], o.classes); }

  Value operator()(const op::ByteScale& /*o*/) const {
    const auto [scale, zero] = byteScaleOf(x_[0], out_.exactness().ofJump);
    further_ = {zero};
    return scale;
  }

  Value operator()(const op::Recurrence& o) const {
    const std::vector<Value> results = unrolled(o, x_);
    further_.assign(results.begin() + 1, results.end());
    return results.front();
  }

  Value operator()(const op::Trees& o) const {
    const Arrivals arrivals(*o.forest, x_[0], whereNaN_);
    return o.takesMaxima ? arrivals.maxima(o.forest->leaves, o.targets)
                         : arrivals.sums(o.forest->leaves, o.targets);
  }

 private:
  const Instruction& own_;
  std::span<const Value> x_;
  const Value& whereNaN_;
  std::vector<Value>& further_;
  LayerBuilder& out_;
};

}  // namespace

std::vector<Value> lowerOperation(const Instruction& instruction, std::span<const Value> operands,
                                  const Value& whereNaN) {
  std::vector<Value> results;
  Value first =
      std::visit(Recipes(instruction, operands, whereNaN, results), instruction.operation);
  // A recipe may leave out an operand that its facts show to change nothing.
  results.insert(results.begin(), first.shape == instruction.shape
                                      ? std::move(first)
                                      : broadcast(first, instruction.shape));
  return results;
}

}  // namespace lamina
