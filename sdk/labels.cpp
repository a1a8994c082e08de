#include <fmt/format.h>

#include <algorithm>

#include "base/file_source.hpp"
#include "lamina/conversion.hpp"
#include "lamina/error.hpp"
#include "sdk/table/cells.hpp"

namespace lamina {
namespace {

constexpr int64_t kLargestFile = 64 << 20;

}  // namespace

std::vector<std::string> readLabels(const std::filesystem::path& file) {
  const auto source = openFile(file);
  if (source->size() > kLargestFile) {
    throw Error(fmt::format("'{}' is larger than the {} MB that a list of labels may be",
                            file.string(), kLargestFile >> 20));
  }
  const std::string text = readAll(*source);
  std::vector<std::string> labels;
  for (size_t first = 0; first < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", first), text.size());
    const std::string_view label = unpadded(std::string_view(text).substr(first, end - first));
    if (!isUtf8(label) || label.find('\0') != std::string::npos) {
      throw Error(fmt::format("label {} of '{}' is not UTF-8 text; save the file as UTF-8",
                              labels.size() + 1, file.string()));
    }
    if (!label.empty()) {
      labels.emplace_back(label);
    }
    first = end + 1;
  }
  if (labels.empty()) {
    throw Error(fmt::format("'{}' holds no labels; it needs one on each line", file.string()));
  }
  return labels;
}

}  // namespace lamina
