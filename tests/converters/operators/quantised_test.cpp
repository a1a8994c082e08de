#include <cmath>

#include "converters/program/facts.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::quantised_test {
namespace {

using enum DataType;

/// No level may differ. A quantiser of an input must divide exactly, which `strict` cannot.
const Check& sameBits() {
  static const Check kSame{.opset = 21, .atol = 0, .strictRoute = false};
  return kSame;
}

/// Spread over the whole type.
Tensor integers(const Shape& shape, DataType type, int64_t seed = 0) {
  const Interval range = type == Int32 ? Interval{-900, 900} : rangeOf(type);
  Ints values(elementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t n = static_cast<int64_t>(i) + seed;
    values[i] = static_cast<int64_t>(range.low) +
                (n * n * 7 + n * 89 + 101) % static_cast<int64_t>(range.high - range.low + 1);
  }
  return Tensor::ofIntegers(shape, values, type);
}

Tensor level(int64_t value, DataType type) {
  return Tensor::ofIntegers({}, Ints{value + (type == Int8 ? -128 : 0)}, type);
}

Expr bytes(const Shape& shape, DataType type, const std::string& name = "x") {
  return op("QuantizeLinear", {input(shape, name), 0.021F, level(120, type)});
}

Expr ms(const std::string& type, const Exprs& inputs, const Attributes& attributes = {}) {
  return op("com.microsoft:" + type, inputs, attributes);
}

Expr there(const Expr& x, const Expr& scale, const Expr& zero, const Attributes& attributes = {}) {
  return op("DequantizeLinear", {op("QuantizeLinear", {x, scale, zero}, attributes), scale, zero},
            attributes);
}

TEST(Quantise, ToEveryWidthByTensorAxisOrBlocks) {
  const Expr x = input({-1, 3, 10});
  for (const DataType type : {UInt8, Int8, UInt16, Int16, UInt4, Int4}) {
    SCOPED_TRACE(nameOf(type));
    const float step = 3 / std::exp2(static_cast<float>(bitsOf(type)));
    const auto scales = [&](const Shape& shape) { return uniform(shape, step, 2 * step); };
    expectExact(there(x, step * 1.1F, integers({}, type)), sameBits());
    expectExact(there(x, scales({3}), integers({3}, type)), sameBits());
    expectExact(there(x, scales({10}), integers({10}, type), {{"axis", -1}}), sameBits());
    expectExact(there(input({2, 3, 10}), scales({2, 3, 3}), integers({2, 3, 3}, type),
                      {{"axis", 2}, {"block_size", 4}}),
                sameBits());
  }
  expectExact(op("QuantizeLinear", {x, 0.01F}), {.opset = 10, .atol = 0, .strictRoute = false});
  expectExact(ms("DequantizeLinear", {ms("QuantizeLinear", {x, 1e-4F, level(7, Int16)}), 1e-4F}),
              {.atol = 0, .strictRoute = false});
}

TEST(Quantise, RoundsHalvesAsADivisionDoes) {
  for (const float scale : {0.1F, 3.0F, 2.0F / 255, 0.7F}) {
    Check check = sameBits();
    for (int half = -261; half < 262; half += 2) {
      const float tie = static_cast<float>(half) / 2 * scale;
      check.data.insert(check.data.end(),
                        {tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
    }
    const Expr x = input({1, std::ssize(check.data)});
    expectExact(op("QuantizeLinear", {x, scale, level(128, UInt8)}), check);
    expectExact(there(there(x, scale, level(128, Int8)), 2 * scale, level(101, Int8)), check);
  }
}

TEST(Quantise, RoundsHalvesOfSumsAndMeansAlike) {
  const Expr zero = level(120, UInt8);
  const Expr x = there(input({1, 4, 8, 8}), 0.021F, zero);
  const Expr y = there(input({1, 4, 8, 8}, "y"), 0.021F, zero);
  expectExact(there(x + y, 0.042F, zero), sameBits());
  // The sum of two values has no order.
  const Attributes pairs{{"kernel_shape", Ints{1, 2}}, {"strides", Ints{1, 2}}};
  expectExact(there(op("AveragePool", {x}, pairs), 0.021F, zero), sameBits());
}

TEST(Quantise, SaturatesOverAllOfFloat32) {
  Check check = sameBits();
  check.data = {3e38F, -3e38F, 1e9F, -1e9F, 5e6F, -5e6F, -2e7F, 1e-40F};
  for (const Expr& x : {input({1, 8}), op("Neg", {input({1, 8})})}) {
    expectExact(op("QuantizeLinear", {x, 0.3F, level(9, UInt8)}), check);
  }
}

TEST(Quantise, NeedsNoAssumptionBehindAFunctionOrByAPowerOfTwo) {
  const Expr x = input({-1, 3, 10});
  for (const DataType type : {UInt8, Int8, UInt16, Int4}) {
    expectExact(there(x, 0.125F, integers({}, type)), {.opset = 21, .atol = 0});
    expectExact(there(op("Tanh", {x}), 0.03F, integers({}, type)), {.opset = 21, .atol = 0});
  }
  expectExact(opWithOutputs(3, "DynamicQuantizeLinear", {op("Tanh", {x})}),
              {.atol = 0, .options = {.shapes = {{"x", {1, 3, 10}}}}});
}

TEST(Quantise, TakesFourLayersBetweenConvolutions) {
  const Expr first = conv(input({1, 4, 3, 3}), {4, 4, 3, 3});
  expectExact(conv(there(first, 0.05F, level(100, UInt8)), {2, 4, 1, 1}), {.mostLayers = 9});
}

TEST(Quantise, ToFloat8IsRefused) {
  const Tensor zero = Tensor::ofBytes(Float8E4M3FN, {}, {std::byte{0}});
  expectRefused(there(input({1, 4}), 0.5F, zero), "4 to 16 bits", 21);
}

TEST(DynamicQuantise, FindsTheSameScaleAndLevels) {
  const Expr all = opWithOutputs(3, "DynamicQuantizeLinear", {input({1, 6})});
  for (const Floats& data : {Floats{},
                             {0, 2, -3, -2.5F, 1.34F, 0.5F},
                             {0},
                             {1, 7},
                             {-4, -0.3F},
                             {1e30F, -3e29F, 1},
                             {1e-25F, -4e-26F, 0}}) {
    expectExact({all, all[1], all[2]}, {.atol = 0, .rtol = 0, .data = data, .strictRoute = false});
  }
}

TEST(DynamicQuantise, FeedsProductsOfIntegers) {
  const Expr x = input({1, 3, 5, 6});
  const Expr q = opWithOutputs(3, "DynamicQuantizeLinear", {x});
  const auto scaled = [&](const Expr& sums) { return op("Cast", {sums}, {{"to", 1}}) * q[1]; };
  const Check close{.rtol = 1e-6, .strictRoute = false};
  expectExact(scaled(op("ConvInteger", {q, integers({4, 3, 3, 3}, UInt8), q[2], level(130, UInt8)},
                        {{"pads", Ints{1, 1, 1, 1}}})),
              close);
  const Expr w = integers({6, 4}, UInt8);
  const Expr zeros = integers({4}, UInt8, 3);
  const Expr scales = uniform({4}, 0.001F, 0.003F);
  expectExact(scaled(op("MatMulInteger", {q, w, q[2], zeros})), close);
  expectExact(ms("MatMulIntegerToFloat", {q, w, q[1], scales, q[2], zeros, weights({4})}), close);
  expectExact(ms("DynamicQuantizeMatMul", {x, w, scales, zeros, weights({4})}), close);
}

TEST(DynamicQuantise, WithinAnLstm) {
  for (const Shape& each : {Shape{2}, Shape{2, 16}}) {
    const Expr zeros = Tensor::ofIntegers(each, Ints(elementCount(each), 128), UInt8);
    const Expr node = opWithOutputs(3, "com.microsoft:DynamicQuantizeLSTM",
                                    {input({3, 1, 5}),
                                     integers({2, 5, 16}, UInt8),
                                     integers({2, 4, 16}, UInt8, 5),
                                     weights({2, 32}),
                                     {},
                                     {},
                                     {},
                                     {},
                                     uniform(each, 0.002F, 0.005F),
                                     zeros,
                                     uniform(each, 0.002F, 0.005F),
                                     zeros},
                                    {{"hidden_size", 4}, {"direction", "bidirectional"}});
    expectExact({node, node[1], node[2]}, {.strictRoute = false});
  }
}

TEST(IntegerSums, AreExactOrRefused) {
  const auto product = [](int64_t terms) {
    return op("MatMulInteger", {bytes({-1, terms}, UInt8), integers({terms, 3}, UInt8),
                                level(3, UInt8), level(5, UInt8)});
  };
  expectExact(product(256), sameBits());
  expectRefused(product(2000), "used as integers");
  expectExact(op("Cast", {product(2000)}, {{"to", 1}}), {.rtol = 1e-5, .strictRoute = false});
}

TEST(QLinear, ConvolutionsAndProducts) {
  for (const DataType type : {UInt8, Int8}) {
    SCOPED_TRACE(nameOf(type));
    const Expr in = level(120, type);
    const Expr out = level(101, type);
    const Expr scales = uniform({4}, 0.001F, 0.003F);
    const Expr zeros = Tensor::ofIntegers({4}, Ints(4, type == UInt8 ? 125 : 0), type);
    const Expr bias = integers({4}, Int32);
    const Attributes window{{"pads", Ints{1, 0, 1, 1}}, {"group", 2}};
    const auto convolved = [&](const Shape& shape) {
      return Exprs{bytes(shape, type),
                   0.021F,
                   in,
                   integers({4, 3, 3, 2}, type),
                   scales,
                   zeros,
                   0.013F,
                   out,
                   bias};
    };
    expectExact(op("QLinearConv", convolved({-1, 6, 5, 4}), window), sameBits());
    expectExact(
        ms("QLinearConv", convolved({-1, 5, 4, 6}), window | Attributes{{"channels_last", 1}}),
        sameBits());
    const Expr x = bytes({-1, 7}, type);
    expectExact(
        op("QLinearMatMul", {x, 0.021F, in, integers({7, 4}, type), scales, zeros, 0.013F, out}),
        sameBits());
    expectExact(op("QLinearMatMul", {bytes({2, 3, 7}, type), 0.021F, in,
                                     bytes({2, 7, 4}, type, "y"), 0.021F, in, 0.05F, out}),
                sameBits());
    Exprs gemm{x, 0.021F, in, integers({4, 7}, type), scales, zeros, bias};
    const Attributes form{{"transB", 1}, {"alpha", 0.7F}};
    expectExact(ms("QGemm", gemm, form), {.strictRoute = false});
    gemm.insert(gemm.end(), {0.013F, out});
    expectExact(ms("QGemm", gemm, form), sameBits());
  }
}

TEST(QLinear, FloatFormsBetweenQuantisers) {
  for (const DataType type : {UInt8, Int8}) {
    SCOPED_TRACE(nameOf(type));
    const Expr x = bytes({-1, 4, 5, 6}, type);
    const Expr y = bytes({-1, 4, 5, 6}, type, "y");
    const Expr in = level(120, type);
    const Expr out = level(101, type);
    const Exprs unary{x, 0.021F, in, 0.00731F, out};
    for (const char* name : {"QLinearAdd", "QLinearMul"}) {
      expectExact(ms(name, {x, 0.021F, in, y, 0.017F, out, 0.03137F, out}), sameBits());
      expectExact(ms(name, {integers({6}, type), 0.021F, in, y, 0.017F, in, 0.03137F, out}),
                  sameBits());
    }
    // Half of these sums are halves.
    expectExact(ms("QLinearAdd", {x, 0.021F, in, y, 0.021F, in, 0.042F, out}), sameBits());
    expectExact(ms("QLinearSigmoid", unary), sameBits());
    expectExact(ms("QLinearLeakyRelu", unary, {{"alpha", 0.2F}}), sameBits());
    for (const int last : {0, 1}) {
      expectExact(ms("QLinearGlobalAveragePool", unary, {{"channels_last", last}}), sameBits());
      expectExact(
          ms("QLinearAveragePool", unary,
             {{"channels_last", last}, {"kernel_shape", Ints{3, 2}}, {"pads", Ints{1, 0, 1, 0}}}),
          sameBits());
    }
    for (const int opset : {11, 13}) {
      expectExact(ms("QLinearSoftmax", {x, 0.021F, in, 1.0F / 256, level(0, type)},
                     {{"opset", opset}, {"axis", 2}}),
                  sameBits());
    }
    expectExact(ms("QLinearConcat", {0.042F, out, x, 0.021F, in, y, 0.042F, out}, {{"axis", 1}}),
                sameBits());
    expectExact(ms("QLinearWhere", {op("Greater", {input({-1, 4, 5, 6}, "c"), 0.0F}), x, 0.021F, in,
                                    y, 0.017F, in, 0.03137F, out}),
                sameBits());
  }
}

TEST(MatMulNBits, UnpacksItsWeights) {
  for (const int64_t columns : {32, 40}) {
    const int64_t blocks = (columns + 15) / 16;
    for (const Expr& zeros : {Expr(), Expr(integers({5 * ((blocks + 1) / 2)}, UInt8, 2))}) {
      expectExact(ms("MatMulNBits",
                     {input({-1, columns}), integers({5, blocks, 8}, UInt8),
                      uniform({5 * blocks}, 0.01F, 0.03F), zeros},
                     {{"K", columns}, {"N", 5}, {"bits", 4}, {"block_size", 16}}));
    }
  }
}

}  // namespace
}  // namespace lamina::test::quantised_test
