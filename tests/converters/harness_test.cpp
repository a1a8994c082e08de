#include "tests/converters/harness.hpp"

#include <gtest/gtest-spi.h>

namespace lamina::test::harness_test {
namespace {

TEST(Harness, FailsAWayOutThatLeadsNowhere) {
  ModelBuilder m;
  m.output(m.node("local:Odd", {m.node("Relu", {m.input("x", {1, 4})})}));
  const auto follow = [&](const std::string& wayOut) {
    followWaysOut(m.graph(), {}, Refused({{.node = "Odd_1", .wayOut = wayOut}}, {}));
  };
  follow("end the model before it: --outputs " + m.graph().nodes()[0]->outputs[0]);
  EXPECT_NONFATAL_FAILURE(follow("pass --dequantize"), "following: pass --dequantize");
  EXPECT_NONFATAL_FAILURE(follow("pass --magic"), "cannot follow");
}

}  // namespace
}  // namespace lamina::test::harness_test
