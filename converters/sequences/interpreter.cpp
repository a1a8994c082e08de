#include "converters/sequences/interpreter.hpp"

#include <algorithm>
#include <cmath>

#include "converters/constants/lazy_tensors.hpp"
#include "converters/recipes/layout.hpp"
#include "converters/sequences/arithmetic.hpp"
#include "converters/sequences/one_hot.hpp"
#include "converters/sequences/recurrence.hpp"
#include "converters/sequences/spelled_norm.hpp"

namespace lamina::sequence {
namespace {

constexpr std::string_view kNoLayerDoes = "no layer for sequences computes it";

/// Whether each element stays what it is, and where it is.
bool changesNothing(const Program& program, const Instruction& own) {
  const Instruction& first = program.operandOf(own, 0);
  if (const auto* lookUp = own.as<op::LookUp>()) {
    // As when PyTorch sorts a batch of one by its lengths.
    return first.shape[lookUp->axis] == 1 && first.size() == own.size();
  }
  if (own.is<op::Cast>()) {
    return isFloating(own.type)
               ? !own.has(op::Jumps) && (isFloating(first.type) || bitsOf(own.type) > 16)
               : isInteger(first.type) && !isNarrow(own.type);
  }
  return own.is<op::Reshape, op::Store>();
}

float onlyNumberOf(const Tensor& constant) {
  const std::vector<float> values = constant.floats();
  require(std::ranges::count(values, values.front()) == std::ssize(values),
          "it treats the scores of attention unalike");
  return values.front();
}

}  // namespace

TensorView viewOf(const Instruction& instruction, const Data& x) {
  const Tokens tokens = x.tokens.value_or(Tokens{});
  const Shape digits{x.width() / tokens.stride, tokens.count, tokens.stride};
  return Layout(wholeAxes(digits, Shape{1, 0, 2})).describe(instruction.tensor, instruction.shape);
}

Interpreter::Interpreter(const Program& program, const std::vector<Exactness>& exact, Builder& out,
                         std::vector<Meaning> inputs)
    : program_(program), out_(out), along_(out), meanings_(std::move(inputs)) {
  meanings_.reserve(program.size());
  for (auto id = static_cast<TermId>(meanings_.size()); id < program.size(); ++id) {
    const Instruction& own = program[id];
    try {
      out.attributeTo(program.sourceOf(own));
      Meaning meaning = meaningOf(id);
      if (const auto* x = std::get_if<Data>(&meaning)) {
        require(!exact[id].ofResult, "it must round just as written, since a jump follows");
        if (!own.tensor.empty() && (!x->tokens || out.spansAllTokens(*x)) &&
            out.isLayer(x->cells) && !out[x->cells.front().layer].holds) {
          out[x->cells.front().layer].holds = viewOf(own, *x);
        }
      }
      meanings_.push_back(std::move(meaning));
    } catch (const Refusal& refusal) {
      meanings_.emplace_back(Misfit{id, refusal});
    }
  }
}

const Data& Interpreter::data(const Instruction& own, size_t index) const {
  if (const auto* x = operand<Data>(own, index)) {
    return *x;
  }
  throw Refusal(std::string(kNoLayerDoes));
}

Data Interpreter::spread(const Instruction& own, size_t index) const {
  return broadcastData(data(own, index), shapeOf(own, index), own.shape);
}

const Tensor& Interpreter::constant(const Instruction& own, size_t index) const {
  if (const auto* values = operand<Tensor>(own, index)) {
    return *values;
  }
  throw Refusal("it multiplies data by data, which no layer for sequences does");
}

ByLength Interpreter::byLength(const Instruction& own, size_t index) const {
  if (const auto* mask = operand<ByLength>(own, index)) {
    return *mask;
  }
  require(operand<Tensor>(own, index) != nullptr, "its mask depends on more than the row's length");
  return ByLength::ofConstant(constant(own, index), out_.tokens());
}

Meaning Interpreter::meaningOf(TermId id) {
  const Instruction& own = program_[id];
  if (const auto* fixed = own.as<op::Constant>()) {
    return fixed->value;
  }
  if (const auto spelled = spelledNormOf(program_, own)) {
    if (const auto* x = std::get_if<Data>(&meanings_[spelled->first])) {
      return layerNormOf(out_, along_, *x, own.shape, spelled->second);
    }
  }
  if (changesNothing(program_, own)) {
    if (const auto* values = operand<Tensor>(own, 0)) {
      return values->reshaped(own.shape);
    }
    require(operand<Scores>(own, 0) == nullptr ||
                (own.shape.size() >= 2 && own.shape.back() == out_.tokens() &&
                 own.shape.rbegin()[1] == out_.tokens()),
            "it rearranges the scores of attention");
    return meanings_[own.operands.front()];
  }
  if (own.is<op::Choose>() && operand<Never>(own, 0) != nullptr && shapeOf(own, 2) == own.shape) {
    return meanings_[own.operands.back()];
  }

  const Misfit* first = nullptr;
  const Scores* scores = nullptr;
  bool hasData = false;
  for (size_t i = 0; i < own.operands.size(); ++i) {
    const auto* misfit = operand<Misfit>(own, i);
    first = first == nullptr || (misfit != nullptr && misfit->instruction < first->instruction)
                ? misfit
                : first;
    scores = scores != nullptr ? scores : operand<Scores>(own, i);
    hasData =
        hasData || (operand<Tensor>(own, i) == nullptr && operand<ByLength>(own, i) == nullptr);
  }
  if (first != nullptr) {
    return *first;
  }
  if (scores != nullptr) {
    return ofScores(own, *scores);
  }
  if (const auto* softmax = own.as<op::Softmax>()) {
    const auto classes =
        std::span(own.shape).subspan(softmax->first, softmax->end - softmax->first);
    require(!data(own, 0).tokens && elementCount(classes) == own.size(),
            "it is neither the softmax of self-attention nor that of an output");
    return Chances{data(own, 0), softmax->logarithmic, id};
  }
  if (hasData) {
    return ofData(own);
  }
  return ByLength::of(program_, own, [&](size_t index) { return byLength(own, index); });
}

Meaning Interpreter::ofData(const Instruction& own) {
  // The position is known to be within its table once it is looked up.
  if (own.is<op::Index>()) {
    return data(own, 0);
  }
  if (own.has(op::Moves)) {
    return moveOf(own);
  }
  require(isFloating(own.type), kNoLayerDoes);
  if (own.is<op::Add>()) {
    return sumOfOperands(own);
  }
  if (own.is<op::Multiply>()) {
    return productOf(own);
  }
  if (own.is<op::Divide>()) {
    return quotientOf(own);
  }
  if (own.is<op::Contract>()) {
    return contractionOf(own);
  }
  if (own.is<op::Reduce>()) {
    return reductionOf(own);
  }
  if (own.is<op::LookUp>()) {
    return lookUpOf(own);
  }
  if (own.is<op::Recurrence>()) {
    return recurrenceOf(own);
  }
  if (const auto* further = own.as<op::Further>()) {
    require(further->index == 1, "the server does not give an LSTM's cell state");
    return lastStatesOf(out_, along_, *program_.operandOf(own, 0).as<op::Recurrence>(),
                        data(own, 0));
  }
  if (const auto* convolution = own.as<op::Convolve>()) {
    return lowerConvolution(out_, along_, *convolution, data(own, 0), shapeOf(own, 0),
                            constant(own, 1));
  }
  if (const auto* norm = own.as<op::Norm>()) {
    return layerNormOf(out_, along_, data(own, 0), own.shape, *norm);
  }
  if (const auto* norm = own.as<op::BatchNorm>()) {
    return batchNormOf(out_, *norm, data(own, 0), own.shape);
  }
  require(own.is<op::Function>() && own.operands.size() == 1, kNoLayerDoes);
  return functionOf(out_, *own.as<op::Function>(), data(own, 0));
}

Meaning Interpreter::ofScores(const Instruction& own, Scores scores) {
  const std::vector<std::string>& nodes = program_.sourceOf(own).nodes;
  scores.nodes.insert(scores.nodes.end(), nodes.begin(), nodes.end());
  size_t place = 0;
  while (operand<Scores>(own, place) == nullptr) {
    ++place;
  }
  const int64_t rank = std::ssize(own.shape);
  if (const auto* contract = own.as<op::Contract>()) {
    const Shape& shape = shapeOf(own, 1);
    const Data values =
        contract->transposesRight ? transposedData(data(own, 1), shape) : data(own, 1);
    const int64_t size = own.shape.back();
    require(place == 0 && !contract->transposesLeft && out_.spansAllTokens(values) &&
                values.tokens == Tokens{out_.tokens(), size} &&
                values.width() == scores.heads * size && own.size() == elementCount(shape),
            "it is not self-attention with a value for each head and token");
    needsLength_ = needsLength_ || scores.hidden.has_value();
    return values.with(attend(out_, scores, values.cells));
  }
  require(shapeOf(own, place).size() <= own.shape.size() &&
              elementCount(shapeOf(own, place)) == own.size(),
          "it rearranges the scores of attention");
  if (scores.areWeights) {
    if (own.is<op::IsNaN>()) {
      return Never{};
    }
    require(own.is<op::Function>(op::Function::Kind::Dropout), "it changes attention's weights");
    scores.dropout = own.as<op::Function>()->alpha;
  } else if (const auto* softmax = own.as<op::Softmax>()) {
    require(softmax->first == rank - 1 && !softmax->logarithmic, "it is no softmax over the keys");
    scores.areWeights = true;
  } else if (own.is<op::Multiply>() || (own.is<op::Divide>() && place == 0)) {
    const double number = onlyNumberOf(constant(own, 1 - place));
    const double factor = own.is<op::Divide>() ? 1 / number : number;
    require(factor > 0 && std::isfinite(factor), "it turns the scores of attention around");
    scores.factor *= factor;
    scores.hidden = scores.hidden ? std::optional(*scores.hidden * factor) : std::nullopt;
  } else if (own.is<op::Add>() && own.operands.size() == 2) {
    hide(scores, byLength(own, 1 - place), shapeOf(own, 1 - place), out_);
  } else {
    require(own.is<op::Choose>() && place > 0, "it changes the scores of attention");
    const float filler = onlyNumberOf(constant(own, 3 - place));
    require(filler < 0, "it changes the scores of attention");
    hide(scores, byLength(own, 0).chosen(place == 2 ? filler : 0, place == 2 ? 0 : filler),
         shapeOf(own, 0), out_);
  }
  return scores;
}

Data Interpreter::moveOf(const Instruction& own) {
  require(!own.is<op::Pad>(), kNoLayerDoes);
  std::vector<Data> operands;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < own.operands.size(); ++i) {
    require(operand<Data>(own, i) != nullptr, "it joins data with what is not in a layer");
    operands.push_back(data(own, i));
    shapes.push_back(shapeOf(own, i));
  }
  const int64_t axis = own.is<op::Map>() ? tokenAxisOf(operands.front(), shapes.front()) : -1;
  if (axis < 0 || !own.as<op::Map>()->matrices.contains(axis)) {
    return moved(own.operation, operands, std::move(shapes), own.shape);
  }

