#pragma once

#include "converters/program/forest.hpp"

namespace lamina {

/// Exporters spell a set of categories as a chain of tests of one feature, which all lead to one
/// subtree or to copies of it. This makes the first split of each chain test the whole set; no row
/// gets another leaf's weights for that. Throws Error if a tree leads in a circle.
void joinSets(Forest& forest);

}  // namespace lamina
