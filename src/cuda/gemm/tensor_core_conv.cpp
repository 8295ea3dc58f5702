#include "cuda/gemm/tensor_core_conv.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/thread_pool.h"
#include "ops/nn/window.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {
namespace {

// A tile may start at the last filter and still read its whole width.
constexpr int64_t widest_tile = 256;

/// The filter that a packed row holds: within a group, row 8j + 2q + e holds filter 8q + 2j + e.
int64_t filter_of_row(int64_t row) {
  return row / filter_group * filter_group + row % 8 / 2 * 8 + row % filter_group / 8 * 2 + row % 2;
}

/// Tensor cores would cut the low bits off instead.
uint32_t rounded_to_tf32(uint32_t bits) {
  return std::isfinite(std::bit_cast<float>(bits)) ? (bits + 0x1000) & ~0x1FFFU : bits;
}

/// Whether each pixel's channels, and each group's, are whole 16-byte pieces.
bool is_in_pieces(const Operand& input, const ConvDesc& conv) {
  const int64_t piece = 16 / static_cast<int64_t>(element_bytes(input.type));
  return conv.group_channels() % piece == 0 && input.offset.is_multiple_of(piece) &&
         input.strides[2].is_multiple_of(piece);
}

}  // namespace

std::optional<TensorCoreView> TensorCoreView::of(const Step& step, const Target& target) {
  const auto* conv = step.as<ConvDesc>();
  if (conv == nullptr) return {};
  const bool is_repacked = needs_repacking(*conv, target);
  const DataType type = activation_type(*conv, target);
  TensorCoreView view{{is_repacked ? type : step.inputs[0].type, type},
                      is_repacked,
                      conv->axes,
                      conv->group_channels()};
  if (!view.factors.suit(target)) return {};
  if (!is_repacked) return is_in_pieces(step.inputs[0], *conv) ? std::optional(view) : std::nullopt;
  for (size_t i = 0; i < 2; ++i) {
    WindowAxis& axis = view.axes[i];
    if (axis.dilation == 1 && axis.stride <= axis.kernel) view.block[i] = axis.stride;
    // The copy holds the padding too.
    axis.kernel = ceil_div(axis.kernel, view.block[i]);
    axis.stride /= view.block[i];
    axis.pad_before = axis.pad_after = 0;
    axis.input = (axis.output - 1) * axis.stride + axis.reach();
  }
  view.channels = round_up(view.channels * view.block[0] * view.block[1], vector_elements);
  return view;
}

TensorCoreConv::TensorCoreConv(const Step& step, const TensorCoreView& view, KLayout layout)
    : GpuKernel(step), conv_(step.conv()), view_(view), k_layout_(layout) {
  if (!view.is_repacked) return;
  sources.push_back(Config()
                        .type("Input", step.inputs[0].type)
                        .type("Output", view.factors.left)
                        .number("channels", conv_.channels)
                        .number("block_height", view.block[0])
                        .number("block_width", view.block[1])
                        .source("gemm/repack"));
}

size_t TensorCoreConv::workspace_bytes(const SymbolValues& symbols) const {
  if (!view_.is_repacked) return 0;
  return product(evaluate({step_.inputs[0].shape[0], view_.axes[0].input, view_.axes[1].input,
                           view_.channels * view_.factors.bytes()},
                          symbols));
}

Launch TensorCoreConv::bind(const Binding& binding) const {
  ConvParams params = conv_params(step_, binding);
  if (!view_.is_repacked) return bind_gemm(binding, params);

  ImageParams copy{params.input, binding.workspace};
  std::ranges::copy(params.input_strides, copy.input_strides);
  copy.threads = checked_int32(static_cast<int64_t>(workspace_bytes(binding.symbols)) /
                               (vector_elements * view_.factors.bytes()));
  copy.is_reversed = !params.is_reversed;
  copy.y = params.y;
  copy.x = params.x;
  params.y = axis_params(evaluate(view_.axes[0], binding.symbols));
  params.x = axis_params(evaluate(view_.axes[1], binding.symbols));
  copy.y.output = params.y.input;
  copy.x.output = params.x.input;
  params.input = binding.workspace;
  params.channels = checked_int32(view_.channels);
  std::ranges::copy(dense_strides({1, params.y.input, params.x.input, params.channels}),
                    params.input_strides);
  constexpr int64_t block_threads = 256;
  return [repack = make_launch(binding, functions[0],
                               {ceil_div(copy.threads, block_threads), block_threads},
                               Arguments().add(copy)),
          multiply = bind_gemm(binding, params)] {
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
    if ((at.flat() + 1) % k_layout_.run_length == 0)
      offsets.resize(round_up(std::ssize(offsets), k_layout_.row_elements), -1);
  }
  return offsets;
}

template <class Element>
Tensor TensorCoreConv::pack_weights() const {
  const Tensor source = converted(conv_.weights->constant.value(), view_.factors.right);
  const Ints offsets = weight_offsets();
  const int64_t length = k_layout_.row_elements;
  const Ints shape{conv_.groups, k_layout_.blocks, padded_filters(conv_)};
  Tensor packed(source.type(), {(product(shape) + widest_tile) * length});
  std::memset(packed.data(), 0, packed.byte_count());
  const auto pack_row = [&](int64_t group, int64_t block, int64_t row) {
    const int64_t filter = filter_of_row(row);
    if (filter >= conv_.group_filters()) return;
    const Element* from =
        source.data<Element>() + (group * conv_.group_filters() + filter) * conv_.filter_stride;
    Element* to = packed.data<Element>() + ((group * shape[1] + block) * shape[2] + row) * length;
    const int64_t* row_offsets = &offsets[block * length];
    // As `swizzled` in fragments.cuh.
    const int64_t piece = row * k_layout_.row_bytes / widest_row_bytes % (k_layout_.row_bytes / 16);
    const int64_t swizzle = piece * 16 / view_.factors.bytes();
    for (int64_t k = 0; k < length; ++k) {
      if (row_offsets[k] >= 0) to[k ^ swizzle] = from[row_offsets[k]];
    }
    if constexpr (sizeof(Element) == 4) std::transform(to, to + length, to, rounded_to_tf32);
  };
  for_each_part(shape[0] * shape[1], packed.byte_count(), [&](int64_t first, int64_t end) {
    for (int64_t task = first; task < end; ++task) {
      for (int64_t row = 0; row < shape[2]; ++row) pack_row(task / shape[1], task % shape[1], row);
    }
  });
  return packed;
}

std::optional<GpuKernel::Packing> TensorCoreConv::packing() const {
  const bool has_gaps = k_layout_.run_length % k_layout_.row_elements != 0;
  const int64_t run = has_gaps ? k_layout_.run_length : view_.taps() * view_.channels;
  return Packing{text("tensor cores {} {}", run, k_layout_.row_bytes), [this] {
                   if (view_.factors.bytes() == 1) return pack_weights<uint8_t>();
                   return view_.factors.bytes() == 2 ? pack_weights<uint16_t>()
                                                     : pack_weights<uint32_t>();
                 }};
}

}  // namespace ingot::cuda
