#include "base/atomic_file.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "tests/base/scratch_folder.hpp"

namespace lamina::atomic_file_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

void stage(const FileTransaction& transaction, std::string_view content) {
  transaction.file(0).write(0, std::as_bytes(std::span(content)));
  transaction.file(1).write(0, std::as_bytes(std::span(content)));
}

void writePair(const ScratchFolder& folder, std::string_view content) {
  FileTransaction transaction(folder.path(), {"a", "b"});
  stage(transaction, content);
  transaction.commit();
}

TEST(FileTransaction, RestoresTheOldFilesIfARenameFails) {
  const ScratchFolder folder;
  writePair(folder, "old");
  {
    FileTransaction transaction(folder.path(), {"a", "b"});
    stage(transaction, "new");
    for (const auto& entry : std::filesystem::directory_iterator(folder / ".lamina-staging")) {
      if (entry.path().extension() == ".new1") {
        std::filesystem::remove(entry);
      }
    }
    EXPECT_THAT(errorOf([&] { transaction.commit(); }), HasSubstr("cannot replace"));
  }
  EXPECT_THAT(folder.names(), ElementsAre("a", "b"));
  EXPECT_EQ(folder.read("a") + folder.read("b"), "oldold");
}

void killWriterOfPair(const ScratchFolder& folder) {
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    const FileTransaction transaction(folder.path(), {"a", "b"});
    stage(transaction, "new");
    std::raise(SIGKILL);
  }
  ASSERT_EQ(::waitpid(child, nullptr, 0), child);
}

TEST(FileTransaction, KeepsTheOldFilesUntilTheyCanBePutBack) {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  writePair(folder, "old");
  killWriterOfPair(folder);
  // As if it had been killed in its commit, and something has since taken the place of a file.
  fs::path staged = fs::directory_iterator(folder / ".lamina-staging")->path();
  std::ofstream(staged.replace_extension("lock")) << "a/b";
  fs::rename(folder / "a", staged.replace_extension("old0"));
  fs::rename(folder / "b", staged.replace_extension("old1"));
  fs::create_directory(folder / "a");
  writeFileAtomically(folder / "other", "");
  EXPECT_THAT(folder.names(), ElementsAre(".lamina-staging", "a", "other"));

  fs::remove(folder / "a");
  writeFileAtomically(folder / "other", "");
  EXPECT_THAT(folder.names(), ElementsAre("a", "b", "other"));
  EXPECT_EQ(folder.read("a") + folder.read("b"), "oldold");
}

TEST(FileTransaction, KeepsThePermissionsOfWhatItReplaces) {
  const ScratchFolder folder;
  writePair(folder, "old");
  std::filesystem::permissions(folder / "a", std::filesystem::perms::owner_read);
  writePair(folder, "new");
  EXPECT_EQ(std::filesystem::status(folder / "a").permissions(),
            std::filesystem::perms::owner_read);
}

TEST(FileTransaction, ClearsWhatAKilledWriterLeftButNotWhatALiveOneNeeds) {
  const ScratchFolder folder;
  writePair(folder, "old");
  killWriterOfPair(folder);
  EXPECT_THAT(folder.names(), ElementsAre(".lamina-staging", "a", "b"));
  {
    FileTransaction live(folder.path(), {"c", "d"});
    writeFileAtomically(folder / "e", "other");
    live.commit();
  }
  EXPECT_THAT(folder.names(), ElementsAre("a", "b", "c", "d", "e"));
  EXPECT_EQ(folder.read("a") + folder.read("b"), "oldold");
}

TEST(FileTransaction, RivalWritersTakeTurns) {
  const ScratchFolder folder;
  {
    std::vector<std::jthread> writers;
    for (const char* content : {"1", "22", "333", "4444"}) {
      writers.emplace_back([&folder, content] {
        for (int i = 0; i < 50; ++i) {
          writePair(folder, content);
        }
      });
    }
  }
  EXPECT_THAT(folder.names(), ElementsAre("a", "b"));
  EXPECT_EQ(folder.read("a"), folder.read("b"));
}

TEST(AtomicFile, FollowsLinksAndReplacesNoFolder) {
  const ScratchFolder folder;
  writeFileAtomically(folder / "file", "old");
  std::filesystem::create_symlink("file", folder / "link");
  writeFileAtomically(folder / "link", "new");
  EXPECT_EQ(folder.read("file"), "new");
  EXPECT_THAT(errorOf([&] { writeFileAtomically(folder.path(), ""); }), HasSubstr("a folder"));
  writeFileAtomically(folder / "absent/x", "made");
  EXPECT_EQ(folder.read("absent/x"), "made");
}

TEST(AtomicFile, LeavesTheProgramItsSignals) {
  const ScratchFolder folder;
  const FileTransaction transaction(folder.path(), {"a"});
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction action{};
    ASSERT_EQ(::sigaction(signal, nullptr, &action), 0);
    EXPECT_THAT(action.sa_handler, testing::AnyOf(SIG_DFL, SIG_IGN));
  }
}

}  // namespace
}  // namespace lamina::atomic_file_test
