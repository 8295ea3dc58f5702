// The attention tactics for short sequences on sm_90.
#include <algorithm>

#include "cuda/attention/attention.h"
#include "cuda/gemm/tensor_cores.h"
#include "plan/steps/attention.h"

namespace ingot::cuda {
namespace {

constexpr int64_t barrier_bytes = 256;

struct Tiling {
  int64_t warpgroups;
  int64_t keys;
  /// On one multiprocessor, which bounds each one's registers and shared memory.
  int64_t resident_blocks;
  /// The widest head that those registers hold.
  int64_t most_head_size;
  const char* suffix = "";

  int64_t queries() const { return 64 * warpgroups; }
};

constexpr Tiling tilings[] = {{1, 128, 2, 64},          {1, 64, 3, 64},
                              {2, 64, 2, 64},           {4, 64, 1, 64},
                              {3, 64, 1, 64},           {2, 128, 1, 128, "_wide"},
                              {1, 64, 2, 128, "_wide"}, {1, 64, 4, 32, "_narrow"}};

class WgmmaAttention final : public AttentionKernel {
 public:
  WgmmaAttention(const Step& step, Tiling tiling)
      : AttentionKernel(step, HeadWidths(step)),
        tiling_(tiling),
        row_bytes_(swizzled_row_bytes(2 * widths_.largest())) {
    const int64_t panels = ceil_div(2 * widths_.largest(), row_bytes_);
    const int64_t stage_bytes = std::max(tiling.queries(), 2 * tiling.keys) * panels * row_bytes_;
    // The system keeps a kibibyte of each block's share.
    const int64_t room = (228 / tiling.resident_blocks - 1) * 1024 - barrier_bytes;
    const int64_t stages = std::min<int64_t>(room / stage_bytes, 8);
    shared_bytes_ = stages * stage_bytes + barrier_bytes;
    const DataType type = step.inputs[0].type;
    const Ints widths{16, tiling.keys, std::min(widths_.part_width, row_bytes_ / 2),
                      (widths_.part_width - 1) % (row_bytes_ / 2) + 1};
    sources.push_back(
        common_config()
            .number("warpgroups", tiling.warpgroups)
            .number("tile_keys", tiling.keys)
            .number("row_bytes", row_bytes_)
            .number("panels", panels)
            .number("stage_bytes", stage_bytes)
            .number("stages", stages)
            .number("resident_blocks", tiling.resident_blocks)
            .source("attention/attention_wgmma", register_wgmma_source({type, type}, widths)));
  }

  Launch bind(const Binding& binding) const override {
    const Target& target = GpuQueue::of(binding).gpu.target;
    const int64_t runs =
        checked_int32(count_runs(step_, widths_, tiling_.queries(), binding.symbols));
    const Grid grid{std::min(runs, target.multiprocessors * tiling_.resident_blocks),
                    128 * tiling_.warpgroups, shared_bytes_};
    const auto maps = maps_for(binding, row_bytes_, tiling_.queries(), tiling_.keys);
    return make_launch(binding, functions[0], grid, Arguments().add(maps).add(params_for(binding)));
  }

 private:
  Tiling tiling_;
  int64_t row_bytes_;
  int64_t shared_bytes_;
};

Candidates wgmma_attention_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  if (!suits_tma(step, request.target)) return {};
  const HeadWidths widths(step);
  const int64_t keys =
      std::max<int64_t>(HeadSizes(step.inputs[1]).rows.evaluate(request.symbols), 1);
  Candidates candidates;
  for (const Tiling tiling : tilings) {
    if (widths.largest() > tiling.most_head_size) continue;
    // In the time of one tile of 64 by 64. A lone warpgroup waits for its own products.
    const int64_t runs = count_runs(step, widths, tiling.queries(), request.symbols);
    const int64_t turns = ceil_div(runs, request.target.multiprocessors) * tiling.warpgroups;
    const int64_t side_by_side = std::min(turns, tiling.warpgroups * tiling.resident_blocks);
    const double waiting =
        64.0 / static_cast<double>(tiling.keys * std::max<int64_t>(side_by_side, 1));
    const double half_empty = 2 * keys <= tiling.keys ? 2 : 1;
    const double cost = static_cast<double>(turns) * half_empty *
                        (1 + waiting + 0.1 / static_cast<double>(tiling.warpgroups));
    candidates.push_back(candidate_of<WgmmaAttention>(
        step, text("attention_wgmma_{}x{}{}", tiling.queries(), tiling.keys, tiling.suffix), cost,
        tiling));
  }
  return shortlisted(std::move(candidates), 4);
}

const Registered<TacticFamily> attention_wgmma_tactics{
    tactics_for<AttentionDesc>(wgmma_attention_candidates)};

}  // namespace
}  // namespace ingot::cuda
