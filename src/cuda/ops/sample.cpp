#include "cuda/ops/bulk.h"
#include "plan/schedule/bulk_binding.h"

namespace ingot::cuda {
namespace {

/// The channels that one thread makes.
int64_t width_of(const Step& step) {
  return vector_width(step.inputs[0].shape.back(), step.inputs[0].type);
}

Config pixel_config(const Step& step) {
  return Config()
      .type("Input", step.inputs[0].type)
      .type("Output", step.outputs[0].type)
      .number("width", width_of(step));
}

class ResizeKernel final : public GpuKernel {
 public:
  explicit ResizeKernel(const Step& step) : GpuKernel(step), desc_(*step.as<ResizeDesc>()) {
    const formulas::ResizeRule& rule = desc_.op->rule;
    const int64_t taps = rule.antialiases ? 0 : formulas::resize_tap_count(rule, 1, 1);
    sources.push_back(Config().source("ops/resize_taps"));
    sources.push_back(pixel_config(step)
                          .number("taps_y", desc_.entries[0] ? taps : 1)
                          .number("taps_x", taps)
                          .source("ops/resize"));
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    return (taps_of(0, symbols) + taps_of(1, symbols)) * sizeof(formulas::Tap<float>);
  }

  Launch bind(const Binding& binding) const override {
    const Operand& output = step_.outputs[0];
    const auto side = [&](size_t number, int64_t first_tap) -> ResizedSide {
      return {static_cast<formulas::Tap<float>*>(binding.workspace) + first_tap,
              desc_.entries[number].value_or(-1),
              checked_int32(resize_tap_count(desc_, number, binding.symbols)),
              checked_int32(binding(step_.inputs[0].shape[1 + number])),
              checked_int32(binding(output.shape[1 + number]))};
    };
    const ResizeParams params{
        .input = binding.inputs[0],
        .output = binding.outputs[0],
        .threads = checked_int32(step_.problem_size(binding.symbols) / width_of(step_)),
        .channels = binding(output.shape[3]),
        .pixel_stride = binding(output.strides[2]),
        .y = side(0, 0),
        .x = side(1, taps_of(0, binding.symbols)),
        .rule = desc_.op->rule};
    return in_order(
        {make_launch(binding, functions[0], grid_of(int64_t{params.y.output} + params.x.output),
                     Arguments().add(params).add(resize_lists(desc_, binding))),
         make_launch(binding, functions[1], grid_of(params.threads), Arguments().add(params))});
  }

 private:
  int64_t taps_of(size_t side, const SymbolValues& symbols) const {
    return step_.outputs[0].shape[1 + side].evaluate(symbols) *
           resize_tap_count(desc_, side, symbols);
  }

  const ResizeDesc& desc_;
};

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
  explicit SampleKernel(const Step& step) : GpuKernel(step) {
    KernelSource source = pixel_config(step)
                              .flag("reports_places", step.outputs.size() > 1)
                              .member(rule_function(step.as<SampleDesc>()->sampling->rule))
                              .source("ops/sample");
    source.text.insert(0, "#include \"cuda/ops/bulk_params.cuh\"\n");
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

}  // namespace

Candidates sampling_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  if (step.as<ResizeDesc>()) return {candidate_of<ResizeKernel>(step, "resize", 0)};
  if (step.as<SampleDesc>()) return {candidate_of<SampleKernel>(step, "sample", 0)};
  return {};
}

}  // namespace ingot::cuda
