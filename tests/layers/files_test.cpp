#include "layers/files.hpp"

#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <map>
#include <thread>

#include "base/atomic_file.hpp"
#include "base/file_source.hpp"
#include "layers/executor.hpp"
#include "tests/base/scratch_folder.hpp"
#include "tests/layers/models.hpp"
#include "weights/weights_file.hpp"

namespace lamina::files_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kJson = "m.layers.json";
constexpr const char* kWeights = "m_weights.onnxmodel.h5";

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::vector<Sample> resultsOf(const LayerModel& model) {
  return execute(model, std::vector<Sample>{{noise(144)}});
}

class Files : public testing::Test {
 protected:
  explicit Files(Net model = everyLayer()) : net(std::move(model)) {
    writeModel(net, folder.path());
    json = folder.read(kJson);
    weights = folder.read(kWeights);
  }

  LayerModel readEdited(const std::string& text) {
    writeFileAtomically(folder / kJson, text);
    return readModel(folder / kJson);
  }

  void expectFirstPair() {
    EXPECT_THAT(folder.names(), ElementsAre(kJson, kWeights));
    EXPECT_EQ(folder.read(kJson), json);
    EXPECT_EQ(folder.read(kWeights), weights);
  }

  ScratchFolder folder;
  Net net;
  std::string json;
  std::string weights;
};

TEST_F(Files, HoldTheServersParameters) {
  for (
      const char* text : {
          R"({"type":"input","nChannels":3,"width":8,"height":6,"scale":0.1,"offsets":[1.0,2.0,3.0],)",
          R"({"type":"convo","nFilters":4,"width":1,"height":3,"strideVertical":2,"strideHorizontal":1,)",
          R"("paddingHeight":1,"paddingWidth":0,"includeBias":true,"act":"identity"})",
          R"("nGroups":2,"width":3,"height":3,"stride":1,"includeBias":false,"act":"leaky"})",
          R"({"type":"pool","pool":"mean","width":0,"height":0,"stride":1,"padding":0})",
          R"({"type":"reshape","depth":1,"width":4,"height":1,"order":"WHD","act":"identity"})",
          R"({"type":"fc","n":4,"includeBias":true,"act":"tanh","dropout":0.3})",
          R"({"type":"output","n":4,"includeBias":false,"fullConnect":false,"act":"identity"})",
          R"({"tensor":"image","layer":"image","shape":[1,6,8,3],"factors":[3,6,8],"order":[1,2,0]})",
          R"("assumptions": ["batchnorm-epsilon"])",
      }) {
    EXPECT_THAT(json, HasSubstr(text));
  }
}

TEST_F(Files, ReadBackToTheSameResultsAndTheSameBytes) {
  const LayerModel read = readModel(folder / kJson);
  EXPECT_EQ(resultsOf(read), resultsOf(net));
  EXPECT_EQ(read.layers[1].nodes, net["conv"].nodes);
  writeModel(read, folder.path());
  expectFirstPair();
}

TEST_F(Files, KeepAnUntrainedOutputAndSurviveNamesThatAreNotUtf8) {
  net.add("head", layer::UntrainedOutput{.includeBias = false, .error = "entropy"}, {net.id("fc")},
          Activation::Softmax, {9});
  net.outputs.back().view.shape = {1, 4};
  net.dequantized = true;
  net["fc"].nodes = {"caf\xe9"};
  const LayerModel read = readModel(writeModel(net, folder / "new/deeper").layers);
  const auto* head = read.layers.back().as<layer::UntrainedOutput>();
  ASSERT_NE(head, nullptr);
  EXPECT_EQ(head->error, "entropy");
  EXPECT_FALSE(head->includeBias);
  EXPECT_EQ(read.layers.back().shape.channels, 9);
  EXPECT_TRUE(read.dequantized);
  EXPECT_THAT(read.layers[net.id("fc")].nodes, ElementsAre("caf\uFFFD"));
}

