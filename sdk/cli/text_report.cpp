#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <sstream>
#include <utility>

#include "base/shell_word.hpp"
#include "base/text.hpp"
#include "sdk/cli/report.hpp"
#include "sdk/cli/summary_rows.hpp"
#include "sdk/report/verification_text.hpp"

namespace lamina::cli {
namespace {

/// All text passes through here, so none of it reaches the terminal unescaped.
template <class... Args>
void addLine(std::string& text, fmt::format_string<Args...> format, Args&&... args) {
  text += printable(fmt::format(format, std::forward<Args>(args)...)) + '\n';
}

void addRow(std::string& text, std::string_view label, std::string_view value) {
  addLine(text, "  {:<14} {}", label, value);
}

/// A library's message may have several lines; they are indented so that it stays one message.
void addMessage(std::string& text, const std::string& message) {
  std::istringstream lines(message);
  const char* prefix = "lamina: ";
  for (std::string line; std::getline(lines, line); prefix = "  ") {
    addLine(text, "{}{}", prefix, line);
  }
}

std::string quotedList(std::span<const std::string> names) {
  constexpr size_t kMostNames = 8;
  const auto shown = names.first(std::min(names.size(), kMostNames));
  const std::string list = fmt::format("'{}'", fmt::join(shown, "', '"));
  return shown.size() == names.size()
             ? list
             : fmt::format("{} and {} more", list, names.size() - shown.size());
}

std::string describe(const Comparison& comparison) {
  const std::string place = comparison.element.empty() ? "" : " at " + toString(comparison.element);
  return fmt::format("error {:.2g}{}, tolerance {:.2g}, varies by {:.2g}", comparison.error, place,
                     comparison.tolerance, comparison.signal);
}

void addDivergence(std::string& text, const Divergence& divergence) {
  addLine(text, "lamina: verification failed: {}", report::describe(divergence));
  addRow(text, "tensor",
         fmt::format("'{}': {}", divergence.first.tensor, describe(divergence.first)));
  if (!divergence.nodes.empty()) {
    addRow(text, "from nodes", quotedList(divergence.nodes));
  }
  if (!divergence.lastAgreed.empty()) {
    addRow(text, "last agreed", fmt::format("'{}'", divergence.lastAgreed));
  }
  if (!divergence.unchecked.empty()) {
    addRow(text, "also suspect",
           quotedList(divergence.unchecked) + ", which lead to it and equal no ONNX tensor");
  }
}

void addVerification(Text& text, const Verification& verification) {
  addLine(text.result, "{}", report::headlineOf(verification));
  if (verification.verdict == Verdict::ConstantOutput) {
    addMessage(text.message, verification.samplesGiven
                                 ? "for a proof, give samples on which the output varies more"
                                 : "for a proof, pass real samples with --input");
  } else if (verification.verdict == Verdict::NotFinite) {
    addLine(text.message, "lamina: verification failed: {}; pass samples that suit it with --input",
            report::causeOf(verification));
  } else if (verification.verdict == Verdict::Unexpected) {
    addLine(text.message, "lamina: verification failed: {}", report::causeOf(verification));
  }
  if (const auto& expectation = verification.expectation) {
    addRow(text.result, "predictions", report::describe(*expectation));
    for (const Miss& miss : expectation->worst) {
      addLine(text.message, "  {}", report::describe(miss));
    }
  }
  for (const Comparison& output : verification.outputs) {
    addRow(text.result, "output", fmt::format("'{}': {}", output.tensor, describe(output)));
  }
  if (const auto& leaves = verification.leaves) {
    addRow(text.result, "leaves",
           fmt::format("{} of {} reached", withThousands(leaves->reached),
                       withThousands(leaves->total)));
  }
  if (verification.leftOut > 0) {
    addRow(text.result, "left out",
           counted(verification.leftOut, "sample") +
               " on which the ONNX model overflows or gives NaN");
  }
  for (const FailedSet& set : verification.failedSets) {
    addRow(text.result, "not run", fmt::format("{}: {}", set.samples, trimmed(set.error)));
  }
  for (const std::string& note : verification.notes) {
    addRow(text.result, "note", note);
  }
  if (verification.divergence && !verification.passed()) {
    addDivergence(text.message, *verification.divergence);
  }
}

std::string outputsOption(std::span<const std::string> tensors) {
  const bool commas = std::ranges::any_of(
      tensors, [](const std::string& name) { return name.find(',') != std::string::npos; });
  if (!commas) {
    return "--outputs " + shellWord(fmt::to_string(fmt::join(tensors, ",")));
  }
  std::vector<std::string> words(tensors.size());
  std::ranges::transform(tensors, words.begin(), shellWord);
  return fmt::format("--outputs {}", fmt::join(words, " --outputs "));
}

}  // namespace

Text textOf(const Converted& report) {
  Text text;
  addLine(text.result, "Converted {}", report.source);
  for (const auto& [label, value] : summaryRows(report.conversion, report.files)) {
    addRow(text.result, label, value);
  }
  if (report.verification) {
    addVerification(text, *report.verification);
  }
  if (!report.verificationError.empty()) {
    addMessage(text.message,
               "the files were written, but cannot be verified: " + report.verificationError);
  }
  return text;
}

Text textOf(const Verified& report) {
  Text text;
  addVerification(text, report.verification);
  if (report.everyLayer) {
    for (const Comparison& layer : report.verification.layers) {
      addRow(text.result, layer.agrees() ? "layer" : "layer differs",
             fmt::format("'{}': {}", layer.layer, describe(layer)));
    }
  }
  return text;
}

Text textOf(const Unfinished& report) { return textOf(Failure{report.message}); }

Text textOf(const Refusal& report) {
  std::string out;
  const size_t count = report.obstacles.size();
  addLine(out, "lamina: cannot convert {} exactly: {}; nothing was written", report.source,
          counted(std::ssize(report.obstacles), "obstacle"));
  for (size_t i = 0; i < count; ++i) {
    const Obstacle& obstacle = report.obstacles[i];
    const std::string number = fmt::format("{}.", i + 1);
    const std::string indent(number.size(), ' ');
    out += '\n';
    if (obstacle.op.empty()) {
      addLine(out, "{} the model", number);
    } else {
      addLine(out, "{} node '{}' ({})", number, obstacle.node, obstacle.op);
    }
    addLine(out, "{} cause:   {}", indent, obstacle.cause);
    if (!obstacle.wayOut.empty()) {
      addLine(out, "{} way out: {}", indent, obstacle.wayOut);
    }
  }
  if (!report.convertibleOutputs.empty()) {
    const std::string option = outputsOption(report.convertibleOutputs);
    if (!out.ends_with(printable(option) + '\n')) {
      out += '\n';
      addLine(out, "To convert the part before {}: {}", count == 1 ? "it" : "them all", option);
    }
  }
  return {.message = std::move(out)};
}

Text textOf(const Failure& report) {
  Text text;
  addMessage(text.message, report.message);
  return text;
}

std::string messagesOf(std::string_view kind, const std::vector<std::string>& texts) {
  std::string lines;
  for (const std::string& text : texts) {
    addLine(lines, "lamina: {}: {}", kind, text);
  }
  return lines;
}

void print(const Text& text) {
  std::fputs(text.result.c_str(), stdout);
  std::fflush(stdout);
  std::fputs(text.message.c_str(), stderr);
}

}  // namespace lamina::cli
