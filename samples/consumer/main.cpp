#include <iostream>
#include <lamina/lamina.hpp>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: consumer MODEL.onnx DIR\n";
    return 2;
  }
  try {
    const lamina::ModelFiles files = lamina::save(lamina::convert(argv[1]).model, argv[2]);
    const bool equal = lamina::verify(argv[1], files.layers).passed();
    std::cout << files.layers.string() << (equal ? " is verified\n" : " differs\n");
    return equal ? 0 : 3;
  } catch (const lamina::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
