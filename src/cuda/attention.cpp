#include <algorithm>

#include "cuda/kernel.h"

namespace ingot::cuda {
namespace {

constexpr size_t mask_input = 3;

/// With no warps given, the plain kernel.
struct Tiling {
  int64_t warps = 0;
  int64_t keys = 0;
};

constexpr Tiling tensor_core_tilings[] = {{4, 64},  {8, 64},  {7, 64}, {2, 64},
                                          {4, 128}, {2, 128}, {4, 32}, {8, 32}};

int64_t depth_of(const Step& step) { return step.inputs[0].shape[3].value(); }
int64_t value_depth_of(const Step& step) { return step.inputs[2].shape[3].value(); }
int64_t block_queries(Tiling tiling) { return 16 * std::max<int64_t>(tiling.warps, 1); }

int64_t shared_bytes(const Step& step, Tiling tiling) {
  const int64_t depth = depth_of(step);
  if (tiling.warps == 0) return 4 * (16 * depth + 32 * (depth | 1) + 32 * value_depth_of(step));
  const int64_t row_bytes = 2 * round_up(std::max(depth, value_depth_of(step)), 16) + 16;
  return (block_queries(tiling) + 4 * tiling.keys) * row_bytes;
}

class AttentionKernel final : public GpuKernel {
 public:
  AttentionKernel(const Step& step, Tiling tiling) : GpuKernel(step), tiling_(tiling) {
    const bool has_mask = step.inputs.size() > mask_input;
    const Operand& mask = step.inputs.back();
    Config config;
    config.type("Input", step.inputs[0].type)
        .type("Output", step.outputs[0].type)
        .type("Mask", mask.type)
        .number("depth", depth_of(step))
        .number("value_depth", value_depth_of(step))
        .flag("has_mask", has_mask)
        .flag("zeroes_nan_rows", std::get<AttentionWork>(step.work).zeroes_nan_rows);
    if (tiling.warps > 0) {
      config.number("warps", tiling.warps)
          .number("tile_keys", tiling.keys)
          .flag("mask_varies_by_query", has_mask && mask.strides[2] != 0)
          .flag("mask_is_contiguous", mask.strides[3] == 1);
    }
    sources.push_back(config.source(tiling.warps > 0 ? "attention_mma" : "attention_plain"));
  }

  Launch bind(const Binding& binding) const override {
    const auto input = [&](size_t i) {
      return stack_params(step_.inputs[i], binding.inputs[i], binding);
    };
    const Ints shape = evaluate(step_.outputs[0].shape, binding.symbols);
    const AttentionParams params{input(0),
                                 input(1),
                                 input(2),
                                 input(step_.inputs.size() - 1),
                                 stack_params(step_.outputs[0], binding.outputs[0], binding),
                                 narrow_count(shape[1]),
                                 narrow_count(shape[2]),
                                 narrow_count(binding(step_.inputs[1].shape[2])),
                                 std::get<AttentionWork>(step_.work).scale};
    const Grid grid{shape[0] * shape[1] * ceil_div(shape[2], block_queries(tiling_)),
                    tiling_.warps > 0 ? 32 * tiling_.warps : 128, shared_bytes(step_, tiling_)};
    return make_launch(binding, functions[0], grid, Arguments().add(params));
  }

 private:
  Tiling tiling_;
};

}  // namespace

Offers attention_offers(const OfferRequest& request) {
  const Step& step = request.step;
  if (!step.as<AttentionWork>()) return {};
  const auto suits_tensor_cores = [](int64_t depth) { return depth % 8 == 0 && depth <= 128; };
  Offers offers;
  if (request.target.arch >= 80 && step.inputs[0].type == DataType::float16 &&
      suits_tensor_cores(depth_of(step)) && suits_tensor_cores(value_depth_of(step))) {
    for (const Tiling tiling : tensor_core_tilings) {
      if (shared_bytes(step, tiling) > request.target.shared_bytes_per_block) continue;
      // The table's order is the estimate.
      offers.push_back(offer_of<AttentionKernel>(
          step, text("attention_{}x{}", block_queries(tiling), tiling.keys),
          static_cast<double>(offers.size()), tiling));
    }
  }
  offers.push_back(offer_of<AttentionKernel>(step, "attention_plain", plainest_cost, Tiling()));
  return offers;
}

}  // namespace ingot::cuda
