#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lamina/conversion.hpp"

namespace lamina::cli {

struct SummaryRow {
  /// Empty where the row continues the one before.
  std::string_view label;
  std::string value;
};

/// What `convert` prints: the figures, the model's ends, its files, and last its advice.
std::vector<SummaryRow> summaryRows(const Conversion& conversion, const ModelFiles& files);

}  // namespace lamina::cli
