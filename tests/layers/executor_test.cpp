#include "layers/executor.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <numeric>

#include "lamina/error.hpp"
#include "layers/execution_plan.hpp"
#include "tests/layers/models.hpp"

namespace lamina::executor_test {
namespace {

using enum Activation;
using testing::ElementsAre;
using testing::FloatEq;
using testing::FloatNear;
using testing::Pointwise;
using Kind = layer::Pool::Kind;
using Floats = std::vector<float>;

Floats run(const Operation& operation, MapShape shape, const Floats& data,
           Activation activation = Identity, Rounding rounding = Rounding::Separate) {
  Net net;
  net.add("y", layer::Segmentation{},
          {net.add("op", operation, {net.input("x", shape)}, activation)});
  return execute(net, std::vector<Sample>{{data}}, {.rounding = rounding})[0][0];
}

TEST(Executor, ComputesEachLayerAsWorkedByHand) {
  const Floats grid{1, 2, 3, 4, 5, 6};
  const Floats negative{-1, -2, -3, -4, -5, -6};
  const Window automatic{{2, 2}, {1, 2}, std::nullopt};
  EXPECT_THAT(run(layer::Convolution{automatic, 1, matrixOf(1, {1, 10, 100, 1000}), {0.5}},
                  {1, 2, 3}, grid),
              ElementsAre(5421.5, 603.5, 54.5, 6.5));
  EXPECT_THAT(run(layer::Pool{Kind::Max, automatic}, {1, 2, 3}, negative),
              ElementsAre(-1, -3, -4, -6));
  EXPECT_THAT(run(layer::Pool{Kind::Mean, automatic}, {1, 2, 3}, grid),
              ElementsAre(3, 4.5, 4.5, 6));
  EXPECT_THAT(run(layer::Pool{Kind::Mean}, {2, 1, 3}, grid), ElementsAre(2, 5));
  EXPECT_THAT(run(layer::Dense{matrixOf(2, {1, 2, 3, 4, 5, 6}), {10, 20}}, {1, 1, 3}, {1, 0, -2}),
              ElementsAre(5, 12));
  EXPECT_THAT(run(layer::BatchNorm{{2, 3}, {1, 0}, {1, 5}, {4, 0.25}}, {2, 1, 3}, grid),
              ElementsAre(1, 2, 3, -6, 0, 6));
}

TEST(Executor, JoinsBranchesAndKeepsSamplesApart) {
  Net net;
  const auto x = net.input("x", {2, 1, 2}, {2, {1, 0}, {1, 4}});
  const auto scaled = net.add("scaled", layer::Scale{}, {x, net.input("gate", {1, 1, 2})});
  const auto sum = net.add("sum", layer::Residual{}, {x, scaled}, Relu);
  net.add("y", layer::Segmentation{}, {net.add("both", layer::Concat{}, {sum, x})});
  net.add("head", layer::UntrainedOutput{}, {scaled}, Softmax, {7});
  net.outputs.push_back(net.outputs[0]);

  const std::vector<Sample> samples{{{1, 2, 4, 8}, {10, -3}}, {{0, 0, 2, 2}, {1, 1}}};
  std::vector<Floats> seen;
  const auto observer = [&](LayerId id, size_t, std::span<const float> data) {
    if (id == sum) {
      seen.emplace_back(data.begin(), data.end());
    }
  };
  const auto results = execute(net, samples, {.observer = observer});
  const Floats first{11, 33, 0, 0, 1, 3, 2, 4};
  EXPECT_THAT(results[0], ElementsAre(first, Floats{10, 30, -6, -12}, first));
  EXPECT_THAT(seen, ElementsAre(Floats{11, 33, 0, 0}, Floats{0, 0, 2, 2}));
  EXPECT_THROW(execute(net, std::vector<Sample>{{{1}, {1, 1}}}), Error);
}

TEST(Executor, KeepsActivationsAccurateAtTheirFarEnds) {
  const struct {
    Activation activation;
    Floats x;
    Floats y;
  } cases[] = {
      {Relu, {-1, 2}, {0, 2}},
      {Leaky, {-10, 2}, {-1, 2}},
      {Sigmoid, {-20, 1, 200}, {2.0611536e-9F, 0.73105858F, 1}},
      {Tanh, {0.5, -100}, {0.46211716F, -1}},
      {Elu, {-1e-10F, -1, 3}, {-1e-10F, -0.63212056F, 3}},
      {Softplus, {-20, 1, 200}, {2.0611536e-9F, 1.3132617F, 200}},
      {Gelu, {-6, 1, 50}, {-5.9195259e-9F, 0.84134475F, 50}},
      {Exp, {2}, {7.3890561F}},
      {Sin, {1}, {0.84147098F}},
      {Cos, {1}, {0.54030231F}},
  };
  for (const auto& [activation, x, y] : cases) {
    const Floats result =
        run(layer::BatchNorm{{1}, {0}, {0}, {1}}, {1, 1, std::ssize(x)}, x, activation);
    for (size_t i = 0; i < y.size(); ++i) {
      EXPECT_NEAR(result[i] / (y[i] == 0 ? 1 : y[i]), y[i] == 0 ? 0 : 1, 5e-6)
          << nameOf(activation) << x[i];
    }
  }
}

TEST(Executor, TakesSoftmaxOverChannelsUnlessItWasAddedAndLogitsAreWanted) {
  Net net;
  net.add("y", layer::Segmentation{}, {net.input("x", {2, 1, 2})}, Softmax);
  const std::vector<Sample> samples{{{1000, 0, 1000, std::log(3.0F)}}};
  const Floats shares{0.5, 0.25, 0.5, 0.75};
  EXPECT_THAT(execute(net, samples, {.keepLogits = true})[0][0], Pointwise(FloatEq(), shares));
  net.outputs[0].softmaxAdded = true;
  EXPECT_THAT(execute(net, samples)[0][0], Pointwise(FloatEq(), shares));
  EXPECT_EQ(execute(net, samples, {.keepLogits = true}), samples);
}

TEST(Executor, AveragesAMillionValuesWithoutDrift) {
  EXPECT_THAT(run(layer::Pool{Kind::Mean}, {1, 1000, 1000}, Floats(1'000'000, 0.1F)),
              ElementsAre(FloatEq(0.1F)));
}

TEST(Executor, SumsInFloat32) {
  const Floats terms{0x1p24F, 1, -0x1p24F, 0, 0, 0};
  EXPECT_THAT(run(layer::Pool{Kind::Mean}, {1, 1, 6}, terms), ElementsAre(0));
  EXPECT_THAT(run(layer::Dense{matrixOf(1, Floats(6, 1))}, {1, 1, 6}, terms), ElementsAre(0));
}

TEST(Executor, TakesAMeanAsAQuotientOrAsAProduct) {
  const Floats ones(41, 1);
  EXPECT_THAT(run(layer::Pool{Kind::Mean}, {1, 1, 41}, ones), ElementsAre(1));
  EXPECT_THAT(run(layer::Pool{Kind::Mean}, {1, 1, 41}, ones, Identity, Rounding::Fused),
              ElementsAre(std::nextafter(1.0F, 0.0F)));
}

TEST(Executor, RoundsASingleProductAsAskedAmongAnyOtherFilters) {
  constexpr float kNearOne = 1 + 0x1p-12F;
  for (const MapShape shape : {MapShape{1, 1, 1}, {3, 1, 9}, {64, 1, 1}, {64, 8, 8}}) {
    for (const int64_t filters : {1, 3, 40}) {
      Floats kernel = noise(filters * shape.channels);
      std::fill_n(kernel.begin(), shape.channels, 0);
      kernel[shape.channels / 2] = kNearOne;
      const layer::Convolution op{{}, 1, matrixOf(filters, kernel), Floats(filters, -1)};
      const Floats data(shape.size(), kNearOne);
      EXPECT_EQ(run(op, shape, data)[0], 0x1p-11F);
      EXPECT_EQ(run(op, shape, data, Identity, Rounding::Fused)[0], 0x1p-11F + 0x1p-24F);
    }
  }
}

TEST(Executor, LetsAWeightOfZeroTurnInfinityIntoNaN) {
  EXPECT_THAT(run(layer::Dense{matrixOf(1, {1, 0})}, {1, 1, 2}, {1, INFINITY}),
              ElementsAre(testing::IsNan()));
}

Floats convolveByDefinition(const layer::Convolution& op, const MapShape& in, const Floats& data) {
  const Floats kernel = op.kernel.values();
  const Extent out = placesOf(op.window, in);
  const Extent pad = borderOf(op.window, in).begin;
  const Extent size = op.window.size;
  Floats result;
  for (int64_t filter = 0; filter < op.kernel.rows(); ++filter) {
    const int64_t firstChannel =
        filter / (op.kernel.rows() / op.groups) * (in.channels / op.groups);
    for (int64_t place = 0; place < out.area(); ++place) {
      double sum = op.bias[filter];
      for (int64_t tap = 0; tap < op.kernel.columns(); ++tap) {
        const int64_t y = place / out.width * op.window.stride.height +
                          tap / size.width % size.height - pad.height;
        const int64_t x = place % out.width * op.window.stride.width + tap % size.width - pad.width;
        if (y >= 0 && y < in.height && x >= 0 && x < in.width) {
          sum += kernel[filter * op.kernel.columns() + tap] *
                 data[((firstChannel + tap / size.area()) * in.height + y) * in.width + x];
        }
      }
      result.push_back(static_cast<float>(sum));
    }
  }
  return result;
}

/// Bits, so that NaN equals NaN.
std::vector<uint32_t> bitsOf(std::span<const float> values) {
  std::vector<uint32_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), [](float value) {
    return std::isnan(value) ? UINT32_MAX : std::bit_cast<uint32_t>(value);
  });
  return bits;
}

