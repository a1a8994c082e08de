#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

#include "lamina/error.hpp"
#include "sdk/report/diagram.hpp"
#include "sdk/report/dot.hpp"
#include "sdk/report/error_plot.hpp"
#include "sdk/report/graphviz.hpp"

namespace lamina::report::pictures_test {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Lt;
using ::testing::Not;
using ::testing::ThrowsMessage;

/// Each box reads all before it, which Graphviz is very slow to lay out.
Diagram denseDiagram() {
  Diagram dense{.unit = "layer"};
  for (int64_t i = 0; i < 200; ++i) {
    Box& box = dense.boxes.emplace_back();
    for (int64_t source = 0; source < i; ++source) {
      box.sources.push_back(source);
    }
  }
  return dense;
}

TEST(Pictures, FewBoxesWithManyLongArrowsAreCondensed) {
  const Diagram diagram = condensed(denseDiagram(), kMostBoxes);
  EXPECT_LT(diagram.boxes.size(), 40);
  int64_t total = 0;
  for (int64_t i = 0; i < std::ssize(diagram.boxes); ++i) {
    EXPECT_THAT(diagram.boxes[i].sources, AllOf(::testing::SizeIs(i), Each(Lt(i))));
    total += diagram.boxes[i].size;
  }
  EXPECT_EQ(total, 200);
}

TEST(Pictures, GraphvizIsStoppedAtItsLimit) {
  EXPECT_THAT([] { runGraphviz(dotOf(denseDiagram()), {"-Tsvg"}, std::chrono::milliseconds(20)); },
              ThrowsMessage<Error>(HasSubstr("did not finish")));
}

TEST(Pictures, PlotKeepsTheOneBadLayerOfManyAndPlacesZeroAndInfinity) {
  const Comparison exact{.layer = "exact", .error = 0, .tolerance = 0};
  const Comparison bad{
      .layer = "bad", .error = std::numeric_limits<double>::infinity(), .tolerance = 1e-4};
  std::vector<const Comparison*> layers(5000, &exact);
  layers[2345] = &bad;
  layers[0] = nullptr;
  EXPECT_THAT(errorPlot(layers),
              AllOf(HasSubstr("bad: error inf"), Not(HasSubstr("nan")), Not(HasSubstr("inf\""))));
}

}  // namespace
}  // namespace lamina::report::pictures_test
