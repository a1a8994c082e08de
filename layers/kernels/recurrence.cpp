#include <algorithm>
#include <optional>

#include "layers/kernels/filters.hpp"

namespace lamina::kernels {
namespace {

using Cell = layer::Recurrent::Cell;

/// Some gates, as one fc on what `left` reads and then what `right` reads.
Filters gatesOf(const layer::Recurrent& op, int64_t first, int64_t count, const Matrix& left,
                const Matrix& right, Rounding rounding) {
  const int64_t rows = count * op.units();
  const int64_t columns = left.columns() + right.columns();
  std::vector<float> both(rows * columns);
  for (int64_t start = 0; const Matrix& part : {left, right}) {
    std::vector<float> weights(rows * part.columns());
    part.readRows(first * op.units(), weights);
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(&weights[row * part.columns()], part.columns(), &both[row * columns + start]);
    }
    start += part.columns();
  }
  return {Matrix(Tensor::ofFloats({rows, columns}, std::move(both)), rows, columns),
          std::span(op.bias).subspan(first * op.units(), rows),
          {.rounding = rounding}};
}

/// All samples of a pack pass each token together. One that is shorter computes on beyond its
/// length, and those states are dropped.
class Recurrence {
 public:
  Recurrence(const layer::Recurrent& op, const Setting& setting)
      : op_(op),
        setting_(setting),
        gates_(gatesOf(op, 0, op.cell == Cell::Gru ? 2 : op.gates(), op.recurrentKernel, op.kernel,
                       setting.rounding)) {
    if (op.cell == Cell::Gru) {
      gateAfterReset_ = gatesOf(op, 2, 1, op.kernel, op.recurrentKernel, setting.rounding);
    }
  }

  void operator()(const Work& work) const {
    const int64_t lanes = work.lanes;
    const int64_t size = op_.units() * lanes;
    const int64_t tokenSize = op_.kernel.columns() * lanes;
    // The state, the token and the memory lie in a row, so that each fc reads two of them as one.
    float* state = work.scratch.joined.hold(2 * size + tokenSize);
    float* token = state + size;
    float* gates = work.scratch.inner.hold((op_.gates() + 1) * size);
    float* memory = op_.cell == Cell::Gru ? token + tokenSize : gates + op_.gates() * size;
    std::fill_n(state, size, 0);
    std::fill_n(memory, size, 0);
    if (!op_.encoding) {
      std::fill_n(work.result, size * setting_.area, 0);
    }

    const auto [shortest, longest] = std::ranges::minmax(work.lengths);
    for (int64_t step = 0; step < longest; ++step) {
      const int64_t at = op_.reversed ? longest - 1 - step : step;
      const auto forEachCell = [&](auto isChosen, auto visit) {
        for (int64_t lane = 0; at + 1 >= shortest && lane < lanes; ++lane) {
          for (int64_t i = lane; isChosen(work.lengths[lane]) && i < size; i += lanes) {
            visit(i);
          }
        }
      };
      const auto endsHere = [&](int64_t length) { return length == at + 1; };
      if (op_.reversed) {
        forEachCell(endsHere, [&](int64_t i) { state[i] = memory[i] = 0; });
      }
      readToken(work, at, token);
      advance({size, gates, state, memory}, gates, work);
      if (op_.encoding && !op_.reversed) {
        forEachCell(endsHere, [&](int64_t i) { work.result[i] = state[i]; });
      }
      forEachCell([&](int64_t length) { return length <= at; }, [&](int64_t i) { state[i] = 0; });
      for (int64_t unit = 0; !op_.encoding && unit < op_.units(); ++unit) {
        std::copy_n(state + unit * lanes, lanes, work.result + (unit * setting_.area + at) * lanes);
      }
    }
    if (op_.encoding && op_.reversed) {
      std::copy_n(state, size, work.result);
    }
  }

 private:
  void readToken(const Work& work, int64_t at, float* to) const {
    for (size_t source = 0; source < work.sources.size(); ++source) {
      for (int64_t cell = at; cell < setting_.sources[source]; cell += setting_.area) {
        to = std::copy_n(work.sources[source] + cell * work.lanes, work.lanes, to);
      }
    }
  }

  void advance(const CellStep& step, float* gates, const Work& work) const {
    gates_.apply(step.state, work.lanes, gates, work.scratch);
    if (gateAfterReset_) {
      loops().resetGru(step);
      gateAfterReset_->apply(step.state + step.size, work.lanes, gates + 2 * step.size,
                             work.scratch);
      loops().stepGru(step);
    } else if (op_.cell == Cell::Lstm) {
      loops().stepLstm(step);
    } else {
      std::copy_n(gates, step.size, step.state);
      loops().activate(setting_.activation, step.state, step.size);
    }
  }

  const layer::Recurrent& op_;
  Setting setting_;
  Filters gates_;
  /// Of a GRU.
  std::optional<Filters> gateAfterReset_;
};

}  // namespace

Kernel recurrence(const layer::Recurrent& op, const Setting& setting) {
  return {Recurrence(op, setting)};
}

}  // namespace lamina::kernels
