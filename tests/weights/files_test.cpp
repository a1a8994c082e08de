#include <H5Cpp.h>
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "base/atomic_file.hpp"
#include "tests/base/scratch_folder.hpp"
#include "weights/weights_file.hpp"

namespace lamina::files_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Matrix counting(int64_t rows, int64_t columns) {
  std::vector<float> values(rows * columns);
  std::iota(values.begin(), values.end(), 1);
  return {Tensor::ofFloats({rows, columns}, std::move(values)), rows, columns};
}

WeightArray kernelOf(const Matrix& values) {
  return {"kernel", {values.rows(), values.columns()}, values};
}

void save(const WeightSet& weights, const ScratchFolder& folder) {
  FileTransaction transaction(folder.path(), {"w.h5"});
  writeWeights(weights, transaction.file(0));
  transaction.commit();
}

/// Both through lamina's reader and through HDF5's own driver.
void expectSaved(const WeightSet& weights, const ScratchFolder& folder) {
  const WeightSet read = readWeights(openFile(folder / "w.h5"));
  const H5::H5File file((folder / "w.h5").string(), H5F_ACC_RDONLY);
  EXPECT_EQ(read.id, weights.id);
  ASSERT_EQ(read.layers.size(), weights.layers.size());
  for (size_t i = 0; i < read.layers.size(); ++i) {
    const auto& [layer, arrays] = weights.layers[i];
    ASSERT_EQ(read.layers[i].layer, layer);
    ASSERT_EQ(read.layers[i].arrays.size(), arrays.size());
    for (size_t j = 0; j < arrays.size(); ++j) {
      const WeightArray& array = read.layers[i].arrays[j];
      EXPECT_EQ(array.shape, arrays[j].shape);
      std::vector<float> values(array.values.size());
      file.openDataSet(fmt::format("/{0}/{0}/{1}:0", layer, arrays[j].name))
          .read(values.data(), H5::PredType::NATIVE_FLOAT);
      EXPECT_EQ(values, arrays[j].values.values());
      EXPECT_EQ(values, array.values.values());
    }
  }
}

int superblockVersion(const ScratchFolder& folder) { return folder.read("w.h5")[8]; }

TEST(WeightsFile, HoldsArraysThatSpanBlocksAndThreads) {
  const WeightSet weights{"0123",
                          {{"small", {kernelOf(counting(2, 3)), {"bias", {2}, counting(2, 1)}}},
                           {"plain", {kernelOf(counting(701, 1003))}},
                           {"turned", {kernelOf(counting(997, 601).transposed())}},
                           {"last", {kernelOf(counting(1, 1))}}}};
  const ScratchFolder folder;
  save(weights, folder);
  expectSaved(weights, folder);
  EXPECT_EQ(superblockVersion(folder), 0);
}

TEST(WeightsFile, HasOneDigestHoweverItsMatricesAreStored) {
  const ScratchFolder folder;
  const auto digestOf = [&](const Matrix& values) {
    FileTransaction transaction(folder.path(), {"w.h5"});
    writeWeights({"", {{"fc", {kernelOf(values)}}}}, transaction.file(0));
    return transaction.file(0).digest();
  };
  const Matrix turned = counting(997, 601).transposed();
  EXPECT_EQ(digestOf(turned), digestOf({Tensor::ofFloats({601, 997}, turned.values()), 601, 997}));
  EXPECT_NE(digestOf(turned), digestOf(counting(601, 997)));
}

TEST(WeightsFile, LeavesTheEarliestFormatOnlyWhenTheNamesPass64Kilobytes) {
  for (const auto& [count, version] : {std::pair{0, 0}, {1984, 0}, {1985, 2}}) {
    WeightSet weights;
    for (int i = 0; i < count; ++i) {
      weights.layers.push_back({fmt::format("l{:031}", i), {kernelOf(counting(1, 1 + i % 3))}});
    }
    const ScratchFolder folder;
    save(weights, folder);
    expectSaved(weights, folder);
    EXPECT_EQ(superblockVersion(folder), version);
  }
}

TEST(WeightsFile, NamesTheFirstValueThatIsNotFinite) {
  for (const float bad : {NAN, -INFINITY}) {
    const Matrix spoilt(1500, 1000, [bad](int64_t row, std::span<float> out) {
      out[7] = row < 900 ? std::numeric_limits<float>::max() : bad;
    });
    const ScratchFolder folder;
    const auto errorFor = [&](const Matrix& values) {
      return errorOf([&] { save({"", {{"fc6", {kernelOf(values)}}}}, folder); });
    };
    EXPECT_THAT(errorFor(spoilt),
                HasSubstr("layer 'fc6': its kernel is not finite: element 900007"));
    EXPECT_THAT(errorFor(spoilt.transposed()), HasSubstr("element 11400"));
    EXPECT_THAT(folder.names(), ElementsAre());
  }
}

TEST(WeightsFile, RejectsOtherFiles) {
  const ScratchFolder folder;
  save({"", {{"fc", {kernelOf(counting(50, 50))}}}}, folder);
  const std::string good = folder.read("w.h5");
  for (const std::string& bytes :
       {std::string(), std::string("text"), good.substr(0, good.size() - 4)}) {
    EXPECT_THAT(errorOf([&] { readWeights(ownBytes(bytes)); }), HasSubstr("not an HDF5 file"));
  }
  {
    const H5::H5File file((folder / "w.h5").string(), H5F_ACC_RDWR);
    file.unlink("/fc/fc/kernel:0");
    const double value = 1;
    file.createDataSet("/fc/fc/kernel:0", H5::PredType::IEEE_F64LE, H5::DataSpace())
        .write(&value, H5::PredType::NATIVE_DOUBLE);
  }
  EXPECT_THAT(errorOf([&] { readWeights(openFile(folder / "w.h5")); }), HasSubstr("float32"));
}

}  // namespace
}  // namespace lamina::files_test
