// Rotary embedding of interleaved pairs, or of a part of each head.
#include "plan/steps/rotary.h"

#include "cuda/kernel.h"
#include "cuda/ops/rotary_params.cuh"

namespace ingot::cuda {
namespace {

/// The widest vector that all rows and both halves start on.
int64_t features_per_thread(const Step& step) {
  const auto& desc = step.get<RotaryDesc>();
  int64_t width = vector_width(step.outputs[0].shape[3], step.inputs[0].type);
  const auto fit = [&](const Dim& start) {
    while (!start.is_multiple_of(width)) width /= 2;
  };
  fit(desc.is_interleaved ? desc.width : desc.width / 2);
  for (const Operand& input : step.inputs) {
    fit(input.offset);
    for (size_t axis = 0; axis < 3; ++axis) {
      if (input.shape[axis] != 1) fit(input.strides[axis]);
    }
  }
  return width;
}

class RotaryKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "rotary";

  explicit RotaryKernel(const Step& step) : GpuKernel(step), width_(features_per_thread(step)) {
    const auto& desc = step.get<RotaryDesc>();
    sources.push_back(Config()
                          .type("Input", step.inputs[0].type)
                          .type("Cosine", step.inputs[1].type)
                          .type("Sine", step.inputs[2].type)
                          .type("Output", step.outputs[0].type)
                          .number("width", width_)
                          .number("head_size", step.outputs[0].shape[3].value())
                          .number("rotated_width", desc.width)
                          .flag("is_interleaved", desc.is_interleaved)
                          .flag("has_entry_per_pair", desc.has_entry_per_pair(step))
                          .source("ops/rotary"));
  }

  Launch bind(const Binding& binding) const override {
    const auto input = [&](size_t i) {
      return stack_params(step_.inputs[i], binding.inputs[i], binding);
    };
    const auto count = [](int64_t size) { return static_cast<unsigned>(checked_int32(size)); };
    const Shape& shape = step_.outputs[0].shape;
    const RotaryParams params{.x = input(0),
                              .cosines = input(1),
                              .sines = input(2),
                              .output = binding.outputs[0],
                              .inner = count(binding(shape[1])),
                              .rows = count(binding(shape[2])),
                              .threads = count(binding(product(shape)) / width_),
                              .is_reversed = runs_in_reverse(binding)};
    return make_launch(binding, functions[0], grid_of(params.threads), Arguments().add(params));
  }

 private:
  int64_t width_;
};

const Registered<TacticFamily> rotary_tactics{
    tactics_for<RotaryDesc>(only_candidate<RotaryKernel>)};

}  // namespace
}  // namespace ingot::cuda
