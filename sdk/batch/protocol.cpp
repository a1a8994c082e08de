#include "sdk/batch/protocol.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "lamina/conversion.hpp"
#include "lamina/error.hpp"

namespace lamina::batch {
namespace {

void requireOurs(const Fields& fields, size_t leastSize) {
  if (fields.size() < leastSize || fields.front() != version()) {
    throw Error(fmt::format("a batch and its workers must both be lamina {}", version()));
  }
}

std::string fieldOf(bool flag) { return flag ? "1" : ""; }

}  // namespace

Fields toFields(const BatchFlags& flags) {
  Fields fields;
  for (const auto& [name, values] : flags) {
    for (const std::string& value : values) {
      fields.insert(fields.end(), {name, value});
    }
  }
  return fields;
}

Fields toFields(const Task& task) {
  Fields fields{
      std::string(version()),    task.source, task.identity, task.output, task.record, task.runId,
      fieldOf(task.sharedShapes)};
  const Fields flags = toFields(task.flags);
  fields.insert(fields.end(), flags.begin(), flags.end());
  return fields;
}

Fields toFields(const Reply& reply) {
  Fields fields{std::string(version()), reply.json, fieldOf(reply.unchanged), fieldOf(reply.spent)};
  fields.insert(fields.end(), reply.usedShapes.begin(), reply.usedShapes.end());
  return fields;
}

Task taskOf(const Fields& fields) {
  constexpr size_t kFirstFlag = 7;
  requireOurs(fields, kFirstFlag);
  Task task{fields[1], fields[2], fields[3], fields[4], fields[5], !fields[6].empty()};
  for (size_t i = kFirstFlag; i + 1 < fields.size(); i += 2) {
    task.flags[fields[i]].push_back(fields[i + 1]);
  }
  return task;
}

Reply replyOf(const Fields& fields) {
  requireOurs(fields, 4);
  return {fields[1], !fields[2].empty(), !fields[3].empty(),
          Fields(fields.begin() + 4, fields.end())};
}

bool sendFields(int socket, const Fields& fields) {
  const std::string bytes = encode(fields);
  for (size_t sent = 0; sent < bytes.size();) {
    const ssize_t count = ::send(socket, &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL);
    if (count >= 0) {
      sent += count;
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool receiveSome(int socket, std::string& bytes) {
  std::array<char, 16'384> buffer{};
  const ssize_t count = ::recv(socket, buffer.data(), buffer.size(), 0);
  if (count > 0) {
    bytes.append(buffer.data(), count);
  }
  return count > 0 || (count < 0 && errno == EINTR);
}

}  // namespace lamina::batch
