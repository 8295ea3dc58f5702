// Launches the integer functions that generated kernels leave out.
#include "cuda/kernel.h"
#include "plan/steps/exact_elementwise.h"

namespace ingot::cuda {
namespace {

class IntegerArithmeticKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "integer_arithmetic";

  explicit IntegerArithmeticKernel(const Step& step) : GpuKernel(step) {
    const auto& desc = step.get<ExactElementwiseDesc>();
    const char* function = desc.divides_integers() ? name_of(desc.function.op) : "integer_power";
    sources.push_back(
        Config()
            .type("Left", step.inputs[0].type)
            .type("Right", step.inputs[1].type)
            .number("rank", std::ssize(step.outputs[0].shape))
            .flag("divides", desc.divides_integers())
            .member(text("static INLINE Left apply(Left a, Right b) {{ return scalar::{}(a, b); }}",
                         function))
            .source("ops/integer_arithmetic"));
  }

  Launch bind(const Binding& binding) const override {
    Ints walk = evaluate(step_.outputs[0].shape, binding.symbols);
    const int64_t count = product(walk);
    for (const Operand& input : step_.inputs) {
      for (const Dim& stride : input.strides) walk.push_back(binding(stride));
    }
    walk.insert(walk.end(), {count, as_word(binding.inputs[0]), as_word(binding.inputs[1]),
                             as_word(binding.outputs[0])});
    return make_launch(binding, functions[0], grid_of(count),
                       Arguments().add(walk).add(fault_of(binding)));
  }
};

const Registered<TacticFamily> integer_arithmetic_tactics{
    tactics_for<ExactElementwiseDesc>(only_candidate<IntegerArithmeticKernel>)};

}  // namespace
}  // namespace ingot::cuda
