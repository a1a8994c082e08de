#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "converters/convert.hpp"
#include "converters/graph/order.hpp"
#include "converters/program/facts.hpp"
#include "tests/converters/table_harness.hpp"
#include "tests/support/setting.hpp"

namespace lamina::test::branches_test {
namespace {

using Branch = std::function<Expr(int64_t)>;

Exprs branchesOf(int64_t count, const Branch& branch) {
  Exprs all;
  for (int64_t i = 0; i < count; ++i) {
    all.push_back(branch(i));
  }
  return all;
}

Expr sideBySide(int64_t count, const Branch& branch, int64_t axis = -1) {
  return op("Concat", branchesOf(count, branch), {{"axis", axis}});
}

Expr addedInTurn(int64_t count, const Branch& branch) {
  Expr total = branch(0);
  for (int64_t i = 1; i < count; ++i) {
    total = total + branch(i);
  }
  return total;
}

Expr partOf(const Expr& x, int64_t axis, int64_t first, int64_t count = 1) {
  return op("Slice", {x, Ints{first}, Ints{first + count}, Ints{axis}});
}

/// Three times the branches take no more layers, bar a move or two.
LayerModel expectNoGrowth(const std::function<Expr(int64_t)>& modelOfSize, Check check = {},
                          Where where = Where::current()) {
  check.mostLayers = expectExact(modelOfSize(6), check, where).layers.size() + 3;
  return expectExact(modelOfSize(18), check, where);
}

int64_t trainedWeightsOf(const LayerModel& model) {
  int64_t count = 0;
  for (const Layer& layer : model.layers) {
    count += layer.trainable ? parameterCount(layer) : 0;
  }
  return count;
}

TEST(Branches, AFunctionOfEachColumnIsOneOfAll) {
  const Expr x = input({1, 16});
  const Check check{.data = {0.5F, 3, 1e-9F, 7e12F, 1}};
  const auto each = [&](int64_t i) { return op("Log", {partOf(x, 1, i)}); };
  EXPECT_EQ(expectExact(sideBySide(16, each), check).layers.size(),
            expectExact(op("Log", {x}), check).layers.size());
  const Expr pieces = opWithOutputs(16, "Split", {x}, {{"axis", 1}});
  expectExact(sideBySide(16, [&](int64_t i) { return op("Log", {pieces[15 - i]}); }),
              {.mostLayers = 70, .data = check.data});
}

TEST(Branches, MayStartAtInputsOfTheirOwn) {
  expectExact(sideBySide(12,
                         [](int64_t i) {
                           const Expr x = input({1, 1}, fmt::format("x{}", i));
                           return op("Erf", {x * static_cast<float>(i + 2)});
                         }),
              {.mostLayers = expectExact(op("Erf", {input({1, 12})})).layers.size() + 12 + 3});
}

TEST(Branches, MayMeetInAnyOrderAmongOtherOperands) {
  const Expr x = input({1, 3, 18});
  expectNoGrowth([&](int64_t count) {
    Exprs pieces{x};
    for (int64_t i = 0; i < count; ++i) {
      pieces.push_back(op(i % 2 == 0 ? "Erf" : "Atan", {partOf(x, 2, i)}));
    }
    return op("Concat", pieces, {{"axis", 2}});
  });
}

TEST(Branches, OfBaggedNetworksKeepEveryWeightTrainable) {
  const Expr x = input({1, 5});
  const auto network = [&](int64_t) {
    return op("Softmax", {dense(op("Relu", {dense(x, 5, 7)}), 7, 3)});
  };
  const LayerModel model =
      expectNoGrowth([&](int64_t count) { return addedInTurn(count, network) * 0.1F; });
  EXPECT_EQ(trainedWeightsOf(model), 18 * (6 * 7 + 8 * 3));
}

TEST(Branches, OfConvolutionsBecomeGroups) {
  const Expr x = input({1, 2, 4, 4});
  const auto network = [&](int64_t) {
    const Expr first = op("Relu", {batchNorm(conv(x, {3, 2, 2, 2}), {3})});
    return op("GlobalAveragePool", {op("Tanh", {conv(first, {2, 3, 2, 2})})});
  };
  expectNoGrowth([&](int64_t count) { return sideBySide(count, network, 1) * 2.0F; });
}

TEST(Branches, OfHeadsThatSliceOneProjectionBecomeOne) {
  const auto attention = [](int64_t heads) {
    const Expr x = input({1, 5, 2 * heads});
    const auto head = [&](int64_t i) {
      const Expr own = partOf(x, 2, 2 * i, 2);
      return op("MatMul", {op("Softmax", {op("MatMul", {own, transposed(own, {0, 2, 1})})}), own});
    };
    return sideBySide(heads, head);
  };
  expectExact(attention(12), {.mostLayers = 2 * expectExact(attention(1)).layers.size()});
}

TEST(Branches, OfRecurrencesRunInStep) {
  const std::map<std::string, int64_t> gatesByCell{{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}};
  for (const auto& cell : gatesByCell) {
    const int64_t gates = cell.second;
    for (const char* direction : {"forward", "reverse", "bidirectional"}) {
      const int64_t ways = direction[0] == 'b' ? 2 : 1;
      const auto recurrences = [&](int64_t count) {
        const Expr x = input({7, 2, 3 * count});
        const Expr states = input({ways, 2, 2 * count}, "h");
        Exprs sequences;
        Exprs finals;
        for (int64_t i = 0; i < count; ++i) {
          const Expr y = opWithOutputs(2, cell.first,
                                       {partOf(x, 2, 3 * i, 3),
                                        weights({ways, 2 * gates, 3}),
                                        weights({ways, 2 * gates, 2}),
                                        weights({ways, 4 * gates}),
                                        {},
                                        partOf(states, 2, 2 * i, 2)},
                                       {{"hidden_size", 2}, {"direction", direction}});
          sequences.push_back(y);
          finals.push_back(y[1]);
        }
        return Exprs{op("Concat", sequences, {{"axis", 3}}), op("Concat", finals, {{"axis", 2}})};
      };
      expectExact(recurrences(8), {.mostLayers = 2 * expectExact(recurrences(1)).layers.size()});
    }
  }
}

TEST(Branches, DoNotUntieSharedWeights) {
  const Exprs tied{weights({4, 4}), weights({4, 4})};
  const Expr x = input({1, 48});
  const auto branch = [&](int64_t i) {
    return op("Erf", {op("MatMul", {partOf(x, 1, 4 * i, 4), tied[i % 2]})});
  };
  EXPECT_LE(trainedWeightsOf(expectExact(sideBySide(12, branch))), 2 * 16);
}

TEST(Branches, KeepAnInfinityInItsOwn) {
  const Expr x = input({1, 8});
  const auto branch = [&](int64_t i) { return op("Tanh", {op("Reciprocal", {partOf(x, 1, i)})}); };
  expectExact(sideBySide(8, branch), {.mostLayers = 100, .data = {0, 1, -2, 0.5F, 0, 3, 4, 1e-3F}});
}

TEST(Branches, JumpWhereEachWould) {
  const Expr x = input({1, 12});
  const auto branch = [&](int64_t i) {
    return op("Floor", {partOf(x, 1, i) / static_cast<float>(41 + 2 * i)});
  };
  Floats multiples;
  for (int i = 0; i < 12; ++i) {
    multiples.push_back(static_cast<float>((41 + 2 * i) * (i + 1)));
  }
  expectExact(sideBySide(12, branch),
              {.atol = 0, .rtol = 0, .mostLayers = 150, .data = multiples, .strictRoute = false});
}

TEST(Branches, WhoseSumMustRoundAsWrittenAreAddedInTurn) {
  const Expr x = input({1, 4});
  const auto branch = [&](int64_t i) { return op("Abs", {op("Floor", {partOf(x, 1, i)})}); };
  // In turn each 1 is lost; the three together would count.
  expectExact(op("Greater", {addedInTurn(4, branch), 0x1p24F}),
              {.data = {0x1p24F, 1, 1, 1}, .strictRoute = false});
}

/// An ensemble in ONNX's text syntax: `member` gives `r0`, `r1` and so on from `x`.
Graph ensembleOf(int count, const std::function<std::string(int)>& member) {
  std::string nodes;
  std::string results;
  for (int i = 0; i < count; ++i) {
    nodes += member(i) + "\n";
    results += fmt::format("{}r{}", i > 0 ? ", " : "", i);
  }
  return tableModel(fmt::format("(float[N,3] x) => (float[N,?] y) {{ {} y = Concat<axis=1>({}) }}",
                                nodes, results));
}

/// Of two splits, on a pair of columns of its own.
std::string treeOf(int i, const std::string& op, const std::string& outputs,
                   const std::string& leaves) {
  return fmt::format(
      R"(c{0} = Constant<value=int64[2] {{{1}, {2}}}>() p{0} = Gather<axis=1>(x, c{0})
         {3} = ai.onnx.ml.{4}<nodes_treeids=[0,0,0,0,0], nodes_nodeids=[0,1,2,3,4],
           nodes_modes=["BRANCH_LEQ","LEAF","BRANCH_LT","LEAF","LEAF"],
           nodes_featureids=[0,0,1,0,0], nodes_values=[{5}.0,0.0,{6}.5,0.0,0.0],
           nodes_missing_value_tracks_true=[{7},0,0,0,0],
           nodes_truenodeids=[1,0,3,0,0], nodes_falsenodeids=[2,0,4,0,0], {8}>(p{0}))",
      i, i % 3, (i + 1) % 3, outputs, op, i % 4, i % 3, i % 2, leaves);
}

void expectFewLayers(const std::function<std::string(int)>& member, const Floats& values) {
  const Rows rows = rowsAmong(values, 3);
  const size_t few = expectScores(ensembleOf(6, member), rows).layers.size();
  EXPECT_LE(expectScores(ensembleOf(24, member), rows).layers.size(), few + 6);
}

TEST(Branches, OfTreesAndTheirTablesBecomeOneForest) {
  expectFewLayers(
      [](int i) {
        return treeOf(i, "TreeEnsembleRegressor", fmt::format("t{}", i),
                      fmt::format("n_targets=1, base_values=[{}.0], target_treeids=[0,0,0], "
                                  "target_nodeids=[1,3,4], target_ids=[0,0,0], "
                                  "target_weights=[1.0,3.0,4.0]",
                                  i % 2)) +
               fmt::format(
                   " r{0} = ai.onnx.ml.LabelEncoder<keys_floats=[1.0,4.0{1}], "
                   "values_floats=[{0}.25,-7.0{1}], default_float=0.5>(t{0})",
                   i, i % 3 == 0 ? ",3.0" : "");
      },
      {0, 0.5F, 1, 2, 2.5F, 3, 4, kNaN});
}

std::string classifierOf(int i, const std::string& leaf) {
  return treeOf(i, "TreeEnsembleClassifier", fmt::format("l{0}, r{0}", i),
                fmt::format("classlabels_int64s=[0,1], class_treeids=[0,0,0], "
                            "class_nodeids=[1,3,4], class_ids=[0,0,0], class_weights=[0.{},{},0.9]",
                            i, leaf));
}

TEST(Branches, OfClassifiersBecomeOneIfTheyScoreAlike) {
  const Floats values{0, 0.5F, 1, 2, 2.5F, 3, 4};
  expectFewLayers([](int i) { return classifierOf(i, "0.5"); }, values);
  // A negative leaf makes a margin of what is otherwise a chance.
  expectScores(ensembleOf(8, [](int i) { return classifierOf(i, i < 4 ? "0.5" : "-0.5"); }),
               rowsAmong(values, 3));
}

TEST(Branches, OfLinearModelsBecomeOne) {
  expectFewLayers(
      [](int i) {
        return fmt::format(
            R"(l{0}, s{0} = ai.onnx.ml.LinearClassifier<classlabels_ints=[0,1],
                 coefficients=[0.{0},-0.3,0.2,0.1,0.4,-0.{0}], intercepts=[0.1,0.{0}],
                 post_transform="SOFTMAX">(x)
               r{0} = ai.onnx.ml.LinearRegressor<coefficients=[0.7,1.{0}], intercepts=[{0}.1]>(s{0}))",
            i);
      },
      {0, 0.5F, -1, 2});
}

