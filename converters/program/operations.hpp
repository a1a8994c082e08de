#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <array>
#include "converters/program/axis_matrix.hpp"
#include "converters/program/forest.hpp"

// The operations of the tensor language. Tensors have fixed shapes and ONNX's order; where an
// operation takes several element by element, they broadcast as in NumPy.

namespace lamina {

enum class Reduction { Sum, Mean, Max, LogSumExp };

/// Which of equal values counts as the largest.
enum class Ties { First, Last };

/// How an update meets what stands in its place. Of several that replace, the last wins.
enum class Meeting { Replace, Add, Multiply, Max, Min };

/// Which positions a running total takes in: by default its own and all before it.
struct Running {
  bool exclusive = false;
  bool reverse = false;

  bool operator==(const Running&) const = default;
};

/// A discrete Fourier transform. Complex numbers have two parts, the real one first; real numbers
/// have one.
struct Fourier {
  /// The period. Inputs past it are dropped, and missing ones are zeros.
  int64_t length = 1;
  /// How many results are kept.
  int64_t outputs = 1;
  int64_t outputParts = 2;
  bool inverse = false;
  /// A factor for each input that is used.
  std::vector<double> window;

  bool operator==(const Fourier&) const = default;
};

namespace op {

// What has no operand.

struct Input {
  Shape shape;
  DataType type = DataType::Float;
  bool operator==(const Input&) const = default;
};

struct Constant {
  Tensor value;
  /// What ONNX computes with; `value` may be held more widely.
  DataType type = DataType::Float;
  /// Small ones by their values, and others by where they are stored.
  bool operator==(const Constant& other) const;
};

/// The result of a refused node, so that its readers can be judged on their own.
struct Unknown {
  Shape shape;
  DataType type = DataType::Float;
  bool operator==(const Unknown&) const = default;
};

// Moves.

struct Reshape {
  Shape shape;
  bool operator==(const Reshape&) const = default;
};

struct Transpose {
  Shape permutation;
  bool operator==(const Transpose&) const = default;
};

struct Broadcast {
  Shape shape;
  bool operator==(const Broadcast&) const = default;
};

struct Concat {
  int64_t axis = 0;
  bool operator==(const Concat&) const = default;
};

/// Adds cells before and after each axis; a negative count removes them, which is done first.
struct Pad {
  Shape begin;
  Shape end;
  Fill fill = Fill::Constant;
  float value = 0;
  bool operator==(const Pad&) const = default;
};

/// A sparse matrix along each of some axes. One that only selects is a move.
struct Map {
  std::map<int64_t, AxisMatrix> matrices;
  bool operator==(const Map&) const = default;
};

// Element by element.

struct Add {
  /// As for a bias, or more than two terms: ONNX does not say when each is added.
  bool inAnyOrder = false;
  bool operator==(const Add&) const = default;
};

struct Multiply {
  bool operator==(const Multiply&) const = default;
};

struct Divide {
  /// Of integers, toward zero.
  bool whole = false;
  bool operator==(const Divide&) const = default;
};

struct Remainder {
  /// It has the sign of the dividend, and otherwise that of the divisor.
  bool truncates = false;
  bool operator==(const Remainder&) const = default;
};

struct Power {
  bool operator==(const Power&) const = default;
};

struct Maximum {
  bool operator==(const Maximum&) const = default;
};

/// Of one operand; Leaky may take its slopes as a second, a constant.
struct Function {
  // clang-format off
  enum class Kind : uint8_t {
    Negative, Absolute, Relu, Clip, Leaky, Root, Dropout,
    Affine, HardSigmoid, Sigmoid, Tanh, ScaledTanh, Softplus, Elu, Selu, Gelu, TanhGelu,
    Exp, Log, Erf, Probit, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh,
  };
  // clang-format on
  Kind kind = Kind::Relu;
  /// As ONNX's operator of that name has them; Clip's are its bounds, and Dropout's its ratio.
  float alpha = 0;
  float beta = 0;
  bool operator==(const Function&) const = default;

