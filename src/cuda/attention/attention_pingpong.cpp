// The FlashAttention-3 tactics, for long sequences and wide heads on sm_90.
#include <algorithm>

#include "cuda/attention/attention.h"
#include "cuda/gemm/tensor_cores.h"
#include "plan/steps/attention.h"

namespace ingot::cuda {
namespace {

constexpr int64_t barrier_bytes = 256;

struct Tiling {
  /// Of consumers.
  int64_t warpgroups;
  int64_t keys;
  /// The head sizes that it is offered for.
  int64_t least_head_size;
  int64_t most_head_size;

  int64_t queries() const { return 64 * warpgroups; }
  int64_t consumer_registers() const {
    constexpr int64_t by_warpgroups[] = {240, 240, 160, 112};
    return by_warpgroups[warpgroups - 1];
  }
  int64_t producer_registers() const { return warpgroups == 3 ? 32 : 24; }
};

constexpr Tiling tilings[] = {{4, 64, 1, 64},    {3, 128, 1, 64},  {2, 128, 1, 128},
                              {2, 176, 65, 128}, {3, 64, 65, 128}, {2, 96, 129, 192},
                              {2, 80, 129, 256}, {2, 64, 65, 256}, {1, 64, 129, 512}};

/// How shared memory is divided among the rings.
struct Stages {
  Stages(const HeadWidths& widths, Tiling tiling, int64_t room)
      : row_bytes(swizzled_row_bytes(2 * widths.largest())),
        query_bytes(tiling.queries() * round_up(2 * widths.head_size, row_bytes)),
        key_bytes(tiling.keys * round_up(2 * widths.head_size, row_bytes)),
        value_bytes(tiling.keys * round_up(2 * widths.part_width, row_bytes)) {
    // From the stage that helps most.
    for (int64_t* count : {&values, &queries, &keys, &values}) {
      ++*count;
      if (bytes() > room) --*count;
    }
  }

  int64_t bytes() const {
    return queries * query_bytes + keys * key_bytes + values * value_bytes + barrier_bytes;
  }

  int64_t row_bytes;
  int64_t query_bytes;
  int64_t key_bytes;
  int64_t value_bytes;
  int64_t queries = 1;
  int64_t keys = 2;
  int64_t values = 1;
};

class PingPongAttention final : public AttentionKernel {
 public:
  PingPongAttention(const Step& step, Tiling tiling, const Stages& stages)
      : AttentionKernel(step, {step, HeadWidths::widest_in_registers}),
        tiling_(tiling),
        stages_(stages) {
    const DataType type = step.inputs[0].type;
    const std::string products = wgmma_source({type, type}, tiling.keys) +
                                 register_wgmma_source({type, type}, {widths_.part_width});
    sources.push_back(common_config()
                          .number("warpgroups", tiling.warpgroups)
                          .number("tile_keys", tiling.keys)
                          .number("row_bytes", stages.row_bytes)
                          .number("query_stages", stages.queries)
                          .number("key_stages", stages.keys)
                          .number("value_stages", stages.values)
                          .number("consumer_registers", tiling.consumer_registers())
                          .number("producer_registers", tiling.producer_registers())
                          .source("attention/attention_pingpong", products));
  }

  Launch bind(const Binding& binding) const override {
    const Target& target = GpuQueue::of(binding).gpu.target;
    const int runs = checked_int32(count_runs(step_, widths_, tiling_.queries(), binding.symbols));
    const Grid grid{std::min(runs, target.multiprocessors), 128 * (tiling_.warpgroups + 1),
                    stages_.bytes()};
    const auto maps = maps_for(binding, stages_.row_bytes, tiling_.queries(), tiling_.keys);
    return make_launch(binding, functions[0], grid, Arguments().add(maps).add(params_for(binding)));
  }

 private:
  Tiling tiling_;
  Stages stages_;
};

/// Scores, weights, sums and biases are all live at once.
bool fits_registers(const Step& step, const HeadWidths& widths, Tiling tiling) {
  constexpr int64_t for_addresses = 32;
  const int64_t for_tiles = tiling.keys / 2 + tiling.keys / 4 + widths.part_width / 2;
  return for_tiles + bias_registers(step, tiling.keys) + for_addresses <=
         tiling.consumer_registers();
}

/// How many keys a run goes through, on average.
int64_t keys_per_run(const TacticRequest& request, Tiling tiling) {
  const auto& desc = request.step.get<AttentionDesc>();
  const int64_t keys = HeadSizes(request.step.inputs[1]).rows.evaluate(request.symbols);
  if (desc.right_window == AttentionDesc::unbounded) return keys;
  const int64_t left = desc.left_window == AttentionDesc::unbounded ? keys / 2 : desc.left_window;
  return std::min(keys,
                  std::min(left, keys) + std::min(desc.right_window, keys) + tiling.queries());
}

/// In the unit of the tactics for short sequences, which come to about 1.3 a turn.
double estimated_cost(const TacticRequest& request, const HeadWidths& widths, Tiling tiling) {
  // Filling and draining the pipeline take as long as this many keys, and each tile adds some.
  constexpr int64_t run_overhead = 256;
  constexpr int64_t tile_overhead = 24;
  const int64_t keys = std::max<int64_t>(keys_per_run(request, tiling), 1);
  const int64_t runs = count_runs(request.step, widths, tiling.queries(), request.symbols);
  const int64_t turns = ceil_div(runs, request.target.multiprocessors) * tiling.warpgroups;
  const int64_t work = ceil_div(keys, tiling.keys) * (tiling.keys + tile_overhead) + run_overhead;
  // Measured. Narrow heads are bound by copies and the softmax, which more warpgroups hide better.
  constexpr double narrow_costs[] = {1.1, 0.8, 0.65, 0.55};
  constexpr double wide_costs[] = {1.1, 0.75, 0.68, 0.68};
  const double per_key =
      (widths.largest() <= 64 ? narrow_costs : wide_costs)[tiling.warpgroups - 1];
  return per_key * static_cast<double>(turns * work) / static_cast<double>(keys);
}

Candidates pingpong_attention_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  if (!suits_tma(step, request.target)) return {};
  const HeadWidths widths(step, HeadWidths::widest_in_registers);
  Candidates candidates;
  for (const Tiling tiling : tilings) {
    const Stages stages(widths, tiling, request.target.shared_bytes_per_block);
    if (widths.largest() < tiling.least_head_size || widths.largest() > tiling.most_head_size ||
        stages.bytes() > request.target.shared_bytes_per_block ||
        !fits_registers(step, widths, tiling)) {
      continue;
    }
    candidates.push_back(candidate_of<PingPongAttention>(
        step, text("attention_pingpong_{}x{}", tiling.queries(), tiling.keys),
        estimated_cost(request, widths, tiling), tiling, stages));
  }
  // One or two tiles of keys hardly fill the pipeline.
  const int64_t keys = HeadSizes(step.inputs[1]).rows.evaluate(request.symbols);
  if (widths.largest() > 128 || keys > 256) return shortlisted(std::move(candidates), 3);
  return shortlisted(std::move(candidates), keys > 128 ? 1 : 0);
}

const Registered<TacticFamily> attention_pingpong_tactics{
    tactics_for<AttentionDesc>(pingpong_attention_candidates)};

}  // namespace
}  // namespace ingot::cuda
