#include "sdk/verify/whole_samples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <random>
#include <unordered_set>

#include "base/text.hpp"
#include "converters/graph/queries.hpp"
#include "layers/geometry.hpp"
#include "sdk/run/intake.hpp"
#include "sdk/run/outline.hpp"

namespace lamina {
namespace {

using Texts = std::vector<std::string>;

/// Numbers lie between `origin` and `origin + width`.
struct WholeScale {
  const char* name;
  double origin;
  double width;
  bool far;
};

constexpr std::array kWholeScales{
    WholeScale{"made-up inputs", 0, 1, false},
    WholeScale{"made-up inputs of either sign", -3, 6, false},
    WholeScale{"made-up inputs from 0 to 255", 0, 255, true},
    WholeScale{"made-up inputs like timestamps", 1.7e9, 1000, true},
};

/// The texts that a model knows for one of its inputs.
struct Vocabulary {
  /// The terms of its n-grams, in turn.
  Texts terms;
  Texts stopWords;
  Texts categories;
};

Vocabulary vocabularyOf(const Graph& graph, const std::string& input) {
  Vocabulary found;
  std::vector<const Node*> pending = graph.readers(input);
  std::unordered_set<const Node*> seen(pending.begin(), pending.end());
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    const auto take = [&](const char* key, Texts& list) {
      const auto* texts = node.attribute<Texts>(key);
      if (texts != nullptr) {
        list.insert(list.end(), texts->begin(), texts->end());
      }
      return texts != nullptr;
    };
    take("stopwords", found.stopWords);
    if (take("pool_strings", found.terms) || take("cats_strings", found.categories) ||
        take("keys_strings", found.categories) || take("classes_strings", found.categories)) {
      continue;
    }
    std::ranges::copy_if(graph.children(node), std::back_inserter(pending),
                         [&](const Node* child) { return seen.insert(child).second; });
  }
  return found;
}

class WholeSampler {
 public:
  TextTensor texts(const Shape& shape, const Vocabulary& known) {
    TextTensor tensor{shape};
    for (int64_t i = 0; i < elementCount(shape); ++i) {
      const bool isCategory = !known.categories.empty() && (known.terms.empty() || below(2) == 0);
      tensor.texts.push_back(isCategory ? oneOf(known.categories) : sentence(known));
    }
    return tensor;
  }

  /// Patches of plain colour on a noisy ground, as a detector seldom finds anything in noise.
  Tensor pixels(const Shape& shape) {
    const auto [channels, height, width] = planesOfImage(shape);
    const bool isPlanar = shape[1] == channels;
    std::vector<float> values(elementCount(shape));
    const int64_t contrast = 16 + below(240);
    std::ranges::generate(values, [&] { return static_cast<float>(below(contrast)); });
    for (int64_t patch = 1 + below(12); patch > 0; --patch) {
      const int64_t top = below(height);
      const int64_t left = below(width);
      const int64_t bottom = std::min(height, top + 1 + below(height));
      const int64_t right = std::min(width, left + 1 + below(width));
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t colour = below(240);
        for (int64_t y = top; y < bottom; ++y) {
          for (int64_t x = left; x < right; ++x) {
            const int64_t cell = y * width + x;
            values[isPlanar ? channel * height * width + cell : cell * channels + channel] =
                static_cast<float>(colour + below(16));
          }
        }
      }
    }
    return Tensor::ofFloats(shape, std::move(values));
  }