  /// Beyond it, the result is NaN.
  Interval domain() const;
};

struct Bitwise {
  enum class Kind : uint8_t { And, Or, Xor };
  Kind kind = Kind::And;
  bool operator==(const Bitwise&) const = default;
};

/// Its operand, as float32 holds it: nothing is reassociated across it.
struct Store {
  /// The operand is known to be whole.
  bool whole = false;
  bool operator==(const Store&) const = default;
};

/// A narrow integer wraps around at its ends.
struct Cast {
  DataType to = DataType::Float;
  /// To 16 bits: the model means that rounding, and does not only compute in 16 bits.
  bool rounds = false;
  bool operator==(const Cast&) const = default;
};

/// False where an operand is NaN.
struct Compare {
  enum class Kind : uint8_t { AtMost, Greater, Equal };
  Kind kind = Kind::AtMost;
  bool operator==(const Compare&) const = default;
};

struct Logic {
  enum class Kind : uint8_t { Not, And, Or, Xor };
  Kind kind = Kind::Not;
  bool operator==(const Logic&) const = default;
};

/// The second operand where the first holds, and else the third.
struct Choose {
  /// The second is a product with 0 wherever the first fails, and the third is 0. In layers such a
  /// product is 0 already, so the choice only ends ONNX's NaN, and costs nothing.
  bool onlyEndsNaN = false;
  bool operator==(const Choose&) const = default;
};

struct Round {
  enum class Kind : uint8_t { ToEven, Down, TowardZero, ToSign };
  Kind kind = Kind::ToEven;
  bool operator==(const Round&) const = default;
};

/// Of data, a scale and a zero point, to the levels of an integer type.
struct Quantise {
  DataType to = DataType::UInt8;
  /// The data are multiples of the scale, and so lie nowhere near a half step.
  bool onGrid = false;
  bool operator==(const Quantise&) const = default;
};

struct IsNaN {
  bool operator==(const IsNaN&) const = default;
};

/// Puts its second operand, a constant, where the first is NaN.
struct FillGaps {
  bool operator==(const FillGaps&) const = default;
};

/// Its operand as a position from the front.
struct Index {
  /// Beyond it, ONNX gives no result.
  Interval domain;
  /// What is added to a negative one.
  int64_t size = 0;
  bool operator==(const Index&) const = default;
};

/// Looks each element up. With several tables, each has a row of the operand, or all share one.
struct Encode {
  struct Table {
    /// They rise, and none is NaN.
    std::vector<float> keys;
    std::vector<float> values;
    float otherwise = 0;
    float forNaN = 0;
    bool operator==(const Table&) const = default;
  };
  std::vector<Table> tables;
  DataType to = DataType::Float;
  bool operator==(const Encode&) const = default;
};

// At positions that are data. One outside its axis matches nothing.

/// Of a table and positions: ONNX's Gather, or GatherElements, whose operands broadcast off the
/// axis.
struct LookUp {
  int64_t axis = 0;
  bool elements = false;
  bool operator==(const LookUp&) const = default;
};

/// Along an axis at which the positions have size 1.
struct OneHot {
  int64_t axis = 0;
  int64_t count = 1;
  bool operator==(const OneHot&) const = default;
};

/// The positions of the largest values, in falling order.
struct Rank {
  int64_t axis = 0;
  int64_t count = 1;
  /// Last only for a count of 1.
  Ties ties = Ties::First;
  bool operator==(const Rank&) const = default;
};

/// Of data, positions and updates, as ONNX's ScatterElements. Off the axis, the updates have the
/// sizes of the data, and the positions those or 1; constant ones have 1.
struct Scatter {
  int64_t axis = 0;
  Meeting meeting = Meeting::Replace;
  bool operator==(const Scatter&) const = default;
};

/// Of the maxima and places of a pool whose windows do not overlap: zeros, but for each maximum in
/// its place. `spread` brings each cell the values of its window.
struct Unpool {
  Map spread;
  bool operator==(const Unpool&) const = default;
};

// Sums, and what else works along axes.

/// ONNX's MatMul, of operands that have two axes or more.
struct Contract {
  bool transposesLeft = false;
  bool transposesRight = false;
  /// Some of its zeros stand for terms that ONNX does not have, through which no NaN may pass.
  bool isPadded = false;
  bool operator==(const Contract&) const = default;
};

/// Of [N, C, lengths...] and a kernel in ONNX's shape, with two slides or more.
struct Convolve {
  int64_t groups = 1;
  std::vector<Slide> slides;
  /// Of a transposed one, whose slides go over its result. A third operand is its bias.
  std::optional<Shape> lengths;
  bool operator==(const Convolve&) const = default;
};

/// Of [N, C, lengths...], with two slides or more.
struct Pool {
  enum class Kind : uint8_t {
    Max,
    Mean,
    Sum,
    /// Of the maxima, which are its second operand, counted through the whole first.
    PlaceByRows,
    PlaceByColumns,
  };
  Kind kind = Kind::Max;
  std::vector<Slide> slides;
  /// The padding after each axis, if a mean counts that, and the padding before it, as zeros.
  std::optional<Shape> counted;
  bool operator==(const Pool&) const = default;
};

/// [N, C, taps..., places...] becomes [N, C, lengths...]; patches that overlap are added up.
struct Overlay {
  std::vector<Slide> slides;
  Shape lengths;
  bool operator==(const Overlay&) const = default;
};

/// The axes stay, with size 1.
struct Reduce {
  Shape axes;
  Reduction kind = Reduction::Sum;
  bool operator==(const Reduce&) const = default;
};

/// A running sum or product.
struct Accumulate {
  int64_t axis = 0;
  Running running;
  bool multiplies = false;
  bool operator==(const Accumulate&) const = default;
};

/// Along the last axis but one; the last holds the parts.
struct Spectrum {
  Fourier fourier;
  /// Of each frame of [N, samples, parts]. A second operand is a window that is data.
  std::optional<Slide> frames;
  bool operator==(const Spectrum&) const = default;
};

// What stays whole.

/// Over the neighbouring axes [first, end).
struct Softmax {
  int64_t first = 0;
  int64_t end = 1;
  bool logarithmic = false;
  bool operator==(const Softmax&) const = default;
};

/// Divides by a size of the values along some axes. Where one without epsilon is 0, they stay.
struct Norm {
  enum class Kind : uint8_t { Deviation, RootMeanSquare, Length, SumOfSizes, Largest };
  /// For Deviation, the mean is taken away first.
  Kind kind = Kind::Deviation;
  Shape axes;
  float epsilon = 0;
  bool operator==(const Norm&) const = default;
};

/// Of [N, C, rest]. The variance has epsilon added.
struct BatchNorm {
  std::vector<float> gamma;
  std::vector<float> beta;
  std::vector<float> mean;
  std::vector<float> variance;
  bool operator==(const BatchNorm&) const = default;
};

/// The scale that spreads 0 and all of its operand over a byte. Its further result is the zero
/// point.
struct ByteScale {
  bool operator==(const ByteScale&) const = default;
};

/// One or several members, each with a lane for each direction. Gates are in ONNX's order. It gives
/// [members, steps, directions, batch, hidden], and its further results are the last states.
struct Recurrence {
  enum Operand : uint8_t {
    /// [members, steps, batch, size]
    Sequence,
    /// Constants of [lanes, gates * hidden, their operand's size].
    InputWeights,
    StateWeights,
    /// A constant of [lanes, 2 * gates * hidden].
    Biases,
    /// [members * batch]
    Lengths,
    /// Both [members, directions, batch, hidden]. The second, and the peepholes, only an LSTM has.
    HiddenState,
    CellState,
    /// A constant of [lanes, 3 * hidden].
    Peepholes,
  };
  enum class Cell : uint8_t { Plain, Gru, Lstm };
  enum class Direction : uint8_t { Forwards, Backwards, Both };

