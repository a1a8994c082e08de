#include <unistd.h>

#include <new>

#include "sdk/batch/process.hpp"
#include "sdk/batch/protocol.hpp"
#include "sdk/cli/batch_update.hpp"
#include "sdk/cli/command.hpp"
#include "sdk/cli/report.hpp"

namespace lamina::cli {
namespace {

batch::Reply serve(const batch::Fields& request) {
  try {
    return update(batch::taskOf(request));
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
