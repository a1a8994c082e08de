#include "sdk/table/pieces.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace lamina {
namespace {

/// The same on every call, so that the pieces are.
size_t workersOnPieces() {
  static const size_t kWorkers = processorCount();
  return kWorkers;
}

}  // namespace

std::vector<RowPiece> piecesOf(size_t rows) {
  // Several for each core, so that none waits long for the last.
  constexpr size_t kPiecesForACore = 8;
  std::vector<RowPiece> pieces(std::min(rows, kPiecesForACore * workersOnPieces()));
  for (size_t i = 0; i < pieces.size(); ++i) {
    pieces[i] = {i, rows * i / pieces.size(), rows * (i + 1) / pieces.size()};
  }
  return pieces;
}

void inPieces(size_t rows, const std::function<void(const RowPiece&)>& task) {
  const std::vector<RowPiece> pieces = piecesOf(rows);
  inParallel(pieces.size(), workersOnPieces(),
             [&](size_t index, size_t /*worker*/) { task(pieces[index]); });
}

}  // namespace lamina