TEST_F(Files, KeepWhatAnInputMeans) {
  EXPECT_FALSE(readModel(folder / kJson).inputs[0].preprocessing.has_value());
  net.inputs[0].columns = true;
  net.inputs[0].onnxType = DataType::Int64;
  net.inputs[0].range = {{-(1 << 24), 7}};
  const Binding read = readModel(writeModel(net, folder.path()).layers).inputs[0];
  EXPECT_TRUE(read.columns);
  EXPECT_EQ(read.onnxType, DataType::Int64);
  EXPECT_EQ(read.range, net.inputs[0].range);
}

TEST_F(Files, KeepWhatIsKnownOfEachElement) {
  Binding& input = net.inputs[0];
  for (int64_t i = 0; i < elementCount(input.view.shape); ++i) {
    input.range.push_back({-i, i});
    input.missing.push_back(i == 1 ? std::nullopt : std::optional(0.1F * static_cast<float>(i)));
    input.names.push_back("\"n\" " + std::to_string(i));
  }
  input.categories = {"7", int64_t{7}, ""};
  input.batchAxis = 0;
  net.layers[net.id("fc")].trainable = true;
  net.layers[net.id("fc")].rounds = true;
  net.numberedColumns = true;
  const LayerModel read = readModel(writeModel(net, folder.path()).layers);
  EXPECT_EQ(read.inputs[0].range, input.range);
  EXPECT_EQ(read.inputs[0].missing, input.missing);
  EXPECT_EQ(read.inputs[0].names, input.names);
  EXPECT_EQ(read.inputs[0].categories, input.categories);
  EXPECT_EQ(read.inputs[0].batchAxis, 0);
  EXPECT_EQ(std::ranges::count_if(read.layers, &Layer::trainable), 1);
  EXPECT_EQ(std::ranges::count_if(read.layers, &Layer::rounds), 1);
  EXPECT_TRUE(read.numberedColumns);

  input.missing.pop_back();
  EXPECT_THROW(writeModel(net, folder.path()), Error);
}

TEST_F(Files, ReadAsAnEditorMaySaveThem) {
  std::string shouted = json;
  std::ranges::transform(json, shouted.begin(), [](char c) { return std::toupper(c); });
  for (const char* kept : {"true", "false", "\\n", kWeights}) {
    std::string upper = kept;
    std::ranges::transform(upper, upper.begin(), [](char c) { return std::toupper(c); });
    shouted = replaced(shouted, upper, kept);
  }
  EXPECT_EQ(resultsOf(readEdited("\xef\xbb\xbf" + replaced(shouted, "\n", " \r\n\r\n"))),
            resultsOf(net));
}

TEST_F(Files, NameWhatIsMalformed) {
  const struct {
    const char* from;
    const char* to;
    const char* message;
  } edits[] = {
      {"]\n}", "", "not JSON"},
      {"lamina-layers", "other", "not a layers file"},
      {R"("version": 3)", R"("version": 4)", "has version 4"},
      {R"("factors")", R"("range":[2,1],"factors")", "the lower first"},
      {R"("factors")", R"("range":[0.5,1],"factors")", "two whole numbers"},
      {R"("factors")", R"("onnxType":"real","factors")", "is unknown"},
      {R"("weights": ")", R"("weights": "../)", "same folder"},
      {R"("weights": ")", R"("weights": "x)", "No such file"},
      {kWeights, kJson, "not an HDF5 file"},
      {R"("type":"fc")", R"("type":"lstm")", R"(layer 11 ("fc"): the type "lstm" is unknown)"},
      {R"("tanh")", R"("swish")", "activation \"swish\" is unknown"},
      {R"(,"act":"tanh")", "", "'act' is missing"},
      {R"("dropout")", R"("dilation")", "not a parameter"},
      {R"("dropout")", R"("N")", "given twice"},
      {R"("nFilters":4)", R"("nFilters":"4")", "must be a number"},
      {R"("nFilters":4)", R"("nFilters":4.5)", "whole number"},
      {R"("nFilters":4)", R"("nFilters":1e30)", "whole number"},
      {R"("nFilters":4)", R"("nFilters":5)", "needs the weights (kernel [5,3,3,1], bias [5])"},
      {R"("nGroups":2)", R"("nGroups":0)", "must divide"},
      {R"("strideVertical")", R"("stride")", "give either"},
      {R"("srcLayers":["image"])", R"("srcLayers":["fc"])", "defined before"},
      {R"("srcLayers":["image"],)", "", "'srcLayers' is missing"},
      {R"("flat")", R"("flat2")", "not next in the weights"},
      {R"("WHD")", R"("DWH")", "must be WHD"},
      {R"("dropout":0.3)", R"("dropout":3)", "breaks the server's rules"},
      {R"(["batchnorm-epsilon"])", "[]", "does not list"},
      {"batchnorm-epsilon", "luck", "\"luck\" is unknown"},
  };
  for (const auto& [from, to, message] : edits) {
    EXPECT_THAT(errorOf([&] { readEdited(replaced(json, from, to)); }), HasSubstr(message));
  }
  const std::string nested = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_THAT(errorOf([&] { readEdited("{\"format\":" + nested + "}"); }), HasSubstr("a string"));
}

