#include "layers/geometry.hpp"

#include <gmock/gmock.h>

#include <functional>

#include "layers/legality.hpp"
#include "layers/profile.hpp"
#include "tests/layers/models.hpp"

namespace lamina::geometry_test {
namespace {

using enum Activation;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using Kind = layer::Pool::Kind;

TEST(Geometry, PadsAutomaticallyWithTheOddCellAtTheEnd) {
  const Window window{{3, 4}, {2, 1}, std::nullopt};
  EXPECT_EQ(borderOf(window, {1, 6, 5}), (Border{{0, 1}, {1, 2}}));
  EXPECT_EQ(placesOf(window, {1, 6, 5}), (Extent{3, 5}));
}

TEST(Geometry, RoundsPlacesDown) {
  EXPECT_EQ(placesOf({{3, 3}, {2, 2}}, {1, 6, 2}), (Extent{2, 0}));
}

TEST(Geometry, KnowsAnImage) {
  EXPECT_TRUE(isImage({1, 3, 5, 7}));
  EXPECT_TRUE(isImage({1, 5, 7, 1}));
  for (const Shape& shape :
       {Shape{1, 4, 5, 7}, Shape{1, 3, 1, 7}, Shape{3, 5, 7}, Shape{2, 3, 5, 7}}) {
    EXPECT_FALSE(isImage(shape)) << toString(shape);
  }
}

TEST(Layers, CountParametersAndMultiplyAdds) {
  const struct {
    std::string name;
    std::string type;
    int64_t parameters;
    int64_t work;
  } cases[] = {{"conv", "convo", 40, 864},   {"group", "groupconvo", 72, 1728},
               {"norm", "batchnorm", 16, 0}, {"scale", "scale", 0, 32},
               {"fc", "fc", 260, 256},       {"classes", "output", 10, 8},
               {"features", "output", 0, 0}};
  Net net = everyLayer();
  for (const auto& [name, type, parameters, work] : cases) {
    EXPECT_EQ(typeName(net[name]), type);
    EXPECT_EQ(parameterCount(net[name]), parameters) << name;
    EXPECT_EQ(multiplyAdds(net[name]), work) << name;
  }
}

TEST(Layers, CountTheWorkOfEachToken) {
  const struct {
    std::string name;
    std::string type;
    int64_t parameters;
    int work;
  } cases[] = {{"lstm", "recurrent", 56, 5 * 48},
               {"gru", "recurrent", 63, 5 * 54},
               {"each", "fc", 24, 5 * 20},
               {"heads", "mhattention", 80, 5 * (64 + 2 * 5 * 4)},
               {"norm", "layernorm", 8, 0},
               {"last", "recurrent", 24, 5 * 21},
               {"y", "output", 12, 10}};
  Net net = everySequenceLayer();
  for (const auto& [name, type, parameters, work] : cases) {
    EXPECT_EQ(typeName(net[name]), type);
    EXPECT_EQ(parameterCount(net[name]), parameters) << name;
    EXPECT_EQ(multiplyAdds(net[name], tokensOf(net)), work) << name;
  }
}

struct Change {
  std::string expected;
  std::function<void(Net&)> apply;
};

Window& windowIn(Layer& layer) {
  auto* pool = layer.as<layer::Pool>();
  return pool != nullptr && pool->window ? *pool->window : layer.as<layer::Convolution>()->window;
}

TEST(Assumptions, FollowFromTheLayers) {
  EXPECT_THAT(assumptionsOf(everyLayer()), ElementsAre("batchnorm-epsilon"));
  const Change changes[] = {
      {"gelu", [](Net& n) { n["fc"].activation = Gelu; }},
      {"exp-sin-cos", [](Net& n) { n["fc"].activation = Cos; }},
      {"pixel-softmax", [](Net& n) { n["map"].activation = Softmax; }},
      {"uneven-padding", [](Net& n) { windowIn(n["conv"]).padding.reset(); }},
      {"max-pool-fill", [](Net& n) { n["sum"].activation = Identity; }},
      {"mean-pool-border", [](Net& n) { n["pool"].as<layer::Pool>()->kind = Kind::Mean; }},
  };
  for (const auto& [expected, apply] : changes) {
    Net net = everyLayer();
    apply(net);
    EXPECT_THAT(assumptionsOf(net), ElementsAre("batchnorm-epsilon", expected));
    EXPECT_THAT(kAssumptionNames, Contains(expected));
  }
}

TEST(Assumptions, SeeThatASumOfNonNegativeMapsNeedsNoFill) {
  Net net = everyLayer();
  net["sum"].activation = Identity;
  net["group"].activation = Sigmoid;
  EXPECT_THAT(assumptionsOf(net), ElementsAre("batchnorm-epsilon"));
}

TEST(Assumptions, NameTheLayersOfSequences) {
  EXPECT_THAT(assumptionsOf(everySequenceLayer()),
              ElementsAre("attention-layers", "recurrent-layers"));
  Net net;
  const auto x = net.sequence("x", 2, 2);
  EXPECT_THAT(assumptionsOf(net), ElementsAre("recurrent-layers"));
  net.add("norm", layer::LayerNorm{1, {1, 1}, {0, 0}}, {x});
  EXPECT_THAT(assumptionsOf(net), ElementsAre("attention-layers", "recurrent-layers"));
}

TEST(Legality, ReportsEachRuleOfSequences) {
  EXPECT_THAT(violationsOf(everySequenceLayer()), ElementsAre());
  using layer::Attention, layer::Dense, layer::LayerNorm, layer::Recurrent;
  const Change changes[] = {
      {"type CNN has no such layer", [](Net& n) { n.type = ModelType::Cnn; }},
      {"type CNN has no tokens", [](Net& n) { n.type = ModelType::Cnn; }},
      {"type CNN its number of sources", [](Net& n) { n.type = ModelType::Cnn; }},
      {"only an input of a model of type RNN", [](Net& n) { n.type = ModelType::Cnn; }},
      {"type RNN has no such layer", [](Net& n) { n.add("z", layer::Segmentation{}, {0}); }},
      {"type RNN has no such layer",
       [](Net& n) { n.add("z", layer::Concat{}, {n.id("each"), n.id("sum")}); }},
      {"as many tokens", [](Net& n) { n.sequence("z", 4, 3); }},
      {"one channel", [](Net& n) { n.input("z", {2, 5, 3}); }},
      {"takes no picture", [](Net& n) { n["x"].as<layer::Input>()->scale = 2; }},
      {"takes no picture", [](Net& n) { n.inputs[0].preprocessing.emplace(); }},
      {"activation relu", [](Net& n) { n["lstm"].activation = Relu; }},
      {"activation identity", [](Net& n) { n["gru"].activation = Identity; }},
      {"activation elu", [](Net& n) { n["last"].activation = Elu; }},
      {"activation relu", [](Net& n) { n["heads"].activation = Relu; }},
      {"activation relu", [](Net& n) { n["norm"].activation = Relu; }},
      {"must be 1 or 2", [](Net& n) { n["each"].sources.push_back(0); }},
      {"must be 1, but", [](Net& n) { n["heads"].sources.push_back(0); }},
      {"differ in their tokens", [](Net& n) { n["other"].shape.height = 4; }},
      {"needs 8 x 4 weights", [](Net& n) { n["lstm"].as<Recurrent>()->kernel = weightsOf(8, 3); }},
      {"needs 6 x 2 weights",
       [](Net& n) { n["lstm"].as<Recurrent>()->cell = Recurrent::Cell::Gru; }},
      {"and 8 biases", [](Net& n) { n["lstm"].as<Recurrent>()->bias.clear(); }},
      {"not finite", [](Net& n) { n["lstm"].as<Recurrent>()->bias[0] = NAN; }},
      {"3 heads must divide", [](Net& n) { n["heads"].as<Attention>()->heads = 3; }},
      {"0 heads must divide", [](Net& n) { n["heads"].as<Attention>()->heads = 0; }},
      {"needs 16 x 4", [](Net& n) { n["heads"].as<Attention>()->kernel = weightsOf(12, 4); }},
      {"not finite", [](Net& n) { n["heads"].as<Attention>()->bias[0] = INFINITY; }},
      {"3 values for tokens of 4", [](Net& n) { n["norm"].as<LayerNorm>()->scale.pop_back(); }},
      {"not finite", [](Net& n) { n["norm"].as<LayerNorm>()->scale[0] = NAN; }},
      {"its epsilon", [](Net& n) { n["norm"].as<LayerNorm>()->epsilon = -1; }},
      {"needs a sequence", [](Net& n) { n["fc"].operation = n["norm"].operation; }},
      {"must work on each token", [](Net& n) { n.add("z", Dense{weightsOf(1, 15)}, {0}); }},
      {"needs a vector", [](Net& n) { n.add("z", layer::Output{Dense{weightsOf(1, 15)}}, {0}); }},
      {"cannot work on each token",
       [](Net& n) { n["y"].operation = layer::Output{Dense{weightsOf(2, 5), {}, true}}; }},
      {"fully connected", [](Net& n) { n.add("z", layer::Output{}, {n.id("fc")}); }},
      {"another input does so too", [](Net& n) { n.addLength(Binding::Length::Count); }},
      {"to a layer as well", [](Net& n) { n.inputs[2].layer = 0; }},
      {"does not have 5 elements", [](Net& n) { n.inputs[2].view.shape = {1, 4}; }},
      {"does not have 1 elements", [](Net& n) { n.inputs[2].length = Binding::Length::Count; }},
      {"cannot have 'factors'", [](Net& n) { n.inputs[2].missing = {0.0F}; }},
      {"one name for each", [](Net& n) { n.inputs[2].names = {"a", "b"}; }},
      {"only an input of", [](Net& n) { n.outputs.push_back(n.inputs[2]); }},
      {"bound to no layer", [](Net& n) { n.inputs[2].length.reset(); }},
  };
  for (const auto& [expected, apply] : changes) {
    Net net = everySequenceLayer();
    apply(net);
    EXPECT_THAT(violationsOf(net), Contains(HasSubstr(expected)));
  }
}

TEST(Legality, TellsOneValueFromASequenceOfOne) {
  const std::pair<const char*, Operation> readers[] = {
      {"needs a sequence", recurrentOf({}, 1, 1)},
      {"needs a sequence", layer::LayerNorm{1, {1}, {0}}},
      {"needs a sequence", layer::Attention{1, weightsOf(4, 1), noise(4)}},
      {"reads a vector", layer::Dense{weightsOf(1, 1), {}, true}},
      {"adds a sequence to a vector", layer::Residual{}}};
  for (const auto& [expected, reader] : readers) {
    Net net;
    const auto x = net.sequence("x", 1, 1);
    std::vector sources{net.add("last", recurrentOf({.encoding = true}, 1, 1), {x})};
    if (std::holds_alternative<layer::Residual>(reader)) {
      sources.push_back(x);
    }
    net.add("z", reader, sources);
    EXPECT_THAT(violationsOf(net), Contains(HasSubstr(expected)));
  }
}

TEST(Legality, ReportsEachRule) {
  EXPECT_THAT(violationsOf(everyLayer()), ElementsAre());
  const Change changes[] = {
      {"must match", [](Net& n) { n["fc"].name = "Fc"; }},
      {"must match", [](Net& n) { n["fc"].name = "1fc"; }},
      {"must match", [](Net& n) { n["fc"].name = std::string(33, 'a'); }},
      {"used twice", [](Net& n) { n["fc"].name = "conv"; }},
      {"activation softmax", [](Net& n) { n["fc"].activation = Softmax; }},
      {"activation relu", [](Net& n) { n["pool"].activation = Relu; }},
      {"activation relu", [](Net& n) { n["scale"].activation = Relu; }},
      {"activation tanh", [](Net& n) { n["sum"].activation = Tanh; }},
      {"activation sigmoid", [](Net& n) { n["map"].activation = Sigmoid; }},
      {"in [0, 1)", [](Net& n) { n["fc"].dropout = 1; }},
      {"cannot have dropout", [](Net& n) { n["classes"].dropout = 0.5; }},
      {"not an earlier layer", [](Net& n) { n["conv"].sources = {n.id("fc")}; }},
      {"number of sources", [](Net& n) { n["scale"].sources.pop_back(); }},
      {"two or more", [](Net& n) { n["sum"].sources.pop_back(); }},
      {"listed twice", [](Net& n) { n["sum"].sources[1] = n.id("norm"); }},
      {"differ in shape", [](Net& n) { n["sum"].sources[1] = n.id("image"); }},
      {"differ in shape", [](Net& n) { n["both"].sources[1] = n.id("sum"); }},
      {"gate must be", [](Net& n) { n["scale"].sources[1] = n.id("mean"); }},
      {"element count", [](Net& n) { n["gate"].shape.width = 5; }},
      {"shape that it states", [](Net& n) { n["map"].shape = {1, 8, 8}; }},
      {"must divide", [](Net& n) { n["group"].as<layer::Convolution>()->groups = 3; }},
      {"must have 64 weights",
       [](Net& n) { n["fc"].as<layer::Dense>()->kernel = matrixOf(4, noise(8)); }},
      {"3 biases", [](Net& n) { n["fc"].as<layer::Dense>()->bias.pop_back(); }},
      {"not finite", [](Net& n) { n["fc"].as<layer::Dense>()->bias[0] = NAN; }},
      {"must be positive", [](Net& n) { windowIn(n["conv"]).stride.width = 0; }},
      {"larger than its source", [](Net& n) { windowIn(n["pool"]).size.height = 9; }},
      {"half the window", [](Net& n) { windowIn(n["conv"]).padding = Extent{1, 1}; }},
      {"at most 1", [](Net& n) { windowIn(n["pool"]).padding.reset(); }},
      {"only a mean", [](Net& n) { n["mean"].as<layer::Pool>()->kind = Kind::Max; }},
      {"variance", [](Net& n) { n["norm"].as<layer::BatchNorm>()->variance[0] = 9e-13F; }},
      {"variance", [](Net& n) { n["norm"].as<layer::BatchNorm>()->variance[0] = 2e10F; }},
      {"may not follow", [](Net& n) { n.add("x", n["norm"].operation, {n.id("norm")}); }},
      {"may not follow", [](Net& n) { n.add("x", n["norm"].operation, {n.id("scale")}); }},
      {"needs a map", [](Net& n) { n.add("x", layer::Segmentation{}, {n.id("fc")}); }},
      {"needs a map", [](Net& n) { n.add("x", layer::Concat{}, {n.id("mean"), n.id("flat")}); }},
      {"needs a map",
       [](Net& n) {
         n.add("y", layer::Pool{Kind::Mean},
               {n.add("x", layer::Residual{}, {n.id("fc"), n.id("flat")})});
       }},
      {"adds a map", [](Net& n) { n.add("x", layer::Residual{}, {n.id("mean"), n.id("flat")}); }},
      {"without fullConnect", [](Net& n) { n["features"].sources = {n.id("pool")}; }},
      {"reads an output", [](Net& n) { n.add("x", layer::Segmentation{}, {n.id("map")}); }},
      {"leads to no output", [](Net& n) { n.outputs.pop_back(); }},
      {"leads to no output", [](Net& n) { n.input("x", {}); }},
      {"has no output", [](Net& n) { n = {}; }},
      {"bound to no input", [](Net& n) { n.inputs.clear(); }},
      {"bound to no layer", [](Net& n) { n.outputs[0].layer = 99; }},
      {"can be an output", [](Net& n) { n.outputs[2].layer = n.id("both"); }},
      {"softmaxAdded", [](Net& n) { n.outputs[1].softmaxAdded = true; }},
      {"does not have 2 elements", [](Net& n) { n.outputs[0].view.shape = {1, 3}; }},
      {"do not rearrange", [](Net& n) { n.inputs[0].view.order = {1, 1, 0}; }},
      {"image's own", [](Net& n) { n.inputs[0].view.order = {2, 1, 0}; }},
      {"only an image", [](Net& n) { n.inputs[0].view.shape = {1, 144}; }},
      {"for each channel", [](Net& n) { n["image"].as<layer::Input>()->offsets = {1, 2}; }},
      {"normStds is 0", [](Net& n) { n["image"].as<layer::Input>()->normStds[1] = 0; }},
  };
  for (const auto& [expected, apply] : changes) {
    Net net = everyLayer();
    apply(net);
    EXPECT_THAT(violationsOf(net), Contains(HasSubstr(expected)));
  }
}

TEST(Legality, AcceptsTheLimitsAndOtherFactorsOfTheSameOrder) {
  Net net = everyLayer();
  net["norm"].as<layer::BatchNorm>()->variance = {1e-12F, 1e10F, 1, 1};
  net.inputs[0].view = {"image", {1, 6, 8, 3}, {1, 3, 48}, {2, 0, 1}};
  net.add(std::string(32, 'a'), layer::Output{},
          {net.add("x", layer::Residual{}, {net.id("fc"), net.id("flat")})});
  EXPECT_THAT(violationsOf(net), ElementsAre());
}

}  // namespace
}  // namespace lamina::geometry_test
