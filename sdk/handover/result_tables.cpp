#include "sdk/handover/result_tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "layers/questions.hpp"
#include "sdk/handover/server_table.hpp"
#include "sdk/script/plan.hpp"
#include "sdk/script/server_habits.hpp"
#include "sdk/table/cells.hpp"
#include "sdk/table/reader.hpp"
#include "weights/npy.hpp"

namespace lamina {
namespace {

using Names = std::vector<std::string>;

/// The ways in which the program may call a layer's cells, the likeliest first.
std::vector<Names> namesOfCells(const LayerModel& model, const nlohmann::ordered_json& plan,
                                size_t output) {
  const Binding& binding = model.outputs[output];
  const Layer& layer = model.layers[binding.layer];
  const auto& entry = plan["outputs"][output];
  const auto prefixed = [](const std::string& start, Names names) {
    std::ranges::for_each(names, [&](std::string& name) { name.insert(0, start); });
    return names;
  };
  Names numbers;
  for (int64_t i = 0; i < layer.shape.size(); ++i) {
    numbers.push_back(fmt::to_string(i));
  }
  std::vector<Names> ways;
  if (entry["kind"] == "values") {
    ways.push_back(prefixed("P_", entry["columns"]));
  } else if (entry["kind"] == "classes") {
    const std::string start = "P_" + entry["columns"][0].get<std::string>();
    ways.push_back(prefixed(start, numbers));
    if (plan["labels"].size() == numbers.size()) {
      ways.insert(labelTableOf(plan) == LabelTable::None ? ways.end() : ways.begin(),
                  prefixed(start, plan["labels"]));
    }
  }
  for (const auto& map : plan["renumbered"]) {
    if (map["layer"] == layer.name) {
      ways.push_back(inLayerOrder(binding.view, prefixed(map["stem"], numbers)));
    }
  }
  return ways;
}

/// The columns _LayerAct_NUMBER_..., by that number.
std::map<int64_t, Names> mapsAmong(const Names& header) {
  constexpr std::string_view kStart = "_layeract_";
  std::map<int64_t, Names> maps;
  for (const std::string& column : header) {
    if (lowered(column).starts_with(kStart)) {
      const std::string_view rest = std::string_view(column).substr(kStart.size());
      if (const auto number = parseNumber<int64_t>(rest.substr(0, rest.find('_')))) {
        maps[*number].push_back(column);
      }
    }
  }
  return maps;
}

Names inCellOrder(const LayerModel& model, const Layer& layer, const Names& columns) {
  if (std::ssize(columns) != layer.shape.size()) {
    throw Error(fmt::format("layer {} has {}, but the server gave {}", layer.name,
                            counted(layer.shape.size(), "value"), columns.size()));
  }
  if (layer.shape.area() == 1) {
    return columns;
  }
  const std::string_view order = question::cellOrderOf(model.server, question::kMapOrder);
  if (order.empty()) {
    throw Error(fmt::format("the probe found no order for the cells of layer {} on this server",
                            layer.name));
  }
  Names cells(columns.size());
  for (size_t i = 0; const int64_t cell : question::cellsInOrder(layer.shape, order)) {
    cells[cell] = columns[i++];
  }
  return cells;
}

/// Finds each output layer in one of the tables.
class ResultReader {
 public:
  ResultReader(const LayerModel& model, std::span<const std::filesystem::path> files,
               const Names& keep)
      : model_(model), files_(files) {
    Preparation unused;
    Names notes;
    nlohmann::ordered_json plan = planOf(model, "", keep, unused);
    followServer(model, plan, notes);
    for (size_t i = 0; i < model.outputs.size(); ++i) {
      layers_.try_emplace(model.outputs[i].layer, Place{.ways = namesOfCells(model, plan, i)});
    }
    labels_ = {kSampleColumn, kPathColumn};
    for (const std::string& column : keep) {
      if (lowered(column) != kSampleColumn && lowered(column) != kPathColumn) {
        labels_.push_back(column);
      }
    }
    for (size_t file = 0; file < files.size(); ++file) {
      survey(file, keep);
    }
    findMaps();
  }

  ResultTables read() const {
    if (files_.size() > 1 && labels_.empty()) {
      throw Error(fmt::format(
          "no column tells which rows of these tables belong together; score with lamina script "
          "--keep {}, or name such a column with --keep",
          kSampleColumn));
    }
    ResultTables results;
    for (size_t file = 0; file < files_.size(); ++file) {
      readFile(file, results);
    }
    return results;
  }

 private:
  struct Place {
    std::vector<Names> ways;
    size_t file = 0;
    /// For each cell of C x H x W; empty until they are found.
    Names columns;
  };

  void survey(size_t file, const Names& keep) {
    Names wanted = labels_;
    for (const auto& [id, place] : layers_) {
      std::ranges::for_each(place.ways, [&](const Names& way) { wanted.push_back(way.front()); });
    }
    const TableReader reader(files_[file], wanted, TableReader::Need::None);
    size_t column = 0;
    std::erase_if(labels_, [&](const std::string& label) {
      const bool lacks = !reader.has(column++);
      if (lacks && std::ranges::count(keep, label) > 0) {
        throw Error(fmt::format("'{0}' has no column '{1}'; score with lamina script --keep {1}",
                                files_[file].string(), label));
      }
      return lacks;
    });
    for (auto& [id, place] : layers_) {
      for (const Names& way : place.ways) {
        if (reader.has(column++) && place.columns.empty()) {
          place.file = file;
          place.columns = way;
        }
      }
    }
    for (auto& [number, columns] : mapsAmong(reader.otherColumns())) {
      maps_[number] = {.file = file, .columns = std::move(columns)};
    }
  }

