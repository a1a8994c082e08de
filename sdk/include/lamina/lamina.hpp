#pragma once

/// Converts ONNX models exactly to the layers of SAS Viya's deepLearn, and proves the result.
///
///     const auto conversion = lamina::convert("model.onnx");
///     const auto files = lamina::save(conversion.model, "out");
///     const bool equal = lamina::verify("model.onnx", files.layers).passed();
///
/// Failures are thrown as lamina::Error. Nothing prints or exits, and every function may be called
/// from several threads at once.
///
/// This is the core only. Batches, pictures, cost and each graph tool have a header of their own.

#include "lamina/conversion.hpp"
#include "lamina/obstacle.hpp"
#include "lamina/onnx.hpp"
#include "lamina/scoring.hpp"
#include "lamina/script.hpp"
#include "lamina/verification.hpp"