/// Some rows keep only every fortieth weight.
Matrix partlySparse(int64_t rows, int64_t columns) {
  Floats weights = noise(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t row = i / columns;
    weights[i] *= i % (row < rows / 2 || row % 5 == 0 ? 40 : 1) == 0 ? 1.0F : 0.0F;
  }
  return matrixOf(rows, weights);
}

TEST(Executor, GivesASampleTheSameBitsWhateverItsNeighboursAndTheThreads) {
  Net net = everyLayer();
  const layer::Convolution wide{{{3, 3}, {1, 1}, Extent{1, 1}}, 1, partlySparse(40, 27), noise(40)};
  const auto conv = net.add("wide", wide, {net.id("image")}, Sigmoid);
  net.add("long", layer::Output{layer::Dense{partlySparse(50, int64_t{40} * 48)}}, {conv});
  constexpr size_t kCount = 203;
  constexpr size_t kSize = 144;
  SampleBlock all{kCount, {noise(kCount * kSize)}};
  all.data[0][5 * kSize] = INFINITY;
  all.data[0][70 * kSize + 9] = NAN;
  for (const Rounding rounding : {Rounding::Separate, Rounding::Fused}) {
    const Executor executor(net, {.rounding = rounding});
    Sample alone(net.outputs.size());
    for (auto next = all.data[0].begin(); next != all.data[0].end(); next += kSize) {
      SampleBlock one;
      executor.run({1, {Floats(next, next + kSize)}}, one);
      for (size_t i = 0; i < alone.size(); ++i) {
        alone[i].insert(alone[i].end(), one.data[i].begin(), one.data[i].end());
      }
    }
    for (const size_t workers : {1, 2, 5}) {
      SampleBlock together;
      executor.run(all, together, workers);
      for (size_t i = 0; i < alone.size(); ++i) {
        EXPECT_TRUE(bitsOf(together.data[i]) == bitsOf(alone[i])) << workers << ' ' << i;
      }
    }
  }
}

