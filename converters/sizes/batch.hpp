#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "converters/onnx/graph_source.hpp"
#include "converters/program/notes.hpp"
#include "converters/sizes/input_shapes.hpp"
#include "lamina/graph.hpp"

namespace lamina {

/// Fixes the inputs' sizes, infers types and folds constants, for one sample.
///
/// An open size becomes 1 if no operator works across it; otherwise Error asks for it. A fixed
/// first axis becomes 1 on the same condition; otherwise the whole input is one sample. Either is
/// noted. Gives the batch axis of each input and output that has one.
NameMap<int64_t> inferForOneSample(Graph& graph, const GraphSource& source,
                                   const InputShapes& shapes, Notes& notes);

}  // namespace lamina
