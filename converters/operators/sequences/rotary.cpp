#include "converters/operators/operator.hpp"
#include "converters/operators/sequences/attention.hpp"

namespace lamina {
namespace {

/// Turns pairs of the first values of each head. The caches are [batch, tokens, pairs].
Term rotated(Operands& node, int64_t heads, const Term& cosines, const Term& sines) {
  Program& out = node.program();
  const Term x = byHead(node.input(0), heads);
  const int64_t size = x.shape[3];
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  const int64_t turned = stated == 0 ? size : stated;
  const int64_t pairs = turned / 2;
  requireValid(turned > 0 && turned <= size && turned % 2 == 0 && cosines.rank() == 3 &&
                   cosines.shape == sines.shape && cosines.shape[2] == pairs,
               "its sines and cosines do not fit the values that it turns");
  // A value becomes cosine * itself + sine * the other of its pair, negated for the first.
  const bool interleaved = node.integer("interleaved", 0) != 0;
  std::vector<int64_t> pairOf(size, -1);
  std::vector<AxisMatrix::Row> others(size);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t first = interleaved ? 2 * pair : pair;
    const int64_t second = first + (interleaved ? 1 : pairs);
    pairOf[first] = pairOf[second] = pair;
    others[first] = {{second, -1}};
    others[second] = {{first, 1}};
  }
  // Zeros for the values that are not turned, where a product with a mask would keep a NaN.
  const auto spread = [&](const Term& cache) {
    return reshape(select(cache, 2, pairOf), {cache.shape[0], 1, cache.shape[1], size});
  };
  const Term isTurned = isAmongFirst(out.scalar(static_cast<float>(turned)), size);
  const Term result = x * (spread(cosines) + (-isTurned + 1.0F)) +
                      mapAxes(x, {{3, AxisMatrix(size, std::move(others))}}) * spread(sines);
  return node.input(0).rank() == 4 ? result : joinHeads(result);
}

Term rowsOfCache(const Term& cache, const Term& positions) {
  requireValid(cache.rank() == 2 && positions.rank() == 2,
               "its caches and positions must have rank 2");
  return lookUp(cache, 0, upTo(positions, cache.shape[0] - 1));
}

Term lowerRotaryEmbedding(Operands& node) {
  const auto cache = [&](size_t input) {
    return node.has(3) ? rowsOfCache(node.input(input), node.input(3)) : node.input(input);
  };
  return rotated(node, node.integer("num_heads", 0), cache(1), cache(2));
}

/// A single position is that of the first token.
Term lowerFusedRotaryEmbedding(Operands& node) {
  if (node.real("scale", 1) != 1 || node.integer("is_packed_batching", 0) != 0) {
    throw Refusal("it has a scale or a packed batch, which ONNX Runtime does not define for a CPU");
  }
  const Term x = node.input(0);
  requireValid((x.rank() == 3 || x.rank() == 4) && node.input(2).size() > 0,
               "its input must have rank 3 or 4, and its caches some values");
  Term positions = node.input(1);
  if (positions.rank() < 2 && positions.size() == 1) {
    positions = positions + positionsAlong(node.program(), 2, 1, x.shape.end()[-2]);
  }
  const Term cosines = rowsOfCache(node.input(2), positions);
  const int64_t heads = node.integer("num_heads", 0);
  return rotated(node, heads > 0 ? heads : x.shape.back() / (2 * cosines.shape[2]), cosines,
                 rowsOfCache(node.input(3), positions));
}

MaybePlace batchOfRotary(BatchSite& site) {
  const BatchPlace place = site.lead();
  const bool apart =
      hasInput(site.node, 3) ? site.pairs(3, place) : site.pairs(1, place) && site.pairs(2, place);
  return placeIf(place.axis == 0 && apart, place);
}

MaybePlace batchOfFusedRotary(BatchSite& site) {
  const BatchPlace place = site.lead();
  return placeIf(place.axis == 0 && (site.rank(1) == 0 || site.pairs(1, place)), place);
}

constexpr Operator kRotaryOperators[] = {
    {.name = "RotaryEmbedding",
     .lower = lowerRotaryEmbedding,
     .manual = "a swap of pairs and two products; positions may be data",
     .traits = Approximates,
     .batch = batchOfRotary},
    {.name = "com.microsoft:RotaryEmbedding",
     .lower = lowerFusedRotaryEmbedding,
     .manual = "as RotaryEmbedding",
     .traits = Approximates,
     .batch = batchOfFusedRotary,
     .shape = sameAsInput},
};

}  // namespace

Family rotaryOperators() { return {"Rotary positions", kRotaryOperators}; }

}  // namespace lamina
