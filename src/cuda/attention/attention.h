// What the host sides of the attention kernels share.
#pragma once

#include <algorithm>
#include <array>

#include "cuda/attention/attention_params.cuh"
#include "cuda/kernel.h"

namespace ingot::cuda {

/// Whether there are kernels for a node of `Attention`.
bool has_attention_kernels(const Node& node, const Target& target);

/// The step's head sizes, and how its values' columns are cut into parts that fit the registers.
struct HeadWidths {
  /// The columns of results that the tensor-core kernels hold.
  static constexpr int64_t widest_in_registers = 256;

  HeadWidths(const Step& step, int64_t widest_part);
  explicit HeadWidths(const Step& step);

  int64_t largest() const { return std::max(head_size, value_head_size); }

  int64_t head_size;
  int64_t value_head_size;
  int64_t value_parts;
  /// A multiple of 8.
  int64_t part_width;
};

/// How many runs of `block_queries` queries and one part of the columns a step has.
int64_t count_runs(const Step& step, const HeadWidths& widths, int64_t block_queries,
                   const SymbolValues& symbols);
bool suits_tensor_cores(const Step& step, const Target& target);
bool suits_tma(const Step& step, const Target& target);
/// The registers that a thread's part of the biases takes, for a tile of `keys` keys.
int64_t bias_registers(const Step& step, int64_t keys);

class AttentionKernel : public GpuKernel {
 protected:
  AttentionKernel(const Step& step, const HeadWidths& widths) : GpuKernel(step), widths_(widths) {}

  Config common_config() const;
  AttentionParams params_for(const Binding& binding) const;
  /// Of Q, K and V.
  std::array<CUtensorMap, 3> maps_for(const Binding& binding, int64_t row_bytes,
                                      int64_t block_queries, int64_t tile_keys) const;

  HeadWidths widths_;
};

}  // namespace ingot::cuda