  /// The server numbers the layers in the order in which they were added.
  void findMaps() {
    const auto lacks = [](const auto& layer) { return layer.second.columns.empty(); };
    const bool allAreMaps = maps_.size() == layers_.size();
    const bool match =
        allAreMaps || std::cmp_equal(std::ranges::count_if(layers_, lacks), maps_.size());
    auto map = maps_.begin();
    for (auto& [id, place] : layers_) {
      const Layer& layer = model_.layers[id];
      if (match && (allAreMaps || place.columns.empty())) {
        place.file = map->second.file;
        place.columns = inCellOrder(model_, layer, map++->second.columns);
      } else if (place.columns.empty()) {
        throw Error(fmt::format(
            "the results lack layer {}, whose columns are {}; give the tables NAME_scores and "
            "NAME_maps as the SAS program leaves them",
            layer.name, place.ways.empty() ? "_LayerAct_..." : listedNames(place.ways.front())));
      }
    }
  }

  /// SAS may write a whole number as 7.0.
  std::vector<std::optional<std::string>> labelsIn(TableReader& reader) const {
    std::vector<std::optional<std::string>> labels(labels_.size());
    for (size_t i = 0; i < labels.size(); ++i) {
      labels[i] = reader.text(i);
      if (labels_[i] == kSampleColumn) {
        const double number = reader.number(i);
        if (number != std::floor(number) || number < 0 || number >= 0x1p53) {
          reader.fail(i, "it is no number of a sample");
        }
        labels[i] = fmt::to_string(static_cast<int64_t>(number));
      }
    }
    return labels;
  }

  void readValues(TableReader& reader, size_t file, Sample& values) const {
    size_t column = labels_.size();
    for (const auto& [id, place] : layers_) {
      LayerData data(place.file == file ? place.columns.size() : 0);
      for (float& value : data) {
        value = static_cast<float>(reader.number(column));
        if (std::isnan(value)) {
          reader.fail(column, "the server gave no value");
        }
        ++column;
      }
      for (size_t i = 0; !data.empty() && i < values.size(); ++i) {
        if (model_.outputs[i].layer == id) {
          values[i] = data;
        }
      }
    }
  }

  void readFile(size_t file, ResultTables& results) const {
    Names wanted = labels_;
    for (const auto& [id, place] : layers_) {
      if (place.file == file) {
        std::ranges::copy(place.columns, std::back_inserter(wanted));
      }
    }
    TableReader reader(files_[file], wanted);
    for (size_t i = labels_.size(); i < wanted.size(); ++i) {
      reader.expectNumbers(i);
    }
    std::map<std::vector<std::optional<std::string>>, size_t> waiting;
    for (size_t row = 0; file > 0 && row < results.rows.size(); ++row) {
      waiting.emplace(results.rows[row].labels, row);
    }
    for (size_t i = 0; file == 0 && i < labels_.size(); ++i) {
      results.labels.push_back({labels_[i], TableColumn::Kind::Text,
                                labels_[i] == kSampleColumn ? "BIGINT" : reader.type(i)});
    }
    const std::string mismatch = fmt::format("'{}' and '{}' do not have the same rows, each once",
                                             files_[0].string(), files_[file].string());
    while (reader.next()) {
      if (file == 0) {
        results.rows.push_back({labelsIn(reader), Sample(model_.outputs.size())});
        readValues(reader, file, results.rows.back().values);
      } else if (const auto found = waiting.extract(labelsIn(reader))) {
        readValues(reader, file, results.rows[found.mapped()].values);
      } else {
        throw Error(mismatch);
      }
    }
    if (std::cmp_not_equal(reader.row(), results.rows.size())) {
      throw Error(mismatch);
    }
  }

  const LayerModel& model_;
  std::span<const std::filesystem::path> files_;
  Names labels_;
  std::map<LayerId, Place> layers_;
  std::map<int64_t, Place> maps_;
};

ResultTables resultsInArray(const LayerModel& model, const std::filesystem::path& file) {
  const Tensor array = readNpy(file);
  int64_t width = 0;
  for (const Binding& output : model.outputs) {
    width += elementCount(output.view.shape);
  }
  if (array.shape().size() != 2 || array.shape()[1] != width) {
    throw Error(fmt::format("'{}' has the shape {}, but needs a row of {} for each sample",
                            file.string(), toString(array.shape()), counted(width, "value")));
  }
  ResultTables results;
  for (int64_t first = 0; first < array.size();) {
    Sample& values = results.rows.emplace_back().values;
    for (const Binding& output : model.outputs) {
      array.readFloats(first, values.emplace_back(elementCount(output.view.shape)));
      first += std::ssize(values.back());
    }
  }
  return results;
}

}  // namespace

ResultTables readResults(const LayerModel& model, std::span<const std::filesystem::path> files,
                         const Names& keep) {
  if (std::ranges::all_of(files, isTable)) {
    return ResultReader(model, files, keep).read();
  }
  if (files.size() > 1 || extensionOf(files.front()) != ".npy") {
    throw Error(
        "the results are tables (.csv, .parquet), or one .npy; your own data follows --data");
  }
  if (!keep.empty()) {
    throw Error("only the columns of a table can be kept");
  }
  return resultsInArray(model, files.front());
}

}  // namespace lamina
