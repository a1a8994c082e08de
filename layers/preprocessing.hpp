#pragma once

#include <string>

#include "lamina/layers.hpp"

namespace lamina {

/// With one mean and one deviation for each channel, and a crop's `resize`. Throws Error if the
/// values are not finite, a scale or deviation is 0, or they do not suit the picture.
Preprocessing resolved(Preprocessing preprocessing, const MapShape& picture);

/// As `--fit` and the layers file spell it.
std::string_view nameOf(Fit::Kind kind);

/// The input layer that applies `preprocessing`, which is resolved, to the server's BGR planes.
layer::Input inputLayerFor(const Preprocessing& preprocessing);

/// Replaces the planes that the ONNX model should see by the pixels that the server must deliver.
void toDeliveredPixels(const Preprocessing& preprocessing, std::span<float> planes);

/// Whether the input layer would pass its data on unchanged.
bool isNeutral(const layer::Input& input);

/// Whether the input has a picture's shape, and the conversion has not said what it is.
bool isUndeclared(const Binding& input);
/// Says so, and names the choices.
std::string describeUndeclared(const Binding& input);

/// As in "RGB pixels of 0 to 255, times 0.5".
std::string describePixels(const Preprocessing& preprocessing, int64_t channels);
/// As in "a picture of another size is stretched".
std::string describeOtherSizes(const Preprocessing& preprocessing);

}  // namespace lamina
