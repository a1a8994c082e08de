#include "lamina/onnx.hpp"
#include "tests/converters/harness.hpp"

namespace lamina::test::function_test {
namespace {

/// A protobuf field of under 128 bytes. Fields appended to a message become part of it.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number * 8 + 2), static_cast<char>(bytes.size())} + bytes;
}

/// The model, with the function local:Block(a) = `type`(a) + a.
Graph withBlock(const ModelBuilder& g, const std::string& type) {
  const std::string first = field(1, "a") + field(2, "t") + field(4, type);
  const std::string second = field(1, "t") + field(1, "a") + field(2, "b") + field(4, "Add");
  const std::string function = field(1, "Block") + field(4, "a") + field(5, "b") + field(7, first) +
                               field(7, second) + field(9, "\x10\x11") + field(10, "local");
  // Field 25 of the model, whose tag takes two bytes.
  return parseOnnx(g.bytes() + "\xca\x01" + static_cast<char>(function.size()) + function);
}

TEST(LocalFunction, IsLoweredAndRefusedUnderTheNameOfItsCall) {
  const Expr first = op("local:Block", {input({1, 2, 3, 4})}, {}, "first");
  const ModelBuilder g = modelOf({op("local:Block", {first}, {}, "second")});
  const LayerModel model = expectExact(
      withBlock(g, "Tanh"), g.randomInputs(),
      {.layers = "input groupconvo:tanh residual groupconvo:tanh residual segmentation"});
  EXPECT_EQ(model.layers.at(3).nodes, Names{"second"});

  const Refused refused = refusalOf(withBlock(g, "RandomNormalLike")).value_or(Refused({{}}, {}));
  ASSERT_EQ(refused.obstacles().size(), 2);
  EXPECT_EQ(refused.obstacles()[0].node, "first");
  EXPECT_EQ(refused.obstacles()[1].node, "second");
}

}  // namespace
}  // namespace lamina::test::function_test
