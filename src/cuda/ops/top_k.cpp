#include <algorithm>

#include "cuda/kernel.h"
#include "cuda/ops/selection_params.cuh"
#include "plan/steps/selection.h"

namespace ingot::cuda {
namespace {

using formulas::Ranked;

class TopKKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "radix_select";

  explicit TopKKernel(const Step& step) : GpuKernel(step) {
    sources.push_back(Config()
                          .type("Element", step.inputs[0].type)
                          .flag("wants_largest", step.as<TopKDesc>()->op->wants_largest)
                          .source("ops/top_k"));
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    return step_.problem_size(symbols) * sizeof(Ranked);
  }

  Launch bind(const Binding& binding) const override {
    const Shape& shape = step_.inputs[0].shape;
    const TopKParams params{binding.inputs[0],
                            binding.outputs[0],
                            static_cast<int64_t*>(binding.outputs[1]),
                            static_cast<Ranked*>(binding.workspace),
                            checked_int32(binding(shape[1])),
                            checked_int32(binding(step_.outputs[0].shape[1]))};
    const int64_t threads =
        std::min<int64_t>(round_up(ceil_div(params.length, 4), warp_size), 1024);
    return make_launch(binding, functions[0], {binding(shape[0]), threads},
                       Arguments().add(params));
  }
};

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
    tactics_for<TopKDesc>(only_candidate<TopKKernel>),
    tactics_for<ArgExtremeDesc>(only_candidate<ArgExtremeKernel>)};

}  // namespace
}  // namespace ingot::cuda
