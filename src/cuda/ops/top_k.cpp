#include <algorithm>
#include <cmath>

#include "cuda/kernel.h"
#include "cuda/ops/selection_params.cuh"
#include "plan/steps/selection.h"

namespace ingot::cuda {
namespace {

using formulas::Ranked;

class TopKKernel final : public GpuKernel {
 public:
  TopKKernel(const Step& step, int multiprocessors)
      : GpuKernel(step), multiprocessors_(multiprocessors) {
    const KernelSource source = Config()
                                    .type("Element", step.inputs[0].type)
                                    .flag("wants_largest", step.as<TopKDesc>()->op->wants_largest)
                                    .source("ops/top_k");
    sources = {source, {"top_k_of_parts", source.text}, {"top_k_by_warps", source.text}};
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    const int parts = sizes_at(symbols).parts;
    return step_.problem_size(symbols) * (parts > 1 ? 1 + parts : 1) * sizeof(Ranked);
  }

  Launch bind(const Binding& binding) const override {
    TopKParams params = sizes_at(binding.symbols);
    params.input = binding.inputs[0];
    params.values = binding.outputs[0];
    params.indices = static_cast<int64_t*>(binding.outputs[1]);
    params.room = static_cast<Ranked*>(binding.workspace);
    params.winners = params.room + step_.problem_size(binding.symbols);
    const auto launch = [&](size_t function, const Grid& grid) {
      return make_launch(binding, functions[function], grid, Arguments().add(params));
    };
    // A warp reads the row k times, which beats a block's histograms only where that is little.
    constexpr int64_t most_reads_per_lane = 64;
    if (params.k * (ceil_div(params.length, warp_size) + 2) <= most_reads_per_lane) {
      return launch(2, grid_of(params.rows * warp_size));
    }
    const auto threads_for = [](int64_t entrants) {
      return std::min<int64_t>(round_up(ceil_div(entrants, 4), warp_size), 1024);
    };
    if (params.parts == 1) return launch(0, {params.rows, threads_for(params.length)});
    return in_order({launch(1, {int64_t{params.rows} * params.parts,
                                threads_for(params.length / params.parts)}),
                     launch(0, {params.rows, threads_for(int64_t{params.parts} * params.k)})});
  }

 private:
  TopKParams sizes_at(const SymbolValues& symbols) const {
    const Ints shape = evaluate(step_.inputs[0].shape, symbols);
    const int64_t k = step_.outputs[0].shape[1].evaluate(symbols);
    // This many parts give both kernels the same number of entrants.
    const auto balanced = static_cast<int64_t>(std::sqrt(shape[1] / std::max<int64_t>(k, 1)));
    constexpr int64_t least_part = 4096;
    const int64_t parts = std::min(
        {balanced, shape[1] / least_part, multiprocessors_ / std::max<int64_t>(shape[0], 1)});
    return {.rows = checked_int32(shape[0]),
            .length = checked_int32(shape[1]),
            .k = checked_int32(k),
            .parts = parts >= 3 ? static_cast<int>(parts) : 1};
  }

  int64_t multiprocessors_;
};

Candidates top_k_candidates(const TacticRequest& request) {
  return {candidate_of<TopKKernel>(request.step, "radix_select", baseline_cost,
                                   request.target.multiprocessors)};
}

class ArgExtremeKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "arg_extreme";

  explicit ArgExtremeKernel(const Step& step) : GpuKernel(step), team_(team_for(step)) {
    const ArgExtreme& op = *step.as<ArgExtremeDesc>()->op;
    sources.push_back(Config()
                          .type("Element", step.inputs[0].type)
                          .number("team", team_)
                          .flag("wants_largest", op.wants_largest)
                          .flag("prefers_last", op.prefers_last)
                          .source("ops/arg_extreme"));
  }

  Launch bind(const Binding& binding) const override {
    const Ints shape = evaluate(step_.inputs[0].shape, binding.symbols);
    const RowParams params{binding.inputs[0], binding.outputs[0], shape[0], shape[1], shape[2]};
    return make_launch(binding, functions[0], grid_of(shape[0] * shape[2] * team_),
                       Arguments().add(params));
  }

 private:
  /// Neighbouring threads should read neighbouring elements.
  static int64_t team_for(const Step& step) {
    const Shape& shape = step.inputs[0].shape;
    if (shape[2] != 1) return 1;
    return shape[1].is_static() && shape[1].value() < 2 * warp_size ? 4 : warp_size;
  }

  int64_t team_;
};

const Registered<TacticFamily> top_k_tactics{
    tactics_for<TopKDesc>(top_k_candidates),
    tactics_for<ArgExtremeDesc>(only_candidate<ArgExtremeKernel>)};

}  // namespace
}  // namespace ingot::cuda
