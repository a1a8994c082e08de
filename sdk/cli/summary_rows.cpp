#include "sdk/cli/summary_rows.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "base/text.hpp"
#include "layers/preprocessing.hpp"
#include "sdk/names.hpp"
#include "sdk/report/parts.hpp"
#include "sdk/report/text.hpp"
#include "sdk/run/columns.hpp"
#include "sdk/table/reader.hpp"

namespace lamina::cli {
namespace {

/// What is said of an input or output: the first line follows its name.
using EndLines = std::vector<std::string>;

std::string describeRange(const Binding& input) {
  const auto width = [](WholeRange range) {
    return static_cast<double>(range.high) - static_cast<double>(range.low);
  };
  const WholeRange narrowest = std::ranges::min(input.range, {}, width);
  return fmt::format("{}whole numbers from {} to {}",
                     input.range.size() > 1 ? "a range for each column; the narrowest is " : "",
                     narrowest.low, narrowest.high);
}

EndLines describeEnd(const Binding& end, const LayerModel& model) {
  EndLines lines{toString(end.view.shape)};
  if (end.length) {
    lines.front() += fmt::format(" as each row's length: {}", report::lengthText(*end.length));
    return lines;
  }
  const Layer& layer = model.layers[end.layer];
  // Numbered columns are named after the layer, and a single value after its tensor.
  if (layer.name != end.view.tensor && elementCount(end.view.shape) > 1) {
    lines.front() += " as layer " + layer.name;
  }
  if (model.type == ModelType::Rnn && layer.is<layer::Input>()) {
    lines.front() += fmt::format(", {} of {}", counted(layer.shape.height, "token"),
                                 counted(layer.shape.width, "value"));
  }
  if (!end.view.order.empty()) {
    lines.front() += ", in another order than ONNX's";
  }
  if (end.softmaxAdded) {
    lines.front() += ", with a softmax added (--head exact omits it)";
  }
  // The range of texts only counts their categories.
  if (!end.range.empty() && end.categories.empty()) {
    lines.front() += ", " + describeRange(end);
  }
  if (const auto& steps = end.preprocessing) {
    lines.push_back("will receive " + describePixels(*steps, layer.shape.channels));
    lines.push_back(describeOtherSizes(*steps));
  } else if (isSeries(end)) {
    lines.push_back(describeSeries(end));
  }
  return lines;
}

/// Neighbours of which the same is said share a row, as a table's columns do.
void addEndRows(std::vector<SummaryRow>& rows, std::string_view label,
                std::span<const Binding> ends,
                const std::function<EndLines(const Binding&)>& describe) {
  std::vector<std::pair<std::vector<std::string>, EndLines>> groups;
  for (const Binding& end : ends) {
    if (EndLines lines = describe(end); groups.empty() || groups.back().second != lines) {
      groups.emplace_back(std::vector<std::string>{}, std::move(lines));
    }
    groups.back().first.push_back(end.view.tensor);
  }
  for (const auto& [names, lines] : groups) {
    rows.push_back({label, names.size() == 1
                               ? fmt::format("'{}' {}", names.front(), lines.front())
                               : fmt::format("{}, each {}", listedNames(names), lines.front())});
    for (const std::string& line : std::span(lines).subspan(1)) {
      rows.push_back({"", line});
    }
  }
}

/// In the order in which the data passes them.
void addEndsAndParts(std::vector<SummaryRow>& rows, const LayerModel& model) {
  const std::vector<report::PartOfModel> parts = report::describeParts(model);
  const auto ofWhole = [](const Binding& end) { return EndLines{report::typeText(end)}; };
  const auto ofLayers = [&](const Binding& end) { return describeEnd(end, model); };
  if (model.pipeline) {
    addEndRows(rows, "input", model.pipeline->inputs, ofWhole);
  }
  if (!parts.empty() && parts.front().isFirst()) {
    rows.push_back({"first part", report::partText(parts.front())});
  }
  addEndRows(rows, model.pipeline ? "server takes" : "input", model.inputs, ofLayers);
  addEndRows(rows, model.pipeline ? "server gives" : "output", model.outputs, ofLayers);
  if (!parts.empty() && !parts.back().isFirst()) {
    rows.push_back({"last part", report::partText(parts.back())});
  }
  if (model.pipeline) {
    addEndRows(rows, "output", model.pipeline->outputs, ofWhole);
  }
}

}  // namespace

std::vector<SummaryRow> summaryRows(const Conversion& conversion, const ModelFiles& files) {
  const auto& [model, summary] = conversion;
  std::vector<SummaryRow> rows{
      {"layers",
       fmt::format("{}, of type {}", withThousands(summary.layers), nameOf(summary.type))},
      {"parameters", withThousands(summary.parameters)},
      {"multiply-adds",
       fmt::format("{} before, {} after", withThousands(summary.sourceMultiplyAdds),
                   withThousands(summary.multiplyAdds))},
      {"server memory", fmt::format("{} for one sample: {} cells, {} in the largest layer",
                                    report::memoryText(summary.cells), withThousands(summary.cells),
                                    withThousands(summary.largestMap))}};
  addEndsAndParts(rows, model);
  rows.push_back(
      {"assumptions", summary.assumptions.empty()
                          ? "none"
                          : fmt::format("{} (unconfirmed; lamina probe asks your server)",
                                        fmt::join(summary.assumptions, ", "))});
  rows.push_back({"files", files.layers.string()});
  for (const auto& file : {files.weights, files.before, files.after}) {
    if (!file.empty()) {
      rows.push_back({"", file.string()});
    }
  }
  for (const std::string& note : summary.advice) {
    rows.push_back({"note", note});
  }
  return rows;
}

}  // namespace lamina::cli
