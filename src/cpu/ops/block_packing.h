// The packed form of weights that are quantised in blocks. `BlockPanel` describes one panel of it.
#pragma once

#include "cpu/device/machine.h"
#include "plan/steps/block_matmul.h"

namespace ingot::cpu {

/// Where the blocks of each panel lie in the packed weights, in floats.
struct BlockLayout {
  BlockLayout(const Step& step, int64_t panel_width);

  int64_t offset(int64_t panel, int64_t block) const {
    return (panel * format.blocks() + block) * (header_floats() + block_words * width);
  }
  int64_t header_floats() const {
    return has_zero_points ? 2 * width : (has_paired_scales ? width / 2 : width);
  }
  int64_t columns_of(int64_t panel) const { return std::min(width, columns - panel * width); }

  const BlockMatMulDesc& desc;
  const BlockQuantization& format;
  bool has_zero_points;
  int64_t width;
  int64_t columns;
  int64_t panels;
  int64_t block_words;
  /// Whether a word holds the BF16 scales of two columns, which lie half a panel apart.
  bool has_paired_scales = false;
};

/// Whether BF16 holds each scale exactly, as it does where BF16 weights were quantised.
bool can_pair_scales(const BlockLayout& layout);

/// Zero points always have half the range taken off, and codes do if `has_signed_codes`.
PackedWeights pack_blocks(const BlockLayout& layout, bool has_signed_codes, ThreadPool& pool);

/// Whether the step allows, and fits, the kernel of `int8/nibble_matmul.cpp`.
bool rounds_activations(const Step& step);

}  // namespace ingot::cpu
