// Convolutions and linear layers without tensor cores: true FP32, and the check on the others.
#include "cuda/gemm/tensor_core_conv.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {
namespace {

constexpr int64_t block_threads = 256;

class SimtConv final : public GpuKernel {
 public:
  SimtConv(const Step& step, DataType weight_type, int64_t tile)
      : GpuKernel(step), conv_(step.conv()), weight_type_(weight_type), tile_(tile) {
    if (conv_.block_weights != nullptr) {
      sources.push_back(expanded_.emplace(conv_, weight_type, 0, 1).source());
    }
    sources.push_back(Config()
                          .number("tile", tile)
                          .type("Input", step.inputs[0].type)
                          .type("Weight", weight_type)
                          .flag("is_volume", step.inputs[0].shape.size() == 5)
                          .flag("is_pointwise", conv_.is_pointwise())
                          .source("gemm/conv_simt", epilogue_source(step)));
  }

  std::optional<Packing> packing() const override {
    if (expanded_) return expanded_->packing();
    return Packing{"by tap", [this] { return weights_by_tap(conv_, weight_type_); }};
  }

  size_t workspace_bytes(const SymbolValues& /*symbols*/) const override {
    return expanded_ ? expanded_->workspace_bytes() : 0;
  }

  Launch bind(const Binding& binding) const override {
    if (!expanded_) return bind_gemm(binding);
    return expanded_->bind(binding, functions[0], std::bind_front(&SimtConv::bind_gemm, this));
  }

 private:
  Launch bind_gemm(const Binding& binding) const {
    const ConvParams params = conv_params(step_, binding);
    const Grid grid{.blocks = ceil_div(params.rows, tile_) * ceil_div(params.filters, tile_),
                    .threads = block_threads,
                    .layers = conv_.groups};
    return make_launch(binding, functions.back(), grid,
                       Arguments().add(params).add(epilogue_words(step_, binding)));
  }

  const ConvDesc& conv_;
  DataType weight_type_;
  int64_t tile_;
  std::optional<ExpandedWeights> expanded_;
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
  return candidates;
}

const Registered<TacticFamily> conv_simt_tactics{tactics_for<ConvDesc>(simt_conv_candidates)};

}  // namespace
}  // namespace ingot::cuda
