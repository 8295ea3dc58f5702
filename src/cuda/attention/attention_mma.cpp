// The attention tactics that need nothing of sm_90: FlashAttention on mma.sync, and the baseline.
#include "cuda/attention/attention.h"
#include "cuda/gemm/tensor_cores.h"
#include "plan/steps/attention.h"

namespace ingot::cuda {
namespace {

struct Tiling {
  int64_t warps;
  int64_t keys;
  int64_t least_head_size;
  int64_t most_head_size;

  int64_t queries() const { return 16 * warps; }

  int64_t shared_bytes(const HeadWidths& widths) const {
    const int64_t row_bytes = 2 * round_up(widths.head_size, 16) + 16;
    const int64_t value_row_bytes = 2 * round_up(widths.part_width, 16) + 16;
    return queries() * row_bytes + 2 * keys * (row_bytes + value_row_bytes);
  }
};

constexpr Tiling tilings[] = {{4, 64, 1, 256},  {8, 32, 1, 256}, {4, 32, 1, 512},
                              {4, 128, 1, 128}, {8, 64, 1, 128}, {4, 16, 257, 512}};
/// For cards with too little shared memory for any of those.
constexpr Tiling smallest_tiling{2, 16, 1, 512};

class MmaAttention final : public AttentionKernel {
 public:
  MmaAttention(const Step& step, Tiling tiling)
      : AttentionKernel(step, {step, HeadWidths::widest_in_registers}), tiling_(tiling) {
    const DataType type = step.inputs[0].type;
    sources.push_back(common_config()
                          .number("warps", tiling.warps)
                          .number("tile_keys", tiling.keys)
                          .source("attention/attention_mma", mma_sync_source({type, type})));
  }

  Launch bind(const Binding& binding) const override {
    const Grid grid{count_runs(step_, widths_, tiling_.queries(), binding.symbols),
                    warp_size * tiling_.warps, tiling_.shared_bytes(widths_)};
    return make_launch(binding, functions[0], grid, Arguments().add(params_for(binding)));
  }

 private:
  Tiling tiling_;
};

class SimtAttention final : public AttentionKernel {
 public:
  static constexpr int64_t block_queries = 16;

  static int64_t shared_bytes(int64_t head_size, int64_t value_head_size) {
    return 4 * (block_queries * head_size + warp_size * ((head_size | 1) + value_head_size));
  }

  explicit SimtAttention(const Step& step) : AttentionKernel(step, HeadWidths(step)) {
    sources.push_back(common_config().source("attention/attention_simt"));
  }

  Launch bind(const Binding& binding) const override {
    const Grid grid{count_runs(step_, widths_, block_queries, binding.symbols), 4 * warp_size,
                    shared_bytes(widths_.head_size, widths_.value_head_size)};
    return make_launch(binding, functions[0], grid, Arguments().add(params_for(binding)));
  }
};

Candidates attention_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  Candidates candidates;
  if (suits_tensor_cores(step, request.target)) {
    // They follow those on wgmma, in the table's order.
    constexpr double first_cost = 1e12;
    const HeadWidths widths(step, HeadWidths::widest_in_registers);
    for (const Tiling tiling : tilings) {
      if (widths.largest() < tiling.least_head_size || widths.largest() > tiling.most_head_size ||
          tiling.shared_bytes(widths) > request.target.shared_bytes_per_block) {
        continue;
      }
      candidates.push_back(
          candidate_of<MmaAttention>(step, text("attention_{}x{}", tiling.queries(), tiling.keys),
                                     first_cost + static_cast<double>(candidates.size()), tiling));
    }
    if (candidates.empty() &&
        smallest_tiling.shared_bytes(widths) <= request.target.shared_bytes_per_block) {
      candidates.push_back(
          candidate_of<MmaAttention>(step, "attention_32x16", first_cost, smallest_tiling));
    }
    candidates = shortlisted(std::move(candidates), request.target.has_wgmma ? 1 : 4);
  }
  candidates.push_back(candidate_of<SimtAttention>(step, "attention_simt", baseline_cost));
  return candidates;
}

const Registered<TacticFamily> attention_tactics{tactics_for<AttentionDesc>(attention_candidates)};

}  // namespace

bool has_attention_kernels(const Node& node, const Target& target) {
  const Dim& head_size = node.inputs[0]->shape.back();
  const Dim& value_head_size = node.output()->shape.back();
  if (!head_size.is_static() || !value_head_size.is_static()) return false;
  // Without tensor cores, two GEMMs are faster than the baseline kernel on the widest heads.
  const bool has_tensor_cores =
      target.has_async_copies() &&
      (element_bytes(node.output()->type) == 2 || element_bytes(target.activation_type) == 2);
  if (!has_tensor_cores &&
      std::max(head_size.value(), value_head_size.value()) > HeadWidths::widest_in_registers) {
    return false;
  }
  return SimtAttention::shared_bytes(head_size.value(), value_head_size.value()) <=
         target.shared_bytes_per_block;
}

}  // namespace ingot::cuda
