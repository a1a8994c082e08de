#include "lamina/onnx.hpp"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "base/file_source.hpp"
#include "converters/onnx/load.hpp"
#include "converters/onnx/proto.hpp"
#include "converters/onnx/structure.hpp"
#include "lamina/error.hpp"
#include "lamina/transforms.hpp"
#include "tests/base/scratch_folder.hpp"
#include "tests/support/model_builder.hpp"

namespace lamina::test::onnx_test {
namespace {

namespace fs = std::filesystem;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

onnx::ModelProto modelOf(const std::string& graph, const std::string& rest = "") {
  onnx::ModelProto model;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      "ir_version: 10 opset_import { domain: '' version: 21 } graph { name: 'g' " + graph + "}" +
          rest,
      &model));
  return model;
}

std::string withTensor(const std::string& fields) {
  return modelOf("initializer { name: 'w' " + fields + "}").SerializeAsString();
}

std::string external(const std::string& location, const std::string& offset = "0") {
  return "dims: 2 data_type: 2 data_location: EXTERNAL external_data { key: 'location' value: '" +
         location + "' } external_data { key: 'offset' value: '" + offset + "' }";
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) {
    all += text;
  }
  return all;
}

void expectLoadError(const std::string& bytes, const std::string& cause) {
  EXPECT_THAT([&] { parseOnnx(bytes); }, ThrowsMessage<Error>(HasSubstr(cause)));
}

TEST(Loader, ReadsTypedFields) {
  const std::pair<std::string, std::vector<double>> cases[] = {
      {"data_type: 1 float_data: [1.5, -2, 3]", {1.5, -2, 3}},
      {"data_type: 2 int32_data: [1, 255, 3]", {1, 255, 3}},
      {"data_type: 3 int32_data: [1, -128, 3]", {1, -128, 3}},
      {"data_type: 4 int32_data: [1, 65535, 3]", {1, 65535, 3}},
      {"data_type: 5 int32_data: [1, -300, 3]", {1, -300, 3}},
      {"data_type: 6 int32_data: [1, -70000, 3]", {1, -70000, 3}},
      {"data_type: 7 int64_data: [1, -5000000000, 3]", {1, -5e9, 3}},
      {"data_type: 9 int32_data: [1, 0, 1]", {1, 0, 1}},
      {"data_type: 10 int32_data: [0x3C00, 0xC000, 0]", {1, -2, 0}},
      {"data_type: 11 double_data: [0.1, -2, 3]", {0.1, -2, 3}},
      {"data_type: 12 uint64_data: [1, 4000000000, 3]", {1, 4e9, 3}},
      {"data_type: 13 uint64_data: [1, 5000000000, 3]", {1, 5e9, 3}},
      {"data_type: 16 int32_data: [0x3F80, 0xC000, 0]", {1, -2, 0}},
      {"data_type: 21 int32_data: [0xF1, 3]", {1, 15, 3}},
      {"data_type: 22 int32_data: [0xF1, 3]", {1, -1, 3}},
  };
  for (const auto& [fields, values] : cases) {
    EXPECT_EQ(parseOnnx(withTensor("dims: 3 " + fields)).initializer("w")->doubles(), values)
        << fields;
  }
}

TEST(Loader, LeavesLargeTensorsInTheFile) {
  const std::string floats = "dims: 1000 data_type: 1 " + repeated("float_data: 2 ", 1000);
  const std::string bytes =
      modelOf("initializer { name: 'floats' " + floats + "}" +
              "initializer { name: 'doubles' dims: 1000 data_type: 11 " +
              repeated("double_data: 2 ", 1000) + "}" +
              "initializer { name: 'raw' dims: 2000 data_type: 2 data_location: DEFAULT " +
              "raw_data: '" + repeated("\\2", 2000) + "'}" +
              "node { op_type: 'Constant' output: 'constant' " +
              "attribute { name: 'value' type: TENSOR t {" + floats + "}}}")
          .SerializeAsString();
  EXPECT_LT(readStructure(*ownBytes(bytes)).size(), 1000);

  Graph graph = parseOnnx(bytes);
  constantsToInitializers(graph);
  for (const char* name : {"floats", "doubles", "raw", "constant"}) {
    EXPECT_EQ(graph.initializer(name)->source()->size(), bytes.size()) << name;
    EXPECT_THAT(graph.initializer(name)->floats(), Each(2)) << name;
  }
}

