#include <fmt/format.h>
#include <gmock/gmock.h>

#include "converters/analyses/missing.hpp"
#include "converters/convert.hpp"
#include "layers/executor.hpp"
#include "tests/converters/table_harness.hpp"

namespace lamina::test::columns_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const Floats& cellValues() {
  static const Floats kCells{-2, 0, 0.5F, 1, 7, kNaN};
  return kCells;
}

/// y = 1 for a first feature up to 0.75 or missing, else 2.
constexpr std::string_view kStump = R"(ai.onnx.ml.TreeEnsembleRegressor<n_targets=1,
    nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_modes=["BRANCH_LEQ","LEAF","LEAF"],
    nodes_featureids=[0,0,0], nodes_values=[0.75,0.0,0.0], nodes_truenodeids=[1,0,0],
    nodes_falsenodeids=[2,0,0], nodes_missing_value_tracks_true=[1,0,0],
    target_treeids=[0,0], target_nodeids=[1,2], target_ids=[0,0], target_weights=[1.0,2.0]>)";
constexpr std::string_view kImputer =
    "ai.onnx.ml.Imputer<replaced_value_float=nan, imputed_value_floats=[5.0,6.0]>";

std::string causeOf(const Graph& graph) {
  const auto refused = refusalOf(graph);
  return refused && refused->obstacles().size() == 1 ? refused->obstacles().front().cause : "";
}

TEST(Columns, AreScaledPickedAndJoined) {
  const Rows rows = rowsAmong({-2, 0, 0, 0.5F, 7}, 3, 60);
  for (const char* node :
       {"Normalizer<norm=\"MAX\">(x)", "Normalizer<norm=\"L1\">(x)", "Normalizer<norm=\"L2\">(x)",
        "Binarizer<threshold=0.5>(x)", "Scaler<offset=[1.0,2.0,3.0], scale=[2.0,0.5,1.0]>(x)",
        "Imputer<replaced_value_float=0.5, imputed_value_floats=[1.0,2.0,3.0]>(x)",
        "ArrayFeatureExtractor(x, i)", "FeatureVectorizer<inputdimensions=[2,3,5]>(x, x, x)",
        "OneHotEncoder<cats_int64s=[7,0,-2]>(x)"}) {
    SCOPED_TRACE(node);
    expectScores(tableModel(fmt::format(
                     "(float[N,3] x) => (y) <int64[2] i = {{2,0}}> {{ y = ai.onnx.ml.{} }}", node)),
                 rows);
  }
}

TEST(Columns, AreDividedToTheLastDigitBeforeAJump) {
  constexpr int64_t kColumns = 2000;
  const Floats data = noise(kColumns, 1e5F);
  const Floats divisors = noise(kColumns + 1, 50);
  Floats quotients(kColumns);
  std::ranges::transform(data, divisors, quotients.begin(), std::divides{});
  const Expr scaled = input({1, kColumns}) / Floats(divisors.begin(), divisors.end() - 1);
  const Graph graph = modelOf({op("Equal", {scaled, quotients})}).graph();
  const LayerModel model = convertGraph(graph, {}).model;
  EXPECT_THAT(execute(model, std::vector<Sample>{Sample{data}}).at(0).at(0), testing::Each(1));
  EXPECT_THAT(assumptionsOf(model), testing::Contains("float32-maps"));
}

TEST(Missing, IsAnImputersValueAtNoCost) {
  const LayerModel model =
      expectScores(tableModel(fmt::format(R"((float[N,1] a, float[N,1] b) => (y) {{
      both = Concat<axis=1>(a, b)
      y = {}(both) }})",
                                          kImputer)),
                   rowsAmong(cellValues(), 2));
  EXPECT_THAT(model.inputs.at(0).missing, ElementsAre(5));
  EXPECT_THAT(model.inputs.at(1).missing, ElementsAre(6));
  EXPECT_EQ(summaryOf(model), "input input concat output");
}

TEST(Missing, IsDecidedForEachColumn) {
  // Imputed and tested; imputed; unhandled; unread.
  const Graph graph = tableModel(fmt::format(R"((float[N,4] x) => (filled, y, plain)
      <int64[2] first = {{0,1}}, int64[1] zero = {{0}}, int64[1] third = {{2}}, float[1,1] w = {{3}}> {{
      pair = ai.onnx.ml.ArrayFeatureExtractor(x, first)
      filled = {}(pair)
      one = Gather<axis=1>(x, zero)
      scaled = ai.onnx.ml.Scaler<offset=[-3.0], scale=[0.25]>(one)
      other = Gather<axis=1>(x, third)
      plain = MatMul(other, w)
      features = Concat<axis=1>(scaled, plain)
      y = {}(features) }})",
                                             kImputer, kStump));
  Rows rows = rowsAmong(cellValues(), 4);
  for (std::vector<Cell>& row : rows) {
    row[2] = 1.0F;
  }
  EXPECT_THAT(expectRoundedScores(graph, rows).inputs.at(0).missing,
              ElementsAre(kStandIn, 6, std::nullopt, 0));
}

