// Range. Each element is computed afresh in 64 bits, so no error builds up.
#include "plan/steps/range.h"

#include "cpu/ops/stored_type.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

class RangeKernel final : public Kernel {
 public:
  explicit RangeKernel(const StepContext& context) : list_(context.step.outputs[0]) {}

  Launch bind(const Binding& binding) const override {
    return with_stored_type(list_.type, [&]<class T>(T) -> Launch {
      using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
      const auto* start = static_cast<const T*>(binding.inputs[0]);
      const auto* delta = static_cast<const T*>(binding.inputs[1]);
      auto* list = static_cast<T*>(binding.outputs[0]);
      return [=, count = binding(list_.shape[0])] {
        const auto first = static_cast<Wide>(+*start);
        const auto step = static_cast<Wide>(+*delta);
        for (int64_t i = 0; i < count; ++i) list[i] = static_cast<T>(first + Wide(i) * step);
      };
    });
  }

 private:
  const Operand& list_;
};

const Registered<TacticFamily> range_tactics{kernel_for<RangeDesc>(make_kernel<RangeKernel>)};

}  // namespace
}  // namespace ingot::cpu
