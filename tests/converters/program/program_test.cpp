#include "converters/program/program.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "converters/analyses/exact_values.hpp"
#include "converters/analyses/whole_ranges.hpp"
#include "converters/optimiser/moves.hpp"
#include "converters/program/terms.hpp"
#include "converters/program/tracer.hpp"

namespace lamina::program_test {
namespace {

using testing::HasSubstr;

class Programs : public testing::Test {
 protected:
  Programs() { program.attributeTo({}); }

  Term input(const Shape& shape, DataType type = DataType::Float) {
    return program.add(op::Input{shape, type});
  }

  std::string text() const {
    std::ostringstream out;
    out << program;
    return out.str();
  }

  Program program;
};

TEST_F(Programs, PrintEachInstruction) {
  program.outputs = {program.name(relu(swapAxes(input({2, 3}), 0, 1) * 0.5F), "y")};
  EXPECT_EQ(text(),
            "%0 float[2,3] = input\n%1 float[3,2] = transpose[1,0] %0\n%2 float[] = constant\n"
            "%3 float[3,2] = multiply %1 %2\n%4 float[3,2] = relu %3  \"y\"\n");
}

TEST_F(Programs, TakeNoOperandsThatDoNotFit) {
  const Term x = input({2, 3});
  EXPECT_THROW(x + input({2, 2}), Error);
  EXPECT_THROW(matrixProduct(x, x), Error);
  EXPECT_THROW(reshape(x, {5}), Error);
  EXPECT_THROW(reduce(x, {2}, Reduction::Sum), Error);
  EXPECT_THROW(emit(op::Further{}, {x}), Error);
  EXPECT_EQ(faultOf(program), "");
}

TEST_F(Programs, AreCheckedBeforeAnyLayerExists) {
  const Term x = input({2, 3});
  const Term y = sigmoid(timesTransposed(x, x));
  program.outputs = {y.id};
  ASSERT_EQ(faultOf(program), "");
  const auto faultAfter = [&](auto spoil) {
    Program copy = program;
    spoil(copy);
    return faultOf(copy);
  };
  EXPECT_THAT(faultAfter([&](Program& p) { p[y.id].shape = {4}; }), HasSubstr("[2,2]"));
  EXPECT_THAT(faultAfter([&](Program& p) { p[y.id].type = DataType::Int64; }), HasSubstr("float"));
  EXPECT_THAT(faultAfter([&](Program& p) { p[y.id].operands = {y.id}; }), HasSubstr("before it"));
  EXPECT_THAT(faultAfter([](Program& p) { p[1].operation = op::Contract{}; }),
              HasSubstr("inner sizes"));
  EXPECT_THAT(faultAfter([](Program& p) { p.outputs = {9}; }), HasSubstr("output"));
}

TEST_F(Programs, RoundConstantsAsFloat32Does) {
  EXPECT_EQ(equal(program.scalar(0.1F) * 10.0F, program.scalar(1)).constant.floats(),
            std::vector{1.0F});
}

TEST_F(Programs, TraceWhatMovesDo) {
  const Shape shape{2, 3, 4};
  const auto moves = [](const Term& x) {
    return std::vector{transpose(x, {2, 0, 1}), select(x, 1, {2, -1, 0, 2}),
                       pad(x, {0, 2, -1}, {1, 0, 3}, Fill::Reflect)};
  };
  // Constants are transposed and selected by code of their own.
  const std::vector<Term> wanted =
      moves(program.constant(Tensor::ofIntegers(shape, axesBetween(1, 25))));
  for (size_t k = 0; const Term& moved : moves(input(shape))) {
    const Tracer tracer(program, program[moved.id]);
    Shape traced;
    for (int64_t i = 0; i < moved.size(); ++i) {
      traced.push_back(tracer.sourceOf(i).value_or(Element{.index = -1}).index + 1);
    }
    EXPECT_EQ(traced, wanted[k++].constant.integers());
  }
}

TEST_F(Programs, LoseOnlyTheMovesThatCancel) {
  const Term x = input({4, 6});
  const Term halves = concat({slice(x, 1, 0, 3), slice(x, 1, 3, 3)}, 1);
  const Term crossed = concat({slice(x, 1, 3, 3), slice(x, 1, 0, 3)}, 1);
  const Term zeroed = pad(slice(x, 1, 1, 5), {0, 1}, {0, 0});
  cancelMoves(program);
  EXPECT_EQ(program[halves.id].operands, std::vector{x.id});
  EXPECT_TRUE(program[crossed.id].is<op::Concat>());
  EXPECT_TRUE(program[zeroed.id].is<op::Pad>());
}

TEST_F(Programs, AreExactBeforeAJumpAtAnyDistance) {
  const Term x = input({3});
  const Term quotient = x / program.scalar(41);
  const Term smooth = sigmoid(x) * 0.3F;
  Term far = quotient;
  for (int i = 0; i < 1000; ++i) {
    far = -far;
  }
  program.outputs = {floorOf(far).id, floorOf(smooth).id};
  const std::vector<Exactness> exact = exactnessOf(program);
  EXPECT_TRUE(exact[quotient.id].ofResult);
  EXPECT_FALSE(exact[smooth.id].ofResult);
}

TEST_F(Programs, BoundTheirIntegerInputs) {
  const Term years = input({1}, DataType::Int64);
  program.outputs = {
      lookUp(program.list(std::vector<float>(30)), 0, upTo(years + -1990.0F, 29)).id};
  EXPECT_EQ(wholeRangesOf(program).byInput.at(years.id), (std::vector<WholeRange>{{1990, 2019}}));
}

}  // namespace
}  // namespace lamina::program_test
