#include "base/file_source.hpp"

#include <fstream>

#include "tests/base/scratch_folder.hpp"

namespace lamina::file_source_test {
namespace {

using testing::HasSubstr;

TEST(FileSource, ReadsPiecesThatTouchLieApartOrGoBack) {
  std::string content(1 << 20, '\0');
  std::ranges::generate(content, [i = 0]() mutable { return static_cast<char>(++i % 251); });
  const ScratchFolder folder;
  std::ofstream(folder / "data", std::ios::binary) << content;
  const auto source = openFile(folder / "data");

  constexpr int64_t kSize = 24;
  for (const int64_t step : {kSize, kSize + 1, kSize + 2048, kSize + 2049, kSize - 1, int64_t{0}}) {
    // More than one system call takes.
    std::string got(1500 * kSize, '\0');
    std::string expected;
    std::vector<ByteSource::Piece> pieces;
    for (int64_t i = 0; i < 1500; ++i) {
      const int64_t offset = i * step % (std::ssize(content) - kSize);
      pieces.push_back({offset, std::as_writable_bytes(std::span(got).subspan(i * kSize, kSize))});
      expected += content.substr(offset, kSize);
    }
    source->readEach(pieces);
    EXPECT_EQ(got, expected) << step;
  }
}

TEST(FileSource, RejectsPiecesBeyondItsEndOrOfAChangedFile) {
  const ScratchFolder folder;
  std::ofstream(folder / "data") << "0123456789";
  const auto source = openFile(folder / "data");
  std::vector<std::byte> out(4);
  const auto errorAt = [&](int64_t offset) {
    return errorOf(
        [&] { source->readEach(std::vector<ByteSource::Piece>{{0, out}, {offset, out}}); });
  };
  EXPECT_THAT(errorAt(7), HasSubstr("ends too early"));
  std::filesystem::resize_file(folder / "data", 8);
  EXPECT_THAT(errorAt(6), HasSubstr("shrank"));
  std::filesystem::resize_file(folder / "data", 12);
  EXPECT_THAT(errorAt(6), HasSubstr("changed"));
}

}  // namespace
}  // namespace lamina::file_source_test
