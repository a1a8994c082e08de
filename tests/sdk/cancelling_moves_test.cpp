#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <random>

#include "converters/convert.hpp"
#include "converters/graph/order.hpp"
#include "converters/graph/queries.hpp"
#include "converters/operators/spelling.hpp"
#include "converters/prepare.hpp"
#include "converters/program/facts.hpp"
#include "converters/program/shapes.hpp"
#include "lamina/obstacle.hpp"
#include "layers/executor.hpp"
#include "layers/tensor_view.hpp"
#include "tests/sdk/random_graph.hpp"
#include "tests/support/setting.hpp"

namespace lamina::test::cancelling_moves_test {
namespace {

/// Puts moves that cancel between a tensor and its readers.
class Detours {
 public:
  Detours(Graph& graph, std::mt19937& random) : graph_(graph), random_(random) {}

  void insertAfter(const std::string& tensor, const Shape& shape) {
    const std::vector<const Node*> readers = graph_.readers(tensor);
    const std::string back = thereAndBack(tensor, shape, 2);
    for (const Node* reader : readers) {
      edit(graph_, *reader, [&](Node& node) { std::ranges::replace(node.inputs, tensor, back); });
    }
  }

 private:
  std::string add(Node node) {
    node.outputs = {graph_.freshTensorName("moved")};
    return graph_.appendNode(std::move(node)).outputs.front();
  }

  std::string gathered(const std::string& x, int64_t axis, const Shape& positions) {
    const std::string name = graph_.freshTensorName("positions");
    graph_.addInitializer(name, Tensor::ofIntegers({std::ssize(positions)}, positions));
    return add(spell::gather({x, name}, axis));
  }

  /// A shuffled list, and the list that undoes it.
  std::pair<Shape, Shape> shuffle(int64_t count) {
    Shape forth = axesBetween(0, count);
    std::ranges::shuffle(forth, random_);
    Shape back(count);
    for (int64_t i = 0; i < count; ++i) {
      back[forth[i]] = i;
    }
    return {forth, back};
  }

  /// With up to `depth` more such detours within it.
  std::string thereAndBack(const std::string& x, const Shape& shape, int depth) {
    if (depth < 0 || (depth < 2 && random_() % 2 == 0)) {
      return x;
    }
    const auto axis = static_cast<int64_t>(random_() % shape.size());
    const int64_t length = shape[axis];
    switch (random_() % 5) {
      case 0: {
        const auto [forth, back] = shuffle(std::ssize(shape));
        Shape moved = forth;
        std::ranges::for_each(moved, [&](int64_t& own) { own = shape[own]; });
        return add(spell::transpose(thereAndBack(add(spell::transpose(x, forth)), moved, depth - 1),
                                    back));
      }
      case 1: {
        const Shape rows{length, elementCount(shape) / length};
        return add(spell::reshape(
            graph_, thereAndBack(add(spell::reshape(graph_, x, rows)), rows, depth - 1), shape));
      }
      case 2: {
        const auto [forth, back] = shuffle(length);
        return gathered(thereAndBack(gathered(x, axis, forth), shape, depth - 1), axis, back);
      }
      case 3:
        return gathered(add(spell::concat({x, x}, axis)), axis, axesBetween(length, 2 * length));
      default:
        return length < 2 ? x
                          : add(spell::concat({gathered(x, axis, axesBetween(0, length / 2)),
                                               gathered(x, axis, axesBetween(length / 2, length))},
                                              axis));
    }
  }

  Graph& graph_;
  std::mt19937& random_;
};

/// The bits of every output, for inputs that depend only on the seed.
std::vector<uint32_t> bitsOf(const LayerModel& model, uint32_t seed) {
  std::mt19937 random(seed);
  Sample sample;
  for (const Binding& input : model.inputs) {
    std::vector<float> values(elementCount(input.view.shape));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const WholeRange range = input.rangeAt(i).value_or(WholeRange{0, 1});
      values[i] = isFloating(input.onnxType)
                      ? std::normal_distribution<float>()(random)
                      : static_cast<float>(std::clamp<int64_t>(static_cast<int64_t>(random() % 3),
                                                               range.low, range.high));
    }
    sample.push_back(toLayerOrder(input.view, values));
  }
  const Sample results = execute(model, std::span(&sample, 1)).front();
  std::vector<uint32_t> bits;
  for (size_t i = 0; i < results.size(); ++i) {
    std::ranges::transform(toTensorOrder(model.outputs[i].view, results[i]),
                           std::back_inserter(bits),
                           [](float v) { return std::bit_cast<uint32_t>(v); });
  }
  return bits;
}

TEST(CancellingMoves, ChangeNoBit) {
  const uint32_t first = setting("LAMINA_RANDOM_SEED", 0);
  const uint32_t count = setting("LAMINA_RANDOM_GRAPHS", 300);
  const ConvertOptions options{.head = Head::Exact, .float32 = true};
  uint32_t compared = 0;
  for (uint32_t seed = first; seed < first + count; ++seed) {
    const auto [drawn, listing] = randomGraph(seed);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, listing));
    const Graph plain = prepare(drawn, options).graph;
    std::optional<LayerModel> before;
    try {
      before = convertGraph(plain, options).model;
    } catch (const Refused&) {
      continue;
    }
    Graph moved = plain;
    std::mt19937 random(seed);
    for (const Node* node : plain.nodes()) {
      const std::string& tensor = node->inputs.front();
      const Shape shape = staticShapeOf(plain, tensor).value_or(Shape{});
      if (!shape.empty() && elementCount(shape) > 0 && plain.initializer(tensor) == nullptr &&
          random() % 2 == 0) {
        Detours(moved, random).insertAfter(tensor, shape);
      }
    }
    sortNodes(moved);
    const LayerModel after = convertGraph(moved, options).model;
    EXPECT_EQ(after.layers.size(), before->layers.size());
    EXPECT_TRUE(bitsOf(after, seed) == bitsOf(*before, seed));
    compared += moved.nodeCount() > plain.nodeCount() ? 1 : 0;
  }
  EXPECT_GE(compared, count / 2);
}

}  // namespace
}  // namespace lamina::test::cancelling_moves_test
