#include "layers/executor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/integers.hpp"
#include "lamina/error.hpp"
#include "layers/execution_plan.hpp"
#include "layers/lengths.hpp"
#include "weights/transpose.hpp"

namespace lamina {
namespace {

/// The samples of a pack. More share each reading of the weights and fill the vectors; fewer keep
/// the arena in a cache, or at least in memory.
int64_t mostLanesFor(int64_t arenaCells) {
  constexpr int64_t kCellsInCache = 1 << 17;
  constexpr int64_t kCellsOfThread = 1 << 22;
  constexpr int64_t kMostLanes = 64;
  constexpr int64_t kEnoughLanes = 32;
  int64_t lanes = kMostLanes;
  while (lanes > 1 &&
         lanes * arenaCells > (lanes > kEnoughLanes ? kCellsInCache : kCellsOfThread)) {
    lanes /= 2;
  }
  return lanes;
}

/// The memory of one thread.
struct Workspace {
  kernels::Buffer arena;
  kernels::Scratch scratch;
  /// One result as its samples' LayerData.
  std::vector<float> apart;
  std::vector<const float*> sources;
};

/// One call of `Executor::run`.
struct Run {
  const LayerModel& model;
  const ExecutionPlan& plan;
  const ExecuteOptions& options;
  const LayerObserver& observer;
  const SampleBlock& inputs;
  SampleBlock& outputs;
  /// For each input layer, its data in `inputs`.
  std::vector<const float*> fed;
  std::vector<int64_t> lengths;
  std::mutex observing;
};

/// Takes some neighbouring samples through all the layers.
class Pack {
 public:
  Pack(Run& run, int64_t first, int64_t lanes, Workspace& space)
      : run_(run),
        first_(first),
        lanes_(lanes),
        space_(space),
        arena_(space.arena.hold(run.plan.arenaCells * lanes)) {}

  void compute() {
    for (LayerId id = 0; id < std::ssize(run_.model.layers); ++id) {
      compute(id);
      if (run_.observer || run_.options.disturb) {
        show(id);
      }
    }
    for (size_t i = 0; const Binding& output : run_.model.outputs) {
      separate(output.layer, &run_.outputs.data[i++][first_ * cellsOf(output.layer)]);
    }
  }

 private:
  int64_t cellsOf(LayerId id) const {
    return dataShapeOf(run_.model, run_.model.layers[id]).size();
  }
  float* resultOf(LayerId id) const { return arena_ + run_.plan.steps[id].start * lanes_; }

  void compute(LayerId id) {
    const Layer& layer = run_.model.layers[id];
    const kernels::Kernel& kernel = run_.plan.steps[id].kernel;
    space_.sources.clear();
    for (const LayerId source : layer.sources) {
      space_.sources.push_back(resultOf(source));
    }
    if (layer.sources.empty()) {
      interleave(run_.fed[id] + first_ * cellsOf(id), id);
      space_.sources.push_back(resultOf(id));
    }
    kernel.run({lanes_, space_.sources, resultOf(id),
                std::span(run_.lengths).subspan(first_, lanes_), space_.scratch});
    kernels::activate(kernel.activation, layer.shape.channels,
                      {resultOf(id), static_cast<size_t>(cellsOf(id) * lanes_)});
  }

  void show(LayerId id) {
    const int64_t cells = cellsOf(id);
    space_.apart.resize(std::max<size_t>(space_.apart.size(), cells * lanes_));
    const auto dataOf = [&](int64_t lane) {
      return std::span(space_.apart).subspan(lane * cells, cells);
    };
    separate(id, space_.apart.data());
    if (run_.options.disturb) {
      for (int64_t lane = 0; lane < lanes_; ++lane) {
        run_.options.disturb(id, dataOf(lane));
      }
      interleave(space_.apart.data(), id);
    }
    const std::scoped_lock lock(run_.observing);
    for (int64_t lane = 0; run_.observer && lane < lanes_; ++lane) {
      run_.observer(id, first_ + lane, dataOf(lane));
    }
  }

  /// From the samples' LayerData to a result, and back.
  void interleave(const float* from, LayerId id) const {
    const int64_t tokens = run_.plan.steps[id].tokens;
    const int64_t size = cellsOf(id) / tokens;
    for (int64_t token = 0; token < tokens; ++token) {
      transpose(from + token * size, tokens * size, resultOf(id) + token * lanes_, tokens * lanes_,
                size, lanes_);
    }
  }

  void separate(LayerId id, float* to) const {
    const int64_t tokens = run_.plan.steps[id].tokens;
    const int64_t size = cellsOf(id) / tokens;
    for (int64_t token = 0; token < tokens; ++token) {
      transpose(resultOf(id) + token * lanes_, tokens * lanes_, to + token * size, tokens * size,
                lanes_, size);
    }
  }

