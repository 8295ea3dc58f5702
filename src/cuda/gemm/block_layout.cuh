// How block-quantised weights lie on a GPU, shared by the host and the kernels.
//
// Each tile of 16 filters has its codes, and then its scales. The codes are in chunks of 64 along
// K, which a warp loads in whole lines and hands to the tensor cores as they are. A lane has four
// runs of eight: for two places along K that are 32 apart, those of two filters that are 8 apart.
#pragma once

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {

struct BlockLayout {
  static constexpr int tile_filters = 16;
  static constexpr int chunk_length = 64;
  static constexpr int run_length = 8;

  /// Neighbours are 16 bits apart, so that one mask gives a pair.
  static constexpr int shift_of_nibble(int i) { return i / 2 * 4 + i % 2 * 16; }

  constexpr int chunks() const { return (depth + chunk_length - 1) / chunk_length; }
  constexpr int blocks() const { return (depth + block_size - 1) / block_size; }
  constexpr int chunk_bytes() const { return tile_filters * chunk_length * bits / 8; }
  /// Of the two filters' scales, and then of their offsets.
  constexpr int factor_bytes() const { return (has_offsets ? 4 : 2) * scale_bytes; }
  constexpr i64 tile_bytes() const {
    return i64{chunks()} * chunk_bytes() + i64{blocks()} * 8 * factor_bytes();
  }

  /// From the start of the filter's tile to the run that starts at `k`.
  constexpr int run_offset(int filter, int k) const {
    const int lane = filter % 8 * 4 + k % 32 / run_length;
    const int in_lane = (k / 32 % 2 * 2 + filter / 8 % 2) * bits;
    return k / chunk_length * chunk_bytes() + (in_lane / 16 * 32 + lane) * 16 + in_lane % 16;
  }
  constexpr int factor_offset(int filter, int block) const {
    return chunks() * chunk_bytes() + (block * 8 + filter % 8) * factor_bytes();
  }

  int depth;
  int block_size;
  /// As stored: 4 or 8.
  int bits;
  /// A weight is (code - middle) * scale + offset.
  int middle;
  int scale_bytes;
  bool has_offsets;
};

}  // namespace ingot::cuda
