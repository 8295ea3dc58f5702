#include "quant/middle_rungs.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "builder/trial_engines.h"
#include "ingot/network.h"

namespace ingot::quant {
namespace {

Tensor waves(const Ints& shape) {
  Tensor tensor(DataType::float32, shape);
  for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.set(i, std::sin(i * i) / 4);
  return tensor;
}

/// A convolution with a bias, and a linear layer.
ImportedModel two_layers() {
  Network network;
  const auto weights = [&](const Ints& shape) { return network.add_constant(waves(shape).view()); };
  const Network::Value x = network.add_input("x", DataType::float32, {1, 32, 3, 64});
  const Network::Value hidden = network.add("Conv", {x, weights({32, 32, 1, 1}), weights({32})});
  network.add_output("y", network.add("MatMul", {hidden, weights({64, 48})}));
  const auto bytes = std::make_shared<const std::vector<std::byte>>(network.to_onnx());
  return import_onnx({bytes, as_text(*bytes)}, {}, {});
}

class MiddleRungTest : public testing::Test {
 protected:
  MiddleRungTest() { round_weights_in_blocks(layers_); }

  Engine engine_for(const Recipe& recipe) {
    return make_trial_builder(model_, options_, backend_, tuning_)
        .build(quantized_graph(model_.graph, layers_, recipe), Purpose::accuracy);
  }

  double error_of(const Recipe& recipe) {
    const Tensor x = waves({1, 32, 3, 64});
    const Tensor actual = engine_for(recipe).run({{"x", x.view()}}).at("y");
    const Tensor expected = engine_for({Rung::wide, Rung::wide}).run({{"x", x.view()}}).at("y");
    double error = 0;
    double norm = 0;
    for (int64_t i = 0; i < expected.element_count(); ++i) {
      error = std::hypot(error, actual.get(i) - expected.get(i));
      norm = std::hypot(norm, expected.get(i));
    }
    return error / norm;
  }

 private:
  ImportedModel model_ = two_layers();
  BuildOptions options_{.device = "cpu", .precision = "mixed"};
  TuningOptions tuning_{
      .opt_level = 0, .cache = DiskCache::in_memory(), .progress = [](auto...) {}};
  std::shared_ptr<Backend> backend_ = open_device({"cpu", "", 1, Precision::mixed, tuning_.cache});
  Layers layers_{model_.graph, *backend_, DataType::uint8};
};

TEST_F(MiddleRungTest, RoundsALayerALittle) {
  for (const Recipe& recipe : {Recipe{Rung::bf16, Rung::wide}, Recipe{Rung::wide, Rung::bf16},
                               Recipe{Rung::wide, Rung::eight_bit_weights}}) {
    const double error = error_of(recipe);
    EXPECT_GT(error, 2e-4);
    EXPECT_LT(error, 8e-3);
  }
}

TEST_F(MiddleRungTest, KeepsWeightsIn8Bits) {
  Context context = engine_for({Rung::wide, Rung::eight_bit_weights}).create_context();
  const Tensor x = waves({1, 32, 3, 64});
  context.set_inputs({{"x", x.view()}});
  EXPECT_EQ(std::ranges::count(context.profile(1), "block_linear", &StepTime::kind), 1);
}

}  // namespace
}  // namespace ingot::quant
