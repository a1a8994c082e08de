#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>

#include "lamina/conversion.hpp"
#include "lamina/scoring.hpp"
#include "tests/base/scratch_folder.hpp"
#include "tests/layers/models.hpp"

namespace lamina::test::score_test {
namespace {

using ::testing::_;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::Key;

TEST(Score, LabelsFollowTheLayerAndIndicesTheTensor) {
  Net net;
  net.add("y", layer::Output{}, {net.input("x", {6, 1, 1})});
  net.outputs[0].view = {"y", {6}, {2, 3}, {1, 0}};
  net.labels = {"a", "b", "c", "d", "e", "f"};
  const Tensor rows = Tensor::ofFloats({2, 6}, {0, 9, 0, 8, 0, 0, 1, 1, 1, 1, 1, 1});

  const Scores scores = score(net, {{"x", rows}}, {.top = 2});
  EXPECT_THAT(scores.samples, ElementsAre("x[0]", "x[1]"));
  EXPECT_THAT(scores.outputs[0].values.shape(), ElementsAre(2, 6));
  EXPECT_THAT(scores.outputs[0].classes,
              ElementsAre(ElementsAre(FieldsAre(2, "b", 9, _), FieldsAre(1, "d", 8, _)),
                          ElementsAre(FieldsAre(0, "a", 1, _), FieldsAre(1, "d", 1, _))));
}

TEST(Score, AnUntrainedOutputGivesWhatItWouldRead) {
  Net net;
  net.add("y", layer::UntrainedOutput{}, {net.input("x", {3, 1, 1})}, Activation::Softmax, {7});
  net.outputs[0].view.shape = {1, 3};

  const Scores scores = score(net, {{"x", Tensor::ofFloats({3}, {1, 2, 3})}}, {.everyLayer = true});
  EXPECT_THAT(scores.outputs[0].values.floats(), ElementsAre(1, 2, 3));
  EXPECT_TRUE(scores.outputs[0].classes.empty());
  EXPECT_THAT(scores.layers, ElementsAre(Key("x")));
  EXPECT_THAT(scores.notes, ElementsAre(HasSubstr("untrained")));
}

TEST(Score, TakesTheInputsAndGivesTheOutputsOfAWholeModel) {
  Net net;
  net.add("y", layer::Output{}, {net.input("x", {1, 1, 1})});
  const auto whole = [](Binding binding) {
    binding.layer = kNoLayer;
    return binding;
  };
  const Binding note{.view = {"note", {1}}, .layer = kNoLayer, .onnxType = DataType::String};
  net.pipeline = {.inputs = {note, whole(net.inputs[0])}, .outputs = {whole(net.outputs[0]), note}};

  const Scores scores = score(net, {{"note", std::vector<std::string>{"NA", "lost"}},
                                    {"x", Tensor::ofFloats({2}, {3, NAN})}});
  EXPECT_THAT(scores.outputs[0].values.floats(), ElementsAre(3, IsNan()));
  EXPECT_THAT(scores.outputs[1].texts, ElementsAre("NA", ""));
  EXPECT_THAT(scores.unscored, ElementsAre(1));
}

TEST(Score, GivesEachSeriesWithItsKeys) {
  Net net;
  net.add("y", layer::Output{}, {net.input("x", {2, 1, 1})});
  net.inputs[0].names = {"flow", "flow"};
  const ScratchFolder folder;
  const std::filesystem::path table = folder.path() / "long.csv";
  std::ofstream(table) << "meter,at,flow\n10,1,5\n007,3,9\n007,1,7\n007,2,8\n";

  const Scores scores = score(net, {{"", table}}, {.series = {.by = {"meter"}, .time = "at"}});
  EXPECT_THAT(scores.keys, ElementsAre(ElementsAre("007"), ElementsAre("10")));
  EXPECT_THAT(scores.outputs[0].values.floats(), ElementsAre(8, 9, IsNan(), IsNan()));
  EXPECT_THAT(scores.unscored, ElementsAre(1));
}

TEST(Score, TakesOnlyWholeNumbersWithinAnInputsRange) {
  Net net;
  net.add("y", layer::Output{}, {net.input("x", {2, 1, 1})});
  net.inputs[0].range = {{-2, 1 << 24}};
  const auto scored = [&](double last) {
    return score(net, {{"x", Tensor::ofDoubles({2, 2}, std::vector{-2.0, 0.0, 1.0, last})}});
  };
  EXPECT_THAT(scored(1 << 24).outputs[0].values.floats(), ElementsAre(-2, 0, 1, 1 << 24));
  for (const double outside : {-3.0, 0.5, 1 + 1e-12, (1 << 24) + 1.0}) {
    EXPECT_THAT(errorOf([&] { scored(outside); }), HasSubstr("whole numbers from -2 to 16777216"));
  }
}

TEST(Score, TakesAndGivesTexts) {
  Net net;
  net.add("y", layer::Output{}, {net.input("x", {2, 1, 1})});
  net.inputs[0].onnxType = net.outputs[0].onnxType = DataType::String;
  net.inputs[0].categories = {"north", "south"};
  net.outputs[0].categories = {"cold", "warm"};
  using Texts = std::vector<std::string>;

  const Scores scores = score(net, {{"x", Texts{"south", "north", "west", " south"}}});
  EXPECT_THAT(scores.outputs[0].values.floats(), ElementsAre(1, 0, -1, 1));
  EXPECT_THAT(scores.outputs[0].texts, ElementsAre("warm", "cold", "", "warm"));
  EXPECT_THAT(errorOf([&] { score(net, {{"x", Texts{"north"}}}); }), HasSubstr("needs 2 texts"));
}

TEST(Score, TakesAWordForAGapAsAMissingTextUnlessItIsKnown) {
  Net net;
  net.add("y", layer::Output{}, {net.input("x", {4, 1, 1})});
  net.inputs[0].onnxType = DataType::String;
  net.inputs[0].categories = {"EU", "NA", "nan"};
  const std::vector<std::string> texts{"NA", "NULL", "", "none"};
  EXPECT_THAT(score(net, {{"x", texts}}).outputs[0].values.floats(), ElementsAre(1, 2, 2, -1));
}

TEST(Score, CountsThePlacesOfAClassInTheOrderOfOnnx) {
  Net net;
  net.add("y", layer::Segmentation{}, {net.input("x", {2, 2, 2})});
  net.outputs[0].view = {"y", {1, 4, 2}, {2, 2, 2}, {2, 1, 0}};
  net.labels = {"cat", "dog"};
  const Tensor map = Tensor::ofFloats({2, 2, 2}, {0, 0, 0, 0, 0, 9, 0, 0});
  const ScratchFolder folder;

  EXPECT_THAT(score(net, {{"x", map}}, {.top = 1}).outputs[0].classes,
              ElementsAre(ElementsAre(FieldsAre(1, "dog", 9, 2))));
  EXPECT_THAT(scoreToTable(net, {{"x", map}}, folder / "y.csv").columns,
              ElementsAre("file", "y_cat_0", "y_dog_0", "y_cat_1", "y_dog_1", "y_cat_2", "y_dog_2",
                          "y_cat_3", "y_dog_3"));
  net.columnsInLayerOrder = true;
  EXPECT_EQ(score(net, {{"x", map}}).outputs[0].classes[0][0].place, 1);
}

TEST(Score, FilesOfFormat2KeepTheirMeaningWhenSavedAgain) {
  const auto stored = std::filesystem::path(__FILE__).parent_path() / "../cli/format_2";
  const ScratchFolder folder;
  const auto again = [&](const char* name) {
    return load(save(load(stored / name), folder.path()).layers);
  };
  std::ofstream(folder / "rows.csv") << "x_0,x_1,x_2,x_3,x_4,x_5\n1,2,3,4,5,6\n";
  scoreToTable(again("series.layers.json"), {{"x", folder / "rows.csv"}}, folder / "y.csv");
  EXPECT_EQ(folder.read("y.csv"),
            "output_0,output_3,output_1,output_4,output_2,output_5\n1.0,14.0,2.0,25.0,3.0,36.0\n");

  const auto picture = stored / "../../../samples/digits/7.png";
  LayerModel stretching = load(stored / "photo.layers.json");
  Preprocessing steps = Preprocessing::imagenet();
  steps.fit = Fit{.kind = Fit::Kind::Stretch};
  stretching.inputs[0].preprocessing = steps;
  const Scores scores = score(again("photo.layers.json"), {{"x", picture}});
  EXPECT_EQ(scores.outputs[0].values.floats(),
            score(stretching, {{"x", picture}}).outputs[0].values.floats());
  EXPECT_THAT(scores.notes, ElementsAre(HasSubstr("--fit stretch")));
}

TEST(Score, FillsGapsInTheOrderOfOnnxOrGivesNoScore) {
  Net net;
  net.add("y", layer::Output{}, {net.input("x", {4, 1, 1})});
  net.inputs[0].view = {"x", {2, 2}, {2, 2}, {1, 0}};
  net.inputs[0].missing = {5, 6, std::nullopt, 8};
  net.labels = {"a", "b", "c", "d"};
  const Tensor rows = Tensor::ofFloats({2, 2, 2}, {1, 2, NAN, 4, 1, NAN, 3, NAN});

  const Scores scores = score(net, {{"x", rows}});
  EXPECT_THAT(scores.unscored, ElementsAre(0));
  EXPECT_THAT(scores.outputs[0].values.floats(),
              ElementsAre(IsNan(), IsNan(), IsNan(), IsNan(), 1, 3, 6, 8));
  EXPECT_TRUE(scores.outputs[0].classes[0].empty());
  EXPECT_EQ(scores.outputs[0].classes[1][0].label, "d");
}

TEST(Score, RejectsAnUnknownInput) {
  EXPECT_EQ(errorOf([] { score(everyLayer(), {{"picture", Tensor{}}}); }),
            "the model has no input 'picture'");
}

}  // namespace
}  // namespace lamina::test::score_test
