// The tactic for linear layers with a few rows in FP32.
#include "cuda/gemm/conv.h"

namespace ingot::cuda {
namespace {

class Gemv final : public GpuKernel {
 public:
  static constexpr int64_t block_rows = 4;
  static constexpr int64_t warps = 4;

  static bool suits(const Step& step, const ConvDesc& conv, DataType weight_type) {
    return step.inputs[0].type == DataType::float32 && weight_type == DataType::float32 &&
           conv.is_pointwise() && conv.groups == 1 && conv.channels % vector_elements == 0;
  }

  explicit Gemv(const Step& step) : GpuKernel(step) {
    sources.push_back(Config()
                          .number("warps", warps)
                          .number("rows", block_rows)
                          .source("gemm/gemv", epilogue_source(step)));
  }

  std::optional<Packing> packing() const override {
    return Packing{"by filter",
                   [this] { return weights_by_filter(step_.get<ConvDesc>(), DataType::float32); }};
  }

  Launch bind(const Binding& binding) const override {
    const ConvParams params = conv_params(step_, binding);
    const Grid grid{ceil_div(params.rows, block_rows) * ceil_div(params.filters, warps),
                    32 * warps};
    return make_launch(binding, functions[0], grid,
                       Arguments().add(params).add(epilogue_words(step_, binding)));
  }
};

Candidates gemv_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  if (!Gemv::suits(step, step.conv(), activation_type(step.conv(), request.target))) return {};
  const int64_t rows = step.outputs[0].shape[0].evaluate(request.symbols);
  const bool has_few = rows <= 4 * Gemv::block_rows;
  return shortlisted({candidate_of<Gemv>(step, "gemv", has_few ? 0 : 3 * baseline_cost)},
                     has_few ? 1 : 0);
}

const Registered<TacticFamily> gemv_tactics{tactics_for<ConvDesc>(gemv_candidates)};

}  // namespace
}  // namespace ingot::cuda
