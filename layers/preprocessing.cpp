#include "layers/preprocessing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/scan.hpp"
#include "lamina/error.hpp"
#include "layers/geometry.hpp"

namespace lamina {
namespace {

void fitList(std::vector<float>& values, std::string_view name, float neutral, int64_t channels) {
  if (values.size() <= 1) {
    values.assign(channels, values.empty() ? neutral : float{values.front()});
  }
  if (std::ssize(values) != channels) {
    throw Error(fmt::format("{} has {} values, but the picture has {} channel(s)", name,
                            values.size(), channels));
  }
  if (!allFinite(values)) {
    throw Error(fmt::format("{} must be finite", name));
  }
}

bool differs(const std::vector<float>& values, float neutral) {
  return std::ranges::count(values, neutral) != std::ssize(values);
}

Fit resolved(const Fit& fit, const MapShape& picture) {
  constexpr double kLongestSide = 1e6;
  const auto shorter = static_cast<double>(std::min(picture.height, picture.width));
  const double side =
      fit.resize != 0 ? static_cast<double>(fit.resize) : std::round(shorter * fit.zoom);
  const bool isSide = side >= 1 && side <= kLongestSide;
  if (fit.kind == Fit::Kind::Crop && !isSide) {
    throw Error(
        fmt::format("a crop must resize to from 1 to {:.0f} pixels, not {}", kLongestSide, side));
  }
  const bool isPixel = fit.fill >= 0 && fit.fill <= 255 && fit.fill == std::round(fit.fill);
  if (fit.kind == Fit::Kind::Pad && !isPixel) {
    throw Error(
        fmt::format("the fill is a pixel value, whole and from 0 to 255, not {}", fit.fill));
  }
  return {.kind = fit.kind,
          .resize = fit.kind == Fit::Kind::Crop ? static_cast<int64_t>(side) : 0,
          .fill = fit.kind == Fit::Kind::Pad ? fit.fill : 0};
}

std::string describe(const std::optional<Fit>& fit) {
  if (!fit) {
    return "is an error, as no --fit is given";
  }
  switch (fit->kind) {
    case Fit::Kind::Crop:
      return fmt::format("has its shorter side resized to {}, and its centre cut out", fit->resize);
    case Fit::Kind::Pad:
      return fmt::format("is scaled to fit, and centred on pixels of {:g}", fit->fill);
    case Fit::Kind::Stretch:
      break;
  }
  return "is stretched";
}

}  // namespace

Preprocessing Preprocessing::imagenet() {
  return {.channels = Channels::Rgb,
          .scale = 1.0F / 255,
          .mean = {0.485F, 0.456F, 0.406F},
          .deviation = {0.229F, 0.224F, 0.225F},
          .fit = Fit{.kind = Fit::Kind::Crop, .zoom = 256.0 / 224}};
}

Preprocessing Preprocessing::zeroToOne() {
  return {.channels = Channels::Rgb, .scale = 1.0F / 255};
}

Preprocessing Preprocessing::minusOneToOne() {
  return {.channels = Channels::Rgb, .scale = 2.0F / 255, .mean = {1}};
}

Preprocessing Preprocessing::caffe() { return {.mean = {103.939F, 116.779F, 123.68F}}; }

Preprocessing resolved(Preprocessing preprocessing, const MapShape& picture) {
  const int64_t channels = picture.channels;
  fitList(preprocessing.mean, "the mean", 0, channels);
  fitList(preprocessing.deviation, "the standard deviation", 1, channels);
  if (!std::isfinite(preprocessing.scale) || preprocessing.scale <= 0 ||
      std::ranges::min(preprocessing.deviation) <= 0) {
    throw Error("the scale and the standard deviation must be finite and above 0");
  }
  if (preprocessing.fit) {
    preprocessing.fit = resolved(*preprocessing.fit, picture);
  }
  return preprocessing;
}

std::string_view nameOf(Fit::Kind kind) {
  constexpr std::string_view kNames[] = {"stretch", "crop", "pad"};
  return kNames[static_cast<size_t>(kind)];
}

layer::Input inputLayerFor(const Preprocessing& preprocessing) {
  layer::Input input{preprocessing.scale, preprocessing.mean, preprocessing.deviation};
  if (preprocessing.channels == Preprocessing::Channels::Rgb) {
    std::ranges::reverse(input.offsets);
    std::ranges::reverse(input.normStds);
  }
  return input;
}

void toDeliveredPixels(const Preprocessing& preprocessing, std::span<float> planes) {
  const size_t area = planes.size() / preprocessing.mean.size();
  for (size_t i = 0; i < planes.size(); ++i) {
    const double deviation = preprocessing.deviation[i / area];
    planes[i] = static_cast<float>((planes[i] * deviation + preprocessing.mean[i / area]) /
                                   preprocessing.scale);
  }
  if (preprocessing.channels == Preprocessing::Channels::Rgb && planes.size() == 3 * area) {
    std::ranges::swap_ranges(planes.first(area), planes.last(area));
  }
}

bool isNeutral(const layer::Input& input) {
  return input.scale == 1 && !differs(input.offsets, 0) && !differs(input.normStds, 1);
}

bool isUndeclared(const Binding& input) {
  return isImage(input.view.shape) && !input.preprocessing && !input.columns;
}

std::string describeUndeclared(const Binding& input) {
  return fmt::format(
      "input '{0}' has a picture's shape, but the conversion has not said what it is. For a "
      "picture, convert with --preset (imagenet, zero-to-one, minus-one-to-one, caffe, or raw for "
      "BGR from 0 to 255), or with --channels, --scale, --mean and --std; for other numbers, with "
      "--columns {0}",
      input.view.tensor);
}

std::string describePixels(const Preprocessing& preprocessing, int64_t channels) {
  const char* colour = preprocessing.channels == Preprocessing::Channels::Rgb ? "RGB" : "BGR";
  std::string text = fmt::format("{} pixels of 0 to 255", channels == 1 ? "grey" : colour);
  if (preprocessing.scale != 1) {
    text += fmt::format(", times {:g}", preprocessing.scale);
  }
  if (differs(preprocessing.mean, 0)) {
    text += fmt::format(", minus {:g}", fmt::join(preprocessing.mean, "/"));
  }
  if (differs(preprocessing.deviation, 1)) {
    text += fmt::format(", divided by {:g}", fmt::join(preprocessing.deviation, "/"));
  }
  return text;
}

std::string describeOtherSizes(const Preprocessing& preprocessing) {
  return "a picture of another size " + describe(preprocessing.fit);
}

}  // namespace lamina
