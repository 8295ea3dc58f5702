#include <algorithm>

#include "cuda/kernel.h"
#include "plan/steps/pool.h"

namespace ingot::cuda {
namespace {

class PoolKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "pool";

  explicit PoolKernel(const Step& step)
      : GpuKernel(step),
        desc_(step.get<PoolDesc>()),
        width_(vector_width(step.inputs[0].shape[3], step.inputs[0].type)) {
    sources.push_back(Config()
                          .type("Input", step.inputs[0].type)
                          .type("Output", step.outputs[0].type)
                          .number("width", width_)
                          .number("kernel_y", desc_.axes[0].kernel)
                          .number("kernel_x", desc_.axes[1].kernel)
                          .flag("is_max", desc_.kind == PoolKind::max)
                          .flag("counts_padding", desc_.kind == PoolKind::average_with_padding)
                          .source("ops/pool"));
  }

  bool can_run_concurrently() const override { return true; }

  Launch bind(const Binding& binding) const override {
    constexpr int64_t block_threads = 256;
    ImageParams params{binding.inputs[0], binding.outputs[0]};
    std::ranges::copy(evaluate(step_.inputs[0].strides, binding.symbols), params.input_strides);
    params.output_pixel_stride = binding(step_.outputs[0].strides[2]);
    params.threads = checked_int32(step_.problem_size(binding.symbols) / width_);
    params.channels = checked_int32(binding(step_.inputs[0].shape[3]));
    params.y = axis_params(evaluate(desc_.axes[0], binding.symbols));
    params.x = axis_params(evaluate(desc_.axes[1], binding.symbols));
    params.is_reversed = runs_in_reverse(binding);
    params.follows_in_group = binding.follows_in_group;
    return make_launch(binding, functions[0],
                       {ceil_div(params.threads, block_threads), block_threads},
                       Arguments().add(params));
  }

 private:
  const PoolDesc& desc_;
  int64_t width_;
};

const Registered<TacticFamily> pool_tactics{tactics_for<PoolDesc>(only_candidate<PoolKernel>)};

}  // namespace
}  // namespace ingot::cuda
