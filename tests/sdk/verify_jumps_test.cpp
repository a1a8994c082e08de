// Which jumps may be ties, and whether drawn samples find the others.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/sdk/verify_pairs.hpp"

namespace lamina::test::verify_jumps_test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

/// Halves its operand exactly, but as a sum of fractions, which is not determined.
std::string halved(ModelBuilder& m, const std::string& x) {
  Floats weights(16);
  for (size_t i = 0; i < 4; ++i) {
    weights[5 * i] = 0.5F;
  }
  return m.node("MatMul", {x, m.floats({4, 4}, weights)});
}

std::string over(ModelBuilder& m, const std::string& x, float divisor, bool byProduct) {
  return byProduct ? with(m, "Mul", x, 1 / divisor) : with(m, "Div", x, divisor);
}

TEST(VerifyJumps, AJumpBehindASumOfFractionsMayFallEitherWay) {
  const Function source = [](ModelBuilder& m, const std::string& x) {
    return cast(m, m.node("Round", {with(m, "Div", halved(m, x), 0.3F)}), DataType::Int64);
  };
  const auto layers = [](float factor) {
    return [=](ModelBuilder& m, const std::string& x) {
      return m.node("Round", {with(m, "Mul", x, factor / 2)});
    };
  };
  const auto halves = samplesOf({16, 4}, [](float i) { return (i + 0.5F) * 0.6F; });
  const Verification result = verifyAs(source, layers(1 / 0.3F), {1, 4}, halves);
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_GT(result.outputs[0].ties, 0);
  EXPECT_EQ(result.outputs[0].tolerance, 0);
  EXPECT_THAT(result.notes, Contains(HasSubstr("other side of a jump")));

  const auto nearHalves = samplesOf({16, 4}, [](float i) { return (i + 0.499F) * 0.6F; });
  EXPECT_EQ(verifyAs(source, layers(1 / 0.3F), {1, 4}, nearHalves).verdict, Verdict::Equal);
  EXPECT_EQ(verifyAs(source, layers(1.0001F / 0.3F), {1, 4}, nearHalves).verdict,
            Verdict::Different);
}

TEST(VerifyJumps, EachElementIsDeterminedOrNotByItself) {
  constexpr float kStep = 41.0F / 1024;
  const auto floors = [](bool firstByProduct, bool secondByProduct) {
    return [=](ModelBuilder& m, const std::string& x) {
      if (!firstByProduct && !secondByProduct) {
        const auto both = m.node("Concat", {x, halved(m, x)}, {{"axis", 1}});
        return m.node("Floor", {with(m, "Div", both, kStep)});
      }
      return m.node("Concat",
                    {m.node("Floor", {over(m, x, kStep, firstByProduct)}),
                     m.node("Floor", {over(m, x, 2 * kStep, secondByProduct)})},
                    {{"axis", 1}});
    };
  };
  const auto onJumps = samplesOf({64, 4}, [](float i) { return i * 2 * kStep; });
  const Verification result = verifyAs(floors(false, false), floors(false, true), {1, 4}, onJumps);
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_GT(result.outputs[0].ties, 0);
  EXPECT_EQ(verifyAs(floors(false, false), floors(true, true), {1, 4}, onJumps).verdict,
            Verdict::Different);
}

TEST(VerifyJumps, AMeanIsDeterminedWhereItsTermsAreWhole) {
  const auto reaches = [](float level, bool byProduct) {
    return [=](ModelBuilder& m, const std::string& x) {
      const auto mean =
          byProduct ? over(m, m.node("ReduceSum", {x}), 41, true) : m.node("ReduceMean", {x});
      return with(m, "GreaterOrEqual", mean, level);
    };
  };
  // Every second sample has a mean of 2, and the others one of 3.
  const auto samples = [](float step) {
    return samplesOf({4, 41}, [=](float i) {
      const auto place = static_cast<int>(i) % 41;
      return 2 + static_cast<float>(static_cast<int>(i) / 41 % 2) +
             step * static_cast<float>(place - 20);
    });
  };
  EXPECT_EQ(verifyAs(reaches(2, false), reaches(2, true), {1, 41}, samples(1)).verdict,
            Verdict::Different);
  const Verification result =
      verifyAs(reaches(2, false), reaches(2, true), {1, 41}, samples(0.25F));
  EXPECT_TRUE(result.passed());
  EXPECT_GT(result.outputs[0].ties, 0);
}

