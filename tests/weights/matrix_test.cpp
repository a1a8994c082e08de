#include "lamina/matrix.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "lamina/error.hpp"

namespace lamina::matrix_test {
namespace {

using Rows = std::vector<std::vector<float>>;

Rows transposed(const Rows& rows) {
  Rows result(rows[0].size(), std::vector<float>(rows.size()));
  for (size_t i = 0; i < rows.size(); ++i) {
    for (size_t j = 0; j < rows[0].size(); ++j) {
      result[j][i] = rows[i][j];
    }
  }
  return result;
}

std::vector<float> flattened(const Rows& rows) {
  std::vector<float> result;
  for (const auto& row : rows) {
    result.insert(result.end(), row.begin(), row.end());
  }
  return result;
}

TEST(Matrix, AnyChainOfOperationsReadsAsIfEachWereApplied) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run is the same
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  // Short and long lines, and more of them than one cache or tile holds.
  const std::pair<int64_t, int64_t> sizes[] = {{1, 1}, {3, 5}, {70, 300}, {5, 600}, {600, 2}};
  for (int trial = 0; trial < 300; ++trial) {
    SCOPED_TRACE(trial);
    const auto [rows, columns] = sizes[trial % std::size(sizes)];
    Rows expected(rows, std::vector<float>(columns));
    for (int64_t i = 0; i < rows; ++i) {
      std::iota(expected[i].begin(), expected[i].end(), i * columns);
    }
    Matrix matrix =
        trial % 3 == 0
            ? Matrix(rows, columns,
                     [copy = expected](int64_t row, std::span<float> out) {
                       std::ranges::transform(copy[row], out, out.begin(), std::plus());
                     })
            : Matrix(Tensor::ofFloats({rows * columns}, flattened(expected)), rows, columns);

    for (int64_t steps = below(6); steps > 0; --steps) {
      const int64_t operation = below(6);
      if (operation == 5) {
        const std::vector<float> factors(expected.size(), 2);
        matrix = Matrix::stacked({matrix, matrix.scaledRows(factors)});
        for (std::vector<float> row : Rows(expected)) {
          std::ranges::for_each(row, [](float& value) { value *= 2; });
          expected.push_back(std::move(row));
        }
        continue;
      }
      const bool onColumns = operation % 2 == 0;
      expected = onColumns ? transposed(expected) : expected;
      const int64_t size = std::ssize(expected);
      if (operation == 0) {
        matrix = matrix.transposed();
        continue;
      }
      if (operation <= 2) {
        std::vector<int64_t> indices(1 + below(size + 2));
        Rows picked;
        for (int64_t& index : indices) {
          index = below(size + 1) - 1;
          picked.push_back(index < 0 ? std::vector<float>(expected[0].size()) : expected[index]);
        }
        expected = picked;
        matrix = onColumns ? matrix.withColumns(indices) : matrix.withRows(indices);
      } else {
        std::vector<float> factors;
        for (auto& row : expected) {
          factors.push_back(static_cast<float>(below(5) - 2));
          std::ranges::for_each(row, [&](float& value) { value *= factors.back(); });
        }
        matrix = onColumns ? matrix.scaledColumns(factors) : matrix.scaledRows(factors);
      }
      expected = onColumns ? transposed(expected) : expected;
    }

    const std::vector<float> all = flattened(expected);
    ASSERT_EQ(matrix.rows(), std::ssize(expected));
    ASSERT_EQ(matrix.values(), all);
    const int64_t first = below(matrix.size());
    std::vector<float> part(1 + below(matrix.size() - first), -1);
    matrix.readElements(first, part);
    ASSERT_TRUE(std::equal(part.begin(), part.end(), all.begin() + first));
  }
}

/// Zeros that count how they are read.
struct CountingSource : ByteSource {
  int64_t size() const override { return int64_t{1} << 40; }
  void read(int64_t /*offset*/, std::span<std::byte> out) const override {
    std::ranges::fill(out, std::byte{});
    ++reads;
    bytes += std::ssize(out);
  }

