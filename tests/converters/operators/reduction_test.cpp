#include "tests/converters/harness.hpp"

namespace lamina::test::reduction_test {
namespace {

constexpr const char* kSoftmaxes[] = {"Softmax", "LogSoftmax"};

TEST(Reduce, AnyAxes) {
  const Expr x = input({2, 3, 4, 5});
  for (const char* type :
       {"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceSumSquare"}) {
    for (const int keep : {0, 1}) {
      for (const Ints& axes : {Ints{2, 3}, {1}, {-1}, {3, 1}, {0, 2}}) {
        expectExact(op(type, {x, axes}, {{"keepdims", keep}}), {.opset = 18, .rtol = 1e-5});
      }
      expectExact(op(type, {x}, {{"keepdims", keep}}), {.rtol = 1e-5});
    }
    expectExact(op(type, {x}, {{"axes", Ints{2, 3}}}), {.opset = 11, .rtol = 1e-5});
    expectExact(op(type, {x, Ints{}}, {{"noop_with_empty_axes", 1}}), {.opset = 18});
  }
  expectExact(op("ReduceMean", {x}, {{"axes", Ints{2, 3}}}), {.layers = "input pool output"});
}

TEST(Reduce, AVeryLongMeanIsAMeanOfMeans) {
  expectExact(op("GlobalAveragePool", {input({1, 2, 150, 150})}),
              {.layers = "input pool pool output"});
}

TEST(Reduce, GlobalPools) {
  for (const char* type : {"GlobalAveragePool", "GlobalMaxPool"}) {
    expectExact(op(type, {input({1, 3, 4, 5})}), {.layers = "input pool output"});
    expectExact(op(type, {input({1, 3, 7})}));
    expectExact(op(type, {input({1, 3, 2, 4, 5})}));
  }
}

TEST(Softmax, EveryAxisInEachOpsetInsideAndAtTheEnd) {
  const Expr x = input({1, 2, 3, 5});
  for (const char* type : kSoftmaxes) {
    for (const int opset : {11, 13}) {
      for (const Attributes& axis :
           {Attributes{}, {{"axis", 0}}, {{"axis", 1}}, {{"axis", 2}}, {{"axis", -1}}}) {
        expectExact(op(type, {x}, axis), {.opset = opset});
        expectExact(op(type, {x}, axis) + x, {.opset = opset});
      }
    }
  }
}

TEST(Softmax, HugeLogitsAndManyClasses) {
  for (const char* type : kSoftmaxes) {
    for (const int64_t classes : {2, 3, 7, 1000}) {
      const Expr y = op("Neg", {op(type, {input({1, classes})})});
      for (const Floats& data : {Floats{}, {1e4F, 10001, 9998.5F}, {-1e30F, 3, 1e30F, 0}, {-500}}) {
        expectExact(y, {.rtol = 1e-6, .data = data});
      }
    }
  }
}

TEST(Softmax, SmallProbabilitiesKeepTheirPrecision) {
  expectExact(op("Softmax", {input({1, 4})}) * 1e6F, {.rtol = 1e-5, .data = {0, -10, -15, -20}});
}

TEST(Head, AFinalSoftmaxIsTheTerminalLayer) {
  expectExact(op("Softmax", {dense(input({1, 6}), 6, 4)}), {.layers = "input output:softmax"});
  const LayerModel pixels =
      expectExact(op("Softmax", {conv(input({1, 3, 4, 5}), {4, 3, 2, 2})}, {{"axis", 1}}),
                  {.layers = "input convo segmentation:softmax"});
  EXPECT_EQ(assumptionsOf(pixels), Names{"pixel-softmax"});
}

}  // namespace
}  // namespace lamina::test::reduction_test
