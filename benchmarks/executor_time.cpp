// Prints the executor's seconds for each sample, on the second of two passes over noise.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "layers/executor.hpp"
#include "layers/files.hpp"
#include "layers/lengths.hpp"

namespace {

lamina::SampleBlock noiseFor(const lamina::LayerModel& model, size_t count) {
  const int64_t tokens = lamina::tokensOf(model);
  std::mt19937 random(count);
  std::normal_distribution<float> normal;
  lamina::SampleBlock samples{count};
  for (const lamina::Binding& input : model.inputs) {
    std::vector<float>& data = samples.data.emplace_back();
    for (size_t sample = 0; sample < count; ++sample) {
      if (input.length) {
        std::ranges::copy(lamina::valuesForLength(input, tokens, tokens), std::back_inserter(data));
      } else {
        std::generate_n(std::back_inserter(data), model.layers[input.layer].shape.size(),
                        [&] { return normal(random); });
      }
    }
  }
  return samples;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("usage: executor_time NAME.layers.json SAMPLES\n", stderr);
    return 2;
  }
  const lamina::LayerModel model = lamina::readModel(argv[1]);
  const int count = std::stoi(argv[2]);
  const lamina::SampleBlock samples = noiseFor(model, count);
  const lamina::Executor executor(model);
  lamina::SampleBlock results;
  executor.run(samples, results);
  const auto start = std::chrono::steady_clock::now();
  executor.run(samples, results);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  fmt::print("{}\n", elapsed.count() / count);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "executor_time: %s\n", error.what());
  return 2;
}