/// Branches of one random form, with constants of their own, that start and meet in random ways.
class RandomBranches {
 public:
  explicit RandomBranches(uint32_t seed) : random_(seed) {}

  Exprs draw() {
    const int64_t count = between(2, 7);
    shape_ = {1, between(1, 3), between(1, 4)};
    const Branch start = drawStart(count);
    Exprs branches = branchesOf(count, start);
    for (int64_t steps = between(1, 6); steps > 0; --steps) {
      const auto step = drawStep();
      for (int64_t i = 0; i < count; ++i) {
        branches[i] = step(branches[i], i);
      }
    }
    std::swap(branches.front(), branches[between(0, count - 1)]);
    const Branch result = [&](int64_t i) { return branches[i]; };
    switch (between(0, 3)) {
      case 0:
        return {addedInTurn(count, result)};
      case 1:
        return {op("Sum", branches), op("Neg", {branches.back()})};
      default:
        return {sideBySide(count, result, between(0, 2)), op("Abs", {branches.front()})};
    }
  }

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  Branch drawStart(int64_t count) {
    const int64_t axis = between(0, 3);
    if (axis == 3) {
      return [shape = shape_](int64_t i) { return input(shape, fmt::format("x{}", i)); };
    }
    Shape whole = shape_;
    // The parts lie apart, overlap, or are all the same.
    const int64_t step = axis == 0 ? 0 : between(1, shape_[axis]);
    whole[axis] += step * (count - 1);
    return [x = input(whole), axis, step, size = shape_[axis]](int64_t i) {
      return partOf(x, axis, i * step, size);
    };
  }

