#include "cuda/gemm/tensor_core_conv.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/thread_pool.h"
#include "ops/nn/window.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {
namespace {

/// Tensor cores would cut the low bits off instead.
uint32_t rounded_to_tf32(uint32_t bits) {
  return std::isfinite(std::bit_cast<float>(bits)) ? (bits + 0x1000) & ~0x1FFFU : bits;
}

/// How many neighbours in a line of a block the repacking may load at once.
int64_t piece_length(const TensorCoreView& view) { return std::gcd(view.block[1], 4); }

bool lines_are_in_pieces(const ConvParams& image, int64_t piece, DataType type) {
  const Ints counts{image.x.input,          image.x.pad_before,     image.volume_stride,
                    image.input_strides[0], image.input_strides[1], image.input_strides[3]};
  return image.input_strides[2] == 1 &&
         as_word(image.input) % (piece * static_cast<int64_t>(element_bytes(type))) == 0 &&
         std::ranges::all_of(counts, [&](int64_t count) { return count % piece == 0; });
}

}  // namespace

std::optional<TensorCoreView> TensorCoreView::of(const Step& step, const Target& target) {
  const auto* conv = step.as<ConvDesc>();
  if (conv == nullptr) return {};
  const bool is_repacked = needs_repacking(*conv, target);
  const DataType type = activation_type(*conv, target);
  const int64_t groups = conv->groups / merged_groups(*conv);
  TensorCoreView view{.factors = {is_repacked ? type : step.inputs[0].type, type},
                      .is_repacked = is_repacked,
                      .depth = conv->depth,
                      .axes = conv->axes,
                      .groups = groups,
                      .channels = conv->channels / groups,
                      .filters = conv->filters / groups};
  if (!view.factors.suit(target)) return {};
  if (!is_repacked) return is_in_pieces(step, view.channels) ? std::optional(view) : std::nullopt;
  if (view.channels <= vector_elements / 2) {
    view.block_depth = view.depth.kernel;
    view.depth = {.input = view.depth.output, .output = view.depth.output};
  }
  for (size_t i = 0; i < 2; ++i) {
    WindowAxis& axis = view.axes[i];
    if (axis.dilation == 1 && axis.stride <= axis.kernel) view.block[i] = axis.stride;
    // The copy holds the padding too.
    axis.kernel = ceil_div(axis.kernel, view.block[i]);
    axis.stride /= view.block[i];
    axis.pad_before = axis.pad_after = 0;
    axis.input = (axis.output - 1) * axis.stride + axis.reach();
  }
  view.channels =
      round_up(view.channels * view.block_depth * view.block[0] * view.block[1], vector_elements);
  return view;
}

TensorCoreConv::TensorCoreConv(const Step& step, const TensorCoreView& view, KLayout layout,
                               int64_t tile_filters)
    : GpuKernel(step),
      conv_(step.conv()),
      view_(view),
      k_layout_(layout),
      epilogue_width_(widest_epilogue(step, view.filters, tile_filters)) {
  if (conv_.block_weights != nullptr) {
    expanded_.emplace(conv_, view.factors.right, layout.row_bytes, epilogue_width_);
    sources.push_back(expanded_->source());
  }
  if (!view.is_repacked) return;
  sources.push_back(Config()
                        .type("Input", step.inputs[0].type)
                        .type("Output", view.factors.left)
                        .flag("has_planes", step.inputs[0].shape.size() == 5)
                        .number("groups", view.groups)
                        .number("channels", conv_.channels / view.groups)
                        .number("block_depth", view.block_depth)
                        .number("block_height", view.block[0])
                        .number("block_width", view.block[1])
                        .number("piece", piece_length(view))
                        .source("gemm/repack"));
}

Config TensorCoreConv::shared_config() const {
  return Config()
      .type("Input", view_.factors.left)
      .flag("is_volume", view_.is_volume())
      .flag("is_grouped", view_.groups > 1)
      .number("epilogue_width", epilogue_width_);
}

size_t TensorCoreConv::workspace_bytes(const SymbolValues& symbols) const {
  return round_up(prepared_bytes(symbols), buffer_alignment) + partial_sum_bytes(symbols);
}

int64_t TensorCoreConv::prepared_bytes(const SymbolValues& symbols) const {
  if (expanded_) return static_cast<int64_t>(expanded_->workspace_bytes());
  if (!view_.is_repacked) return 0;
  return product(
      evaluate({step_.inputs[0].shape[0], view_.depth.input, view_.axes[0].input,
                view_.axes[1].input, view_.groups * view_.channels * view_.factors.bytes()},
               symbols));
}

SplitKParams TensorCoreConv::split_k_params(const Binding& binding, int64_t first_tile,
                                            int64_t parts) const {
  return {offset_by(binding.workspace, round_up(prepared_bytes(binding.symbols), buffer_alignment)),
          GpuQueue::of(binding).arrival_counters(), static_cast<unsigned>(first_tile),
          static_cast<unsigned>(parts)};
}

Launch TensorCoreConv::bind(const Binding& binding) const {
  if (!expanded_) return bind_layer(binding);
  return expanded_->bind(binding, functions[0], std::bind_front(&TensorCoreConv::bind_layer, this));
}

