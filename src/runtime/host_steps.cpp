#include "runtime/host_steps.h"

#include "ops/node_builder.h"
#include "plan/steps/host.h"

namespace ingot {
namespace {

class ReferenceKernel final : public Kernel {
 public:
  ReferenceKernel(const Step& step, bool is_host_memory)
      : step_(step), is_host_memory_(is_host_memory) {}

  Launch bind(const Binding& binding) const override {
    const auto* desc = step_.as<ReferenceDesc>();
    if (desc == nullptr) return [] {};
    const Node& node = *desc->node;
    std::vector<Tensor> inputs(node.inputs.size());
    std::vector<void*> sources(node.inputs.size());
    for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (node.inputs[i] == nullptr) continue;
      sources[i] = binding.inputs[next];
      inputs[i] = host_tensor(step_.inputs[next++], sources[i], binding.symbols);
    }
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < step_.outputs.size(); ++i) {
      outputs.push_back(host_tensor(step_.outputs[i], binding.outputs[i], binding.symbols));
    }
    return [=, this, &node, &queue = binding.queue, targets = binding.outputs]() mutable {
      for (size_t i = 0; !is_host_memory_ && i < inputs.size(); ++i) {
        queue.download(inputs[i].data(), sources[i], inputs[i].byte_count());
      }
      at_node(node.origin, [&] { node.op->reference(inputs, outputs); });
      for (size_t i = 0; !is_host_memory_ && i < outputs.size(); ++i) {
        queue.upload(targets[i], outputs[i].data(), outputs[i].byte_count());
      }
    };
  }

 private:
  Tensor host_tensor(const Operand& operand, void* address, const SymbolValues& symbols) const {
    Ints shape = evaluate(operand.shape, symbols);
    return is_host_memory_ ? borrowed_tensor(operand.type, shape, address)
                           : Tensor(operand.type, shape);
  }

  const Step& step_;
  bool is_host_memory_;
};

}  // namespace

std::unique_ptr<Kernel> make_host_kernel(const Step& step, const Backend& backend) {
  return std::make_unique<ReferenceKernel>(step, backend.uses_host_memory());
}

void read_back_sizes(const Step& step, const std::vector<void*>& inputs, Queue& queue,
                     SymbolValues& symbols) {
  const auto& desc = step.get<ShapeReadbackDesc>();
  const Node& node = *desc.node;
  if (desc.reads_count) {
    const auto symbol =
        static_cast<size_t>(node.output()->shape[desc.counted_axis].as_symbol().value());
    symbols.resize(std::max(symbols.size(), symbol + 1));
    return queue.download(&symbols[symbol], inputs[0], sizeof(int64_t));
  }
  std::vector<std::optional<ValueInfo>> known;
  for (const Value* input : node.inputs) {
    known.emplace_back();
    if (input == nullptr) continue;
    known.back() = {input->type, to_shape(evaluate(input->shape, symbols)), input->constant, {}};
    if (input->sizes) known.back()->constant = evaluate_sizes(*input, symbols);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor content(step.inputs[i].type, evaluate(step.inputs[i].shape, symbols));
    queue.download(content.data(), inputs[i], content.byte_count());
    known[node.size_deciding_inputs[i]] = ValueInfo::of(content);
  }
  const InputInfos infos(std::move(known));
  Inference inference(infos, node.outputs.size(),
                      []() -> Dim { fail("its sizes are unknown even with its inputs at hand"); });
  at_node(node.origin, [&] { node.op->infer(inference); });
  const size_t old_count = symbols.size();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Shape& shape = node.outputs[i]->shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto symbol = static_cast<size_t>(shape[axis].as_symbol().value_or(0));
      if (!shape[axis].as_symbol() || symbol < old_count) continue;
      symbols.resize(std::max(symbols.size(), symbol + 1));
      symbols[symbol] = inference.outputs[i].shape.at(axis).value();
    }
  }
}

std::optional<Tensor> ShapeOnlyValues::find(const Value* value) const {
  if (value == nullptr) return Tensor();
  if (value->constant) return converted(*value->constant, value->type);
  if (value->sizes) return evaluate_sizes(*value, symbols_);
  const auto found = known_.find(value);
  return found != known_.end() ? std::optional(found->second) : std::nullopt;
}

// A list of pending values stands in for recursion, which a long chain would make too deep.
Tensor ShapeOnlyValues::get(const Value* value) {
  std::vector<const Value*> pending{value};
  while (!pending.empty()) {
    if (find(pending.back())) {
      pending.pop_back();
      continue;
    }
    const Node& node = *pending.back()->producer;
    std::vector<Tensor> inputs;
    for (const Value* input : node.inputs) {
      if (const auto tensor = find(input)) {
        inputs.push_back(*tensor);
      } else {
        pending.push_back(input);
      }
    }
    if (inputs.size() < node.inputs.size()) continue;
    const std::vector<Tensor> outputs = evaluate_node(node, inputs, symbols_);
    for (size_t i = 0; i < outputs.size(); ++i) known_[node.outputs[i]] = outputs[i];
  }
  return find(value).value();
}

}  // namespace ingot
