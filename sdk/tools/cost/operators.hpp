#pragma once

#include <string>

#include "converters/graph/names.hpp"
#include "converters/graph/queries.hpp"
#include "lamina/graph.hpp"

// The families of operators. Those of QONNX and FINN have had several domains, so any will do.

namespace lamina::cost {

inline bool isQuant(const Node& node) { return isAmong(node.op, "Quant IntQuant BipolarQuant"); }

/// FINN's matrix-vector unit.
inline bool isFinnUnit(const Node& node) {
  return node.op == "StreamingFCLayer_Batch" || node.op.starts_with("MVAU");
}

inline bool isWeighted(const Node& node) { return isAmong(qualifiedOp(node), "Conv MatMul Gemm"); }

/// Whether the values of the result are among those of the data.
inline bool keepsValues(const Node& node) {
  return node.op == "StreamingMaxPool_Batch" ||
         isAmong(qualifiedOp(node),
                 "Clip Concat DepthToSpace Dropout Expand Flatten Gather GatherElements GatherND "
                 "GlobalMaxPool Identity MaxPool Pad Reshape Slice SpaceToDepth Split Squeeze Tile "
                 "Transpose Unsqueeze");
}

inline bool isFree(const Node& node) {
  return keepsValues(node) || isQuant(node) || isAmong(node.op, "MultiThreshold Trunc") ||
         isAmong(
             qualifiedOp(node),
             "AveragePool GlobalAveragePool GlobalLpPool LpPool BatchNormalization "
             "DequantizeLinear DynamicQuantizeLinear QuantizeLinear "
             "Cast CastLike Constant ConstantOfShape Shape Size "
             "Abs Acos Acosh Add And Asin Asinh Atan Atanh Ceil Celu Cos Cosh Div Elu Equal Erf "
             "Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish LeakyRelu Less "
             "LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu "
             "Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan "
             "Tanh ThresholdedRelu Where Xor");
}

/// Names nodes as the file spells them, unless that repeats a name.
class NodeNames {
 public:
  std::string next(const Node& node) {
    const auto isTaken = [this](const std::string& name) { return taken_.contains(name); };
    return *taken_.insert(suffixes_.firstFree(originOf(node), isTaken)).first;
  }

 private:
  NameSet taken_;
  Suffixes suffixes_;
};

}  // namespace lamina::cost
