// The tactics for linear layers with a few rows, without tensor cores.
#include "cuda/gemm/tensor_core_conv.h"

namespace ingot::cuda {
namespace {

class Gemv final : public GpuKernel {
 public:
  static constexpr int64_t block_rows = 4;
  static constexpr int64_t warps = 4;

  static bool suits(const Step& step, const ConvDesc& conv, DataType weight_type) {
    return step.inputs[0].type == DataType::float32 && weight_type == DataType::float32 &&
           conv.block_weights == nullptr && conv.is_pointwise() && conv.groups == 1 &&
           conv.channels % vector_elements == 0;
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

class BlockGemv final : public GpuKernel {
 public:
  static constexpr int64_t block_rows = 4;
  static constexpr int64_t warps = 8;

  BlockGemv(const Step& step, DataType weight_type)
      : GpuKernel(step), blocks_(step.conv(), weight_type) {
    sources.push_back(blocks_.configure(Config())
                          .type("Input", step.inputs[0].type)
                          .number("warps", warps)
                          .number("rows", block_rows)
                          .source("gemm/gemv_blocks", epilogue_source(step)));
  }

  std::optional<Packing> packing() const override { return blocks_.packing(); }

  Launch bind(const Binding& binding) const override {
    const ConvParams params = conv_params(step_, binding);
    const Grid grid{
        ceil_div(params.rows, block_rows) * ceil_div(params.filters, BlockLayout::tile_filters),
        warp_size * warps};
    return make_launch(binding, functions[0], grid,
                       Arguments().add(params).add(epilogue_words(step_, binding)));
  }

 private:
  BlockWeights blocks_;
};

Candidates block_gemv_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  if (step.conv().block_weights == nullptr) return {};
  const int64_t rows = step.outputs[0].shape[0].evaluate(request.symbols);
  const bool has_few = rows <= 8 * BlockGemv::block_rows;
  const bool has_tensor_cores = element_bytes(step.inputs[0].type) == 2 &&
                                TensorCoreView::of(step, request.target).has_value();
  const bool is_likely = has_few && !has_tensor_cores;
  return shortlisted(
      {candidate_of<BlockGemv>(step, "gemv_blocks", is_likely ? 0 : baseline_cost * 0.9,
                               activation_type(step.conv(), request.target))},
      is_likely ? 1 : 0);
}

Candidates gemv_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  if (!Gemv::suits(step, step.conv(), activation_type(step.conv(), request.target))) return {};
  const int64_t rows = step.outputs[0].shape[0].evaluate(request.symbols);
  const bool has_few = rows <= 4 * Gemv::block_rows;
  return shortlisted({candidate_of<Gemv>(step, "gemv", has_few ? 0 : 3 * baseline_cost)},
                     has_few ? 1 : 0);
}

const Registered<TacticFamily> gemv_tactics{tactics_for<ConvDesc>(gemv_candidates),
                                            tactics_for<ConvDesc>(block_gemv_candidates)};

}  // namespace
}  // namespace ingot::cuda
