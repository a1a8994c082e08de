#include "sdk/script/casl.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "sdk/script/forms.hpp"
#include "sdk/script/json.hpp"

namespace lamina {
namespace {

constexpr std::string_view kExit = "exit({severity=2, reason=5, statusCode=5});";

}  // namespace

void Casl::stopOnFailure() {
  attach(";").line(fmt::format("if rc.severity > 1 then do; {} end;", kExit));
}

void Casl::start(std::string_view action, const Json& parameters,
                 std::initializer_list<std::string_view> variables) {
  line(fmt::format("{} status=rc /", action)).parameters(parameters);
  for (const std::string_view variable : variables) {
    attach(",").word(variable);
  }
}

void Casl::call(std::string_view action, const Json& parameters,
                std::initializer_list<std::string_view> variables) {
  start(action, parameters, variables);
  stopOnFailure();
}

void Casl::attempt(std::string_view action, const Json& parameters,
                   std::initializer_list<std::string_view> variables) {
  begin("if rc.severity < 2 then");
  start(action, parameters, variables);
  attach(";");
  end();
}

void Casl::tidy(const std::string& table) {
  start("table.dropTable", {{"name", table}, {"quiet", true}}, {});
  attach(";");
}

void Casl::ask(std::string_view action, std::string_view table, const Json& view,
               const Json& parameters) {
  line(fmt::format("{} result=found status=rc /", action));
  word(fmt::format("table={{name={}", table)).attach(view.empty() ? "" : ",").parameters(view);
  attach(parameters.empty() ? "}" : "},").parameters(parameters);
  stopOnFailure();
}

void Casl::loadActionSet(const char* name) {
  call("builtins.loadActionSet", {{"actionSet", name}});
}

void Casl::drop(const std::string& table) {
  call("table.dropTable", {{"name", table}, {"quiet", true}});
}

void Casl::compute(std::string_view table, const Json& step, const std::string& result) {
  line("program =").indent(2);
  for (const char* joint = ""; const Json& statement : step["statements"]) {
    attach(std::exchange(joint, " ||")).line(" ").text(statement.get<std::string>() + " ");
  }
  attach(";").indent(-2);
  Json view = {{"computedVars", step["computedVars"]}};
  if (step.contains("vars")) {
    view["vars"] = step["vars"];
  }
  line("table.partition status=rc /").parameters({{"casOut", replacing(result)}}).attach(",");
  word(fmt::format("table={{name={},", table)).word("computedVarsProgram=program,");
  parameters(view).attach("}");
  stopOnFailure();
}

void Casl::countRows(std::string_view table, const Json& where) {
  line("filter =").value(where).attach(";");
  line(fmt::format("simple.numRows result=found status=rc / table={{name={}, where=filter}}",
                   table));
  stopOnFailure();
}

void Casl::require(std::string_view table, const Json& checks) {
  for (const Json& check : checks) {
    countRows(table, check["where"]);
    failIf("found.numrows > 0", check["error"].get<std::string>());
  }
}

void Casl::count(std::string_view table, const Json& where, std::string_view note) {
  countRows(table, where);
  begin("if found.numrows > 0 then");
  line("print").text(fmt::format("NOTE: {}: ", note)).word("found.numrows;");
  end();
}

void Casl::begin(std::string_view head) {
  line(head).attach(head.starts_with("do ") ? ";" : " do;").indent(2);
}

void Casl::end() {
  indent(-2);
  line("end;");
}

void Casl::failIf(std::string_view condition, std::string_view cause, std::string_view code) {
  begin(fmt::format("if {} then", condition));
  fail(cause, code);
  end();
}

void Casl::fail(std::string_view cause, std::string_view code) {
  line("print").text(fmt::format("ERROR: {}", cause));
  if (!code.empty()) {
    word(code);
  }
  attach(";").line(kExit);
}

}  // namespace lamina
