#include "plan/steps/scatter.h"

#include <algorithm>

#include "ops/tensor/scatter.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool lower_scatter(const Node& node, const Scatter& scatter, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  if (std::max(x->shape.size(), node.inputs[2]->shape.size()) > formulas::ScatterArgs::most_axes) {
    return false;
  }
  const Operand data = builder.operand(x);
  const Ints order = node.output()->is_output ? first_integers(x->rank()) : data.storage_order();
  const bool is_activation = !scatter.reduction && builder.is_activation(data, x->type) &&
                             builder.is_activation(builder.operand(node.inputs[2]), x->type);
  const Operand result = builder.allocate_for(node.output(), order, is_activation);
  builder.add_copy(data, result);
  add_scatter_step(node, result, builder);
  return true;
}

const Registered<Lowering> scatter_lowerings{lowering_of<Scatter>(lower_scatter, takes_any_type)};

}  // namespace

void add_scatter_step(const Node& node, const Operand& result, ScheduleBuilder& builder) {
  const Scatter& scatter = *node.as<Scatter>();
  Operand updates = builder.operand(node.inputs[2]);
  if (updates.type != result.type) updates = builder.dense(node.inputs[2], result.type);
  Operand indices = builder.operand(node.inputs[1]);
  const Shape shape = updates.shape;
  Operand output = result.seen_as({shape, Shape(shape.size()), result.offset});
  ScatterDesc desc{.reduction = scatter.reduction};
  if (scatter.takes_tuples) {
    const int64_t depth = indices.shape.back().value();
    desc.sizes = axes_of(result.shape, 0, depth);
    desc.strides = axes_of(result.strides, 0, depth);
    desc.index_stride = indices.strides.back();
    indices.strides.pop_back();
    indices.strides.resize(shape.size());
    std::copy_backward(result.strides.begin() + depth, result.strides.end(), output.strides.end());
  } else {
    const size_t axis = scatter.axis(node.output()->rank());
    desc.sizes = {result.shape[axis]};
    desc.strides = {result.strides[axis]};
    output.strides = result.strides;
    output.strides[axis] = 0;
  }
  indices.shape = shape;
  merge_axes({&updates, &indices, &output});
  for (Strided* layout : {&updates, &indices, &output}) {
    if (layout->shape.empty()) *layout = {{1}, {0}, layout->offset};
  }
  builder.add_step(desc, {updates, indices}, {output});
}

formulas::ScatterArgs scatter_args(const Step& step, const Binding& binding) {
  const auto& desc = step.get<ScatterDesc>();
  formulas::ScatterArgs args{.updates = binding.inputs[0],
                             .indices = binding.inputs[1],
                             .output = binding.outputs[0],
                             .count = step.problem_size(binding.symbols),
                             .index_stride = binding(desc.index_stride)};
  for (size_t axis = 0; axis < step.outputs[0].shape.size(); ++axis) {
    args.walk[axis] = {binding(step.outputs[0].shape[axis]), binding(step.inputs[0].strides[axis]),
                       binding(step.inputs[1].strides[axis]),
                       binding(step.outputs[0].strides[axis])};
  }
  std::ranges::copy(evaluate(desc.sizes, binding.symbols), args.sizes);
  std::ranges::copy(evaluate(desc.strides, binding.symbols), args.strides);
  return args;
}

}  // namespace ingot
