// Launches the reductions and scans in 64 bits.
#include "plan/steps/row_fold.h"

#include <algorithm>

#include "cuda/kernel.h"

namespace ingot::cuda {
namespace {

class RowFoldKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "row_fold";

  explicit RowFoldKernel(const Step& step)
      : GpuKernel(step), identity_(step.get<RowFoldDesc>().identity(step.inputs[0].type)) {
    const auto& desc = step.get<RowFoldDesc>();
    sources.push_back(
        Config()
            .type("Input", step.inputs[0].type)
            .type("Output", step.outputs[0].type)
            .type("Total", identity_.type())
            .member(
                text("static INLINE Total combine(Total a, Total b) {{ return scalar::{}(a, b); }}",
                     name_of(desc.op)))
            .flag("is_mean", desc.is_mean)
            .flag("is_scan", desc.is_scan)
            .flag("is_exclusive", desc.is_exclusive)
            .flag("is_reversed", desc.is_reversed)
            .source("ops/row_fold"));
  }

  Launch bind(const Binding& binding) const override {
    const Ints shape = evaluate(step_.inputs[0].shape, binding.symbols);
    const int64_t threads =
        std::clamp<int64_t>(round_up(ceil_div(shape[1], 4), warp_size), warp_size, 1024);
    return make_launch(binding, functions[0], {shape[0], threads},
                       Arguments()
                           .add(binding.inputs[0])
                           .add(binding.outputs[0])
                           .add(shape[1])
                           .add(*identity_.data<int64_t>()));
  }

 private:
  Tensor identity_;
};

const Registered<TacticFamily> row_fold_tactics{
    tactics_for<RowFoldDesc>(only_candidate<RowFoldKernel>)};

}  // namespace
}  // namespace ingot::cuda
