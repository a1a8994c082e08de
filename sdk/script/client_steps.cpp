#include "sdk/script/client_steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/shell_word.hpp"
#include "base/text.hpp"
#include "layers/questions.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/run/whole_model.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/server_habits.hpp"

namespace lamina {
namespace {

using Names = std::vector<std::string>;

bool isPictureInput(const Binding& input) { return input.preprocessing.has_value(); }

/// But for the columns that `prepare` and `finish` see to themselves.
std::string keepOptions(const Names& columns) {
  std::string words;
  for (const std::string& column : columns) {
    if (column != kSampleColumn && column != kPathColumn) {
      const bool needsList = column.find_first_of(",[") != std::string::npos;
      const auto list = Json::array({column}).dump(-1, ' ', false, Json::error_handler_t::replace);
      words += " --keep " + printable(shellWord(needsList ? list : column));
    }
  }
  return words;
}

}  // namespace

ClientSteps::ClientSteps(const LayerModel& whole, const ScriptOptions& options)
    : model(whole), prepare(options.prepared) {
  if (const std::optional<Pipeline>& ends = model.pipeline) {
    // Only `prepare` numbers the rows, which `finish` must then find in the user's data.
    prepare = prepare || !ends->before.empty() || !WholeModel(model).carried().empty();
    finish = std::ranges::any_of(ends->outputs, [&](const Binding& output) {
      return bindingNamed(model.outputs, output.view.tensor) == nullptr;
    });
  }
}

ScriptOptions ClientSteps::withKey(ScriptOptions options) const {
  const bool picturesAlone = std::ranges::all_of(model.inputs, isPictureInput);
  const std::string key = picturesAlone ? kPathColumn : kSampleColumn;
  if ((prepare || (finish && picturesAlone)) && !model.server.contains(question::kCopyVars) &&
      std::ranges::count(options.keep, key, lowered) == 0) {
    options.keep.insert(options.keep.begin(), key);
  }
  return options;
}

Json ClientSteps::describe(const std::filesystem::path& layersJson, const Json& plan,
                           const ScriptOptions& options, Names& notes) const {
  const std::string layers = printable(shellWord(layersJson.string()));
  const bool picturesAlone = std::ranges::all_of(model.inputs, isPictureInput);
  const std::string data =
      std::ranges::any_of(wholeInputsOf(model), isSeries) ? "DATA --by KEYS --time TIME" : "DATA";
  const std::string kept = picturesAlone ? "" : keepOptions(options.keep);
  Json steps = {{"split", model.pipeline.has_value()},
                {"prepare", prepare},
                {"finish", finish},
                {"before", nullptr},
                {"after", nullptr}};
  if (prepare) {
    const std::string command = fmt::format("lamina prepare {} {} -o {}", layers, data,
                                            picturesAlone ? "fitted" : "rows.csv");
    steps["before"] = command + kept;
    notes.push_back(fmt::format("the server takes no raw {}; load what this writes: {}{}",
                                picturesAlone ? "pictures" : "rows", command, kept));
    if (options.training && !picturesAlone) {
      notes.push_back(fmt::format("the table to train on comes from: {}{}", command,
                                  keepOptions(plan["training"]["targets"])));
    }
    if (!picturesAlone && std::ranges::any_of(model.inputs, isPictureInput)) {
      notes.emplace_back(
          "that table only names the files of its pictures, which are in the folder rows; load "
          "them with image.loadImages, and join them to it");
    }
  }
  if (finish) {
    const auto name = plan["model"].get<std::string>();
    const Json maps = layersInColumns(plan);
    std::string tables = maps.size() < plan["outputs"].size() ? name + "_scores.csv " : "";
    tables += maps.empty() ? "" : name + "_maps.csv ";
    const std::string command =
        fmt::format("lamina finish {} {}{}-o results.csv{}", layers, tables,
                    prepare || picturesAlone ? "--data " + data + ' ' : "", kept);
    steps["after"] = command;
    notes.push_back(
        "the layers do not give the model's outputs; save the server's results as CSV, "
        "and run: " +
        command);
  }
  return steps;
}

}  // namespace lamina
