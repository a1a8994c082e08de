#include "converters/prepare/runtime_guard.hpp"

#include <fmt/format.h>

#include "converters/graph/queries.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

// Trilu adds it to an index without a thought of overflow.
constexpr int64_t kFarthestDiagonal = int64_t{1} << 62;

// Where an empty list of axes, sizes, indices or elements is an everyday thing.
bool mayBeEmpty(const Node& node, size_t input) {
  return node.op.starts_with("Reduce") || node.op.starts_with("Sequence") ||
         isAmong(node.op,
                 "Compress Concat ConstantOfShape Expand Gather NonZero Pad Reshape Slice Split "
                 "SplitToSequence Squeeze Tile") ||
         (input >= 1 && isAmong(node.op, "Resize Scatter ScatterElements ScatterND")) ||
         (input >= 2 && node.op == "Loop");
}

}  // namespace

bool isSafeToRun(const Node& node) {
  return node.domain != "ai.onnx.ml" && !isAmong(node.op, "Col2Im MaxUnpool STFT TfIdfVectorizer");
}

void checkRunnableInputs(const Graph& graph, const Node& node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor* value = graph.initializer(node.inputs[i]);
    if (value != nullptr && value->size() == 0 && !mayBeEmpty(node, i)) {
      throw Error(fmt::format("its input '{}' of shape {} is empty, so it cannot be computed",
                              node.inputs[i], toString(value->shape())));
    }
  }
  if (const auto diagonal = node.op == "Trilu" ? constantInput(graph, node, 1) : std::nullopt) {
    for (const int64_t k : diagonal->integers()) {
      if (k < -kFarthestDiagonal || k > kFarthestDiagonal) {
        throw Error(fmt::format("its diagonal {} passes the limit of {}", k, kFarthestDiagonal));
      }
    }
  }
}

}  // namespace lamina
