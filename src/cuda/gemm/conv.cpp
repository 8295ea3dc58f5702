#include "cuda/gemm/conv.h"

#include <algorithm>

#include "cuda/gemm/tensor_cores.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {
namespace {

Tensor rearranged_weights(const ConvDesc& conv, DataType type, const Ints& shape,
                          const Ints& strides) {
  const Tensor source = converted(conv.weights->constant.value(), type);
  Tensor result(type, shape);
  copy_strided(source, 0, strides, result);
  return result;
}

}  // namespace

int64_t padded_filters(const ConvDesc& conv) {
  return round_up(conv.group_filters(), filter_group);
}

ConvParams conv_params(const Step& step, const Binding& binding) {
  const ConvDesc& conv = step.conv();
  ConvParams params{binding.inputs[0], binding.weights};
  std::ranges::copy(evaluate(step.inputs[0].strides, binding.symbols), params.input_strides);
  params.rows = checked_int32(binding(step.outputs[0].shape[0]));
  params.channels = checked_int32(conv.group_channels());
  params.filters = checked_int32(conv.group_filters());
  params.padded_filters = checked_int32(padded_filters(conv));
  params.y = axis_params(evaluate(conv.axes[0], binding.symbols));
  params.x = axis_params(evaluate(conv.axes[1], binding.symbols));
  params.is_reversed = runs_in_reverse(binding);
  params.follows_in_group = binding.follows_in_group;
  // More would push what is still needed out of the cache.
  const int64_t most_ahead = GpuQueue::of(binding).gpu.target.l2_bytes / 4;
  params.next_weights = binding.next_weights.memory.get();
  params.next_weight_bytes =
      checked_int32(std::min(static_cast<int64_t>(binding.next_weights.bytes), most_ahead));
  return params;
}

Tensor weights_by_tap(const ConvDesc& conv, DataType type) {
  return rearranged_weights(
      conv, type, {conv.groups, conv.taps(), conv.group_channels(), conv.group_filters()},
      {conv.group_filters() * conv.filter_stride, 1, conv.channel_stride, conv.filter_stride});
}

Tensor weights_by_filter(const ConvDesc& conv, DataType type) {
  return rearranged_weights(conv, type, {conv.filters, conv.taps(), conv.group_channels()},
                            {conv.filter_stride, 1, conv.channel_stride});
}

DataType activation_type(const ConvDesc& conv, const Target& target) {
  const DataType type = conv.weights->type;
  return type == DataType::float32 ? target.activation_type : type;
}

bool needs_repacking(const ConvDesc& conv, const Target& target) {
  const DataType type = activation_type(conv, target);
  return OperandTypes{type, type}.suit(target) && element_bytes(type) > 1 && conv.groups == 1 &&
         conv.channels % vector_elements != 0;
}

}  // namespace ingot::cuda
