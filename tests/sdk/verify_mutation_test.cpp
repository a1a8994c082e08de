// Good layers are verified against sources that are spoiled in one place.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <lamina/lamina.hpp>

#include "tests/sdk/verify_forest.hpp"
#include "tests/support/model_builder.hpp"

namespace lamina::test::verify_mutation_test {
namespace {

std::string dense(ModelBuilder& m, const std::string& x, int64_t in, int64_t out) {
  return m.node("Gemm", {x, m.randomWeights({out, in}), m.uniform({out}, 0.2F, 1)},
                {{"transB", 1}});
}

std::string convolution(ModelBuilder& m, const std::string& x, int64_t in, int64_t out) {
  return m.node("Conv", {x, m.randomWeights({out, in, 2, 2}), m.uniform({out}, 0.2F, 1)});
}

/// Saturates unless the columns are near their means.
void addTableHead(ModelBuilder& m, const std::string& columns) {
  m.output(m.node("Sigmoid", {dense(m, m.node("Tanh", {columns}), 3, 2)}));
}

void pictureClassifier(ModelBuilder& m) {
  auto x = m.node("Relu", {convolution(m, m.input("x", {1, 3, 6, 5}), 3, 4)});
  x = m.node("Tanh", {convolution(m, x, 4, 3)});
  m.output(m.node("Softmax", {dense(m, m.node("Flatten", {x}), 36, 5)}));
}

/// Small scores lie beside pixel coordinates, in one output.
void detector(ModelBuilder& m) {
  const auto x = m.input("x", {1, 2, 5, 5});
  const auto boxes = m.node("Mul", {convolution(m, x, 2, 4), m.scalar(4000)});
  const auto scores = m.node("Sigmoid", {convolution(m, x, 2, 3)});
  const auto all = m.node("Concat", {boxes, scores}, {{"axis", 1}});
  m.output(m.node("Transpose", {m.node("Reshape", {all, m.ints({1, 7, 16})})},
                  {{"perm", Ints{0, 2, 1}}}));
}

void amountBesideProbability(ModelBuilder& m) {
  const auto x = m.input("x", {1, 3});
  const auto amount = m.node("Mul", {dense(m, x, 3, 2), m.scalar(1e6F)});
  m.output(m.node("Concat", {amount, m.node("Sigmoid", {dense(m, x, 3, 2)})}, {{"axis", 1}}));
}

void standardisedColumns(ModelBuilder& m) {
  const auto x =
      m.node("Concat", {m.input("year", {1, 1}), m.input("money", {1, 2})}, {{"axis", 1}});
  addTableHead(m, m.node("Div", {m.node("Sub", {x, m.floats({3}, {2010, 50000, -7000})}),
                                 m.floats({3}, {5, 900, 40})}));
}

void batchNormOfPickedColumns(ModelBuilder& m) {
  const auto x = m.node("Gather", {m.input("x", {1, 5}), m.ints({4, 0, 2})}, {{"axis", 1}});
  addTableHead(m, m.node("BatchNormalization",
                         {x, m.uniform({3}, 0.5F, 1.5F), m.uniform({3}, 0.2F, 1),
                          m.floats({3}, {50000, 1990, -300}), m.floats({3}, {9e5F, 64, 4})}));
}

void clippedFarFromZero(ModelBuilder& m) {
  const auto x = m.node("Max", {m.input("x", {1, 3}), m.floats({3}, {700, 900, 800})});
  m.output(m.node("Min", {x, m.floats({3}, {710, 950, 830})}));
}

void attention(ModelBuilder& m) {
  const auto x = m.node("LayerNormalization", {m.input("x", {1, 4, 6}), m.uniform({6}, 0.5F, 1.5F),
                                               m.uniform({6}, 0.2F, 1)});
  const auto keys = m.node("Transpose", {x}, {{"perm", Ints{0, 2, 1}}});
  const auto scores = m.node("MatMul", {m.node("MatMul", {x, m.randomWeights({6, 6})}), keys});
  m.output(m.node("MatMul", {m.node("Softmax", {scores}), x}));
}

struct Mutation {
  const char* name;
  /// Gets a constant's first two rows, or elements.
  std::function<void(std::span<float>, std::span<float>)> apply;
};

std::vector<Mutation> mutations() {
  const auto scaleBy = [](float factor) {
    return [factor](std::span<float> row, std::span<float>) {
      std::ranges::transform(row, row.begin(), [&](float value) { return value * factor; });
    };
  };
  return {{"two channels swapped", [](auto a, auto b) { std::ranges::swap_ranges(a, b); }},
          {"a row scaled by 1.01", scaleBy(1.01F)},
          {"a row or bias dropped", scaleBy(0)}};
}

class Mutated : public testing::TestWithParam<void (*)(ModelBuilder&)> {};

TEST_P(Mutated, SourcesAreDifferent) {
  ModelBuilder m;
  GetParam()(m);
  const Graph graph = m.graph();
  const LayerModel model = convert(graph, "net").model;
  ASSERT_EQ(verify(graph, model).verdict, Verdict::Equal);
  int tried = 0;
  for (const std::string& name : graph.initializerNames()) {
    const Tensor& constant = *graph.initializer(name);
    if (constant.type() != DataType::Float || constant.size() < 2) {
      continue;
    }
    for (const Mutation& mutation : mutations()) {
      std::vector<float> values = constant.floats();
      const size_t row = values.size() / constant.shape()[0];
      mutation.apply(std::span(values).first(row), std::span(values).subspan(row, row));
      Graph spoiled = graph;
      spoiled.addInitializer(name, Tensor::ofFloats(constant.shape(), values));
      EXPECT_EQ(verify(spoiled, model).verdict, Verdict::Different)
          << mutation.name << " in " << name << " of " << graph.readers(name).front()->name;
      ++tried;
    }
  }
  EXPECT_GE(tried, 6);
}

INSTANTIATE_TEST_SUITE_P(Verify, Mutated,
                         testing::Values(pictureClassifier, detector, amountBesideProbability,
                                         standardisedColumns, batchNormOfPickedColumns,
                                         clippedFarFromZero, attention));

Graph scaledInto(const GrownForest& forest) {
  ModelBuilder m;
  const auto x = m.node("Sub", {m.input("x", {1, 6}), m.floats({6}, {40, 650, 0, -3, 2010, 5e4F})});
  m.output(forest.addTo(m, m.node("Div", {x, m.floats({6}, {12, 90, 1, 0.1F, 7, 3e4F})})));
  return m.graph();
}

TEST(MutatedTrees, AnyLeafThatIsALittleOffIsSeen) {
  const GrownForest forest(10, 8, GrownForest::Ranges(6, {-3, 3}));
  const LayerModel model = convert(scaledInto(forest), "net").model;
  ASSERT_EQ(verify(scaledInto(forest), model).verdict, Verdict::Equal);
  for (size_t leaf = 0; leaf < forest.leaves.size(); leaf += 331) {
    GrownForest spoiled = forest;
    spoiled.leaves[leaf] += 0.001F;
    EXPECT_EQ(verify(scaledInto(spoiled), model).verdict, Verdict::Different) << leaf;
  }
}

TEST(MutatedTrees, ThresholdsThatAreALastDigitOffAreSeen) {
  const GrownForest forest(3, 5, GrownForest::Ranges(6, {-3, 3}));
  const LayerModel model = convert(scaledInto(forest), "net").model;
  for (const float towards : {-INFINITY, INFINITY}) {
    GrownForest spoiled = forest;
    for (float& threshold : spoiled.thresholds) {
      threshold = std::nextafter(threshold, towards);
    }
    EXPECT_EQ(verify(scaledInto(spoiled), model).verdict, Verdict::Different) << towards;
  }
}

}  // namespace
}  // namespace lamina::test::verify_mutation_test
