// The attention tactics for a few queries and many keys.
#include <bit>
#include <numeric>

#include "cuda/attention/attention.h"
#include "cuda/gemm/tensor_cores.h"
#include "plan/steps/attention.h"

namespace ingot::cuda {
namespace {

constexpr int64_t warps = 8;

/// Neighbouring heads that share their keys and values, and see the same ones.
int64_t heads_alike(const Step& step, int64_t most) {
  const auto& desc = step.get<AttentionDesc>();
  for (const std::optional<size_t> input : {desc.query_offsets_input, desc.key_lengths_input}) {
    if (input && step.inputs[*input].strides.end()[-3] != 0) return 1;
  }
  const int64_t shared = std::gcd(heads_per_group(step, 1), heads_per_group(step, 2));
  int64_t heads = std::min(shared, most);
  while (shared % heads != 0) --heads;
  return heads;
}

class DecodeAttention final : public AttentionKernel {
 public:
  DecodeAttention(const Step& step, bool has_tensor_cores, int multiprocessors)
      : AttentionKernel(step, HeadWidths(step)),
        block_heads_(heads_alike(step, has_tensor_cores && widths_.value_head_size <= 128 ? 8 : 4)),
        multiprocessors_(multiprocessors) {
    const DataType type = step.inputs[0].type;
    const int64_t team_lanes =
        std::bit_ceil(static_cast<uint32_t>(widths_.largest() / vector_elements));
    // As many as fit the registers.
    const int64_t warp_keys = has_tensor_cores
                                  ? (widths_.largest() <= 64 ? 32 : 16)
                                  : (element_bytes(type) == 2 ? 4 : 2) * warp_size / team_lanes;
    round_keys_ = warps * warp_keys;
    const std::string sums = has_tensor_cores ? mma_sync_source({type, type}) +
                                                    "#include \"cuda/attention/decode_mma.cuh\"\n"
                                              : "#include \"cuda/attention/decode_teams.cuh\"\n";
    sources.push_back(common_config()
                          .number("warps", warps)
                          .number("block_heads", block_heads_)
                          .number("team_lanes", team_lanes)
                          .number("round_keys", round_keys_)
                          .source("attention/attention_decode", sums));
  }

  /// Enough for any number of keys, so that a growing cache moves nothing.
  size_t workspace_bytes(const SymbolValues& symbols) const override {
    const int64_t blocks = count_blocks(symbols);
    if (most_parts(blocks) == 1) return 0;
    return blocks * most_parts(blocks) * block_heads_ * (widths_.value_head_size + 2) *
           sizeof(float);
  }

  Launch bind(const Binding& binding) const override {
    const AttentionParams params = params_for(binding);
    const int64_t blocks = count_blocks(binding.symbols);
    const Grid grid{.blocks = blocks,
                    .threads = warps * warp_size,
                    .layers = std::min(wanted_parts(params), most_parts(blocks))};
    return make_launch(binding, functions[0], grid,
                       Arguments()
                           .add(params)
                           .add(binding.workspace)
                           .add(GpuQueue::of(binding).arrival_counters()));
  }

 private:
  int64_t count_blocks(const SymbolValues& symbols) const {
    return count_runs(step_, widths_, 1, symbols) / block_heads_;
  }

  int64_t most_parts(int64_t blocks) const {
    constexpr int64_t most_to_merge = 32;
    return std::clamp<int64_t>(2 * multiprocessors_ / std::max<int64_t>(blocks, 1), 1,
                               most_to_merge);
  }

  /// Merging parts takes about as long as two more rounds of keys.
  int64_t wanted_parts(const AttentionParams& params) const {
    const int64_t keys = std::min<int64_t>(params.keys, params.window_end - params.window_begin);
    return keys <= 2 * round_keys_ ? 1 : ceil_div(keys, round_keys_);
  }

  int64_t block_heads_;
  int64_t multiprocessors_;
  int64_t round_keys_;
};

Candidates decode_attention_candidates(const TacticRequest& request) {
  constexpr int64_t most_queries = 4;
  const Step& step = request.step;
  const HeadWidths widths(step);
  const Dim queries = HeadSizes(step.inputs[0]).rows;
  if (widths.head_size % vector_elements != 0 || widths.value_head_size % vector_elements != 0 ||
      widths.largest() > warp_size * vector_elements ||
      !std::ranges::all_of(std::span(step.inputs).first(3), is_aligned) ||
      (queries.is_static() && queries.value() > most_queries)) {
    return {};
  }
  const bool has_few = queries.evaluate(request.symbols) <= most_queries;
  return shortlisted({candidate_of<DecodeAttention>(
                         step, "attention_decode", has_few ? 0 : baseline_cost / 2,
                         suits_tensor_cores(step, request.target), request.target.multiprocessors)},
                     has_few ? 1 : 0);
}

const Registered<TacticFamily> decode_attention_tactics{
    tactics_for<AttentionDesc>(decode_attention_candidates)};

}  // namespace
}  // namespace ingot::cuda
