#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lamina/graph.hpp"
#include "sdk/verify/sample_set.hpp"

namespace lamina {

/// The shape of all the trees of a graph, read apart from the converter.
struct Trees {
  /// As TreeEnsemble numbers them.
  enum class Mode { AtMost, Below, AtLeast, Above, Equal, Unequal, Member, Leaf };

  /// A split or a leaf.
  struct Branch {
    Mode mode = Mode::Leaf;
    size_t feature = 0;
    /// The threshold, or the members.
    std::vector<double> values;
    bool missingIsTrue = false;
    size_t ifTrue = 0;
    size_t ifFalse = 0;

    bool holdsFor(double value) const;
    size_t next(bool outcome) const { return outcome ? ifTrue : ifFalse; }
  };

  /// A tensor that trees read. Its first row has the features from `first` on.
  struct Operand {
    std::string tensor;
    size_t first;
    size_t width;
  };

  /// `graph` has its types inferred. An ensemble whose lists do not fit each other is passed over.
  explicit Trees(const Graph& graph);

  size_t featureCount() const;
  int64_t leafCount() const;
  std::vector<std::string> tensors() const;
  /// From the values of `tensors()`; empty without any.
  Row featuresIn(const Rows& values) const;
  /// One for each tree.
  std::vector<size_t> leavesFor(const Row& features) const;

  std::vector<Operand> operands;
  std::vector<Branch> branches;
  std::vector<size_t> roots;
};

/// The values of one feature that go a given way at some splits.
class Passage {
 public:
  void narrow(const Trees::Branch& split, bool outcome);

  bool admits(double value) const;
  /// It may be false though no value is admitted.
  bool isShut() const;
  /// A number that is admitted, if any is known: the one nearest to `value`, or a member.
  std::optional<double> entryFrom(double value) const;

  double low() const { return low_; }
  double high() const { return high_; }

 private:
  void narrowTo(Row values, bool among);

  double low_ = -std::numeric_limits<double>::infinity();
  double high_ = std::numeric_limits<double>::infinity();
  bool missing_ = true;
  /// The values that are barred, or else the only ones that are not; in rising order. Copies of a
  /// passage share them, as a search takes one at each split.
  std::shared_ptr<const Row> listed_ = std::make_shared<const Row>();
  bool onlyListed_ = false;
};

}  // namespace lamina
