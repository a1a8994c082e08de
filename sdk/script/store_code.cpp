#include "sdk/script/store_code.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.hpp"
#include "lamina/error.hpp"
#include "layers/categories.hpp"
#include "layers/legality.hpp"
#include "sdk/script/ds2.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/row_programs.hpp"
#include "sdk/script/server_habits.hpp"

namespace lamina {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kDs2Number = "double";
constexpr const char* kDs2Text = "varchar(32767) character set utf8";
constexpr const char* kDs2Picture = "varbinary";

Json describeVariable(const Ds2Variable& variable, const char* role, const std::string& meaning) {
  const std::string type = lowered(variable.type);
  const bool isText = type.find("char") != std::string::npos;
  const bool isNumber = !isText && type.find("binary") == std::string::npos;
  const char* otherwise = isText ? "string" : "binary";
  const Names words = split(type, "()");
  Json entry = {{"name", variable.name},
                {"role", role},
                {"level", isNumber ? "interval" : "nominal"},
                {"type", isNumber ? "decimal" : otherwise},
                {"description", meaning}};
  if (isNumber || words.size() > 1) {
    entry["length"] = isNumber ? sizeof(double) : parseNumber<size_t>(words[1]).value_or(0);
  }
  return entry;
}

std::string describeRule(const InputPlan& input, int64_t element) {
  const ValueRule& rule = input.at(element);
  std::string meaning =
      fmt::format("Element {} of the input {}", element, printable(input.binding.view.tensor));
  if (holdsTexts(input.binding)) {
    return fmt::format("{}, which knows {}", meaning,
                       counted(std::ssize(input.binding.categories), "text"));
  }
  if (rule.whole) {
    meaning +=
        fmt::format(", a whole number from {:.0f} to {:.0f}", rule.whole->low, rule.whole->high);
  }
  return meaning + (rule.fill ? "; may be missing" : "; must not be missing");
}

/// The predictions under the names that `dlScore` gives them, as far as those are known.
std::vector<Ds2Variable> expectedOutputs(const LayerModel& model, const Json& plan) {
  const bool isTrained = !plan["training"].is_null();
  const Json& specs = isTrained ? plan["training"]["parameters"]["dataSpecs"] : plan["dataSpecs"];
  std::vector<Ds2Variable> outputs;
  std::set<LayerId> seen;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const Json& output = plan["outputs"][i];
    if (!seen.insert(model.outputs[i].layer).second || output["kind"] == "map") {
      continue;
    }
    Names targets = output["columns"];
    for (const Json& spec : specs) {
      targets = isTrained && spec["layer"] == output["layer"] ? spec["data"].get<Names>() : targets;
    }
    if (output["kind"] == "values") {
      for (const std::string& target : targets) {
        outputs.push_back({"P_" + target, kDs2Number});
      }
      continue;
    }
    size_t width = kLongestName;
    const Names labels = plan["labels"];
    for (const std::string& label : labels) {
      width = std::max(width, label.size());
    }
    // Training names the classes after those of its table.
    const int64_t classes = isTrained ? 0 : model.layers[model.outputs[i].layer].shape.size();
    const bool labelled = labelTableOf(plan) != LabelTable::None && std::ssize(labels) == classes;
    for (int64_t place = 0; place < classes; ++place) {
      outputs.push_back(
          {"P_" + targets[0] + (labelled ? labels[place] : fmt::to_string(place)), kDs2Number});
    }
    outputs.push_back({"I_" + targets[0], fmt::format("nchar({})", width)});
  }
  return outputs;
}

class StoreCode {
 public:
  StoreCode(const Json& plan, Preparation preparation, Names& warnings)
      : plan_(plan),
        steps_(preparation.toJson()),
        checks_(preparation.checks()),
        names_(preparation.names()),
        warnings_(warnings) {}

