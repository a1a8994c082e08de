#include "sdk/run/stack.hpp"

#include <fmt/format.h>

#include "lamina/error.hpp"

namespace lamina {
namespace {

Shape withoutOnes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

int64_t samplesIn(const Shape& array, const Shape& sample) {
  const Shape one = withoutOnes(sample);
  if (withoutOnes(array) == one) {
    return 1;
  }
  if (!array.empty() && array[0] > 0 && withoutOnes({array.begin() + 1, array.end()}) == one) {
    return array[0];
  }
  throw Error(fmt::format(
      "its shape is {}; give one sample of shape {}, or a stack of them along the first axis",
      toString(array), toString(sample)));
}

}  // namespace lamina