  std::function<Expr(const Expr&, int64_t)> drawStep() {
    const Shape shape = shape_;
    const int64_t axis = between(0, 2);
    const int64_t size = between(1, 3);
    const auto unary = [](const std::string& type, const Attributes& attributes = {}) {
      return [=](const Expr& x, int64_t) { return op(type, {x}, attributes); };
    };
    switch (between(0, 13)) {
      case 0:
        return unary("Erf");
      case 1:
        return unary("Softmax", {{"axis", axis}});
      case 2:
        shape_[axis] = 1;
        return unary(size == 1 ? "ReduceMax" : "ReduceMean", {{"axes", Ints{axis}}});
      case 3:
        std::swap(shape_[1], shape_[2]);
        return unary("Transpose", {{"perm", Ints{0, 2, 1}}});
      case 4:
        shape_ = {1, 1, elementCount(shape)};
        return [flat = shape_](const Expr& x, int64_t) { return reshaped(x, flat); };
      case 5:
        shape_[2] = size;
        return [=](const Expr& x, int64_t) { return op("MatMul", {x, weights({shape[2], size})}); };
      case 6:
        shape_[1] = size;
        return [=](const Expr& x, int64_t) { return conv(x, {size, shape[1], 1}); };
      case 7:
        return [=](const Expr& x, int64_t) { return batchNorm(x, {shape[1]}); };
      case 8:
        return [=](const Expr& x, int64_t) { return x * op("Tanh", {x + weights({shape[2]})}); };
      case 9:
        shape_[axis] = size;
        return [=](const Expr& x, int64_t i) {
          Ints indices(size);
          std::ranges::generate(indices, [&, next = i]() mutable { return next++ % shape[axis]; });
          return op("Gather", {x, indices}, {{"axis", axis}});
        };
      case 10:
        return [=](const Expr& x, int64_t i) {
          return op("Clip", {x, -0.5F, 0.25F * static_cast<float>(1 + i % size)});
        };
      case 11:
        shape_[2] *= 2;
        return [](const Expr& x, int64_t) {
          return op("Concat", {x, op("Sigmoid", {x})}, {{"axis", 2}});
        };
      case 12:
        shape_[2] = shape[1];
        return [](const Expr& x, int64_t) {
          return op("MatMul", {op("Tanh", {x}), transposed(x, {0, 2, 1})});
        };
      default:
        return
            [](const Expr& x, int64_t i) { return op("Max", {x, 0.125F * static_cast<float>(i)}); };
    }
  }

