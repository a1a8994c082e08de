#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <lamina/lamina.hpp>
#include <random>

#include "tests/support/model_builder.hpp"

namespace lamina::test::convert_test {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

ModelBuilder classifier(uint32_t seed = 1) {
  ModelBuilder m(17, seed);
  auto x = m.node("Conv", {m.input("image", {-1, 3, 6, 5}), m.randomWeights({4, 3, 3, 3})});
  x = m.node("Flatten", {m.node("Relu", {x})});
  m.output(m.node("Gemm", {x, m.randomWeights({48, 7}), m.randomWeights({7})}));
  return m;
}

class Sdk : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(std::filesystem::create_directory(folder)); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::filesystem::path write(const ModelBuilder& model, const std::string& name) const {
    std::ofstream(folder / name, std::ios::binary) << model.bytes();
    return folder / name;
  }

  const std::filesystem::path folder = std::filesystem::path(::testing::TempDir()) /
                                       ("lamina-sdk-" + std::to_string(std::random_device{}()));
};

TEST_F(Sdk, CountsTheProductsOfEinsumAndAttention) {
  const auto count = [](const std::string& op, const Attributes& attributes) {
    ModelBuilder g(23);
    g.output(g.node(
        op, {g.input("q", {1, 2, 3, 4}), g.input("k", {1, 2, 5, 4}), g.input("v", {1, 2, 5, 7})},
        attributes));
    return convert(g.graph(), "net").summary.sourceMultiplyAdds;
  };
  EXPECT_EQ(count("Attention", {}), 2 * 3 * 5 * (4 + 7));
  EXPECT_EQ(count("Einsum", {{"equation", "bhqd,bhkd,bhke->bhqe"}}), 2 * 3 * 5 * (4 + 7));
}

TEST_F(Sdk, SummarisesAModelFromMemory) {
  const auto [model, summary] = convertBytes(classifier().bytes(), "net");
  EXPECT_EQ(model.name, "net");
  EXPECT_EQ(summary.layers, 3);
  EXPECT_EQ(summary.parameters, 4 * 27 + 48 * 7 + 7);
  EXPECT_EQ(summary.sourceMultiplyAdds, 48 * 27 + 48 * 7);
  EXPECT_EQ(summary.multiplyAdds, summary.sourceMultiplyAdds);
  EXPECT_THAT(summary.assumptions, IsEmpty());
  EXPECT_FALSE(summary.softmaxAdded);
  EXPECT_TRUE(convert(classifier().graph(), "net", {.head = Head::Softmax}).summary.softmaxAdded);
}

TEST_F(Sdk, NamesTheFilesAfterTheStem) {
  const ModelFiles files = save(convert(write(classifier(), "net.v2.onnx")).model, folder / "out");
  EXPECT_EQ(files.layers, folder / "out/net.v2.layers.json");
  EXPECT_EQ(files.weights, folder / "out/net.v2_weights.onnxmodel.h5");
  EXPECT_EQ(load(files.layers).name, "net.v2");
}

TEST_F(Sdk, GivesObstaclesAsDataAndACutThatVerifies) {
  ModelBuilder m;
  const auto features = m.node("MatMul", {m.input("x", {1, 5}), m.randomWeights({5, 3})});
  m.output(m.node("my.domain:Mystery", {features, m.input("late", {1, 3})}, {}, "mystery"));
  try {
    convert(m.graph(), "net");
    FAIL() << "it was not refused";
  } catch (const Refused& refused) {
    EXPECT_THAT(refused.obstacles(), ElementsAre(Field(&Obstacle::node, "mystery")));
    EXPECT_THAT(refused.convertibleOutputs(), ElementsAre(features));
  }
  // ONNX Runtime knows no such operator, and the cut model has lost an input.
  const LayerModel front = convert(m.graph(), "net", {.outputs = {features}}).model;
  EXPECT_EQ(verify(m.graph(), front).verdict, Verdict::Equal);
}

TEST_F(Sdk, WorksOnSeveralThreads) {
  std::vector<std::future<Verdict>> verdicts;
  for (uint32_t seed = 1; seed <= 6; ++seed) {
    const auto source = write(classifier(seed), "net" + std::to_string(seed) + ".onnx");
    verdicts.push_back(std::async(std::launch::async, [source, this] {
      return verify(source, save(convert(source).model, folder).layers).verdict;
    }));
  }
  for (auto& verdict : verdicts) {
    EXPECT_EQ(verdict.get(), Verdict::Equal);
  }
}

}  // namespace
}  // namespace lamina::test::convert_test