TEST(Missing, ReachesWhatHandlesItThroughArithmetic) {
  for (const std::string& nodes :
       {fmt::format("t = Add(x, x) y = {}(t)", kImputer),
        fmt::format("a = {}(x) b = ai.onnx.ml.Imputer<replaced_value_float=nan, "
                    "imputed_value_floats=[9.0]>(x) y = Add(a, b)",
                    kImputer),
        std::string("gap = IsNaN(x) flag = Cast<to=1>(gap) y = Where(gap, flag, x)"),
        std::string(
            "y = ai.onnx.ml.LabelEncoder<keys_floats=[0.5,nan], values_int64s=[3,4]>(x)")}) {
    SCOPED_TRACE(nodes);
    const Graph graph = tableModel(fmt::format("(float[N,2] x) => (y) {{ {} }}", nodes), 4);
    EXPECT_THAT(expectScores(graph, rowsAmong(cellValues(), 2, 40)).inputs.at(0).missing,
                ElementsAre(kStandIn));
  }
}

TEST(Missing, ReachesTreesThroughArithmeticThatRounds) {
  for (const char* nodes : {"t = Sqrt(x)", "a, b = Split<axis=1>(x) t = Mul(a, b)"}) {
    SCOPED_TRACE(nodes);
    const Graph graph =
        tableModel(fmt::format("(float[N,2] x) => (y) {{ {} y = {}(t) }}", nodes, kStump));
    EXPECT_THAT(expectRoundedScores(graph, rowsAmong(cellValues(), 2, 40)).inputs.at(0).missing,
                ElementsAre(kStandIn));
  }
}

TEST(Missing, EndsOutsideATriangle) {
  const Graph graph = tableModel(fmt::format(R"((float[N,2] x) => (y) <int64[1] one = {{1}}> {{
      rows = Unsqueeze(x, one) m = Trilu<upper=0>(rows) t = Squeeze(m, one) y = {}(t) }})",
                                             kImputer));
  expectScores(graph, rowsAmong(cellValues(), 2, 40));
}

TEST(Missing, IsNotHandledIfItAlsoReachesAnOutput) {
  const Graph graph =
      tableModel(fmt::format("(float[N,2] x) => (y, z) {{ y = {}(x) z = Neg(x) }}", kStump));
  EXPECT_THAT(expectScores(graph, rowsAmong({0, 1}, 2)).inputs.at(0).missing, ElementsAre());
}

const Rows& textRows() {
  static const Rows kTextRows{
      {"north", "x"}, {"O'Hare", ""}, {"5%", "north"}, {"elsewhere", "y"}, {"", "x"}};
  return kTextRows;
}

TEST(Texts, AreHeldAsTheirPlaces) {
  const LayerModel model = expectScores(tableModel(R"((string[N,1] a, string[N,1] b) => (y, z, w) {
      y = ai.onnx.ml.OneHotEncoder<cats_strings=["north","O'Hare"]>(a)
      z = ai.onnx.ml.LabelEncoder<keys_strings=["5%","north"], values_floats=[0.5,2.0], default_float=9.0>(a)
      w = ai.onnx.ml.LabelEncoder<keys_strings=["x","y","x"], values_strings=["p","q","r"]>(b) })"),
                                        textRows());
  EXPECT_THAT(model.inputs.at(0).categories, ElementsAre("north", "O'Hare", "5%"));
  EXPECT_THAT(model.inputs.at(1).categories, ElementsAre("x", "y"));
  EXPECT_THAT(model.outputs.at(2).categories,
              testing::UnorderedElementsAre("p", "q", "r", "_Unused"));
}

TEST(Texts, MayLieInTensors) {
  expectScores(tableModel(R"((string[N,2] x) => (y) {
      y = ai.onnx.ml.LabelEncoder<keys_tensor = string[3] {"x","north","y"},
          values_tensor = string[3] {"p","q","r"}, default_tensor = string[1] {"none"}>(x) })",
                          4),
               textRows());
}

