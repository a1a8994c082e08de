#include "sdk/script/program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "lamina/error.hpp"
#include "layers/questions.hpp"
#include "sdk/run/columns.hpp"
#include "sdk/script/forms.hpp"
#include "sdk/script/sas_writer.hpp"
#include "sdk/script/server_habits.hpp"

namespace lamina {
namespace {

using Json = nlohmann::ordered_json;

/// The limit of a fixed-width column, in bytes.
constexpr size_t kLongestLabel = 32767;

constexpr std::string_view kStopOnFailure =
    "if rc.severity > 1 then do; exit({severity=2, reason=5, statusCode=5}); end;";

class Program {
 public:
  Program(const Json& plan, const ScriptOptions& options)
      : plan_(plan),
        options_(options),
        model_(plan["model"].get<std::string>()),
        weights_(model_ + "_weights"),
        labels_(model_ + "_labels"),
        rawLabels_(model_ + "_names"),
        rows_(model_ + "_rows"),
        scores_(model_ + "_scores") {}

  std::string write(std::span<const std::string> notes) {
    out_.comment(fmt::format(
        "Written by lamina. Makes the tables {} and {} in the active caslib. It needs a CAS "
        "session, and the weights file where the first lines of PROC CAS say.",
        model_, weights_));
    for (const std::string& note : notes) {
      out_.comment("Note: " + note + ".");
    }
    if (hasLabels()) {
      uploadLabels();
    }
    out_.line().line("proc cas;").indent(2);
    if (differs(question::kHexLiterals)) {
      out_.forbidHex();
    }
    settings();
    build();
    importWeights();
    swapHead();
    train();
    exportStore();
    score();
    out_.indent(-2);
    return out_.line("run;").line("quit;").finish();
  }

 private:
  bool differs(std::string_view question) const { return plan_["server"].contains(question); }
  bool hasLabels() const { return !plan_["labels"].empty() && !differs(question::kLabelCast); }

  size_t labelWidth() const {
    size_t width = 1;
    for (const Json& label : plan_["labels"]) {
      width = std::max(width, label.get_ref<const std::string&>().size());
    }
    if (width > kLongestLabel) {
      throw Error(
          fmt::format("a label has {} bytes, but SAS holds at most {}", width, kLongestLabel));
    }
    return width;
  }

  /// `variables` are further parameters, as code.
  void call(std::string_view action, const Json& parameters,
            std::initializer_list<std::string_view> variables = {}) {
    out_.line(fmt::format("{} status=rc /", action)).parameters(parameters);
    for (const std::string_view variable : variables) {
      out_.attach(",").word(variable);
    }
    out_.attach(";").line(kStopOnFailure);
  }

  void loadActionSet(const char* name) { call("builtins.loadActionSet", {{"actionSet", name}}); }
  void drop(const std::string& table) {
    call("table.dropTable", {{"name", table}, {"quiet", true}});
  }

  void uploadLabels() {
    out_.line().line(fmt::format("data work.{};", rawLabels_)).indent(2);
    out_.line(fmt::format("length label_id 8 label $ {};", labelWidth()));
    for (int64_t id = 0; const Json& label : plan_["labels"]) {
      out_.line(fmt::format("label_id = {}; label =", id++))
          .value(label)
          .attach(";")
          .word("output;");
    }
    out_.indent(-2);
    out_.line("run;").line().line("proc casutil;");
    out_.line(fmt::format("  load data=work.{0} casout='{0}' replace;", rawLabels_)).line("quit;");
  }

  std::string inFolder(const std::string& file) const {
    const std::string& folder = options_.folder;
    return folder + (folder.empty() || folder.ends_with('/') ? "" : "/") + file;
  }

  void settings() {
    out_.line("weightsCaslib =").text(options_.caslib).attach(";");
    out_.line("weightsPath =").text(inFolder(plan_["weights"])).attach(";");
    if (options_.training) {
      out_.line("trainTable =").text(options_.training->table).attach(";");
    }
    out_.line("scoreTable =").text(options_.scoreTable).attach(";");
  }

  void build() {
    out_.line();
    loadActionSet("deepLearn");
    out_.comment("Without its old weights, a model that fails half way cannot be scored.");
    drop(weights_);
    call("deepLearn.buildModel", {{"model", replacing(model_)}, {"type", "CNN"}});
    out_.line();
    for (const Json& entry : plan_["layers"]) {
      addLayer(entry);
    }
  }

