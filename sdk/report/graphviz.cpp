#include "sdk/report/graphviz.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "lamina/error.hpp"
#include "sdk/child_process.hpp"
#include "sdk/memory_file.hpp"

namespace lamina::report {
namespace {

/// The environment that holds lamina's libraries need not be activated. A bare name is looked for
/// on PATH.
std::string findDot() {
  if (const char* chosen = std::getenv("LAMINA_DOT"); chosen != nullptr && *chosen != '\0') {
    return chosen;
  }
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&fmt::report_error), &library) != 0) {
    const auto beside = std::filesystem::path(library.dli_fname).parent_path() / "../bin/dot";
    if (beside.is_absolute() && access(beside.c_str(), X_OK) == 0) {
      return beside;
    }
  }
  return "dot";
}

ChildProcess startDot(std::vector<std::string> words, const ChildProcess::Streams& streams) {
  const std::string program = findDot();
  words.insert(words.begin(), program);
  try {
    return {program, std::move(words), streams};
  } catch (const Error& error) {
    throw Error(fmt::format(
        "{}; install Graphviz, or set LAMINA_DOT to the path of its dot program", error.what()));
  }
}

}  // namespace

std::string runGraphviz(std::string_view graph, std::vector<std::string> arguments,
                        std::chrono::milliseconds limit) {
  const MemoryFile in;
  const MemoryFile out;
  const MemoryFile messages;
  in.write(0, std::as_bytes(std::span(graph)));
  ChildProcess dot =
      startDot(std::move(arguments), {in.descriptor(), out.descriptor(), messages.descriptor()});
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (dot.isRunning()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error(
          fmt::format("Graphviz did not finish in {:g} s; 'lamina draw -o OUT.dot' needs none",
                      std::chrono::duration<double>(limit).count()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  std::string picture = out.content();
  if (dot.stop() != 0 || picture.empty()) {
    const std::string said = messages.content().substr(0, 1000);
    throw Error(fmt::format("Graphviz failed: {}", said.empty() ? "it gave no reason" : said));
  }
  return picture;
}

}  // namespace lamina::report
