#include "quant/widening.h"

#include <algorithm>

#include "ops/control/control.h"
#include "ops/expr.h"
#include "ops/math/elementwise.h"
#include "plan/lower/fusion.h"
#include "plugin/plugin_operator.h"
#include "quant/graph_copy.h"

namespace ingot::quant {
namespace {

/// Whether the node's meaning, or a graph that it calls, depends on the types of its inputs.
bool needs_own_types(const Node& node) {
  return node.as<Control>() || node.as<PluginOperator>() || node.op_type == "BitCast";
}

class Widener {
 public:
  explicit Widener(const Graph& source) : source_(source), copy_(source) {}

  Graph run() {
    for (const Value& value : source_.values()) {
      if (value.type != DataType::float16 || value.producer != nullptr) continue;
      if (value.consumers.empty()) continue;
      if (value.constant) {
        copy_.replace(&value, copy_.graph.add_constant(converted(*value.constant, wide)));
      } else {
        widen(value, {value.name, "input"});
      }
    }
    for (const Node& node : source_.nodes()) add(node);
    for (const auto& [name, value] : source_.outputs()) {
      copy_.graph.add_output(name, cast(copy_[value], value->type, {name, "output"}));
    }
    return std::move(copy_.graph);
  }

 private:
  static constexpr DataType wide = DataType::float32;

  Value* cast(Value* value, DataType type, const Origin& origin) {
    if (value->type == type) return value;
    NodeBuilder build(copy_.graph, nullptr, origin);
    return Expr(build, value).cast(type);
  }

  /// Calibration caches know tensors by their names.
  void widen(const Value& original, const Origin& origin) {
    Value* value = copy_[&original];
    if (value->type == DataType::float16) value = cast(value, wide, origin);
    if (value->name.empty()) value->name = original.name;
    copy_.replace(&original, value);
  }

  void add(const Node& node) {
    std::vector<Value*> inputs = copy_.inputs_of(node);
    if (applies(&node, ScalarOp::cast)) {
      const DataType type = node.output()->type;
      copy_.replace(node.output(),
                    cast(inputs[0], type == DataType::float16 ? wide : type, node.origin));
    } else {
      for (size_t i = 0; needs_own_types(node) && i < inputs.size(); ++i) {
        if (inputs[i] != nullptr) inputs[i] = cast(inputs[i], node.inputs[i]->type, node.origin);
      }
      copy_.add(node, std::move(inputs));
    }
    for (const Value* output : node.outputs) widen(*output, node.origin);
  }

  const Graph& source_;
  GraphCopy copy_;
};

}  // namespace

void widen_fp16_layers(Graph& graph) {
  const auto is_fp16_layer = [](const Node& node) {
    return is_weighted_layer(node) && node.output()->type == DataType::float16;
  };
  if (std::ranges::any_of(graph.nodes(), is_fp16_layer)) graph = Widener(graph).run();
}

}  // namespace ingot::quant
