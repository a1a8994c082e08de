#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace lamina {

/// Bytes that are read on demand, from any thread: a file, or memory.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual int64_t size() const = 0;
  /// Fills `out` or throws Error.
  virtual void read(int64_t offset, std::span<std::byte> out) const = 0;

  struct Piece {
    int64_t offset = 0;
    std::span<std::byte> out;
  };
  /// As `read` for each in turn, which a source may do with less work.
  virtual void readEach(std::span<const Piece> pieces) const {
    for (const Piece& piece : pieces) {
      read(piece.offset, piece.out);
    }
  }
};

}  // namespace lamina
