#include "converters/recipes/linear/dealing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/integers.hpp"
#include "converters/recipes/linear/blocks.hpp"
#include "converters/recipes/linear/linear.hpp"
#include "converters/recipes/linear/shapes.hpp"

namespace lamina {
namespace {

/// Where a stock holds an input.
struct Home {
  int64_t slot;
  int64_t place;
};

/// Seats as many inputs of a hand as can be in slots that stock them, by augmenting paths.
class Seating {
 public:
  Seating(const Dealing::Hand& hand, const std::vector<std::vector<Home>>& homes, int64_t slots)
      : hand_(hand), homes_(homes), sitters_(slots, -1), tried_(slots, -1) {
    for (int64_t i = 0; i < std::ssize(hand); ++i) {
      if (seat(i)) {
        ++seated_;
      } else {
        standing_.push_back(i);
      }
    }
  }

  /// For each slot, a position in the hand or -1.
  std::vector<int64_t>& sitters() { return sitters_; }
  const std::vector<int64_t>& standing() const { return standing_; }

 private:
  bool seat(int64_t i) {
    const std::vector<Home>& homes = homes_[hand_[i]];
    auto home = std::ranges::find_if(homes, [&](Home own) { return sitters_[own.slot] < 0; });
    if (home == homes.end()) {
      // A slot that has led nowhere does so until the seating changes.
      home = std::ranges::find_if(homes, [&](Home own) {
        return std::exchange(tried_[own.slot], seated_) != seated_ && seat(sitters_[own.slot]);
      });
    }
    if (home != homes.end()) {
      sitters_[home->slot] = i;
    }
    return home != homes.end();
  }

  const Dealing::Hand& hand_;
  const std::vector<std::vector<Home>>& homes_;
  std::vector<int64_t> sitters_;
  std::vector<int64_t> tried_;
  std::vector<int64_t> standing_;
  int64_t seated_ = 0;
};

/// The next count whose odd factor is small.
int64_t withSmallFactors(int64_t count) {
  constexpr uint64_t kLargestFactor = 32;
  const auto unit = static_cast<int64_t>(std::bit_ceil(1 + (count - 1) / kLargestFactor));
  return ceilDivide(count, unit) * unit;
}

}  // namespace

Dealing::Dealing(int64_t inputs, const std::vector<Hand>& hands)
    : groups_(withSmallFactors(std::ssize(hands))) {
  for (const Hand& hand : hands) {
    slots_ = std::max(slots_, std::ssize(hand));
  }
  // Hands that fill all slots rarely match, and each miss deepens a stock.
  constexpr int64_t kSlotsForOneSpare = 16;
  slots_ += slots_ / kSlotsForOneSpare;
  picks_.resize(slots_ * groups_, -1);
  std::vector<std::vector<Home>> homes(inputs);
  std::vector<Hand> stocks(slots_);
  for (const Hand& hand : hands) {
    Seating seating(hand, homes, slots_);
    std::vector<int64_t>& sitters = seating.sitters();
    std::vector<int64_t> vacant = axesBetween(0, slots_);
    std::erase_if(vacant, [&](int64_t slot) { return sitters[slot] >= 0; });
    std::ranges::stable_sort(vacant, {}, [&](int64_t slot) { return stocks[slot].size(); });
    for (auto slot = vacant.begin(); const int64_t i : seating.standing()) {
      homes[hand[i]].push_back({*slot, std::ssize(stocks[*slot])});
      stocks[*slot].push_back(hand[i]);
      sitters[*slot++] = i;
    }
    const int64_t group = std::ssize(slotsOf_);
    Hand& own = slotsOf_.emplace_back(hand.size());
    for (int64_t slot = 0; slot < slots_; ++slot) {
      if (const int64_t i = sitters[slot]; i >= 0) {
        own[i] = slot;
        picks_[slot * groups_ + group] =
            std::ranges::find(homes[hand[i]], slot, &Home::slot)->place;
      }
    }
  }
  const size_t deepest = std::ranges::max(stocks, {}, &Hand::size).size();
  for (Hand& stock : stocks) {
    stock.resize(std::max<size_t>(deepest, 1), -1);
    stocks_.insert(stocks_.end(), stock.begin(), stock.end());
  }
}

int64_t Dealing::outputsOfGroup(int64_t inputs, double taps) {
  constexpr double kUsualCopies = 2.5;
  return std::lround(std::ceil(std::sqrt(kUsualCopies * static_cast<double>(inputs) / taps)));
}

Value Dealing::apply(const Value& x, int64_t axis) const {
  const Value stocked =
      reshape(select(x, axis, stocks_), replaceAxis(x.shape, axis, {slots_, depth()}));
  const auto picks = std::make_shared<const std::vector<int64_t>>(picks_);
  const Matrix blocks(slots_ * groups_, depth(), [picks](int64_t row, std::span<float> out) {
    if (const int64_t place = (*picks)[row]; place >= 0) {
      out[place] = 1;
    }
  });
  return applyBlocksLast(stocked, axis, blocks);
}

std::optional<DealtMatrix> DealtMatrix::of(const AxisMatrix& matrix, const Lanes& lanes) {
  const auto real = [](int64_t n) { return static_cast<double>(n); };
  // That also bounds the depth of a search for a seat.
  constexpr int64_t kMostSlots = 4096;
  const int64_t taps = matrix.tapCount();
  const double tapsOfRow = real(taps) / real(matrix.outputs());
  DealtMatrix dealt{.block =
                        std::clamp<int64_t>(std::lround(real(kMostSlots) / 2 / tapsOfRow), 1,
                                            Dealing::outputsOfGroup(matrix.inputs(), tapsOfRow))};
  std::vector<Dealing::Hand> hands;
  for (int64_t first = 0; first < matrix.outputs(); first += dealt.block) {
    hands.push_back(matrix.inputsOf(first, std::min(first + dealt.block, matrix.outputs())));
    if (std::ssize(hands.back()) > kMostSlots) {
      return std::nullopt;
    }
  }
  dealt.dealing = std::make_shared<const Dealing>(matrix.inputs(), hands);
  dealt.hands = std::make_shared<const std::vector<Dealing::Hand>>(std::move(hands));
  const Dealing& dealing = *dealt.dealing;
  const int64_t stocked = dealing.slots() * dealing.depth();
  if (2 * stocked > taps) {
    return std::nullopt;
  }
  constexpr int64_t kWeightsToRoute = 192;
  constexpr double kStages = 3;
  const double wires = real(dealing.slots() * dealing.groups());
  const double weights = real(stocked * std::min(matrix.inputs(), kWeightsToRoute)) +
                         wires * real(dealing.depth() + dealt.block);
  dealt.price = weights * lanes.weight + 2 * wires * lanes.move + kStages * kPriceOfStage;
  return dealt;
}

Value DealtMatrix::apply(const Value& x, int64_t axis, const AxisMatrix& matrix) const {
  const int64_t outputs = dealing->groups() * block;
  const Matrix blocks(
      outputs, dealing->slots(), [matrix, *this](int64_t row, std::span<float> out) {
        if (row >= matrix.outputs()) {
          return;
        }
        const Dealing::Hand& hand = (*hands)[row / block];
        for (const Tap& tap : matrix.row(row)) {
          out[dealing->slotsOf(
              row / block)[std::ranges::lower_bound(hand, tap.index) - hand.begin()]] = tap.weight;
        }
      });
  const Value y = applyBlocks(swapAxes(dealing->apply(x, axis), axis, axis + 1), axis, blocks);
  return fitted(reshape(y, replaceAxis(x.shape, axis, {outputs})), axis, matrix.outputs());
}

}  // namespace lamina
