#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/export/gated_weights.hpp"

namespace lamina {

/// The orders in which a server may list the weights of one kind of layer, as far as is known.
///
/// An order is a sequence of runs. A run takes some gates of some arrays, and nests the axes in any
/// way; docs/probe.md has the notation. Runs are found one by one, so no array is taken to be in
/// the order of another.
class RowOrders {
 public:
  /// Those in which a layer with the weights `stored` would be `listed`.
  RowOrders(const WeightForm& form, std::span<const float> stored, std::span<const float> listed);
  /// The one of this name. Throws Error if it is none for such a layer.
  RowOrders(const WeightForm& form, std::string_view name);

  /// Keeps those that also suit another layer of the kind.
  void narrow(const WeightForm& form, std::span<const float> stored, std::span<const float> listed);

  bool empty() const { return steps_.empty() && !countless_; }
  /// Of the first.
  std::string name(const WeightForm& form) const;
  /// A listed layer's weights as `gatedWeightsOf` has them; nothing unless all orders agree on
  /// that.
  std::optional<std::vector<float>> arranged(const WeightForm& form,
                                             std::span<const float> listed) const;

  /// A bit for each gate of each array.
  using Blocks = unsigned;

  struct Run {
    std::vector<size_t> arrays;
    std::vector<size_t> gates;
    /// Those that it has of array, gate, unit and source, the slowest first.
    std::string axes;
    /// Units and sources count down.
    bool backwards = false;
    Blocks blocks = 0;
  };

  /// A run that may follow once these blocks are listed.
  struct Step {
    Blocks before = 0;
    Run run;

    Blocks after() const { return before | run.blocks; }
  };

 private:
  void dropDeadEnds(const WeightForm& form);
  std::vector<const Step*> firstOrder() const;

  /// By ascending `before`. Each way from no block to all is an order.
  std::vector<Step> steps_;
  /// The weights are so alike that the search was given up.
  bool countless_ = false;
};

}  // namespace lamina
