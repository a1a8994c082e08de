#include "sdk/run/intake.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "lamina/error.hpp"
#include "sdk/run/feed.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/run/series.hpp"
#include "sdk/run/table_rows.hpp"
#include "sdk/table/pieces.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using Inputs = std::multimap<std::string, Samples>;

class FromFeeds : public Intake {
 public:
  FromFeeds(const LayerModel& model, const Inputs& inputs) : model_(model) {
    for (const auto& [name, samples] : inputs) {
      const auto tensorOf = [](const Binding& input) { return input.view.tensor; };
      if (std::ranges::count(model.inputs, name, tensorOf) == 0) {
        throw Error(fmt::format("the model has no input '{}'", name));
      }
    }
    for (const Binding& input : model.inputs) {
      Feed& feed = feeds_.emplace_back(model, input);
      for (auto [given, end] = inputs.equal_range(input.view.tensor); given != end; ++given) {
        feed.add(given->second);
      }
      if (feed.names().empty()) {
        throw Error(fmt::format("nothing is given for input '{}'", input.view.tensor));
      }
      if (const size_t first = feeds_.front().names().size(); feed.names().size() != first) {
        throw Error(fmt::format("the inputs need equally many samples, but '{}' has {} and '{}' {}",
                                model.inputs.front().view.tensor, first, input.view.tensor,
                                feed.names().size()));
      }
    }
  }

  void read(size_t most, RowBlock& block) override {
    block.reset(model_, std::min(most, count() - done_), /*keptColumns=*/1);
    if (isSplitOutline(model_)) {
      for (DatumFeeds& given : block.tensors) {
        for (size_t i = 0; i < feeds_.size(); ++i) {
          given.emplace(model_.inputs[i].view.tensor, feeds_[i].nextGiven());
        }
      }
    } else {
      readSamples(block);
    }
    for (std::optional<std::string>& file : block.kept) {
      file = printable(feeds_.front().names()[done_++]);
    }
  }

  std::string name(int64_t row) const override { return feeds_.front().names()[row]; }
  std::vector<TableColumn> keptColumns() const override {
    return {{"file", TableColumn::Kind::Text}};
  }
  size_t count() const override { return feeds_.front().names().size(); }

  std::vector<std::string> notes() const override {
    std::vector<std::string> notes;
    for (const Feed& feed : feeds_) {
      std::ranges::move(feed.notes(), std::back_inserter(notes));
    }
    return notes;
  }

 private:
  void readSamples(RowBlock& block) {
    for (size_t i = 0; i < feeds_.size(); ++i) {
      feeds_[i].load(block.size(), block.samples.data[i]);
    }
    inPieces(block.size(), [&](const RowPiece& piece) {
      for (size_t row = piece.first; row < piece.end; ++row) {
        for (size_t i = 0; i < feeds_.size(); ++i) {
          if (!feeds_[i].admit(row, valuesAt(block.samples, i, row))) {
            block.states[row] = RowBlock::State::HasGap;
          }
        }
      }
    });
  }

  const LayerModel& model_;
  std::vector<Feed> feeds_;
  size_t done_ = 0;
};

class FromTable : public Intake {
 public:
  FromTable(const LayerModel& model, const fs::path& file, const std::vector<std::string>& keep)
      : rows_(model, file, keep) {}

  void read(size_t most, RowBlock& block) override { rows_.read(most, block); }

  std::string name(int64_t row) const override {
    return fmt::format("{}, row {}", rows_.reader().path().string(), row + 1);
  }

  std::vector<TableColumn> keptColumns() const override { return rows_.cells().keptColumns(); }
  size_t count() const override { return 0; }
  std::vector<std::string> notes() const override { return rows_.notes(); }
  const InputCells* cells() const override { return &rows_.cells(); }

 private:
  TableRows rows_;
};

}  // namespace

std::unique_ptr<Intake> Intake::open(const LayerModel& model, const Inputs& inputs,
                                     const std::vector<std::string>& keep,
                                     const SeriesColumns& series) {
  if (model.inputs.empty()) {
    throw Error("the model has no input");
  }
  for (const auto& [name, samples] : inputs) {
    if (const auto* file = std::get_if<fs::path>(&samples); file != nullptr && isTable(*file)) {
      requireOnlyFile(*file, inputs.size());
      if (series.areGiven()) {
        return std::make_unique<SeriesIntake>(model, *file, keep, series);
      }
      return std::make_unique<FromTable>(model, *file, keep);
    }
  }
  if (series.areGiven()) {
    throw Error("--by and --time name columns, so they need a table (.csv, .parquet)");
  }
  if (!keep.empty()) {
    throw Error("only the columns of a table can be kept");
  }
  return std::make_unique<FromFeeds>(model, inputs);
}

}  // namespace lamina
