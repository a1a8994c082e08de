#include <algorithm>
#include <cmath>

#include "layers/kernels/kernels.hpp"

namespace lamina::kernels {
namespace {

/// ((x - mean) * factor + shift) / divisor, by channel.
struct ChannelStep {
  float mean = 0;
  float factor = 1;
  float shift = 0;
  float divisor = 1;
};

void applyStep(ChannelStep step, Rounding rounding, const float* from, int64_t size, float* to) {
  if (rounding == Rounding::Fused) {
    std::transform(from, from + size, to,
                   [=](float x) { return std::fma(x - step.mean, step.factor, step.shift); });
  } else {
    std::transform(from, from + size, to,
                   [=](float x) { return (x - step.mean) * step.factor + step.shift; });
  }
  if (step.divisor != 1) {
    std::transform(to, to + size, to, [=](float x) { return x / step.divisor; });
  }
}

Kernel byChannel(std::vector<ChannelStep> steps, const Setting& setting) {
  return {[steps = std::move(steps), setting](const Work& work) {
            const int64_t plane = setting.area * work.lanes;
            for (int64_t at = 0; const ChannelStep& step : steps) {
              applyStep(step, setting.rounding, work.sources[0] + at, plane, work.result + at);
              at += plane;
            }
          },
          true, setting.activation};
}

/// Down each column, to a mean of 0 and a variance of 1. In float64, so that neither a large mean
/// nor the square of a large value loses the spread.
void standardise(const float* from, int64_t rows, int64_t columns, float epsilon, float* to) {
  std::vector<double> means(columns);
  std::vector<double> factors(columns);
  const auto forEachCell = [&](auto visit) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        visit(row * columns + column, column);
      }
    }
  };
  const auto count = static_cast<double>(rows);
  forEachCell([&](int64_t at, int64_t column) { means[column] += from[at]; });
  std::ranges::transform(means, means.begin(), [&](double sum) { return sum / count; });
  forEachCell([&](int64_t at, int64_t column) {
    factors[column] += (from[at] - means[column]) * (from[at] - means[column]);
  });
  std::ranges::transform(factors, factors.begin(),
                         [&](double squares) { return 1 / std::sqrt(squares / count + epsilon); });
  forEachCell([&](int64_t at, int64_t column) {
    to[at] = static_cast<float>((from[at] - means[column]) * factors[column]);
  });
}

}  // namespace

Kernel input(const layer::Input& op, const Setting& setting) {
  if (op.scale == 1 && op.offsets.empty() && op.normStds.empty()) {
    return concat(setting);
  }
  std::vector<ChannelStep> steps(setting.channels());
  for (size_t channel = 0; channel < steps.size(); ++channel) {
    steps[channel] = {.factor = op.scale,
                      .shift = op.offsets.empty() ? -0.0F : -op.offsets.at(channel),
                      .divisor = op.normStds.empty() ? 1 : op.normStds.at(channel)};
  }
  return byChannel(std::move(steps), setting);
}

Kernel batchNorm(const layer::BatchNorm& op, const Setting& setting) {
  std::vector<ChannelStep> steps(op.gamma.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i] = {op.mean[i], op.gamma[i] / std::sqrt(op.variance[i]), op.beta[i]};
  }
  return byChannel(std::move(steps), setting);
}

Kernel layerNorm(const layer::LayerNorm& op, const Setting& setting) {
  return {[op, setting](const Work& work) {
            const int64_t size = std::ssize(op.scale);
            const int64_t plane = setting.area * work.lanes;
            standardise(work.sources[0], size, plane, op.epsilon, work.result);
            for (int64_t i = 0; i < size; ++i) {
              float* row = work.result + i * plane;
              applyStep({0, op.scale[i], op.bias[i]}, setting.rounding, row, plane, row);
            }
          },
          true, setting.activation};
}

Kernel residual(const Setting& setting) {
  return {[setting](const Work& work) {
            const size_t count = work.sources.size();
            for (size_t i = 1; i < count; ++i) {
              loops().add(i == 1 ? work.sources[0] : work.result, work.sources[i],
                          setting.sources[0] * work.lanes, i + 1 == count && setting.rectifies(),
                          work.result);
            }
          },
          true, setting.besidesRelu()};
}

Kernel scale(const Setting& setting) {
  return {[area = setting.area, channels = setting.channels()](const Work& work) {
            const int64_t lanes = work.lanes;
            const float* from = work.sources[0];
            const float* gates = work.sources[1];
            if (area == 1) {
              std::transform(from, from + channels * lanes, gates, work.result, std::multiplies());
              return;
            }
            // The gates of a channel are repeated until they fill vectors.
            constexpr int64_t kLongStretch = 128;
            const int64_t cells = std::clamp<int64_t>(kLongStretch / lanes, 1, area);
            float* repeated = work.scratch.inner.hold(cells * lanes);
            float* to = work.result;
            for (int64_t channel = 0; channel < channels; ++channel, gates += lanes) {
              for (int64_t lane = 0; lane < lanes; ++lane) {
                for (int64_t cell = 0; cell < cells; ++cell) {
                  repeated[cell * lanes + lane] = gates[lane];
                }
              }
              for (int64_t left = area; left > 0; left -= cells) {
                const int64_t size = std::min(left, cells) * lanes;
                to = std::transform(from, from + size, repeated, to, std::multiplies());
                from += size;
              }
            }
          },
          true, setting.activation};
}

void concatenate(const Work& work, std::span<const int64_t> cells, float* to) {
  for (size_t i = 0; i < cells.size(); ++i) {
    if (work.sources[i] != to) {
      std::copy_n(work.sources[i], cells[i] * work.lanes, to);
    }
    to += cells[i] * work.lanes;
  }
}

Kernel concat(const Setting& setting) {
  return {[cells = setting.sources](const Work& work) { concatenate(work, cells, work.result); },
          true, setting.activation};
}

}  // namespace lamina::kernels
