#include "quant/made_up_inputs.h"

#include <algorithm>
#include <random>

#include "ops/control/control.h"
#include "ops/math/elementwise.h"
#include "ops/math/matrix.h"
#include "ops/nn/window.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/view.h"
#include "plugin/plugin_operator.h"

namespace ingot::quant {
namespace {

// A few cores get through these in well under a minute.
constexpr double most_operations = 1e13;
constexpr double most_weight_bytes = 8e9;

void expect_no_loops_or_plugins(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.as<Loop>()) fail("{} might never end", node.origin);
    if (node.as<PluginOperator>()) fail("{} is a plugin", node.origin);
    if (!node.as<Control>()) continue;
    for (const Graph* body : bodies_of(node)) expect_no_loops_or_plugins(*body);
  }
}

void expect_moderate_size(const Graph& graph, const SymbolValues& sizes) {
  const auto elements = [&](const Shape& shape) {
    return static_cast<double>(product(evaluate(shape, sizes)));
  };
  double operations = 0;
  for (const Node& node : graph.nodes()) {
    if (!node.as<Conv>() && !node.as<MatMul>()) continue;
    const Shape& filters = node.inputs[1]->shape;
    const Shape depth =
        node.as<Conv>() ? axes_of(filters, 1, filters.size()) : Shape{node.inputs[0]->shape.back()};
    operations += 2 * elements(node.output()->shape) * elements(depth);
  }
  double weight_bytes = 0;
  for (const Value& value : graph.values()) {
    if (value.constant) weight_bytes += static_cast<double>(value.constant->byte_count());
  }
  if (operations > most_operations || weight_bytes > most_weight_bytes) {
    fail("the model is too large for the CPU");
  }
}

/// The rows of the shortest table of weights in which the value is looked up.
std::optional<int64_t> table_rows(const Value& indices) {
  std::optional<int64_t> fewest;
  for (const Node* node : indices.consumers) {
    std::optional<int64_t> rows;
    const Value& data = *node->inputs[0];
    if (const auto* gather = node->as<Gather>(); gather != nullptr && data.constant) {
      rows = data.shape[gather->axis(data.rank())].value();
    } else if (&data == &indices && (node->as<Reshaping>() || applies(node, ScalarOp::cast))) {
      rows = table_rows(*node->output());
    }
    if (rows) fewest = std::min(*rows, fewest.value_or(*rows));
  }
  return fewest;
}

Tensor made_up(const Value& input, const Ints& shape, std::mt19937& random) {
  constexpr int64_t pixel_levels = 256;
  Tensor reals = filled_tensor(DataType::float32, shape, 1);
  const std::span elements(reals.data<float>(), reals.element_count());
  const std::optional<int64_t> levels =
      input.type == DataType::uint8 ? table_rows(input).value_or(pixel_levels) : table_rows(input);
  if (is_floating(input.type)) {
    std::normal_distribution<float> normal;
    std::ranges::generate(elements, [&] { return normal(random); });
  } else if (levels.value_or(0) > 0) {
    std::ranges::generate(elements, [&] { return static_cast<float>(random() % *levels); });
  }
  return converted(reals, input.type);
}

}  // namespace

Sample made_up_inputs(const Graph& graph, const SymbolValues& sizes) {
  expect_no_loops_or_plugins(graph);
  expect_moderate_size(graph, sizes);
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): builds must repeat.
  Sample sample;
  for (const Value* input : graph.inputs()) {
    sample[input->name] = made_up(*input, evaluate(input->shape, sizes), random);
  }
  return sample;
}

}  // namespace ingot::quant
