// Converts a model, saves the server's two files, and proves that they compute the same.

#include <iostream>
#include <lamina/lamina.hpp>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: convert_and_verify MODEL.onnx DIR\n";
    return 2;
  }
  try {
    const lamina::Conversion conversion = lamina::convert(argv[1]);
    for (const lamina::Layer& layer : conversion.model.layers) {
      std::cout << layer.name << ": " << lamina::typeName(layer) << '\n';
    }
    const lamina::ModelFiles files = lamina::save(conversion.model, argv[2]);

    const lamina::Verification proof = lamina::verify(argv[1], files.layers);
    if (proof.divergence) {
      std::cerr << "the models part at layer " << proof.divergence->first.layer << '\n';
    }
    if (!proof.passed()) {
      return 3;
    }
    std::cout << files.layers.string() << " is verified on " << proof.samples << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
