#include "cuda/ops/bulk.h"
#include "plan/schedule/bulk_binding.h"

namespace ingot::cuda {
namespace {

class ScatterKernel final : public GpuKernel {
 public:
  explicit ScatterKernel(const Step& step) : GpuKernel(step) {
    const ScatterDesc& desc = *step.as<ScatterDesc>();
    const DataType type = step.outputs[0].type;
    sources.push_back(
        Config()
            .type("Element", type)
            .type("Index", step.inputs[1].type)
            .type("Word", element_bytes(type) == 8 ? DataType::uint64 : DataType::uint32)
            .number("rank", std::ssize(step.outputs[0].shape))
            .number("depth", std::ssize(desc.sizes))
            .flag("reduces", desc.reduction.has_value())
            .member(text("static INLINE {0} combine({0} a, {0} b) {{ return scalar::{1}(a, b); }}",
                         compute_type_name(type), name_of(desc.reduction.value_or(ScalarOp::add))))
            .source("ops/scatter"));
  }

  Launch bind(const Binding& binding) const override {
    const formulas::ScatterArgs args = scatter_args(step_, binding);
    return make_launch(binding, functions[0], grid_of(args.count),
                       Arguments().add(args).add(fault_of(binding)));
  }
};

}  // namespace

Candidates scatter_candidates(const TacticRequest& request) {
  if (!request.step.as<ScatterDesc>()) return {};
  return {candidate_of<ScatterKernel>(request.step, "scatter", 0)};
}

}  // namespace ingot::cuda
