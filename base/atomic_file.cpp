#include "base/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/fingerprint.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

/// Holds KEY.lock and, beside it, KEY.new0, KEY.old0 and so on. It lists only writes in progress,
/// so looking for leftovers is quick however full the folder itself is. During a commit the lock
/// file holds the names of the files, with a slash between them.
constexpr std::string_view kStagingFolder = ".lamina-staging";
constexpr std::string_view kLockExtension = ".lock";

/// A holder unlinks its lock file before it lets go, so whoever waited must start again.
bool isStillAt(const File& file, const fs::path& path) {
  struct stat held{};
  struct stat named{};
  return ::fstat(file.descriptor(), &held) == 0 && ::stat(path.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

bool isThere(const fs::path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0;
}

fs::path staged(fs::path lockPath, std::string_view role, size_t index) {
  return lockPath.replace_extension(fmt::format("{}{}", role, index));
}

/// Takes back the renames of an unfinished commit, the latest first. It may be killed and repeated.
bool rollBack(const fs::path& lockPath, const std::vector<std::string>& names) {
  const fs::path folder = lockPath.parent_path().parent_path();
  const auto move = [](const fs::path& from, const fs::path& to) {
    return std::rename(from.c_str(), to.c_str()) == 0 || errno == ENOENT;
  };
  for (size_t i = names.size() - 1; i-- > 0;) {
    const fs::path fresh = staged(lockPath, "new", i);
    if (!isThere(fresh) && !move(folder / names[i], fresh)) {
      return false;
    }
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (!move(staged(lockPath, "old", i), folder / names[i])) {
      return false;  // the last file must not come back without the others
    }
  }
  return true;
}

std::vector<fs::path> entriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    entries.push_back(it->path());
  }
  return entries;
}

/// Undoes a commit that stopped halfway, and removes the staged files. The caller holds the lock.
/// False if it cannot be undone: all then stays, since the earlier files have no other copy.
bool clearUp(const File& lock, const fs::path& lockPath) {
  std::vector<std::string> names;
  std::ifstream journal(lockPath);
  for (std::string name; std::getline(journal, name, '/');) {
    names.push_back(name);
  }
  if (!names.empty()) {
    if (isThere(staged(lockPath, "new", names.size() - 1)) &&
        !isThere(lockPath.parent_path().parent_path() / names.back()) &&
        !rollBack(lockPath, names)) {
      return false;
    }
    // First, as rollBack takes a staged file that is gone for one that was put in place.
    std::ignore = ::ftruncate(lock.descriptor(), 0);
  }
  for (const fs::path& entry : entriesOf(lockPath.parent_path())) {
    if (entry.stem() == lockPath.stem() && entry != lockPath) {
      ::unlink(entry.c_str());
    }
  }
  return true;
}

void requireReplaceable(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno != ENOENT && errno != ENOTDIR) {
      throwFileError("write", path, errno);
    }
  } else if (!S_ISREG(status.st_mode)) {
    throw Error(fmt::format("cannot write '{}': it is {}", path.string(),
                            S_ISDIR(status.st_mode) ? "a folder" : "not a regular file"));
  }
}

fs::path lockPathFor(const fs::path& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    requireReplaceable(folder / name);
  }
  return folder / kStagingFolder / Fingerprint().add(names.back()).hex().append(kLockExtension);
}

}  // namespace

void clearLeftovers(const fs::path& folder) {
  const Uninterrupted step;
  for (const fs::path& entry : entriesOf(folder / kStagingFolder)) {
    if (entry.extension() == kLockExtension) {
      // A lock that nobody holds belongs to a writer that was killed.
      const File lock(::open(entry.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW), entry);
      if (::flock(lock.descriptor(), LOCK_EX | LOCK_NB) == 0 && isStillAt(lock, entry) &&
          clearUp(lock, entry)) {
        ::unlink(entry.c_str());
      }
    }
  }
  ::rmdir((folder / kStagingFolder).c_str());  // fails while others write
}

FileTransaction::FileTransaction(const fs::path& folder, std::vector<std::string> names)
    : folder_(folder.empty() ? "." : folder),
      names_(std::move(names)),
      lockPath_(lockPathFor(folder_, names_)) {
  try {
    while (!tryToBegin()) {
      if (lock_ && ::flock(lock_->descriptor(), LOCK_EX) != 0 && errno != EINTR) {
        throwFileError("lock a file in", folder_, errno);
      }
    }
  } catch (...) {
    release();
    throw;
  }
}