TEST(Executor, ReadsTheWeightsOnce) {
  std::atomic<int> reads = 0;
  const Matrix kernel(1, 2, [&](int64_t, std::span<float> row) {
    ++reads;
    row[1] = 3;
  });
  Net net;
  net.add("y", layer::Output{layer::Dense{kernel}}, {net.input("x", {2})});
  const Executor executor(net);
  for (const float x : {1.0F, 2.0F}) {
    EXPECT_THAT(executor.run(std::vector<Sample>{{{7, x}}})[0][0], ElementsAre(3 * x));
  }
  EXPECT_EQ(reads, 1);
}

TEST(Executor, ReusesThePlaceOfAResultThatIsReadNoMore) {
  Net net;
  LayerId last = net.input("x", {64});
  for (int i = 0; i < 100; ++i) {
    const LayerId branch = net.add("fc", layer::Dense{Matrix::identity(64)}, {last});
    last = net.add("sum", layer::Residual{}, {last, branch});
  }
  net.add("y", layer::Output{}, {last});
  EXPECT_EQ(ExecutionPlan(net, Rounding::Separate, false).arenaCells, 2 * 64);
  EXPECT_THAT(execute(net, std::vector<Sample>{{Floats(64, 1)}})[0][0], testing::Each(0x1p100F));
}

