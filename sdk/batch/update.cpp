#include "sdk/batch/update.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/atomic_file.hpp"
#include "base/fingerprint.hpp"
#include "converters/onnx/load.hpp"
#include "lamina/lamina.hpp"
#include "lamina/pictures.hpp"
#include "lamina/script.hpp"
#include "layers/files.hpp"
#include "sdk/batch/record.hpp"
#include "sdk/convert.hpp"
#include "sdk/options/arguments.hpp"
#include "sdk/options/table.hpp"
#include "sdk/report/conversion_page.hpp"
#include "sdk/report/results.hpp"
#include "sdk/run/feed.hpp"

namespace lamina::batch {
namespace {

namespace fs = std::filesystem;

/// Keeps files that fail verification from replacing earlier ones.
struct Unverified : std::exception {};

class Update {
 public:
  explicit Update(Task task) : task_(std::move(task)) {
    nlohmann::json recipe = {recipeOf(task_.flags), version(), task_.identity, task_.sharedShapes};
    if (task_.script || task_.report) {
      recipe.push_back({task_.script, task_.report});
    }
    record_ = {.recipe = Fingerprint().add(nlohmann::json::to_cbor(recipe)).hex(),
               .verified = settingsForAnyModel(task_.flags).verify,
               .runId = task_.runId};
  }

  Reply run() {
    if (std::optional<Reply> reply = earlierReply()) {
      return *reply;
    }
    // Its lock makes other runs wait for this model, and they may have just converted it.
    FileTransaction transaction(task_.record.parent_path(), {task_.record.filename().string()});
    if (std::optional<Reply> reply = earlierReply()) {
      return *reply;
    }
    try {
      convertAndSave();
      if (complete_) {
        remember(transaction);
      }
    } catch (const Refused& refused) {
      return replyWith(
          jsonOf(report::Refusal{{}, refused.obstacles(), refused.convertibleOutputs()}));
    } catch (const Error& error) {
      return replyWith(jsonOf(report::Failure{error.what()}));
    }
    return replyWith(record_.json);
  }

 private:
  Reply replyWith(std::string json) const {
    return {.json = std::move(json), .usedShapes = record_.usedShapes};
  }

  fs::path layersFile() const {
    return modelFilesIn(task_.output.parent_path(), task_.output.filename()).layers;
  }

  std::optional<Reply> earlierReply() const {
    const std::optional<Record> earlier = Record::readIfCurrent(task_);
    if (!earlier || earlier->recipe != record_.recipe || (record_.verified && !earlier->verified)) {
      return std::nullopt;
    }
    if ((record_.verified || task_.script) &&
        !std::ranges::all_of(report::VerdictFile(layersFile()).readIfSound(),
                             &report::KeptVerdict::passed)) {
      return std::nullopt;
    }
    return Reply{.json = earlier->json,
                 .unchanged = task_.runId.empty() || task_.runId != earlier->runId,
                 .usedShapes = earlier->usedShapes};
  }

  /// Each file is stamped before it is opened, so that a change in between cannot go unseen.
  Graph loadAndStamp(GraphSource& onnx) {
    record_.sources.add(task_.source);
    onnx = onnxInFile(task_.source);
    Graph graph = onnx();
    const std::vector<fs::path> data = externalDataFiles(graph);
    if (data.empty()) {
      return graph;
    }
    graph = {};
    for (const fs::path& file : data) {
      record_.sources.add(file);
    }
    return onnx();
  }

