#pragma once

#include <span>
#include <string>

#include "sdk/table/writer.hpp"

namespace lamina {

/// Appends a row of a CSV file, with its line end. A real number has the fewest digits that give
/// it back, and a point or an exponent, as in Python.
void appendCsvLine(std::string& text, std::span<const Cell> cells, char delimiter);

}  // namespace lamina
