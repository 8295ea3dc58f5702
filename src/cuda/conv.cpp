#include "cuda/conv.h"

#include <algorithm>
#include <cstring>

namespace ingot::cuda {
namespace {

// A tile may start at the last filter and still read its whole width.
constexpr int64_t widest_tile = 256;

int64_t padded_filters(const ConvWork& conv) {
  return round_up(conv.group_filters(), filter_group);
}

/// The filter that a packed row holds: within a group, row 8j + 2q + e holds filter 8q + 2j + e.
int64_t filter_of_row(int64_t row) {
  return row / filter_group * filter_group + row % 8 / 2 * 8 + row % filter_group / 8 * 2 + row % 2;
}

Tensor rearranged_weights(const ConvWork& conv, DataType type, const Ints& shape,
                          const Ints& strides) {
  const Tensor source = converted(conv.weights->constant.value(), type);
  Tensor result(type, shape);
  copy_strided(source, 0, strides, result);
  return result;
}

}  // namespace

ConvParams conv_params(const Step& step, const Binding& binding) {
  const auto& conv = std::get<ConvWork>(step.work);
  ConvParams params{binding.inputs[0], binding.weights};
  std::ranges::copy(evaluate(step.inputs[0].strides, binding.symbols), params.input_strides);
  params.rows = narrow_count(binding(step.outputs[0].shape[0]));
  params.channels = narrow_count(conv.group_channels());
  params.filters = narrow_count(conv.group_filters());
  params.padded_filters = narrow_count(padded_filters(conv));
  params.y = axis_params(evaluate(conv.axes[0], binding.symbols));
  params.x = axis_params(evaluate(conv.axes[1], binding.symbols));
  return params;
}

Tensor weights_by_tap(const ConvWork& conv, DataType type) {
  return rearranged_weights(
      conv, type, {conv.groups, conv.taps(), conv.group_channels(), conv.group_filters()},
      {conv.group_filters() * conv.filter_stride, 1, conv.channel_stride, conv.filter_stride});
}

Tensor weights_by_filter(const ConvWork& conv, DataType type) {
  return rearranged_weights(conv, type, {conv.filters, conv.taps(), conv.group_channels()},
                            {conv.filter_stride, 1, conv.channel_stride});
}

DataType activation_type(const ConvWork& conv, const Target& target) {
  const DataType type = conv.weights->type;
  const bool is_half =
      type == DataType::float16 || (type == DataType::float32 && target.stores_halves);
  return is_half ? DataType::float16 : DataType::float32;
}

bool needs_repacking(const ConvWork& conv, const Target& target) {
  return target.arch >= 80 && activation_type(conv, target) == DataType::float16 &&
         conv.groups == 1 && conv.channels % vector_elements != 0;
}

bool suits_tensor_cores(const Step& step, const Target& target) {
  const auto* conv = step.as<ConvWork>();
  if (conv == nullptr || target.arch < 80 || activation_type(*conv, target) != DataType::float16) {
    return false;
  }
  return conv->groups == 1 || conv->group_channels() % vector_elements == 0;
}

TensorCoreView::TensorCoreView(const ConvWork& conv, const Target& target)
    : is_repacked(needs_repacking(conv, target)), axes(conv.axes), channels(conv.group_channels()) {
  if (!is_repacked) return;
  for (size_t i = 0; i < 2; ++i) {
    WindowAxis& axis = axes[i];
    if (axis.dilation == 1 && axis.stride <= axis.kernel) block[i] = axis.stride;
    // The copy holds the padding too.
    axis.kernel = ceil_div(axis.kernel, block[i]);
    axis.stride /= block[i];
    axis.pad_before = axis.pad_after = 0;
    axis.input = (axis.output - 1) * axis.stride + axis.reach();
  }
  channels = round_up(channels * block[0] * block[1], vector_elements);
}

TensorCoreConv::TensorCoreConv(const Step& step, const TensorCoreView& view, int64_t run_length)
    : GpuKernel(step), conv_(std::get<ConvWork>(step.work)), view_(view), run_length_(run_length) {
  if (!view.is_repacked) return;
  sources.push_back(Config()
                        .type("Input", step.inputs[0].type)
                        .number("channels", conv_.channels)
                        .number("block_height", view.block[0])
                        .number("block_width", view.block[1])
                        .source("repack"));
}

size_t TensorCoreConv::workspace_bytes(const SymbolValues& symbols) const {
  if (!view_.is_repacked) return 0;
  return product(evaluate(
      {step_.inputs[0].shape[0], view_.axes[0].input, view_.axes[1].input, 2 * view_.channels},
      symbols));
}

Launch TensorCoreConv::bind(const Binding& binding) const {
  ConvParams params = conv_params(step_, binding);
  if (!view_.is_repacked) return bind_product(binding, params);

  ImageParams copy{params.input, binding.workspace};
  std::ranges::copy(params.input_strides, copy.input_strides);
  copy.threads = narrow_count(static_cast<int64_t>(workspace_bytes(binding.symbols) / 16));
  copy.y = params.y;
  copy.x = params.x;
  params.y = axis_params(evaluate(view_.axes[0], binding.symbols));
  params.x = axis_params(evaluate(view_.axes[1], binding.symbols));
  copy.y.output = params.y.input;
  copy.x.output = params.x.input;
  params.input = binding.workspace;
  params.channels = narrow_count(view_.channels);
  std::ranges::copy(dense_strides({1, params.y.input, params.x.input, params.channels}),
                    params.input_strides);
  constexpr int64_t block_threads = 256;
  return [repack = make_launch(binding, functions[0],
                               {ceil_div(copy.threads, block_threads), block_threads},
                               Arguments().add(copy)),
          multiply = bind_product(binding, params)] {
    repack();
    multiply();
  };
}

/// For each position along the packed depth, the offset among a filter's weights, or -1 for zero.
Ints TensorCoreConv::weight_offsets() const {
  const auto [block_height, block_width] = view_.block;
  Ints offsets;
  for (Position at({view_.axes[0].kernel, view_.axes[1].kernel, view_.channels}); at.is_valid();
       at.advance()) {
    const int64_t channel = at[2] / (block_height * block_width);
    const int64_t y = at[0] * block_height + at[2] / block_width % block_height;
    const int64_t x = at[1] * block_width + at[2] % block_width;
    const bool exists =
        channel < conv_.group_channels() && y < conv_.axes[0].kernel && x < conv_.axes[1].kernel;
    offsets.push_back(exists ? channel * conv_.channel_stride + y * conv_.axes[1].kernel + x : -1);
    if ((at.flat() + 1) % run_length_ == 0)
      offsets.resize(round_up(std::ssize(offsets), depth_block), -1);
  }
  return offsets;
}

Tensor TensorCoreConv::pack_weights() const {
  const Tensor source = converted(conv_.weights->constant.value(), DataType::float16);
  const Ints offsets = weight_offsets();
  const Ints shape{conv_.groups, std::ssize(offsets) / depth_block, padded_filters(conv_)};
  Tensor packed(DataType::float16, {(product(shape) + widest_tile) * depth_block});
  std::memset(packed.data(), 0, packed.byte_count());
  for (Position row(shape); row.is_valid(); row.advance()) {
    const int64_t filter = filter_of_row(row[2]);
    if (filter >= conv_.group_filters()) continue;
    const uint16_t* from =
        source.data<uint16_t>() + (row[0] * conv_.group_filters() + filter) * conv_.filter_stride;
    uint16_t* to = packed.data<uint16_t>() + row.flat() * depth_block;
    const int64_t swizzle = row[2] % 8 * 8;
    for (int64_t k = 0; k < depth_block; ++k) {
      const int64_t offset = offsets[row[1] * depth_block + k];
      if (offset >= 0) to[k ^ swizzle] = from[offset];
    }
  }
  return packed;
}

std::optional<GpuKernel::Packing> TensorCoreConv::packing() const {
  const int64_t padded_run =
      run_length_ % depth_block == 0 ? view_.taps() * view_.channels : run_length_;
  return Packing{text("tensor cores {}", padded_run), [this] { return pack_weights(); }};
}

}  // namespace ingot::cuda
