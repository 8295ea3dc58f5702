#include "plan/steps/scatter.h"

#include <algorithm>

#include "cuda/codegen/pointwise_source.h"

namespace ingot::cuda {
namespace {

/// How many neighbouring updates share their index, and stay aligned neighbours.
int64_t scatter_run(const Step& step) {
  constexpr int64_t run = 4;
  const Operand& output = step.outputs[0];
  const size_t last = output.shape.size() - 1;
  const auto keeps_alignment = [](const Dim& stride) { return stride.is_multiple_of(run); };
  const bool has_runs =
      output.shape[last].is_multiple_of(run) && step.inputs[1].strides[last] == 0 &&
      moves_as_vector(step.inputs[0], last, run) && moves_as_vector(output, last, run) &&
      std::ranges::all_of(step.get<ScatterDesc>().strides, keeps_alignment);
  return has_runs ? run : 1;
}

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
            .number("run", scatter_run(step))
            .flag("reduces", desc.reduction.has_value())
            .member(text("static INLINE {0} combine({0} a, {0} b) {{ return scalar::{1}(a, b); }}",
                         compute_type_name(type), name_of(desc.reduction.value_or(ScalarOp::add))))
            .source("ops/scatter"));
  }

  bool can_run_concurrently() const override { return true; }

  Launch bind(const Binding& binding) const override {
    const formulas::ScatterArgs args = scatter_args(step_, binding);
    return make_launch(binding, functions[0], grid_of(args.count / scatter_run(step_)),
                       Arguments().add(args).add(fault_of(binding)).add(binding.follows_in_group));
  }
};

const Registered<TacticFamily> scatter_tactics{
    tactics_for<ScatterDesc>(only_candidate<ScatterKernel>)};

}  // namespace
}  // namespace ingot::cuda