/// Padding takes no part.
Floats poolByDefinition(const layer::Pool& op, const Window& window, const MapShape& in,
                        const Floats& data) {
  const Extent out = placesOf(window, in);
  const Extent pad = borderOf(window, in).begin;
  Floats result;
  for (int64_t cell = 0; cell < in.channels * out.area(); ++cell) {
    Floats under;
    for (int64_t tap = 0; tap < window.size.area(); ++tap) {
      const int64_t y = cell / out.width % out.height * window.stride.height +
                        tap / window.size.width - pad.height;
      const int64_t x =
          cell % out.width * window.stride.width + tap % window.size.width - pad.width;
      if (y >= 0 && y < in.height && x >= 0 && x < in.width) {
        under.push_back(data[(cell / out.area() * in.height + y) * in.width + x]);
      }
    }
    result.push_back(op.kind == Kind::Max ? std::ranges::max(under)
                                          : std::reduce(under.begin(), under.end()) /
                                                static_cast<float>(under.size()));
  }
  return result;
}

TEST(Executor, SlidesRandomWindowsAsTheDefinitionsSay) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto among = [&](std::initializer_list<int64_t> choices) {
    return choices.begin()[random() % choices.size()];
  };
  for (int trial = 0; trial < 400; ++trial) {
    const int64_t groups = among({1, 1, 2});
    const MapShape in{groups * among({1, 3}), among({1, 1, 2, 6}), among({1, 2, 6, 12, 40})};
    Window window{{among({1, 1, 2, 3, in.height}), among({1, 1, 2, 3, 11, in.width})}};
    window.stride = {among({1, 1, 2, window.size.height}), among({1, 1, 3, window.size.width})};
    window.padding = Extent{among({0, window.size.height / 2}), among({0, window.size.width / 2})};
    if (trial % 5 == 0 || std::min(placesOf(window, in).height, placesOf(window, in).width) < 1) {
      window.padding.reset();
    }
    const int64_t filters = groups * among({1, 2, 7});
    const int64_t depth = in.channels / groups * window.size.area();
    const layer::Convolution convolution{window, groups, partlySparse(filters, depth),
                                         noise(filters)};
    const layer::Pool pool{trial % 2 == 0 ? Kind::Max : Kind::Mean, window};
    Net net;
    const LayerId x = net.input("x", in);
    net.add("a", layer::Segmentation{}, {net.add("convolution", convolution, {x})});
    net.add("b", layer::Segmentation{}, {net.add("pool", pool, {x})});
    std::vector<Sample> samples(among({1, 1, 3, 9}), {noise(in.size(), 2)});
    Floats& data = samples.back()[0] = noise(in.size(), trial);
    if (trial % 3 == 0) {
      data[random() % data.size()] = INFINITY;
    }
    const Sample results = execute(net, samples).back();
    const auto near = [](const Floats& wanted) {
      return Pointwise(testing::NanSensitiveFloatNear(1e-4), wanted);
    };
    ASSERT_THAT(results[0], near(convolveByDefinition(convolution, in, data))) << trial;
    ASSERT_THAT(results[1], near(poolByDefinition(pool, window, in, data))) << trial;
  }
}

