#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "converters/program/program.hpp"
#include "converters/sequences/data.hpp"
#include "layers/profile.hpp"

namespace lamina::sequence {

/// What a layer is there for, where its type does not say.
enum class Role : uint8_t {
  Other,
  /// An fc or an output layer that chooses, scales and shifts channels.
  Map,
  /// A plain recurrent layer that passes on the last token, or if reversed the first.
  Pick,
  /// Its tokens are one-hot vectors.
  OneHot,
};

/// A layer, and what recipes and fusion know of it.
struct Draft : Layer {
  Role role = Role::Other;
  /// How many of its channels are zeros or copies, which a trainable reader may leave unread.
  int64_t spare = 0;

  /// Of an attention layer, whose kernel is stacked only at the end: query, key, value and output.
  std::vector<layer::Dense> projections;

  bool isSequence() const { return shape.height > 1; }
  int64_t width() const { return isSequence() ? shape.width : shape.channels; }
};

/// A layer's sources, and a kernel over their channels.
struct Reading {
  std::vector<LayerId> sources;
  Matrix kernel;
};

/// Collects the plainest exact layers of a model of type RNN, whose sequences have two tokens or
/// more.
class Builder {
 public:
  Builder(Profile profile, int64_t tokens, bool hasLength)
      : profile_(profile), tokens_(tokens), hasLength_(hasLength) {}

  int64_t tokens() const { return tokens_; }
  bool hasLength() const { return hasLength_; }
  /// Whether a tensor has the layers' tokens, all of them and no others.
  bool spansAllTokens(const Data& x) const {
    return x.tokens && x.tokens->first == 0 && x.tokens->count == tokens_;
  }

  /// The layers that are added from now on stand for it.
  void attributeTo(SourceNodes source) { source_ = std::move(source); }

  LayerId input(std::string name, int64_t width);
  /// A recipe's layer, which is named after its node and its `purpose`.
  LayerId add(std::string_view purpose, Operation operation, std::vector<LayerId> sources,
              Activation activation = Activation::Identity);
  /// A layer that holds the node's weights.
  LayerId addLearned(Operation operation, std::vector<LayerId> sources,
                     Activation activation = Activation::Identity);

  Draft& operator[](LayerId id) { return layers_[id]; }
  const Draft& operator[](LayerId id) const { return layers_[id]; }
  Cells cellsOf(LayerId id) const;
  /// Whether these are all the cells of one layer, in its order.
  bool isLayer(const Cells& cells) const;

  /// Chooses these cells from at most two layers.
  Reading select(Cells cells);
  /// For a kernel with a column for each cell. Training gains no weights by it, but for spare ones.
  Reading read(const Cells& cells, const Matrix& kernel);
  /// A layer that holds just these cells.
  LayerId hold(const Cells& cells);
  /// activation(cells * scale + shift); a list that is empty changes nothing.
  Cells map(const Cells& cells, std::span<const float> scale, std::vector<float> shift = {},
            Activation activation = Activation::Identity);
  /// An fc on each token of its sources, or on their vector.
  layer::Dense denseOn(const Reading& reading, std::vector<float> bias = {}) const;
  /// The node's weights, with a column for each cell.
  Cells weigh(const Cells& cells, const Matrix& kernel);

  std::vector<Draft> takeLayers() && { return std::move(layers_); }

 private:
  Profile profile_;
  int64_t tokens_;
  bool hasLength_;
  SourceNodes source_;
  std::vector<Draft> layers_;
  std::map<Cells, LayerId> held_;
};

using Taps = std::vector<Matrix::Tap>;

}  // namespace lamina::sequence