class SequenceFiles : public Files {
 protected:
  SequenceFiles() : Files(everySequenceLayer()) {}
};

TEST_F(SequenceFiles, HoldTheServersParameters) {
  for (
      const char* text : {
          R"("type": "RNN")",
          R"("assumptions": ["attention-layers","recurrent-layers"])",
          R"({"tensor":"x","layer":"x","shape":[1,5,3],"tokenSize":3})",
          R"({"tensor":"length","shape":[1,5],"length":"ones","onnxType":"int64"})",
          R"({"type":"input","nChannels":1,"width":15,"height":1})",
          R"({"type":"recurrent","n":3,"rnnType":"gru","outputType":"samelength","reversed":true,"act":"tanh"})",
          R"({"type":"recurrent","n":3,"rnnType":"rnn","outputType":"encoding","reversed":false,"act":"relu"})",
          R"({"type":"fc","n":4,"includeBias":true,"act":"elu"})",
          R"({"type":"mhattention","n":4,"nAttnHeads":2,"act":"auto","dropout":0.1})",
          R"({"type":"layernorm","epsilon":1e-05,"act":"identity"})",
      }) {
    EXPECT_THAT(json, HasSubstr(text));
  }
}

TEST_F(SequenceFiles, HoldAColumnForEachUnitOfARecurrentLayerOrAttention) {
  std::map<std::string, WeightArray> arrays;
  for (const LayerWeights& layer : readWeights(openFile(folder / kWeights)).layers) {
    for (const WeightArray& array : layer.arrays) {
      arrays[layer.layer + "/" + array.name] = array;
    }
  }
  const auto expectArray = [&](const char* name, const Shape& shape,
                               const std::vector<float>& values) {
    EXPECT_EQ(arrays[name].shape, shape) << name;
    EXPECT_EQ(arrays[name].values.values(), values) << name;
  };
  const auto& lstm = *net["lstm"].as<layer::Recurrent>();
  expectArray("lstm/kernel", {4, 8}, lstm.kernel.transposed().values());
  expectArray("lstm/recurrent_kernel", {2, 8}, lstm.recurrentKernel.transposed().values());
  expectArray("lstm/bias", {8}, lstm.bias);
  expectArray("heads/kernel", {4, 16},
              net["heads"].as<layer::Attention>()->kernel.transposed().values());
  expectArray("norm/kernel", {4}, net["norm"].as<layer::LayerNorm>()->scale);
  expectArray("each/kernel", {4, 5}, net["each"].as<layer::Dense>()->kernel.values());
}

TEST_F(SequenceFiles, ReadBackToTheSameResultsAndTheSameBytes) {
  const LayerModel read = readModel(folder / kJson);
  const std::vector<Sample> samples{{noise(15), noise(5), {1, 1, 1, 0, 0}}};
  EXPECT_EQ(execute(read, samples), execute(net, samples));
  writeModel(read, folder.path());
  expectFirstPair();
}

