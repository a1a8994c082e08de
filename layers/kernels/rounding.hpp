#pragma once

namespace lamina {

/// How a server may round within a layer. Which way it takes is not known.
enum class Rounding {
  /// A product is rounded before it is added, the bias comes last, and a mean is a quotient.
  Separate,
  /// A product is added with one rounding, the bias comes first, and a mean is a product with 1/n.
  Fused,
};

}  // namespace lamina
