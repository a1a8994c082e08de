#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "tests/converters/prepared.hpp"

namespace lamina::test::shapes_test {
namespace {

void expectShapeOfRuntime(const Graph& model) {
  EXPECT_EQ(shapeOf(prepare(model, {}).graph, "y"),
            RuntimeSession(model, {"y"}).run(feedsFor(model))[0].shape());
}

TEST(Shapes, OfWindowsAreThoseOfOnnxRuntime) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  const auto pick = [&](int low, int high) {
    return low + static_cast<int>(random() % (high - low + 1));
  };
  const char* const ops[] = {"MaxPool", "AveragePool", "Conv", "ConvTranspose"};
  const char* const modes[] = {"VALID", "SAME_UPPER", "SAME_LOWER"};
  for (int i = 0; i < 400; ++i) {
    const std::string op = ops[i % 4];
    const int kernel = pick(1, 4);
    const int stride = pick(1, op == "ConvTranspose" ? 4 : kernel);
    const int size = pick(7, 12);
    const int mode = pick(0, 5);
    std::string attributes = fmt::format("kernel_shape=[{}], strides=[{}], ", kernel, stride);
    attributes += mode < 3 ? fmt::format("auto_pad=\"{}\"", modes[mode])
                           : fmt::format("pads=[{},{}]", pick(0, kernel - 1), pick(0, kernel - 1));
    // ONNX Runtime's Conv takes no dilation together with SAME.
    if (op != "AveragePool" && (op != "Conv" || mode == 0 || mode > 2)) {
      attributes += fmt::format(", dilations=[{}]", pick(1, 2));
    }
    if (op.ends_with("Pool")) {
      attributes += fmt::format(", ceil_mode={}", pick(0, 1));
    } else if (op == "ConvTranspose") {
      attributes += pick(0, 3) > 0 ? fmt::format(", output_padding=[{}]", pick(0, stride - 1))
                                   : fmt::format(", output_shape=[{}]", (size - 1) * stride + 1);
    }
    const std::string text =
        fmt::format("(float[1,2,{}] x, float[2,2,{}] w) => (float[] y) {{ y = {}<{}>(x{}) }}", size,
                    kernel, op, attributes, op.ends_with("Pool") ? "" : ", w");
    SCOPED_TRACE(text);
    expectShapeOfRuntime(modelOf(text, pick(10, 22)));
  }
}

TEST(Shapes, OfOldAndForeignOperatorsAreThoseOfOnnxRuntime) {
  const std::pair<int64_t, const char*> cases[] = {
      {7, "y = Upsample<scales=[1.0,1.0,1.3,2.1]>(x)"},
      {7, "d, y = Dropout(x)"},
      {9, "y = Upsample(x, scales)"},
      {10, "y = Resize(x, scales)"},
      {13, R"(y = Resize(x, "", scales))"},
      {18, R"(y = Resize<axes=[2,3], keep_aspect_ratio_policy="not_larger">(x, "", "", sizes))"},
      {7, "y = ImageScaler<scale=2.0, bias=[1.0,2.0]>(x)"},
      {7, "y = Affine<alpha=2.0, beta=1.0>(x)"},
      {7, "y = Crop<border=[1,2,3,0]>(x)"},
      {7, "y = Crop<border=[1,2,0,0], scale=[3,4]>(x)"},
      {9, "y = Slice<starts=[-4], ends=[-1], axes=[3]>(x)"},
      {9, "y = Concat<axis=-1>(x, x)"},
      {9, "y = Unsqueeze<axes=[-1]>(x)"},
      {12, "y = GreaterOrEqual(x, row)"},
      {13, "y = LayerNormalization(x, row)"},
      {17, "n, y = LayerNormalization<axis=3>(x, row)"},
      {13, "y = MatMul(row, m)"},
      {13, "t = Transpose(m) y = MatMul(t, row)"},
      {13, "y = MatMul(x, m)"},
      {13, R"(y = com.microsoft.FusedConv<activation="Relu", strides=[2,1]>(x, w))"},
      {13, R"(y = com.microsoft.FusedGemm<activation="Relu", transA=1>(m, m))"},
      {13, "y = com.microsoft.FusedMatMul<transB=1>(x, x)"},
      {13, "y = com.microsoft.FusedMatMul<transBatchA=1, transBatchB=1, transA=1>(x, x)"},
      {13, "a = com.microsoft.Gelu(x) y = com.microsoft.BiasGelu(a, row)"},
      {13, "a = com.microsoft.FastGelu(x) y = com.microsoft.QuickGelu(a)"},
  };
  for (const auto& [opset, nodes] : cases) {
    SCOPED_TRACE(nodes);
    expectShapeOfRuntime(modelOf(fmt::format(R"(
        (float[1,2,7,10] x, float[10] row, float[10,3] m, float[4,2,3,3] w) => (float[] y)
        <float[4] scales = {{1, 1, 1.3, 2.1}}, int64[2] sizes = {{9, 15}}> {{ {} }})",
                                             nodes),
                                 opset));
  }
}

}  // namespace
}  // namespace lamina::test::shapes_test
