// Launches the FFT, whose length may change from one binding to the next.
#include <algorithm>

#include "cuda/kernel.h"
#include "cuda/ops/fft_params.cuh"
#include "plan/steps/dft.h"
#include "plan/steps/fft_plan.h"

namespace ingot::cuda {
namespace {

using Point = formulas::Complex<float>;

class FftKernel final : public GpuKernel {
 public:
  FftKernel(const Step& step, const Target& target) : GpuKernel(step), target_(target) {
    sources.push_back(Config()
                          .type("Input", step.inputs[0].type)
                          .type("Output", step.outputs[0].type)
                          .source("ops/fft"));
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    const int64_t bytes = room_bytes(plan_fft(step_.get<DftDesc>().length.evaluate(symbols)));
    if (bytes <= target_.shared_bytes_per_block) return 0;
    const Shape& shape = step_.outputs[0].shape;
    return checked_multiply(bytes, (shape[0] * shape[1]).evaluate(symbols));
  }

  Launch bind(const Binding& binding) const override {
    FftParams params{.args = dft_args(step_, binding)};
    const formulas::FftPlan& plan = params.args.plan;
    const Tensor host_table = fft_table(plan, DataType::float32);
    const Memory table = GpuQueue::of(binding).gpu.allocate(host_table.byte_count());
    binding.queue.upload(table.get(), host_table.data(), host_table.byte_count());
    params.table = static_cast<const Point*>(table.get());
    const Launch launch = room_bytes(plan) <= target_.shared_bytes_per_block
                              ? in_shared_memory(params, binding)
                              : stage_by_stage(params, binding);
    return [launch, table] { launch(); };
  }

 private:
  static int64_t room_bytes(const formulas::FftPlan& plan) {
    return 2 * int64_t{sizeof(Point)} * plan.size;
  }

  Launch in_shared_memory(FftParams params, const Binding& binding) const {
    constexpr int64_t block_points = 2048;
    const int64_t size = params.args.plan.size;
    const int64_t signals = std::clamp<int64_t>(params.args.signals / target_.multiprocessors, 1,
                                                std::max<int64_t>(block_points / size, 1));
    params.block_signals = static_cast<int>(signals);
    params.end_stage = fft_stages(params.args.plan);
    const Grid grid{
        .blocks = ceil_div(params.args.signals, signals),
        .threads = std::min<int64_t>(round_up(ceil_div(signals * size, 4), warp_size), 1024),
        .shared_bytes = signals * room_bytes(params.args.plan)};
    return make_launch(binding, functions[0], grid, Arguments().add(params));
  }

  Launch stage_by_stage(FftParams params, const Binding& binding) const {
    const Grid grid =
        grid_of(ceil_div(checked_int32(params.args.signals * params.args.plan.size), 2));
    params.room = static_cast<Point*>(binding.workspace);
    std::vector<Launch> launches;
    for (; params.first_stage < fft_stages(params.args.plan); ++params.first_stage) {
      params.end_stage = params.first_stage + 1;
      launches.push_back(make_launch(binding, functions[0], grid, Arguments().add(params)));
    }
    return in_order(std::move(launches));
  }

  Target target_;
};

Candidates fft_candidates(const TacticRequest& request) {
  return {candidate_of<FftKernel>(request.step, "stockham", baseline_cost, request.target)};
}

const Registered<TacticFamily> fft_tactics{tactics_for<DftDesc>(fft_candidates)};

}  // namespace
}  // namespace ingot::cuda
