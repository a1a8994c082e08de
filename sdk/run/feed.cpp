#include "sdk/run/feed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/file.hpp"
#include "base/file_source.hpp"
#include "base/text.hpp"
#include "lamina/error.hpp"
#include "layers/categories.hpp"
#include "layers/geometry.hpp"
#include "layers/preprocessing.hpp"
#include "sdk/run/bitmap.hpp"
#include "sdk/run/fit.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/run/stack.hpp"
#include "weights/npy.hpp"

namespace lamina {
namespace {

constexpr std::string_view kJpegStart = "\xFF\xD8\xFF";
constexpr std::string_view kNpyStart = "\x93NUMPY";
/// An .npz, about which parseNpy has advice.
constexpr std::string_view kZipStart = "PK";
/// How Python passes an array of objects, which an .npy cannot hold: with each spelt as a text.
constexpr std::string_view kCellsStart = R"({"laminaCells":)";
constexpr int64_t kLargestPictureFile = int64_t{1} << 30;

bool startsWith(const ByteSource& file, std::string_view start) {
  return readPart(file, 0, std::ssize(start)) == start;
}

std::string firstOf(const std::vector<std::string>& names) {
  return names.size() == 1 ? names.front()
                           : fmt::format("{} and {} more", names.front(), names.size() - 1);
}

long double numberSpelt(const std::string& cell) {
  if (const auto exact = parseNumber<long double>(cell); exact && *exact == std::floor(*exact)) {
    return *exact;
  }
  const std::optional<double> number = cell.empty() ? NAN : parseNumber<double>(cell);
  if (!number) {
    throw Error(fmt::format("'{:.60}' is no number", cell));
  }
  return *number;
}

double roundedNumber(long double exact) {
  return exact == std::floor(exact) ? doubleFor(exact) : static_cast<double>(exact);
}

MapShape mapOfInput(const LayerModel& model, const Binding& input) {
  if (input.layer != kNoLayer) {
    return model.layers.at(input.layer).shape;
  }
  return input.preprocessing ? planesOfImage(input.view.shape)
                             : MapShape{elementCount(input.view.shape)};
}

}  // namespace

bool isPictureFile(const ByteSource& file) {
  return isPng(readPart(file, 0, 4)) || startsWith(file, kJpegStart);
}

std::vector<std::filesystem::path> picturesIn(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::vector<fs::path> files;
  std::error_code failure;
  for (fs::recursive_directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const std::string extension = extensionOf(entry->path());
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::error_code unreadable;
               !entry->is_directory(unreadable) &&
               (extension == ".png" || extension == ".jpg" || extension == ".jpeg")) {
      files.push_back(entry->path());
    }
  }
  if (failure) {
    throwFileError("search", folder, failure.value());
  }
  if (files.empty()) {
    throw Error(fmt::format("the folder '{}' holds no .png, .jpg or .jpeg file", folder.string()));
  }
  std::ranges::sort(files);
  return files;
}

std::vector<PictureFile> pictureFilesOf(const std::multimap<std::string, Samples>& inputs,
                                        const Binding& input) {
  namespace fs = std::filesystem;
  std::vector<PictureFile> files;
  UniqueNames stems;
  const auto add = [&](const fs::path& path, fs::path name) {
    const std::string extension = name.extension().string();
    const std::string stem = name.replace_extension().string();
    std::string unique = stem + extension;
    for (int64_t number = 2; stems.isTaken(unique) || stems.isTaken(unique + ".png"); ++number) {
      unique = fmt::format("{}_{}{}", stem, number, extension);
    }
    // Its fitted copy may get that ending.
    stems.reserve(unique + ".png");
    stems.reserve(unique);
    files.push_back({path, std::move(unique)});
  };
  for (auto [given, end] = inputs.equal_range(input.view.tensor); given != end; ++given) {
    const auto* path = std::get_if<fs::path>(&given->second);
    if (std::error_code unreadable; path != nullptr && fs::is_directory(*path, unreadable)) {
      for (const fs::path& file : picturesIn(*path)) {
        add(file, file.lexically_relative(*path));
      }
    } else if (path != nullptr && isPictureFile(*openFile(*path))) {
      add(*path, path->filename());
    } else {
      return {};
    }
  }
  return files;
}

