#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lamina/batch.hpp"
#include "sdk/batch/fields.hpp"

/// What a batch and its workers say to each other, over a socket that is the worker's standard
/// input: one task, then one reply.
namespace lamina::batch {

/// The hidden command that serves tasks.
inline constexpr const char* kWorkerCommand = "batch-worker";

struct Task {
  std::filesystem::path source;
  std::filesystem::path identity;
  /// The folder of the two files, and the model's name.
  std::filesystem::path output;
  /// The file that remembers the last conversion.
  std::filesystem::path record;
  std::string runId;
  /// The shapes were given for all models, so some may not be meant for this one.
  bool sharedShapes = false;
  BatchFlags flags;
};

struct Reply {
  /// What `lamina convert --json` prints, or printed when the files were made.
  std::string json;
  bool unchanged = false;
  /// After this failure, the worker should not be trusted with another model.
  bool spent = false;
  /// Those of the shapes for all models that apply to this one.
  std::vector<std::string> usedShapes;
};

Fields toFields(const Task& task);
Fields toFields(const Reply& reply);
Fields toFields(const BatchFlags& flags);

/// These throw Error for a message from another version of lamina.
Task taskOf(const Fields& fields);
Reply replyOf(const Fields& fields);

/// False if the other side has gone.
bool sendFields(int socket, const Fields& fields);

/// Waits for some bytes and appends them. False if the other side has gone.
bool receiveSome(int socket, std::string& bytes);

}  // namespace lamina::batch
