#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/lamina.hpp"
#include "sdk/cli/command.hpp"

/// What commands have to say. Each report has a form for people and one for programs.
namespace lamina::cli {

struct Converted {
  std::string source;
  Conversion conversion;
  ModelFiles files;
  std::optional<Verification> verification;
  /// Why a verification that was asked for could not be run.
  std::string verificationError;
};

struct Verified {
  Verification verification;
  bool everyLayer = false;
};

struct Refusal {
  std::string source;
  std::vector<Obstacle> obstacles;
  std::vector<std::string> convertibleOutputs;
};

struct Failure {
  std::string message;
};

struct Text {
  /// For standard output.
  std::string result;
  /// For standard error.
  std::string message;
};

Text textOf(const Converted& report);
Text textOf(const Verified& report);
Text textOf(const Refusal& report);
Text textOf(const Failure& report);

std::string jsonOf(const Converted& report);
std::string jsonOf(const Verified& report);
std::string jsonOf(const Refusal& report);
std::string jsonOf(const Failure& report);

void print(const Text& text);

/// JSON takes the place of the result; the message is printed either way.
template <class Report>
void print(const Report& report, Format format) {
  Text text = textOf(report);
  if (format == Format::Json) {
    text.result = jsonOf(report);
  }
  print(text);
}

}  // namespace lamina::cli