Feed::Feed(const LayerModel& model, const Binding& input)
    : input_(input),
      layer_(mapOfInput(model, input)),
      fit_(input.preprocessing ? input.preprocessing->fit : std::nullopt),
      encoder_(model, input) {}

void Feed::add(Samples samples) {
  const auto* path = std::get_if<std::filesystem::path>(&samples);
  if (std::error_code unreadable;
      path != nullptr && std::filesystem::is_directory(*path, unreadable)) {
    for (std::filesystem::path& file : picturesIn(*path)) {
      add(std::move(file));
    }
    return;
  }
  const std::string name = path != nullptr ? path->string() : input_.view.tensor;
  const Content content = open(samples);
  if (content.picture && isUndeclared(input_)) {
    throw Error(describeUndeclared(input_));
  }
  int64_t count = 0;
  try {
    count = countOf(content);
  } catch (const Error& error) {
    fail(name, error.what());
  }
  for (int64_t row = 0; row < count; ++row) {
    names_.push_back(count == 1 ? name : fmt::format("{}[{}]", name, row));
  }
  sources_.push_back({.samples = std::move(samples), .isPicture = content.picture != nullptr});
  hasArrays_ = hasArrays_ || !content.picture;
}

/// Moves on to the next source once the last is used up, and gives its place if it is a picture.
std::optional<size_t> Feed::advance() {
  if (valuesRead_ < array_.size() + std::ssize(cells_)) {
    return std::nullopt;
  }
  const size_t place = nextSource_++;
  const Source& source = sources_.at(place);
  Content content = source.isPicture ? Content{} : open(source.samples);
  array_ = std::move(content.array);
  cells_ = std::move(content.cells).value_or(TextTensor{}).texts;
  valuesRead_ = 0;
  return source.isPicture ? std::optional(place) : std::nullopt;
}

void Feed::load(size_t count, std::span<float> block) {
  // Converting them takes several copies.
  constexpr int64_t kValuesAtOnce = 1 << 16;
  const int64_t size = layer_.size();
  pending_.clear();
  wide_.clear();
  while (pending_.size() < count) {
    if (const std::optional<size_t> picture = advance()) {
      pending_.push_back({.picture = picture});
      continue;
    }
    const std::span<float> rest = block.subspan(pending_.size() * size);
    try {
      loadRows(rest.first(std::min({std::ssize(rest), array_.size() - valuesRead_,
                                    std::max<int64_t>(kValuesAtOnce / size, 1) * size})));
    } catch (const Error& error) {
      fail(names_.at(nextName_ + pending_.size()), error.what());
    }
  }
  nextName_ += count;
}

void Feed::loadRows(std::span<float> values) {
  if (values.empty()) {
    throw Error("it has changed while it was read");
  }
  const int64_t first = std::exchange(valuesRead_, valuesRead_ + std::ssize(values));
  const auto countUnknown = [&](const auto& read) {
    unknownTexts_ += holdsTexts(input_) ? std::ranges::count(read, kUnknownText) : 0;
  };
  const int bits = bitsOf(array_.type());
  if (bits < 32 || array_.type() == DataType::Float) {
    array_.readFloats(first, values);
    countUnknown(values);
    pending_.resize(pending_.size() + values.size() / layer_.size());
    return;
  }
  const std::vector<double> wide = valuesIn(Tensor(
      array_.type(), {std::ssize(values)}, array_.source(), array_.offset() + first * (bits / 8)));
  countUnknown(wide);
  for (size_t start = 0; start < wide.size(); start += layer_.size()) {
    pending_.push_back({.wide = wide_.size() + start});
  }
  wide_.insert(wide_.end(), wide.begin(), wide.end());
}