  Run& run_;
  int64_t first_;
  int64_t lanes_;
  Workspace& space_;
  float* arena_;
};

void requireInputs(const LayerModel& model, size_t count) {
  if (count != model.inputs.size()) {
    throw Error(
        fmt::format("the model has {} inputs, but a sample has {}", model.inputs.size(), count));
  }
}

size_t sizeOf(const LayerModel& model, const Binding& input) {
  return input.length ? valuesForLength(input, 1, tokensOf(model)).size()
                      : model.layers[input.layer].shape.size();
}

void requireValues(const Binding& input, size_t wanted, size_t given) {
  if (given != wanted) {
    throw Error(
        fmt::format("input '{}' takes {} values, but has {}", input.view.tensor, wanted, given));
  }
}

void feed(Run& run) {
  const size_t count = run.inputs.count;
  const int64_t tokens = tokensOf(run.model);
  requireInputs(run.model, run.inputs.data.size());
  run.fed.resize(run.model.layers.size());
  run.lengths.assign(count, tokens);
  for (size_t i = 0; const Binding& input : run.model.inputs) {
    const std::span<const float> data = run.inputs.data[i++];
    const size_t size = sizeOf(run.model, input);
    requireValues(input, count * size, data.size());
    for (size_t sample = 0; input.length && sample < count; ++sample) {
      run.lengths[sample] = lengthOf(input, data.subspan(sample * size, size), tokens);
    }
    if (!input.length) {
      run.fed[input.layer] = data.data();
    }
  }
}

}  // namespace

struct Executor::State {
  const LayerModel& model;
  ExecuteOptions options;
  ExecutionPlan plan{model, options.rounding, options.keepLogits};
  std::mutex lending;
  /// Those that no thread is using.
  std::vector<Workspace> spaces;

  Workspace borrow() {
    const std::scoped_lock lock(lending);
    if (spaces.empty()) {
      return {};
    }
    Workspace space = std::move(spaces.back());
    spaces.pop_back();
    return space;
  }

  void giveBack(Workspace space) {
    const std::scoped_lock lock(lending);
    spaces.push_back(std::move(space));
  }
};

Executor::Executor(const LayerModel& model, ExecuteOptions options)
    : state_(new State{model, std::move(options)}) {}

Executor::~Executor() = default;

void Executor::run(const SampleBlock& inputs, SampleBlock& outputs, size_t workers,
                   const LayerObserver& observer) const {
  const LayerModel& model = state_->model;
  const ExecutionPlan& plan = state_->plan;
  const ExecuteOptions& options = state_->options;
  Run run{model, plan, options, observer ? observer : options.observer, inputs, outputs};
  feed(run);
  outputs.count = inputs.count;
  outputs.data.resize(model.outputs.size());
  for (size_t i = 0; const Binding& output : model.outputs) {
    outputs.data[i++].resize(inputs.count * dataShapeOf(model, model.layers[output.layer]).size());
  }
  if (inputs.count == 0) {
    return;
  }
  const auto count = static_cast<int64_t>(inputs.count);
  workers = workersFor(count * plan.work, workers);
  const int64_t lanes =
      std::min(mostLanesFor(plan.arenaCells), ceilDivide(count, static_cast<int64_t>(workers)));
  inParallel(ceilDivide(count, lanes), workers, [&](size_t pack, size_t /*worker*/) {
    const int64_t first = static_cast<int64_t>(pack) * lanes;
    Workspace space = state_->borrow();
    Pack(run, first, std::min(lanes, count - first), space).compute();
    state_->giveBack(std::move(space));
  });
}

std::vector<Sample> Executor::run(std::span<const Sample> samples,
                                  const LayerObserver& observer) const {
  const LayerModel& model = state_->model;
  SampleBlock inputs{samples.size(), Sample(model.inputs.size())};
  for (const Sample& sample : samples) {
    requireInputs(model, sample.size());
  }
  for (size_t i = 0; i < inputs.data.size(); ++i) {
    const size_t size = sizeOf(model, model.inputs[i]);
    inputs.data[i].reserve(samples.size() * size);
    for (const Sample& sample : samples) {
      requireValues(model.inputs[i], size, sample[i].size());
      inputs.data[i].insert(inputs.data[i].end(), sample[i].begin(), sample[i].end());
    }
  }
  SampleBlock outputs;
  run(inputs, outputs, processorCount(), observer);
  std::vector<Sample> results(samples.size());
  for (const std::vector<float>& data : outputs.data) {
    for (auto next = data.begin(); Sample& result : results) {
      const int64_t size = std::ssize(data) / std::ssize(results);
      result.emplace_back(next, next + size);
      next += size;
    }
  }
  return results;
}

std::vector<Sample> execute(const LayerModel& model, std::span<const Sample> samples,
                            const ExecuteOptions& options) {
  return Executor(model, options).run(samples);
}

}  // namespace lamina
