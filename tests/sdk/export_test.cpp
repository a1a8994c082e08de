#include "lamina/export.hpp"

#include <gtest/gtest.h>

#include <fstream>

#include "lamina/conversion.hpp"
#include "lamina/error.hpp"
#include "lamina/onnx.hpp"
#include "tests/base/scratch_folder.hpp"
#include "tests/support/model_builder.hpp"

namespace lamina::test::export_test {
namespace {

TEST(Export, AnUntrainedOutputComesFromTheTable) {
  ModelBuilder source;
  source.output(source.node("Relu", {source.input("x", {-1, 2})}));
  const OutputLayer head{.name = "head", .n = 2, .activation = Activation::Identity};
  LayerModel model = convertBytes(source.bytes(), "m", {.outputLayer = head}).model;
  EXPECT_THROW(exportOnnx(model), Error);

  const ScratchFolder folder;
  const std::filesystem::path table = folder / "tuned.csv";
  std::ofstream(table)
      << "_LayerID_,_WeightID_,_Weight_\n1,0,1\n1,1,1\n2,0,1\n2,1,2\n2,2,3\n2,3,4\n2,4,5\n";
  EXPECT_THROW(takeWeights(model, {.weights = table}), Error);
  EXPECT_TRUE(model.layers.back().is<layer::UntrainedOutput>());

  std::ofstream(table, std::ios::app) << "2,5,6\n";
  EXPECT_TRUE(takeWeights(model, {.weights = table}).empty());
  const std::vector<Tensor> results = RuntimeSession(exportOnnx(model), {"head"})
                                          .run({{"x", Tensor::ofFloats({2, 2}, {10, 100, -1, 1})}});
  EXPECT_EQ(results.front().floats(), (Floats{315, 426, 8, 10}));
}

TEST(Export, ReadsNoKernel) {
  ModelBuilder source;
  source.output(source.node("MatMul", {source.input("x", {1, 3}), source.randomWeights({3, 2})}));
  LayerModel model = convertBytes(source.bytes(), "m").model;
  int rowsRead = 0;
  model.layers.back().as<layer::Output>()->dense = {
      Matrix(2, 3, [&](int64_t, std::span<float>) { ++rowsRead; })};
  const Graph graph = exportOnnx(model);
  EXPECT_EQ(rowsRead, 0);
  serializeOnnx(graph);
  EXPECT_EQ(rowsRead, 2);
}

}  // namespace
}  // namespace lamina::test::export_test
