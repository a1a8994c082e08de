#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lamina/graph.hpp"
#include "lamina/layers.hpp"

/// What a model costs to run. docs/graph-tools.md defines every figure.
namespace lamina {

struct CostOptions {
  /// Count weights that are zero, too.
  bool dense = false;
  /// Infer shapes and types, and fold constants. Otherwise only what the model declares is used.
  bool preprocess = true;
  /// Shapes of inputs, by name, where the model leaves sizes open.
  std::map<std::string, Shape> shapes;
};

struct Cost {
  int64_t macs = 0;
  /// Multiply-adds times the widths of both operands.
  int64_t bops = 0;
  int64_t weights = 0;
  int64_t weightBits = 0;
  int64_t outputs = 0;
  int64_t outputBits = 0;
  /// Keys such as "op_mac_INT2_INT4", "mem_w_INT4" and "mem_o_INT32".
  std::map<std::string, int64_t> byType;

  /// Throws Error on overflow.
  Cost& operator+=(const Cost& other);
};

struct NodeCost {
  std::string name;
  std::string op;
  Cost cost;
};

struct CostReport {
  Cost total;
  std::vector<NodeCost> nodes;
  std::map<std::string, Cost> operators;
  /// Operators that are neither counted nor known to be free, with their domains; sorted.
  std::vector<std::string> unsupported;
  /// Nodes that could not be inferred or counted, each with the cause.
  std::vector<std::string> warnings;
};

struct TopologyChecks {
  bool linear = true;
  bool sorted = true;
  bool allFloat32 = true;
  bool inputsInExpectedOrder = true;
  /// The faults of each FINN node; none for a sound one.
  std::map<std::string, std::vector<std::string>> finnNodes;
};

/// Overrides the attributes of one unit.
struct UnitSettings {
  std::optional<int64_t> pe;
  std::optional<int64_t> simd;
  std::optional<std::string> memMode;
  std::optional<std::string> ramStyle;
  std::optional<std::string> resType;
};

struct FpgaOptions {
  double clockNs = 10;
  /// Choose PE and SIMD for this many frames a second.
  std::optional<double> targetFps;
  /// The widest stream of weights for one PE that the choice may reach for, in bits.
  int64_t maxWidth = 36;
  /// By node; applied after that choice.
  std::map<std::string, UnitSettings> folding;
};

struct FpgaResources {
  int64_t bram = 0;
  int64_t uram = 0;
  int64_t lut = 0;
  int64_t dsp = 0;
};

struct UnitResources : FpgaResources {
  double bramEfficiency = 1;
  double uramEfficiency = 1;
};

struct UnitEstimate {
  std::string name;
  int64_t pe = 1;
  int64_t simd = 1;
  int64_t cycles = 0;
  /// Keys such as "op_mac_1bx2b", "param_weight_2b" and "param_threshold_32b".
  std::map<std::string, int64_t> counts;
  UnitResources resources;
  /// The two ways to multiply; `resources` is one of them.
  UnitResources withDsp;
  UnitResources withLut;
};

struct FpgaEstimate {
  std::vector<UnitEstimate> units;
  std::map<std::string, int64_t> counts;
  FpgaResources total;
  int64_t maxCycles = 0;
  std::string slowestUnit;
  int64_t criticalPathCycles = 0;
  double framesPerSecond = 0;
  double latencyNs = 0;
};

/// A graph with its quantised types as `finn_datatype` annotations, and what it costs.
struct CostAnalysis {
  /// Of the graph as it was given.
  TopologyChecks checks;
  CostReport report;
  /// Sorted and, with `preprocess`, folded.
  Graph graph;
  /// Says which open sizes `graph` has fixed although no shape was given for them.
  std::vector<std::string> assumedSizes;
};

/// Throws Error for a cycle, an undefined tensor or an input size that is left open.
CostAnalysis analyseCost(Graph graph, const CostOptions& options = {});

/// One entry for each layer, for one sample.
CostReport costOf(const LayerModel& model, bool dense = false);

/// FINN's estimates for the graph of a CostAnalysis. Throws Error if it has no unit, or if a unit
/// or an option is invalid.
FpgaEstimate estimateFpga(const Graph& graph, const FpgaOptions& options);

/// Turns the quantisers of activations in the graph of a CostAnalysis into MultiThreshold nodes.
/// Gives the reason for each one that stays.
std::vector<std::string> quantisersToThresholds(Graph& graph);

}  // namespace lamina
