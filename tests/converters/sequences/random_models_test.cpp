#include <fmt/format.h>

#include <cstdlib>
#include <random>

#include "tests/converters/sequences/models.hpp"

namespace lamina::test::sequences::random_models_test {
namespace {

/// Draws steps with no regard to whether the layers for sequences can hold them.
class Drawing {
 public:
  explicit Drawing(uint32_t seed) : random_(seed), hasLength_(oneIn(3)) {}

  Expr model() {
    for (int64_t steps = upTo(3); steps > 0; --steps) {
      anyStep();
    }
    oneIn(2) ? attend() : recurAlong();
    for (int64_t steps = upTo(3); steps > 0; --steps) {
      anyStep();
    }
    endInVector();
    for (int64_t steps = upTo(3); steps > 0; --steps) {
      stepWithinToken();
    }
    return x_;
  }

 private:
  int64_t upTo(int64_t most) { return static_cast<int64_t>(random_() % (most + 1)); }
  bool oneIn(int64_t count) { return upTo(count - 1) == 0; }
  bool usesLength() { return hasLength_ && !oneIn(8); }

  static Expr total(const Expr& x) { return op("ReduceSum", {x, Ints{1}}, {{"keepdims", 0}}); }
  Expr tokenWeights() const { return reshaped(cast(mask_, DataType::Float), {1, kTokens, 1}); }
  Expr count() const { return cast(total(mask_), DataType::Int32); }

  void stepWithinToken() {
    const int64_t next = 2 + upTo(3);
    switch (upTo(8)) {
      case 0:
        x_ = linear(x_, std::exchange(width_, next), next);
        break;
      case 1:
        x_ = op(std::array{"Relu", "Tanh", "Sigmoid", "LeakyRelu", "Neg"}[upTo(4)], {x_});
        break;
      case 2:
        x_ = x_ * uniform({width_}, -2, 2);
        break;
      case 3:
        x_ = x_ + weights({width_});
        break;
      case 4:
        x_ = x_ + (oneIn(3) ? x_ : op("Tanh", {linear(x_, width_, width_)}));
        break;
      case 5:
        x_ = op("LayerNormalization", {x_, weights({width_}), weights({width_})},
                {{"epsilon", 0.1F}});
        break;
      case 6:
        x_ = op("Concat", {linear(x_, width_, next), x_}, {{"axis", -1}});
        width_ += next;
        break;
      default:
        Ints chosen(next);
        std::ranges::generate(chosen, [&] { return upTo(width_ - 1); });
        x_ = op("Gather", {x_, chosen}, {{"axis", -1}});
        width_ = next;
    }
  }

  Recurred recurrence() {
    const Cell cell{.type = std::array{"LSTM", "GRU", "RNN"}[upTo(2)],
                    .direction = std::array{"forward", "reverse", "bidirectional"}[upTo(2)],
                    .hidden = 2 + upTo(2),
                    .length = usesLength() && tokens_ == kTokens ? count() : Expr()};
    return recur(x_, std::exchange(width_, cell.width()), cell);
  }

  void recurAlong() { x_ = recurrence().states; }

  void attend() {
    Heads heads{1 + upTo(2), 1 + upTo(2)};
    if (usesLength() && tokens_ == kTokens) {
      heads.mask = [&](const Expr& scores) {
        return scores + (1.0F - reshaped(tokenWeights(), {kTokens})) * -3e38F;
      };
    }
    x_ = oneIn(2) ? attention(x_, width_, heads) : x_ + attention(x_, width_, heads);
  }

  void convolve() {
    const int64_t size = 1 + upTo(2);
    const int64_t before = upTo(size - 1);
    const int64_t after = oneIn(2) ? size - 1 - before : upTo(size - 1);
    if (const int64_t left = tokens_ + before + after - size + 1; left > 1) {
      x_ = convolved(x_, {3, std::exchange(width_, 3), size}, {{"pads", Ints{before, after}}});
      tokens_ = left;
    }
  }

  void anyStep() {
    switch (upTo(11)) {
      case 0:
        recurAlong();
        break;
      case 1:
        attend();
        break;
      case 2:
      case 3:
        convolve();
        break;
      case 4:
        x_ = x_ + weights({tokens_, width_});
        break;
      case 5:
        if (usesLength() && tokens_ == kTokens) {
          x_ = x_ * tokenWeights();
        } else if (tokens_ > 3) {
          const int64_t first = upTo(1);
          x_ = op("Slice", {x_, Ints{first}, Ints{first + --tokens_}, Ints{1}});
        }
        break;
      default:
        stepWithinToken();
    }
  }

  void endInVector() {
    const bool masks = usesLength() && tokens_ == kTokens;
    switch (upTo(3)) {
      case 0:
        x_ = recurrence().last;
        break;
      case 1:
        x_ = masks ? total(x_ * tokenWeights()) / total(tokenWeights()) : meanToken(x_);
        break;
      case 2:
        x_ = masks ? op("Gather", {x_, reshaped(total(mask_), {1}) - integer(1)}, {{"axis", 1}})
                   : token(x_, -1);
        break;
      default:
        x_ = token(x_, oneIn(2) ? 0 : upTo(tokens_ - 1));
    }
  }

  std::mt19937 random_;
  bool hasLength_;
  int64_t tokens_ = kTokens;
  int64_t width_ = 3;
  Expr x_ = input({1, kTokens, 3});
  Expr mask_ = input({1, kTokens}, "mask", DataType::Int64);
};

TEST(RandomSequenceModels, AreExactInWhicheverFormTheyGet) {
  const char* given = std::getenv("LAMINA_RANDOM_GRAPHS");
  const int64_t count = given != nullptr ? std::stoll(given) : 150;
  int64_t asSequences = 0;
  for (int64_t seed = 0; seed < count; ++seed) {
    const Expr output = Drawing(seed).model();
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const ModelBuilder g = modelOf({output});
    const LayerModel model =
        expectExact(g.graph(), feedsOf(g, 1 + seed % kTokens), {.atol = 1e-4, .rtol = 1e-5});
    asSequences += model.type == ModelType::Rnn ? 1 : 0;
  }
  EXPECT_GT(asSequences, count / 2);
  EXPECT_LT(asSequences, count);
}

}  // namespace
}  // namespace lamina::test::sequences::random_models_test
