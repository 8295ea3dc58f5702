// Resize: one kernel lists the taps of each row and column, and a second applies them.
#include "plan/steps/resize.h"

#include "cuda/kernel.h"
#include "cuda/ops/pixel_config.h"
#include "cuda/ops/resize_params.cuh"

namespace ingot::cuda {
namespace {

class ResizeKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "resize";

  explicit ResizeKernel(const Step& step) : GpuKernel(step), desc_(step.get<ResizeDesc>()) {
    const formulas::ResizeRule& rule = desc_.op->rule;
    const int64_t taps = rule.antialiases ? 0 : formulas::resize_tap_count(rule, 1, 1);
    sources.push_back(Config().source("ops/resize_taps"));
    sources.push_back(pixel_config(step)
                          .number("images", thread_images())
                          .number("taps_y", desc_.entries[0] ? taps : 1)
                          .number("taps_x", taps)
                          .source("ops/resize"));
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    return (taps_of(0, symbols) + taps_of(1, symbols)) * sizeof(formulas::Tap<float>);
  }

  Launch bind(const Binding& binding) const override {
    const Operand& output = step_.outputs[0];
    const auto side = [&](size_t number, int64_t first_tap) -> ResizedSide {
      return {static_cast<formulas::Tap<float>*>(binding.workspace) + first_tap,
              desc_.entries[number].value_or(-1),
              checked_int32(resize_tap_count(desc_, number, binding.symbols)),
              checked_int32(binding(step_.inputs[0].shape[1 + number])),
              checked_int32(binding(output.shape[1 + number]))};
    };
    const int64_t images = binding(output.shape[0]);
    const int64_t image_threads = step_.problem_size(binding.symbols) / images / width_of(step_);
    const ResizeParams params{
        .input = binding.inputs[0],
        .output = binding.outputs[0],
        .threads = checked_int32(ceil_div(images, thread_images()) * image_threads),
        .images = checked_int32(images),
        .channels = binding(output.shape[3]),
        .input_pixel_stride = binding(step_.inputs[0].strides[2]),
        .pixel_stride = binding(output.strides[2]),
        .y = side(0, 0),
        .x = side(1, taps_of(0, binding.symbols)),
        .rule = desc_.op->rule};
    return in_order(
        {make_launch(binding, functions[0], grid_of(int64_t{params.y.output} + params.x.output),
                     Arguments().add(params).add(resize_lists(desc_, binding))),
         make_launch(binding, functions[1], grid_of(params.threads), Arguments().add(params))});
  }

 private:
  /// Narrow threads would spend their time on finding their pixel and its taps.
  int64_t thread_images() const { return width_of(step_) > 2 ? 1 : 8 / width_of(step_); }

  int64_t taps_of(size_t side, const SymbolValues& symbols) const {
    return step_.outputs[0].shape[1 + side].evaluate(symbols) *
           resize_tap_count(desc_, side, symbols);
  }

  const ResizeDesc& desc_;
};

const Registered<TacticFamily> resize_tactics{
    tactics_for<ResizeDesc>(only_candidate<ResizeKernel>)};

}  // namespace
}  // namespace ingot::cuda