TEST(Texts, ThatAreAnErrorToTheModelAreOutOfRange) {
  const LayerModel model = expectScores(tableModel(R"((string[N,1] a, int64[N,1] b) => (y, z) {
      y = ai.onnx.ml.OneHotEncoder<cats_strings=["north","south"], zeros=0>(a)
      z = ai.onnx.ml.OneHotEncoder<cats_int64s=[3,4,5], zeros=0>(b) })"),
                                        {{"south", 3.0F}, {"north", 5.0F}});
  EXPECT_THAT(model.inputs.at(0).range, ElementsAre(WholeRange{0, 1}));
  EXPECT_THAT(model.inputs.at(1).range, ElementsAre(WholeRange{3, 5}));
}

TEST(Texts, MayBeJoinedChosenAndMapped) {
  expectScores(tableModel(R"((string[N,1] a, string[N,1] b) => (y, z) <string[1] usual = {"5%"}> {
      both = Concat<axis=1>(a, b)
      empty = ai.onnx.ml.LabelEncoder<keys_strings=[""], values_int64s=[1], default_int64=0>(both)
      gap = Cast<to=9>(empty)
      filled = Where(gap, usual, both)
      y = ai.onnx.ml.CategoryMapper<cats_strings=["x","5%","north"], cats_int64s=[4,8,15]>(filled)
      z = ai.onnx.ml.CategoryMapper<cats_strings=["low","high"], cats_int64s=[4,15]>(y) })"),
               textRows());
}

TEST(Texts, ThatAreUnknownMayBeMissingToTrees) {
  expectScores(tableModel(fmt::format(R"((string[N,2] x) => (y) {{
      code = ai.onnx.ml.LabelEncoder<keys_strings=["north","5%"], values_floats=[3.0,0.0], default_float=nan>(x)
      shifted = ai.onnx.ml.Scaler<offset=[-1.0], scale=[1.0]>(code)
      y = {}(shifted) }})",
                                      kStump)),
               textRows());
}

TEST(Texts, AreRefusedWhereAPlaceIsNotEnough) {
  EXPECT_THAT(causeOf(tableModel("(string[1,1] x) => (y) { y = Cast<to=1>(x) }")),
              HasSubstr("reads a number"));
  EXPECT_THAT(causeOf(tableModel("(string[1,1] x) => (y) { y = Identity(x) }")),
              HasSubstr("passes on texts"));
  Graph compared = tableModel("(string[1,1] a, string[1,1] b) => (y) { y = Equal(a, b) }");
  compared.setOpset("", 19);
  EXPECT_THAT(causeOf(compared), HasSubstr("compares two texts"));
  EXPECT_THAT(
      causeOf(tableModel(
          "(int64[1,1] x) => (y) { y = ai.onnx.ml.OneHotEncoder<cats_int64s=[16777217]>(x) }")),
      HasSubstr("16777217"));
}

constexpr std::string_view kClassifier = R"(label, scores = ai.onnx.ml.LinearClassifier<
    classlabels_strings=["c","a","b"], coefficients=[1.0,0.0,0.0,1.0,-1.0,-1.0],
    intercepts=[0.0,0.0,0.0], post_transform="SOFTMAX">(x)
    chances = ai.onnx.ml.Normalizer<norm="L1">(scores))";

TEST(Classes, ComeFromTheModel) {
  const LayerModel plain = expectScores(
      tableModel(fmt::format("(float[N,2] x) => (label, chances) {{ {} }}", kClassifier)),
      noiseRows(2));
  EXPECT_THAT(plain.labels, ElementsAre("c", "a", "b"));
  EXPECT_THAT(plain.outputs.at(0).categories, ElementsAre("c", "a", "b"));
  EXPECT_THAT(plain.outputs.at(1).categories, ElementsAre());

  const LayerModel zipped = expectScores(
      tableModel(fmt::format("(float[N,2] x) => (y) {{ {} y = "
                             "ai.onnx.ml.ZipMap<classlabels_int64s=[30,10,20]>(chances) }}",
                             kClassifier)),
      noiseRows(2));
  EXPECT_THAT(zipped.labels, ElementsAre("30", "10", "20"));
  EXPECT_THAT(zipped.outputs.at(0).categories, ElementsAre(int64_t{30}, int64_t{10}, int64_t{20}));
}

TEST(Classes, MayBePickedByArgMax) {
  const LayerModel model = expectScores(tableModel(R"((float[N,3] x) => (label, y)
      <string[3] classes = {"c","a","b"}, int64[1] flat = {-1}> {
      y = Softmax<axis=1>(x)
      best = ArgMax<axis=1>(y)
      picked = ai.onnx.ml.ArrayFeatureExtractor(classes, best)
      label = Reshape(picked, flat) })"),
                                        noiseRows(3));
  EXPECT_THAT(model.labels, ElementsAre("c", "a", "b"));
}

}  // namespace
}  // namespace lamina::test::columns_test