  Cell cell = Cell::Plain;
  Direction direction = Direction::Forwards;
  /// Those of each direction in turn.
  std::vector<Function> activations;
  /// Of each gate's sum.
  float clip = kInfinity;
  /// A GRU resets after its matrix; an LSTM forgets what it does not take in.
  bool resetsLast = false;
  bool coupled = false;
  /// The weights see the sequence and each state rounded to bytes.
  bool inBytes = false;
  bool operator==(const Recurrence&) const = default;

  int64_t gates() const { return std::array{1, 3, 4}[static_cast<size_t>(cell)]; }
  int64_t directions() const { return direction == Direction::Both ? 2 : 1; }
};

/// Of [rows, features]: for each target, the sum or the maximum of the leaves that name it, or 0.
struct Trees {
  std::shared_ptr<const Forest> forest;
  int64_t targets = 1;
  bool takesMaxima = false;
  bool operator==(const Trees&) const = default;
};

/// LIBSVM's probabilities of [rows, classes], from the logits of [rows, pairs of classes].
struct Coupling {
  int64_t classes = 2;
  bool operator==(const Coupling&) const = default;
};

/// A further result of its operand's instruction, counted from 1.
struct Further {
  size_t index = 1;
  bool operator==(const Further&) const = default;
};

/// What the analyses may ask of an operation.
enum Trait : uint16_t {
  /// Each result is an element of an operand or a constant, and `sourceOf` says which.
  Moves = 1U << 0U,
  /// Its result holds each value of its first operand once.
  Views = 1U << 1U,
  /// Each result comes from the elements in its place.
  Elementwise = 1U << 2U,
  /// Each result is an element of an operand, its negative or a constant, so it rounds nothing.
  Picks = 1U << 3U,
  /// IEEE 754 may determine every bit of its result: it is one step of arithmetic, or a sum whose
  /// terms may happen to be whole.
  Computes = 1U << 4U,
  /// Each result is a sum of elements of its first operand; or of products of the first two.
  Sums = 1U << 5U,
  Weighs = 1U << 6U,
  /// Its result jumps; and it has a gradient between its jumps.
  Jumps = 1U << 7U,
  Slopes = 1U << 8U,
  /// It magnifies the rounding of its operands, as a root or a logarithm does.
  Magnifies = 1U << 9U,
  /// An infinite operand always shows in its result.
  ShowsInfinity = 1U << 10U,
  /// It gives numbers for NaN in its first operand, and needs to know where that is.
  TestsNaN = 1U << 11U,
};

}  // namespace op

using Op =
    std::variant<op::Input, op::Constant, op::Unknown, op::Reshape, op::Transpose, op::Broadcast,
                 op::Concat, op::Pad, op::Map, op::Add, op::Multiply, op::Divide, op::Remainder,
                 op::Power, op::Maximum, op::Function, op::Bitwise, op::Store, op::Cast,
                 op::Compare, op::Logic, op::Choose, op::Round, op::Quantise, op::IsNaN,
                 op::FillGaps, op::Index, op::Encode, op::LookUp, op::OneHot, op::Rank, op::Scatter,
                 op::Unpool, op::Contract, op::Convolve, op::Pool, op::Overlay, op::Reduce,
                 op::Accumulate, op::Spectrum, op::Softmax, op::Norm, op::BatchNorm, op::ByteScale,
                 op::Recurrence, op::Trees, op::Coupling, op::Further>;

struct Signature {
  std::string_view name;
  uint32_t traits = 0;
};

Signature signatureOf(const Op& operation);

}  // namespace lamina
