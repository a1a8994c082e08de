#include "converters/recipes/linear/stages.hpp"

#include <algorithm>
#include <numeric>

#include "base/integers.hpp"
#include "converters/recipes/linear/dealing.hpp"
#include "converters/recipes/linear/linear.hpp"
#include "converters/recipes/linear/routing.hpp"
#include "converters/recipes/linear/shapes.hpp"
#include "converters/recipes/linear/tiling.hpp"

namespace lamina {
namespace {

using Ints = std::vector<int64_t>;

/// The multiply-adds for each output of a sliding window, whose layer also covers the padding and
/// the cells that are left over.
int64_t reachOf(const Slide& slide, int64_t length) {
  return slide.size + std::abs(slide.begin) + std::abs(slide.end(length));
}

/// Whether the matrix picks among so few channels that fusion may fold it into a neighbour.
bool picksChannels(const Value& x, int64_t axis, const AxisMatrix& matrix) {
  constexpr int64_t kFewWeights = 1 << 18;
  return matrix.inputs() * matrix.outputs() <= kFewWeights && matrix.isSelection() &&
         x.builder->shapeOf(x.layer).channels == matrix.inputs() &&
         broadcastOrder(x, x.shape).front().axis == axis;
}

/// The taps that an input or an output should keep, if one has far more than the others.
std::optional<int64_t> fairShare(const Ints& taps, int64_t least) {
  constexpr int64_t kFarMore = 8;
  const int64_t mean = ceilDivide(std::reduce(taps.begin(), taps.end()), std::ssize(taps));
  const int64_t share = std::max(mean, least);
  return std::ranges::max(taps) > kFarMore * share ? std::optional(share) : std::nullopt;
}

/// Tiles and switches are all as large as the busiest. So a matrix with a few busy inputs first
/// copies those, and one with a few busy outputs sums them in parts. Gives both steps.
std::optional<std::pair<AxisMatrix, AxisMatrix>> balanced(const AxisMatrix& matrix) {
  Ints readers(matrix.inputs());
  Ints terms;
  for (int64_t i = 0; i < matrix.outputs(); ++i) {
    terms.push_back(std::ssize(matrix.row(i)));
    for (const Tap& tap : matrix.row(i)) {
      ++readers[tap.index];
    }
  }
  std::vector<AxisMatrix::Row> rows;
  if (const std::optional<int64_t> share = fairShare(readers, 2)) {
    Ints copies;
    Ints nextUse;
    for (int64_t input = 0; input < matrix.inputs(); ++input) {
      nextUse.push_back(std::ssize(copies) * *share);
      copies.insert(copies.end(), std::max<int64_t>(ceilDivide(readers[input], *share), 1), input);
    }
    for (int64_t i = 0; i < matrix.outputs(); ++i) {
      for (Tap& tap : rows.emplace_back(matrix.row(i))) {
        tap.index = nextUse[tap.index]++ / *share;
      }
    }
    return std::pair{AxisMatrix::selecting(matrix.inputs(), copies),
                     AxisMatrix(std::ssize(copies), std::move(rows))};
  }
  if (const std::optional<int64_t> share = fairShare(terms, 4)) {
    Ints owners;
    for (int64_t i = 0; i < matrix.outputs(); ++i) {
      const auto taps = matrix.row(i).begin();
      for (int64_t first = 0; first < std::max<int64_t>(terms[i], 1); first += *share) {
        rows.emplace_back(taps + first, taps + std::min(first + *share, terms[i]));
        owners.push_back(i);
      }
    }
    return std::pair{AxisMatrix(matrix.inputs(), std::move(rows)),
                     AxisMatrix::scattering(matrix.outputs(), owners)};
  }
  return std::nullopt;
}

/// A matrix in three steps: each input is copied for each of its taps, the copies are shuffled, and
/// each output sums its neighbouring terms. Only the shuffle needs switches, and it fills them all.
struct Untangled {
  AxisMatrix copies;
  AxisMatrix shuffle;
  AxisMatrix sums;
};

Untangled untangled(const AxisMatrix& matrix) {
  Ints copies;
  for (int64_t i = 0; i < matrix.outputs(); ++i) {
    std::ranges::transform(matrix.row(i), std::back_inserter(copies), &Tap::index);
  }
  std::ranges::sort(copies);
  Ints nextCopy(matrix.inputs());
  for (int64_t i = std::ssize(copies); i-- > 0;) {
    nextCopy[copies[i]] = i;
  }
  Ints shuffle;
  std::vector<AxisMatrix::Row> sums(matrix.outputs());
  for (int64_t i = 0; i < matrix.outputs(); ++i) {
    for (const Tap& tap : matrix.row(i)) {
      sums[i].push_back({std::ssize(shuffle), tap.weight});
      shuffle.push_back(nextCopy[tap.index]++);
    }
    // So the shuffle is all that a selection needs after its copies.
    if (matrix.onlyMoves() && matrix.row(i).empty()) {
      sums[i].push_back({.index = std::ssize(shuffle)});
      shuffle.push_back(-1);
    }
  }
  return {AxisMatrix::selecting(matrix.inputs(), copies),
          AxisMatrix::selecting(std::ssize(copies), shuffle),
          AxisMatrix(std::ssize(shuffle), std::move(sums))};
}

struct Offer {
  double price;
  LayerBuilder::Recipe recipe;
};

/// For a matrix that reads its inputs often or sums many, whose wires would crowd some switches.
/// Gives the cheapest recipe that promises less than `limit`.
std::optional<Offer> offerForManyTaps(const Value& x, int64_t axis, const AxisMatrix& matrix,
                                      double limit) {
  // Weights of one tap: the least that either recipe takes, and those of a copy or a sum in tiles.
  constexpr double kFewestWeights = 16;
  constexpr double kWeightsOfTile = 24;
  const Lanes lanes(x, axis);
  const int64_t taps = matrix.tapCount();
  const double oneWeightEach = static_cast<double>(taps) * lanes.weight;
  if (4 * taps <= 5 * std::min(matrix.inputs(), matrix.outputs()) ||
      kFewestWeights * oneWeightEach + kPriceOfStage > limit) {
    return std::nullopt;
  }
  std::optional<Offer> best;
  if (const auto dealt = DealtMatrix::of(matrix, lanes); dealt && dealt->price < limit) {
    best = {limit = dealt->price, [=] { return dealt->apply(x, axis, matrix); }};
  }
  const double tiles =
      (matrix.onlyMoves() ? 1 : 2) *
      (kWeightsOfTile * oneWeightEach + static_cast<double>(taps) * lanes.move + kPriceOfStage);
  if (2 * tiles > limit) {
    return best;
  }
  const Untangled steps = untangled(matrix);
  const auto routing =
      steps.shuffle.isIdentity() ? std::nullopt : Routing::of(steps.shuffle, lanes);
  if (routing && routing->price + tiles < limit) {
    best = {routing->price + tiles, [=] {
              const Value copied = mapAxes(x, {{axis, steps.copies}});
              return mapAxes(mapAxes(copied, {{axis, steps.shuffle}}), {{axis, steps.sums}});
            }};
  }
  return best;
}

}  // namespace

std::optional<LayerBuilder::Recipe> stagesFor(const Value& x, int64_t axis,
                                              const AxisMatrix& matrix,
                                              const std::optional<AxisMatrix::Sliding>& sliding) {
  constexpr int64_t kShortReach = 64;
  const Lanes lanes(x, axis);
  const int64_t reach = sliding ? reachOf(sliding->slide, matrix.inputs()) : matrix.inputs();
  const double worthwhile = static_cast<double>(std::min(reach, matrix.inputs())) *
                            static_cast<double>(matrix.outputs()) *
                            (sliding ? lanes.count : lanes.weight) / 2;
  const double oneMove =
      lanes.move * static_cast<double>(std::max(matrix.inputs(), matrix.outputs())) + kPriceOfStage;
  if ((sliding && reach <= kShortReach) || worthwhile < oneMove || picksChannels(x, axis, matrix)) {
    return std::nullopt;
  }

  const std::optional<Tiling> tiling = Tiling::of(matrix, lanes);
  const auto beatsTiling = [&](double price) { return !tiling || price < tiling->price; };
  // Routing pads and crops, so those two must never need it.
  const auto [first, end] = matrix.longestCopy();
  const bool mayRoute = !sliding && end - first < std::min(matrix.inputs(), matrix.outputs());
  constexpr double kFewestMovesToRoute = 4;
  constexpr double kFewestMovesToBalance = 16;
  const auto routing = mayRoute && beatsTiling(kFewestMovesToRoute * oneMove)
                           ? Routing::of(matrix, lanes)
                           : std::nullopt;
  const double toBeat = std::min(
      {worthwhile, tiling ? tiling->price : worthwhile, routing ? routing->price : worthwhile});
  if (const auto offer = mayRoute ? offerForManyTaps(x, axis, matrix, toBeat) : std::nullopt) {
    return offer->recipe;
  }
  if (const auto steps = mayRoute && beatsTiling(kFewestMovesToBalance * oneMove) ? balanced(matrix)
                                                                                  : std::nullopt) {
    return [=] { return mapAxes(mapAxes(x, {{axis, steps->first}}), {{axis, steps->second}}); };
  }
  if (routing && routing->price < worthwhile && beatsTiling(routing->price)) {
    return [=] { return routing->apply(x, axis, matrix); };
  }
  if (tiling && tiling->price < worthwhile) {
    return [=] { return tiling->apply(x, axis, matrix); };
  }
  return std::nullopt;
}

}  // namespace lamina
