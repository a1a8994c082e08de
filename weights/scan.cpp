#include "weights/scan.hpp"

#include "weights/scan_loops.hpp"

namespace lamina {

const Scans& scans() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    return kScansWithAvx2;
  }
#endif
  return kScansOfThisFile;
}

bool allFinite(std::span<const float> values) {
  return scans().allFinite(values.data(), values.size());
}

}  // namespace lamina