TEST(Loader, ExpandsSparseTensorsOnlyAsTheyAreRead) {
  const std::string values = "values { name: 'w' dims: 2 data_type: 1 float_data: [5, 7] }";
  const auto sparse = [&](const std::string& rest) {
    return modelOf("sparse_initializer {" + values + rest + "}").SerializeAsString();
  };
  const std::string flat = "indices { dims: 2 data_type: 7 int64_data: [1, 5] }";
  const std::string rows = "indices { dims: [2, 2] data_type: 7 int64_data: [0, 1, 1, 2] }";
  for (const std::string& indices : {flat, rows}) {
    EXPECT_THAT(parseOnnx(sparse("dims: [2, 3]" + indices)).initializer("w")->floats(),
                ElementsAre(0, 5, 0, 0, 0, 7));
  }
  Floats part(3);
  parseOnnx(sparse("dims: 1000000000000 " + flat)).initializer("w")->readFloats(4, part);
  EXPECT_THAT(part, ElementsAre(0, 7, 0));
  expectLoadError(sparse("dims: [3, 2]" + rows), "outside its shape");
  expectLoadError(sparse("dims: 6 indices { dims: 2 data_type: 7 int64_data: [1, 1] }"), "ascend");

  Graph graph = fromProto(modelOf(
      "node { op_type: 'Constant' output: 'c' attribute { name: 'sparse_value' type: SPARSE_TENSOR "
      "sparse_tensor { dims: 6 " +
      values + flat + "}}}"));
  ASSERT_TRUE(constantsToInitializers(graph));
  EXPECT_THAT(graph.initializer("c")->floats(), ElementsAre(0, 5, 0, 0, 0, 7));
}

TEST(Loader, TurnsStringConstantsIntoTensors) {
  ModelBuilder g;
  const auto one = g.node("Constant", {}, {{"value_string", "a"}});
  const auto two = g.node("Constant", {}, {{"value_strings", Names{"b", ""}}});
  Graph graph = g.graph();
  ASSERT_TRUE(constantsToInitializers(graph));
  EXPECT_THAT(toProto(*graph.initializer(one)).string_data(), ElementsAre("a"));
  EXPECT_THAT(toProto(*graph.initializer(two)).string_data(), ElementsAre("b", ""));
  EXPECT_THAT(toProto(*graph.initializer(two)).dims(), ElementsAre(2));
}

TEST(Loader, WritesBackWhatItRead) {
  const onnx::ModelProto model = modelOf(
      R"(
      node { name: '/a' op_type: 'F' domain: 'local' overload: 'v2' input: ['x', '', 'w'] output: 'h'
             doc_string: 'first' metadata_props { key: 'k' value: 'v' }
             attribute { name: 'a' type: FLOAT f: 0.5 } attribute { name: 'b' type: INTS }
             attribute { name: 'c' type: STRINGS strings: ['p', 'q'] }
             attribute { name: 'd' type: TYPE_PROTO tp { tensor_type { elem_type: 1 } } } }
      node { op_type: 'If' input: 'h' output: 'y'
             attribute { name: 'then_branch' type: GRAPH
                         g { name: 'then' node { op_type: 'Relu' input: 'x' output: 'r' }
                             output { name: 'r' } } } }
      initializer { name: 'w' dims: 2 data_type: 2 raw_data: 'ab' }
      initializer { name: 'labels' dims: 2 data_type: 8 string_data: ['cat', 'dog'] }
      input { name: 'x' doc_string: 'pixels' type { denotation: 'IMAGE' tensor_type { elem_type: 1
              shape { dim { dim_param: 'n' denotation: 'DATA_BATCH' } dim { } dim { dim_value: 3 } } } } }
      output { name: 'y' type { sequence_type { elem_type { tensor_type { elem_type: 1 } } } } }
      value_info { name: 'h' type { tensor_type { elem_type: 9 shape { } } } }
      quantization_annotation { tensor_name: 'h' } doc_string: 'graph')",
      R"(opset_import { domain: 'local' version: 1 } producer_name: 'p' producer_version: '1'
      domain: 'd' model_version: 2 doc_string: 'model' metadata_props { key: 'k' value: 'v' }
      functions { name: 'F' domain: 'local' node { op_type: 'Constant'
                  attribute { name: 'value_float' type: FLOAT ref_attr_name: 'a' } } })");
  const Graph graph = parseOnnx(model.SerializeAsString());
  EXPECT_EQ(graph.typeOf("h")->element, DataType::Bool);
  EXPECT_THAT(graph.typeOf("x")->symbols, ElementsAre("n", "", ""));
  EXPECT_EQ(toModelProto(graph).DebugString(), model.DebugString());
}

