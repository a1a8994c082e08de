#include "converters/sequences/tokens.hpp"

#include <algorithm>
#include <cstdlib>

namespace lamina::sequence {

LayerId AlongTokens::plain(std::string_view purpose, const Reading& reading, Matrix recurrent,
                           bool reversed, std::vector<float> bias) {
  bias.resize(recurrent.rows());
  return out_.add(purpose,
                  layer::Recurrent{.cell = layer::Recurrent::Cell::Plain,
                                   .encoding = false,
                                   .reversed = reversed,
                                   .kernel = reading.kernel,
                                   .recurrentKernel = std::move(recurrent),
                                   .bias = std::move(bias)},
                  reading.sources);
}

Cells AlongTokens::pick(const Cells& cells, End end) {
  Cells picked = cells;
  for (Cell& cell : picked) {
    if (cell.layer == kNoLayer) {
      continue;
    }
    const auto [entry, isNew] = picks_.try_emplace({cell.layer, end});
    if (isNew) {
      const int64_t width = out_[cell.layer].width();
      const bool isFirst = end == End::First;
      entry->second = out_.add(isFirst ? "first" : "last",
                               layer::Recurrent{.cell = layer::Recurrent::Cell::Plain,
                                                .encoding = true,
                                                .reversed = isFirst,
                                                .kernel = Matrix::identity(width),
                                                .recurrentKernel = Matrix::zeros(width, width),
                                                .bias = std::vector<float>(width)},
                               {cell.layer});
      out_[entry->second].role = Role::Pick;
      out_[entry->second].spare = out_[cell.layer].spare;
    }
    cell.layer = entry->second;
  }
  return picked;
}

std::pair<Cells, End> AlongTokens::unpick(const Cells& cells) {
  const auto [layer, end] = unpick(out_.hold(cells));
  return {out_.cellsOf(layer), end};
}

std::pair<LayerId, End> AlongTokens::unpick(LayerId layer) {
  if (out_[layer].role == Role::Pick) {
    const bool reversed = out_[layer].as<layer::Recurrent>()->reversed;
    return {out_[layer].sources.front(), reversed ? End::First : End::Last};
  }
  if (const auto known = unpicked_.find(layer); known != unpicked_.end()) {
    return known->second;
  }
  Draft copy = out_[layer];
  std::optional<End> common;
  for (LayerId& source : copy.sources) {
    const auto [sequence, end] = unpick(source);
    require(common.value_or(end) == end,
            "the server normalises only tokens, and this joins the first to the last");
    source = sequence;
    common = end;
  }
  if (auto* dense = copy.as<layer::Dense>()) {
    dense->perToken = true;
  }
  const LayerId id = out_.add("", copy.operation, copy.sources);
  copy.shape = out_[id].shape;
  copy.holds.reset();
  out_[id] = std::move(copy);
  return unpicked_[layer] = {id, common.value_or(End::Last)};
}

Cells AlongTokens::sum(const Cells& cells, float factor) {
  Reading terms = out_.select(cells);
  terms.kernel = terms.kernel.scaledRows(std::vector(cells.size(), factor));
  const LayerId running = plain("sum", terms, Matrix::identity(std::ssize(cells)), false);
  Cells total = pick(out_.cellsOf(running), End::Last);
  if (factor == 1) {
    sums_.emplace(total, cells);
  }
  return total;
}

Cells AlongTokens::termsOf(const Cells& sum) const {
  const auto found = sums_.find(sum);
  return found == sums_.end() ? Cells{} : found->second;
}

// The state has a slot for the token itself and one for each step of the distance.
LayerId AlongTokens::delayLine(const Cells& cells, int64_t distance) {
  constexpr int64_t kWidest = 4096;
  const int64_t width = std::ssize(cells);
  const int64_t size = (std::abs(distance) + 1) * width;
  require(size <= kWidest, "it reaches so far along the tokens that a layer would be too large");
  Shape fromInput(size, -1);
  Shape fromState(size, -1);
  for (int64_t i = 0; i < size; ++i) {
    (i < width ? fromInput : fromState)[i] = i < width ? i : i - width;
  }
  Reading token = out_.select(cells);
  token.kernel = token.kernel.withRows(fromInput);
  return plain(distance > 0 ? "ahead" : "behind", token, Matrix::identity(size).withRows(fromState),
               distance > 0);
}

std::vector<Cells> AlongTokens::shifted(const Cells& cells, const Shape& distances) {
  const auto [least, most] = std::ranges::minmax(distances);
  const LayerId behind = least < 0 ? delayLine(cells, least) : kNoLayer;
  const LayerId ahead = most > 0 ? delayLine(cells, most) : kNoLayer;
  if (behind != kNoLayer && ahead != kNoLayer) {
    out_[ahead].spare = std::ssize(cells);
  }
  std::vector<Cells> all;
  for (const int64_t distance : distances) {
    const LayerId line = distance > 0 || behind == kNoLayer ? ahead : behind;
    Cells& own = all.emplace_back(cells);
    for (int64_t i = 0; i < std::ssize(own) && line != kNoLayer; ++i) {
      own[i] = {line, std::abs(distance) * std::ssize(own) + i};
    }
  }
  return all;
}

// (p + 1)^2 = p^2 + 2 p + 1
Cells AlongTokens::counter() {
  if (counter_ == kNoLayer) {
    constexpr LayerId kAnyInput = 0;
    counter_ = plain("position", {{kAnyInput}, Matrix::zeros(2, out_[kAnyInput].width())},
                     Matrix(Tensor::ofFloats({4}, {1, 0, 2, 1}), 2, 2), false, {1, 1});
  }
  return out_.cellsOf(counter_);
}

}  // namespace lamina::sequence
