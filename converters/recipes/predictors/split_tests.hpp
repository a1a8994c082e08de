#pragma once

#include <vector>

#include "converters/program/axis_matrix.hpp"
#include "converters/program/forest.hpp"
#include "converters/recipes/builder.hpp"

namespace lamina {

/// The splits that a forest's roots lead to, each as one comparison: a row passes if its value in
/// a column is at most a threshold. Equal splits are one test.
///
/// A column is a feature; or for a set, -1 where the feature is a member and 0 elsewhere. Where the
/// feature is missing, the column lies beyond all its thresholds, on the side that the split asks.
class SplitTests {
 public:
  struct Test {
    int64_t column;
    float threshold;
  };

  /// `x` is [rows, features], and `missing` is 1 where a value of it is.
  SplitTests(const Forest& forest, const Value& x, const Value& missing);

  /// There is at least one.
  const std::vector<Test>& all() const { return tests_; }
  int32_t positionOf(Forest::Branch split) const { return positions_[split]; }

  int64_t splitCount() const { return splitCount_; }
  /// Of all the splits' sets together.
  int64_t memberCount() const { return memberCount_; }
  int64_t columnCount() const { return numbers_.shape[0] + std::ssize(sets_); }
  /// The features and matches that columns are made of.
  int64_t termCount() const { return numbers_.shape[0] + matches_.shape[0]; }

  /// [columns, rows], all finite.
  Value columns() const;
  /// Some of them, or zeros for -1, as one layer with a weight for each term.
  Value columnsAtOnce(const std::vector<int64_t>& picked) const;

 private:
  std::vector<Test> tests_;
  std::vector<int32_t> positions_;
  int64_t splitCount_ = 0;
  int64_t memberCount_ = 0;
  /// The columns that are features, which come first.
  Value numbers_;
  /// Whether a feature equals a member, or is missing. The other columns are sums of these.
  Value matches_;
  std::vector<AxisMatrix::Row> sets_;
};

}  // namespace lamina
