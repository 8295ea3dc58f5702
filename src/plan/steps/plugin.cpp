#include "plan/steps/plugin.h"

#include <algorithm>

#include "plan/lower/lowering.h"

namespace ingot {
namespace {

/// FP16 only where the inputs are stored so already, or the plugin has nothing else.
DataType choose_precision(const Node& node, const PluginInstance& plugin,
                          ScheduleBuilder& builder) {
  const bool on_gpu = !builder.backend.uses_host_memory();
  const auto is_real = [](const Value* value) {
    return value != nullptr && follows_plugin_precision(value->type);
  };
  if (!plugin.takes(DataType::float16, on_gpu)) return DataType::float32;
  if (!plugin.takes(DataType::float32, on_gpu)) {
    const auto would_lose_precision = [&](const Value* value) {
      return is_real(value) && value->type != DataType::float16 &&
             builder.backend.storage_type(value->type, true) != DataType::float16;
    };
    if (std::ranges::any_of(node.inputs, would_lose_precision)) {
      plugin.refuse("its kernel is FP16 only, but the engine holds its inputs in another type");
    }
    return DataType::float16;
  }
  bool has_halves = false;
  for (const Value* input : node.inputs) {
    if (!is_real(input)) continue;
    // Rounding a constant, such as a table of anchors, would lose what the model has.
    const DataType stored = input->constant ? input->type : builder.operand(input).type;
    if (stored != DataType::float16) return DataType::float32;
    has_halves = true;
  }
  return has_halves ? DataType::float16 : DataType::float32;
}

/// A plugin without a kernel for the GPU runs on the host.
bool lower_plugin(const Node& node, const PluginOperator& op, ScheduleBuilder& builder) {
  const PluginInstance& plugin = op.instance;
  const bool on_gpu = !builder.backend.uses_host_memory();
  if (on_gpu && !plugin.has_kernel(true)) return false;
  const DataType precision = at_node(node.origin, [&] {
    if (!plugin.has_kernel(on_gpu)) plugin.refuse("it has no kernel for the CPU");
    return choose_precision(node, plugin, builder);
  });
  const auto type_of = [&](const Value* value) {
    return follows_plugin_precision(value->type) ? precision : value->type;
  };
  std::vector<Operand> inputs;
  for (const Value* input : node.inputs) {
    if (input != nullptr) inputs.push_back(builder.dense(input, type_of(input)));
  }
  std::vector<Operand> outputs;
  for (const Value* output : node.outputs) {
    outputs.push_back(
        builder.allocate(output->shape, first_integers(output->rank()), type_of(output)));
    builder.place(output, outputs.back());
  }
  const bool can_be_joined = (plugin.definition().flags & INGOT_PLUGIN_NO_CUDA_GRAPH) == 0;
  builder.add_step(PluginDesc{&node, precision, can_be_joined}, inputs, outputs);
  return true;
}

const Registered<Lowering> plugin_lowerings{
    lowering_of<PluginOperator>(lower_plugin, [](const Node&, const Backend&) { return true; })};

}  // namespace

const PluginInstance& plugin_of(const Step& step) {
  return step.as<PluginDesc>()->node->as<PluginOperator>()->instance;
}

PluginCall plugin_call(const Step& step, const SymbolValues& symbols) {
  PluginCall call;
  auto operand = step.inputs.begin();
  for (const Value* input : step.as<PluginDesc>()->node->inputs) {
    call.inputs.emplace_back();
    if (input == nullptr) continue;
    call.inputs.back() = {operand->type, evaluate(operand->shape, symbols)};
    ++operand;
  }
  for (const Operand& output : step.outputs) {
    call.outputs.push_back({output.type, evaluate(output.shape, symbols)});
  }
  return call;
}

PluginCall plugin_call(const Step& step, const Binding& binding) {
  PluginCall call = plugin_call(step, binding.symbols);
  auto address = binding.inputs.begin();
  for (PluginCall::Array& input : call.inputs) {
    if (input.type != DataType::undefined) input.data = *address++;
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) call.outputs[i].data = binding.outputs[i];
  call.workspace = binding.workspace;
  return call;
}

}  // namespace ingot