  mutable int64_t reads = 0;
  mutable int64_t bytes = 0;
};

TEST(Matrix, StaysOneReadWhenIndicesAddUpToNoChange) {
  const auto source = std::make_shared<CountingSource>();
  std::vector<int64_t> backwards(600);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  const Matrix matrix(Tensor(DataType::Float, {600, 600}, source), 600, 600);
  const Matrix same = matrix.withRows(backwards).transposed().withColumns(backwards).transposed();
  EXPECT_EQ(source->reads, 0);
  same.values();
  EXPECT_EQ(source->reads, 1);
}

TEST(Matrix, GivesTheTapsOfASelectionWithoutReadingIt) {
  const int64_t huge = int64_t{1} << 30;
  const Matrix chosen = Matrix::identity(huge).withRows(Shape{huge - 1, -1, 7});
  EXPECT_THAT(
      chosen.scaledRows(std::vector<float>{2, 3, 4}).taps(),
      testing::Optional(testing::ElementsAre(testing::FieldsAre(huge - 1, 2),
                                             testing::FieldsAre(0, 0), testing::FieldsAre(7, 4))));
  EXPECT_FALSE(chosen.withColumns(Shape{7, 7}).taps());
}

TEST(Matrix, ReadsOnlyWhatABlockOfAHugeTransposeNeeds) {
  constexpr int64_t side = 16384;
  const auto source = std::make_shared<CountingSource>();
  const Matrix matrix =
      Matrix(Tensor(DataType::Float, {side, side}, source), side, side).transposed();
  EXPECT_LE(matrix.rowsPerBlock() * side * 4, 32 << 20);
  std::vector<float> block(8 * side);
  matrix.readRows(1000, block);
  EXPECT_EQ(source->bytes, 8 * side * 4);
  EXPECT_EQ(source->reads, side);
}

TEST(Matrix, ReadsEachPartOfAStackOnceInEitherOrientation) {
  constexpr int64_t side = 768;
  const auto source = std::make_shared<CountingSource>();
  const Matrix part(Tensor(DataType::Float, {side, side}, source), side, side);
  const Matrix stack = Matrix::stacked({part, part.transposed(), part.transposed(), part});
  EXPECT_EQ(source->reads, 0);
  for (const Matrix& matrix : {stack, stack.transposed()}) {
    source->reads = source->bytes = 0;
    matrix.forEachBlock([](int64_t /*first*/, std::span<const float> /*values*/) {});
    EXPECT_EQ(source->bytes, 4 * stack.size());
    EXPECT_LE(source->reads, 2 + 2 * side);
  }
}

TEST(Matrix, VisitsEveryRowOnceInBlocks) {
  const Matrix matrix(700, 1000,
                      [](int64_t row, std::span<float> out) { out[0] = static_cast<float>(row); });
  int64_t next = 0;
  matrix.forEachBlock([&](int64_t first, std::span<const float> values) {
    EXPECT_EQ(first, next);
    EXPECT_EQ(values[0], first);
    EXPECT_LT(std::ssize(values), matrix.size());
    next += std::ssize(values) / 1000;
  });
  EXPECT_EQ(next, 700);
}

TEST(Matrix, RejectsArgumentsOfTheWrongSize) {
  const Tensor tensor = Tensor::ofFloats({2}, {1, 2});
  EXPECT_THROW(Matrix(tensor, 3, 1), Error);
  EXPECT_THROW(Matrix(tensor, 2, 1).withRows(Shape{2}), Error);
  EXPECT_THROW(Matrix(tensor, 2, 1).scaledColumns(tensor.floats()), Error);
  EXPECT_THROW(Matrix::stacked({}), Error);
  EXPECT_THROW(Matrix::stacked({Matrix(tensor, 2, 1), Matrix(tensor, 1, 2)}), Error);
  const Matrix stack = Matrix::stacked({Matrix(tensor, 2, 1), Matrix(tensor, 2, 1)});
  EXPECT_THROW(stack.withRows(Shape{4}), Error);
  EXPECT_THROW(stack.scaledRows(tensor.floats()), Error);
  EXPECT_TRUE(Matrix().transposed().values().empty());
}

}  // namespace
}  // namespace lamina::matrix_test