bool Feed::admit(size_t row, std::span<float> sample) {
  const std::string& name = names_[nextName_ - pending_.size() + row];
  const auto [picture, wide] = pending_[row];
  try {
    if (picture) {
      std::ranges::copy(pixelsOf(sources_[*picture], name), sample.begin());
      return true;
    }
    if (wide) {
      const auto values = std::span<const double>(wide_).subspan(*wide, sample.size());
      encoder_.checkAll(values);
      std::ranges::copy(values, sample.begin());
    } else {
      encoder_.checkAll<float>(sample);
    }
    const bool isComplete = encoder_.admit(sample);
    if (!isComplete && input_.preprocessing) {
      throw Error("it holds NaN, which is no pixel");
    }
    return isComplete;
  } catch (const Error& error) {
    fail(name, error.what());
  }
}

Datum Feed::nextGiven() {
  const std::string& name = names_.at(nextName_++);
  const std::optional<size_t> picture = advance();
  try {
    return picture
               ? Tensor::ofFloats(input_.view.shape,
                                  toTensorOrder(input_.view, pixelsOf(sources_[*picture], name)))
               : nextDatum();
  } catch (const Error& error) {
    fail(name, error.what());
  }
}

std::vector<std::string> Feed::notes() const {
  const auto those = [&](std::string Source::* remark) {
    std::vector<std::string> names;
    for (const Source& source : sources_) {
      if (!(source.*remark).empty()) {
        names.push_back(source.*remark);
      }
    }
    return names;
  };
  std::vector<std::string> notes;
  if (const auto resized = those(&Source::resized); !resized.empty()) {
    notes.push_back(fmt::format("brought {} to {}x{}, by --fit {}", firstOf(resized), layer_.width,
                                layer_.height, nameOf(fit_.value_or(Fit{}).kind)));
  }
  if (const auto transparent = those(&Source::transparent); !transparent.empty()) {
    notes.push_back(fmt::format("ignored the transparency of {}, and used the colours under it",
                                firstOf(transparent)));
  }
  if (unknownTexts_ > 0) {
    notes.push_back(fmt::format("texts of '{}' that the model takes for none of its categories: {}",
                                input_.view.tensor, unknownTexts_));
  }
  if (hasArrays_ && input_.preprocessing) {
    notes.push_back(fmt::format("'{}' is a picture, so its arrays are taken as {} from 0 to 255",
                                input_.view.tensor, layer_.channels == 1 ? "grey" : "BGR"));
  }
  return notes;
}

Feed::Content Feed::open(const Samples& samples) const {
  if (const auto* array = std::get_if<Tensor>(&samples)) {
    return {.array = *array};
  }
  if (const auto* texts = std::get_if<std::vector<std::string>>(&samples)) {
    try {
      return contentOfTexts(*texts);
    } catch (const Error& error) {
      fail(input_.view.tensor, error.what());
    }
  }
  const auto& path = std::get<std::filesystem::path>(samples);
  auto file = openFile(path);
  if (isPictureFile(*file)) {
    return {.picture = std::move(file)};
  }
  if (startsWith(*file, kCellsStart)) {
    try {
      const auto json = nlohmann::json::parse(readAll(*file));
      return contentOf(json.at("shape"), json.at("laminaCells"));
    } catch (const std::exception& error) {
      fail(path.string(), error.what());
    }
  }
  if (!startsWith(*file, kNpyStart) && !startsWith(*file, kZipStart)) {
    fail(path.string(),
         "it is not a PNG, JPEG or .npy file, nor named as a table (.csv, .parquet)");
  }
  return {.array = readNpy(path)};
}

