#include "sdk/script/spelling.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "layers/legality.hpp"
#include "sdk/script/json.hpp"
#include "sdk/script/row_programs.hpp"

namespace lamina {
namespace {

using Names = std::vector<std::string>;

/// The first of several equal values wins, and a single one is the chance of the second class.
void chooseBest(const std::string& name, const Names& texts, const Names& predictions,
                Names& statements) {
  if (predictions.size() == 1) {
    statements.push_back(fmt::format("{} = {};", name, literalOf(texts[0])));
    statements.push_back(
        fmt::format("if {} > 0.5 then {} = {};", predictions[0], name, literalOf(texts[1])));
    return;
  }
  statements.push_back(fmt::format("_best_ = max({});", fmt::join(predictions, ", ")));
  for (size_t i = predictions.size(); i-- > 0;) {
    statements.push_back(
        fmt::format("if {} = _best_ then {} = {};", predictions[i], name, literalOf(texts[i])));
  }
}

void lookUp(const std::string& name, const Names& texts, const std::string& prediction,
            Names& statements) {
  for (size_t place = 0; place < texts.size(); ++place) {
    statements.push_back(fmt::format("if round({}) = {} then {} = {};", prediction, place, name,
                                     literalOf(texts[place])));
  }
}

}  // namespace

Json spellingOfScores(const std::vector<ResultColumn>& results, const std::vector<Names>& targets,
                      UniqueNames names) {
  Names computed;
  Names statements;
  Names read;
  Json checks = Json::array();
  for (const ResultColumn& result : results) {
    const Names& own = targets[result.output];
    if (result.texts.empty() || own.empty()) {
      continue;
    }
    Names predictions;
    Names faults;
    for (const std::string& target : result.element ? Names{own[*result.element]} : own) {
      read.push_back(predictions.emplace_back("P_" + target));
      faults.push_back(fmt::format("missing({})", read.back()));
    }
    const std::string& name =
        computed.emplace_back(names.take(plainName(result.name), kLongestName));
    statements.push_back(fmt::format("length {} varchar(*);", name));
    if (result.element) {
      lookUp(name, result.texts, predictions[0], statements);
      faults.push_back(
          fmt::format("round({0}) < 0 or round({0}) > {1}", read.back(), result.texts.size() - 1));
    } else {
      chooseBest(name, result.texts, predictions, statements);
    }
    for (const std::string& filter : anyOf(faults)) {
      checks.push_back(
          {{"where", filter},
           {"error",
            fmt::format("a prediction is missing, or is none of the labels of {}", name)}});
    }
  }
  if (computed.empty()) {
    return {};
  }
  return {{"computedVars", computed},
          {"statements", statements},
          {"predictions", read},
          {"checks", std::move(checks)}};
}

}  // namespace lamina