TEST(VerifyJumps, APowerIsDeterminedWhereFloat32HoldsIt) {
  const auto reaches = [](float level) {
    return [=](ModelBuilder& m, const std::string& x) {
      return with(m, "GreaterOrEqual", with(m, "Pow", x, 3), level);
    };
  };
  const auto verdictAt = [&](float base) {
    const auto cube = static_cast<float>(std::pow(double{base}, 3));
    const auto samples = samplesOf({4, 4}, [=](float i) { return base * (1 + i); });
    return verifyAs(reaches(cube), reaches(cube * (1 + 0x1p-21F)), {1, 4}, samples).passed();
  };
  EXPECT_FALSE(verdictAt(1.5F));
  EXPECT_TRUE(verdictAt(1.1F));
}

TEST(VerifyJumps, TakingAConstantBackIsARounding) {
  const Function source = [](ModelBuilder& m, const std::string& x) {
    return with(m, "Sub", with(m, "Add", x, 0x1.8p23F), 0x1.8p23F);
  };
  const Function same = [](ModelBuilder& m, const std::string& x) {
    return m.node("Identity", {x});
  };
  EXPECT_EQ(verifyAs(source, same).verdict, Verdict::Different);
  EXPECT_EQ(verifyAs(source, source).verdict, Verdict::Equal);
}

TEST(VerifyJumps, TriesBothWaysOfRounding) {
  const auto affine = [](ModelBuilder& m, const std::string& x) {
    return m.node("Gemm", {x, m.floats({1, 1}, {0.1F}), m.floats({1}, {-0.7F})});
  };
  const Function source = [](ModelBuilder& m, const std::string& x) {
    return with(m, "Greater", with(m, "Add", with(m, "Mul", x, 0.1F), -0.7F), 0);
  };
  const Function layers = [&](ModelBuilder& m, const std::string& x) {
    return m.node("Tanh", {with(m, "Mul", m.node("Relu", {affine(m, x)}), 0x1p60F)});
  };
  const Verification result = verifyAs(source, layers, {1, 1});
  EXPECT_EQ(result.verdict, Verdict::Different);
  EXPECT_THAT(result.notes, Contains(HasSubstr("rounds a product and a sum as one")));
}

/// A model, and one whose jump lies a last digit away at some places.
struct NearMiss {
  const char* name;
  std::function<std::string(ModelBuilder&, const std::string& x, bool spoiled)> model;
};

std::vector<NearMiss> nearMisses() {
  const auto rounding = [](const char* op) {
    return [=](ModelBuilder& m, const std::string& x, bool spoiled) {
      return m.node(op, {over(m, x, 41, spoiled)});
    };
  };
  const auto beside = [](float value, bool spoiled) {
    return spoiled ? value * (1 + 0x1p-22F) : value;
  };
  return {
      {"Floor", rounding("Floor")},
      {"Ceil", rounding("Ceil")},
      {"Round", rounding("Round")},
      {"Cast",
       [](ModelBuilder& m, const std::string& x, bool spoiled) {
         return cast(m, m.node("Clip", {over(m, x, 41, spoiled), m.scalar(-100), m.scalar(100)}),
                     DataType::Int32);
       }},
      {"quantiser",
       [=](ModelBuilder& m, const std::string& x, bool spoiled) {
         return m.node("QuantizeLinear", {x, m.scalar(beside(0.03F, spoiled))});
       }},
      {"behind 300 moves and a maximum",
       [](ModelBuilder& m, const std::string& x, bool spoiled) {
         std::string y = over(m, x, 41, spoiled);
         for (int i = 0; i < 300; ++i) {
           y = m.node("Transpose", {y});
         }
         return m.node("Floor", {m.node("ReduceMax", {y})});
       }},
      {"quotient of two columns",
       [](ModelBuilder& m, const std::string& x, bool spoiled) {
         const Names columns = m.nodeWithOutputs(2, "Split", {x}, {{"axis", 1}});
         const auto ratio = spoiled
                                ? m.node("Mul", {columns[0], m.node("Reciprocal", {columns[1]})})
                                : m.node("Div", columns);
         return with(m, "LessOrEqual", ratio, 0.75F);
       }},
      {"scaler and root",
       [=](ModelBuilder& m, const std::string& x, bool spoiled) {
         const auto scaled = m.node("ai.onnx.ml:Scaler", {m.node("Sqrt", {m.node("Abs", {x})})},
                                    {{"offset", Floats{3}}, {"scale", Floats{0.7F}}});
         return with(m, "Less", scaled, beside(31, spoiled));
       }},
      {"Equal",
       [=](ModelBuilder& m, const std::string& x, bool spoiled) {
         return with(m, "Equal", m.node("Abs", {x}), beside(3.3F, spoiled));
       }},
  };
}

