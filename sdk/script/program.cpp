#include "sdk/script/program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "lamina/error.hpp"
#include "layers/questions.hpp"
#include "sdk/script/casl.hpp"
#include "sdk/script/forms.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/self_check_step.hpp"
#include "sdk/script/server_habits.hpp"
#include "sdk/script/store_code.hpp"
#include "sdk/script/table_steps.hpp"

namespace lamina {
namespace {

/// The limit of a fixed-width column, in bytes.
constexpr size_t kLongestLabel = 32767;

/// The most values of a row that are worth printing.
constexpr int64_t kMostPrinted = 100;

constexpr const char* kMaskParameter = "outputImageType";
constexpr const char* kGpuParameter = "gpuModel";

class Program {
 public:
  Program(const Json& plan, const ScriptOptions& options)
      : plan_(plan),
        options_(options),
        model_(plan["model"].get<std::string>()),
        weights_(model_ + "_weights"),
        imported_(model_ + "_imported"),
        labels_(model_ + "_labels"),
        labelTable_(labelTableOf(plan)),
        rawLabels_(labelTable_ == LabelTable::Cast ? model_ + "_names" : labels_),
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
    if (labelTable_ != LabelTable::None) {
      uploadLabels();
    }
    out_.line().line("proc cas;").indent(2);
    if (differs(question::kHexLiterals)) {
      out_.forbidHex();
    }
    settings();
    build();
    importWeights();
    if (const Json& check = plan_["selfCheck"]; !check.is_null()) {
      writeSelfCheck(out_, check, model_, weights_);
    }
    swapHead();
    train();
    exportStore();
    score();
    out_.indent(-2);
    return out_.line("run;").line("quit;").finish();
  }

 private:
  bool differs(std::string_view question) const { return plan_["server"].contains(question); }

  bool isRnn() const { return plan_["type"] == nameOf(ModelType::Rnn); }

  /// Asks the server, and gives code for a number that is 0 if the action lacks the parameter.
  std::string findParameter(std::string_view action, std::string_view parameter) {
    out_.comment(fmt::format("Not every server has {}.", parameter));
    out_.line("builtins.reflect result=found status=rc / actionSet='deepLearn',");
    out_.word(fmt::format("action='{}';", action));
    return fmt::format("index(lowcase(casl2json(found)), '{}')", lowered(parameter));
  }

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
    out_.loadActionSet("deepLearn");
    if (isRnn()) {
      out_.failIf(findParameter("dlImportModelWeights", kGpuParameter) + " < 1",
                  fmt::format("this server's dlImportModelWeights has no {}, so it imports no "
                              "model of type RNN; convert with --unroll",
                              kGpuParameter));
    }
    out_.comment("Without its old weights, a model that fails half way cannot be scored.");
    out_.drop(weights_);
    if (plan_["keepsImported"] == true) {
      out_.drop(imported_);
    }
    out_.call("deepLearn.buildModel", {{"model", replacing(model_)}, {"type", plan_["type"]}});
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
    if (!entry["layer"].contains(kMaskParameter)) {
      out_.call("deepLearn.addLayer", parameters);
      return;
    }
    out_.begin(fmt::format("if {} > 0 then", findParameter("addLayer", kMaskParameter)));
    out_.call("deepLearn.addLayer", parameters);
    out_.end();
    out_.begin("else");
    out_.line(
        "print 'NOTE: This server gives no picture of the classes, but a column for each cell.';");
    parameters["layer"].erase(kMaskParameter);
    out_.call("deepLearn.addLayer", parameters);
    out_.end();
  }

  void importWeights() {
    Json parameters = {
        {"model", model_}, {"modelWeights", replacing(weights_)}, {"formatType", "KERAS"}};
    if (labelTable_ == LabelTable::Cast) {
      out_.line().comment("DLPy's label table has an int64 column, which a DATA step cannot make.");
      out_.loadActionSet("fedSql");
      out_.call("fedSql.execDirect", {{"query", labelCastQuery(rawLabels_, labels_)}});
      out_.drop(rawLabels_);
    }
    if (labelTable_ != LabelTable::None) {
      parameters["labelTable"] = {{"name", labels_}};
    }
    if (!plan_["dataSpecs"].is_null()) {
      parameters["dataSpecs"] = plan_["dataSpecs"];
    }
    if (isRnn()) {
      parameters[kGpuParameter] = false;
    }
    out_.line();
    out_.call("deepLearn.dlImportModelWeights", parameters,
              {"caslib=weightsCaslib", "weightFilePath=weightsPath"});
  }

  void swapHead() {
    if (const Json& head = plan_["newHead"]; !head.is_null()) {
      out_.line().comment(
          "The file has no weights for the new output layer, so it comes only now.");
      out_.call("table.partition",
                {{"table", {{"name", weights_}}}, {"casOut", replacing(weights_)}});
      out_.call("deepLearn.removeLayer", {{"model", model_}, {"name", head["name"]}});
      addLayer(head);
    }
  }

  void train() {
    const Json& training = plan_["training"];
    if (training.is_null()) {
      return;
    }
    out_.line();
    checkPictures(out_, "trainTable", training["pictures"]);
    const Json& preparation = training["preparation"];
    if (!preparation.is_null()) {
      prepare("trainTable", training, "out of training");
      checkClasses(out_, rows_, preparation["complete"], training["classes"]);
    }
    if (plan_["keepsImported"] == true) {
      out_.comment(fmt::format(
          "Only the weights before training show the order of their table's rows. To go back to "
          "ONNX, save {} and {} as CSV, and give them to lamina export as --weights and "
          "--imported.",
          weights_, imported_));
      out_.call("table.partition",
                {{"table", {{"name", weights_}}}, {"casOut", replacing(imported_)}});
    }
    out_.comment(
        "freezeLayers holds the layers whose constants training would ruin. nThreads times the "
        "server's workers must divide totalMiniBatchSize.");
    callOnRows("deepLearn.dlTrain", training["parameters"], "trainTable", preparation);
  }

