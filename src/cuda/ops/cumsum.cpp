// Tactics for cumulative sums: a thread, a warp or a block for each line.
#include <algorithm>

#include "cuda/kernel.h"
#include "plan/steps/cumsum.h"

namespace ingot::cuda {
namespace {

class CumSumKernel final : public GpuKernel {
 public:
  CumSumKernel(const Step& step, int64_t team) : GpuKernel(step), team_(team) {
    const auto& desc = step.get<CumSumDesc>();
    const DataType type = step.inputs[0].type;
    sources.push_back(Config()
                          .type("Input", type)
                          .type("Output", step.outputs[0].type)
                          .type("Total", is_floating(type) ? DataType::float64 : DataType::int64)
                          .number("team", team)
                          .flag("is_exclusive", desc.is_exclusive)
                          .flag("is_reversed", desc.is_reversed)
                          .source("ops/cumsum"));
  }

  Launch bind(const Binding& binding) const override {
    const Ints shape = evaluate(step_.inputs[0].shape, binding.symbols);
    const RowParams params{binding.inputs[0], binding.outputs[0], shape[0], shape[1], shape[2]};
    const int64_t threads = std::max(team_, 4 * warp_size);
    return make_launch(binding, functions[0],
                       {ceil_div(params.outer * params.inner * team_, threads), threads},
                       Arguments().add(params));
  }

 private:
  int64_t team_;
};

Candidates cumsum_candidates(const TacticRequest& request) {
  const Ints shape = evaluate(request.step.inputs[0].shape, request.symbols);
  const int64_t lines = shape[0] * shape[2];
  // Neighbouring threads then read neighbouring elements.
  const bool suits_threads = shape[1] <= 16 || (shape[2] >= 16 && lines >= 4 * shape[1]);
  const bool suits_blocks = shape[1] >= 2048 && lines < 1024;
  return shortlisted(
      {candidate_of<CumSumKernel>(request.step, "cumsum_threads", suits_threads ? 0 : 3, 1),
       candidate_of<CumSumKernel>(request.step, "cumsum", 1, warp_size),
       candidate_of<CumSumKernel>(request.step, "cumsum_blocks", suits_blocks ? 0 : 2, 512)},
      2);
}

const Registered<TacticFamily> cumsum_tactics{tactics_for<CumSumDesc>(cumsum_candidates)};

}  // namespace
}  // namespace ingot::cuda
