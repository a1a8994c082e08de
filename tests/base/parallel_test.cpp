#include "base/parallel.hpp"

#include <gmock/gmock.h>

#include <latch>
#include <string>
#include <vector>

#include "lamina/error.hpp"

namespace lamina::parallel_test {
namespace {

TEST(Parallel, RunsEachTaskOnce) {
  std::vector<int> runs(1000);
  inParallel(runs.size(), 3, [&](size_t index, size_t worker) {
    EXPECT_LT(worker, 3U);
    ++runs[index];
  });
  EXPECT_THAT(runs, testing::Each(1));
}

TEST(Parallel, PassesOnTheErrorOfTheLowestIndex) {
  std::latch allRunning(3);
  const auto task = [&](size_t index, size_t) {
    allRunning.arrive_and_wait();
    if (index > 0) {
      throw Error(std::to_string(index));
    }
  };
  EXPECT_THAT([&] { inParallel(3, 3, task); }, testing::ThrowsMessage<Error>(testing::StrEq("1")));
}

}  // namespace
}  // namespace lamina::parallel_test
