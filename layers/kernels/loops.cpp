#include "base/processor.hpp"
#include "layers/kernels/all_loops.hpp"

namespace lamina::kernels {

constinit const Loops kPlainLoops = vectors::kLoopsOfThisFile;

const Loops& loops() { return *forThisProcessor(&kLoopsWithAvx2, &kPlainLoops); }

}  // namespace lamina::kernels