  op::Map others = *own.as<op::Map>();
  const AxisMatrix chosen = std::move(others.matrices.extract(axis).mapped());
  const int64_t first = chosen.row(0).empty() ? -1 : chosen.row(0).front().index;
  require(isTokenAxis(operands.front(), shapes.front(), axis) &&
              chosen.longestCopy() == std::pair<int64_t, int64_t>(0, chosen.outputs()),
          "it takes tokens that do not follow one another");
  const Shape withAll = replaceAxis(own.shape, axis, {chosen.inputs()});
  Data result = moved(others, operands, std::move(shapes), withAll);
  if (chosen.outputs() == 1) {
    return tokenOf(out_, along_, result, first);
  }
  const Tokens all = result.tokens.value_or(Tokens{});
  result.tokens = {chosen.outputs(), all.stride, all.first + first};
  return result;
}

Data Interpreter::sumOfOperands(const Instruction& own) {
  std::vector<Data> terms;
  for (size_t i = 0; i < own.operands.size(); ++i) {
    if (operand<Tensor>(own, i) == nullptr) {
      terms.push_back(spread(own, i));
    }
  }
  Data sum = sumOf(out_, terms);
  for (size_t i = 0; i < own.operands.size(); ++i) {
    if (const auto* shift = operand<Tensor>(own, i)) {
      sum = plusConstant(out_, along_, sum, own.shape, *shift);
    }
  }
  return sum;
}

