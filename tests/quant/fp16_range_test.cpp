// The check with made-up inputs. Builds do it from -O1 on, which takes a GPU.
#include "quant/fp16_range.h"

#include <gtest/gtest.h>

#include "builder/trial_engines.h"
#include "import/importer.h"
#include "ingot/network.h"
#include "ops/node_builder.h"
#include "quant/made_up_inputs.h"

namespace ingot::quant {
namespace {

using Exemptions = std::map<std::string, Exemption>;

ImportedModel imported(const Network& network) {
  const auto bytes = std::make_shared<const std::vector<std::byte>>(network.to_onnx());
  return import_onnx({bytes, as_text(*bytes)}, {}, {});
}

Exemptions exemptions_in(const Network& network) {
  ImportedModel model = imported(network);
  const BuildOptions options;
  const TuningOptions tuning{.progress = [](auto...) {}};
  const std::shared_ptr<Backend> backend = open_device({"cpu"});
  exempt_values_outside_fp16(model.graph, SymbolValues(model.graph.symbols().size(), 4096),
                             *backend, make_trial_builder(model, options, backend, tuning));
  Exemptions found;
  for (const Node& node : model.graph.nodes()) {
    if (node.origin.exemption != Exemption::none) found[node.origin.name] = node.origin.exemption;
  }
  return found;
}

Network::Value filled(Network& network, const Ints& shape, double value) {
  return network.add_constant(filled_tensor(DataType::float32, shape, value).view());
}

/// The sum of squares over all rows grows with their number.
Network gram_matrix(Network::Size rows) {
  Network network;
  const auto x = network.add_input("x", DataType::float32, {std::move(rows), 8});
  const auto keys = network.add("MatMul", {x, filled(network, {8, 8}, 2)}, {}, "keys");
  const auto gram = network.add("MatMul", {network.add("Transpose", {keys}), keys}, {}, "gram");
  network.add_output("y", network.add("MatMul", {gram, filled(network, {8, 8}, 1)}, {}, "last"));
  return network;
}

TEST(Fp16Range, IsCheckedAtTheGivenSizes) {
  EXPECT_EQ(exemptions_in(gram_matrix(16)), Exemptions());
  EXPECT_EQ(exemptions_in(gram_matrix("rows")),
            Exemptions({{"gram", Exemption::fp32_result}, {"last", Exemption::fp32_range}}));
}

TEST(Fp16Range, IsLeftUncheckedIfMadeUpInputsCannotRun) {
  Network network = gram_matrix("rows");
  const auto index = network.add_input("index", DataType::int64, {1});
  const auto table = network.add_input("table", DataType::float32, {1, 8});
  const auto row = network.add("Gather", {table, index});
  const auto sum = network.add("MatMul", {row, filled(network, {8, 8}, 1)});
  network.add_output("z", sum);
  EXPECT_EQ(exemptions_in(network), Exemptions());
}

TEST(MadeUpInputs, AreTokensOfTheTableAndOtherwiseOnes) {
  Network network;
  const auto tokens = network.add_input("tokens", DataType::int64, {200});
  network.add_output("y", network.add("Gather", {filled(network, {5, 8}, 1), tokens}));
  network.add_output("z", network.add("Neg", {network.add_input("mask", DataType::int32, {3})}));
  const Sample sample = made_up_inputs(imported(network).graph, {});
  const Ints drawn = integers_of(sample.at("tokens"));
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()), std::set<int64_t>({0, 1, 2, 3, 4}));
  EXPECT_EQ(integers_of(sample.at("mask")), Ints({1, 1, 1}));
}

}  // namespace
}  // namespace ingot::quant