TEST(Loader, CarriesTypesThatItCannotCompute) {
  // Complex, a power of two, 2-bit integer, and a type that ONNX does not have yet.
  for (const auto& [type, bytes] : {std::pair{14, 65536}, {24, 8192}, {26, 2048}, {99, 2000}}) {
    const std::string raw(bytes, 'x');
    const Graph graph = parseOnnx(
        withTensor("dims: 8192 data_type: " + std::to_string(type) + " raw_data: '" + raw + "'"));
    const onnx::TensorProto written = toProto(*graph.initializer("w"));
    EXPECT_EQ(written.data_type(), type);
    EXPECT_THAT(written.dims(), ElementsAre(8192));
    EXPECT_EQ(written.raw_data(), raw);
  }
}

TEST(Loader, LeavesOutLargeInitializersAndRaisesTheIrVersion) {
  Graph graph;
  graph.setOpset("ai.onnx", 7);
  EXPECT_EQ(toModelProto(graph).ir_version(), 3);
  graph.addInitializer("w", Tensor::ofFloats({1}, {1}));
  const onnx::ModelProto model = toModelProto(graph, 3);
  EXPECT_EQ(model.ir_version(), 4);
  EXPECT_FALSE(model.graph().initializer(0).has_raw_data());
  EXPECT_THAT(model.graph().initializer(0).dims(), ElementsAre(1));
}

TEST(Loader, NamesTheCauseOfABadFile) {
  const std::string good = withTensor("dims: 2 data_type: 2 raw_data: 'ab'");
  const std::pair<std::string, std::string> cases[] = {
      {"", "it is empty"},
      {good.substr(0, 12), "it is truncated"},
      {good.substr(0, good.size() - 6), "imports no operator set"},
      {"version https://git-lfs.github.com/spec/v1\r\n", "Git LFS pointer"},
      {"\xEF\xBB\xBF\r\n <!DOCTYPE html>", "HTML"},
      {"PK\x03\x04", "zip archive"},
      {"\x80\x02}q", "pickle"},
      {"\x89HDF\r\n", "HDF5"},
      {"some text", "not an ONNX model"},
      {withTensor("dims: 3 data_type: 1 raw_data: 'abcd'"), "'w': its data is shorter"},
      {withTensor("dims: 1 data_type: 1 float_data: [1, 2]"), "longer than its shape"},
      {withTensor("dims: 2 data_type: 8 string_data: 'a'"), "needs 2 strings"},
      {withTensor("dims: [4611686018427387904, 4] data_type: 1"), "overflows"},
      {withTensor("dims: 4611686018427387904 data_type: 1"), "overflows"},
      {withTensor("dims: -1 data_type: 1"), "negative"},
      {withTensor("dims: 0"), "no element type"},
      {withTensor(external("w.data")), "loaded from its file"},
      {modelOf("node { name: 'n' attribute { name: 'a' i: 1 } attribute { name: 'a' i: 2 } }")
           .SerializeAsString(),
       "node 'n': it has two attributes"},
  };
  for (const auto& [bytes, cause] : cases) {
    expectLoadError(bytes, cause);
  }
}

TEST(Loader, GivesTheSameGraphAgainAfterItsFileIsReplaced) {
  const ScratchFolder folder;
  std::ofstream(folder / "m.onnx") << withTensor("dims: 1 data_type: 1 float_data: 1");
  std::ofstream(folder / "new.onnx") << withTensor("dims: 1 data_type: 1 float_data: 2");
  const GraphSource source = onnxInFile(folder / "m.onnx");
  fs::rename(folder / "new.onnx", folder / "m.onnx");
  EXPECT_THAT(source().initializer("w")->floats(), ElementsAre(1));
}

TEST(Loader, StatesItsLimits) {
  const auto nested = [](int depth) {
    return modelOf(repeated("node { attribute { type: GRAPH g {", depth) +
                   "input { type { tensor_type { shape { dim { } } } } }" + repeated("}}}", depth))
        .SerializeAsString();
  };
  EXPECT_EQ(parseOnnx(nested(kMaxOnnxNesting)).nodeCount(), 1);
  expectLoadError(nested(kMaxOnnxNesting + 1), "deeper than the limit");

  // Repeated graph fields merge, and each of these adds one node.
  expectLoadError(repeated({"\x3A\x02\x0A\x00", 4}, kMaxOnnxNodes + 1),
                  "more nodes than the limit");
}

