#pragma once

#include "layers/kernels/function_loops.hpp"
#include "layers/kernels/product_loops.hpp"
#include "layers/kernels/window_loops.hpp"

namespace lamina::kernels::vectors {

constexpr Loops kLoopsOfThisFile{multiply, addTerms, takeLargest, stage,    add,
                                 activate, softmax,  stepLstm,    resetGru, stepGru};

}  // namespace lamina::kernels::vectors