  Tensor numbers(const Binding& input, const WholeScale& scale) {
    const DataType type = input.onnxType;
    const bool fits = bitsOf(type) == 64 || scale.origin <= 0;
    std::uniform_real_distribution<double> real(0, scale.width);
    Row values(elementCount(input.view.shape));
    for (double& value : values) {
      if (type == DataType::Bool) {
        value = static_cast<double>(below(2));
      } else if (isFloating(type)) {
        value = (fits ? scale.origin : 0) + real(random_);
      } else if (fits && scale.origin > 0) {
        value = std::round(scale.origin + real(random_));
      } else {
        // Such a number may be a count or an index.
        value = static_cast<double>(1 + below(std::min(std::lround(scale.width), 100L) + 1));
      }
    }
    return Tensor::ofDoubles(input.view.shape, values, type);
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  const std::string& oneOf(const Texts& texts) { return texts[below(std::ssize(texts))]; }

  /// Runs of neighbouring terms, so that n-grams occur, among capitals, commas and other words.
  std::string sentence(const Vocabulary& known) {
    std::string text;
    for (int64_t phrase = 1 + below(12); phrase > 0; --phrase) {
      const size_t start = text.size();
      const int64_t kind = below(8);
      if (kind == 0 && !known.stopWords.empty()) {
        text += oneOf(known.stopWords);
      } else if (kind == 1 || known.terms.empty()) {
        text += fmt::format("word{}", below(100));
      } else {
        const int64_t first = below(std::ssize(known.terms));
        const int64_t end = std::min(first + 1 + below(4), std::ssize(known.terms));
        for (int64_t i = first; i < end; ++i) {
          text += (i == first ? "" : " ") + known.terms[i];
        }
      }
      if (start < text.size() && text[start] >= 'a' && text[start] <= 'z' && below(4) == 0) {
        text[start] = static_cast<char>(text[start] - 'a' + 'A');
      }
      if (phrase != 1) {
        text += below(4) == 0 ? ", " : " ";
      }
    }
    return text;
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): a verification must be repeatable
  std::mt19937 random_{1};
};

Datum datumOfRow(const Binding& input, const Row& row) {
  if (!holdsTexts(input)) {
    return Tensor::ofDoubles(input.view.shape, row, input.onnxType);
  }
  const Categories categories(input.categories);
  TextTensor tensor{input.view.shape};
  for (const double place : row) {
    tensor.texts.push_back(categories.textAt(std::lround(place)));
  }
  return tensor;
}

/// Bounds the time and memory.
size_t mostWholeSamples(const LayerModel& model) {
  constexpr int64_t kMostCells = 1 << 23;
  int64_t cells = 1;
  for (const auto* ends : {&wholeInputsOf(model), &model.inputs, &model.outputs}) {
    for (const Binding& end : *ends) {
      cells += elementCount(end.view.shape);
    }
  }
  return std::clamp<int64_t>(kMostCells / cells, 8, 10'000);
}

}  // namespace

std::vector<WholeSet> drawWholeSets(const Graph& graph, const LayerModel& model,
                                    const SampleSet& drawn) {
  const std::vector<Binding>& inputs = wholeInputsOf(model);
  const bool hasNumbers = std::ranges::any_of(inputs, [&](const Binding& input) {
    return !input.preprocessing && input.onnxType != DataType::String &&
           bindingNamed(model.inputs, input.view.tensor) == nullptr;
  });
  WholeSampler sampler;
  std::vector<WholeSet> sets;
  for (const WholeScale& scale : kWholeScales) {
    if (scale.far && !hasNumbers) {
      continue;
    }
    WholeSet& set = sets.emplace_back(
        WholeSet{.samples = std::vector<DatumFeeds>(drawn.count),
                 .description = hasNumbers ? scale.name : kWholeScales.front().name,
                 .far = scale.far});
    for (const Binding& input : inputs) {
      const std::string& name = input.view.tensor;
      const Binding* own = bindingNamed(model.inputs, name);
      const bool takesTexts = input.onnxType == DataType::String;
      const Vocabulary known = takesTexts ? vocabularyOf(graph, name) : Vocabulary{};
      for (size_t i = 0; i < drawn.count; ++i) {
        Datum& datum = set.samples[i][name];
        if (input.preprocessing) {
          datum = sampler.pixels(input.view.shape);
        } else if (own != nullptr && known.terms.empty()) {
          datum = datumOfRow(*own, drawn.inputs[own - model.inputs.data()][i]);
        } else if (takesTexts) {
          datum = sampler.texts(input.view.shape, known);
        } else {
          datum = sampler.numbers(input, scale);
        }
      }
    }
  }
  return sets;
}

WholeSet givenWholeSet(const LayerModel& model, const VerifyOptions& options,
                       const std::set<size_t>& further, std::vector<std::string>& notes) {
  std::multimap<std::string, Samples> inputs(options.samples.begin(), options.samples.end());
  inputs.insert(options.files.begin(), options.files.end());
  const LayerModel outline = outlineOf(model);
  const std::unique_ptr<Intake> intake = Intake::open(outline, inputs);
  const size_t most = mostWholeSamples(model);
  WholeSet set{.description = "given inputs"};
  bool isCut = false;
  RowBlock row;
  for (size_t place = 0; intake->read(1, row), row.size() > 0; ++place) {
    if (place >= most && (!further.contains(place) || set.samples.size() >= 2 * most)) {
      isCut = true;
      if (further.upper_bound(place) == further.end()) {
        break;
      }
      continue;
    }
    set.samples.push_back(std::move(row.tensors.at(0)));
    set.places.push_back(place);
    set.names.push_back(intake->name(static_cast<int64_t>(place)));
  }
  if (set.samples.empty()) {
    throw Error("the input has no sample");
  }
  // Scoring for the predictions has the same notes.
  if (options.expect.empty()) {
    std::ranges::move(intake->notes(), std::back_inserter(notes));
  }
  if (isCut) {
    notes.push_back(fmt::format("only the first {} were compared with ONNX Runtime",
                                counted(static_cast<int64_t>(most), "sample")));
  }
  return set;
}

}  // namespace lamina
