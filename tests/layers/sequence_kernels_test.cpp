#include <gmock/gmock.h>

#include <cmath>

#include "layers/executor.hpp"
#include "tests/base/scratch_folder.hpp"
#include "tests/layers/models.hpp"

namespace lamina::sequence_kernels_test {
namespace {

using enum Activation;
using Cell = layer::Recurrent::Cell;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;
using Reals = std::vector<double>;

/// The definitions, in float64 and one token at a time.
namespace plainly {

double activated(Activation activation, double x) {
  switch (activation) {
    case Tanh:
      return std::tanh(x);
    case Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Relu:
      return std::max(x, 0.0);
    default:
      return x;
  }
}

Reals product(const std::vector<float>& kernel, const Reals& x,
              const std::vector<float>& bias = {}) {
  Reals y(kernel.size() / x.size());
  std::ranges::copy(bias, y.begin());
  for (size_t i = 0; i < kernel.size(); ++i) {
    y[i / x.size()] += kernel[i] * x[i % x.size()];
  }
  return y;
}

Reals tokenOf(const LayerData& data, int64_t token, int64_t size) {
  return {data.begin() + token * size, data.begin() + (token + 1) * size};
}

Reals recur(const layer::Recurrent& op, Activation activation, const LayerData& x, int64_t length) {
  const int64_t n = op.units();
  const std::vector<float> kernel = op.kernel.values();
  const std::vector<float> recurrent = op.recurrentKernel.values();
  Reals all(x.size() / op.kernel.columns() * n);
  Reals state(n);
  Reals cell(n);
  for (int64_t step = 0; step < length; ++step) {
    const int64_t token = op.reversed ? length - 1 - step : step;
    const Reals given = product(kernel, tokenOf(x, token, op.kernel.columns()), op.bias);
    const Reals fed = product(recurrent, state);
    const auto gate = [&](Activation function, int64_t index, int64_t unit) {
      return activated(function, given[index * n + unit] + fed[index * n + unit]);
    };
    Reals reset = state;
    for (int64_t i = 0; op.cell == Cell::Gru && i < n; ++i) {
      reset[i] *= gate(Sigmoid, 1, i);
    }
    const Reals fedAfterReset = op.cell == Cell::Gru ? product(recurrent, reset) : Reals{};
    for (int64_t i = 0; i < n; ++i) {
      if (op.cell == Cell::Plain) {
        state[i] = gate(activation, 0, i);
      } else if (op.cell == Cell::Gru) {
        const double update = gate(Sigmoid, 0, i);
        state[i] = update * state[i] +
                   (1 - update) * std::tanh(given[2 * n + i] + fedAfterReset[2 * n + i]);
      } else {
        cell[i] = gate(Sigmoid, 1, i) * cell[i] + gate(Sigmoid, 0, i) * gate(Tanh, 2, i);
        state[i] = gate(Sigmoid, 3, i) * std::tanh(cell[i]);
      }
      all[token * n + i] = state[i];
    }
  }
  return op.encoding ? state : all;
}

Reals attend(const layer::Attention& op, const LayerData& x, int64_t length) {
  const int64_t n = op.kernel.columns();
  const int64_t depth = n / op.heads;
  const std::vector<float> kernel = op.kernel.values();
  std::vector<Reals> projected;
  projected.reserve(x.size() / n);
  for (int64_t token = 0; token < std::ssize(x) / n; ++token) {
    projected.push_back(product(kernel, tokenOf(x, token, n), op.bias));
  }
  Reals all;
  for (const Reals& query : projected) {
    Reals mixed(n);
    for (int64_t i = 0; i < n; ++i) {
      double total = 0;
      for (const Reals& other : std::span(projected).first(length)) {
        double score = 0;
        for (int64_t j = i - i % depth; j < i - i % depth + depth; ++j) {
          score += query[j] * other[n + j] / std::sqrt(depth);
        }
        total += std::exp(score);
        mixed[i] += std::exp(score) * other[2 * n + i];
      }
      mixed[i] /= total;
    }
    const Reals result = product(kernel, mixed, op.bias);
    all.insert(all.end(), result.begin() + 3 * n, result.end());
  }
  return all;
}

}  // namespace plainly

/// A sequence and a count, and one layer, whose result is the output.
Net around(const Operation& op, Activation activation, int64_t tokens, int64_t size) {
  Net net;
  const LayerId id = net.add("op", op, {net.sequence("x", tokens, size)}, activation);
  net.addLength(Binding::Length::Count);
  net.outputs.push_back({.layer = id});
  return net;
}

/// Their lengths run from 1 to full, over and over.
std::vector<Sample> samplesFor(const Net& net, unsigned count) {
  const auto [one, tokens, size] = net.layers[0].shape;
  std::vector<Sample> samples;
  samples.reserve(count);
  for (unsigned i = 0; i < count; ++i) {
    samples.push_back({noise(tokens * size, i), {static_cast<float>(1 + i % tokens)}});
  }
  return samples;
}

template <class Definition>
void expectAsDefined(const Net& net, unsigned count, Definition definition) {
  const std::vector<Sample> samples = samplesFor(net, count);
  const std::vector<Sample> results = execute(net, samples);
  for (size_t i = 0; i < samples.size(); ++i) {
    ASSERT_THAT(
        Reals(results[i][0].begin(), results[i][0].end()),
        Pointwise(DoubleNear(3e-6), definition(samples[i][0], std::lround(samples[i][1][0]))))
        << "sample " << i;
  }
}

TEST(Recurrent, ComputesEachCellAsDefinedUpToEachRowsLength) {
  const std::pair<Cell, Activation> cells[] = {{Cell::Lstm, Tanh},     {Cell::Gru, Tanh},
                                               {Cell::Plain, Tanh},    {Cell::Plain, Relu},
                                               {Cell::Plain, Sigmoid}, {Cell::Plain, Identity}};
  for (const auto& [cell, activation] : cells) {
    // Units that fill no vector, and just more than one panel.
    for (const int64_t units : {1, 5, 17}) {
      for (const int form : {0, 1, 2, 3}) {
        SCOPED_TRACE(testing::Message()
                     << nameOf(cell) << nameOf(activation) << units << "/" << form);
        const auto op =
            recurrentOf({.cell = cell, .encoding = form % 2 == 1, .reversed = form > 1}, 3, units);
        expectAsDefined(around(op, activation, 4, 3), 11, [&](const LayerData& x, int64_t length) {
          return plainly::recur(op, activation, x, length);  // NOLINT(modernize-type-traits)
        });
      }
    }
  }
}

TEST(Recurrent, TakesWideTokensAndLongSequencesInParts) {
  const auto wide = recurrentOf({.cell = Cell::Gru}, 300, 260);
  expectAsDefined(around(wide, Tanh, 2, 300), 2, [&](const LayerData& x, int64_t length) {
    return plainly::recur(wide, Tanh, x, length);
  });
  const auto narrow = recurrentOf({.cell = Cell::Lstm, .reversed = true}, 1, 2);
  expectAsDefined(around(narrow, Tanh, 100, 1), 100, [&](const LayerData& x, int64_t length) {
    return plainly::recur(narrow, Tanh, x, length);
  });
}

TEST(Recurrent, KeepsItsActivationsAccurateFromTinyToHuge) {
  LayerData x{0, INFINITY, -INFINITY};
  for (int step = -400; step < 400; ++step) {
    const float size = std::pow(step < 0 ? 1.2F : 1.02F, static_cast<float>(step));
    x.insert(x.end(), {size, -size});
  }
  const layer::Recurrent op{
      .kernel = Matrix::identity(1), .recurrentKernel = matrixOf(1, {0}), .bias = {0}};
  const auto tokens = static_cast<float>(x.size());
  for (const Activation activation : {Tanh, Sigmoid}) {
    const LayerData y =
        execute(around(op, activation, std::ssize(x), 1), std::vector<Sample>{{x, {tokens}}})[0][0];
    for (size_t i = 0; i < x.size(); ++i) {
      const double wanted = plainly::activated(activation, x[i]);
      ASSERT_NEAR(y[i], wanted, 3e-7 * std::abs(wanted) + (x[i] < -80 ? 1e-34 : 0)) << x[i];
    }
  }
  for (const Activation activation : {Tanh, Sigmoid, Relu}) {
    EXPECT_TRUE(std::isnan(
        execute(around(op, activation, 1, 1), std::vector<Sample>{{{NAN}, {1}}})[0][0][0]));
  }
}

TEST(Attention, HidesTheKeysBeyondTheLength) {
  for (const auto& [size, heads] : {std::pair<int64_t, int64_t>{1, 1}, {6, 3}, {24, 2}}) {
    const layer::Attention op{heads, weightsOf(4 * size, size), noise(4 * size)};
    expectAsDefined(around(op, Identity, 7, size), 7, [&](const LayerData& x, int64_t length) {
      return plainly::attend(op, x, length);
    });
  }
}

TEST(LayerNorm, NormalisesEachTokenEvenFarFromZero) {
  const Net net = around(layer::LayerNorm{3, {2, 4}, {10, 20}}, Identity, 3, 2);
  EXPECT_THAT(execute(net, std::vector<Sample>{{{1, 3, 1e6F + 2, 1e6F, -1e30F, 1e30F}, {3}}})[0][0],
              ElementsAre(9, 22, 11, 18, 8, 24));
}

TEST(Sequences, AreReadSideBySideInTheListedOrder) {
  Net net;
  const auto a = net.sequence("a", 2, 1);
  const auto b = net.sequence("b", 2, 2);
  const Matrix digits = matrixOf(1, {100, 10, 1});
  const auto each = net.add("each", layer::Dense{digits, {0.5}, true}, {b, a});
  const auto total = net.add(
      "total",
      layer::Recurrent{
          .encoding = true, .kernel = digits, .recurrentKernel = Matrix::identity(1), .bias = {0}},
      {a, b});
  const auto first = net.add("first",
                             layer::Recurrent{.encoding = true,
                                              .reversed = true,
                                              .kernel = Matrix::identity(2),
                                              .recurrentKernel = matrixOf(2, {0, 0, 0, 0}),
                                              .bias = {0, 0}},
                             {b});
  net.add("y", layer::Output{layer::Dense{digits}}, {first, total});
  net.outputs.push_back({.layer = each});
  EXPECT_THAT(execute(net, std::vector<Sample>{{{1, 2}, {3, 4, 5, 6}}})[0],
              ElementsAre(ElementsAre(340 + 134 + 256), ElementsAre(341.5, 562.5)));
}

TEST(Sequences, GiveEachRowTheSameBitsWhateverItsNeighboursAndPadding) {
  constexpr int64_t tokens = 40;
  Net net;
  LayerId last = net.sequence("x", tokens, 24);
  net.addLength(Binding::Length::Count);
  last = net.add("heads", layer::Attention{2, weightsOf(96, 24), noise(96)}, {last});
  last = net.add("lstm", recurrentOf({.cell = Cell::Lstm, .reversed = true}, 24, 24), {last}, Tanh);
  last = net.add("gru", recurrentOf({.cell = Cell::Gru, .encoding = true}, 24, 40), {last}, Tanh);
  net.outputs.push_back({.layer = last});
  // Enough to be shared among threads.
  const std::vector<Sample> samples = samplesFor(net, 131);
  const std::vector<Sample> together = execute(net, samples);
  for (size_t i = 0; i < samples.size(); i += 7) {
    Sample alone = samples[i];
    std::fill(alone[0].begin() + std::lround(alone[1][0]) * 24, alone[0].end(), NAN);
    ASSERT_EQ(execute(net, {&alone, 1})[0], together[i]) << i;
  }
  EXPECT_THAT(execute(net, {}), ElementsAre());
}

TEST(Sequences, AreNotRunWithAMaskThatHasAGap) {
  const std::vector<Sample> samples{{noise(15), noise(5), {1, 0, 1, 0, 0}}};
  EXPECT_THAT(errorOf([&] { execute(everySequenceLayer(), samples); }),
              HasSubstr("pad at the end"));
}

}  // namespace
}  // namespace lamina::sequence_kernels_test
