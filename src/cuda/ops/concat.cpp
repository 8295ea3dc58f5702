// Launches the kernel of a Concat of many parts, once for each part.
#include "plan/steps/concat.h"

#include "cuda/kernel.h"

namespace ingot::cuda {
namespace {

class ConcatKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "concat";

  explicit ConcatKernel(const Step& step) : GpuKernel(step) {
    sources.push_back(Config().type("Element", step.outputs[0].type).source("ops/concat"));
  }

  Launch bind(const Binding& binding) const override {
    const ConcatRows rows(step_, binding.symbols);
    const auto bytes = static_cast<int64_t>(element_bytes(step_.outputs[0].type));
    std::vector<Launch> launches;
    for (const ConcatRows::Part& part : rows.parts) {
      const int64_t count = rows.count * part.length;
      launches.push_back(make_launch(binding, functions[0], grid_of(count),
                                     Arguments()
                                         .add(binding.inputs[part.input])
                                         .add(offset_by(binding.outputs[0], part.start * bytes))
                                         .add(count)
                                         .add(part.length)
                                         .add(rows.length)));
    }
    return in_order(std::move(launches));
  }
};

const Registered<TacticFamily> concat_tactics{
    tactics_for<ConcatDesc>(only_candidate<ConcatKernel>)};

}  // namespace
}  // namespace ingot::cuda
