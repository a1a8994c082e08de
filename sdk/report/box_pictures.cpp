#include "sdk/report/box_pictures.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/file_source.hpp"
#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "layers/geometry.hpp"
#include "sdk/report/text.hpp"
#include "sdk/run/fit.hpp"
#include "sdk/table/reader.hpp"

namespace lamina::report {
namespace {

const Binding& pictureInputOf(const LayerModel& outline) {
  const auto isPicture = [](const Binding& input) { return input.preprocessing.has_value(); };
  if (std::ranges::count_if(outline.inputs, isPicture) != 1) {
    throw Error("--draw needs a model that takes one picture");
  }
  return *std::ranges::find_if(outline.inputs, isPicture);
}

std::vector<size_t> columnsOfCorners(const ResultRows& rows, const Corners& corners) {
  std::vector<std::string> names;
  names.reserve(rows.columns().size());
  for (size_t i = 0; i < rows.columns().size(); ++i) {
    names.push_back(rows.kindOf(i) == TableColumn::Kind::Text ? "" : rows.columns()[i].name);
  }
  std::vector<size_t> places;
  for (const std::string& corner : corners.columns) {
    if (const auto found = std::ranges::find(names, lowered(corner), lowered);
        found != names.end()) {
      places.push_back(found - names.begin());
    }
  }
  if (places.size() != 4 || corners.columns.size() != 4) {
    std::erase(names, "");
    throw Error(fmt::format(
        "--draw needs --corners LEFT,TOP,RIGHT,BOTTOM, which are four of the columns {}",
        listedNames(names)));
  }
  return places;
}

std::string inBase64(std::string_view bytes) {
  constexpr std::string_view kLetters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const std::string_view group = bytes.substr(first, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < 3; ++i) {
      bits = bits << 8 | (i < group.size() ? static_cast<uint8_t>(group[i]) : 0);
    }
    for (size_t i = 0; i < 4; ++i) {
      text += i <= group.size() ? kLetters[bits >> (18 - 6 * i) & 63] : '=';
    }
  }
  return text;
}

/// Viewers differ on the orientation of a picture within an SVG, so one that may have any is
/// stored upright.
std::string addressOfPicture(const std::string& file, const Bitmap& picture) {
  const bool png = isPng(file);
  if (file.find(png ? std::string_view("eXIf") : kExifHeader) == std::string::npos) {
    return fmt::format("data:image/{};base64,{}", png ? "png" : "jpeg", inBase64(file));
  }
  const std::span all(picture.row(0).data(), picture.size().area() * Bitmap::kDepth);
  return "data:image/png;base64," + inBase64(encodePng(all, picture.size()));
}

double numberInCell(const Cell& cell) {
  return std::visit(Overloaded{[](std::monostate) -> double { return NAN; },
                               [](std::string_view) -> double { return NAN; },
                               [](auto number) { return static_cast<double>(number); }},
                    cell);
}

}  // namespace

BoxPictures::BoxPictures(const LayerModel& outline,
                         const std::multimap<std::string, Samples>& inputs, const Corners& corners,
                         const std::filesystem::path& folder)
    : input_(pictureInputOf(outline)),
      files_(pictureFilesOf(inputs, input_)),
      rows_(outline),
      corners_(columnsOfCorners(rows_, corners)),
      areFractions_(corners.areFractions),
      folder_(folder) {
  if (files_.empty()) {
    throw Error("--draw needs the pictures as PNG or JPEG files");
  }
}

/// The texts, and then the first few of the other numbers.
std::string BoxPictures::captionOf(int64_t row) const {
  constexpr size_t kMostNumbers = 2;
  std::vector<std::string> texts;
  std::vector<std::string> numbers;
  const std::vector<ResultColumn>& columns = rows_.columns();
  for (size_t i = 0; i < columns.size(); ++i) {
    const Cell cell = rows_.cell(i, row);
    const auto spellsIt = [&](const ResultColumn& other) {
      return !other.texts.empty() && other.output == columns[i].output &&
             other.element == columns[i].element;
    };
    if (const auto* text = std::get_if<std::string_view>(&cell)) {
      texts.emplace_back(*text);
    } else if (const double number = numberInCell(cell);
               numbers.size() < kMostNumbers && !std::isnan(number) &&
               std::ranges::count(corners_, i) == 0 && (std::ranges::none_of(columns, spellsIt))) {
      numbers.push_back(
          fmt::format("{} {:.{}f}", columns[i].name, number, number == std::floor(number) ? 0 : 2));
    }
  }
  std::ranges::move(numbers, std::back_inserter(texts));
  return fmt::to_string(fmt::join(texts, ", "));
}

void BoxPictures::draw(const ScoredBlock& block, size_t sample) {
  const PictureFile& file = files_.at(block.indexOf(sample));
  const std::string bytes = readAll(*openFile(file.path));
  const Bitmap picture = decodePicture(bytes);
  const auto [height, width] = picture.size();
  const MapShape planes = planesOfImage(input_.view.shape);
  const FittedPlace place =
      fittedPlaceOf(picture.size(), {planes.height, planes.width},
                    input_.preprocessing.value_or(Preprocessing{}).fit.value_or(Fit{}));
  const auto back = [&](double at, int64_t frame, int64_t margin, int64_t scaled, int64_t side) {
    const double pixel = areFractions_ ? at * static_cast<double>(frame) : at;
    return std::clamp((pixel - static_cast<double>(margin)) / static_cast<double>(scaled), 0., 1.) *
           static_cast<double>(side);
  };

  const double unit = static_cast<double>(std::max(width, height)) / 400;
  std::string boxes;
  std::string captions;
  rows_.start(block, sample);
  for (int64_t row = 0; row < rows_.boxes(); ++row) {
    std::array<double, 4> at{};
    for (size_t i = 0; i < at.size(); ++i) {
      const double given = numberInCell(rows_.cell(corners_[i], row));
      at[i] = i % 2 == 0 ? back(given, planes.width, place.left, place.scaled.width, width)
                         : back(given, planes.height, place.top, place.scaled.height, height);
    }
    if (std::ranges::any_of(at, [](double value) { return std::isnan(value); })) {
      continue;
    }
    const auto [left, right] = std::minmax(at[0], at[2]);
    const auto [top, bottom] = std::minmax(at[1], at[3]);
    boxes += fmt::format("<rect x=\"{:.2f}\" y=\"{:.2f}\" width=\"{:.2f}\" height=\"{:.2f}\"/>\n",
                         left, top, right - left, bottom - top);
    captions += fmt::format("<text x=\"{:.2f}\" y=\"{:.2f}\">{}</text>\n", left + 3 * unit,
                            top + 12 * unit, escaped(captionOf(row)));
  }
  folder_.add(
      file.name + ".svg",
      fmt::format(
          R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" viewBox="0 0 {0} {1}">
<image width="{0}" height="{1}" xlink:href="{2}"/>
<g fill="none" stroke="#ffd400" stroke-width="{3:.2f}">
{4}</g>
<g font-family="sans-serif" font-size="{5:.2f}" fill="#ffd400" stroke="black" stroke-width="{3:.2f}" paint-order="stroke">
{6}</g>
</svg>
)",
          width, height, addressOfPicture(bytes, picture), 2 * unit, boxes, 11 * unit, captions));
}

}  // namespace lamina::report
