#include "sdk/script/table_steps.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "sdk/script/forms.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/row_programs.hpp"

namespace lamina {
namespace {

constexpr std::string_view kEachColumn = "do col over found.ColumnInfo";

void checkColumns(Casl& out, std::string_view table, const Json& needs) {
  out.comment("Fails if the table lacks a column, which would otherwise count as missing values.");
  for (const auto& [type, columns] : needs.items()) {
    if (columns.empty()) {
      continue;
    }
    out.ask("table.columnInfo", table, {{"vars", columns}}, Json::object());
    if (type != "either") {
      const bool texts = type == "texts";
      out.begin(kEachColumn);
      out.failIf(fmt::format("index(col['Type'], 'char') {}", texts ? "< 1" : "> 0"),
                 fmt::format("the model takes {0}, so load this column as {0}: ", type),
                 "col['Column']");
      out.end();
    }
  }
}

}  // namespace

void checkPictures(Casl& out, std::string_view table, const Json& pictures) {
  if (!pictures.empty()) {
    out.comment("The server would stretch a picture of another size.");
    out.loadActionSet("image");
  }
  for (const Json& picture : pictures) {
    out.ask("image.summarizeImages", table, Json::object(), {{"image", picture["column"]}});
    out.line("off = 0;");
    for (const auto& [side, key] : {std::pair("Width", "width"), std::pair("Height", "height")}) {
      for (const char* end : {"min", "max"}) {
        out.line(fmt::format("if found.Summary[1, '{}{}'] ne {} then do; off = 1; end;", end, side,
                             picture[key].get<int64_t>()));
      }
    }
    out.failIf("off > 0", picture["error"].get<std::string>());
  }
}

void prepareRows(Casl& out, std::string_view table, const Json& preparation, const Json& checks,
                 const std::string& rows) {
  const std::string prepared = literalOf(rows);
  checkColumns(out, table, preparation["needs"]);
  Json renames = preparation["renames"];
  if (!renames.empty()) {
    out.comment("A program takes no name above 32 bytes, so it gets a copy with shorter ones.");
    Json columns = Json::array();
    for (const Json& some : preparation["needs"]) {
      columns.insert(columns.end(), some.begin(), some.end());
    }
    out.ask("table.partition", table, {{"vars", columns}}, {{"casOut", replacing(rows)}});
    out.call("table.alterTable", {{"name", rows}, {"columns", renames}});
  }
  out.comment("Finds missing values, and fills them and numbers texts where the model does.");
  out.compute(renames.empty() ? table : prepared, preparation, rows);
  if (!renames.empty()) {
    for (Json& column : renames) {
      column["name"].swap(column["rename"]);
    }
    out.call("table.alterTable", {{"name", rows}, {"columns", renames}});
  }
  out.loadActionSet("simple");
  out.require(prepared, checks);
  for (const Json& count : preparation["counts"]) {
    out.count(prepared, count["where"], count["note"].get<std::string>());
  }
}

void checkClasses(Casl& out, const std::string& rows, const Json& where, const Json& classes) {
  for (const Json& target : classes) {
    out.ask("simple.distinct", literalOf(rows), {{"where", where}},
            {{"inputs", Json::array({target["column"]})}});
    constexpr std::string_view kCount = "found.Distinct[1, 'NDistinct']";
    out.failIf(fmt::format("{} ne {}", kCount, target["count"].get<int64_t>()),
               target["error"].get<std::string>() + ", but it has ", kCount);
  }
}

void spellLabels(Casl& out, const std::string& scores, const Json& spelling) {
  const std::string table = literalOf(scores);
  out.comment("Spells the labels. Fails if the server has called a prediction otherwise.");
  out.ask("table.columnInfo", table, {{"vars", spelling["predictions"]}}, Json::object());
  out.loadActionSet("simple");
  out.require(table, spelling["checks"]);
  out.compute(table, spelling, scores);
}

void renumberMap(Casl& out, const std::string& model, const std::string& maps, const Json& map) {
  const auto layer = map["layer"].get<std::string>();
  const auto stem = map["stem"].get<std::string>();
  out.comment(fmt::format("Calls the values of {} {}0 and so on, in ONNX's order.", layer, stem));
  out.ask("table.fetch", literalOf(model), {{"where", layerFilter(layer)}}, {{"sasTypes", false}});
  out.line("prefix = cats('_layeract_', found.Fetch[1, '_DLLayerID_'], '_');");
  out.ask("table.columnInfo", literalOf(maps), Json::object(), Json::object());
  out.line("renames = {};").line("seen = 0;");
  out.begin(kEachColumn);
  out.begin("if index(lowcase(col['Column']), prefix) > 0 then");
  out.line("place = seen;");
  for (const Json& digits : map["moves"]) {
    out.line("place =");
    for (const char* joint = ""; const Json& digit : digits) {
      out.attach(std::exchange(joint, " +"))
          .word(fmt::format("mod(floor(place / {}), {}) * {}", digit["from"].get<int64_t>(),
                            digit["size"].get<int64_t>(), digit["to"].get<int64_t>()));
    }
    out.attach(";");
  }
  out.line("seen = seen + 1;");
  out.line(fmt::format("renames[seen] = {{name=col['Column'], rename=cats('{}', place)}};", stem));
  out.end();
  out.end();
  const auto size = map["size"].get<int64_t>();
  out.failIf(fmt::format("seen ne {}", size),
             fmt::format("layer {} has {} values, but the server gave ", layer, size), "seen");
  out.call("table.alterTable", {{"name", maps}}, {"columns=renames"});
}

}  // namespace lamina
