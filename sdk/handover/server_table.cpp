#include "sdk/handover/server_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/file.hpp"
#include "base/staged_folder.hpp"
#include "base/text.hpp"
#include "layers/lengths.hpp"
#include "sdk/run/bitmap.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/run/scorer.hpp"
#include "sdk/table/reader.hpp"
#include "weights/npy.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using Inputs = std::multimap<std::string, Samples>;

bool takesPictures(const Binding& input) { return input.preprocessing.has_value(); }

void requireWholePixels(const Binding& input, std::span<const float> data) {
  if (!std::ranges::all_of(data,
                           [](float v) { return v == std::clamp(std::floor(v), 0.F, 255.F); })) {
    throw Error(fmt::format(
        "input '{}' is a picture, which the server takes as whole numbers from 0 to 255; pass the "
        "pixels, and give scale, mean and std to convert",
        input.view.tensor));
  }
}

/// Reads the samples in blocks, and tells `prepared` of them.
class BlocksToPrepare {
 public:
  BlocksToPrepare(const LayerModel& model, const Inputs& inputs, const ScoreOptions& options,
                  Prepared& prepared)
      : entrance_(model, inputs, options.keep, options.series),
        options_(options),
        prepared_(prepared) {}

  const Entrance& entrance() const { return entrance_; }
  const RowBlock& block() const { return block_; }

  /// False after the last.
  bool next() {
    if (!entrance_.next(block_)) {
      prepared_.notes = entrance_.notes();
      return false;
    }
    for (size_t row = 0; row < block_.size(); ++row) {
      record(row);
    }
    if (options_.onProgress && entrance_.intake().count() > 0) {
      options_.onProgress(entrance_.done(), entrance_.intake().count());
    }
    return true;
  }

 private:
  void record(size_t row) {
    prepared_.complete.push_back(block_.isComplete(row));
    for (size_t i = 0; i < std::min(prepared_.kept.size(), block_.keptWidth); ++i) {
      prepared_.kept[i].second.push_back(block_.keptOf(row)[i].value_or(""));
    }
    const std::vector<Binding>& inputs = entrance_.model().inputs;
    for (size_t i = 0; block_.isComplete(row) && i < inputs.size(); ++i) {
      if (inputs[i].preprocessing) {
        requireWholePixels(inputs[i], valuesAt(block_.samples, i, row));
      }
    }
  }

  Entrance entrance_;
  const ScoreOptions& options_;
  Prepared& prepared_;
  RowBlock block_;
};

/// A picture left from other data would be loaded and scored with the new ones.
fs::path newFolder(const fs::path& folder) {
  if (std::error_code unreadable;
      fs::exists(folder, unreadable) &&
      !(fs::is_directory(folder, unreadable) && fs::is_empty(folder, unreadable))) {
    throw Error(
        fmt::format("'{}' exists already; the pictures need a new folder", folder.string()));
  }
  return folder;
}

/// Writes the pictures that the input layers take. Several inputs have a subfolder each.
class FittedPictures {
 public:
  FittedPictures(const LayerModel& model, const Inputs& inputs, const fs::path& folder)
      : model_(model), folder_(newFolder(folder)) {
    for (const Binding& input : model.inputs) {
      files_.push_back(input.preprocessing ? pictureFilesOf(inputs, input)
                                           : std::vector<PictureFile>{});
    }
  }

  /// Those of its complete rows.
  void add(const RowBlock& block) {
    names_.assign(block.size() * files_.size(), "");
    for (size_t row = 0; row < block.size(); ++row) {
      for (size_t i = 0; block.isComplete(row) && i < files_.size(); ++i) {
        if (takesPictures(model_.inputs[i])) {
          names_[row * files_.size() + i] =
              printable(add(i, block.indexOf(row), valuesAt(block.samples, i, row)));
        }
      }
    }
  }

