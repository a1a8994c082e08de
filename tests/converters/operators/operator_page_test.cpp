#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <utility>
#include <vector>

#include "converters/operators/operator.hpp"

namespace lamina::operator_page_test {
namespace {

std::string operatorTable() {
  std::string table;
  std::map<std::string_view, std::string> refused;
  for (const Family& family : families()) {
    // Operators of which the same is said share a row.
    std::vector<std::pair<std::string, std::string_view>> entries;
    for (const Operator& entry : family.operators) {
      if ((entry.lower != nullptr || entry.expand != nullptr) && !entry.manual.empty()) {
        const auto same =
            std::ranges::find(entries, entry.manual, [](auto& row) { return row.second; });
        if (same == entries.end()) {
          entries.emplace_back(entry.name, entry.manual);
        } else {
          same->first += fmt::format(", {}", entry.name);
        }
      } else if (!entry.manual.empty()) {
        refused[entry.manual] += fmt::format("{} ", entry.name);
      }
    }
    std::string rows;
    for (const auto& [names, manual] : entries) {
      rows += fmt::format("| {} | {} |\n", names, manual);
    }
    if (!rows.empty()) {
      table += fmt::format("## {}\n\n| operator | becomes; restrictions |\n|---|---|\n{}\n",
                           family.title, rows);
    }
  }
  table +=
      "## Always refused\n\nUnless all their inputs are constant.\n\n| operators | why "
      "|\n|---|---|\n";
  for (const auto& [cause, names] : refused) {
    table += fmt::format("| {}| {} |\n", names, cause);
  }
  return table;
}

TEST(OperatorPage, IsCurrent) {
  const auto path = std::filesystem::path(__FILE__).parent_path() / "../../../docs/operators.md";
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  const std::string page = text.str();
  const size_t tables = page.find("\n## ");
  ASSERT_NE(tables, std::string::npos) << path << " has no section after its introduction";
  const std::string current = page.substr(0, tables + 1) + operatorTable();
  if (std::getenv("LAMINA_UPDATE_DOCS") != nullptr) {
    ASSERT_TRUE(std::ofstream(path) << current << std::flush);
  } else {
    EXPECT_EQ(page, current) << "run this test with LAMINA_UPDATE_DOCS=1 to rewrite the page";
  }
}

}  // namespace
}  // namespace lamina::operator_page_test
