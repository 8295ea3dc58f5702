#include "plan/steps/scatter.h"

#include "cuda/kernel.h"

namespace ingot::cuda {
namespace {

class ScatterKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "scatter";

  explicit ScatterKernel(const Step& step) : GpuKernel(step) {
    const ScatterDesc& desc = step.get<ScatterDesc>();
    const DataType type = step.outputs[0].type;
    const DataType word = element_bytes(type) == 8 ? DataType::uint64 : DataType::uint32;
    const DataType addend = is_floating(type) && element_bytes(type) >= 4 ? type : word;
    sources.push_back(
        Config()
            .type("Element", type)
            .type("Index", step.inputs[1].type)
            .type("Word", word)
            .type("Addend", addend)
            .flag("adds_natively", desc.reduction == ScalarOp::add && element_bytes(type) >= 4)
            .number("rank", std::ssize(step.outputs[0].shape))
            .number("depth", std::ssize(desc.sizes))
            .flag("reduces", desc.reduction.has_value())
            .member(text("static INLINE {0} combine({0} a, {0} b) {{ return scalar::{1}(a, b); }}",
                         compute_type_name(type), name_of(desc.reduction.value_or(ScalarOp::add))))
            .source("ops/scatter"));
  }

  bool can_run_concurrently() const override { return true; }

  Launch bind(const Binding& binding) const override {
    const formulas::ScatterArgs args = scatter_args(step_, binding);
    return make_launch(binding, functions[0], grid_of(args.count),
                       Arguments().add(args).add(fault_of(binding)).add(binding.follows_in_group));
  }
};

const Registered<TacticFamily> scatter_tactics{
    tactics_for<ScatterDesc>(only_candidate<ScatterKernel>)};

}  // namespace
}  // namespace ingot::cuda
