// What is rounding and what is a fault. The layers come from one model and are verified against
// another, so that these tests do not depend on how the converter lowers either.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <lamina/lamina.hpp>

#include "tests/support/model_builder.hpp"

namespace lamina::test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

using Function = std::function<std::string(ModelBuilder&, const std::string& x)>;

Graph graphOf(const Function& function, const Shape& shape, DataType type = DataType::Float) {
  ModelBuilder m;
  const std::string result = function(m, m.input("x", shape, type));
  Graph graph = m.graph();
  graph.appendNode({.op = "Identity", .inputs = {result}, .outputs = {"y"}});
  graph.setOutputs({{.name = "y"}});
  return graph;
}

Verification verifyAs(const Function& source, const Function& layers, const Shape& shape = {1, 4},
                      const VerifyOptions& options = {}, DataType type = DataType::Float) {
  return verify(graphOf(source, shape, type), convert(graphOf(layers, shape), "net").model,
                options);
}

std::string with(ModelBuilder& m, const char* op, const std::string& x, float constant) {
  return m.node(op, {x, m.scalar(constant)});
}

std::string cast(ModelBuilder& m, const std::string& x, DataType type) {
  return m.node("Cast", {x}, {{"to", static_cast<int>(type)}});
}

/// Adding 1.5 * 2^23 rounds to a whole number; the Relu keeps fusion from cancelling it.
std::string rounded(ModelBuilder& m, const std::string& x) {
  return with(m, "Sub", m.node("Relu", {with(m, "Add", x, 0x1.8p23F)}), 0x1.8p23F);
}

VerifyOptions samplesOf(const Shape& shape, const std::function<float(float)>& valueAt) {
  std::vector<float> values(elementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = valueAt(static_cast<float>(i));
  }
  return {.samples = {{"x", Tensor::ofFloats(shape, values)}}};
}

TEST(VerifyRounding, AnOutputThatIsOnlyRoundingIsNoDifference) {
  const auto cancelling = [](float third, float offset) {
    return [=](ModelBuilder& m, const std::string& x) {
      const auto a = with(m, "Mul", m.node("Tanh", {x}), 3000);
      const auto b = third == 0 ? with(m, "Mul", with(m, "Div", a, 3), 3) : a;
      return with(m, "Add", m.node("Sub", {a, b}), offset);
    };
  };
  EXPECT_EQ(verifyAs(cancelling(0, 0), cancelling(1, 0)).verdict, Verdict::ConstantOutput);
  EXPECT_EQ(verifyAs(cancelling(0, 0), cancelling(1, 0.1F)).verdict, Verdict::Different);
}

TEST(VerifyRounding, TheLossOfAnInputsLastDigitsIsAFault) {
  const Function standardised = [](ModelBuilder& m, const std::string& x) {
    return with(m, "Div", with(m, "Sub", x, 1.7e7F), 7);
  };
  const Function merged = [](ModelBuilder& m, const std::string& x) {
    return with(m, "Sub", with(m, "Div", x, 7), 1.7e7F / 7);
  };
  EXPECT_EQ(verifyAs(standardised, merged).verdict, Verdict::Different);
}

TEST(VerifyRounding, Float64SamplesReachTheSourceWhole) {
  const Function elapsed = [](ModelBuilder& m, const std::string& x) {
    return m.node("Sub", m.nodeWithOutputs(2, "Split", {x}, {{"axis", 1}}));
  };
  const auto verdictFor = [&](double start) {
    const std::vector<double> times{start + 31, start, start + 5, start + 2};
    const VerifyOptions options{.samples = {{"x", Tensor::ofDoubles({2, 2}, times)}}};
    return verifyAs(elapsed, elapsed, {1, 2}, options, DataType::Double).verdict;
  };
  EXPECT_EQ(verdictFor(10), Verdict::Equal);
  EXPECT_EQ(verdictFor(1.7e9), Verdict::Different);
}

TEST(VerifyRounding, FindsFaultsThatShowOnlyAtOtherScales) {
  const Function relu = [](ModelBuilder& m, const std::string& x) { return m.node("Relu", {x}); };
  const Function capped = [&](ModelBuilder& m, const std::string& x) {
    return with(m, "Min", relu(m, x), 1e8F);
  };
  EXPECT_THAT(verifyAs(relu, capped).samples, HasSubstr("1e7 to 1e10"));

  const auto normalised = [](float epsilon) {
    return [=](ModelBuilder& m, const std::string& x) {
      return m.node("Div", {x, with(m, "Add", m.node("Abs", {x}), epsilon)});
    };
  };
  EXPECT_EQ(verifyAs(normalised(1e-12F), normalised(1e-12F)).verdict, Verdict::Equal);
  EXPECT_EQ(verifyAs(normalised(1e-12F), normalised(1e-10F)).verdict, Verdict::Different);
}

