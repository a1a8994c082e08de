#include "base/file_source.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <deque>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "base/file.hpp"
#include "base/memory_source.hpp"
#include "lamina/error.hpp"

namespace lamina {

/// The files that were opened last.
struct FilePool::Descriptors {
  std::mutex mutex;
  std::deque<std::shared_ptr<const File>> files;
};

namespace {

constexpr size_t kMostOpenFiles = 64;

using Pieces = std::span<const ByteSource::Piece>;

/// A gap of up to this size costs less to read than another system call.
constexpr int64_t kWidestGap = 2048;

int64_t gapBetween(const ByteSource::Piece& earlier, const ByteSource::Piece& later) {
  return later.offset - earlier.offset - std::ssize(earlier.out);
}

/// The first pieces that one system call should read.
Pieces neighboursIn(Pieces pieces) {
  pieces = pieces.first(std::min<size_t>(pieces.size(), IOV_MAX / 2));
  const auto last = std::ranges::adjacent_find(pieces, [](const auto& earlier, const auto& later) {
    const int64_t gap = gapBetween(earlier, later);
    return gap < 0 || gap > kWidestGap;
  });
  return last == pieces.end() ? pieces : Pieces(pieces.begin(), last + 1);
}

/// Whether one call has read them all.
bool readTogether(const File& file, Pieces neighbours) {
  std::array<std::byte, kWidestGap> unused{};
  std::vector<iovec> places;
  for (size_t i = 0; i < neighbours.size(); ++i) {
    if (const size_t gap = i == 0 ? 0 : gapBetween(neighbours[i - 1], neighbours[i]); gap > 0) {
      places.push_back({unused.data(), gap});
    }
    places.push_back({neighbours[i].out.data(), neighbours[i].out.size()});
  }
  const int64_t begin = neighbours.front().offset;
  return ::preadv(file.descriptor(), places.data(), static_cast<int>(places.size()), begin) ==
         neighbours.back().offset + std::ssize(neighbours.back().out) - begin;
}

class FileSource final : public ByteSource {
 public:
  FileSource(std::filesystem::path path, std::shared_ptr<FilePool::Descriptors> pool)
      : path_(std::move(path)), pool_(std::move(pool)), opened_(statusOf(*file())) {
    if (!S_ISREG(opened_.st_mode)) {
      throw Error(fmt::format("cannot read '{}': it is {}", path_.string(),
                              S_ISDIR(opened_.st_mode) ? "a folder" : "not a regular file"));
    }
  }

  int64_t size() const override { return opened_.st_size; }

  void read(int64_t offset, std::span<std::byte> out) const override {
    readEach(std::array{Piece{offset, out}});
  }

  void readEach(Pieces pieces) const override {
    for (const auto& [offset, out] : pieces) {
      if (offset < 0 || std::ssize(out) > size() - offset) {
        throw Error("the file ends too early");
      }
    }
    const std::shared_ptr<const File> open = file();
    while (!pieces.empty()) {
      const Pieces neighbours = neighboursIn(pieces);
      // The plain way takes up a short read, and names the cause of a failed one.
      if (neighbours.size() == 1 || !readTogether(*open, neighbours)) {
        for (const auto& [offset, out] : neighbours) {
          open->read(offset, out);
        }
      }
      pieces = pieces.subspan(neighbours.size());
    }
    if (const struct stat now = statusOf(*open); versionOf(now) != versionOf(opened_)) {
      throw Error(fmt::format("cannot read '{}': the file {} while it was in use", path_.string(),
                              now.st_size < size() ? "shrank" : "changed"));
    }
  }

 private:
  static std::tuple<ino_t, off_t, time_t, long> versionOf(const struct stat& status) {
    return {status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  }

  struct stat statusOf(const File& open) const {
    struct stat status{};
    if (::fstat(open.descriptor(), &status) != 0) {
      throwFileError("read", path_, errno);
    }
    return status;
  }

  std::shared_ptr<const File> file() const {
    const std::scoped_lock lock(pool_->mutex);
    if (std::shared_ptr<const File> open = file_.lock()) {
      return open;
    }
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
      throwFileError("open", path_, errno);
    }
    file_ = pool_->files.emplace_back(std::make_shared<File>(descriptor, path_));
    if (pool_->files.size() > kMostOpenFiles) {
      pool_->files.pop_front();
    }
    return pool_->files.back();
  }

  std::filesystem::path path_;
  std::shared_ptr<FilePool::Descriptors> pool_;
  mutable std::weak_ptr<const File> file_;
  struct stat opened_;
};

}  // namespace

FilePool::FilePool() : descriptors_(std::make_shared<Descriptors>()) {}

std::shared_ptr<const ByteSource> FilePool::open(const std::filesystem::path& path) const {
  return std::make_shared<FileSource>(path, descriptors_);
}

std::shared_ptr<const ByteSource> openFile(const std::filesystem::path& path) {
  return FilePool().open(path);
}

std::shared_ptr<const ByteSource> ownBytes(std::string bytes) {
  return memorySource(std::move(bytes));
}

std::string readPart(const ByteSource& source, int64_t offset, int64_t size) {
  std::string bytes(std::clamp<int64_t>(source.size() - offset, 0, size), '\0');
  source.read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace lamina