  std::mt19937 random_;
  Shape shape_;
};

TEST(Branches, OfRandomFormsAreExact) {
  const uint32_t first = setting("LAMINA_RANDOM_SEED", 0);
  const uint32_t count = setting("LAMINA_RANDOM_GRAPHS", 150);
  uint32_t merged = 0;
  for (uint32_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Exprs outputs = RandomBranches(seed).draw();
    const LayerModel model = expectExact(outputs, {.atol = 1e-4, .rtol = 1e-5});
    // A layer that stands for two nodes of one operator, neither of which follows from the other.
    const Graph graph = modelOf(outputs).graph();
    const auto holdsStack = [&](const Layer& layer) {
      const Node* a = layer.nodes.size() > 1 ? graph.node(layer.nodes[0]) : nullptr;
      const Node* b = a != nullptr ? graph.node(layer.nodes[1]) : nullptr;
      return b != nullptr && a->op == b->op && a->inputs != b->inputs &&
             std::ranges::count(nodesBehind(graph, a->outputs), b) +
                     std::ranges::count(nodesBehind(graph, b->outputs), a) ==
                 0;
    };
    merged += std::ranges::any_of(model.layers, holdsStack) ? 1 : 0;
  }
  fmt::print("{} of {} merged\n", merged, count);
  EXPECT_GT(merged, count / 2) << "leaving them apart is no way to pass";
}

}  // namespace
}  // namespace lamina::test::branches_test