TEST(VerifyRounding, ChaosIsNoDifferenceAndHidesNoFaultInAnotherOutput) {
  // The logistic map doubles an error in each step, so that 30 steps leave no digit.
  const auto iterated = [](bool reordered, float gain) {
    return [=](ModelBuilder& m, const std::string& input) {
      const std::string start = m.node("Sigmoid", {input});
      std::string x = start;
      for (int step = 0; step < 30; ++step) {
        const auto rest = m.node("Sub", {m.scalar(1), x});
        x = reordered ? m.node("Mul", {with(m, "Mul", x, 3.9F), rest})
                      : with(m, "Mul", m.node("Mul", {x, rest}), 3.9F);
      }
      return m.node("Concat", {x, with(m, "Mul", start, gain)}, {{"axis", 1}});
    };
  };
  EXPECT_TRUE(verifyAs(iterated(false, 1), iterated(true, 1)).passed());
  EXPECT_EQ(verifyAs(iterated(false, 1), iterated(true, 1.01F)).verdict, Verdict::Different);
}

TEST(VerifyJumps, AWholeNumberAtAJumpMayFallEitherWay) {
  const Function source = [](ModelBuilder& m, const std::string& x) {
    return cast(m, m.node("Round", {with(m, "Div", x, 0.3F)}), DataType::Int64);
  };
  const auto layers = [](float factor) {
    return [=](ModelBuilder& m, const std::string& x) {
      return rounded(m, with(m, "Mul", x, factor));
    };
  };
  const auto halves = samplesOf({16, 4}, [](float i) { return (i + 0.5F) * 0.3F; });
  const Verification result = verifyAs(source, layers(1 / 0.3F), {1, 4}, halves);
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_GT(result.outputs[0].ties, 0);
  EXPECT_EQ(result.outputs[0].tolerance, 0);
  EXPECT_THAT(result.notes, Contains(HasSubstr("other side of a jump")));

  const auto nearHalves = samplesOf({16, 4}, [](float i) { return (i + 0.499F) * 0.3F; });
  EXPECT_EQ(verifyAs(source, layers(1 / 0.3F), {1, 4}, nearHalves).verdict, Verdict::Equal);
  EXPECT_EQ(verifyAs(source, layers(1.0001F / 0.3F), {1, 4}, nearHalves).verdict,
            Verdict::Different);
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

TEST(VerifyWholeNumbers, TokensAreDrawnFromTheirWholeTable) {
  // Row k of the table is k, except for the last of the spoiled one.
  const auto lookUp = [](float last) {
    return [=](ModelBuilder& m, const std::string& x) {
      Floats table(1000);
      std::ranges::generate(table, [k = 0.0F]() mutable { return k++; });
      std::fill(table.end() - 50, table.end(), last);
      return m.node("Gather", {m.floats({1000}, table), x});
    };
  };
  const Function capped = [](ModelBuilder& m, const std::string& x) {
    return with(m, "Min", x, 950);
  };
  const Verification result = verifyAs(lookUp(950), capped, {1, 32}, {}, DataType::Int64);
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_EQ(verifyAs(lookUp(7), capped, {1, 32}, {}, DataType::Int64).verdict, Verdict::Different);
}

TEST(VerifyWholeNumbers, MasksHoldZeroAndOne) {
  const Function mask = [](ModelBuilder& m, const std::string& x) {
    return cast(m, cast(m, x, DataType::Bool), DataType::Float);
  };
  const Function same = [](ModelBuilder& m, const std::string& x) { return m.node("Relu", {x}); };
  for (const DataType type : {DataType::Int64, DataType::Float, DataType::Bool}) {
    EXPECT_EQ(verifyAs(mask, same, {1, 8}, {}, type).verdict, Verdict::Equal) << nameOf(type);
  }
}

TEST(VerifyWholeNumbers, SamplesWithADivisorOfZeroAreLeftOut) {
  for (const char* op : {"Div", "Mod"}) {
    const auto divided = [&](int64_t dividend) {
      const Function function = [&](ModelBuilder& m, const std::string& x) {
        return m.node(op, {cast(m, m.scalar(static_cast<float>(dividend)), DataType::Int64), x});
      };
      return graphOf(function, {1, 2}, DataType::Int64);
    };
    const LayerModel model = convert(divided(1000), "net").model;
    EXPECT_EQ(verify(divided(1000), model).verdict, Verdict::Equal) << op;
    EXPECT_EQ(verify(divided(1001), model).verdict, Verdict::Different) << op;
  }
}

TEST(VerifyWholeNumbers, SamplesKeepToTheBindingsRange) {
  const Graph source =
      graphOf([](ModelBuilder& m, const std::string& x) { return cast(m, x, DataType::Float); },
              {1, 8}, DataType::Int64);
  const Function clipped = [](ModelBuilder& m, const std::string& x) {
    return m.node("Clip", {x, m.scalar(-5), m.scalar(3000)});
  };
  LayerModel model = convert(graphOf(clipped, {1, 8}), "net").model;
  model.inputs[0].range = {{-5, 3000}};
  EXPECT_EQ(verify(source, model).verdict, Verdict::Equal);
  EXPECT_THAT([&] { verify(source, model, samplesOf({1, 8}, [](float i) { return -i; })); },
              testing::ThrowsMessage<Error>(HasSubstr("from -5 to 3000")));
  for (const WholeRange wider : {WholeRange{-500, 3000}, WholeRange{-5, 1 << 24}}) {
    model.inputs[0].range = {wider};
    EXPECT_EQ(verify(source, model).verdict, Verdict::Different);
  }
}

}  // namespace
}  // namespace lamina::test
