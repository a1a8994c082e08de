#include <algorithm>
#include <limits>

#include "layers/kernels/kernels.hpp"

namespace lamina::kernels {
namespace {

/// Padding takes no part.
class Pool {
 public:
  Pool(layer::Pool::Kind kind, const WindowAxes& axes, const Setting& setting)
      : isMean_(kind == layer::Pool::Kind::Mean),
        rounding_(setting.rounding),
        channels_(setting.channels()),
        taps_(axes, channels_) {
    for (const uint32_t offset : taps_.offsets(1)) {
      terms_.push_back({1, offset});
    }
    for (int64_t y = 0; isMean_ && y < axes.down.places; ++y) {
      for (int64_t x = 0; x < axes.across.places; ++x) {
        counts_.push_back(static_cast<float>(axes.down.tapsInside(y) * axes.across.tapsInside(x)));
      }
    }
  }

  void operator()(const Work& work) const {
    const float neutral = isMean_ ? 0 : -std::numeric_limits<float>::infinity();
    const TermList window{0, neutral, std::ssize(terms_)};
    const Sums sums{
        .lists = &window,
        .listCount = 1,
        .terms = terms_.data(),
        .repeats = channels_,
        .sourceStep = taps_.cellsOfChannel(),
        .runs = taps_.runs(),
        .lanes = work.lanes,
        .source = taps_.staged(work.sources[0], work.lanes, neutral, work.scratch.staged),
        .result = work.result};
    if (isMean_) {
      loops().addTerms(sums, Rounding::Separate);
      divide(work);
    } else {
      loops().takeLargest(sums);
    }
  }

 private:
  void divide(const Work& work) const {
    const int64_t plane = std::ssize(counts_) * work.lanes;
    float* operands = work.scratch.inner.hold(plane);
    for (float* to = operands; const float count : counts_) {
      to = std::fill_n(to, work.lanes, rounding_ == Rounding::Fused ? 1 / count : count);
    }
    for (float* sums = work.result; sums != work.result + channels_ * plane; sums += plane) {
      if (rounding_ == Rounding::Fused) {
        std::transform(sums, sums + plane, operands, sums, std::multiplies());
      } else {
        std::transform(sums, sums + plane, operands, sums, std::divides());
      }
    }
  }

  bool isMean_;
  Rounding rounding_;
  int64_t channels_;
  Taps taps_;
  std::vector<Term> terms_;
  /// Of the cells of a mean, at each place.
  std::vector<float> counts_;
};

}  // namespace

Kernel pool(layer::Pool::Kind kind, const WindowAxes& axes, const Setting& setting) {
  return {Pool(kind, axes, setting), false, setting.activation};
}

}  // namespace lamina::kernels
