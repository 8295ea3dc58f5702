// LogCumSumExp on the GPU. A block scans one lane, a stretch at a time.
#include "ops/math/log_cum_sum_exp.h"

#include "cuda/kernel.h"
#include "plan/steps/node.h"

namespace ingot::cuda {
namespace {

constexpr const char* kernel_text = R"(
INLINE float log_add_exp(float a, float b) {
  return fmaxf(a, b) + log1pf(expf(a == b ? 0 : -fabsf(a - b)));
}

extern "C" __global__ void __launch_bounds__(256)
    log_cum_sum_exp(const Input* x, Output* y, i64 length, i64 inner) {
  const i64 start = blockIdx.x / inner * length * inner + blockIdx.x % inner;
  wait_for_previous_step();
  float carried = -infinity();
  for (i64 first = 0; first < length; first += blockDim.x) {
    const i64 i = first + threadIdx.x;
    const float value = i < length ? widen(x[start + i * inner]) : -infinity();
    const Scanned<float> scanned = scan_block(value, -infinity(), log_add_exp);
    const float result = log_add_exp(carried, log_add_exp(scanned.exclusive, value));
    if (i < length) y[start + i * inner] = Stored<Output>::narrow(result);
    carried = log_add_exp(carried, scanned.total);
  }
}
)";

class LogCumSumExpKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "block_scan";

  explicit LogCumSumExpKernel(const Step& step) : GpuKernel(step) {
    const std::string head =
        text("#include \"cuda/ops/block_scan.cuh\"\nusing Input = {};\nusing Output = {};\n",
             stored_name(step.inputs[0].type), stored_name(step.outputs[0].type));
    sources.push_back({"log_cum_sum_exp", head + kernel_text});
  }

  Launch bind(const Binding& binding) const override {
    const Lanes lanes =
        operator_of<LogCumSumExp>(step_).lanes_of(evaluate(step_.inputs[0].shape, binding.symbols));
    const Grid grid{.blocks = lanes.count(),
                    .threads = std::min<int64_t>(round_up(lanes.length, warp_size), 256)};
    return make_launch(binding, functions[0], grid,
                       Arguments()
                           .add(binding.inputs[0])
                           .add(binding.outputs[0])
                           .add(lanes.length)
                           .add(lanes.inner));
  }
};

const Registered<TacticFamily> log_cum_sum_exp_tactics{
    tactics_for<LogCumSumExp>(only_candidate<LogCumSumExpKernel>)};

}  // namespace
}  // namespace ingot::cuda
