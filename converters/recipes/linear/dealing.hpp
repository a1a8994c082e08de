#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "converters/program/axis_matrix.hpp"
#include "converters/recipes/builder.hpp"
#include "converters/recipes/linear/lanes.hpp"

namespace lamina {

/// Brings each of many groups the few inputs that it reads, its hand, in slots of lamina's choice.
/// A slot has its own small stock of inputs, from which one dense block serves all the groups. An
/// input joins a further stock only when a hand cannot be matched to the stocks as they are, so the
/// stocks hold each input about three times, however often it is read.
class Dealing {
 public:
  using Hand = std::vector<int64_t>;

  /// An input that a hand names twice takes two slots.
  Dealing(int64_t inputs, const std::vector<Hand>& hands);

  /// For how many outputs of `taps` inputs each a group should be, so that the stocks and the
  /// groups' own dense blocks take equally many weights.
  static int64_t outputsOfGroup(int64_t inputs, double taps = 1);

  /// A few more than the largest hand has inputs.
  int64_t slots() const { return slots_; }
  /// The hands, and a few empty ones that make the count cheap to transpose.
  int64_t groups() const { return groups_; }
  /// The size of each stock.
  int64_t depth() const { return std::ssize(stocks_) / slots_; }
  /// The slot of each input of a hand.
  const Hand& slotsOf(int64_t group) const { return slotsOf_[group]; }

  /// The axis becomes two, [slots, groups], with zeros in the slots that a group leaves empty.
  Value apply(const Value& x, int64_t axis) const;

 private:
  int64_t slots_ = 1;
  int64_t groups_ = 1;
  std::vector<Hand> slotsOf_;
  /// [slots, depth]: inputs, or -1.
  std::vector<int64_t> stocks_;
  /// [slots, groups]: places in the slot's stock, or -1.
  std::vector<int64_t> picks_;
};

/// A sparse matrix that reads each input many times, as a dealing to groups of neighbouring rows
/// and a dense block for each group.
struct DealtMatrix {
  std::shared_ptr<const Dealing> dealing;
  /// For each group, in rising order.
  std::shared_ptr<const std::vector<Dealing::Hand>> hands;
  /// The rows of a group.
  int64_t block = 1;
  /// An estimate, in the units of `price`.
  double price = 0;

  /// Absent unless the stocks are at most
  /// half of the matrix's taps, as filling them is a sparse matrix again.
  static std::optional<DealtMatrix> of(const AxisMatrix& matrix, const Lanes& lanes);

  Value apply(const Value& x, int64_t axis, const AxisMatrix& matrix) const;
};

}  // namespace lamina