TEST(Executor, ConvolvesByEveryRouteAsTheDefinitionSays) {
  const struct {
    const char* route;
    MapShape in;
    int64_t filters;
    int64_t groups;
    Window window;
  } cases[] = {
      {"patches", {6, 9, 11}, 10, 2, {{3, 4}, {2, 1}, Extent{1, 2}}},
      {"patches, uneven border", {3, 8, 10}, 8, 1, {{3, 3}, {2, 2}, std::nullopt}},
      {"patches in pieces", {40, 23, 25}, 4, 1, {{5, 5}, {1, 1}, Extent{2, 2}}},
      {"pointwise", {7, 9, 11}, 5, 1, {}},
      {"strided pointwise", {16, 9, 11}, 8, 1, {{1, 1}, {2, 2}}},
      {"depthwise", {3, 9, 14}, 6, 3, {{3, 3}, {1, 2}, Extent{1, 1}}},
      {"window wider than the map", {2, 2, 2}, 2, 2, {{7, 7}, {1, 1}, Extent{3, 3}}},
      {"tall and strided", {1, 12, 7}, 2, 1, {{4, 1}, {4, 1}}},
      {"one column", {2, 40, 1}, 2, 2, {{3, 1}, {2, 1}, Extent{1, 0}}},
      {"whole rows", {1, 30, 13}, 9, 1, {{1, 13}, {1, 1}}},
      {"tiny groups", {600, 1, 1}, 900, 300, {}},
      {"a group across kernel blocks", {1000, 1, 1}, 600, 2, {}},
  };
  for (const auto& [route, in, filters, groups, window] : cases) {
    const int64_t weights = filters * in.channels / groups * window.size.area();
    const layer::Convolution op{window, groups, matrixOf(filters, noise(weights)),
                                noise(filters, 2)};
    const Floats data = noise(in.size(), 3);
    layer::Convolution sparse = op;
    Floats few = noise(weights);
    for (int64_t i = 0; i < weights; ++i) {
      few[i] = i % 71 == 0 ? few[i] : 0;
    }
    sparse.kernel = matrixOf(filters, few);
    for (const layer::Convolution& each : {op, sparse}) {
      for (const Rounding rounding : {Rounding::Separate, Rounding::Fused}) {
        EXPECT_THAT(run(each, in, data, Identity, rounding),
                    Pointwise(FloatNear(1e-4), convolveByDefinition(each, in, data)))
            << route;
      }
    }
  }
}

TEST(TensorView, ReordersBothWays) {
  const TensorView view{"t", {1, 2, 2, 3}, {3, 2, 2}, {1, 2, 0}};
  const Floats planes{0, 1, 2, 3, 10, 11, 12, 13, 20, 21, 22, 23};
  const Floats pixels{0, 10, 20, 1, 11, 21, 2, 12, 22, 3, 13, 23};
  EXPECT_EQ(toTensorOrder(view, planes), pixels);
  EXPECT_EQ(toLayerOrder(view, pixels), planes);
  EXPECT_EQ(toTensorOrder({"t", {3, 4}}, planes), planes);
  EXPECT_THROW(toLayerOrder(view, Floats{1}), Error);
}

}  // namespace
}  // namespace lamina::executor_test