Data Interpreter::productOf(const Instruction& own) {
  const size_t other = operand<Data>(own, 0) != nullptr ? 1 : 0;
  const Data x = spread(own, 1 - other);
  if (const auto* mask = operand<ByLength>(own, other)) {
    return masked(x, own.shape, *mask, shapeOf(own, other));
  }
  return scaled(out_, x, byCell(x, own.shape, constant(own, other)));
}

Data Interpreter::quotientOf(const Instruction& own) {
  const Data x = spread(own, 0);
  if (const auto* divisor = operand<ByLength>(own, 1)) {
    const Cells terms = along_.termsOf(x.cells);
    require(!terms.empty() && divisor->isLengthPlus(0), "it is not the mean of a row's tokens");
    return {meanWithinLength(out_, along_, terms)};
  }
  std::vector<float> factors = byCell(x, own.shape, constant(own, 1));
  for (float& factor : factors) {
    factor = 1 / factor;
    require(std::isnormal(factor), "its divisor has no inverse in float32");
  }
  return scaled(out_, x, factors);
}

Meaning Interpreter::contractionOf(const Instruction& own) {
  const op::Contract& contract = *own.as<op::Contract>();
  for (const size_t side : {0, 1}) {
    if (const auto* weights = operand<Tensor>(own, side)) {
      return productWithWeights(out_, contract, data(own, 1 - side), shapeOf(own, 1 - side),
                                *weights, side == 0);
    }
  }
  const Data query =
      contract.transposesLeft ? transposedData(data(own, 0), shapeOf(own, 0)) : data(own, 0);
  const Data key =
      contract.transposesRight ? data(own, 1) : transposedData(data(own, 1), shapeOf(own, 1));
  const int64_t size = shapeOf(own, 0).rbegin()[contract.transposesLeft ? 1 : 0];
  const int64_t heads = query.width() / size;
  const int64_t tokens = out_.tokens();
  require(query.tokens == Tokens{tokens, size} && key.tokens == query.tokens &&
              key.width() == query.width() && own.shape.back() == tokens &&
              own.shape.rbegin()[1] == tokens && own.size() == heads * tokens * tokens,
          "it multiplies data by data, and not as self-attention does");
  return Scores{.query = query.cells,
                .key = key.cells,
                .heads = heads,
                .nodes = program_.sourceOf(own).nodes};
}

