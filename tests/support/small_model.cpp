#include "support/small_model.h"

#include <cmath>
#include <fstream>

#include "onnx/writer.h"
#include "ops/node_builder.h"
#include "support/temporary_folder.h"

namespace ingot {
namespace {

Tensor waves(const Ints& shape) {
  Tensor tensor(DataType::float32, shape);
  for (int64_t i = 0; i < tensor.element_count(); ++i)
    set_real(tensor, i, std::sin(i * i % 97) / 4);
  return tensor;
}

Graph small_graph() {
  Graph graph;
  NodeBuilder nodes(graph, nullptr, {"node", "Test"});
  const auto weights = [&](const Ints& shape) { return nodes.constant(waves(shape)); };
  Value* x = graph.add_input("x", DataType::float32, {graph.add_symbol("n"), 4, 8, 8});
  x = nodes.add("Relu", {nodes.add("Conv", {x, weights({16, 4, 3, 3})})});
  x = nodes.add("MaxPool", {x}, {{"kernel_shape", Ints{3, 3}}});
  x = nodes.add("MatMul",
                {nodes.add("Reshape", {x, nodes.integers({0, 16, 16})}), weights({16, 8})});
  Value* keys = nodes.add("Transpose", {x}, {{"perm", Ints{0, 2, 1}}});
  x = nodes.add("MatMul", {nodes.add("Softmax", {nodes.add("MatMul", {x, keys})}), x});
  graph.add_output("y", nodes.add("LayerNormalization", {x, weights({8})}));
  return graph;
}

}  // namespace

Engine build_small_model(const BuildOptions& options) {
  const TemporaryFolder folder;
  std::string weights;
  std::ofstream(folder.path() / "m.onnx", std::ios::binary)
      << write_onnx(small_graph(), [&](std::string_view bytes) {
           weights += bytes;
           return weights.size() - bytes.size();
         });
  std::ofstream(folder.path() / "weights", std::ios::binary) << weights;
  return build(folder.path() / "m.onnx", options);
}

Tensor small_model_input(int64_t batch) { return waves({batch, 4, 8, 8}); }

}  // namespace ingot
