#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lamina/scoring.hpp"
#include "sdk/run/input_encoder.hpp"

namespace lamina {

/// Whether the file starts as a PNG or a JPEG does.
bool isPictureFile(const ByteSource& file);
/// The PNG and JPEG files in a folder and below it, sorted. Throws Error if there is none.
std::vector<std::filesystem::path> picturesIn(const std::filesystem::path& folder);

struct PictureFile {
  std::filesystem::path path;
  /// Within the folder that was given, or else the file's name. No two are alike.
  std::string name;
};

/// One for each sample of the input; empty unless they all are files of pictures.
std::vector<PictureFile> pictureFilesOf(const std::multimap<std::string, Samples>& inputs,
                                        const Binding& input);

/// The samples of one input, in turn. A thread has one file open at a time, so there may be any
/// number.
class Feed {
 public:
  Feed(const LayerModel& model, const Binding& input);

  /// Reads no more than is needed to count the samples.
  void add(Samples samples);
  const std::vector<std::string>& names() const { return names_; }

  /// Moves on to the next `count` of `names`. `block` has room for their values, and gets what can
  /// be had of them by reading alone.
  void load(size_t count, std::span<float> block);
  /// Makes a sample's part of that block what the server delivers to the input layer. False if a
  /// value is missing that the model does not handle. Threads may admit other samples meanwhile.
  bool admit(size_t row, std::span<float> sample);

  /// In place of those two, the next sample of a whole input, as WholeModel takes it.
  Datum nextGiven();

  /// About the samples given so far.
  std::vector<std::string> notes() const;

 private:
  /// Exactly one of the three is set.
  struct Content {
    Tensor array;
    std::shared_ptr<const ByteSource> picture;
    /// Of a whole input: its texts, or its numbers as they are spelt.
    std::optional<TextTensor> cells;
  };

  struct Source {
    Samples samples;
    bool isPicture = false;
    /// For the notes, once the picture has been read; empty if they do not concern it.
    std::string resized;
    std::string transparent;
  };

  /// Where a loaded sample's values are, unless they are in the block.
  struct Pending {
    /// Among the sources.
    std::optional<size_t> picture;
    /// Its start in `wide_`.
    std::optional<size_t> wide;
  };

  Content open(const Samples& samples) const;
  int64_t countOf(const Content& content) const;
  std::optional<size_t> advance();
  void loadRows(std::span<float> values);
  LayerData pixelsOf(Source& source, const std::string& name) const;
  Datum nextDatum();
  Content contentOfTexts(const std::vector<std::string>& texts) const;
  Content contentOf(Shape shape, std::vector<std::string> cells) const;
  [[noreturn]] void fail(const std::string& name, const char* cause) const;

  const Binding& input_;
  MapShape layer_;
  std::optional<Fit> fit_;
  InputEncoder encoder_;
  std::vector<Source> sources_;
  std::vector<std::string> names_;

  size_t nextSource_ = 0;
  size_t nextName_ = 0;
  Tensor array_;
  std::vector<std::string> cells_;
  int64_t valuesRead_ = 0;

  /// For each sample of the last `load`.
  std::vector<Pending> pending_;
  /// Rounding to float32 could bring a wider number into the range, so those are checked first.
  std::vector<double> wide_;

  bool hasArrays_ = false;
  int64_t unknownTexts_ = 0;
};

}  // namespace lamina
