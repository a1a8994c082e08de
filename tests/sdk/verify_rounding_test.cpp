// What is rounding and what is a fault.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "sdk/verify/reference.hpp"
#include "tests/sdk/verify_pairs.hpp"

namespace lamina::test::verify_rounding_test {
namespace {

using ::testing::HasSubstr;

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

// Maps that are far from 0 and nearly even, on which a running sum in float32 drifts most.
TEST(VerifyRounding, LongSumsOfTheReferenceDoNotDrift) {
  const Shape shape{1, 2, 400, 400};
  const VerifyOptions options = samplesOf(shape, [](float i) { return 100.3F + std::sin(i) / 2; });
  const std::vector<double> x = options.samples.begin()->second.doubles();
  const auto half = std::span(x).first(x.size() / 2);
  const auto count = static_cast<double>(half.size());
  const double sum = std::reduce(half.begin(), half.end());
  const double squares = std::inner_product(half.begin(), half.end(), half.begin(), 0.0);
  const double mean = sum / count;
  const double variance = squares / count - mean * mean;
  const double standard = (x[0] - mean) / std::sqrt(variance + 1e-5);

  const auto expectFirst = [&](double right, int64_t opset, const char* op,
                               std::vector<Tensor> constants,
                               decltype(Node::attributes) attributes) {
    SCOPED_TRACE(op);
    Graph graph;
    graph.setOpset("", opset);
    graph.addInput({"x", {DataType::Float, shape}});
    Node node{.op = op, .inputs = {"x"}, .outputs = {"y"}, .attributes = std::move(attributes)};
    for (Tensor& constant : constants) {
      graph.addInitializer(node.inputs.emplace_back(graph.freshTensorName("c")),
                           std::move(constant));
    }
    graph.appendNode(std::move(node));
    graph.setOutputs({{.name = "y"}});
    const LayerModel model = convert(graph, "net").model;
    const Source source(graph, {}, model, {});
    Reference reference(source, {model.outputs[0].view});
    const double first = reference.run({.inputs = {Rows{x}}, .count = 1})[0].rows[0][0];
    EXPECT_NEAR(first, right, 2e-7 * std::abs(right));
    EXPECT_THAT(reference.notes(), testing::Contains(HasSubstr("16,384 terms")));
  };
  const std::vector affine{Tensor::ofFloats({2}, {2, 3}), Tensor::ofFloats({2}, {5, 7})};
  const Tensor ones = Tensor::ofFloats({400}, std::vector(400, 1.0F));
  const Shape map{2, 3};
  for (const int64_t opset : {7, 21}) {
    expectFirst(2 * standard + 5, opset, "InstanceNormalization", affine, {});
    expectFirst(mean, opset, "GlobalAveragePool", {}, {});
    expectFirst(mean, opset, "AveragePool", {}, {{"kernel_shape", Shape{400, 400}}});
    expectFirst(std::sqrt(squares), opset, "GlobalLpPool", {}, {});
  }
  for (const int64_t opset : {18, 21}) {
    expectFirst(2 * standard + 5, opset, "GroupNormalization", affine,
                {{"num_groups", int64_t{2}}});
  }
  expectFirst(standard, 17, "LayerNormalization", {ones}, {{"axis", int64_t{2}}});
  expectFirst(x[0] / std::sqrt(squares / count + 1e-5), 23, "RMSNormalization", {ones},
              {{"axis", int64_t{2}}});
  expectFirst((x[0] - mean) / std::sqrt(variance), 13, "MeanVarianceNormalization", {}, {});
  expectFirst(sum, 13, "ReduceL1", {}, {{"axes", map}});
  expectFirst(squares, 18, "ReduceSumSquare", {Tensor::ofIntegers({2}, map)}, {});
}

TEST(VerifyRounding, ALongSumIsNoDifferenceAndHidesNoFault) {
  const auto norm = [](float gain) {
    return [=](ModelBuilder& m, const std::string& x) {
      return with(m, "Mul", m.node("ReduceSumSquare", {x}), gain);
    };
  };
  const Shape shape{1, 1, 800, 800};
  const VerifyOptions even = samplesOf(shape, [](float) { return 100.3F; });
  EXPECT_TRUE(verifyAs(norm(1), norm(1), shape, even).passed());
  EXPECT_EQ(verifyAs(norm(1), norm(1.0002F), shape, even).verdict, Verdict::Different);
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

TEST(VerifyRounding, ANearlyFlatRowWidensTheToleranceOfNoOther) {
  const auto norm = [](float gain) {
    return [=](ModelBuilder& m, const std::string& x) {
      return m.node("LayerNormalization", {x, m.floats({32}, Floats(32, gain))});
    };
  };
  const auto rows = [](float i) { return i < 32 ? 255 + std::sin(i * i) / 2 : std::sin(i * i); };
  // As samples of their own, and as the rows of each sample.
  for (const Shape& shape : {Shape{1, 32}, Shape{1, 2, 32}}) {
    Shape stack = shape;
    stack[0] = 8;
    EXPECT_TRUE(verifyAs(norm(1), norm(1), shape, samplesOf(stack, rows)).passed());
    EXPECT_EQ(verifyAs(norm(1), norm(1.02F), shape, samplesOf(stack, rows)).verdict,
              Verdict::Different);
  }
}

TEST(VerifyRounding, ASampleThatOverflowsOnTheWayIsLeftOutAndExcusesNoOther) {
  // The squares overflow from about 3e9 on, which the Tanh hides.
  const auto source = [](ModelBuilder& m, const std::string& x) {
    const auto squares = m.node("ReduceSumSquare", {with(m, "Mul", x, 5e9F)});
    return m.node("Mul", {m.node("Tanh", {x}), m.node("Tanh", {squares})});
  };
  const auto layers = [](float beyond) {
    return [=](ModelBuilder& m, const std::string& x) {
      const auto size = m.node("ReduceMax", {m.node("Abs", {x})});
      const auto squares =
          m.node("ReduceSumSquare",
                 {with(m, "Mul", m.node("Clip", {x, m.scalar(-1), m.scalar(1)}), 5e9F)});
      const auto excess = m.node("Tanh", {m.node("Relu", {with(m, "Sub", size, beyond)})});
      return m.node("Add",
                    {m.node("Mul", {m.node("Tanh", {x}), m.node("Tanh", {squares})}), excess});
    };
  };
  const Verification result = verifyAs(source, layers(3.7e9F));
  EXPECT_EQ(result.verdict, Verdict::Equal);
  EXPECT_GT(result.leftOut, 0);
  EXPECT_EQ(verifyAs(source, layers(3e7F)).verdict, Verdict::Different);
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

TEST(VerifyWholeNumbers, ASetThatOnnxRuntimeRejectsIsReported) {
  const Graph graph = graphOf(
      [](ModelBuilder& m, const std::string& x) {
        const auto place = cast(m, m.node("Sqrt", {m.node("Abs", {x})}), DataType::Int64);
        return m.node("Gather", {m.uniform({200}, 0, 1), place});
      },
      {1, 4});
  const Verification result = verify(graph, convert(graph, "net").model);
  EXPECT_EQ(result.verdict, Verdict::Equal);
  ASSERT_FALSE(result.failedSets.empty());
  EXPECT_THAT(result.failedSets[0].samples, HasSubstr("1e4 to 1e7"));
  EXPECT_THAT(result.failedSets[0].error, HasSubstr("Gather"));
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
}  // namespace lamina::test::verify_rounding_test
