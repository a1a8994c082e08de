#include "sdk/handover/server_results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "sdk/handover/server_table.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/table/reader.hpp"

namespace lamina {
namespace {

/// Samples of which only the results are known.
class FromResults : public Intake {
 public:
  explicit FromResults(const ResultTables& tables) : tables_(tables) {}

  void read(size_t most, RowBlock& block) override {
    block.reset(LayerModel{}, std::min(most, count() - done_), tables_.labels.size());
    for (size_t row = 0; row < block.size(); ++row) {
      std::ranges::copy(tables_.rows[done_++].labels, block.keptOf(row).begin());
    }
  }

  std::string name(int64_t row) const override {
    return tables_.labels.empty() ? fmt::format("row {}", row + 1)
                                  : fmt::format("{} {}", tables_.labels.front().name,
                                                tables_.rows[row].labels[0].value_or(""));
  }
  std::vector<TableColumn> keptColumns() const override { return tables_.labels; }
  size_t count() const override { return tables_.rows.size(); }
  std::vector<std::string> notes() const override { return {}; }

 private:
  const ResultTables& tables_;
  size_t done_ = 0;
};

int64_t sampleNumberIn(const ResultTables::Row& row, size_t label) {
  return parseNumber<int64_t>(row.labels[label].value_or("")).value_or(0);
}

/// By their own names, and by those of their fitted copies.
std::map<std::string, int64_t> samplesByPicture(const LayerModel& model,
                                                const std::multimap<std::string, Samples>& data) {
  std::map<std::string, int64_t> samples;
  for (const Binding& input : model.inputs) {
    const std::vector<PictureFile> files = pictureFilesOf(data, input);
    for (int64_t i = 0; i < std::ssize(files); ++i) {
      samples.emplace(files[i].name, i);
      samples.emplace(fittedNameOf(files, i), i);
    }
  }
  return samples;
}

/// The server has the pictures in a folder of its own, so the longest end of the path counts.
int64_t sampleAtPath(const std::map<std::string, int64_t>& samples, std::string_view cell) {
  std::string path(trimmed(cell));
  std::ranges::replace(path, '\\', '/');
  for (size_t start = 0;; ++start) {
    if (const auto found = samples.find(path.substr(start)); found != samples.end()) {
      return found->second;
    }
    start = path.find('/', start);
    if (start == std::string::npos) {
      throw Error(fmt::format("the results have the picture '{}', which --data lacks", cell));
    }
  }
}

}  // namespace

ServerResults::ServerResults(const LayerModel& model, std::span<const std::filesystem::path> files,
                             const std::multimap<std::string, Samples>& data,
                             const ScoreOptions& options)
    : tables_(readResults(model, files, data.empty() ? options.keep : std::vector<std::string>{})) {
  if (!data.empty()) {
    entrance_ = std::make_unique<Entrance>(model, data, options.keep, options.series);
    if (isTable(files.front())) {
      placeRows(model, data);
    }
    return;
  }
  if (options.series.areGiven()) {
    throw Error("--by and --time name columns of your own table, which follows --data");
  }
  sortRows();
  entrance_ = std::make_unique<Entrance>(model, std::make_unique<FromResults>(tables_));
  if (const WholeModel* whole = entrance_->whole(); whole != nullptr && !whole->carried().empty()) {
    throw Error(fmt::format(
        "the outputs also depend on {}, which the server does not give; name what you prepared "
        "with --data",
        listedNames(whole->carried())));
  }
}

std::optional<size_t> ServerResults::labelNamed(std::string_view name) const {
  const auto found = std::ranges::find(tables_.labels, name, &TableColumn::name);
  return found == tables_.labels.end() ? std::nullopt
                                       : std::optional<size_t>(found - tables_.labels.begin());
}

void ServerResults::sortRows() {
  if (const std::optional<size_t> id = labelNamed(kSampleColumn)) {
    std::ranges::stable_sort(tables_.rows, {}, [&](auto& row) { return sampleNumberIn(row, *id); });
  } else if (const std::optional<size_t> path = labelNamed(kPathColumn)) {
    std::ranges::stable_sort(tables_.rows, {}, [&](auto& row) { return row.labels[*path]; });
  }
}

void ServerResults::placeRows(const LayerModel& model,
                              const std::multimap<std::string, Samples>& data) {
  const std::optional<size_t> id = labelNamed(kSampleColumn);
  const std::optional<size_t> label = id ? id : labelNamed(kPathColumn);
  if (!label) {
    throw Error(fmt::format(
        "the results do not say which sample each row is of; score with lamina script --keep {}, "
        "or for pictures --keep {}",
        kSampleColumn, kPathColumn));
  }
  const auto pictures = id ? std::map<std::string, int64_t>{} : samplesByPicture(model, data);
  std::map<int64_t, size_t>& places = places_.emplace();
  for (size_t i = 0; i < tables_.rows.size(); ++i) {
    const std::string cell = tables_.rows[i].labels[*label].value_or("");
    const int64_t sample =
        id ? sampleNumberIn(tables_.rows[i], *id) - 1 : sampleAtPath(pictures, cell);
    if (!places.emplace(sample, i).second) {
      throw Error(fmt::format("the results have {} {} twice", tables_.labels[*label].name, cell));
    }
  }
}

std::optional<Sample> ServerResults::take(int64_t row) {
  if (!places_) {
    if (taken_ == tables_.rows.size()) {
      throw Error(fmt::format("the results have {}, but the data has more samples",
                              counted(std::ssize(tables_.rows), "row")));
    }
    return std::move(tables_.rows[taken_++].values);
  }
  const auto found = places_->extract(row);
  taken_ += found ? 1 : 0;
  return found ? std::optional(std::move(tables_.rows[found.mapped()].values)) : std::nullopt;
}

void ServerResults::requireAllTaken() const {
  if (taken_ < tables_.rows.size()) {
    throw Error(
        fmt::format("the data has no sample for {} of the results; give the data that was prepared",
                    counted(static_cast<int64_t>(tables_.rows.size() - taken_), "row")));
  }
}

}  // namespace lamina
