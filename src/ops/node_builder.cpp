#include "ops/node_builder.h"

#include <algorithm>

#include "ops/tensor/generator.h"

namespace ingot {
namespace {

// Shape rules may need the content of tensors up to this size. Larger ones wait for a rewrite.
constexpr int64_t small_tensor_elements = 1024;

bool is_small(const ValueInfo* value) {
  return is_static(value->shape) && product(value->shape).value() <= small_tensor_elements;
}

/// Follows symbolic content through an operator that only rearranges elements, by running its
/// reference kernel on positions in a table of that content.
void move_sizes(const Node& node) {
  Shape table;
  std::vector<Tensor> inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value* input = node.inputs[i];
    if (input == nullptr) continue;
    if (i >= node.op->moved_inputs()) {
      if (!input->constant) return;
      inputs[i] = *input->constant;
      continue;
    }
    const auto content = is_small(input) ? input->known_integers() : std::nullopt;
    if (!content) return;
    inputs[i] = Tensor(DataType::int64, evaluate(input->shape));
    for (int64_t k = 0; k < std::ssize(*content); ++k) {
      set_integer(inputs[i], k, std::ssize(table));
      table.push_back((*content)[k]);
    }
  }
  std::vector<Tensor> outputs;
  for (const Value* output : node.outputs) {
    outputs.emplace_back(DataType::int64, evaluate(output->shape));
  }
  node.op->reference(inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Shape& sizes = node.outputs[i]->sizes.emplace();
    for (const int64_t position : integers_of(outputs[i])) sizes.push_back(table[position]);
  }
}

void infer_content(const Node& node) {
  if (!std::ranges::all_of(node.outputs, is_small)) return;
  if (const auto inputs = constant_inputs(node)) {
    const std::vector<Tensor> outputs = evaluate_node(node, *inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      node.outputs[i]->constant = outputs[i];
      node.outputs[i]->sizes.reset();
    }
    return;
  }
  if (node.op->moved_inputs() > 0) move_sizes(node);
  for (Value* output : node.outputs) {
    if (!output->sizes || !is_static(*output->sizes)) continue;
    output->constant = evaluate_sizes(*output, {});
    output->sizes.reset();
  }
}

bool uses_symbol(const Shape& sizes, Shape symbols, int number) {
  symbols[number] = Dim::symbol(std::ssize(symbols), "");
  return substituted(sizes, symbols) != sizes;
}

/// The value whose producer finds `symbol`, and the axis that has that size.
std::pair<Value*, int> first_with_size(const Graph& graph, const Dim& symbol) {
  for (const Node& node : graph.nodes()) {
    for (Value* output : node.outputs) {
      const auto axis = std::ranges::find(output->shape, symbol);
      if (axis != output->shape.end()) return {output, axis - output->shape.begin()};
    }
  }
  fail("no tensor has the size {}", symbol);
}

void check_input_count(const OperatorEntry& entry, const std::vector<Value*>& inputs) {
  if (inputs.size() < entry.min_inputs) {
    fail("it needs {} inputs, but has {}", entry.min_inputs, inputs.size());
  }
  if (inputs.size() > entry.max_inputs) {
    fail("it takes at most {} inputs, but has {}", entry.max_inputs, inputs.size());
  }
  const size_t required = entry.max_inputs == any_number ? inputs.size() : entry.min_inputs;
  for (size_t i = 0; i < required; ++i) {
    if (inputs[i] == nullptr) fail("input {} is required, but is missing", i);
  }
}

}  // namespace

