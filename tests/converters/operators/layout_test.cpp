#include <gmock/gmock.h>

#include <algorithm>

#include "tests/converters/harness.hpp"

namespace lamina::test::layout_test {
namespace {

Expr map() { return input({1, 4, 6, 5}); }

/// At an output a layout costs nothing, so a reader that needs the data in order is tried too.
void expectMoves(const Expr& y, int64_t opset = 18, Where where = Where::current()) {
  expectExact(y, {.opset = opset}, where);
  expectExact(op("MaxPool", {reshaped(y, {1, 1, -1})}, {{"kernel_shape", Ints{2}}}),
              {.opset = opset}, where);
}

TEST(View, CostsNoLayer) {
  const Expr x = map();
  for (const Expr& y : {op("Identity", {x}), reshaped(x, {0, -1, 3}), op("Squeeze", {x}),
                        op("Reshape", {x, Ints{5, 24}}, {{"allowzero", 1}}), op("Flatten", {x}),
                        op("Flatten", {x}, {{"axis", -1}}), op("Flatten", {x}, {{"axis", 0}}),
                        op("Squeeze", {x, Ints{0}}), op("Transpose", {x})}) {
    // What is not of rank 4 is flattened for its columns.
    EXPECT_THAT(summaryOf(expectExact(y)),
                testing::AnyOf("input segmentation", "input reshape output"));
  }
  for (const int64_t axis : {-2, -1, 0, 1}) {
    expectExact(op("Unsqueeze", {input({3, 4}), Ints{axis}}), {.mostLayers = 2});
    expectExact(op("Unsqueeze", {input({3, 4})}, {{"axes", Ints{axis}}}), {.opset = 11});
  }
  expectRefused(op("Reshape", {x, input({2}, "shape", DataType::Int64)}), "'shape'");
}

TEST(Transpose, EveryPermutation) {
  const Expr x = conv(map(), {3, 4, 3, 1});
  Ints permutation{0, 1, 2, 3};
  do {
    expectMoves(transposed(x, permutation));
  } while (std::ranges::next_permutation(permutation).found);
  expectMoves(transposed(reshaped(transposed(x, {0, 3, 1, 2}), {1, 4, 15}), {0, 2, 1}));
}

TEST(Transpose, ChannelsLastCostsNoLayer) {
  for (const int64_t channels : {1, 3, 5}) {
    const Expr first = transposed(input({1, 6, 7, channels}), {0, 3, 1, 2});
    const Expr last = transposed(conv(first, {4, channels, 3, 3}), {0, 2, 3, 1});
    const LayerModel model =
        expectExact(op("Relu", {last + weights({4})}), {.layers = "input convo:relu segmentation"});
    EXPECT_EQ(model.layers.at(0).shape, (MapShape{channels, 6, 7}));
    expectExact(dense(op("Flatten", {last}), 80, 3), {.layers = "input convo output"});
  }
}

TEST(Transpose, ChannelShuffleIsAbsorbed) {
  const Expr groups = reshaped(conv(map(), {6, 4, 1, 1}), {1, 2, 3, 6, 5});
  const Expr shuffled = reshaped(transposed(op("Relu", {groups}), {0, 2, 1, 3, 4}), {1, 6, 6, 5});
  expectExact(conv(shuffled, {2, 6, 3, 3}), {.layers = "input convo:relu convo segmentation"});
  expectExact(conv(shuffled, {6, 1, 3, 3}, {{"group", 6}}));
  expectExact(conv(shuffled, {4, 3, 3, 3}, {{"group", 2}}));
  expectExact(batchNorm(shuffled, {6}));
}

TEST(Blocks, BetweenDepthAndSpace) {
  for (const char* mode : {"DCR", "CRD"}) {
    expectMoves(op("DepthToSpace", {input({1, 18, 2, 5})}, {{"blocksize", 3}, {"mode", mode}}));
  }
  expectMoves(op("DepthToSpace", {map()}, {{"blocksize", 2}}), 9);
  expectMoves(op("SpaceToDepth", {input({1, 3, 4, 6})}, {{"blocksize", 2}}));
}

TEST(Concat, AClassTokenLeavesThePatchesInTheirOrder) {
  const Expr map = conv(input({1, 3, 14, 14}), {256, 3, 2, 2}, {{"strides", Ints{2, 2}}});
  const Expr patches = transposed(reshaped(map, {1, 256, 49}), {0, 2, 1});
  const auto token = [](int64_t count) { return uniform({1, count, 256}, -1, 1); };
  const auto joined = [](const Exprs& pieces) {
    return transposed(op("Concat", pieces, {{"axis", 1}}), {0, 2, 1});
  };
  const LayerModel model = expectExact(joined({token(1), patches}));
  EXPECT_EQ(summaryOf(model).find("concat"), std::string::npos) << summaryOf(model);
  expectExact(joined({token(1), token(1), patches, token(2)}));
}

TEST(Concat, AnyAxisWithConstantsRepeatsAndEmptyPieces) {
  const Expr x = map();
  for (int axis = -4; axis < 4; ++axis) {
    Shape other{1, 4, 6, 5};
    other[(axis + 4) % 4] = 2;
    expectMoves(op("Concat", {input(other, "y"), x, weights(other), x}, {{"axis", axis}}));
  }
  const Expr empty = op("Slice", {x, Ints{2}, Ints{2}, Ints{1}});
  expectMoves(op("Concat", {empty, x}, {{"axis", 1}}));
  expectExact(op("Concat", {conv(x, {3, 4, 1, 1}), x}, {{"axis", -3}}),
              {.layers = "input convo concat segmentation"});
}

TEST(Slice, StepsAndFarBounds) {
  const Expr x = map();
  for (const int64_t axis : {1, 2, -1}) {
    for (const Ints& range : {Ints{1, 3, 1},
                              {0, INT64_MAX, 2},
                              {-3, -1, 1},
                              {-100, 100, 3},
                              {-1, INT64_MIN, -1},
                              {100, 0, -2},
                              {1, 2, INT64_MAX}}) {
      const Expr y = op("Slice", {x, Ints{range[0]}, Ints{range[1]}, Ints{axis}, Ints{range[2]}});
      expectMoves(y);
    }
  }
  expectMoves(op("Slice", {x, Ints{0, 1, 2}, Ints{1, 3, 5}}));
  expectMoves(
      op("Slice", {x}, {{"starts", Ints{1, -4}}, {"ends", Ints{4, 99}}, {"axes", Ints{3, 2}}}), 9);
}

TEST(Split, EqualUnequalAndUnreadPieces) {
  const Expr x = map();
  for (const auto& [split, opset] :
       {std::pair{opWithOutputs(3, "Split", {x}, {{"axis", 2}}), 13},
        {opWithOutputs(3, "Split", {x, Ints{1, 2, 1}}, {{"axis", 1}}), 13},
        {opWithOutputs(3, "Split", {x}, {{"axis", -1}, {"split", Ints{1, 1, 3}}}), 11},
        {opWithOutputs(3, "Split", {x}, {{"axis", 3}, {"num_outputs", 3}}), 18}}) {
    expectExact({split[2], split[0], split[1]}, {.opset = opset});
    expectMoves(split[1], opset);
  }
}

TEST(Gather, ConstantIndices) {
  const Expr x = map();
  for (const int axis : {1, 2, -1}) {
    for (const Tensor& indices :
         {Tensor::ofIntegers({}, Ints{-1}), Tensor::ofIntegers({5}, Ints{3, 0, 0, -2, 1}),
          Tensor::ofIntegers({2, 2}, Ints{1, 2, 3, 1}, DataType::Int32)}) {
      expectMoves(op("Gather", {x, indices}, {{"axis", axis}}));
    }
  }
}

TEST(Repeat, ExpandAndTile) {
  const Expr x = input({1, 3, 1, 4});
  for (const Ints& shape : {Ints{1}, {5, 1}, {2, 3, 2, 4}, {2, 1, 1, 3, 1}}) {
    expectMoves(op("Expand", {x, shape}));
  }
  for (const Ints& repeats : {Ints{1, 1, 1, 1}, {1, 2, 1, 1}, {1, 1, 3, 2}, {2, 2, 2, 2}}) {
    expectMoves(op("Tile", {x, repeats}));
  }
}

TEST(Pad, EveryModeAndNegativePads) {
  const Expr x = map();
  for (const char* mode : {"constant", "edge", "reflect", "wrap"}) {
    for (const Ints& pads : {Ints{0, 0, 1, 2, 0, 0, 3, 0},
                             {0, 2, 0, 0, 0, 1, 0, 0},
                             {0, 0, -1, -2, 0, -1, -2, 0},
                             {0, 0, 2, -1, 0, 0, -1, 2},
                             Ints(8)}) {
      expectMoves(op("Pad", {x, pads}, {{"mode", mode}}), 19);
    }
    expectMoves(op("Pad", {x, Ints{1, 2, 0, 1}, -1.5F, Ints{-1, 1}}, {{"mode", mode}}), 19);
  }
  expectMoves(op("Pad", {x, Ints{1, 0, 9, 0, 0, 0, 0, 11}, 1e9F}));
  expectMoves(op("Pad", {x}, {{"pads", Ints{0, 0, 1, 0, 0, 0, 0, 2}}, {"value", 2.0F}}), 10);
  expectRefused(op("Pad", {x, Ints{0, 0, 1, 1, 0, 0, 1, 1}, input({}, "fill")}), "'fill'");
}

TEST(Pad, OnlyZerosJoinTheWindowAfterThem) {
  const Ints pads{0, 0, 1, 1, 0, 0, 1, 1};
  const Expr zeros = op("Pad", {map(), pads});
  expectExact(conv(zeros, {2, 4, 3, 3}), {.layers = "input convo segmentation"});
  for (const Expr& padded :
       {zeros, op("Pad", {map(), pads, 1.0F}), op("Pad", {map(), pads}, {{"mode", "edge"}})}) {
    expectExact({conv(padded, {2, 4, 3, 3}, {{"pads", Ints{1, 0, 0, 2}}}), padded});
    for (const Attributes& more : {Attributes{},
                                   {{"pads", Ints{1, 1, 1, 1}}},
                                   {{"ceil_mode", 1}},
                                   {{"auto_pad", "VALID"}}}) {
      const Attributes window =
          more | Attributes{{"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}};
      expectExact(op("AveragePool", {padded}, window));
      expectExact(op("MaxPool", {padded}, window));
    }
  }
}

}  // namespace
}  // namespace lamina::test::layout_test
