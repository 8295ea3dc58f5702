#include "cuda/gemm/block_weights.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "core/thread_pool.h"
#include "ops/quant/block_matmul.h"

namespace ingot::cuda {
namespace {

BlockLayout layout_of(const Node& node, DataType type) {
  const BlockQuantization& format = *node.as<BlockQuantizedMatMul>();
  return {checked_int32(format.depth),
          checked_int32(std::min(format.block_size, format.depth)),
          format.bits == 8 ? 8 : 4,
          1 << (format.bits - 1),
          static_cast<int>(element_bytes(type)),
          node.input(BlockQuantizedMatMul::zero_points_input) != nullptr};
}

void write_codes(const BlockWeightsView& source, const BlockLayout& layout, int filter,
                 char* tile) {
  const uint8_t* codes = source.codes(filter);
  for (int k = 0; k < layout.depth; k += BlockLayout::run_length) {
    char* place = tile + layout.run_offset(filter, k);
    if (layout.bits == 8) {
      std::memcpy(place, codes + k, BlockLayout::run_length);
      continue;
    }
    uint32_t word = 0;
    for (int i = 0; i < BlockLayout::run_length; ++i) {
      word |= static_cast<uint32_t>(source.code_at(codes, k + i))
              << BlockLayout::shift_of_nibble(i);
    }
    std::memcpy(place, &word, sizeof word);
  }
}

void write_number(char* place, float number, DataType type) {
  if (type == DataType::float32) {
    std::memcpy(place, &number, sizeof number);
    return;
  }
  const uint16_t bits = type == DataType::float16 ? float_to_half(number) : float_to_bfloat(number);
  std::memcpy(place, &bits, sizeof bits);
}

/// Returns a bound on the size of the weights, and of the numbers that give them.
float write_factors(const BlockWeightsView& source, const BlockLayout& layout, DataType type,
                    int filter, char* tile) {
  float bound = 0;
  for (int block = 0; block < layout.blocks(); ++block) {
    const float scale = source.scale(filter, block);
    const float offset = (float(layout.middle) - source.zero_point(filter, block)) * scale;
    char* place = tile + layout.factor_offset(filter, block) + filter / 8 % 2 * layout.scale_bytes;
    write_number(place, scale, type);
    if (layout.has_offsets) write_number(place + 2 * layout.scale_bytes, offset, type);
    bound = std::max(bound, std::abs(scale) * float(layout.middle) + std::abs(offset));
  }
  return bound;
}

}  // namespace

BlockWeights::BlockWeights(const ConvDesc& layer, DataType type)
    : layer_(layer), type_(type), layout_(layout_of(*layer.block_weights, type)) {}

Config BlockWeights::configure(Config config) const {
  return config.type("Weight", type_)
      .member(text("static constexpr BlockLayout block_layout{{{}, {}, {}, {}, {}, {}}};",
                   layout_.depth, layout_.block_size, layout_.bits, layout_.middle,
                   layout_.scale_bytes, layout_.has_offsets))
      .include("gemm/block_layout");
}

GpuKernel::Packing BlockWeights::packing() const {
  return {"blocks", [this] { return pack(); }};
}

Tensor BlockWeights::pack() const {
  const Node& node = *layer_.block_weights;
  const BlockWeightsView source(*node.as<BlockQuantizedMatMul>(), InputInfos(node.inputs));
  const int filters = checked_int32(layer_.filters);
  const int64_t tiles = ceil_div(filters, BlockLayout::tile_filters);
  Tensor packed(DataType::uint8, {tiles, checked_int32(layout_.tile_bytes())});
  std::atomic<bool> overflows_fp16 = false;
  for_each_part(tiles, packed.byte_count(), [&](int64_t first, int64_t end) {
    char* start = packed.data<char>();
    std::memset(start + first * layout_.tile_bytes(), 0, (end - first) * layout_.tile_bytes());
    const int last = std::min(static_cast<int>(end) * BlockLayout::tile_filters, filters);
    for (int filter = static_cast<int>(first) * BlockLayout::tile_filters; filter < last;
         ++filter) {
      char* tile = start + filter / BlockLayout::tile_filters * layout_.tile_bytes();
      write_codes(source, layout_, filter, tile);
      if (write_factors(source, layout_, type_, filter, tile) > largest_half) overflows_fp16 = true;
    }
  });
  if (overflows_fp16 && type_ == DataType::float16) {
    fail("{}: its weights are too large for FP16; use precision fp32", node.origin);
  }
  return packed;
}

KernelSource ExpandedWeights::source() const {
  return configure(Config())
      .number("row_bytes", row_bytes_)
      .number("epilogue_width", epilogue_width_)
      .source("gemm/expand_weights");
}

int64_t ExpandedWeights::elements() const {
  if (row_bytes_ == 0) return layer_.channels * layer_.filters;
  return round_up(layer_.channels, row_bytes_ / layout_.scale_bytes) *
         round_up(layer_.filters, filter_group);
}

size_t ExpandedWeights::workspace_bytes() const {
  return elements() * layout_.scale_bytes + widest_tile * row_bytes_;
}

Launch ExpandedWeights::bind(const Binding& binding, const std::shared_ptr<CUfunc_st>& function,
                             const GemmBinder& bind_gemm) const {
  const int threads = checked_int32(elements() / BlockLayout::run_length);
  const Arguments arguments = Arguments()
                                  .add(binding.weights)
                                  .add(binding.workspace)
                                  .add(checked_int32(layer_.filters))
                                  .add(threads);
  Binding expanded = binding;
  expanded.weights = binding.workspace;
  expanded.may_start_early = false;
  return in_order(
      {make_launch(binding, function, grid_of(threads), arguments), bind_gemm(expanded)});
}

}  // namespace ingot::cuda
