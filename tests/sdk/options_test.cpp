#include <gmock/gmock.h>

#include "sdk/options/table.hpp"

namespace lamina::options_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Options, AmendAPresetInWhateverOrderTheyCome) {
  const ModelSettings settings =
      settingsForAnyModel({{"channels", {"BGR"}}, {"mean", {"2"}}, {"preset", {"zero-to-one"}}});
  const Preprocessing steps = settings.convert.preprocessing.value_or(Preprocessing{});
  EXPECT_EQ(steps.channels, Preprocessing::Channels::Bgr);
  EXPECT_EQ(steps.scale, 1.0F / 255);
  EXPECT_EQ(steps.mean, std::vector{2.0F});
}

TEST(Options, ARecipeHoldsOnlyWhatChangesTheResult) {
  EXPECT_EQ(
      recipeOf({{"verify", {"true"}}, {"strict", {"False"}}, {"head", {}}, {"float32", {"true"}}}),
      (Flags{{"float32", {"true"}}}));
}

TEST(Options, RejectTheWrongNumberOrKindOfValues) {
  const auto failsWith = [](const char* text) {
    return ThrowsMessage<std::exception>(HasSubstr(text));
  };
  EXPECT_THAT([] { settingsForAnyModel({{"head", {"auto", "exact"}}}); }, failsWith("one value"));
  EXPECT_THAT([] { settingsForAnyModel({{"strict", {"yes"}}}); }, failsWith("true or false"));
  EXPECT_THAT([] { settingsForAnyModel({{"shape", {"x=0"}}}); }, failsWith("above 0"));
}

}  // namespace
}  // namespace lamina::options_test
