#include "cpu/ops/block_packing.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/conv/panels.h"

namespace ingot::cpu {
namespace {

/// `start` is that of the column's panel and block.
void pack_block(const BlockLayout& layout, const BlockWeightsView& source, int64_t column,
                int64_t block, bool has_signed_codes, float* start) {
  const int64_t bits = layout.format.bits;
  const uint32_t middle = 1U << (bits - 1);
  // Flipping each code's top bit takes half the range off.
  const uint32_t top_bits = has_signed_codes ? UINT32_MAX / ((1U << bits) - 1) * middle : 0;
  const int64_t place = column % layout.width;
  float* to = start + place;
  if (layout.has_paired_scales) {
    const int64_t half = layout.width / 2;
    const auto scale =
        static_cast<uint16_t>(std::bit_cast<uint32_t>(source.scale(column, block)) >> 16);
    std::memcpy(offset_by(start + place % half, place / half * int64_t{sizeof scale}), &scale,
                sizeof scale);
  } else {
    to[0] = source.scale(column, block);
  }
  if (layout.has_zero_points) {
    to[layout.width] = source.zero_point(column, block) - static_cast<float>(middle);
  }
  const uint8_t* codes = source.codes(column) + block * layout.block_words * sizeof(uint32_t);
  for (int64_t i = 0; i < layout.block_words; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, codes + i * sizeof word, sizeof word);
    word ^= top_bits;
    std::memcpy(to + layout.header_floats() + i * layout.width, &word, sizeof word);
  }
}

}  // namespace

BlockLayout::BlockLayout(const Step& step, int64_t panel_width)
    : desc(step.get<BlockMatMulDesc>()),
      format(desc.format()),
      has_zero_points(desc.node->input(BlockQuantizedMatMul::zero_points_input) != nullptr),
      width(panel_width),
      columns(step.outputs[0].shape[1].value()),
      panels(ceil_div(columns, width)),
      block_words(format.block_size * format.bits / BlockMatMulDesc::word_bits) {}

bool can_pair_scales(const BlockLayout& layout) {
  if (layout.has_zero_points) return false;
  const Value* given = layout.desc.node->inputs[BlockQuantizedMatMul::scales_input];
  const Tensor scales = converted(given->constant.value(), DataType::float32);
  return std::all_of(scales.data<float>(), scales.data<float>() + scales.element_count(),
                     [](float scale) { return (std::bit_cast<uint32_t>(scale) & 0xFFFF) == 0; });
}

PackedWeights pack_blocks(const BlockLayout& layout, bool has_signed_codes, ThreadPool& pool) {
  const BlockWeightsView source(layout.format, InputInfos(layout.desc.node->inputs));
  PackedWeights packed = allocate_weights(layout.offset(layout.panels, 0));
  auto* weights = static_cast<float*>(packed.memory.get());
  pool.for_each(layout.panels, [&](int64_t panel, int /*worker*/) {
    std::fill(weights + layout.offset(panel, 0), weights + layout.offset(panel + 1, 0), 0.0F);
    const int64_t first = panel * layout.width;
    for (int64_t i = 0; i < layout.width && first + i < layout.columns; ++i) {
      for (int64_t block = 0; block < layout.format.blocks(); ++block) {
        pack_block(layout, source, first + i, block, has_signed_codes,
                   weights + layout.offset(panel, block));
      }
    }
  });
  return packed;
}

}  // namespace ingot::cpu
