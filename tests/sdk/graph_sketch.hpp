#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "tests/support/model_builder.hpp"

namespace lamina::test {

/// A tensor that depends on the inputs.
struct Data {
  std::string name;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
  int64_t size() const { return elementCount(shape); }
};

/// A model that grows by random choices, and knows the shape of each of its tensors.
class GraphSketch {
 protected:
  GraphSketch(uint32_t seed, const Ints& opsets)
      : random_(seed), opset_(oneOf(opsets)), g_(opset_, seed) {}

  int64_t between(int64_t low, int64_t high);
  bool chance(int64_t oneIn) { return between(1, oneIn) == 1; }
  template <class T>
  T oneOf(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  std::string word(const Names& choices) { return oneOf(choices); }
  Ints list(int64_t count, int64_t low, int64_t high);
  int64_t divisorOf(int64_t n);
  Ints permutation(int64_t count);
  Shape randomShape();
  int64_t anyAxis(const Data& x) { return between(0, x.rank() - 1); }

  std::string ints(const Ints& values);
  Data input(const Shape& shape);
  /// Gives any one of its outputs.
  Data node(const std::string& op, const Names& inputs, const Attributes& attributes = {},
            size_t outputs = 1);
  /// The axes as this opset takes them, for an operator that made them an input in opset `since`.
  Data withAxes(const std::string& op, const Data& x, const Ints& axes, int64_t since,
                Attributes attributes);
  Data reshape(const Data& x, const Shape& shape);
  Data withRank(const Data& x, int64_t rank);
  Data windowed(const Data& x) { return x.rank() == 3 ? x : withRank(x, 4); }
  /// Data of that shape: an earlier tensor if one fits, else a new input.
  Data partner(const Shape& shape);
  /// An earlier tensor that is small enough to branch from.
  Data anySmall() { return oneOf(small_); }

  const std::string& listing() const { return listing_; }

  std::mt19937 random_;
  int64_t opset_;
  ModelBuilder g_;

 private:
  std::string listing_;
  std::vector<Data> small_;
};

}  // namespace lamina::test
