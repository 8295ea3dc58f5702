// Launches the kernel of Range.
#include "plan/steps/range.h"

#include "cuda/kernel.h"

namespace ingot::cuda {
namespace {

class RangeKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "range";

  explicit RangeKernel(const Step& step) : GpuKernel(step) {
    const DataType type = step.outputs[0].type;
    sources.push_back(Config()
                          .type("Element", type)
                          .type("Number", is_floating(type) ? DataType::float64 : DataType::uint64)
                          .source("ops/range"));
  }

  Launch bind(const Binding& binding) const override {
    const int64_t count = binding(step_.outputs[0].shape[0]);
    return make_launch(binding, functions[0], grid_of(count),
                       Arguments()
                           .add(binding.inputs[0])
                           .add(binding.inputs[1])
                           .add(binding.outputs[0])
                           .add(count));
  }
};

const Registered<TacticFamily> range_tactics{tactics_for<RangeDesc>(only_candidate<RangeKernel>)};

}  // namespace
}  // namespace ingot::cuda