TEST_F(SequenceFiles, NameWhatIsMalformed) {
  const struct {
    const char* from;
    const char* to;
    const char* message;
  } edits[] = {
      {R"("RNN")", R"("DNN")", "'type' must be"},
      {R"("version": 3)", R"("version": 2)", "from version 3 on"},
      {R"("RNN")", R"("CNN")", "needs the weights"},
      {R"(,"tokenSize":3)", "", "with a 'tokenSize'"},
      {R"("tokenSize":3)", R"("tokenSize":0)", "a multiple of its 'tokenSize'"},
      {R"("tokenSize":3)", R"("tokenSize":4)", "a multiple of its 'tokenSize'"},
      {R"("tokenSize":3)", R"("tokenSize":5)", "needs the weights (kernel [6,8]"},
      {R"("width":15,"height":1)", R"("width":3,"height":5)", "'height' must be 1"},
      {R"("width":15)", R"("width":0)", "not positive"},
      {R"("width":15)", R"("width":18)", "differ in their tokens"},
      {R"("length":"ones")", R"("length":"twos")", "'length' \"twos\" is unknown"},
      {R"("length":"ones")", R"("length":"ones","layer":"x")", "either 'layer' or 'length'"},
      {R"("length":"ones")", R"("length":"count")", "does not have 1 elements"},
      {R"("length":"ones")", R"("length":"ones","preprocessing":{})", "only a picture"},
      {R"("length":"ones",)", "", "'layer' is missing"},
      {R"("rnnType":"gru")", R"("rnnType":"cell")", "'rnnType' \"cell\" is unknown"},
      {R"("rnnType":"gru")", R"("rnnType":"lstm")", "needs the weights (kernel [3,12]"},
      {"samelength", "arbitrarylength", "'outputType' must be"},
      {"encoding", "samelength", "needs a vector"},
      {R"("reversed":true,)", "", "'reversed' is missing"},
      {R"("auto")", R"("identity")", "must be auto"},
      {R"("nAttnHeads":2)", R"("nAttnHeads":0)", "heads must divide"},
      {R"("epsilon":1e-05,)", "", "'epsilon' is missing"},
      {R"("attention-layers",)", "", "does not list"},
  };
  for (const auto& [from, to, message] : edits) {
    EXPECT_THAT(errorOf([&] { readEdited(replaced(json, from, to)); }), HasSubstr(message));
  }
}

TEST_F(Files, NoticeWeightsFromAnotherConversion) {
  net["fc"].as<layer::Dense>()->kernel = matrixOf(4, noise(256, 2));
  writeModel(net, folder.path());
  EXPECT_THAT(errorOf([&] { readEdited(json); }), HasSubstr("another conversion"));
}

TEST_F(Files, StayAsTheyWereWhenAWriteFails) {
  const auto failure = [&](const Net& model) {
    std::string message = errorOf([&] { writeModel(model, folder.path()); });
    expectFirstPair();
    return message;
  };
  Net other = net;
  other["fc"].as<layer::Dense>()->kernel = matrixOf(4, std::vector<float>(256, NAN));
  EXPECT_THAT(failure(other), HasSubstr("layer 'fc': its kernel is not finite"));
  other.outputs.pop_back();
  EXPECT_THAT(failure(other), HasSubstr("leads to no output"));
  other = net;
  other.name = "../m";
  EXPECT_THAT(failure(other), HasSubstr("file name"));
  other.name = "caf\xe9";
  EXPECT_THAT(failure(other), HasSubstr("not UTF-8"));

  // A limit on the size of files fails a write midway, as a full disk does.
  rlimit original{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit small{5000, original.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
  const std::string message = errorOf([&] { writeModel(net, folder.path()); });
  ::setrlimit(RLIMIT_FSIZE, &original);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(message, HasSubstr("File too large"));
  expectFirstPair();
}

TEST_F(Files, MayBeWrittenAndReadFromSeveralThreads) {
  {
    std::vector<std::jthread> threads;
    for (const char* name : {"a", "b", "c", "d"}) {
      threads.emplace_back([&, name] {
        for (int i = 0; i < 5; ++i) {
          EXPECT_EQ(resultsOf(readModel(writeModel(net, folder / name).layers)), resultsOf(net));
        }
      });
    }
  }
  EXPECT_EQ(folder.read(std::string("d/") + kWeights), weights);
}

}  // namespace
}  // namespace lamina::files_test