  void addLayer(const Json& entry) {
    Json parameters = {{"model", model_}};
    parameters.update(entry);
    if (entry["srcLayers"].empty()) {
      parameters.erase("srcLayers");
    }
    call("deepLearn.addLayer", parameters);
  }

  void importWeights() {
    Json parameters = {
        {"model", model_}, {"modelWeights", replacing(weights_)}, {"formatType", "KERAS"}};
    if (hasLabels()) {
      out_.line().comment("The label table needs an int64 column, which a DATA step cannot make.");
      loadActionSet("fedSql");
      call("fedSql.execDirect", {{"query", labelCastQuery(rawLabels_, labels_)}});
      drop(rawLabels_);
      parameters["labelTable"] = {{"name", labels_}};
    }
    if (!plan_["dataSpecs"].is_null()) {
      parameters["dataSpecs"] = plan_["dataSpecs"];
    }
    out_.line();
    call("deepLearn.dlImportModelWeights", parameters,
         {"caslib=weightsCaslib", "weightFilePath=weightsPath"});
  }

  void swapHead() {
    if (const Json& head = plan_["newHead"]; !head.is_null()) {
      out_.line().comment(
          "The file has no weights for the new output layer, so it comes only now.");
      call("table.partition", {{"table", {{"name", weights_}}}, {"casOut", replacing(weights_)}});
      call("deepLearn.removeLayer", {{"model", model_}, {"name", head["name"]}});
      addLayer(head);
    }
  }

  void train() {
    const Json& training = plan_["training"];
    if (training.is_null()) {
      return;
    }
    out_.line().comment("freezeLayers holds the layers whose constants training would ruin.");
    Json parameters = training["parameters"];
    if (const Json& preparation = plan_["preparation"]; preparation.is_null()) {
      call("deepLearn.dlTrain", parameters, {"table={name=trainTable}"});
    } else {
      prepareRows(preparation, "trainTable", training["targets"], "out of training");
      parameters["table"] = {{"name", rows_}, {"where", preparation["complete"]}};
      call("deepLearn.dlTrain", parameters);
      drop(rows_);
    }
  }

  void exportStore() {
    if (const Json& store = plan_["astore"]; !store.is_null()) {
      const auto table = store["parameters"]["casOut"]["name"].get<std::string>();
      out_.line().comment("The analytic store, as a table and as a file beside the weights.");
      call("deepLearn.dlExportModel", store["parameters"]);
      call(
          "table.save",
          {{"table", {{"name", table}}}, {"name", inFolder(table + ".sashdat")}, {"replace", true}},
          {"caslib=weightsCaslib"});
    }
  }

  void describeInput(const Json& input) {
    const auto layer = input["layer"].get<std::string>();
    const Json& columns = input["columns"];
    const auto first = columns.front().get<std::string>();
    if (input["kind"] == "image") {
      out_.comment(fmt::format("Layer {} reads pictures from the column {}.", layer, first));
    } else if (columns.size() > 1) {
      out_.comment(fmt::format("Layer {} reads {} columns, from {} to {}.", layer, columns.size(),
                               first, columns.back().get<std::string>()));
    }
  }

  /// Sets the variable `program`, a statement to a line.
  void assignProgram(const Json& step) {
    out_.line("program =").indent(2);
    for (const char* joint = ""; const Json& statement : step["statements"]) {
      out_.attach(std::exchange(joint, " ||")).line(" ").text(statement.get<std::string>() + " ");
    }
    out_.attach(";").indent(-2);
  }

  /// Copies a table with the columns that a step of the plan computes. `table` is code.
  void compute(std::string_view table, const Json& step, Json parameters,
               const std::string& result) {
    assignProgram(step);
    parameters["computedVars"] = step["computedVars"];
    out_.line("table.partition status=rc /")
        .parameters({{"casOut", replacing(result)}})
        .attach(",");
    out_.word(fmt::format("table={{name={},", table)).word("computedVarsProgram=program,");
    out_.parameters(parameters).attach("};").line(kStopOnFailure);
  }

  void countRows(const Json& where) {
    out_.line("filter =").value(where).attach(";");
    out_.line(fmt::format(
        "simple.numRows result=found status=rc / table={{name='{}', where=filter}};", rows_));
    out_.line(kStopOnFailure).line("if found.numrows > 0 then do;");
  }

