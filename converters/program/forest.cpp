#include "converters/program/forest.hpp"

#include <fmt/format.h>

#include "converters/program/refusal.hpp"

namespace lamina {

void Forest::requireFewSteps(int64_t steps) {
  constexpr int64_t kMostSteps = int64_t{1} << 26;
  if (steps > kMostSteps) {
    throw Refusal(
        fmt::format("the paths to its leaves have more than {} steps, lamina's limit", kMostSteps),
        "train fewer or shallower trees");
  }
}

}  // namespace lamina
