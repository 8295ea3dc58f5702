// Convolutions and GEMMs without tensor cores: true FP32, and the check on the others.
#include "cuda/gemm/matmul_params.cuh"
#include "cuda/gemm/tensor_core_conv.h"
#include "plan/steps/conv.h"
#include "plan/steps/matmul.h"

namespace ingot::cuda {
namespace {

constexpr int64_t block_threads = 256;

class SimtConv final : public GpuKernel {
 public:
  SimtConv(const Step& step, DataType weight_type, int64_t tile)
      : GpuKernel(step), conv_(step.conv()), weight_type_(weight_type), tile_(tile) {
    sources.push_back(Config()
                          .number("tile", tile)
                          .type("Input", step.inputs[0].type)
                          .type("Weight", weight_type)
                          .flag("is_pointwise", conv_.is_pointwise())
                          .source("gemm/conv_simt", epilogue_source(step)));
  }

  std::optional<Packing> packing() const override {
    return Packing{"by tap", [this] { return weights_by_tap(conv_, weight_type_); }};
  }

  Launch bind(const Binding& binding) const override {
    const ConvParams params = conv_params(step_, binding);
    const Grid grid{.blocks = ceil_div(params.rows, tile_) * ceil_div(params.filters, tile_),
                    .threads = block_threads,
                    .layers = conv_.groups};
    return make_launch(binding, functions[0], grid,
                       Arguments().add(params).add(epilogue_words(step_, binding)));
  }

 private:
  const ConvDesc& conv_;
  DataType weight_type_;
  int64_t tile_;
};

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

class SimtMatMul final : public GpuKernel {
 public:
  SimtMatMul(const Step& step, int64_t tile) : GpuKernel(step), tile_(tile) {
    sources.push_back(Config()
                          .number("tile", tile)
                          .type("Input", step.inputs[0].type)
                          .type("Output", step.outputs[0].type)
                          .source("gemm/matmul_simt"));
  }

  Launch bind(const Binding& binding) const override {
    const Ints shape = evaluate(step_.outputs[0].shape, binding.symbols);
    const MatMulParams params{stack_params(step_.inputs[0], binding.inputs[0], binding),
                              stack_params(step_.inputs[1], binding.inputs[1], binding),
                              binding.outputs[0],
                              checked_int32(shape[1]),
                              checked_int32(shape[2]),
                              checked_int32(shape[3]),
                              checked_int32(binding(step_.inputs[0].shape[3]))};
    const int64_t tiles = ceil_div(shape[2], tile_) * ceil_div(shape[3], tile_);
    return make_launch(binding, functions[0], {shape[0] * shape[1] * tiles, block_threads},
                       Arguments().add(params));
  }

 private:
  int64_t tile_;
};

/// The large tile reads half as much, so it comes first once there are enough to fill the GPU.
double large_tile_cost(const TacticRequest& request) {
  const Operand& output = request.step.outputs[0];
  const int64_t tiles = request.step.problem_size(request.symbols) / (int64_t{128} * 128);
  const bool is_wide = output.shape.back().evaluate(request.symbols) >= 128;
  return baseline_cost * (is_wide && tiles >= request.target.multiprocessors ? 0.5 : 2);
}

Candidates simt_conv_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const auto* conv = step.as<ConvDesc>();
  if (conv == nullptr) return {};
  const DataType type = activation_type(*conv, request.target);
  Candidates candidates{candidate_of<SimtConv>(step, "simt_64", baseline_cost, type, 64)};
  if (!TensorCoreView::of(step, request.target) && conv->group_filters() > 64) {
    candidates.push_back(
        candidate_of<SimtConv>(step, "simt_128", large_tile_cost(request), type, 128));
  }
  if (Gemv::suits(step, *conv, type)) {
    const int64_t rows = step.outputs[0].shape[0].evaluate(request.symbols);
    const bool has_few = rows <= 4 * Gemv::block_rows;
    candidates.push_back(candidate_of<Gemv>(step, "gemv", has_few ? 0 : 3 * baseline_cost));
    candidates.back().tactic.is_shortlisted = has_few;
  }
  return candidates;
}

Candidates matmul_candidates(const TacticRequest& request) {
  return {candidate_of<SimtMatMul>(request.step, "simt_64", baseline_cost, 64),
          candidate_of<SimtMatMul>(request.step, "simt_128", large_tile_cost(request), 128)};
}

const Registered<TacticFamily> conv_simt_tactics{tactics_for<ConvDesc>(simt_conv_candidates),
                                                 tactics_for<MatMulDesc>(matmul_candidates)};

}  // namespace
}  // namespace ingot::cuda