int64_t Feed::countOf(const Content& content) const {
  const Shape& wanted = input_.view.shape;
  if (content.picture) {
    if (!input_.preprocessing) {
      throw Error(
          fmt::format("it is a picture, but the input is no image; give an .npy of shape {}",
                      toString(wanted)));
    }
    if (content.picture->size() > kLargestPictureFile) {
      throw Error(fmt::format("a picture's file has at most {} MB", kLargestPictureFile >> 20));
    }
    return 1;
  }
  if (isWholeInput(input_) && holdsTexts(input_) && !content.cells) {
    throw Error("it holds numbers, but the input takes texts; give a table");
  }
  return samplesIn(content.cells ? content.cells->shape : content.array.shape(), wanted);
}

LayerData Feed::pixelsOf(Source& source, const std::string& name) const {
  Bitmap picture =
      decodePicture(readAll(*openFile(std::get<std::filesystem::path>(source.samples))));
  if (const Extent size = picture.size(); size != Extent{layer_.height, layer_.width}) {
    source.resized = fmt::format("'{}' ({}x{})", name, size.width, size.height);
  }
  if (picture.hasTransparency()) {
    source.transparent = fmt::format("'{}'", name);
  }
  LayerData pixels = pixelsFor(std::move(picture), layer_, fit_);
  if (!input_.range.empty()) {
    encoder_.checkAll<float>(toTensorOrder(input_.view, pixels));
  }
  return pixels;
}

Datum Feed::nextDatum() {
  const int64_t size = layer_.size();
  const int64_t first = std::exchange(valuesRead_, valuesRead_ + size);
  const auto cells = cells_.empty() ? std::span(cells_) : std::span(cells_).subspan(first, size);
  if (holdsTexts(input_)) {
    TextTensor tensor{input_.view.shape};
    std::ranges::transform(cells, std::back_inserter(tensor.texts), InputEncoder::freeText);
    return tensor;
  }
  std::vector<long double> values(size);
  if (!cells.empty()) {
    std::ranges::transform(cells, values.begin(), numberSpelt);
  } else if (const int bits = bitsOf(array_.type()); bits >= 32) {
    values = exactValuesIn(
        Tensor(array_.type(), {size}, array_.source(), array_.offset() + first * (bits / 8)));
  } else {
    LayerData floats(size);
    array_.readFloats(first, floats);
    values.assign(floats.begin(), floats.end());
  }
  for (int64_t i = 0; i < size; ++i) {
    encoder_.check(roundedNumber(values[i]), i);
    if (input_.preprocessing && std::isnan(values[i])) {
      throw Error("it holds NaN, which is no pixel");
    }
  }
  return encoder_.tensorOf(values);
}

Feed::Content Feed::contentOfTexts(const std::vector<std::string>& texts) const {
  const int64_t size = layer_.size();
  if (!holdsTexts(input_) || texts.empty() || std::ssize(texts) % size != 0) {
    throw Error(holdsTexts(input_) ? fmt::format("each sample needs {}", counted(size, "text"))
                                   : "it holds texts, but the input takes numbers");
  }
  Shape shape = input_.view.shape;
  shape.insert(shape.begin(), std::ssize(texts) / size);
  return contentOf(std::move(shape), texts);
}

Feed::Content Feed::contentOf(Shape shape, std::vector<std::string> cells) const {
  if (elementCount(shape) != std::ssize(cells)) {
    throw Error(fmt::format("it has {} for the shape {}", counted(std::ssize(cells), "value"),
                            toString(shape)));
  }
  if (isWholeInput(input_)) {
    return {.cells = TextTensor{std::move(shape), std::move(cells)}};
  }
  std::vector<double> values(cells.size());
  for (int64_t i = 0; i < std::ssize(cells); ++i) {
    values[i] = holdsTexts(input_) ? encoder_.numberOf(cells[i], i % layer_.size())
                                   : roundedNumber(numberSpelt(cells[i]));
  }
  return {.array = Tensor::ofDoubles(std::move(shape), values)};
}

void Feed::fail(const std::string& name, const char* cause) const {
  throw Error(fmt::format("cannot use '{}' for input '{}': {}", name, input_.view.tensor, cause));
}

}  // namespace lamina
