#include <gtest/gtest.h>

#include "lamina/error.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::language_test {
namespace {

Expr int32(const Shape& shape, const Ints& values) {
  return Tensor::ofIntegers(shape, values, DataType::Int32);
}

/// Data that holds these values, whatever the noise of its input.
Expr asData(const Shape& shape, const Floats& values, DataType type = DataType::Int32) {
  const Expr zero = op("Floor", {op("Sigmoid", {input({1}, "noise")})});
  return op("Cast", {Tensor::ofFloats(shape, values) + zero}, {{"to", static_cast<int>(type)}});
}

TEST(Attention, ShowsItsScoresAtEveryStage) {
  for (const int stage : {0, 1, 2, 3}) {
    const Expr attention = opWithOutputs(
        4, "Attention",
        {input({1, 4, 3, 5}, "q"), input({1, 2, 2, 5}, "k"), input({1, 2, 2, 7}, "v"),
         input({3, 6}, "mask"), input({1, 2, 4, 5}, "keys"), input({1, 2, 4, 7}, "values")},
        {{"qk_matmul_output_mode", stage}, {"softcap", 2.0F}});
    expectExact(Exprs{attention, attention[1], attention[2], attention[3]}, {.opset = 23});
  }
}

TEST(Attention, MasksThatAreDataMayHideEveryKey) {
  const Expr x = input({1, 2, 3, 4});
  const Expr visible = asData({3, 3}, {0, 1, 1, 0, 0, 0, 1, 0, 1}, DataType::Bool);
  for (const int causal : {0, 1}) {
    expectExact(op("Attention", {x, x, x, visible}, {{"is_causal", causal}}), {.opset = 23});
  }
}

TEST(Attention, LengthsAndShortMasksHideTheLastKeys) {
  const Expr q = input({1, 2, 3, 4}, "q");
  const Expr k = input({1, 2, 6, 4}, "k");
  const Expr mask = input({3, 4}, "mask");
  const auto firstKeys = [&](int64_t count) {
    const Expr kept = op("Slice", {k, Ints{0}, Ints{count}, Ints{2}});
    const Expr scores = op("MatMul", {q, transposed(kept, {0, 1, 3, 2})}) * 0.5F +
                        op("Slice", {mask, Ints{0}, Ints{count}, Ints{1}});
    return op("MatMul", {op("Softmax", {scores}), kept});
  };
  expectExact(op("Attention", {q, k, k, mask}), {.opset = 24, .like = {firstKeys(4)}});
  const Expr lengths = op("Cast", {op("Sigmoid", {op("ReduceMax", {q}, {{"keepdims", 0}})})},
                          {{"to", static_cast<int>(DataType::Int64)}}) +
                       Ints{3};
  expectExact(op("Attention", {q, k, k, mask, {}, {}, lengths}),
              {.opset = 24, .like = {firstKeys(3)}});
}

TEST(Rotary, WholeAndPartialInBothSpellings) {
  const Expr positions = asData({1, 3}, {4, 0, 9}, DataType::Int64);
  for (const int interleaved : {0, 1}) {
    for (const int turned : {4, 8}) {
      const Attributes how{
          {"interleaved", interleaved}, {"rotary_embedding_dim", turned}, {"num_heads", 2}};
      const Expr cosines = uniform({10, turned / 2}, -1, 1);
      const Expr sines = uniform({10, turned / 2}, -1, 1);
      for (const Expr& x : {input({1, 3, 16}), input({1, 2, 3, 8})}) {
        expectExact(op("RotaryEmbedding", {x, cosines, sines, positions}, how), {.opset = 23});
        expectExact(
            op("RotaryEmbedding",
               {x, input({1, 3, turned / 2}, "cos"), uniform({1, 3, turned / 2}, -1, 1)}, how),
            {.opset = 23});
        expectExact(op("com.microsoft:RotaryEmbedding", {x, positions, cosines, sines}, how));
        expectExact(op("com.microsoft:RotaryEmbedding", {x, Ints{5}, cosines, sines}, how));
      }
    }
  }
}

TEST(Rotary, ANaNInACacheSpoilsOnlyWhatIsTurned) {
  const Expr x = input({1, 1, 4});
  const Expr cache = op("Sqrt", {op("Slice", {x, Ints{0}, Ints{1}, Ints{2}})});
  const Expr y =
      op("RotaryEmbedding", {x, cache, cache}, {{"rotary_embedding_dim", 2}, {"num_heads", 1}});
  expectExact(op("Where", {op("IsNaN", {y}), 9.0F, y}), {.opset = 23, .data = {-1, 2, 3, 4}});
}

TEST(Rotary, AnOpenAxisThatThePositionsLackIsNoBatch) {
  const Expr cache = uniform({10, 4}, -1, 1);
  const Expr positions = Tensor::ofIntegers({1, 3}, Ints{4, 0, 9});
  const Expr x = transposed(input({-1, 1, 2, 3}), {1, 2, 3, 0});
  const Expr wide = op("Concat", Exprs(8, x), {{"axis", 3}});
  const Graph graph = modelOf({op("RotaryEmbedding", {wide, cache, cache, positions})}, 23).graph();
  EXPECT_THROW(refusalOf(graph), Error);
}

TEST(FusedTransformers, AttentionWithEveryMask) {
  const Expr x = input({1, 4, 6});
  for (const Expr& mask : {Expr(), asData({1}, {3}), int32({1}, {2}), asData({1, 4}, {0, 1, 2, 0}),
                           asData({1, 4, 4}, {1, 0, 1, 1, 0, 1, 1, 0, 1, 1, 0, 1, 1, 0, 0, 1})}) {
    for (const int causal : {0, 1}) {
      // A hidden key that is the only one keeps the rounding of -10000, so it gets less.
      const Attributes how{
          {"num_heads", 2}, {"unidirectional", causal}, {"mask_filter_value", -8.0F}};
      expectExact(op("com.microsoft:Attention", {x, weights({6, 18}), weights({18}), mask}, how));
      expectExact(op("com.microsoft:MultiHeadAttention",
                     {x, input({1, 4, 6}, "k"), input({1, 4, 4}, "v"), weights({16}), mask,
                      input({1, 2, 4, 4}, "bias")},
                     how));
    }
  }
  expectExact(op("com.microsoft:Attention",
                 {x, weights({6, 12}), weights({12}), asData({2}, {3, 1})},
                 {{"num_heads", 2}, {"qkv_hidden_sizes", Ints{2, 2, 8}}, {"scale", 0.3F}}));
}

TEST(FusedTransformers, PastKeysAndValues) {
  const Expr x = input({1, 3, 6});
  const Attributes how{{"num_heads", 2}, {"unidirectional", 1}};
  const Expr packed =
      opWithOutputs(2, "com.microsoft:Attention",
                    {x, weights({6, 18}), weights({18}), {}, input({2, 1, 2, 4, 3}, "past")}, how);
  expectExact(Exprs{packed, packed[1]});
  const Expr apart = opWithOutputs(3, "com.microsoft:MultiHeadAttention",
                                   {x,
                                    input({1, 3, 6}, "k"),
                                    input({1, 3, 6}, "v"),
                                    {},
                                    {},
                                    {},
                                    input({1, 2, 4, 3}, "keys"),
                                    input({1, 2, 4, 3}, "values")},
                                   how);
  expectExact(Exprs{apart, apart[1], apart[2]});
  expectExact(op("com.microsoft:MultiHeadAttention",
                 {x, input({1, 2, 5, 3}, "k"), input({1, 2, 5, 3}, "v")}, {{"num_heads", 2}}));
}

TEST(FusedTransformers, KeepAnOpenBatch) {
  const Expr x = input({-1, 4, 6});
  const Expr mask = input({-1, 4}, "mask", DataType::Int32);
  const Attributes heads{{"num_heads", 2}};
  expectExact(op("com.microsoft:FusedMatMul", {x, x}, {{"transB", 1}}));
  expectExact(op("com.microsoft:Attention", {x, weights({6, 18}), weights({18}), mask}, heads));
  expectExact(op("com.microsoft:MultiHeadAttention", {x, x, x, weights({18}), mask}, heads));
  expectExact(op("com.microsoft:RotaryEmbedding", {x, Ints{1}, weights({9, 3}), weights({9, 3})}));
  const Expr embedded = opWithOutputs(2, "com.microsoft:EmbedLayerNormalization",
                                      {input({-1, 4}, "ids", DataType::Int32),
                                       {},
                                       weights({20, 6}),
                                       weights({5, 6}),
                                       {},
                                       weights({6}),
                                       weights({6}),
                                       mask});
  const Expr attended =
      op("com.microsoft:Attention",
         {embedded, weights({6, 18}), weights({18}), embedded[1] + int32({}, {1})}, heads);
  expectExact(op("com.microsoft:SkipLayerNormalization", {attended, embedded, weights({6})}));
}

TEST(FusedTransformers, Norms) {
  const Expr x = input({1, 3, 8});
  const Expr skip = input({1, 3, 8}, "skip");
  for (const int64_t opset : {12, 17}) {
    const Expr centred = opWithOutputs(4, "com.microsoft:SkipLayerNormalization",
                                       {x, skip, weights({8}), weights({8}), weights({8})});
    expectExact(Exprs{centred, centred[3]}, {.opset = opset});
    expectExact(op("com.microsoft:SkipSimplifiedLayerNormalization", {x, skip, weights({8})},
                   {{"epsilon", 0.1F}}),
                {.opset = opset});
    expectExact(op("SimplifiedLayerNormalization", {x, weights({8})}, {{"epsilon", 0.1F}}),
                {.opset = opset});
  }
}

TEST(FusedTransformers, Embeddings) {
  const Expr ids = asData({1, 4}, {6, 0, 3, 3});
  const Expr flags = input({1, 4}, "flags", DataType::Bool);
  const Expr ones = op("Cast", {flags}, {{"to", static_cast<int>(DataType::Int32)}});
  const Expr embedded = opWithOutputs(3, "com.microsoft:EmbedLayerNormalization",
                                      {ids, ones, weights({7, 8}), weights({5, 8}), weights({2, 8}),
                                       weights({8}), weights({8}), ones});
  expectExact(Exprs{embedded, embedded[1], embedded[2]}, {.opset = 12});
  expectExact(opWithOutputs(2, "com.microsoft:EmbedLayerNormalization",
                            {ids,
                             {},
                             weights({7, 8}),
                             weights({5, 8}),
                             {},
                             weights({8}),
                             weights({8}),
                             {},
                             int32({1, 4}, {4, 1, 1, 0})}));
}

}  // namespace
}  // namespace lamina::test::language_test
