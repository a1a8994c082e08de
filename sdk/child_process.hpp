#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lamina {

/// A running program, which the destructor kills.
class ChildProcess {
 public:
  /// The descriptors that become its standard streams. Without one, it gets /dev/null.
  struct Streams {
    std::optional<int> in;
    std::optional<int> out;
    std::optional<int> errors;
  };

  /// A bare name is looked for on PATH; `words` begin with the name that the program sees. Spawns
  /// rather than forks, which is safe beside other threads. Throws Error if it cannot.
  ChildProcess(const std::filesystem::path& program, std::vector<std::string> words,
               const Streams& streams);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { stop(); }

  bool isRunning();
  /// Kills it unless it is exiting anyway, and gives its status as `waitpid` does.
  int stop() noexcept;

 private:
  pid_t id_ = 0;
  int status_ = 0;
};

}  // namespace lamina
