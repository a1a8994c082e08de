#include "lamina/tensor.hpp"

#include <sys/stat.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "base/atomic_file.hpp"
#include "tests/base/scratch_folder.hpp"
#include "weights/npy.hpp"

namespace lamina::tensor_test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Tensor, DecodesAndEncodesEachWidth) {
  const struct {
    DataType type;
    std::string bytes;
    std::vector<double> values;
  } cases[] = {
      {DataType::Float, "\0\0\xc0\xbf"s, {-1.5}},
      {DataType::Double, "\0\0\0\0\0\0\x04\x40"s, {2.5}},
      {DataType::Float16, "\0\xc0\x01\0"s, {-2, 0x1p-24}},
      {DataType::BFloat16, "\xc0\x3f", {1.5}},
      {DataType::Int8, "\xff\x7f", {-1, 127}},
      {DataType::UInt16, "\xff\xff", {65535}},
      {DataType::Int32, "\xfe\xff\xff\xff", {-2}},
      {DataType::Bool, "\x01\0"s, {1, 0}},
      {DataType::Int4, "\x8f\x07", {-1, -8, 7}},
      {DataType::UInt4, "\x8f\x07", {15, 8, 7}},
  };
  for (const auto& [type, bytes, values] : cases) {
    SCOPED_TRACE(nameOf(type));
    const Shape shape{std::ssize(values)};
    const Tensor tensor(type, shape, ownBytes("x" + bytes), 1);
    EXPECT_EQ(tensor.doubles(), values);
    float last = 0;
    tensor.readFloats(tensor.size() - 1, {&last, 1});
    EXPECT_EQ(last, values.back());
    EXPECT_EQ(Tensor::ofDoubles(shape, values, type).bytes(), tensor.bytes());
  }
}

TEST(Tensor, ConvertsLongRunsAndExtremes) {
  std::vector<int64_t> values(70'000);
  std::iota(values.begin(), values.end(), -5);
  EXPECT_EQ(Tensor::ofIntegers({70'000}, values, DataType::Int32).integers(), values);

  constexpr int64_t largest = std::numeric_limits<int64_t>::max();
  EXPECT_THAT(Tensor::ofIntegers({1}, Shape{largest - 1}).integers(), ElementsAre(largest - 1));
  EXPECT_THAT(Tensor::ofFloats({3}, {INFINITY, NAN, -2.9F}).integers(),
              ElementsAre(largest, 0, -2));
}

TEST(Tensor, RejectsShapesThatItsDataCannotFill) {
  const auto make = [](const Shape& shape) {
    return errorOf([&] { return Tensor(DataType::Float, shape, ownBytes("1234")); });
  };
  EXPECT_THAT(make({2}), HasSubstr("needs 8 bytes"));
  EXPECT_THAT(make({-1}), HasSubstr("negative"));
  EXPECT_THAT(make({int64_t{1} << 62}), HasSubstr("overflows"));
  EXPECT_THAT(make({int64_t{1} << 62, 4}), HasSubstr("overflows"));
  EXPECT_THROW(Tensor::ofFloats({2}, {1, 2}).reshaped({3}), Error);
}

TEST(FileSource, ReportsAFileThatShrinks) {
  const ScratchFolder folder;
  writeFileAtomically(folder / "data", "12345678");
  const Tensor tensor(DataType::Float, {2}, openFile(folder / "data"));
  std::filesystem::resize_file(folder / "data", 5);
  EXPECT_THAT(errorOf([&] { tensor.floats(); }), HasSubstr("shrank"));
}

TEST(FileSource, OpensRegularFilesOnly) {
  const ScratchFolder folder;
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(errorOf([&] { openFile(folder / "pipe"); }), HasSubstr("not a regular file"));
  EXPECT_THAT(errorOf([&] { openFile(folder.path()); }), HasSubstr("a folder"));
  EXPECT_THAT(errorOf([&] { openFile(folder / "absent"); }), HasSubstr("No such file"));
}

Tensor npy(const std::string& header, const std::string& data) {
  return parseNpy(
      ownBytes("\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header + data));
}

TEST(Npy, RoundTripsEveryRank) {
  const ScratchFolder folder;
  for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 1, 3}, Shape{0, 2}}) {
    std::vector<float> values(elementCount(shape));
    std::iota(values.begin(), values.end(), 0.5F);
    writeNpy(folder / "x.npy", Tensor::ofFloats(shape, values));
    const Tensor read = readNpy(folder / "x.npy");
    EXPECT_EQ(read.shape(), shape);
    EXPECT_EQ(read.floats(), values);
    EXPECT_EQ(read.offset() % 64, 0);
  }
}

TEST(Npy, ReadsFortranOrderAndBigEndian) {
  EXPECT_THAT(
      npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }", "\0\1\0\4\0\2\0\5\0\3\1\0"s)
          .integers(),
      ElementsAre(1, 2, 3, 4, 5, 256));
}

TEST(Npy, NamesWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", "not real numbers"},
      {"{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}", "records"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (9,)}", "needs 36 bytes"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (1,", "malformed"},
      {"{'descr': '<f4'}", "lacks"},
  };
  for (const auto& test : cases) {
    EXPECT_THAT(errorOf([&] { npy(test.first, "12345678"); }), HasSubstr(test.second));
  }
  EXPECT_THAT(errorOf([] { parseNpy(ownBytes("PK\3\4")); }), HasSubstr(".npz"));
  EXPECT_THAT(errorOf([] { parseNpy(ownBytes("")); }), HasSubstr("not a NumPy"));
}

}  // namespace
}  // namespace lamina::tensor_test
