#include "sdk/verify/given_samples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/file_source.hpp"
#include "base/text.hpp"
#include "lamina/error.hpp"
#include "sdk/run/feed.hpp"
#include "sdk/run/stack.hpp"
#include "sdk/run/table_rows.hpp"
#include "weights/npy.hpp"

namespace lamina {
namespace {

/// Bounds the time and memory, as ONNX Runtime gets one row at a time.
constexpr int64_t kMostRows = 10'000;
constexpr int64_t kMostPixels = 1 << 23;
constexpr int64_t kFewestPictures = 8;

/// A sample as ONNX Runtime is fed it; nothing if the model does not handle one of its gaps.
std::optional<Row> rowFor(const SourceInput& input, Row given) {
  const Binding unbound;
  const Binding& binding = input.binding != nullptr ? *input.binding : unbound;
  for (int64_t i = 0; i < std::ssize(given); ++i) {
    if (std::isnan(given[i])) {
      const std::optional<float> standIn = binding.missingAt(i);
      if (!standIn) {
        return std::nullopt;
      }
      given[i] = isFloating(input.type) ? given[i] : *standIn;
    }
  }
  Row values = roundedTo(input.type, given);
  if (std::ranges::any_of(values, [](double value) { return std::isinf(value); })) {
    throw Error(
        fmt::format("it holds infinity or a value too large for the type {}", nameOf(input.type)));
  }
  if (!isFloating(input.type) && values != given) {
    throw Error(fmt::format("its values do not fit the type {}", nameOf(input.type)));
  }
  return values;
}

/// Collects the samples of one input from arrays and pictures.
class Gatherer {
 public:
  /// With `asScored`, arrays mean what they do to `score`. All must outlive it.
  Gatherer(const LayerModel& model, const SourceInput& input, const std::set<size_t>& further,
           bool asScored)
      : input_(input), further_(further), asScored_(asScored) {
    if (input.binding != nullptr) {
      encoder_.emplace(model, *input.binding);
    }
    if (input.binding != nullptr && !input.givesLength()) {
      feed_.emplace(model, *input.binding);
    }
  }

  void add(const Tensor& array) {
    if (asScored_ && isPicture(input_)) {
      addPixels(array);
      return;
    }
    try {
      addValues(array);
    } catch (const Error& error) {
      throw Error(
          fmt::format("cannot use the array for input '{}': {}", input_.name, error.what()));
    }
  }

  void add(const std::filesystem::path& file) {
    if (std::error_code unreadable; feed_ && std::filesystem::is_directory(file, unreadable)) {
      std::ranges::for_each(picturesIn(file), [&](const auto& picture) { add(picture); });
    } else if (!feed_ || !isPictureFile(*openFile(file))) {
      add(readNpy(file));
    } else if (isWanted()) {
      addPixels(file);
    } else {
      rows.emplace_back();
      ++passedOver;
    }
  }

  std::vector<std::string> notes() const {
    return feed_ && !asScored_ ? feed_->notes() : std::vector<std::string>{};
  }

  /// Nothing for a sample that is left out.
  std::vector<std::optional<Row>> rows;
  /// How many pictures were too many.
  size_t passedOver = 0;

 private:
  bool isWanted() {
    const int64_t most = std::max(kFewestPictures, kMostPixels / elementCount(input_.shape));
    return std::ssize(rows) < std::min(most, kMostRows) ||
           (further_.contains(rows.size()) && furtherTaken_++ < most);
  }

  void addPixels(const Samples& samples) {
    Feed& feed = feed_.value();  // NOLINT(bugprone-unchecked-optional-access): the input is bound
    const size_t before = feed.names().size();
    feed.add(samples);
    for (size_t i = before; i < feed.names().size(); ++i) {
      LayerData pixels(elementCount(input_.binding->view.shape));
      feed.load(1, pixels);
      feed.admit(0, pixels);
      rows.emplace_back(
          roundedTo(input_.type, preprocessed(*input_.binding, {pixels.begin(), pixels.end()})));
    }
  }

  void addValues(const Tensor& array) {
    const int64_t count = samplesIn(array.shape(), input_.shape);
    const int64_t size = elementCount(input_.shape);
    const Row values = valuesIn(array);
    for (int64_t sample = 0; sample < count; ++sample) {
      const auto first = values.begin() + sample * size;
      if (!rows.emplace_back(rowFor(input_, {first, first + size})) && !asScored_) {
        throw Error("it holds NaN, a missing value that the model does not handle");
      }
    }
    for (int64_t sample = 0; encoder_ && sample < count; ++sample) {
      const auto own = std::span(values).subspan(sample * size, size);
      encoder_->checkAll(own);
      try {
        LayerData admitted(own.begin(), own.end());
        encoder_->admit(admitted);
      } catch (const Error& error) {
        throw Error(fmt::format("in sample {}, {}", sample + 1, error.what()));
      }
    }
  }