Data Interpreter::reductionOf(const Instruction& own) {
  const op::Reduce& reduce = *own.as<op::Reduce>();
  const Data& x = data(own, 0);
  if (own.size() == elementCount(shapeOf(own, 0))) {
    return x;
  }
  const int64_t axis = tokenAxisOf(x, shapeOf(own, 0));
  require((reduce.kind == Reduction::Sum || reduce.kind == Reduction::Mean) &&
              out_.spansAllTokens(x) && isTokenAxis(x, shapeOf(own, 0), axis) &&
              own.shape[axis] == 1 && own.size() == x.width(),
          "it is no sum or mean over all the tokens");
  require(!out_.hasLength() || x.zeroBeyondLength, "it counts the tokens that pad a row");
  const float count = reduce.kind == Reduction::Mean ? static_cast<float>(out_.tokens()) : 1;
  return {along_.sum(x.cells, 1 / count)};
}

Data Interpreter::lookUpOf(const Instruction& own) {
  const op::LookUp& lookUp = *own.as<op::LookUp>();
  const Shape& shape = shapeOf(own, 0);
  if (const auto* position = operand<ByLength>(own, 1)) {
    const Data& x = data(own, 0);
    require(out_.spansAllTokens(x) && isTokenAxis(x, shape, lookUp.axis) &&
                own.size() == x.width() && position->isLengthPlus(-1),
            "it takes another token than the row's last");
    needsLength_ = true;
    return {along_.pick(x.cells, End::Last)};
  }
  const auto* table = operand<Tensor>(own, 0);
  const Data& number = data(own, 1);
  const int64_t count = shape[lookUp.axis];
  require(table != nullptr && !lookUp.elements && number.tokens && number.width() == 1 &&
              elementCount(std::span(shape).first(lookUp.axis)) == 1 &&
              number.cells[0].layer != kNoLayer && out_[number.cells[0].layer].is<layer::Input>(),
          "it is no table with a row for each token of an input");
  int64_t& size = tableSizes_.try_emplace(number.cells[0], count).first->second;
  size = std::min(size, count);
  const Matrix rows = matrixOf(*table, count, table->size() / count);
  Tokens tokens = number.tokens.value_or(Tokens{});
  tokens.stride = rows.columns();
  return {out_.weigh(oneHotOf(out_, number.cells[0], count), rows.transposed()), tokens};
}

Data Interpreter::recurrenceOf(const Instruction& own) {
  const op::Recurrence& recurrence = *own.as<op::Recurrence>();
  const Data& x = data(own, op::Recurrence::Sequence);
  const Shape& shape = shapeOf(own, op::Recurrence::Sequence);
  require(isTokenAxis(x, shape, 1) && x.width() == shape.back(),
          "its steps are not the tokens of the input");
  std::vector<std::optional<Tensor>> constants;
  for (size_t i = 0; i < own.operands.size(); ++i) {
    const auto* values = operand<Tensor>(own, i);
    constants.push_back(values != nullptr ? std::optional(*values) : std::nullopt);
  }
  const auto* length = operand<ByLength>(own, op::Recurrence::Lengths);
  const std::optional<Tensor>& steps = constants[op::Recurrence::Lengths];
  require(length != nullptr ? length->isLengthPlus(0) && out_.spansAllTokens(x)
                            : steps && steps->integers() == Shape{shape[1]},
          "its length is not that of the row");
  // Only forwards does the padding leave the tokens before it alone.
  require(length != nullptr || !out_.hasLength() ||
              recurrence.direction == op::Recurrence::Direction::Forwards,
          "it reads the tokens that pad a row");
  needsLength_ = needsLength_ || length != nullptr;
  Data states = lowerRecurrence(out_, along_, recurrence, x, constants);
  states.zeroBeyondLength = length != nullptr;
  return states;
}

}  // namespace lamina::sequence
