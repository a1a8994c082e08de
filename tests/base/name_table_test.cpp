#include "base/name_table.hpp"

#include <gtest/gtest.h>

namespace lamina {
namespace {

TEST(NameTable, KeepsItsEntriesInPlaceAndInOrderAsItGrows) {
  NameTable<int> table;
  const int* first = &table[""];
  for (int i = 1; i < 5000; ++i) {
    const std::string name = std::to_string(i);
    ASSERT_EQ(table.find(name), nullptr);
    table[name] = i;
    ASSERT_FALSE(table.findOrAdd(name).second);
  }
  EXPECT_EQ(table.find(""), first);
  int count = 0;
  for (const auto& [name, value] : table) {
    EXPECT_EQ(value, count++);
    EXPECT_EQ(table.find(name), &value);
  }
  EXPECT_EQ(count, 5000);
}

}  // namespace
}  // namespace lamina
