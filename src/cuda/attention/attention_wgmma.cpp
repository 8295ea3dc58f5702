#include <algorithm>

#include "cuda/attention/attention.h"
#include "cuda/device/tensor_map.h"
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

  int64_t queries() const { return 64 * warpgroups; }
};

constexpr Tiling tilings[] = {{1, 128, 2, 64}, {1, 64, 3, 64},   {2, 64, 2, 64}, {4, 64, 1, 64},
                              {3, 64, 1, 64},  {2, 128, 1, 128}, {1, 64, 2, 128}};

int64_t largest_head_size(const Step& step) {
  return std::max(AttentionKernel::head_size_of(step), AttentionKernel::value_head_size_of(step));
}

class WgmmaAttention final : public AttentionKernel {
 public:
  WgmmaAttention(const Step& step, Tiling tiling)
      : AttentionKernel(step),
        tiling_(tiling),
        row_bytes_(swizzled_row_bytes(2 * largest_head_size(step))) {
    const int64_t panels = ceil_div(2 * largest_head_size(step), row_bytes_);
    const int64_t stage_bytes = std::max(tiling.queries(), 2 * tiling.keys) * panels * row_bytes_;
    // The system keeps a kibibyte of each block's share.
    const int64_t room = (228 / tiling.resident_blocks - 1) * 1024 - barrier_bytes;
    const int64_t stages = std::min<int64_t>(room / stage_bytes, 8);
    shared_bytes_ = stages * stage_bytes + barrier_bytes;
    const int64_t value_head_size = value_head_size_of(step);
    const Ints widths{16, tiling.keys, std::min(value_head_size, row_bytes_ / 2),
                      (value_head_size - 1) % (row_bytes_ / 2) + 1};
    sources.push_back(common_config()
                          .number("warpgroups", tiling.warpgroups)
                          .number("tile_keys", tiling.keys)
                          .number("row_bytes", row_bytes_)
                          .number("panels", panels)
                          .number("stage_bytes", stage_bytes)
                          .number("stages", stages)
                          .number("resident_blocks", tiling.resident_blocks)
                          .source("attention/attention_wgmma",
                                  register_wgmma_source(step.inputs[0].type, widths)));
  }

  Launch bind(const Binding& binding) const override {
    const Gpu& gpu = GpuQueue::of(binding).gpu;
    const AttentionParams params = params_for(binding);
    const auto map = [&](size_t input, int64_t rows) {
      const Operand& operand = step_.inputs[input];
      const Ints shape = evaluate(operand.shape, binding.symbols);
      const Ints strides = evaluate(operand.strides, binding.symbols);
      return MappedTensor{
          gpu,        binding.inputs[input],          operand.type,
          row_bytes_, {shape.rbegin(), shape.rend()}, {strides.rbegin() + 1, strides.rend()}}
          .boxes({rows, 1, 1});
    };
    // A map cannot be empty. Without keys, theirs is never read.
    const std::array maps{map(0, tiling_.queries()), map(params.keys > 0 ? 1 : 0, tiling_.keys),
                          map(params.keys > 0 ? 2 : 0, tiling_.keys)};
    const int64_t runs = checked_int32(int64_t{params.batch} * params.heads *
                                       ceil_div(params.queries, tiling_.queries()));
    const Grid grid{std::min(runs, gpu.target.multiprocessors * tiling_.resident_blocks),
                    128 * tiling_.warpgroups, shared_bytes_};
    return make_launch(binding, functions[0], grid, Arguments().add(maps).add(params));
  }

 private:
  Tiling tiling_;
  int64_t row_bytes_;
  int64_t shared_bytes_;
};

bool walks_forwards(const Operand& operand) {
  return std::ranges::all_of(operand.strides, &Dim::is_never_negative);
}

Candidates wgmma_attention_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  if (request.target.arch != 90 || !AttentionKernel::suits_tensor_cores(step, request.target) ||
      !std::ranges::all_of(std::span(step.inputs).first(3), walks_forwards)) {
    return {};
  }
  const Ints shape = evaluate(step.outputs[0].shape, request.symbols);
  Candidates candidates;
  for (const Tiling tiling : tilings) {
    if (largest_head_size(step) > tiling.most_head_size) continue;
    // In the time of one tile of 64 by 64. A lone warpgroup waits for its own products.
    const int64_t runs = shape[0] * shape[1] * ceil_div(shape[2], tiling.queries());
    const int64_t turns = ceil_div(runs, request.target.multiprocessors) * tiling.warpgroups;
    const int64_t side_by_side = std::min(turns, tiling.warpgroups * tiling.resident_blocks);
    const double waiting =
        64.0 / static_cast<double>(tiling.keys * std::max<int64_t>(side_by_side, 1));
    const double cost =
        static_cast<double>(turns) * (1 + waiting + 0.1 / static_cast<double>(tiling.warpgroups));
    candidates.push_back(
        candidate_of<WgmmaAttention>(step,
                                     text("attention_wgmma_{}x{}", tiling.queries(), tiling.keys) +
                                         (tiling.most_head_size > 64 ? "_wide" : ""),
                                     cost, tiling));
  }
  return shortlisted(std::move(candidates), 4);
}

const Registered<TacticFamily> attention_wgmma_tactics{
    tactics_for<AttentionDesc>(wgmma_attention_candidates)};

}  // namespace
}  // namespace ingot::cuda
