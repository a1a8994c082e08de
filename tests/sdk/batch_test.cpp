#include "lamina/batch.hpp"

#include <gmock/gmock.h>

#include "sdk/batch/model_flags.hpp"

namespace lamina::batch_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Batch, GivesEachOptionOneSpelling) {
  const BatchOptions options = batch::withFlagsNormalised(
      {.flags = {{"--OnnxOrder", {"true"}}}, .flagsByModel = {{"m", {{"onnx_order", {}}}}}});
  EXPECT_EQ(options.flags, (BatchFlags{{"onnx-order", {"true"}}}));
  EXPECT_EQ(options.flagsByModel.at("m"), (BatchFlags{{"onnx-order", {}}}));
}

TEST(Batch, RejectsAnUnknownOrRepeatedOption) {
  EXPECT_THAT([] { convertBatch({"m.onnx"}, "out", {.flags = {{"strct", {"true"}}}}); },
              ThrowsMessage<Error>(HasSubstr("no option 'strct'")));
  EXPECT_THAT([] { convertBatch({"m.onnx"}, "out", {.flags = {{"head", {}}, {"Head", {}}}}); },
              ThrowsMessage<Error>(HasSubstr("'head' is given twice")));
}

}  // namespace
}  // namespace lamina::batch_test