Node& NodeBuilder::add_node(const std::string& op_type, std::vector<Value*> inputs,
                            Attributes attributes, size_t output_count) {
  return at_node(origin_, [&]() -> Node& {
    const OperatorEntry* entry = find_operator(op_type);
    if (entry == nullptr) fail("the operator {} is not supported", in_quotes(op_type));
    while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
    check_input_count(*entry, inputs);

    Node node;
    node.op_type = op_type;
    node.origin = origin_;
    AttributeReader reader(attributes);
    const std::shared_ptr<Operator> op = entry->parse(reader);
    reader.expect_nothing_left();
    if (auto* sizes = dynamic_cast<Sizes*>(op.get())) {
      Shape symbols = axes_of(graph_.symbols(), 0, graph_.input_symbol_count());
      for (const Value* input : inputs) {
        symbols.insert(symbols.end(), input->shape.begin(), input->shape.end());
      }
      sizes->resolve(symbols);
    }

    const InputInfos infos(inputs);
    Inference inference(infos, output_count, [&] {
      return graph_.add_symbol(text("found{}", graph_.symbols().size()));
    });
    op->infer(inference);
    if (output_count == 0 || inference.outputs.size() != output_count) {
      fail("it has {} outputs, where {} can be computed", output_count, inference.outputs.size());
    }
    node.op = op;
    node.attributes = std::move(attributes);
    node.inputs = std::move(inputs);
    node.requirements = std::move(inference.requirements);
    node.size_deciding_inputs = std::move(inference.size_deciding_inputs);
    Node& added = graph_.insert(std::move(node), std::move(inference.outputs), before_);
    infer_content(added);
    return added;
  });
}

Value* NodeBuilder::add(const std::string& op_type, std::vector<Value*> inputs,
                        Attributes attributes) {
  return add_node(op_type, std::move(inputs), std::move(attributes), 1).output();
}

Value* NodeBuilder::sizes(const Shape& content, DataType type, const Ints& shape) {
  if (is_static(content)) {
    return constant(converted(integer_tensor(evaluate(content)), type).reshaped(shape));
  }
  // Symbols that a run finds are numbered afresh when a stored graph is read, so a formula names
  // each as an axis of a tensor, and those axes count on from the inputs' symbols.
  Shape stand_ins = graph_.symbols();
  std::vector<Value*> witnesses;
  int next_number = graph_.input_symbol_count();
  for (int number = next_number; number < symbols_needed(content); ++number) {
    if (!uses_symbol(content, graph_.symbols(), number)) continue;
    const auto [witness, axis] = first_with_size(graph_, graph_.symbols()[number]);
    stand_ins[number] = Dim::symbol(next_number + axis, "");
    witnesses.push_back(witness);
    next_number += witness->rank();
  }
  Ints code;
  for (const Dim& size : substituted(content, stand_ins)) size.encode(code);
  return add("ingot.Sizes", witnesses,
             {{"code", code}, {"shape", shape}, {"type", static_cast<int64_t>(type)}});
}

std::vector<Tensor> evaluate_node(const Node& node, InputTensors inputs,
                                  const SymbolValues& symbols) {
  return at_node(node.origin, [&] {
    std::vector<Tensor> outputs;
    for (const Value* output : node.outputs) {
      outputs.emplace_back(output->type, evaluate(output->shape, symbols));
    }
    node.op->reference(inputs, outputs);
    return outputs;
  });
}

std::optional<std::vector<Tensor>> constant_inputs(const Node& node) {
  const auto is_known = [](const Value* input) { return input == nullptr || input->constant; };
  if (node.inputs.empty() || node.as<Sizes>() || node.op->is_random()) return std::nullopt;
  if (!std::ranges::all_of(node.inputs, is_known)) return std::nullopt;
  std::vector<Tensor> tensors;
  for (const Value* input : node.inputs) {
    tensors.push_back(input != nullptr ? converted(*input->constant, input->type) : Tensor());
  }
  return tensors;
}

Tensor evaluate_sizes(const ValueInfo& value, const SymbolValues& symbols) {
  const Tensor content = integer_tensor(evaluate(value.sizes.value(), symbols));
  return converted(content, value.type).reshaped(evaluate(value.shape));
}

}  // namespace ingot
