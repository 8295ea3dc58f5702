#include <algorithm>

#include "cuda/ops/bulk.h"
#include "plan/schedule/bulk_binding.h"

namespace ingot::cuda {
namespace {

using formulas::Ranked;

constexpr int64_t warp_size = 32;

class TopKKernel final : public GpuKernel {
 public:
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

class NmsKernel final : public GpuKernel {
 public:
  explicit NmsKernel(const Step& step) : GpuKernel(step) {
    sources = {Config().source("ops/nms"), Config().source("ops/nms_list")};
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    const Ints shape = evaluate(step_.inputs[NonMaxSuppression::scores].shape, symbols);
    return product(shape) * sizeof(Ranked) + shape[0] * shape[1] * sizeof(int);
  }

  Launch bind(const Binding& binding) const override {
    constexpr int64_t block_threads = 512;
    const formulas::Detections found = detections_of(step_, binding);
    auto* room = static_cast<Ranked*>(binding.workspace);
    const NmsParams params{
        found, room, reinterpret_cast<int*>(room + found.lanes() * checked_int32(found.count)),
        static_cast<int64_t*>(binding.outputs[0]), static_cast<int64_t*>(binding.outputs[1])};
    const int64_t blocks = std::max<int64_t>(found.lanes(), 1);
    return in_order(
        {make_launch(binding, functions[0], {blocks, block_threads}, Arguments().add(params)),
         make_launch(binding, functions[1], {blocks, warp_size}, Arguments().add(params))});
  }
};

}  // namespace

Candidates selection_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  if (step.as<TopKDesc>()) return {candidate_of<TopKKernel>(step, "radix_select", 0)};
  if (step.as<ArgExtremeDesc>()) return {candidate_of<ArgExtremeKernel>(step, "arg_extreme", 0)};
  if (step.as<NmsDesc>()) return {candidate_of<NmsKernel>(step, "nms", 0)};
  return {};
}

}  // namespace ingot::cuda