  const SourceInput& input_;
  const std::set<size_t>& further_;
  bool asScored_;
  std::optional<InputEncoder> encoder_;
  std::optional<Feed> feed_;
  int64_t furtherTaken_ = 0;
};

GivenSamples samplesOfTable(const Source& source, const LayerModel& model,
                            const std::filesystem::path& file, const std::set<size_t>& further) {
  GivenSamples given{.set = {.inputs = std::vector<Rows>(source.inputs().size())}};
  auto& [set, places, notes] = given;
  TableRows table(model, file);
  int64_t unscored = 0;
  for (size_t place = 0; table.next(); ++place) {
    if (set.count >= kMostRows && !further.contains(place)) {
      notes = {fmt::format("only the first {} were compared with ONNX Runtime",
                           counted(kMostRows, "row"))};
      if (further.upper_bound(place) == further.end()) {
        break;
      }
      continue;
    }
    if (!table.isComplete()) {
      ++unscored;
      continue;
    }
    ++set.count;
    places.push_back(place);
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      try {
        set.inputs[i].push_back(rowFor(source.inputs()[i], table.values(i)).value_or(Row{}));
      } catch (const Error& error) {
        throw Error(fmt::format("cannot use row {} of '{}' for input '{}': {}",
                                table.reader().row(), file.string(), source.inputs()[i].name,
                                error.what()));
      }
    }
  }
  if (set.count == 0) {
    throw Error(fmt::format("'{}' has no row that the model scores", file.string()));
  }
  if (unscored > 0) {
    notes.push_back(fmt::format("left out {} with a missing value that the model does not handle",
                                counted(unscored, "row")));
  }
  return given;
}

/// The samples that no input leaves out.
GivenSamples joined(std::span<Gatherer> gatherers, const std::vector<SourceInput>& inputs) {
  GivenSamples given{.set = {.inputs = std::vector<Rows>(inputs.size())}};
  size_t count = 0;
  size_t passedOver = 0;
  for (const Gatherer& gatherer : gatherers) {
    count = std::max(count, gatherer.rows.size());
    passedOver = std::max(passedOver, gatherer.passedOver);
    std::ranges::move(gatherer.notes(), std::back_inserter(given.notes));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const size_t own = gatherers[i].rows.size(); own != 0 && own != count) {
      throw Error(fmt::format("input '{}' is given {} samples, but another input {}",
                              inputs[i].name, own, count));
    }
  }
  for (size_t place = 0; place < count; ++place) {
    const auto lacksIt = [&](const Gatherer& g) { return !g.rows.empty() && !g.rows[place]; };
    if (std::ranges::any_of(gatherers, lacksIt)) {
      continue;
    }
    given.places.push_back(place);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!gatherers[i].rows.empty()) {
        given.set.inputs[i].push_back(std::move(gatherers[i].rows[place]).value_or(Row{}));
      }
    }
  }
  given.set.count = given.places.size();
  if (given.places.empty()) {
    throw Error("every sample has a missing value that the model does not handle");
  }
  if (passedOver > 0) {
    given.notes.push_back(fmt::format("only {} of the {} pictures were compared with ONNX Runtime",
                                      given.set.count, count));
  }
  return given;
}

}  // namespace

GivenSamples givenSamples(const Source& source, const LayerModel& model,
                          const VerifyOptions& options, const std::set<size_t>& further) {
  for (const auto& [name, file] : options.files) {
    if (isTable(file)) {
      requireOnlyFile(file, options.files.size() + options.samples.size());
      return samplesOfTable(source, model, file, further);
    }
  }
  const std::vector<SourceInput>& inputs = source.inputs();
  std::vector<Gatherer> gatherers;
  gatherers.reserve(inputs.size());
  for (const SourceInput& input : inputs) {
    gatherers.emplace_back(model, input, further, /*asScored=*/!options.expect.empty());
  }
  const auto gathererOf = [&](const std::string& name) -> Gatherer& {
    const auto input = std::ranges::find(inputs, name, &SourceInput::name);
    if (input == inputs.end()) {
      throw Error(fmt::format("values are given for '{}', which is no input of the layers", name));
    }
    return gatherers[input - inputs.begin()];
  };
  for (const auto& [name, array] : options.samples) {
    gathererOf(name).add(array);
  }
  for (const auto& [name, file] : options.files) {
    gathererOf(name).add(file);
  }
  return joined(gatherers, inputs);
}

}  // namespace lamina
