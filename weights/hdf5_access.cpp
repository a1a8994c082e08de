#include "weights/hdf5_access.hpp"

#include <H5FDdevelop.h>

#include <algorithm>
#include <limits>
#include <new>

namespace lamina {
namespace {

std::mutex hdf5Mutex;

struct Storage {
  const ByteSource* source;
  /// The same object, if it may be written.
  SparseImage* image;
};

/// What the virtual file driver below keeps for a file.
struct OpenFile : H5FD_t {
  Storage storage;
  haddr_t endOfAllocation = 0;
};

OpenFile& opened(H5FD_t* file) { return *static_cast<OpenFile*>(file); }
const OpenFile& opened(const H5FD_t* file) { return *static_cast<const OpenFile*>(file); }

/// No exception may pass through HDF5's C code.
template <class Action>
herr_t statusOf(Action action) noexcept {
  try {
    action();
    return 0;
  } catch (...) {
    return -1;
  }
}

herr_t readBytes(H5FD_t* file, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address,
                 size_t size, void* buffer) {
  return statusOf([&] {
    // HDF5 reads ahead, and expects zeros beyond the end.
    const ByteSource& source = *opened(file).storage.source;
    const std::span out(static_cast<std::byte*>(buffer), size);
    const haddr_t start = std::min<haddr_t>(address, source.size());
    const size_t present = std::min<haddr_t>(size, source.size() - start);
    source.read(static_cast<int64_t>(start), out.first(present));
    std::ranges::fill(out.subspan(present), std::byte{});
  });
}

herr_t writeBytes(H5FD_t* file, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address,
                  size_t size, const void* buffer) {
  SparseImage* image = opened(file).storage.image;
  return image == nullptr ? -1 : statusOf([&] {
    image->write(static_cast<int64_t>(address), {static_cast<const std::byte*>(buffer), size});
  });
}

constexpr H5FD_class_t kDriver = {
    .version = H5FD_CLASS_VERSION,
    .value = H5_VFD_RESERVED + 108,  // HDF5 leaves 256 to 511 unassigned; none reaches the file
    .name = "lamina",
    .maxaddr = std::numeric_limits<int64_t>::max(),
    .fc_degree = H5F_CLOSE_WEAK,
    .fapl_size = sizeof(Storage),
    .open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
      const auto* storage = static_cast<const Storage*>(H5Pget_driver_info(access));
      return storage == nullptr ? nullptr : new (std::nothrow) OpenFile{{}, *storage};
    },
    .close = [](H5FD_t* file) -> herr_t {
      delete &opened(file);
      return 0;
    },
    .query = [](const H5FD_t*, unsigned long* features) -> herr_t {
      *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
      return 0;
    },
    // Keeps arrays of floats aligned. HDF5's own setting for that makes each allocation search all
    // the gaps that the earlier ones left.
    .alloc = [](H5FD_t* file, H5FD_mem_t, hid_t, hsize_t size) -> haddr_t {
      haddr_t& end = opened(file).endOfAllocation;
      const haddr_t start = (end + sizeof(float) - 1) / sizeof(float) * sizeof(float);
      end = start + size;
      return start;
    },
    .get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return opened(file).endOfAllocation; },
    .set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t address) -> herr_t {
      opened(file).endOfAllocation = address;
      return 0;
    },
    .get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t {
      return opened(file).storage.source->size();
    },
    .read = readBytes,
    .write = writeBytes,
    .truncate = [](H5FD_t* file, hid_t, bool) -> herr_t {
      if (SparseImage* image = opened(file).storage.image) {
        image->setSize(static_cast<int64_t>(opened(file).endOfAllocation));
      }
      return 0;
    },
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

H5::FileAccPropList accessThroughDriver(const Storage& storage) {
  static const hid_t driver = H5FDregister(&kDriver);
  H5::FileAccPropList access;
  access.setDriver(driver, &storage);

  // Each layer is visited once. Left to grow, the cache takes 15 KB of memory for each.
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  H5Pget_mdc_config(access.getId(), &cache);
  cache.initial_size = cache.min_size = cache.max_size = size_t{1} << 19;
  H5Pset_mdc_config(access.getId(), &cache);
  return access;
}

}  // namespace

Hdf5Lock::Hdf5Lock() : lock_(hdf5Mutex) {
  H5Eget_auto2(H5E_DEFAULT, &printer_, &printerData_);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Hdf5Lock::~Hdf5Lock() {
  H5Eclear2(H5E_DEFAULT);
  H5Eset_auto2(H5E_DEFAULT, printer_, printerData_);
}

H5::FileAccPropList accessTo(const ByteSource& source) {
  return accessThroughDriver({&source, nullptr});
}

H5::FileAccPropList accessTo(SparseImage& image) { return accessThroughDriver({&image, &image}); }

}  // namespace lamina