  void convertAndSave() {
    GraphSource onnx;
    Graph graph = loadAndStamp(onnx);
    if (task_.sharedShapes) {
      std::vector<std::string>& shapes = task_.flags["shape"];
      std::erase_if(shapes,
                    [&](const std::string& shape) { return !settlesAnInput(shape, graph); });
      record_.usedShapes = shapes;
    }
    ModelSettings settings = settingsFor(task_.flags, graph);
    ConvertOptions& options = settings.convert;
    options.forManyModels = true;
    const Graph original = task_.report ? graph : Graph{};
    const std::string name = task_.output.filename();
    report::Converted result{.source = task_.source};
    try {
      result.conversion = convert(std::move(graph), onnx, name, options);
    } catch (const Refused& refused) {
      if (task_.report) {
        writeBeside(".html", [&] { return reportPage(original, name, options, refused); });
      }
      throw;
    }
    const VerifyOptions checks{.shapes = options.shapes,
                               .everyLayer = task_.report,
                               .files = parseInputFiles(settings.samples, result.conversion.model),
                               .expect = settings.expect};
    stampFilesOf(checks);
    const auto check = [&](const std::function<LayerModel()>& readStaged) {
      if (record_.verified) {
        verifyInto(result, readStaged, checks);
      }
      requireSameSources();
      if (record_.verified && !(result.verification && result.verification->passed())) {
        throw Unverified();
      }
    };
    ModelFiles files;
    try {
      files = writeModel(result.conversion.model, task_.output.parent_path(), check);
    } catch (const Unverified&) {
      complete_ = false;
      if (result.verification) {
        keepIfWrittenBefore(result.conversion.model, *result.verification, checks);
        if (task_.report) {
          writeBeside(".html", [&] {
            return report::conversionPage(&original, result.conversion, result.verification, {});
          });
        }
      }
      record_.json = jsonOf(result);
      return;
    }
    for (const fs::path& part : {files.before, files.after}) {
      if (!part.empty()) {
        record_.sources.add(part);
      }
    }
    if (result.verification) {
      report::VerdictFile(files.layers).keep(*result.verification, task_.source, checks);
    }
    std::vector<std::string>& notes = result.conversion.summary.notes;
    if (task_.report) {
      // The page shows the kept verdicts, so it is out of date once they change.
      record_.sources.add(report::VerdictFile(files.layers).path());
      writeBeside(
          ".html",
          [&] {
            return report::conversionPage(&original, result.conversion, result.verification,
                                          report::VerdictFile(files.layers).readIfSound());
          },
          &notes);
    }
    if (task_.script) {
      requireNoFailure();
      writeBeside(".sas", [&] { return makeLoadScript(files.layers).program; }, &notes);
    }
    record_.json = jsonOf(result);
  }

  void stampFilesOf(const VerifyOptions& checks) {
    for (const auto& [input, file] : checks.files) {
      record_.sources.add(file);
      if (std::error_code unreadable; fs::is_directory(file, unreadable)) {
        for (const fs::path& picture : picturesIn(file)) {
          record_.sources.add(picture);
          record_.sources.add(picture.parent_path());  // which shows a new one
        }
      }
    }
    if (!checks.expect.empty()) {
      record_.sources.add(checks.expect);
    }
  }

  /// The files that failed are gone, but an earlier run may have left the very same. Only writing
  /// them tells their id.
  void keepIfWrittenBefore(const LayerModel& model, Verification& failure,
                           const VerifyOptions& checks) const {
    const fs::path earlier = layersFile();
    const fs::path scratch = fs::path(task_.record).replace_extension("failed");
    std::error_code unreadable;
    if (!fs::is_regular_file(earlier, unreadable)) {
      return;
    }
    try {
      const report::VerdictFile verdicts(earlier);
      if (verdicts.id() == report::VerdictFile(writeModel(model, scratch).layers).id()) {
        verdicts.keep(failure, task_.source, checks);
      }
    } catch (const Error& error) {
      failure.notes.push_back(fmt::format("the verdict is not kept: {}", error.what()));
    }
    fs::remove_all(scratch, unreadable);
  }

  /// The model's result stands whatever becomes of this file. A later run writes it again if it has
  /// gone, changed or failed.
  void writeBeside(const char* extension, const std::function<std::string()>& content,
                   std::vector<std::string>* notes = nullptr) {
    const fs::path file = task_.output.string() + extension;
    try {
      writeFileAtomically(file, content());
      record_.sources.add(file);
    } catch (const Error& error) {
      complete_ = false;
      if (notes != nullptr) {
        notes->push_back(
            fmt::format("{} was not written: {}", file.filename().string(), error.what()));
      }
    }
  }

  /// On one line, as the batch prints one for each model.
  void requireNoFailure() const try {
    report::VerdictFile(layersFile()).requireNoFailure();
  } catch (const Error& error) {
    std::string message = error.what();
    for (size_t end = 0; (end = message.find('\n', end)) != std::string::npos;) {
      message.replace(end, 1, ". ");
    }
    throw Error("no SAS program is written: " + message);
  }

  void requireSameSources() const {
    if (const std::optional<fs::path> file = record_.sources.changed()) {
      throw Error(fmt::format("'{}' changed while it was in use; run again", file->string()));
    }
  }

  void remember(FileTransaction& transaction) const {
    try {
      transaction.commit(record_.serialise(task_));
    } catch (const Error&) {
      return;  // the model is converted all the same, and the next run repeats it
    }
  }

  Task task_;
  Record record_;
  bool complete_ = true;
};

}  // namespace

Reply update(Task task) { return Update(std::move(task)).run(); }

}  // namespace lamina::batch