  /// Within the folder, for a row of the last block.
  std::string_view fileOf(size_t input, size_t row) const {
    return names_[row * files_.size() + input];
  }

  void commit() { folder_.commit(); }

 private:
  std::string add(size_t input, int64_t sample, std::span<const float> planes) {
    const Layer& layer = model_.layers[model_.inputs[input].layer];
    const auto [channels, height, width] = layer.shape;
    std::vector<uint8_t> pixels(planes.size());
    for (int64_t i = 0; i < std::ssize(pixels); ++i) {
      pixels[i] = static_cast<uint8_t>(planes[i % channels * height * width + i / channels]);
    }
    std::string name = fittedNameOf(files_[input], sample);
    if (std::ranges::count_if(model_.inputs, takesPictures) > 1) {
      name = layer.name + '/' + name;
    }
    folder_.add(name, encodePng(pixels, {height, width}));
    return name;
  }

  const LayerModel& model_;
  StagedFolder folder_;
  std::vector<std::vector<PictureFile>> files_;
  std::vector<std::string> names_;
};

class ServerTable {
 public:
  ServerTable(const Entrance& entrance, const std::vector<std::string>& keep)
      : model_(entrance.model()), plan_(model_, keep) {
    for (const InputPlan& input : plan_.inputs) {
      if (input.binding.preprocessing) {
        add(imageColumnOf(model_, input.binding), TableColumn::Kind::Text);
      } else if (!input.binding.length) {
        std::ranges::for_each(input.targets,
                              [&](auto& name) { add(name, TableColumn::Kind::Real); });
      }
    }
    if (plan_.length) {
      add(plan_.length->column, TableColumn::Kind::Whole);
    }
    addKept(entrance);
  }

  const std::vector<TableColumn>& columns() const { return columns_; }

  /// `pictures` is null if the layers take none.
  void giveRows(const RowBlock& block, const FittedPictures* pictures, const RowPiece& piece,
                const RowSink& sink) const {
    std::vector<Cell> cells(columns_.size());
    for (size_t row = piece.first; row < piece.end; ++row) {
      if (block.isComplete(row)) {
        fill(block, row, pictures, cells);
        sink(cells);
      }
    }
  }

 private:
  void fill(const RowBlock& block, size_t row, const FittedPictures* pictures,
            std::span<Cell> cells) const {
    auto cell = cells.begin();
    *cell++ = block.indexOf(row) + 1;
    for (const size_t i : kept_) {
      *cell++ = cellOf(block.keptOf(row)[i]);
    }
    int64_t length = plan_.length ? plan_.length->tokens : 0;
    for (size_t i = 0; i < model_.inputs.size(); ++i) {
      const std::span<const float> values = valuesAt(block.samples, i, row);
      if (const Binding& input = model_.inputs[i]; input.length) {
        length = lengthOf(input, values, length);
      } else if (input.preprocessing && pictures != nullptr) {
        *cell++ = pictures->fileOf(i, row);
      } else if (input.view.order.empty()) {
        cell = std::ranges::copy(values, cell).out;
      } else {
        cell = std::ranges::copy(toTensorOrder(input.view, values), cell).out;
      }
    }
    if (plan_.length) {
      *cell = length;
    }
  }

  void add(const std::string& name, TableColumn::Kind kind) {
    names_.reserve(name);
    columns_.push_back({name, kind});
  }

