#pragma once

#include <optional>
#include <unordered_map>
#include <vector>
#include "converters/optimiser/alike.hpp"
#include "converters/program/terms.hpp"

namespace lamina {

/// The elements of several tensors of one size, one tensor after the other, in any shape.
struct Stack {
  Term all;
  /// 1 if one of them stands for all.
  int64_t count = 1;
};

/// As [a, b, rest], turned into [b, a, rest].
Term swapped(const Term& x, int64_t a, int64_t b);

/// Edits a copy of a program, in which it stacks tensors with as few moves as it can: it looks
/// through reshapes, and makes one selection of many. New instructions go last, and dead ones stay.
class Stacker {
 public:
  using Tensors = std::vector<TermId>;

  explicit Stacker(const Program& source) : program(source), source_(source) {}

  /// The instructions that are added from now on stand for these.
  void standFor(const Tensors& instructions);

  Stack stack(const Tensors& tensors);
  /// With a copy for each, even if they are the same.
  Term stackEach(const Tensors& tensors, const Shape& shape);
  /// One row that holds all their elements, and for each of those its column.
  std::pair<Term, Shape> pool(const Tensors& tensors);

  /// Defines each tensor as its part of the stack; a negative one is passed over.
  void unstack(const Stack& stack, const Tensors& tensors);

  /// Whether these only reshape or select, so that to stack them is to stack what they read.
  bool looksThrough(const Tensors& tensors) const;
  /// Where the tensor lies in the stack that it was taken from, or 0.
  int64_t positionOf(TermId tensor) const;

  Program program;

 private:
  /// For each tensor, its positions along the middle of [outer, length, inner].
  struct Selection {
    int64_t outer = 1;
    int64_t length = 1;
    int64_t inner = 1;
    std::vector<Shape> positions;
  };
  struct Member {
    Stack stack;
    int64_t position = 0;
  };
  /// The selections that lead from a stack to some tensors, the last one first.
  struct Way {
    Stack start;
    std::vector<Selection> selections;
  };

  /// Stops at a member of a stack.
  TermId unreshaped(TermId tensor) const;
  std::optional<Selection> selectionOf(const Tensors& tensors) const;
  Way wayTo(Tensors tensors);
  Stack joined(const Tensors& tensors);
  static Stack selected(const Stack& from, const Selection& selection);

  const Program& source_;
  std::unordered_map<TermId, Member> members_;
  /// Constants of one value are then still stacked.
  bool trainsApart_ = false;
};

}  // namespace lamina
