// Max and average pools in FP32, a row of the output at a time.
#include "plan/steps/pool.h"
#include "cpu/int8/integer.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

class PoolKernel final : public Kernel {
 public:
  explicit PoolKernel(const StepContext& context)
      : step_(context.step), kernels_(context.kernels), pool_(context.pool) {}

  Launch bind(const Binding& binding) const override {
    const auto& desc = step_.get<PoolDesc>();
    const Ints shape = evaluate(step_.inputs[0].shape, binding.symbols);
    const auto* input = static_cast<const float*>(binding.inputs[0]);
    auto* output = static_cast<float*>(binding.outputs[0]);
    const int64_t channels = shape[3];
    const Sweep vertical = sweep_of(desc.axes[0], binding.symbols);
    const Sweep horizontal = sweep_of(desc.axes[1], binding.symbols);
    const int64_t lines = shape[0] * vertical.output;
    const int64_t image_floats = vertical.input * horizontal.input * channels;
    const int64_t line_floats = horizontal.output * channels;
    const PoolKind kind = desc.kind;
    const auto run_line = [=, this](int64_t line) {
      const WindowJob job{.image = input + line / vertical.output * image_floats,
                          .pixel_stride = channels,
                          .channels = channels,
                          .vertical = vertical,
                          .horizontal = horizontal,
                          .row = line % vertical.output,
                          .destination = {output + line * line_floats, channels}};
      if (kind == PoolKind::max) return kernels_.max_pool(job);
      kernels_.average_pool(job, kind == PoolKind::average_with_padding);
    };
    return [=, this] {
      for_each_range(pool_, lines, line_floats * vertical.kernel, [&](Range range, int /*worker*/) {
        for (int64_t line = range.begin; line < range.end; ++line) run_line(line);
      });
    };
  }

 private:
  const Step& step_;
  const Kernels& kernels_;
  ThreadPool& pool_;
};

/// Pools of 8-bit values are in `cpu/int8/`.
TacticFamily float_pool_family() {
  TacticFamily family = kernel_for<PoolDesc>(make_kernel<PoolKernel>);
  family.tactics = [](const StepContext& context, const SymbolValues& symbols) {
    return is_integer_step(context.step) ? std::vector<Tactic>() : only_tactic(context, symbols);
  };
  return family;
}

const Registered<TacticFamily> pool_tactics{float_pool_family()};

}  // namespace
}  // namespace ingot::cpu
