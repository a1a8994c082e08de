#include "layers/kernels/all_loops.hpp"

namespace lamina::kernels {

constinit const Loops kLoopsWithAvx2 = vectors::kLoopsOfThisFile;

}  // namespace lamina::kernels
