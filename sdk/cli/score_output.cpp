#include "sdk/cli/score_output.hpp"

#include <fmt/format.h>

#include <memory>

#include "base/file.hpp"
#include "lamina/error.hpp"
#include "sdk/cli/progress.hpp"
#include "sdk/cli/run_report.hpp"
#include "sdk/options/arguments.hpp"
#include "sdk/options/values.hpp"
#include "sdk/report/box_pictures.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/table/reader.hpp"
#include "weights/npy.hpp"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

fs::path layerFile(const fs::path& folder, const std::string& layer) {
  return folder / (layer + ".npy");
}

fs::path shapesFile(fs::path values) { return values.replace_extension(".shapes.npy"); }

Tensor tensorOfShapes(const std::vector<Shape>& shapes) {
  Shape sizes;
  for (const Shape& shape : shapes) {
    sizes.insert(sizes.end(), shape.begin(), shape.end());
  }
  return Tensor::ofIntegers({std::ssize(shapes), std::ssize(shapes.front())}, sizes);
}

}  // namespace

GivenData parseData(const std::vector<std::string>& files, const LayerModel& model) {
  const FilesByInput inputs = parseInputFiles(files, LayerModel{.inputs = wholeInputsOf(model)});
  return {inputs.begin(), inputs.end()};
}

void ColumnOptions::addTo(std::vector<Parameter>& parameters) {
  parameters.insert(
      parameters.end(),
      {listed({"--keep", "A,B", "Copy these columns of the table; may be repeated", &keep_}),
       {"--time", "COLUMN",
        "The table has a row for each step, which this column orders; take the last steps of each "
        "series",
        &time_},
       listed({"--by", "A,B",
               "With --time: the columns that tell the series apart; may be repeated", &by_})});
}

ScoreOptions ColumnOptions::parse() const {
  return {.keep = parseColumns(keep_), .series = {parseColumns(by_, "--by"), time_}};
}

void ScoreOutput::addTo(std::vector<Parameter>& parameters) {
  parameters.insert(
      parameters.end(),
      {{"-o,--output", "FILE",
        "Write a row for each sample, or for each of its boxes, to .csv, .tsv or .parquet; or the "
        "output in ONNX's order to Y.npy, and several to Y.0.npy, Y.1.npy...",
        &output_},
       {"--top", "N", "How many classes or boxes to print; 5 by default", &top_},
       {"--draw", "DIR", "Draw the boxes and their labels on each picture, as DIR/NAME.svg",
        &drawings_},
       listed({"--corners", "L,T,R,B",
               "With --draw: the columns of a box's left, top, right and bottom, in the input's "
               "pixels",
               &corners_}),
       {"--fractions", "", "The corners are fractions of the input's width and height",
        &fractions_}});
}

/// Y.npy for one output; Y.0.npy, Y.1.npy and so on for several.
std::vector<fs::path> ScoreOutput::arrayFiles(const Entrance& entrance,
                                              const GivenData& read) const {
  for (const Layer& layer : entrance.model().layers) {
    if (!layersFolder.empty()) {
      requireNoInput(layerFile(layersFolder, layer.name), read);
    }
  }
  if (output_.empty()) {
    return {};
  }
  if (extensionOf(output_) != ".npy") {
    throw Error(
        fmt::format("-o '{}' needs a name that ends in .csv, .tsv, .parquet or .npy", output_));
  }
  const std::vector<Binding>& outputs = wholeOutputsOf(entrance.model());
  std::vector<fs::path> files(outputs.size(), output_);
  for (size_t i = 0; i < files.size(); ++i) {
    if (files.size() > 1) {
      files[i].replace_extension(fmt::format(".{}.npy", i));
    }
    requireNoInput(files[i], read);
    if (hasOpenSize(outputs[i])) {
      requireNoInput(shapesFile(files[i]), read);
    }
  }
  return files;
}

void ScoreOutput::deliver(Entrance& entrance, Scorer::Results* results, const GivenData& read,
                          ScoreOptions options, Format format) const {
  options.top = parsePositive<int64_t>("--top", top_);
  options.everyLayer = !layersFolder.empty();
  auto progress = std::make_unique<Progress>();
  options.onProgress = [&](size_t done, size_t total) { progress->show(done, total); };
  Scorer scorer(entrance, options, results);
  std::unique_ptr<report::BoxPictures> drawings;
  if (!drawings_.empty()) {
    const report::Corners corners{parseColumns(corners_, "--corners"), fractions_};
    drawings = std::make_unique<report::BoxPictures>(entrance.outline(), read, corners, drawings_);
    scorer.onRow = [&](const ScoredBlock& block, size_t row) { drawings->draw(block, row); };
  } else if (!corners_.empty() || fractions_) {
    throw Error("--corners and --fractions go with --draw DIR");
  }
  const auto finish = [&](const auto& report) {
    if (drawings) {
      drawings->commit();
    }
    progress.reset();
    print(report, format);
  };

  if (isTable(output_)) {
    if (options.everyLayer) {
      throw Error("--every-layer cannot go with a table of scores; write an .npy file");
    }
    requireNoInput(output_, read);
    finish(WrittenTable{output_, writeScores(scorer, output_), resultColumns(entrance.outline()),
                        drawings_});
    return;
  }
  if (!options.keep.empty()) {
    throw Error("--keep needs a table to copy the columns to, as in -o scores.csv");
  }
  Scored result{.model = entrance.outline(),
                .files = arrayFiles(entrance, read),
                .layersFolder = layersFolder,
                .by = options.series.by,
                .drawings = drawings_,
                .top = options.top};
  result.scores = scoresOf(scorer);
  for (const auto& [name, values] : result.scores.layers) {
    writeNpy(layerFile(layersFolder, name), values);
  }
  for (size_t i = 0; i < result.files.size(); ++i) {
    const ScoredOutput& output = result.scores.outputs[i];
    writeNpy(result.files[i], output.values);
    if (!output.shapes.empty()) {
      writeNpy(shapesFile(result.files[i]), tensorOfShapes(output.shapes));
    }
  }
  finish(result);
}

}  // namespace lamina::cli
