#include "plan/steps/sample.h"

#include "cuda/kernel.h"
#include "cuda/ops/pixel_config.h"
#include "cuda/ops/sample_params.cuh"

namespace ingot::cuda {
namespace {

/// As source, so that the compiler keeps only this rule's code.
std::string rule_function(const formulas::SamplingRule& rule) {
  return text(
      "using Rule = ingot::formulas::SamplingRule;\n"
      "  static INLINE Rule rule() {{ return {{Rule::Kind({}), {}, {}, "
      "ingot::formulas::Interpolation({}), Rule::Padding({}), {}, {}, {}, {}, "
      "__uint_as_float({}u)}}; }}",
      static_cast<int>(rule.kind), rule.rank, rule.takes_largest, static_cast<int>(rule.mode),
      static_cast<int>(rule.padding), rule.aligns_corners, rule.counts_padding,
      rule.counts_columns_first, rule.samples, formulas::bits_of(rule.scale));
}

class SampleKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "sample";

  explicit SampleKernel(const Step& step) : GpuKernel(step) {
    KernelSource source = pixel_config(step)
                              .flag("reports_places", step.outputs.size() > 1)
                              .member(rule_function(step.as<SampleDesc>()->sampling->rule))
                              .source("ops/sample");
    source.text.insert(0, "#include \"cuda/ops/sample_params.cuh\"\n");
    sources.push_back(source);
  }

  Launch bind(const Binding& binding) const override {
    const SampleParams params{
        .input = binding.inputs[0],
        .output = binding.outputs[0],
        .places = static_cast<int64_t*>(binding.outputs.back()),
        .threads = checked_int32(step_.problem_size(binding.symbols) / width_of(step_)),
        .input_pixels = binding(step_.inputs[0].shape[1]),
        .channels = binding(step_.inputs[0].shape[2]),
        .args = sampling_args(step_, binding),
        .fault = fault_of(binding)};
    return make_launch(binding, functions[0], grid_of(params.threads), Arguments().add(params));
  }
};

const Registered<TacticFamily> sample_tactics{
    tactics_for<SampleDesc>(only_candidate<SampleKernel>)};

}  // namespace
}  // namespace ingot::cuda
