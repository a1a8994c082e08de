#include "sdk/run/input_encoder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/scan.hpp"
#include "base/text.hpp"
#include "lamina/error.hpp"
#include "layers/lengths.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/table/cells.hpp"

namespace lamina {
namespace {

template <class Integer>
std::vector<long double> integersIn(const Tensor& array) {
  const std::vector<std::byte> bytes = array.bytes();
  std::vector<long double> values(array.size());
  for (size_t i = 0; i < values.size(); ++i) {
    Integer value = 0;
    std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
    values[i] = static_cast<long double>(value);
  }
  return values;
}

bool hasLongIntegers(DataType type) { return type == DataType::Int64 || type == DataType::UInt64; }

}  // namespace

double doubleFor(long double whole) {
  static_assert(std::numeric_limits<long double>::digits >= 64);
  if (whole != std::floor(whole)) {
    throw Error("it holds a fraction, but the input takes only whole numbers");
  }
  // Of its two neighbours, the odd one is neither a tie of float32 nor the end of a type.
  const auto nearest = static_cast<double>(whole);
  return nearest == whole || std::bit_cast<uint64_t>(nearest) % 2 == 1
             ? nearest
             : std::nextafter(nearest, whole < nearest ? -HUGE_VAL : HUGE_VAL);
}

std::vector<double> valuesIn(const Tensor& array) {
  if (!hasLongIntegers(array.type())) {
    return array.doubles();
  }
  std::vector<double> values(array.size());
  std::ranges::transform(exactValuesIn(array), values.begin(), doubleFor);
  return values;
}

std::vector<long double> exactValuesIn(const Tensor& array) {
  if (hasLongIntegers(array.type())) {
    return array.type() == DataType::Int64 ? integersIn<int64_t>(array)
                                           : integersIn<uint64_t>(array);
  }
  const std::vector<double> values = array.doubles();
  return {values.begin(), values.end()};
}

InputEncoder::InputEncoder(const LayerModel& model, const Binding& input)
    : plan_(input),
      tokens_(tokensOf(model)),
      takesAnyInteger_(std::ranges::any_of(
          plan_.rules, [](const ValueRule& rule) { return rule.whole.has_value(); })) {}

double InputEncoder::numberOf(std::string_view text, int64_t element) const {
  const ValueRule& rule = plan_.at(element);
  const auto& places = plan_.places;
  auto found = places.find(text);
  found = found == places.end() ? places.find(trimmed(text, " ")) : found;
  if (found == places.end() && spellsMissing(text)) {
    if (!rule.missingText) {
      throw Error(fmt::format("it holds a missing text, {}", kDoubtAboutNone));
    }
    return *rule.missingText;
  }
  const double place = found == places.end() ? kUnknownText : static_cast<double>(found->second);
  if (!rule.spans(place) && !trimmed(text, " ").empty()) {
    throw Error(
        fmt::format("it holds '{:.60}', but the model takes only the texts that it knows", text));
  }
  return rule.spans(place) ? place : NAN;
}

void InputEncoder::check(double value, int64_t element) const {
  if (isWholeInput(plan_.binding) && plan_.binding.onnxType == DataType::Double) {
    if (std::isinf(value)) {
      throw Error("it holds infinity");
    }
    return;
  }
  if (std::abs(value) >= kRoundsToInfinity) {
    throw Error("it holds infinity or a value too large for float32");
  }
  // `lengthOf` judges a length as a whole, and knows the way out.
  if (std::isnan(value) || plan_.binding.length) {
    return;
  }
  if (plan_.standIn && plan_.standIn->holds(value)) {
    throw Error(fmt::format(
        "it holds {}, the float32 that stands for a missing value in these layers; give an empty "
        "cell or NaN if it is one, and else a number a little larger",
        value));
  }
  const std::optional<ValueBounds>& whole = plan_.at(element).whole;
  if (whole && (!whole->holds(value) || value != std::floor(value))) {
    throw Error(
        plan_.binding.range.empty()
            ? fmt::format("it holds {}, but the input takes only whole numbers that fit {}", value,
                          nameOf(plan_.binding.onnxType))
            : fmt::format(
                  "it holds {}, but the layers take only whole numbers from {:.0f} to {:.0f}",
                  value, whole->low, whole->high));
  }
}

template <class Real>
void InputEncoder::checkAll(std::span<const Real> values) const {
  // Below this size, `check` can object only to what is no integer of its range.
  constexpr Real kVast = 0x1p127F;
  static_assert(kVast < -kStandIn && kVast < kRoundsToInfinity);
  const auto mayFail = [&](Real value) { return takesAnyInteger_ || std::abs(value) >= kVast; };
  for (auto at = values.begin(); (at = std::find_if(at, values.end(), mayFail)) != values.end();
       ++at) {
    check(*at, at - values.begin());
  }
}

template void InputEncoder::checkAll(std::span<const float>) const;
template void InputEncoder::checkAll(std::span<const double>) const;

double InputEncoder::padding(int64_t element) const {
  const std::optional<ValueBounds>& whole = plan_.at(element).whole;
  return whole ? std::clamp(0.0, whole->low, whole->high) : 0;
}

bool InputEncoder::admit(std::span<float> sample) const {
  const bool hasGaps = !allFinite(sample);
  for (int64_t i = 0; hasGaps && i < std::ssize(sample); ++i) {
    if (std::isnan(sample[i])) {
      const std::optional<float> fill = plan_.at(i).fill;
      if (!fill) {
        return false;
      }
      sample[i] = *fill;
    }
  }
  const Binding& input = plan_.binding;
  if (!input.view.order.empty()) {
    std::ranges::copy(toLayerOrder(input.view, sample), sample.begin());
  }
  if (input.length) {
    lengthOf(input, sample, tokens_);
  }
  return true;
}

Tensor InputEncoder::tensorOf(std::span<const long double> values) const {
  const Binding& input = plan_.binding;
  const bool hasGap = std::ranges::any_of(values, [](auto value) { return std::isnan(value); });
  if (hasLongIntegers(input.onnxType) && !hasGap && !input.preprocessing) {
    std::vector<std::byte> bytes(values.size() * sizeof(uint64_t));
    for (size_t i = 0; i < values.size(); ++i) {
      const uint64_t bits = values[i] < 0 ? static_cast<uint64_t>(static_cast<int64_t>(values[i]))
                                          : static_cast<uint64_t>(values[i]);
      std::memcpy(&bytes[i * sizeof bits], &bits, sizeof bits);
    }
    return Tensor::ofBytes(input.onnxType, input.view.shape, std::move(bytes));
  }
  const bool fitsItsType = !input.preprocessing && (isFloating(input.onnxType) || !hasGap);
  return Tensor::ofDoubles(input.view.shape, std::vector<double>(values.begin(), values.end()),
                           fitsItsType ? input.onnxType : DataType::Double);
}

std::string InputEncoder::freeText(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    throw Error("it holds a text with a zero byte");
  }
  return std::string(text);
}

}  // namespace lamina
