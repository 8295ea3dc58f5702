#include "plan/steps/resize.h"

#include <algorithm>

#include "plan/lower/lowering.h"

namespace ingot {
namespace {

/// Axes of size 1 hide how an image is stored, and convolutions want its channels last.
Ints resize_order(const Operand& source) {
  const size_t rank = source.shape.size();
  const bool is_image = rank > 2 && source.shape[1] != 1 && source.is_dense(channels_last(rank));
  return is_image ? channels_last(rank) : source.storage_order();
}

/// Each step takes one axis, or two that are neighbours in memory.
bool lower_resize(const Node& node, const Resize& resize, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const Value* result = node.output();
  const InputInfos infos(node.inputs);
  const Ints axes = resize.listed_axes(x->rank());
  // An output must end up in the plain order, and is usually larger than what it is made from.
  const bool is_made_in_planes = result->is_output;
  const Ints order =
      is_made_in_planes ? first_integers(x->rank()) : resize_order(builder.operand(x));
  ResizeDesc desc{.op = &resize};
  std::map<size_t, int> entry_at;
  for (int entry = 0; entry < std::ssize(axes); ++entry) {
    desc.inputs.push_back(x->shape[axes[entry]]);
    desc.outputs.push_back(result->shape[axes[entry]]);
    if (desc.inputs.back() == desc.outputs.back() && resize.keeps_positions(infos, entry)) continue;
    entry_at[std::ranges::find(order, axes[entry]) - order.begin()] = entry;
  }
  if (entry_at.empty()) {
    builder.place(result, builder.operand(x));
    return true;
  }

  const bool is_one_image_step = order == channels_last(4) && entry_at.size() == 2 &&
                                 entry_at.contains(1) && entry_at.contains(2);
  const auto spaced_input = is_one_image_step ? as_spaced_image(x, builder) : std::nullopt;
  StepInputs inputs{{spaced_input ? builder.operand(x) : dense_as_stored(x, order, builder)}};
  for (const size_t list : {Resize::roi_input, Resize::scales_input, Resize::sizes_input}) {
    if (resize.reads(infos, list)) inputs.add_list(node, list, builder);
  }
  desc.lists = inputs.positions;
  const bool is_activation = builder.is_activation(inputs.operands[0], x->type);
  Operand source = inputs.operands[0];
  while (!entry_at.empty()) {
    const size_t last = entry_at.rbegin()->first;
    // Single elements are blended slowly, so rows are widened before there are more of them.
    const bool repeats_quickly =
        builder.backend.uses_host_memory() && resize.rule.mode == formulas::Interpolation::nearest;
    const bool widens_first = is_made_in_planes && last + 1 == order.size() && !repeats_quickly;
    const size_t first = entry_at.contains(last - 1) && !widens_first ? last - 1 : last;
    desc.entries = {first < last ? std::optional(entry_at[first]) : std::nullopt, entry_at[last]};
    Shape shape = source.shape;
    for (const size_t place : {first, last}) {
      shape[order[place]] = result->shape[order[place]];
      entry_at.erase(place);
    }
    const bool may_have_gaps = last + 2 == order.size();
    const Operand target = !entry_at.empty() ? builder.allocate(shape, order, source.type)
                           : may_have_gaps
                               ? builder.concats().allocate_for(result, order, is_activation)
                               : builder.allocate_for(result, order, is_activation);
    const std::vector<size_t> cuts{first, last, last + 1};
    const Shape image = merged(shape, order, cuts);
    Shape spaced = image;
    if (!target.is_dense(order)) spaced[3] = target.strides[order[last]];
    Operand output = with_shape(target, spaced);
    output.shape = image;
    inputs.operands[0] =
        spaced_input ? *spaced_input : with_shape(source, merged(source.shape, order, cuts));
    builder.add_step(desc, inputs.operands, {output});
    source = target;
  }
  return true;
}

const Registered<Lowering> resize_lowerings{lowering_of<Resize>(lower_resize, takes_floats)};

}  // namespace

formulas::ResizeLists resize_lists(const ResizeDesc& desc, const Binding& binding) {
  formulas::ResizeLists lists{
      .count = static_cast<int>(desc.inputs.size()),
      .roi = desc.lists.find<float>(binding.inputs, Resize::roi_input),
      .scales = desc.lists.find<float>(binding.inputs, Resize::scales_input),
      .sizes = desc.lists.find<int64_t>(binding.inputs, Resize::sizes_input)};
  std::ranges::copy(evaluate(desc.inputs, binding.symbols), lists.inputs);
  std::ranges::copy(evaluate(desc.outputs, binding.symbols), lists.outputs);
  return lists;
}

int64_t resize_tap_count(const ResizeDesc& desc, size_t side, const SymbolValues& symbols) {
  const std::optional<int> entry = desc.entries[side];
  if (!entry) return 1;
  return formulas::resize_tap_count(desc.op->rule, desc.inputs[*entry].evaluate(symbols),
                                    desc.outputs[*entry].evaluate(symbols));
}

}  // namespace ingot
