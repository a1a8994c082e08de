#include "layers/lengths.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/base/scratch_folder.hpp"

namespace lamina::lengths_test {
namespace {

using enum Binding::Length;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Binding inputOf(Binding::Length kind) { return {.view = {"mask"}, .length = kind}; }

TEST(Lengths, AreReadFromWhatIsWrittenForThem) {
  EXPECT_THAT(valuesForLength(inputOf(Count), 2, 3), ElementsAre(2));
  EXPECT_THAT(valuesForLength(inputOf(Ones), 2, 3), ElementsAre(1, 1, 0));
  EXPECT_THAT(valuesForLength(inputOf(Zeros), 2, 3), ElementsAre(0, 0, 1));
  for (const auto kind : {Count, Ones, Zeros}) {
    for (int64_t length = 1; length <= 3; ++length) {
      EXPECT_EQ(lengthOf(inputOf(kind), valuesForLength(inputOf(kind), length, 3), 3), length);
    }
  }
}

TEST(Lengths, ThatTheServerCannotTakeAreRejectedWithAWayOut) {
  const struct {
    Binding::Length kind;
    std::vector<float> values;
    const char* message;
  } cases[] = {
      {Count, {0}, "a length of 0"},
      {Count, {4}, "take 1 to 3 tokens"},
      {Count, {1.5}, "a length of 1.5"},
      {Count, {NAN}, "a length of nan"},
      {Ones, {0, 1, 1}, "token 2 follows padding"},
      {Ones, {1, 0, 1}, "pad at the end"},
      {Zeros, {1, 1, 0}, "token 3 follows padding"},
      {Ones, {0, 0, 0}, "all padding"},
      {Zeros, {1, 1, 1}, "all padding"},
      {Ones, {1, 2, 0}, "holds 2"},
      {Zeros, {0, NAN, 1}, "holds nan"},
  };
  for (const auto& [kind, values, message] : cases) {
    EXPECT_THAT(errorOf([&] { lengthOf(inputOf(kind), values, 3); }),
                AllOf(HasSubstr("'mask'"), HasSubstr(message), HasSubstr("--unroll")));
  }
  EXPECT_THAT(errorOf([] { lengthOf(inputOf(Count), {}, 3); }), HasSubstr("a sample has 0"));
}

}  // namespace
}  // namespace lamina::lengths_test