void FileTransaction::createFolders() {
  std::vector<fs::path> missing;
  for (fs::path path = folder_; !path.empty() && !isThere(path); path = path.parent_path()) {
    missing.push_back(path);
  }
  for (const fs::path& path : std::views::reverse(missing)) {
    if (::mkdir(path.c_str(), 0777) == 0) {
      temporaryFolders_.push_back(path);
    } else if (errno != EEXIST && errno != ENOENT) {  // openLock tries again
      throwFileError("create the folder", folder_, errno);
    }
  }
  temporaryFolders_.push_back(lockPath_.parent_path());
}

void FileTransaction::openLock() {
  // Other writers remove the staging folder and their new folders when these are empty, so a step
  // may find its folder gone. What stays so is really missing, as behind a broken link.
  constexpr int kMostMisses = 1000;
  for (int misses = 0; !lock_; ++misses) {
    createFolders();
    const int descriptor =
        ::mkdir(temporaryFolders_.back().c_str(), 0777) == 0 || errno == EEXIST
            ? ::open(lockPath_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)
            : -1;
    if (descriptor >= 0) {
      lock_ = std::make_unique<File>(descriptor, folder_);
    } else if (errno != ENOENT || misses == kMostMisses) {
      throwFileError("write into", folder_, errno);
    }
  }
}

/// Never waits for another writer, so that an interruption need not either.
bool FileTransaction::tryToBegin() {
  const Uninterrupted step;
  openLock();
  if (::flock(lock_->descriptor(), LOCK_EX | LOCK_NB) != 0) {
    return false;
  }
  if (!isStillAt(*lock_, lockPath_)) {
    lock_.reset();
    return false;
  }
  if (!clearUp(*lock_, lockPath_)) {
    throw Error(fmt::format("an interrupted write of '{}' cannot be undone; its files are in '{}'",
                            (folder_ / names_.back()).string(), lockPath_.parent_path().string()));
  }
  temporaryFiles_.push_back(lockPath_);
  clearLeftovers(folder_);
  for (size_t i = 0; i < names_.size(); ++i) {
    const fs::path& path = temporaryFiles_.emplace_back(stagedPath(i));
    const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) {
      throwFileError("write", folder_ / names_[i], errno);
    }
    files_.emplace_back(descriptor, folder_ / names_[i]);
  }
  return true;
}

void FileTransaction::commit() {
  committing_.emplace();
  for (size_t i = 0; i < files_.size(); ++i) {
    // As if it were overwritten, a file that was private stays so.
    if (struct stat old{}; ::stat((folder_ / names_[i]).c_str(), &old) == 0) {
      ::fchmod(files_[i].descriptor(), old.st_mode & ACCESSPERMS);
    }
    files_[i].close();
  }
  const auto move = [&](const fs::path& from, const fs::path& to, size_t index, bool mayBeAbsent) {
    if (std::rename(from.c_str(), to.c_str()) != 0 && (errno != ENOENT || !mayBeAbsent)) {
      const int code = errno;
      rollBack(lockPath_, names_);
      throwFileError("replace", folder_ / names_[index], code);
    }
  };
  // A lone file is replaced in one step. Of several, the last goes first and comes last.
  if (names_.size() > 1) {
    const std::string journal = fmt::to_string(fmt::join(names_, "/"));
    lock_->write(0, std::as_bytes(std::span(journal)));
    for (size_t i = names_.size(); i-- > 0;) {
      move(folder_ / names_[i], staged(lockPath_, "old", i), i, true);
    }
  }
  for (size_t i = 0; i < names_.size(); ++i) {
    move(stagedPath(i), folder_ / names_[i], i, false);
  }
}

fs::path FileTransaction::stagedPath(size_t index) const { return staged(lockPath_, "new", index); }

void FileTransaction::commit(std::string_view content) {
  file(0).write(0, std::as_bytes(std::span(content)));
  commit();
}

void FileTransaction::removeTemporaries() const {
  for (const fs::path& file : std::views::reverse(temporaryFiles_)) {
    ::unlink(file.c_str());
  }
  for (const fs::path& folder : std::views::reverse(temporaryFolders_)) {
    ::rmdir(folder.c_str());
  }
}

void FileTransaction::release() noexcept {
  const Uninterrupted step;
  files_.clear();
  try {
    if (committing_ && !clearUp(*lock_, lockPath_)) {
      temporaryFiles_.clear();
    }
  } catch (const std::bad_alloc&) {
    temporaryFiles_.clear();  // the lock file stays, so the next writer clears up
  }
  removeTemporaries();
  temporaryFiles_.clear();  // their names are now another writer's
}

void writeFileAtomically(const fs::path& path, std::string_view content) {
  // Write through a symbolic link, as opening the path would.
  std::error_code error;
  const fs::path target = fs::is_symlink(path, error) ? fs::canonical(path, error) : path;
  if (target.empty()) {
    throwFileError("write", path, ENOENT);
  }
  FileTransaction(target.parent_path(), {target.filename().string()}).commit(content);
}

}  // namespace lamina