  void addInputs(const TablePlan& table) {
    const bool arePrepared = plan_["client"]["prepare"];
    for (size_t i = 0; const InputPlan& input : table.inputs) {
      const Json& columns = plan_["inputs"][i++]["columns"];
      const std::string tensor = printable(input.binding.view.tensor);
      if (input.binding.preprocessing) {
        addInput({columns[0], kDs2Picture}, "The picture " + tensor, /*declared=*/false);
      } else if (arePrepared) {
        for (const Json& column : columns) {
          addInput({column, kDs2Number}, "From lamina prepare, for " + tensor, /*declared=*/true);
        }
      } else {
        addSources(input);
      }
    }
    if (arePrepared && table.length) {
      addInput({table.length->column, kDs2Number}, "The number of tokens", /*declared=*/true);
    }
    if (!steps_.is_null()) {
      for (const Json& column : steps_["renames"]) {
        const std::string name = column["name"];
        renames_[lowered(column["rename"].get<std::string>())] = nameInCode(name);
      }
      std::ranges::for_each(steps_["computedVars"], [&](auto& name) { addScratch(name); });
    }
  }

  void addOutputs(const StoreInterface& store) {
    key_ = store.key;
    for (const Ds2Variable& output : store.outputs) {
      if (!isSafeInDs2(output.name)) {
        warnings_.push_back(fmt::format(
            "the store's code leaves out the output {:?}, whose name SAS could take for code",
            output.name));
      } else if (!declared_.isTaken(output.name)) {
        addOutput(output, "From the analytic store");
      }
    }
    // The store may list the targets that it was trained on.
    for (const Ds2Variable& input : store.inputs) {
      if (!declared_.isTaken(input.name) && isSafeInDs2(input.name)) {
        declare(input);
      }
    }
    addSpelling();
    unscored_ = names_.take("_unscored_");
    addOutput({unscored_, kDs2Text}, "Why the row has no score; empty if it has one");
  }

  Json files() const {
    const auto dump = [](const Json& json) {
      return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
    };
    return {{"inputVar.json", dump(inputs_)},
            {"outputVar.json", dump(outputs_)},
            {kStoreCodeFile, code()}};
  }

 private:
  std::string nameInCode(const std::string& column) const {
    const auto renamed = renames_.find(lowered(column));
    return renamed == renames_.end() ? column : renamed->second;
  }

  void declare(const Ds2Variable& variable) {
    declared_.reserve(variable.name);
    names_.reserve(variable.name);
    declarations_.push_back(variable);
  }

  void addScratch(const std::string& name) {
    declare({name, kDs2Number});
    scratch_.push_back(name);
  }

  /// One that is not `declared` has the type that the table gives it.
  void addInput(const Ds2Variable& column, const std::string& meaning, bool declared) {
    if (declared_.isTaken(column.name)) {
      return;
    }
    declared_.reserve(column.name);
    if (declared) {
      declare(column);
    }
    inputs_.push_back(describeVariable(column, "input", meaning));
  }

  void addSources(const InputPlan& input) {
    const Json& either = steps_["needs"]["either"];
    for (int64_t element = 0; const std::string& source : input.sources) {
      if (!isSafeInDs2(source) && !renames_.contains(lowered(source))) {
        renames_[lowered(source)] = names_.take(plainName(source), kLongestName);
        warnings_.push_back(
            fmt::format("SAS could take the name of the column {:?} for code, so the store's code "
                        "reads it as {}",
                        source, nameInCode(source)));
      }
      addInput({nameInCode(source), holdsTexts(input.binding) ? kDs2Text : kDs2Number},
               describeRule(input, element++), std::ranges::count(either, Json(source)) == 0);
    }
  }

  void addOutput(const Ds2Variable& column, const std::string& meaning) {
    declare(column);
    outputs_.push_back(describeVariable(column, "output", meaning));
  }

  /// Its columns get the prefix of SAS's classes, as a table of raw rows often has one of the name.
  void addSpelling() {
    const Json& spelling = plan_["spelling"];
    if (spelling.is_null() || !std::ranges::all_of(spelling["predictions"], [&](const Json& name) {
          return declared_.isTaken(name.get<std::string>());
        })) {
      return;
    }
    spelling_ = spelling;
    addScratch(spelt_["_best_"] = names_.take("_best_"));
    for (const Json& column : spelling["computedVars"]) {
      const std::string name = column;
      addOutput({spelt_[lowered(name)] = names_.take("I_" + name, kLongestName), kDs2Text},
                "The text that the predictions stand for");
    }
  }

