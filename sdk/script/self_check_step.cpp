#include "sdk/script/self_check_step.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "sdk/run/columns.hpp"
#include "sdk/script/forms.hpp"
#include "sdk/script/json.hpp"

namespace lamina {
namespace {

constexpr const char* kCheckRows = "lamina_check_rows";
constexpr const char* kCheckScores = "lamina_check_scores";
constexpr const char* kCheckValues = "lamina_check_values";

constexpr std::string_view kUnchecked = "WARNING: The model is loaded, but could not be checked: ";

/// A DATA step for the rows, which the column `key` numbers from 1.
std::string dataStepOf(const Json& check, const std::string& key) {
  std::string code = fmt::format("data {};", kCheckRows);
  for (size_t number = 1; const Json& row : check["rows"]) {
    code += fmt::format(" {} = {};", key, number++);
    for (size_t i = 0; const Json& column : check["columns"]) {
      code += fmt::format(" {} = {};", column.get<std::string>(), row[i++].get<double>());
    }
    code += " output;";
  }
  return code + " run;";
}

/// CASL counts from 1.
Json partsOf(const Json& check) {
  Json parts = Json::array();
  for (const Json& layer : check["compared"]) {
    Json places = Json::array();
    for (const Json& place : layer["places"]) {
      places.push_back(place.get<int64_t>() + 1);
    }
    parts.push_back({{"layer", layer["layer"]},
                     {"filter", layerFilter(layer["layer"])},
                     {"cells", layer["size"]},
                     {"tolerance", layer["tolerance"]},
                     {"places", std::move(places)},
                     {"scores", layer["values"]}});
  }
  return parts;
}

/// Of the layer `part`, in the row `scored`. To SAS a missing value is below any, and so differs.
void compareLayer(Casl& out) {
  out.line("prefix = 'none';");
  out.begin("do entry over found.Fetch");
  out.line("prefix = cats('_layeract_', entry['_DLLayerID_'], '_');");
  out.end();
  out.line("names = {};").line("seen = 0;");
  out.begin("do col over described.ColumnInfo");
  out.begin("if index(lowcase(col['Column']), prefix) > 0 then");
  out.line("seen = seen + 1;").line("names[seen] = col['Column'];");
  out.end();
  out.end();
  out.begin("if seen eq part.cells then");
  out.begin("do scored over fetched.Fetch");
  out.line("checked = checked + 1;").line("expected = part.scores[row];").line("i = 0;");
  out.begin("do place over part.places");
  out.line("i = i + 1;").line("got = scored[names[place]];");
  out.begin("if got < expected[i] - part.tolerance or got > expected[i] + part.tolerance then");
  out.line("differs = part.layer;").line("given = got;").line("wanted = expected[i];");
  out.end();
  out.end();
  out.end();
  out.end();
}

/// Each row is scored alone, as not every server copies a key to a layer's values.
void scoreEachRow(Casl& out, const Json& check, const std::string& model,
                  const std::string& weights, const std::string& key) {
  Json numbers = Json::array();
  while (numbers.size() < check["rows"].size()) {
    numbers.push_back(numbers.size() + 1);
  }
  Json layers = Json::array();
  for (const Json& layer : check["compared"]) {
    layers.push_back(layer["layer"]);
  }
  out.line("rows =").value(numbers).attach(";");
  out.begin("do row over rows");
  out.line(fmt::format("filter = cats('{}=', row);", key));
  out.attempt("deepLearn.dlScore",
              {{"model", model},
               {"initWeights", weights},
               {"casOut", replacing(kCheckScores)},
               {"layerOut", replacing(kCheckValues)},
               {"layerImageType", "WIDE"},
               {"layers", std::move(layers)}},
              {fmt::format("table={{name='{}', where=filter}}", kCheckRows)});
  const Json values = {{"name", kCheckValues}};
  out.attempt("table.columnInfo result=described", {{"table", values}});
  out.attempt("table.fetch result=fetched", {{"table", values}, {"sasTypes", false}});
  out.begin("do part over parts");
  out.attempt("table.fetch result=found", {{"sasTypes", false}},
              {fmt::format("table={{name='{}', where=part.filter}}", model)});
  out.begin("if rc.severity < 2 then");
  compareLayer(out);
  out.end();
  out.end();
  out.end();
}

}  // namespace

void writeSelfCheck(Casl& out, const Json& check, const std::string& model,
                    const std::string& weights) {
  out.line();
  if (!check["obstacle"].is_null()) {
    out.line("print").text(fmt::format("{}{}", kUnchecked, check["obstacle"].get<std::string>()));
    out.attach(";");
    return;
  }
  const size_t count = check["rows"].size();
  out.comment(fmt::format(
      "The self-check: the server must score {} made-up rows as lamina does. To leave it out, "
      "write the program with --no-self-check.",
      count));
  UniqueNames columns;
  for (const Json& column : check["columns"]) {
    columns.reserve(column.get<std::string>());
  }
  const std::string key = columns.take("_row_");
  out.line("program =").text(dataStepOf(check, key)).attach(";");
  out.line("parts =").value(partsOf(check)).attach(";");
  out.line("checked = 0;").line("differs = '';");
  out.attempt("builtins.loadActionSet", {{"actionSet", "dataStep"}});
  out.attempt("dataStep.runCode", {{"single", "yes"}}, {"code=program"});
  scoreEachRow(out, check, model, weights, key);
  for (const char* table : {kCheckRows, kCheckScores, kCheckValues}) {
    out.tidy(table);
  }
  out.begin("if differs ne '' then");
  out.tidy(weights);
  out.line("print 'ERROR: The server differs from lamina on a made-up row: layer ' differs");
  out.word("' gives ' given ', not ' wanted;");
  out.fail(check["advice"].get<std::string>());
  out.end();
  out.begin(fmt::format("if checked ne {} then", count * check["compared"].size()));
  out.line("print").text(fmt::format("{}a call failed, or its result lacks values", kUnchecked));
  out.attach(";");
  out.end();
  out.begin("else");
  out.line(fmt::format("print 'NOTE: The server scores {} made-up rows as lamina does.';", count));
  out.end();
}

}  // namespace lamina
