#include "cuda/gemm/conv.h"

#include <algorithm>
#include <numeric>

#include "cuda/gemm/alignment.h"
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

int64_t merged_groups(const ConvDesc& conv) {
  if (conv.is_depthwise()) return 1;
  // The products for one of the layer's groups. Repacking and narrow stores weigh as more of them.
  const auto cost = [&](int64_t count) {
    const int64_t channels = count * conv.group_channels();
    const int64_t filters = count * conv.group_filters();
    const int64_t weight =
        (channels % vector_elements == 0 ? 1 : 3) * (filters % vector_elements == 0 ? 1 : 2);
    return weight * round_up(channels, 16) * round_up(filters, filter_group) *
           (conv.groups / count);
  };
  int64_t best = 1;
  for (int64_t count = 2; count <= std::min<int64_t>(conv.groups, filter_group); ++count) {
    if (conv.groups % count == 0 && cost(count) <= cost(best)) best = count;
  }
  return best;
}

const Dim& pixel_stride(const Step& step) {
  const Shape& strides = step.inputs[0].strides;
  return strides[strides.size() - 2];
}

bool is_in_pieces(const Step& step, int64_t group_channels) {
  const Operand& input = step.inputs[0];
  const int64_t piece = 16 / static_cast<int64_t>(element_bytes(input.type));
  return group_channels % piece == 0 && input.offset.is_multiple_of(piece) &&
         pixel_stride(step).is_multiple_of(piece);
}

int64_t epilogue_width(const Step& step, int64_t group_filters) {
  int64_t width = std::gcd(group_filters, vector_elements);
  const auto fit = [&](const Operand& operand) {
    if (operand.strides.back() != 1) return;
    width = aligned_run(operand, operand.shape.size() - 1, width, always_divides);
  };
  fit(step.outputs[0]);
  std::for_each(step.inputs.begin() + 1, step.inputs.end(), fit);
  return width;
}

int64_t widest_epilogue(const Step& step, int64_t group_filters, int64_t tile_filters) {
  constexpr int64_t bytes = 16;
  const auto has_runs_of_bytes = [](const Operand& operand) {
    return element_bytes(operand.type) == 1 &&
           aligned_run(operand, 1, bytes, always_divides) == bytes;
  };
  const int64_t width = epilogue_width(step, group_filters);
  const bool fits = width == vector_elements && std::gcd(group_filters, tile_filters) % 64 == 0 &&
                    !step.conv().has_layouts() && step.conv().block_weights == nullptr &&
                    has_runs_of_bytes(step.outputs[0]) &&
                    std::ranges::all_of(cell_inputs(step), has_runs_of_bytes);
  return fits ? bytes : width;
}

bool is_plain_gemm(const Step& step) {
  const auto* conv = step.as<ConvDesc>();
  return conv != nullptr && conv->is_pointwise() && conv->groups == 1 &&
         conv->block_weights == nullptr && step.inputs[0].strides.back() == 1 &&
         is_in_pieces(step, conv->channels) &&
         epilogue_width(step, conv->filters) == vector_elements;
}

Config window_config(const ConvDesc& conv) {
  const auto& [y, x] = conv.axes;
  return Config()
      .number("kernel_y", y.kernel)
      .number("kernel_x", x.kernel)
      .number("stride_y", y.stride)
      .number("stride_x", x.stride)
      .number("dilation_y", y.dilation)
      .number("dilation_x", x.dilation);
}

ConvParams conv_params(const Step& step, const Binding& binding) {
  const ConvDesc& conv = step.conv();
  ConvParams params{binding.inputs[0], binding.weights};
  const Ints strides = evaluate(step.inputs[0].strides, binding.symbols);
  std::copy(strides.end() - 4, strides.end(), params.input_strides);
  params.volume_stride = strides.front();
  params.rows = checked_int32(binding(step.outputs[0].shape[0]));
  params.channels = checked_int32(conv.group_channels());
  params.filters = checked_int32(conv.group_filters());
  params.z = axis_params(evaluate(conv.depth, binding.symbols));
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
  return OperandTypes{type, type}.suit(target) && element_bytes(type) > 1 && !conv.is_depthwise() &&
         merged_groups(conv) * conv.group_channels() % vector_elements != 0;
}

}  // namespace ingot::cuda