  void exportStore() {
    if (const Json& store = plan_["astore"]; !store.is_null()) {
      const auto table = store["parameters"]["casOut"]["name"].get<std::string>();
      out_.line().comment("The analytic store, as a table and as a file beside the weights.");
      out_.call("deepLearn.dlExportModel", store["parameters"]);
      out_.call(
          "table.save",
          {{"table", {{"name", table}}}, {"name", inFolder(table + ".sashdat")}, {"replace", true}},
          {"caslib=weightsCaslib"});
      out_.loadActionSet("aStore");
      out_.call("aStore.describe result=found", {{"rstore", {{"name", table}}}});
      out_.line("print")
          .text(fmt::format("NOTE: The key for setKey in {} is ", kStoreCodeFile))
          .word("found.Key[1, 'Key'];");
    }
  }

  void describeInput(const Json& input) {
    const Json& columns = input["columns"];
    const auto first = columns.front().get<std::string>();
    if (input["kind"] == "length") {
      out_.comment(fmt::format("A row's number of tokens comes from {}{}.", printable(first),
                               columns.size() > 1 ? " and the rest of that mask" : ""));
      return;
    }
    const auto layer = input["layer"].get<std::string>();
    if (input["kind"] == "image") {
      out_.comment(fmt::format("Layer {} reads pictures from the column {}.", layer, first));
    } else if (columns.size() > 1) {
      out_.comment(fmt::format("Layer {} reads {} columns, from {} to {}.", layer, columns.size(),
                               first, columns.back().get<std::string>()));
    }
  }

  void requireComputedColumns() const {
    if (differs(question::kComputedColumns)) {
      throw Error(
          "the rows of a table cannot be prepared, as this server failed the probe's computed "
          "columns; pass them as data to Python's lamina.score");
    }
  }

  /// `part` of the plan has the `preparation` and its `checks`. `table` is a variable.
  void prepare(std::string_view table, const Json& part, std::string_view ofIncomplete) {
    requireComputedColumns();
    prepareRows(out_, table, part["preparation"], part["checks"], rows_);
    out_.count(fmt::format("'{}'", rows_), part["preparation"]["incomplete"],
               fmt::format("Rows left {}, as a value is missing", ofIncomplete));
  }

  /// On the prepared rows, which are then dropped, or else on the table in the variable `table`.
  void callOnRows(std::string_view action, Json parameters, std::string_view table,
                  const Json& preparation) {
    if (preparation.is_null()) {
      out_.call(action, parameters, {fmt::format("table={{name={}}}", table)});
      return;
    }
    parameters["table"] = {{"name", rows_}, {"where", preparation["complete"]}};
    out_.call(action, parameters);
    out_.drop(rows_);
  }

  void showScores() {
    int64_t values = 0;
    bool hasMap = false;
    for (size_t i = 0; const Json& output : plan_["outputs"]) {
      values += elementCount(plan_["tensors"]["outputs"][i++]["shape"].get<Shape>());
      hasMap = hasMap || output["kind"] == "map";
    }
    if (hasMap || values > kMostPrinted) {
      out_.comment(fmt::format("The scores in {} are too wide to print.", scores_));
    } else {
      out_.call("table.fetch", {{"table", {{"name", scores_}}}, {"to", 10}});
    }
  }

  void score() {
    const Json& preparation = plan_["preparation"];
    const bool computes = !preparation.is_null() || !plan_["spelling"].is_null();
    if (computes && !options_.scoreTable.empty()) {
      requireComputedColumns();
    }
    if (computes && differs(question::kComputedColumns)) {
      out_.line();
      out_.failIf("scoreTable ne ''", "this server cannot prepare the rows of a table");
      return;
    }
    out_.line().comment("To score a table, name it in scoreTable above.");
    if (const Json& command = plan_["client"]["before"]; !command.is_null()) {
      out_.comment("It is taken as it is, and must come from: " + command.get<std::string>());
    }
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
    out_.begin("if scoreTable ne '' then");
    checkPictures(out_, "scoreTable", plan_["pictures"]);
    if (!preparation.is_null()) {
      prepare("scoreTable", plan_, "without a score");
    }
    callOnRows("deepLearn.dlScore", parameters, "scoreTable", preparation);
    for (const Json& map : plan_["renumbered"]) {
      renumberMap(out_, model_, model_ + "_maps", map);
    }
    if (!plan_["spelling"].is_null()) {
      spellLabels(out_, scores_, plan_["spelling"]);
    }
    showScores();
    if (const Json& command = plan_["client"]["after"]; !command.is_null()) {
      out_.line("print")
          .text("NOTE: For the model's outputs, save the results as CSV, and run: " +
                command.get<std::string>())
          .attach(";");
    }
    out_.end();
  }

  const Json& plan_;
  const ScriptOptions& options_;
  /// The names of tables, and how that of the labels is made.
  std::string model_;
  std::string weights_;
  std::string imported_;
  std::string labels_;
  LabelTable labelTable_;
  std::string rawLabels_;
  std::string rows_;
  std::string scores_;
  Casl out_;
};

}  // namespace

std::string programOf(const Json& plan, std::span<const std::string> notes,
                      const ScriptOptions& options) {
  return Program(plan, options).write(notes);
}

}  // namespace lamina
