#include "converters/sequences/builder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/overloaded.hpp"
#include "base/scan.hpp"

namespace lamina::sequence {
namespace {

std::vector<LayerId> layersOf(const Cells& cells) {
  std::vector<LayerId> layers;
  for (const Cell& cell : cells) {
    if (cell.layer != kNoLayer && std::ranges::count(layers, cell.layer) == 0) {
      layers.push_back(cell.layer);
    }
  }
  return layers;
}

}  // namespace

LayerId Builder::input(std::string name, int64_t width) {
  layers_.push_back({{.name = std::move(name), .shape = {1, tokens_, width}}});
  return std::ssize(layers_) - 1;
}

LayerId Builder::add(std::string_view purpose, Operation operation, std::vector<LayerId> sources,
                     Activation activation) {
  const Draft& first = layers_[sources.front()];
  bool isSequence = first.isSequence();
  const int64_t width =
      std::visit(Overloaded{[](const layer::Dense& own) { return own.kernel.rows(); },
                            [&](const layer::Recurrent& own) {
                              isSequence = !own.encoding;
                              return own.recurrentKernel.columns();
                            },
                            [&](const auto&) { return first.width(); }},
                 operation);
  const bool attends = std::holds_alternative<layer::Attention>(operation) ||
                       std::holds_alternative<layer::LayerNorm>(operation);
  if (const auto assumption = attends ? Assumption::AttentionLayers : assumptionOf(activation);
      assumption && !profile_.allows(*assumption)) {
    throw Refusal(
        fmt::format("it needs '{}', which the server has not confirmed", nameOf(*assumption)));
  }
  const std::string node = source_.nodes.empty() ? "" : source_.nodes.front();
  layers_.push_back({{.name = purpose.empty() ? node : fmt::format("{}_{}", node, purpose),
                      .operation = std::move(operation),
                      .sources = std::move(sources),
                      .shape = isSequence ? MapShape{1, tokens_, width} : MapShape{width},
                      .activation = activation,
                      .nodes = source_.nodes}});

  return std::ssize(layers_) - 1;
}

LayerId Builder::addLearned(Operation operation, std::vector<LayerId> sources,
                            Activation activation) {
  const LayerId id = add("", std::move(operation), std::move(sources), activation);
  layers_[id].trainable =
      source_.learned != Learned::Nothing && source_.learned != Learned::Quantised;
  return id;
}

Cells Builder::cellsOf(LayerId id) const {
  Cells cells(layers_[id].width());
  for (int64_t i = 0; i < std::ssize(cells); ++i) {
    cells[i] = {id, i};
  }
  return cells;
}

bool Builder::isLayer(const Cells& cells) const {
  return cells.front().layer != kNoLayer && cells == cellsOf(cells.front().layer);
}

Reading Builder::select(Cells cells) {
  std::vector<LayerId> sources = layersOf(cells);
  require(!sources.empty(), "its operand is all zeros");
  while (sources.size() > 2) {
    const auto isOfPair = [&](const Cell& cell) {
      return cell.layer == sources[0] || cell.layer == sources[1];
    };
    Cells ofPair;
    std::ranges::copy_if(cells, std::back_inserter(ofPair), isOfPair);
    const LayerId joined = hold(ofPair);
    for (int64_t next = 0; Cell& cell : cells) {
      cell = isOfPair(cell) ? Cell{joined, next++} : cell;
    }
    sources = layersOf(cells);
  }
  const int64_t offset = sources.size() == 2 ? layers_[sources.front()].width() : 0;
  Shape rows(cells.size());
  std::ranges::transform(cells, rows.begin(), [&](const Cell& cell) {
    return cell.layer == kNoLayer ? -1 : cell.channel + (cell.layer == sources.back() ? offset : 0);
  });
  return {sources, Matrix::identity(offset + layers_[sources.back()].width()).withRows(rows)};
}

Reading Builder::read(const Cells& cells, const Matrix& kernel) {
  if (isLayer(cells) || layersOf(cells).size() > 2) {
    return {{hold(cells)}, kernel};
  }
  const auto [sources, selection] = select(cells);
  Shape columns(selection.columns(), -1);
  for (int64_t i = 0; const Matrix::Tap& tap : selection.taps().value_or(Taps{})) {
    columns[tap.column] = tap.value != 0 ? i : columns[tap.column];
    ++i;
  }
  const int64_t unread = std::ranges::count(columns, -1);
  const int64_t spare =
      layers_[sources.front()].spare + (sources.size() == 2 ? layers_[sources.back()].spare : 0);
  if (unread > spare || selection.columns() - unread != std::ssize(cells)) {
    return {{hold(cells)}, kernel};
  }
  return {sources, kernel.withColumns(columns)};
}

LayerId Builder::hold(const Cells& cells) {
  if (isLayer(cells)) {
    return cells.front().layer;
  }
  if (!held_.contains(cells)) {
    const LayerId id = map(cells, {}).front().layer;
    held_.emplace(cells, id);
  }
  return held_.at(cells);
}

Cells Builder::map(const Cells& cells, std::span<const float> scale, std::vector<float> shift,
                   Activation activation) {
  require(allFinite(scale) && allFinite(shift), "its constants are not finite");
  Reading reading = select(cells);
  if (!scale.empty()) {
    reading.kernel = reading.kernel.scaledRows(scale);
  }
  const LayerId id = add("", denseOn(reading, std::move(shift)), reading.sources, activation);
  layers_[id].role = Role::Map;
  return cellsOf(id);
}

layer::Dense Builder::denseOn(const Reading& reading, std::vector<float> bias) const {
  return {reading.kernel, std::move(bias), layers_[reading.sources.front()].isSequence()};
}

Cells Builder::weigh(const Cells& cells, const Matrix& kernel) {
  const Reading reading = read(cells, kernel);
  return cellsOf(addLearned(denseOn(reading), reading.sources));
}

}  // namespace lamina::sequence