  /// A kept column that a layer reads as it is stands in the table once.
  void addKept(const Entrance& entrance) {
    UniqueNames passedOn;
    for (const InputPlan& input : plan_.inputs) {
      if (bindingNamed(entrance.outline().inputs, input.binding.view.tensor) != nullptr) {
        std::ranges::for_each(input.sources, [&](auto& name) { passedOn.reserve(name); });
      }
    }
    std::vector<TableColumn> first{{kSampleColumn, TableColumn::Kind::Whole}};
    const auto claim = [&](const std::string& name) {
      if (names_.isTaken(name)) {
        throw Error(
            fmt::format("the server's table has a column '{}' of its own; rename yours", name));
      }
      names_.reserve(name);
    };
    claim(kSampleColumn);
    for (size_t i = 0; TableColumn column : entrance.intake().keptColumns()) {
      if (entrance.intake().cells() == nullptr) {
        column.name = UniqueNames(names_).take(column.name);
      }
      if (!names_.isTaken(column.name) || !passedOn.isTaken(column.name)) {
        claim(column.name);
        first.push_back(std::move(column));
        kept_.push_back(i);
      }
      ++i;
    }
    columns_.insert(columns_.begin(), first.begin(), first.end());
  }

  const LayerModel& model_;
  TablePlan plan_;
  UniqueNames names_;
  std::vector<TableColumn> columns_;
  /// Among a row's kept cells.
  std::vector<size_t> kept_;
};

void writeArray(BlocksToPrepare& samples, const fs::path& file) {
  std::vector<float> values;
  int64_t rows = 0;
  for (const RowBlock& block = samples.block(); samples.next();) {
    for (size_t row = 0; row < block.size(); ++row) {
      if (block.isComplete(row)) {
        std::ranges::copy(rowForServer(samples.entrance().model(), sampleAt(block.samples, row)),
                          std::back_inserter(values));
        ++rows;
      }
    }
  }
  const Shape shape{rows, std::ssize(values) / std::max<int64_t>(rows, 1)};
  writeNpy(file, Tensor::ofFloats(shape, std::move(values)));
}

}  // namespace

std::string fittedNameOf(const std::vector<PictureFile>& files, int64_t sample) {
  const std::string name = files.empty() ? fmt::to_string(sample + 1) : files.at(sample).name;
  // a.jpg becomes a.jpg.png, as there may be an a.png too.
  return name.ends_with(".png") ? name : name + ".png";
}

Prepared prepareForServer(const LayerModel& model, const Inputs& inputs, const fs::path& output,
                          const ScoreOptions& options) {
  requireNoInput(output, inputs);
  Prepared prepared;
  BlocksToPrepare samples(model, inputs, options, prepared);
  if (extensionOf(output) == ".npy") {
    for (const auto* columns : {&options.series.by, &options.keep}) {
      for (const std::string& column : *columns) {
        const auto nameOfKept = [](const auto& kept) { return lowered(kept.first); };
        if (std::ranges::count(prepared.kept, lowered(column), nameOfKept) == 0) {
          prepared.kept.emplace_back(column, std::vector<std::string>{});
        }
      }
    }
    writeArray(samples, output);
    return prepared;
  }
  if (!isTable(output) && !std::ranges::all_of(model.inputs, takesPictures)) {
    throw Error(
        fmt::format("-o '{}' needs a name that ends in .csv, .tsv, .parquet or .npy, as the layers "
                    "take columns",
                    output.string()));
  }
  std::optional<FittedPictures> pictures;
  if (std::ranges::any_of(model.inputs, takesPictures)) {
    prepared.pictures = isTable(output) ? fs::path(output).replace_extension() : output;
    pictures.emplace(model, inputs, prepared.pictures);
  }
  const auto nextBlock = [&]() -> size_t {
    if (samples.next() && pictures) {
      pictures->add(samples.block());
    }
    return samples.block().size();
  };
  if (isTable(output)) {
    const ServerTable table(samples.entrance(), options.keep);
    const auto giveRows = [&](const RowPiece& piece, const RowSink& sink) {
      table.giveRows(samples.block(), pictures ? &*pictures : nullptr, piece, sink);
    };
    writeTable(output, table.columns(), {nextBlock, giveRows});
    std::ranges::transform(table.columns(), std::back_inserter(prepared.columns),
                           &TableColumn::name);
  } else {
    while (nextBlock() > 0) {
    }
  }
  if (pictures) {
    pictures->commit();
  }
  return prepared;
}

}  // namespace lamina
