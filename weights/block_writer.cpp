#include "weights/block_writer.hpp"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <new>
#include <tuple>

#include "base/parallel.hpp"
#include "base/scan.hpp"
#include "lamina/error.hpp"

namespace lamina {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
/// Stays in the second-level cache from its reading, through the check, to its writing.
constexpr int64_t kBlockBytes = int64_t{1} << 19;
constexpr int64_t kLargestBlockBytes = int64_t{1} << 25;
/// Writes to one file take turns, and each thread may hold a grown block.
constexpr size_t kWorkers = 2;
/// Smaller files are done before a second thread would be of use.
constexpr int64_t kThreadedBytes = int64_t{1} << 22;

struct Block {
  int64_t begin;
  int64_t end;
};

std::span<std::byte> bytesOf(Block block, float* data) {
  const size_t size = block.end - block.begin;
  return std::as_writable_bytes(std::span(data, size / kFloatBytes + 1)).first(size);
}

int64_t endOf(const Placement& placement) {
  return placement.offset + placement.values.size() * kFloatBytes;
}

void requireFinite(const Placement& placement, int64_t first, std::span<const float> values) {
  if (!allFinite(values)) {
    const auto bad = std::ranges::find_if(values, [](float own) { return !std::isfinite(own); });
    throw Error(fmt::format("layer '{}': its {} is not finite: element {} is {}", placement.layer,
                            placement.array, first + (bad - values.begin()),
                            std::isnan(*bad) ? "NaN" : "infinite"));
  }
}

/// Whether reading what is reserved but not yet written reaches no disk and no network.
bool readsHolesForFree(const File& file) {
  struct statfs system{};
  return ::fstatfs(file.descriptor(), &system) == 0 &&
         (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC);
}

/// Floats that take memory only once they are written. A transpose visits thousands of small pages
/// in turn, so a large buffer asks for large ones.
class BlockBuffer {
 public:
  explicit BlockBuffer(size_t bytes)
      : floats_(static_cast<float*>(::operator new(bytes + sizeof(float), kHugePage))) {
#ifdef MADV_HUGEPAGE
    ::madvise(floats_.get(), bytes - bytes % static_cast<size_t>(kHugePage), MADV_HUGEPAGE);
#endif
  }

  float* data() const { return floats_.get(); }

 private:
  static constexpr std::align_val_t kHugePage{size_t{1} << 21};
  struct Release {
    void operator()(float* floats) const { ::operator delete(floats, kHugePage); }
  };

  std::unique_ptr<float, Release> floats_;
};

class BlockWriter {
 public:
  BlockWriter(const File& file, const ByteSource& frame, std::vector<Placement> placements)
      : file_(file), frame_(frame), placements_(std::move(placements)) {
    std::ranges::sort(placements_, {}, &Placement::offset);
    for (int64_t begin = 0; begin < frame.size(); begin = blocks_.back().end) {
      blocks_.push_back({begin, std::min(blockEnd(begin), frame.size())});
      largest_ = std::max(largest_, blocks_.back().end - begin);
    }
  }

  void run() const {
    const bool large = frame_.size() >= kThreadedBytes;
    if (large) {
      file_.reserve(frame_.size());
    }
    const std::array<BlockBuffer, kWorkers> buffers{BlockBuffer(largest_), BlockBuffer(largest_)};
    std::array<std::vector<std::byte>, kWorkers> holes;
    if (large && readsHolesForFree(file_)) {
      holes.fill(std::vector<std::byte>(kBlockBytes));
    }
    inParallel(blocks_.size(), large ? kWorkers : 1, [&](size_t index, size_t worker) {
      const Block block = blocks_[index];
      claimPages(block, holes.at(worker));
      fill(block, buffers.at(worker).data());
      write(block, buffers.at(worker).data());
    });
  }

 private:
  /// The first placement that ends after `offset`.
  std::vector<Placement>::const_iterator placementAt(int64_t offset) const {
    return std::ranges::upper_bound(placements_, offset, {}, endOf);
  }

  /// A block that would end inside a transposed matrix grows to what that reads well at a time.
  int64_t blockEnd(int64_t begin) const {
    const int64_t end = begin + kBlockBytes;
    const auto cut = placementAt(end);
    if (cut == placements_.end() || cut->offset >= end) {
      return end;
    }
    const int64_t wanted = cut->values.rowsPerBlock() * cut->values.columns() * kFloatBytes;
    if (wanted <= 2 * kBlockBytes) {
      return end;
    }
    const int64_t size = std::min({wanted, kLargestBlockBytes, endOf(*cut) - begin});
    return begin + (size + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
  }

  /// Calls `visit(placement, first, values)` for what each placement has in the block at `data`.
  template <class Visit>
  void forEachArray(Block block, float* data, Visit visit) const {
    for (auto it = placementAt(block.begin); it != placements_.end() && it->offset < block.end;
         ++it) {
      const int64_t begin = std::max(it->offset, block.begin);
      const int64_t end = std::min(endOf(*it), block.end);
      visit(*it, (begin - it->offset) / kFloatBytes,
            std::span(data + (begin - block.begin) / kFloatBytes, (end - begin) / kFloatBytes));
    }
  }

  /// A write gets its pages from the kernel while it holds the file's lock, and that is most of its
  /// time. A read gets them without the lock, so that the threads need not take turns.
  void claimPages(Block block, std::span<std::byte> hole) const {
    for (int64_t begin = block.begin; !hole.empty() && begin < block.end; begin += kBlockBytes) {
      std::ignore = ::pread(file_.descriptor(), hole.data(), hole.size(), begin);
    }
  }

  void fill(Block block, float* data) const {
    const std::span bytes = bytesOf(block, data);
    int64_t filled = block.begin;
    const auto frameUpTo = [&](int64_t offset) {
      frame_.read(filled, bytes.subspan(filled - block.begin, offset - filled));
    };
    forEachArray(block, data, [&](const Placement& own, int64_t first, std::span<float> out) {
      frameUpTo(own.offset + first * kFloatBytes);
      own.values.readElements(first, out);
      filled = endOf(own);
    });
    if (filled < block.end) {
      frameUpTo(block.end);
    }
  }

  /// A grown block leaves in pieces of the usual size, so that it comes into the cache only once.
  void write(Block block, float* data) const {
    for (int64_t begin = block.begin; begin < block.end; begin += kBlockBytes) {
      const Block piece{begin, std::min(begin + kBlockBytes, block.end)};
      float* own = data + (begin - block.begin) / kFloatBytes;
      forEachArray(piece, own, requireFinite);
      file_.write(begin, bytesOf(piece, own));
    }
  }

  const File& file_;
  const ByteSource& frame_;
  std::vector<Placement> placements_;
  std::vector<Block> blocks_;
  int64_t largest_ = 0;
};

}  // namespace

void writeInBlocks(const File& file, const ByteSource& frame, std::vector<Placement> placements) {
  for (const Placement& placement : placements) {
    if (placement.offset % kFloatBytes != 0 || endOf(placement) > frame.size()) {
      throw Error(fmt::format("layer '{}': its {} has no proper place in the file", placement.layer,
                              placement.array));
    }
  }
  BlockWriter(file, frame, std::move(placements)).run();
}

}  // namespace lamina
