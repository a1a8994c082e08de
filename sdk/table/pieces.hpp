#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace lamina {

/// Neighbouring rows of a block, which one thread works on.
struct RowPiece {
  /// Among the block's pieces.
  size_t index = 0;
  size_t first = 0;
  size_t end = 0;
};

/// In order; none is empty.
std::vector<RowPiece> piecesOf(size_t rows);

/// Runs `task` for each of `piecesOf(rows)`, on all cores. If it takes the rows of a piece in turn,
/// the exception that is passed on is that of the first row that fails.
void inPieces(size_t rows, const std::function<void(const RowPiece&)>& task);

}  // namespace lamina
