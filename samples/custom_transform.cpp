// Teaches the converter a custom operator, with a transform of your own that runs before it.

#include <iostream>
#include <lamina/lamina.hpp>
#include <lamina/pattern.hpp>

namespace {

using lamina::Graph;
using lamina::Match;
using lamina::TreePattern;

/// Stands in for an exporter that writes each Relu as x * Step(x), with a Step of its own.
Graph withCustomOperator(Graph graph) {
  graph.setOpset("com.example", 1);
  for (const Match& found : lamina::findMatches(graph, TreePattern("Relu"))) {
    const lamina::Node relu = *found.root;
    const std::string step = graph.freshTensorName("step");
    graph.insertNodeAfter(relu.name,
                          {.op = "Mul", .inputs = {relu.inputs[0], step}, .outputs = relu.outputs});
    graph.replaceNode(relu.name, {.name = relu.name,
                                  .op = "Step",
                                  .inputs = relu.inputs,
                                  .outputs = {step},
                                  .domain = "com.example"});
  }
  return graph;
}

/// Step(x) * x, in either order, is Relu(x). Conversion drops the Step once nothing reads it.
lamina::Transform stepToRelu() {
  const TreePattern step("com.example:Step", "", {TreePattern("*", "tested")});
  return {
      .pattern = TreePattern("Mul", "", {step, TreePattern("*", "x")}),
      .isEligible = [](const Graph& /*graph*/,
                       const Match& found) { return found.tensor("tested") == found.tensor("x"); },
      .rewrite =
          [](Graph& graph, const Match& found) {
            const lamina::Node product = *found.root;
            graph.replaceNode(product.name, {.name = product.name,
                                             .op = "Relu",
                                             .inputs = {found.tensor("x")},
                                             .outputs = product.outputs,
                                             .origins = product.origins});
          },
      .reorder = lamina::Reorder::Yes};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: custom_transform MODEL.onnx DIR\n";
    return 2;
  }
  try {
    Graph graph = withCustomOperator(lamina::loadOnnx(argv[1]));
    try {
      lamina::convert(graph, "custom");
    } catch (const lamina::Refused& refused) {
      std::cout << "without the transform, " << refused.obstacles().at(0).op << " is refused\n";
    }

    stepToRelu()(graph);
    const lamina::Conversion conversion = lamina::convert(std::move(graph), "custom");
    const lamina::ModelFiles files = lamina::save(conversion.model, argv[2]);
    if (!lamina::verify(argv[1], files.layers).passed()) {
      return 3;
    }
    std::cout << "with it, the layers equal the original model\n";
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