TEST(VerifyJumps, DrawnSamplesFindADeterminedJumpThatIsALastDigitOff) {
  for (const NearMiss& each : nearMisses()) {
    const auto model = [&](bool spoiled) {
      return graphOf(
          [&](ModelBuilder& m, const std::string& x) { return each.model(m, x, spoiled); }, {1, 2});
    };
    const LayerModel layers = convert(model(false), "net").model;
    const Verification right = verify(model(false), layers);
    EXPECT_EQ(right.verdict, Verdict::Equal) << each.name;
    EXPECT_EQ(right.outputs[0].ties, 0) << each.name;
    EXPECT_EQ(verify(model(true), layers).verdict, Verdict::Different) << each.name;
  }
}

TEST(VerifyJumps, AnInputAtAThresholdHasOneRightSide) {
  const auto source = [](const char* op) {
    return [=](ModelBuilder& m, const std::string& x) { return with(m, op, x, 40); };
  };
  const Function above = [](ModelBuilder& m, const std::string& x) {
    const auto excess = m.node("Relu", {with(m, "Sub", x, 40)});
    return m.node("Tanh", {with(m, "Mul", excess, 1e7F)});
  };
  EXPECT_EQ(verifyAs(source("Greater"), above).verdict, Verdict::Equal);
  EXPECT_EQ(verifyAs(source("GreaterOrEqual"), above).verdict, Verdict::Different);
}

TEST(VerifyJumps, AStepOfAQuantisedModelSpreadsButHidesNoFault) {
  constexpr float kStep = 0.03F;
  constexpr int64_t kWidth = 256;
  const auto network = [](bool quantised, float gain) {
    return [=](ModelBuilder& m, const std::string& input) {
      std::string x = input;
      for (int depth = 0; depth < 4; ++depth) {
        x = m.node("Tanh", {m.node("MatMul", {x, m.randomWeights({kWidth, kWidth})})});
        if (quantised) {
          const auto zero = m.constant(Tensor::ofIntegers({}, Ints{0}, DataType::Int8));
          x = m.node("QuantizeLinear", {x, m.scalar(kStep), zero});
          x = m.node("DequantizeLinear", {x, m.scalar(kStep), zero});
        } else {
          x = with(m, "Mul", rounded(m, with(m, "Mul", x, (depth == 1 ? gain : 1) / kStep)), kStep);
        }
      }
      return m.node("MatMul", {x, m.randomWeights({kWidth, 8})});
    };
  };
  const Shape shape{1, 16, kWidth};
  const auto samples = samplesOf({16, 16, kWidth}, [](float i) { return std::sin(i * i); });
  const Verification result = verifyAs(network(true, 1), network(false, 1), shape, samples);
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_GT(result.outputs[0].ties, 0);
  EXPECT_EQ(verifyAs(network(true, 1), network(false, 1.001F), shape, samples).verdict,
            Verdict::Different);
}

}  // namespace
}  // namespace lamina::test::verify_jumps_test
