#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/conversion.hpp"
#include "lamina/graph.hpp"
#include "lamina/obstacle.hpp"
#include "lamina/verification.hpp"

/// Pictures and report pages. All but DOT run Graphviz's `dot` as a child process, and throw Error
/// if it is missing, fails or takes too long; see docs/graph-tools.md.
namespace lamina {

enum class PictureFormat { Dot, Svg, Png };

struct Picture {
  std::string bytes;
  /// What was done to a graph too large to draw in full; otherwise empty.
  std::string note;
};

/// One box for each node that computes from the inputs. The graph need not be valid.
Picture draw(const Graph& graph, PictureFormat format);
/// One box for each layer, or for all the layers that one ONNX node became.
Picture draw(const LayerModel& model, PictureFormat format);

/// A self-contained HTML page. `source` is the graph as it was loaded. The plot of errors needs a
/// verification with VerifyOptions::everyLayer.
std::string reportPage(const Graph& source, const Conversion& conversion,
                       const std::optional<Verification>& verification = std::nullopt);
/// The page for a model that was refused with these options.
std::string reportPage(const Graph& source, const std::string& name, const ConvertOptions& options,
                       const Refused& refused);

}  // namespace lamina
