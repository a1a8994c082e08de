#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>
#include "converters/program/operations.hpp"

namespace lamina {

struct Node;

/// A position in a program.
using TermId = int32_t;

/// What training may do with the weights that a node has learned.
enum class Learned : uint8_t {
  Nothing,
  Own,
  /// Its own, but each step uses them again.
  Recurrent,
  Shared,
  Quantised,
};

/// The node that some instructions stand for; or, after merging, several.
struct SourceNodes {
  /// The first of them, in a graph that outlives the program; null for the inputs.
  const Node* node = nullptr;
  /// As the user knows them.
  std::vector<std::string> nodes;
  Learned learned = Learned::Nothing;
};

struct Instruction {
  Op operation;
  /// Earlier instructions.
  std::vector<TermId> operands;
  Shape shape;
  DataType type = DataType::Float;
  /// Of the operation, as op::Trait.
  uint32_t traits = 0;
  size_t source = 0;
  /// ONNX leaves open how this arithmetic rounds, as within an attention.
  bool approximate = false;
  /// ONNX holds the result as a tensor, and so has rounded it. After merging, it may have no name.
  bool isStored = false;
  std::string tensor;

  bool has(uint32_t some) const { return (traits & some) != 0; }
  int64_t size() const { return elementCount(shape); }

  template <class T>
  const T* as() const {
    return std::get_if<T>(&operation);
  }
  template <class... T>
  bool is() const {
    return (std::holds_alternative<T>(operation) || ...);
  }
  /// Whether it is such an operation, of that kind.
  template <class T>
  bool is(decltype(T::kind) kind) const {
    return is<T>() && as<T>()->kind == kind;
  }
};

class Program;

/// A tensor of a program that is being written. A constant joins the program when it is used.
struct Term {
  static constexpr TermId kConstant = -1;

  Program* program = nullptr;
  TermId id = kConstant;
  Shape shape;
  DataType type = DataType::Float;
  Tensor constant;

  bool isConstant() const { return id == kConstant; }
  int64_t rank() const { return std::ssize(shape); }
  int64_t size() const { return elementCount(shape); }
};

/// What a model computes, in the language of operations.hpp: a list of instructions, each of which
/// gives one tensor.
class Program {
 public:
  /// Gives the result its shape and type, or throws Error if the operands do not fit. What
  /// `evaluate` can work out gives a constant.
  Term add(Op operation, const std::vector<Term>& operands = {});

  Term constant(const Tensor& value);
  /// A small whole number is an integer, so that it leaves integers as they are.
  Term scalar(float number);
  Term list(std::vector<float> values);
  /// A tensor of no elements is a constant, which `concat` passes over.
  Term empty(Shape shape) { return constant(Tensor::ofFloats(std::move(shape), {})); }

  /// The instructions that are added from now on stand for it.
  void attributeTo(SourceNodes source, bool approximate = false);
  void approximateFromNowOn() { approximate_ = true; }

  /// Gives the tensor an instruction of its own, which bears that name.
  TermId name(const Term& term, std::string tensor);
  /// Lets the readers of an instruction read another's result, which may be a later one.
  void replace(TermId id, const Term& by);
  /// Puts each instruction after its operands, and drops those that no output needs; with
  /// `keepsNamed`, that no named one needs. Gives the new position of each.
  std::vector<TermId> tidy(bool keepsNamed);
  static constexpr TermId kDropped = -1;

  Term term(TermId id);
  const Instruction& operator[](TermId id) const { return instructions_[id]; }
  Instruction& operator[](TermId id) { return instructions_[id]; }
  const Instruction& operandOf(const Instruction& reader, size_t index) const {
    return instructions_[reader.operands[index]];
  }
  TermId size() const { return static_cast<TermId>(instructions_.size()); }
  const SourceNodes& sourceOf(const Instruction& instruction) const {
    return sources_[instruction.source];
  }
  /// For each instruction, those that read it.
  std::vector<std::vector<TermId>> readers() const;

  std::vector<TermId> outputs;

 private:
  TermId append(Op operation, std::vector<TermId> operands, Shape shape, DataType type);
  TermId idOf(const Term& term);

  std::vector<Instruction> instructions_;
  std::vector<SourceNodes> sources_;
  bool approximate_ = false;
};

/// The instruction behind those that only reshape it, or the first of them at which `stops` holds.
TermId behindReshapes(const Program& program, TermId id,
                      const std::function<bool(TermId)>& stops = {});

/// What is wrong with a program, or nothing: each instruction must read earlier ones, and have the
/// shape, the type and the traits that they and its operation give it.
std::string faultOf(const Program& program);

/// A line for each instruction.
std::ostream& operator<<(std::ostream& out, const Program& program);

}  // namespace lamina
