#include "converters/onnx/load.hpp"

#include <fmt/format.h>

#include "base/file_source.hpp"
#include "converters/onnx/data_folder.hpp"
#include "converters/onnx/other_formats.hpp"
#include "converters/onnx/proto.hpp"
#include "converters/onnx/structure.hpp"
#include "lamina/error.hpp"
#include "lamina/onnx.hpp"

namespace lamina {
namespace {

void parseStructure(const ByteSource& file, onnx::ModelProto& model) {
  try {
    if (!model.ParseFromString(readStructure(file))) {
      throw Error("it is not an ONNX model, or is damaged");
    }
    if (!model.has_graph()) {
      throw Error("it has no graph, so it is not an ONNX model, or is truncated");
    }
    // Operator sets came with IR version 3. They follow the graph in the file.
    if (model.ir_version() >= 3 && model.opset_import().empty()) {
      throw Error("it imports no operator set, so it is invalid or truncated");
    }
  } catch (const Error&) {
    if (const auto format = describeOtherFormat(file)) {
      throw Error(fmt::format("it is {}", *format));
    }
    throw;
  }
}

Graph readModel(const std::shared_ptr<const ByteSource>& file, std::string_view title,
                const OpenLocation& openExternal) {
  try {
    google::protobuf::Arena arena;
    auto& model = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
    parseStructure(*file, model);
    return fromProto(model, [&](const std::string& location) {
      return location == kThisFile ? file : openExternal(location);
    });
  } catch (const Error& error) {
    throw Error(fmt::format("cannot load {}: {}", title, error.what()));
  }
}

}  // namespace

GraphSource onnxInFile(const std::filesystem::path& path) {
  return [path, file = openFile(path)] {
    DataFolder folder(path);
    Graph graph =
        readModel(file, fmt::format("'{}'", path.string()),
                  [&folder](const std::string& location) { return folder.open(location); });
    if (std::vector<std::filesystem::path> files = folder.files(); !files.empty()) {
      graph.setEnvelope(std::make_shared<const Graph::Envelope>(
          Graph::Envelope{graph.envelope()->model, std::move(files)}));
    }
    return graph;
  };
}

GraphSource onnxInBytes(std::string bytes) {
  return [file = ownBytes(std::move(bytes))] {
    return readModel(
        file, "the model", [](const std::string& location) -> std::shared_ptr<const ByteSource> {
          throw Error(fmt::format(
              "its external data '{}' needs the model to be loaded from its file", location));
        });
  };
}

Graph loadOnnx(const std::filesystem::path& path) { return onnxInFile(path)(); }

Graph parseOnnx(std::string bytes) { return onnxInBytes(std::move(bytes))(); }

std::vector<std::filesystem::path> externalDataFiles(const Graph& graph) {
  if (graph.envelope() == nullptr) {
    return {};
  }
  return graph.envelope()->externalDataFiles;
}

}  // namespace lamina
