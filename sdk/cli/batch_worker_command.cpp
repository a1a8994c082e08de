#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <new>
#include <utility>

#include "lamina/lamina.hpp"
#include "sdk/batch/process.hpp"
#include "sdk/batch/protocol.hpp"
#include "sdk/batch/record.hpp"
#include "sdk/cli/batch_flags.hpp"
#include "sdk/cli/command.hpp"
#include "sdk/cli/report.hpp"
#include "weights/atomic_file.hpp"
#include "weights/fingerprint.hpp"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;
using batch::Record;
using batch::Reply;
using batch::Task;

/// Brings one model's files up to date.
class Update {
 public:
  explicit Update(Task task) : task_(std::move(task)), settings_(task_.flags) {
    BatchFlags flags = settings_.flags();
    flags.erase("verify");  // verified files serve a run that does not ask for it
    if (std::vector<std::string>& labels = flags["labels"]; !labels.empty()) {
      labels = readLabels(labels.front());
    }
    batch::Fields recipe = batch::toFields(flags);
    recipe.insert(recipe.end(), {std::string(version()), task_.identity.string(),
                                 task_.sharedShapes ? "shared shapes" : "own shapes"});
    record_ = {.recipe = Fingerprint().add(batch::encode(recipe)).hex(),
               .verified = settings_.verify,
               .runId = task_.runId};
  }

  Reply run() {
    if (std::optional<Reply> reply = earlierReply(); reply && !fs::exists(trials())) {
      return *reply;
    }
    // Its lock makes other runs wait for this model, and they may have just converted it.
    FileTransaction transaction(task_.record.parent_path(), {task_.record.filename().string()});
    removeTrials();
    if (std::optional<Reply> reply = earlierReply()) {
      return *reply;
    }
    try {
      if (convertAndSave()) {
        remember(transaction);
      }
    } catch (...) {
      removeTrials();
      throw;
    }
    return {.json = record_.json};
  }

 private:
  std::optional<Reply> earlierReply() const {
    const std::optional<Record> earlier = Record::readIfCurrent(task_);
    if (!earlier || earlier->recipe != record_.recipe || (settings_.verify && !earlier->verified)) {
      return std::nullopt;
    }
    return Reply{.json = earlier->json,
                 .unchanged = task_.runId.empty() || task_.runId != earlier->runId};
  }

  /// Each file is stamped before it is opened, so that a change in between cannot go unseen.
  Graph loadAndStamp() {
    record_.sources.add(task_.source);
    Graph graph = loadOnnx(task_.source);
    const std::vector<fs::path> data = externalDataFiles(graph);
    if (data.empty()) {
      return graph;
    }
    graph = {};
    for (const fs::path& file : data) {
      record_.sources.add(file);
    }
    return loadOnnx(task_.source);
  }

  /// False if verification fails; an earlier result then stays as it is.
  bool convertAndSave() {
    Graph graph = loadAndStamp();
    if (task_.sharedShapes) {
      settings_.conversion.dropShapesNotFor(graph);
    }
    const ConvertOptions options = settings_.conversion.optionsFor(graph);
    Graph original = settings_.verify ? graph : Graph{};
    Converted result{.source = task_.source,
                     .conversion = convert(std::move(graph), task_.output.filename(), options)};
    if (settings_.verify) {
      const ModelFiles trial = save(result.conversion.model, task_.trial);
      try {
        result.verification =
            verify(std::move(original), load(trial.layers), {.shapes = options.shapes});
      } catch (const Error& error) {
        result.verificationError = error.what();
      }
      removeTrials();
    }
    record_.json = jsonOf(result);
    if (settings_.verify && !(result.verification && result.verification->passed())) {
      return false;
    }
    requireSameSources();
    save(result.conversion.model, task_.output.parent_path());
    requireSameSources();
    return true;
  }

  void requireSameSources() const {
    if (const std::optional<fs::path> file = record_.sources.changed()) {
      throw Error(fmt::format("'{}' changed while it was in use; run again", file->string()));
    }
  }

  void remember(FileTransaction& transaction) const {
    try {
      const std::string bytes = record_.serialise(task_);
      transaction.file(0).write(0, std::as_bytes(std::span(bytes)));
      transaction.commit();
    } catch (const Error&) {
      return;  // the model is converted all the same, and the next run repeats it
    }
  }

  fs::path trials() const { return task_.trial.parent_path(); }

  void removeTrials() const {
    std::error_code ignored;
    fs::remove_all(trials(), ignored);
  }

  Task task_;
  ModelSettings settings_;
  Record record_;
};

Reply serve(const batch::Fields& request) {
  try {
    return Update(batch::taskOf(request)).run();
  } catch (const Refused& refused) {
    return {.json = jsonOf(Refusal{{}, refused.obstacles(), refused.convertibleOutputs()})};
  } catch (const Error& error) {
    return {.json = jsonOf(Failure{error.what()})};
  } catch (const std::bad_alloc&) {
    return {.json = jsonOf(Failure{"out of memory"}), .spent = true};
  } catch (const std::exception& error) {
    return {.json = jsonOf(Failure{std::string("unexpected failure: ") + error.what()}),
            .spent = true};
  }
}

class BatchWorker : public Command {
 public:
  Usage usage() override { return {.name = batch::kWorkerCommand}; }

  Exit run(Format /*format*/) override {
    batch::becomeWorker();
    for (std::string received; batch::receiveSome(STDIN_FILENO, received);) {
      if (const std::optional<batch::Fields> request = batch::decode(received)) {
        received.clear();
        batch::sendFields(STDIN_FILENO, batch::toFields(serve(*request)));
      }
    }
    return Exit::Done;
  }
};

}  // namespace

std::unique_ptr<Command> batchWorkerCommand() { return std::make_unique<BatchWorker>(); }

}  // namespace lamina::cli
