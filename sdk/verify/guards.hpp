#pragma once

#include "lamina/error.hpp"
#include "lamina/graph.hpp"

// Some of ONNX Runtime's kernels trust their operands, within this process. GridSample loses its
// weights far outside the map, and with reflection reads past its data. Div and Mod of integers
// trap on a divisor of 0.

namespace lamina {

/// Subgraphs count; the bodies of functions do not.
bool needsGuards(const Graph& analysed);

/// Keeps those operands where ONNX Runtime computes what ONNX defines. A far point of a grid is
/// moved to a nearer one that reads the same cells. A run fails at a divisor of 0, and at a point
/// that is not finite, or is reflected from so far that float32 does not tell its cell.
/// `analysed` has the types of the graph's tensors, and its constants folded.
void addGuards(Graph& graph, const Graph& analysed);

/// Whether that is why a run has failed.
bool isFromGuard(const Error& error);

}  // namespace lamina
