#include <filesystem>
#include <functional>
#include <utility>

#include "base/atomic_file.hpp"
#include "base/text.hpp"
#include "converters/onnx/load.hpp"
#include "lamina/lamina.hpp"
#include "lamina/pictures.hpp"
#include "sdk/cli/command.hpp"
#include "sdk/cli/report.hpp"
#include "sdk/convert.hpp"
#include "sdk/options/arguments.hpp"
#include "sdk/report/conversion_page.hpp"

namespace lamina::cli {
namespace {

class Convert : public Command {
 public:
  Usage usage() override {
    Usage usage{
        .name = "convert",
        .purpose =
            "Write the server's two files for an ONNX model, or say why it has no exact form",
        .parameters = {required({"model", "MODEL.onnx", "The model to convert", &source_}),
                       required({"-o,--output-dir", "DIR",
                                 "The folder for NAME.layers.json and NAME_weights.onnxmodel.h5",
                                 &folder_})},
        .examples = {"lamina convert resnet.onnx -o out --verify",
                     "lamina convert detector.onnx -o out --shape image=1,3,320,320 "
                     "--outputs all_boxes,all_scores"},
        .exits = {{Exit::Refused, "refused: the model has no exact form on the server"},
                  {Exit::Unverified, "verification failed"}}};
    addOptionTable(usage.parameters, flags_);
    usage.parameters.push_back(
        {"--report", "OUT.html", "Write a page that shows the layers, or the obstacles", &page_});
    return usage;
  }

  Exit run(Format format) override {
    if (folder_.empty()) {
      throw Error("-o needs the name of a folder");
    }
    if (!page_.empty() && extensionOf(page_) != ".html" && extensionOf(page_) != ".htm") {
      throw Error("--report needs a name that ends in .html, not '" + page_ + "'");
    }
    const GraphSource onnx = onnxInFile(source_);
    Graph graph = onnx();
    const ModelSettings settings = settingsFor(flags_, graph);
    const ConvertOptions& options = settings.convert;
    const Graph original = page_.empty() ? Graph{} : graph;
    Converted result{.source = source_};
    const std::string name = std::filesystem::path(source_).stem().string();
    try {
      result.conversion = convert(std::move(graph), onnx, name, options);
    } catch (const Refused& refused) {
      print(Refusal{source_, refused.obstacles(), refused.convertibleOutputs()}, format);
      writePage([&] { return reportPage(original, name, options, refused); }, format);
      return Exit::Refused;
    }
    const FilesByInput samples = parseInputFiles(settings.samples, result.conversion.model);
    result.files = save(result.conversion.model, folder_);

    if (settings.verify) {
      const report::VerdictFile verdicts(result.files.layers);
      const VerifyOptions checks{.shapes = options.shapes,
                                 .everyLayer = !page_.empty(),
                                 .files = samples,
                                 .expect = settings.expect};
      verifyInto(result, [&] { return load(result.files.layers); }, checks);
      if (result.verification) {
        verdicts.keep(*result.verification, source_, checks);
      }
    }
    print(result, format);
    const bool reported = writePage(
        [&] {
          return report::conversionPage(&original, result.conversion, result.verification,
                                        report::VerdictFile(result.files.layers).readIfSound());
        },
        format);
    if (settings.verify && !(result.verification && result.verification->passed())) {
      return Exit::Unverified;
    }
    return reported ? Exit::Done : Exit::Invalid;
  }

 private:
  /// Comes last, so that the result stands whatever becomes of its page. False after a failure.
  bool writePage(const std::function<std::string()>& html, Format format) const {
    if (page_.empty()) {
      return true;
    }
    try {
      writeFileAtomically(page_, html());
    } catch (const Error& error) {
      print(Failure{std::string("the result stands, but its report was not written: ") +
                    error.what()},
            Format::Text);
      return false;
    }
    if (format == Format::Text) {
      print(Text{.result = "Report: " + printable(page_) + '\n'});
    }
    return true;
  }

  std::string source_;
  std::string folder_;
  std::string page_;
  Flags flags_;
};

}  // namespace

std::unique_ptr<Command> convertCommand() { return std::make_unique<Convert>(); }

}  // namespace lamina::cli