Launch TensorCoreConv::bind_layer(const Binding& binding) const {
  const ConvParams source = conv_params(step_, binding);
  ConvParams params = source;
  params.channels = checked_int32(view_.channels);
  params.filters = checked_int32(view_.filters);
  params.padded_filters = checked_int32(round_up(view_.filters, filter_group));
  if (!view_.is_repacked) return bind_gemm(binding, params);

  params.input = binding.workspace;
  params.z = axis_params(evaluate(view_.depth, binding.symbols));
  params.y = axis_params(evaluate(view_.axes[0], binding.symbols));
  params.x = axis_params(evaluate(view_.axes[1], binding.symbols));
  const Ints strides = dense_strides(
      {1, params.z.input, params.y.input, params.x.input, view_.groups * view_.channels});
  params.volume_stride = strides.front();
  std::copy(strides.begin() + 1, strides.end(), params.input_strides);
  return in_order({bind_repacking(binding, source, params), bind_gemm(binding, params)});
}

Launch TensorCoreConv::bind_repacking(const Binding& binding, ConvParams source,
                                      const ConvParams& result) const {
  // If the GEMM still walks across the planes, each is copied as it is.
  if (view_.is_volume()) source.z = {1, 1, 1, 0, 0, source.z.input, source.z.input};
  source.y.output = result.y.input;
  source.x.output = result.x.input;
  source.is_reversed = !result.is_reversed;
  const int64_t threads =
      checked_int32(prepared_bytes(binding.symbols) / (vector_elements * view_.factors.bytes()));
  source.rows = checked_int32(threads * vector_elements / (view_.groups * view_.channels));
  return make_launch(
      binding, functions[0], grid_of(threads),
      Arguments()
          .add(source)
          .add(binding.workspace)
          .add(lines_are_in_pieces(source, piece_length(view_), step_.inputs[0].type)));
}

/// One for each position along the packed K.
std::vector<TensorCoreConv::WeightPlace> TensorCoreConv::weight_places() const {
  const auto [block_height, block_width] = view_.block;
  const int64_t block_area = block_height * block_width;
  const int64_t height = conv_.axes[0].kernel;
  const int64_t width = conv_.axes[1].kernel;
  std::vector<WeightPlace> places;
  for (Position at(
           {view_.depth.kernel, view_.axes[0].kernel, view_.axes[1].kernel, view_.channels});
       at.is_valid(); at.advance()) {
    const int64_t channel = at[3] / (view_.block_depth * block_area);
    const int64_t z = at[0] + at[3] / block_area % view_.block_depth;
    const int64_t y = at[1] * block_height + at[3] / block_width % block_height;
    const int64_t x = at[2] * block_width + at[3] % block_width;
    places.push_back({y < height && x < width ? channel : -1, (z * height + y) * width + x});
    if ((at.flat() + 1) % k_layout_.run_length == 0)
      places.resize(round_up(std::ssize(places), k_layout_.row_elements));
  }
  return places;
}

Tensor TensorCoreConv::source_weights() const {
  return converted(conv_.weights->constant.value(), view_.factors.right);
}

template <class Element>
Tensor TensorCoreConv::pack_weights() const {
  const Tensor source = source_weights();
  const std::vector<WeightPlace> places = weight_places();
  const int64_t channels = conv_.group_channels();
  const int64_t length = k_layout_.row_elements;
  const Ints shape{view_.groups, k_layout_.blocks, round_up(view_.filters, filter_group)};
  Tensor packed(source.type(), {(product(shape) + widest_tile) * length});
  std::memset(packed.data(), 0, packed.byte_count());
  const auto pack_row = [&](int64_t group, int64_t block, int64_t row) {
    const int64_t filter = filter_of_row(static_cast<int>(row), static_cast<int>(epilogue_width_));
    if (filter >= view_.filters) return;
    const Element* from =
        source.data<Element>() + (group * view_.filters + filter) * conv_.filter_stride;
    Element* to = packed.data<Element>() + ((group * shape[1] + block) * shape[2] + row) * length;
    const WeightPlace* row_places = &places[block * length];
    const int64_t first_channel = filter / conv_.group_filters() * channels;
    // As `swizzled` in fragments.cuh.
    const int64_t piece = row * k_layout_.row_bytes / widest_row_bytes % (k_layout_.row_bytes / 16);
    const int64_t swizzle = piece * 16 / view_.factors.bytes();
    for (int64_t k = 0; k < length; ++k) {
      const int64_t channel = row_places[k].channel - first_channel;
      if (channel < 0 || channel >= channels) continue;
      to[k ^ swizzle] = from[channel * conv_.channel_stride + row_places[k].tap];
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
  if (expanded_) return expanded_->packing();
  const bool has_gaps = k_layout_.run_length % k_layout_.row_elements != 0;
  const int64_t run = has_gaps ? k_layout_.run_length : view_.taps() * view_.channels;
  return Packing{text("tensor cores {} {} {}", run, k_layout_.row_bytes, epilogue_width_), [this] {
                   if (view_.factors.bytes() == 1) return pack_weights<uint8_t>();
                   return view_.factors.bytes() == 2 ? pack_weights<uint16_t>()
                                                     : pack_weights<uint32_t>();
                 }};
}

}  // namespace ingot::cuda
