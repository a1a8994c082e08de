#include <gmock/gmock.h>

#include <future>

#include "converters/inference/schemas.hpp"
#include "lamina/error.hpp"
#include "tests/converters/prepared.hpp"

namespace lamina::test::runtime_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Feeds pair() { return {{"x", Tensor::ofFloats({1, 2}, {-1, 2})}}; }

TEST(RuntimeSession, GivesAnyTensorAndIgnoresWhatThatDoesNotNeed) {
  const Graph model = modelOf(R"((float[N,2] x, float[1] other) => (float[] y) <float[7] b> {
      y = local.Odd(b, other) b = Neg(a) a = Relu(x) })");
  const std::vector<Tensor> outputs = RuntimeSession(model, {"b", "a", "x", "b"}).run(pair());
  EXPECT_THAT(outputs.at(0).floats(), ElementsAre(0, -2));
  EXPECT_THAT(outputs.at(1).floats(), ElementsAre(0, 2));
  EXPECT_THAT(outputs.at(2).floats(), ElementsAre(-1, 2));
  EXPECT_THAT(outputs.at(3).floats(), ElementsAre(0, -2));
  EXPECT_THAT([&] { RuntimeSession(model, {"y"}); }, ThrowsMessage<Error>(HasSubstr("Odd")));
  EXPECT_THAT([&] { RuntimeSession(model, {"z"}); },
              ThrowsMessage<Error>(HasSubstr("no tensor 'z'")));
  EXPECT_THAT([&] { RuntimeSession(model, {"a"}).run({}); },
              ThrowsMessage<Error>(HasSubstr("input 'x'")));
}

TEST(RuntimeSession, RunsEveryOpsetFromSeveralThreads) {
  std::vector<std::future<std::vector<float>>> results;
  for (int64_t opset = 6; opset <= newestOpset(); ++opset) {
    results.push_back(std::async(std::launch::async, [opset] {
      const Graph model =
          modelOf("(float[1,2] x) => (float[] y) { a = Relu(x) y = Add(a, x) }", opset);
      return RuntimeSession(model, {"y"}).run(pair())[0].floats();
    }));
  }
  for (auto& result : results) {
    EXPECT_THAT(result.get(), ElementsAre(-1, 4));
  }
}

TEST(RuntimeSession, AlignsOperandsAsOpset6Does) {
  const Graph model = modelOf(R"((float[N,2,1,2] x) => (float[] y) <float[2] v = {2, 4}> {
      a = ImageScaler<scale=1.0, bias=[0.0,0.0]>(x) b = Mul<broadcast=1, axis=1>(a, v)
      c = Dropout<is_test=1>(b) y = PRelu(c, v) })",
                              6);
  const Feeds feeds{{"x", Tensor::ofFloats({1, 2, 1, 2}, {1, -1, -1, 1})}};
  EXPECT_THAT(RuntimeSession(model, {"y"}).run(feeds)[0].floats(), ElementsAre(2, -4, -16, 4));
}

TEST(RuntimeSession, TakesLargeWeightsAndCastsFeeds) {
  Graph model = modelOf("(double[1,2] x) => (float[] y) { f = Cast<to=1>(x) y = MatMul(f, w) }");
  model.addInitializer("w", Tensor::ofFloats({2, 50000}, std::vector<float>(100000, 3)));
  for (const auto optimise : {RuntimeSession::Optimise::No, RuntimeSession::Optimise::Yes}) {
    EXPECT_TRUE(RuntimeSession(model, {"y"}, optimise).run(pair())[0].floats() ==
                std::vector<float>(50000, 3));
  }
}

TEST(RuntimeSession, StopsAnEndlessLoop) {
  const RuntimeSession endless(modelOf(R"((float[1,2] x) => (float[] y) <bool go = {1}> {
      y = Loop<body = b(int64 n, bool c, float[1,2] a) => (bool d, float[1,2] r) {
        d = Identity(c) r = Neg(a) }>("", go, x) })"),
                               {"y"});
  EXPECT_THAT([&] { endless.run(pair(), std::chrono::milliseconds(20)); },
              ThrowsMessage<Error>(HasSubstr("longer than the limit")));
}

}  // namespace
}  // namespace lamina::test::runtime_test