  void explain(SasWriter& out, const std::string& where, const std::string& why) const {
    writeInDs2(out, fmt::format("if {} then {} = {};", where, unscored_, literalOf(why)), {});
  }

  void beginIfScored(SasWriter& out) const {
    out.line(fmt::format("if missing({}) then do;", ds2Name(unscored_))).indent(2);
  }

  static void endBlock(SasWriter& out) {
    out.indent(-2);
    out.line("end;");
  }

  void writeRun(SasWriter& out) const {
    out.line("set sasep.in;");
    writeInDs2(out, unscored_ + " = ' ';", {});
    if (!steps_.is_null()) {
      for (const Json& statement : steps_["statements"]) {
        writeInDs2(out, statement.get<std::string>(), renames_);
      }
      explain(out, steps_["incomplete"], "a value is missing that the model does not handle");
    }
    for (const Json& check : checks_) {
      explain(out, check["where"], check["error"]);
    }
    beginIfScored(out);
    out.line("sc.scoreRecord();");
    if (!spelling_.is_null()) {
      for (const Json& check : spelling_["checks"]) {
        explain(out, check["where"], check["error"]);
      }
      endBlock(out);
      beginIfScored(out);
      for (const Json& statement : spelling_["statements"]) {
        if (const std::string text = statement; !text.ends_with(" varchar(*);")) {
          writeInDs2(out, text, spelt_);
        }
      }
    }
    endBlock(out);
  }

  std::string code() const {
    SasWriter out;
    out.comment(
        "Written by lamina, for the parameter ds2Code of aStore.score. It needs UTF-8. "
        "inputVar.json and outputVar.json describe its columns.");
    out.line("data sasep.out;").indent(2);
    out.line("dcl package score sc();");
    for (const Ds2Variable& variable : declarations_) {
      out.line(fmt::format("dcl {} {};", variable.type, ds2Name(variable.name)));
    }
    if (!scratch_.empty()) {
      out.line("drop");
      std::ranges::for_each(scratch_, [&](const std::string& name) { out.word(ds2Name(name)); });
      out.attach(";");
    }
    out.line("varlist allvars [_all_];").line().line("method init();").indent(2);
    out.line("sc.setvars(allvars);").line(fmt::format("sc.setKey(n{});", literalOf(key_)));
    endBlock(out);
    out.line().line("method run();").indent(2);
    writeRun(out);
    endBlock(out);
    out.indent(-2);
    return out.line("enddata;").finish();
  }

  const Json& plan_;
  /// The preparation of the inputs, and its checks.
  Json steps_;
  Json checks_;
  Json spelling_;
  UniqueNames names_;
  Names& warnings_;
  /// What the code calls the variables of the preparation, and of the spelling, by lower case.
  std::map<std::string, std::string> renames_;
  std::map<std::string, std::string> spelt_;
  UniqueNames declared_;
  std::vector<Ds2Variable> declarations_;
  Names scratch_;
  std::string key_;
  std::string unscored_;
  Json inputs_ = Json::array();
  Json outputs_ = Json::array();
};

void requireSameInputs(const TablePlan& table, const StoreInterface& store) {
  UniqueNames known;
  std::ranges::for_each(store.inputs, [&](const Ds2Variable& one) { known.reserve(one.name); });
  for (const InputPlan& input : table.inputs) {
    for (const std::string& column : input.targets) {
      if (!input.binding.length && !known.isTaken(column)) {
        throw Error(fmt::format(
            "the store's code declares no column {}, so it is that of another model", column));
      }
    }
  }
}

}  // namespace

Json storeFilesOf(const LayerModel& model, const Json& plan, const Preparation& ofInputs,
                  const ScriptOptions& options, Names& warnings) {
  const TablePlan table(model, options.keep);
  StoreCode code(plan, ofInputs, warnings);
  code.addInputs(table);
  if (options.storeCode.empty()) {
    code.addOutputs({.key = kUnknownStoreKey, .outputs = expectedOutputs(model, plan)});
  } else {
    const StoreInterface store = readStoreCode(options.storeCode);
    requireSameInputs(table, store);
    code.addOutputs(store);
  }
  return code.files();
}

}  // namespace lamina