TEST(Loader, LoadsOrRejectsEveryMutation) {
  ModelBuilder g;
  g.output(g.node("Gemm", {g.input("x", {-1, 16}), g.randomWeights({16, 16})}, {{"transB", 1}}));
  const std::string good = g.bytes();
  for (size_t size = 0; size < good.size(); ++size) {
    EXPECT_THROW(parseOnnx(good.substr(0, size)), Error) << size;
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat
  int rejected = 0;
  for (size_t i = 0; i < 2 * good.size(); ++i) {
    std::string bytes = good;
    bytes[i / 2] = static_cast<char>(random());
    try {
      parseOnnx(bytes);
    } catch (const Error&) {
      ++rejected;
    }
  }
  EXPECT_GT(rejected, 0);
}

class ExternalData : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root); }

  fs::path write(const fs::path& name, const std::string& bytes) const {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name, std::ios::binary) << bytes;
    return root / name;
  }

  const fs::path root = fs::path(testing::TempDir()) / ("lamina_onnx_" + std::to_string(getpid()));
};

TEST_F(ExternalData, IsOpenedOnceAndListed) {
  const fs::path data = write("m/sub/w.data", "\1\2\3\4");
  const onnx::ModelProto model = modelOf(
      "initializer { name: 'a' " + external("sub/w.data") + "} initializer { name: 'b' " +
          external("./sub/../sub/w.data", "2") + "}",
      "functions { node { attribute { type: TENSOR t {" + external("sub/w.data", "1") + "}}}}");
  const Graph graph = loadOnnx(write("m/model.onnx", model.SerializeAsString()));
  EXPECT_THAT(graph.initializer("a")->integers(), ElementsAre(1, 2));
  EXPECT_THAT(graph.initializer("b")->integers(), ElementsAre(3, 4));
  EXPECT_EQ(graph.initializer("a")->source(), graph.initializer("b")->source());
  EXPECT_EQ(graph.envelope()->model.functions(0).node(0).attribute(0).t().raw_data(), "\2\3");
  EXPECT_THAT(externalDataFiles(graph), ElementsAre(data));
}

TEST_F(ExternalData, FollowsTheLinksOfAHuggingFaceCache) {
  write("blobs/1", withTensor(external("model.data")));
  write("blobs/2", "\1\2");
  fs::create_directories(root / "snapshots/main");
  fs::create_symlink("../../blobs/1", root / "snapshots/main/model.onnx");
  fs::create_symlink("../../blobs/2", root / "snapshots/main/model.data");
  EXPECT_THAT(loadOnnx(root / "snapshots/main/model.onnx").initializer("w")->integers(),
              ElementsAre(1, 2));
}

TEST_F(ExternalData, NamesWhatIsWrong) {
  const fs::path outside = write("m2/outside.data", "\1\2");
  write("m/w.data", "\1\2");
  fs::create_symlink(outside, root / "m/link.data");
  fs::create_directory_symlink("../m2", root / "m/linked");
  const std::pair<std::string, std::string> cases[] = {
      {external("absent.data"), "absent.data' is missing"},
      {external("w.data", "1"), "'w.data' is too short"},
      {external("w.data", "9223372036854775807"), "too short"},
      {external("w.data", "-1"), "invalid offset"},
      {external("w.data") + "external_data { key: 'length' value: '1' }", "shorter than its shape"},
      {external(""), "no valid location"},
      {external("."), "a folder"},
      {external("../m2/outside.data"), "outside the model's folder"},
      {external("x/../../m2/outside.data"), "outside the model's folder"},
      {external(outside.string()), "outside the model's folder"},
      {external("link.data"), "outside the model's folder"},
      {external("linked/outside.data"), "outside the model's folder"},
  };
  for (const auto& [fields, cause] : cases) {
    const fs::path model = write("m/model.onnx", withTensor(fields));
    EXPECT_THAT([&] { loadOnnx(model); }, ThrowsMessage<Error>(HasSubstr(cause))) << fields;
  }
  EXPECT_THAT([&] { loadOnnx(root); }, ThrowsMessage<Error>(HasSubstr("a folder")));
}

}  // namespace
}  // namespace lamina::test::onnx_test
