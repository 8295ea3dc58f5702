#include "cuda/attention/attention.h"

#include <algorithm>

#include "cuda/gemm/tensor_cores.h"
#include "plan/steps/attention.h"

namespace ingot::cuda {
namespace {

constexpr size_t mask_input = 3;

/// With no warps given, the plain kernel.
struct Tiling {
  int64_t warps = 0;
  int64_t keys = 0;
};

constexpr Tiling tensor_core_tilings[] = {{4, 64}, {8, 32}, {4, 32}, {4, 128}, {8, 64}};

int64_t block_queries(Tiling tiling) { return 16 * std::max<int64_t>(tiling.warps, 1); }

int64_t shared_bytes(const Step& step, Tiling tiling) {
  const int64_t head_size = AttentionKernel::head_size_of(step);
  const int64_t value_head_size = AttentionKernel::value_head_size_of(step);
  if (tiling.warps == 0) return 4 * (16 * head_size + 32 * (head_size | 1) + 32 * value_head_size);
  const int64_t row_bytes = 2 * round_up(std::max(head_size, value_head_size), 16) + 16;
  return (block_queries(tiling) + 4 * tiling.keys) * row_bytes;
}

class WarpAttention final : public AttentionKernel {
 public:
  WarpAttention(const Step& step, Tiling tiling) : AttentionKernel(step), tiling_(tiling) {
    const DataType type = step.inputs[0].type;
    Config config = common_config();
    sources.push_back(tiling.warps == 0
                          ? config.source("attention/attention_simt")
                          : config.number("warps", tiling.warps)
                                .number("tile_keys", tiling.keys)
                                .source("attention/attention_mma", mma_sync_source({type, type})));
  }

  Launch bind(const Binding& binding) const override {
    const AttentionParams params = params_for(binding);
    const Grid grid{
        int64_t{params.batch} * params.heads * ceil_div(params.queries, block_queries(tiling_)),
        tiling_.warps > 0 ? 32 * tiling_.warps : 128, shared_bytes(step_, tiling_)};
    return make_launch(binding, functions[0], grid, Arguments().add(params));
  }

 private:
  Tiling tiling_;
};

}  // namespace

bool AttentionKernel::suits_tensor_cores(const Step& step, const Target& target) {
  const auto suits = [](int64_t head_size) {
    return head_size > 0 && head_size % 8 == 0 && head_size <= 128;
  };
  return step.as<AttentionDesc>() && target.arch >= 80 && element_bytes(step.inputs[0].type) == 2 &&
         suits(head_size_of(step)) && suits(value_head_size_of(step));
}

Config AttentionKernel::common_config() const {
  const auto& desc = step_.get<AttentionDesc>();
  const bool has_mask =
      main_inputs(step_, step_.get<AttentionDesc>().quantization).size() > mask_input;
  const Operand& mask = main_inputs(step_, step_.get<AttentionDesc>().quantization).back();
  return Config()
      .type("Input", step_.inputs[0].type)
      .type("Output", step_.outputs[0].type)
      .type("Mask", mask.type)
      .number("head_size", head_size_of(step_))
      .number("value_head_size", value_head_size_of(step_))
      .flag("has_mask", has_mask)
      .flag("has_column_factors", desc.quantization && desc.quantization->has_column_factors)
      .flag("mask_varies_by_query", has_mask && mask.strides[2] != 0)
      .flag("mask_is_contiguous", mask.strides[3] == 1)
      .flag("has_positive_scale", desc.scale > 0)
      .flag("zeroes_nan_rows", desc.zeroes_nan_rows);
}

AttentionParams AttentionKernel::params_for(const Binding& binding) const {
  const auto input = [&](size_t i) {
    return stack_params(step_.inputs[i], binding.inputs[i], binding);
  };
  const Ints shape = evaluate(step_.outputs[0].shape, binding.symbols);
  return {.q = input(0),
          .k = input(1),
          .v = input(2),
          .mask = input(main_inputs(step_, step_.get<AttentionDesc>().quantization).size() - 1),
          .output = stack_params(step_.outputs[0], binding.outputs[0], binding),
          .heads = checked_int32(shape[1]),
          .queries = checked_int32(shape[2]),
          .keys = checked_int32(binding(step_.inputs[1].shape[2])),
          .scale = step_.get<AttentionDesc>().scale,
          .batch = checked_int32(shape[0]),
          .is_reversed = runs_in_reverse(binding),
          .quantization = quantization_params(step_.get<AttentionDesc>().quantization, binding)};
}

namespace {

Candidates attention_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  Candidates candidates;
  if (AttentionKernel::suits_tensor_cores(step, request.target)) {
    // They follow those on wgmma, in the table's order.
    constexpr double first_cost = 1e12;
    for (const Tiling tiling : tensor_core_tilings) {
      if (shared_bytes(step, tiling) > request.target.shared_bytes_per_block) continue;
      candidates.push_back(candidate_of<WarpAttention>(
          step, text("attention_{}x{}", block_queries(tiling), tiling.keys),
          first_cost + static_cast<double>(candidates.size()), tiling));
    }
    candidates = shortlisted(std::move(candidates), request.target.arch == 90 ? 1 : 4);
  }
  candidates.push_back(
      candidate_of<WarpAttention>(step, "attention_simt", baseline_cost, Tiling()));
  return candidates;
}

const Registered<TacticFamily> attention_tactics{tactics_for<AttentionDesc>(attention_candidates)};

}  // namespace
}  // namespace ingot::cuda
