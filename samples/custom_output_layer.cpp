// Prepares transfer learning: keeps a model up to its features, and ends it with a new two-class
// output layer, to be trained on the server.

#include <iostream>
#include <lamina/lamina.hpp>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: custom_output_layer MODEL.onnx DIR FEATURE_TENSOR\n";
    return 2;
  }
  try {
    lamina::ConvertOptions options;
    options.outputs = {argv[3]};
    options.outputLayer = lamina::OutputLayer{.name = "odd_or_even",
                                              .n = 2,
                                              .activation = lamina::Activation::Softmax,
                                              .parameters = {.error = "entropy"}};
    const lamina::LayerModel model = lamina::convert(argv[1], options).model;
    const lamina::ModelFiles files = lamina::save(model, argv[2]);

    // The new layer has no weights yet, so this checks the features that it reads.
    if (!lamina::verify(argv[1], files.layers).passed()) {
      std::cerr << "the features are not verified\n";
      return 3;
    }
    const lamina::Layer& last = model.layers[model.outputs.front().layer];
    std::cout << last.name << " will learn " << last.shape.size() << " classes from "
              << model.layers[last.sources.front()].shape.size() << " features\n";
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
