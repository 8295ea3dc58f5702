// LogCumSumExp on the CPU. The threads share out the lanes.
#include "ops/math/log_cum_sum_exp.h"

#include "cpu/tactics.h"
#include "plan/steps/node.h"

namespace ingot::cpu {
namespace {

class LogCumSumExpKernel final : public Kernel {
 public:
  explicit LogCumSumExpKernel(const StepContext& context) : context_(context) {}

  Launch bind(const Binding& binding) const override {
    const Step& step = context_.step;
    const Lanes lanes =
        operator_of<LogCumSumExp>(step).lanes_of(evaluate(step.inputs[0].shape, binding.symbols));
    const auto* x = static_cast<const float*>(binding.inputs[0]);
    auto* y = static_cast<float*>(binding.outputs[0]);
    const auto scan = [=](Range range, int /*worker*/) {
      for (int64_t lane = range.begin; lane < range.end; ++lane) {
        double total = -std::numeric_limits<double>::infinity();
        for (int64_t i = 0, at = lanes.index(lane, 0); i < lanes.length; ++i, at += lanes.inner) {
          total = log_add_exp<double>(total, x[at]);
          y[at] = static_cast<float>(total);
        }
      }
    };
    return [=, this] { for_each_range(context_.pool, lanes.count(), lanes.length, scan); };
  }

 private:
  StepContext context_;
};

const Registered<TacticFamily> log_cum_sum_exp_tactics{
    kernel_for<LogCumSumExp>(make_kernel<LogCumSumExpKernel>)};

}  // namespace
}  // namespace ingot::cpu