  /// Each once, whatever its letter case.
  Json keptAnd(const std::vector<std::string>& kept, const Json& entries, const char* key) const {
    UniqueNames seen;
    Json columns = Json::array();
    const auto add = [&](const std::string& column) {
      if (!seen.isTaken(column)) {
        seen.reserve(column);
        columns.push_back(column);
      }
    };
    std::ranges::for_each(kept, add);
    for (size_t i = 0; i < plan_["inputs"].size(); ++i) {
      std::ranges::for_each(entries[i][key].get<std::vector<std::string>>(), add);
    }
    return columns;
  }

  /// Stops if a row holds what the layers cannot take. `table` is a variable.
  void prepareRows(const Json& preparation, std::string_view table,
                   const std::vector<std::string>& kept, std::string_view ofIncomplete) {
    out_.comment(
        "Fails if the table lacks a column, which would otherwise count as missing values.");
    out_.line(fmt::format("table.columnInfo result=found status=rc / table={{name={},", table));
    out_.parameters({{"vars", keptAnd(kept, plan_["inputs"], "columns")}})
        .attach("};")
        .line(kStopOnFailure);
    out_.comment("Finds missing values, and fills them and numbers texts where the model does.");
    Json columns = keptAnd(kept, plan_["dataSpecs"], "data");
    columns.push_back(preparation["computedVars"].back());
    compute(table, preparation, {{"vars", std::move(columns)}}, rows_);
    loadActionSet("simple");
    for (const Json& check : plan_["checks"]) {
      countRows(check["where"]);
      out_.indent(2);
      out_.line("print").text("ERROR: " + check["error"].get<std::string>()).attach(";");
      out_.line("exit({severity=2, reason=5, statusCode=5});").indent(-2);
      out_.line("end;");
    }
    countRows(preparation["incomplete"]);
    out_.line(fmt::format("  print 'NOTE: Rows left {}, as a value is missing: ' found.numrows;",
                          ofIncomplete));
    out_.line("end;");
  }

  void score() {
    out_.line().comment("To score a table, name it in scoreTable above.");
    for (const Json& input : plan_["inputs"]) {
      describeInput(input);
    }
    Json parameters = {{"model", model_},
                       {"initWeights", weights_},
                       {"casOut", replacing(scores_)},
                       {"encodeName", true}};
    if (!options_.keep.empty()) {
      parameters["copyVars"] = options_.keep;
    }
    if (const Json maps = layersInColumns(plan_); !maps.empty()) {
      if (!options_.keep.empty() && differs(question::kCopyVars)) {
        throw Error(
            "--keep cannot tell the rows of a map apart, as this server copies no columns to it; "
            "score with Python's lamina.score");
      }
      out_.comment(fmt::format(
          "The values of {} go to the table {}_maps, a column for each, and not to {}. Only the "
          "columns in copyVars (lamina script --keep) tell its rows apart.",
          fmt::join(maps.get<std::vector<std::string>>(), ", "), model_, scores_));
      parameters["layerOut"] = replacing(model_ + "_maps");
      parameters["layerImageType"] = "WIDE";
      parameters["layers"] = maps;
    }
    out_.line("if scoreTable ne '' then do;").indent(2);
    if (const Json& preparation = plan_["preparation"]; preparation.is_null()) {
      call("deepLearn.dlScore", parameters, {"table={name=scoreTable}"});
    } else {
      prepareRows(preparation, "scoreTable", options_.keep, "without a score");
      parameters["table"] = {{"name", rows_}, {"where", preparation["complete"]}};
      call("deepLearn.dlScore", parameters);
      drop(rows_);
    }
    if (!plan_["spelling"].is_null()) {
      out_.comment("Spells the labels.");
      compute(fmt::format("'{}'", scores_), plan_["spelling"], Json::object(), scores_);
    }
    call("table.fetch", {{"table", {{"name", scores_}}}, {"to", 10}});
    out_.indent(-2);
    out_.line("end;");
  }

  const Json& plan_;
  const ScriptOptions& options_;
  /// The names of tables.
  std::string model_;
  std::string weights_;
  std::string labels_;
  std::string rawLabels_;
  std::string rows_;
  std::string scores_;
  SasWriter out_;
};

}  // namespace

std::string programOf(const Json& plan, std::span<const std::string> notes,
                      const ScriptOptions& options) {
  return Program(plan, options).write(notes);
}

}  // namespace lamina
