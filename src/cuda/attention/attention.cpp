#include "cuda/attention/attention.h"

#include <algorithm>

#include "cuda/gemm/tensor_cores.h"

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
  const int64_t depth = AttentionKernel::depth_of(step);
  const int64_t value_depth = AttentionKernel::value_depth_of(step);
  if (tiling.warps == 0) return 4 * (16 * depth + 32 * (depth | 1) + 32 * value_depth);
  const int64_t row_bytes = 2 * round_up(std::max(depth, value_depth), 16) + 16;
  return (block_queries(tiling) + 4 * tiling.keys) * row_bytes;
}

class WarpAttention final : public AttentionKernel {
 public:
  WarpAttention(const Step& step, Tiling tiling) : AttentionKernel(step), tiling_(tiling) {
    const DataType type = step.inputs[0].type;
    Config config = common_config();
    sources.push_back(tiling.warps == 0 ? config.source("attention/attention_simt")
                                        : config.number("warps", tiling.warps)
                                              .number("tile_keys", tiling.keys)
                                              .source("attention/attention_mma",
                                                      warp_product_source({type, type})));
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
  const auto suits = [](int64_t depth) { return depth > 0 && depth % 8 == 0 && depth <= 128; };
  return step.as<AttentionWork>() && target.arch >= 80 && element_bytes(step.inputs[0].type) == 2 &&
         suits(depth_of(step)) && suits(value_depth_of(step));
}

Config AttentionKernel::common_config() const {
  const auto& work = std::get<AttentionWork>(step_.work);
  const bool has_mask = main_inputs(step_).size() > mask_input;
  const Operand& mask = main_inputs(step_).back();
  return Config()
      .type("Input", step_.inputs[0].type)
      .type("Output", step_.outputs[0].type)
      .type("Mask", mask.type)
      .number("depth", depth_of(step_))
      .number("value_depth", value_depth_of(step_))
      .flag("has_mask", has_mask)
      .flag("has_column_factors", work.coding && work.coding->has_column_factors)
      .flag("mask_varies_by_query", has_mask && mask.strides[2] != 0)
      .flag("mask_is_contiguous", mask.strides[3] == 1)
      .flag("has_positive_scale", work.scale > 0)
      .flag("zeroes_nan_rows", work.zeroes_nan_rows);
}

AttentionParams AttentionKernel::params_for(const Binding& binding) const {
  const auto input = [&](size_t i) {
    return stack_params(step_.inputs[i], binding.inputs[i], binding);
  };
  const Ints shape = evaluate(step_.outputs[0].shape, binding.symbols);
  return {.q = input(0),
          .k = input(1),
          .v = input(2),
          .mask = input(main_inputs(step_).size() - 1),
          .output = stack_params(step_.outputs[0], binding.outputs[0], binding),
          .heads = narrow_count(shape[1]),
          .queries = narrow_count(shape[2]),
          .keys = narrow_count(binding(step_.inputs[1].shape[2])),
          .scale = std::get<AttentionWork>(step_.work).scale,
          .batch = narrow_count(shape[0]),
          .is_reversed = runs_in_reverse(binding),
          .coding = coding_params(std::get<AttentionWork>(step_.work).coding, binding)};
}

Offers attention_offers(const OfferRequest& request) {
  const Step& step = request.step;
  if (!step.as<AttentionWork>()) return {};
  Offers offers;
  if (AttentionKernel::suits_tensor_cores(step, request.target)) {
    // They follow those on wgmma, in the table's order.
    constexpr double first_cost = 1e12;
    for (const Tiling tiling : tensor_core_tilings) {
      if (shared_bytes(step, tiling) > request.target.shared_bytes_per_block) continue;
      offers.push_back(
          offer_of<WarpAttention>(step, text("attention_{}x{}", block_queries(tiling), tiling.keys),
                                  first_cost + static_cast<double>(offers.size()), tiling));
    }
    offers = shortlisted(std::move(offers), request.target.arch == 90 ? 1 : 4);
  }
  offers.push_back(offer_of<WarpAttention>(step, "attention_plain", plainest_cost, Tiling()));
  return offers;
}

}  // namespace ingot::cuda
