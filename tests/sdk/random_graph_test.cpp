#include "tests/sdk/random_graph.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <map>

#include "lamina/lamina.hpp"
#include "lamina/onnx.hpp"
#include "layers/legality.hpp"
#include "tests/support/setting.hpp"

namespace lamina::test::random_graph_test {
namespace {

/// Fails the test unless the model is converted exactly or refused; says which.
std::string outcomeOf(const Graph& graph, const ConvertOptions& options, uint32_t seed) {
  try {
    const Conversion conversion = convert(graph, "random", options);
    EXPECT_THAT(violationsOf(conversion.model), testing::IsEmpty());
    EXPECT_TRUE(!options.strict || conversion.summary.assumptions.empty());
    for (const Binding& output : conversion.model.outputs) {
      EXPECT_TRUE(!options.onnxOrder || output.view.order.empty());
    }
    const Verification proof = verify(graph, conversion.model);
    if (proof.divergence) {
      const Comparison& first = proof.divergence->first;
      const std::string file = fmt::format("{}random_{}.onnx", testing::TempDir(), seed);
      saveOnnx(graph, file);
      ADD_FAILURE() << fmt::format("'{}' of {} is off by {}, with a tolerance of {}, on {}",
                                   first.tensor, file, first.error, first.tolerance, proof.samples);
      return "wrong";
    }
    return proof.verdict == Verdict::Equal ? "exact"
                                           : "exact, but with a constant or infinite output";
  } catch (const Refused& refusal) {
    return "refused: " + refusal.obstacles().front().cause;
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
    return "failed";
  }
}

std::string outcomeOf(uint32_t seed, bool strict) {
  const ConvertOptions options{.head = seed % 3 == 0 ? Head::Exact : Head::Auto,
                               .strict = strict,
                               .float32 = seed % 2 == 1,
                               .onnxOrder = seed % 5 == 0};
  const auto [graph, listing] = randomGraph(seed);
  SCOPED_TRACE(fmt::format("seed {}\n{}", seed, listing));
  return outcomeOf(graph, options, seed);
}

// Overflows that become numbers again, many rivals for a maximum, and sums that are only rounding.
TEST(RandomGraphs, OfRareKindsAreExact) {
  for (const uint32_t seed :
       {4507, 6184, 7115, 10968, 12587, 13911, 16143, 17491, 19670, 24782, 26059, 35617}) {
    EXPECT_THAT(outcomeOf(seed, false), testing::StartsWith("exact"));
  }
}

TEST(RandomGraphs, AreExactOrRefused) {
  const uint32_t first = setting("LAMINA_RANDOM_SEED", 0);
  const uint32_t count = setting("LAMINA_RANDOM_GRAPHS", 500);
  std::map<std::string, uint32_t> outcomes;
  for (uint32_t seed = first; seed < first + count; ++seed) {
    ++outcomes[outcomeOf(seed, seed % 4 == 0)];
  }
  fmt::print("{}\n", fmt::join(outcomes, "\n"));
  EXPECT_GE(outcomes["exact"], count * 8 / 10) << "refusing is no way to pass";
}

}  // namespace
}  // namespace lamina::test::random_graph_test
