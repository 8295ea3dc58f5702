// The tactics for linear layers with a few rows.
#include "cuda/gemm/tensor_core_conv.h"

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

class MmaGemv final : public GpuKernel {
 public:
  static constexpr int64_t tile_filters = 16;

  MmaGemv(const Step& step, int64_t tile_rows, int64_t warps)
      : GpuKernel(step), type_(step.inputs[0].type), tile_rows_(tile_rows), warps_(warps) {
    sources.push_back(
        Config()
            .type("Input", type_)
            .number("warps", warps)
            .number("row_blocks", tile_rows / 8)
            .source("gemm/gemv_mma", mma_sync_source({type_, type_}) + epilogue_source(step)));
  }

  std::optional<Packing> packing() const override {
    return Packing{"by filter", [this] { return weights_by_filter(step_.conv(), type_); }};
  }

  bool can_run_concurrently() const override { return true; }

  Launch bind(const Binding& binding) const override {
    const ConvParams params = conv_params(step_, binding);
    const Grid grid{ceil_div(params.rows, tile_rows_) * ceil_div(params.filters, tile_filters),
                    warp_size * warps_};
    return make_launch(binding, functions[0], grid,
                       Arguments().add(params).add(epilogue_words(step_, binding)));
  }

 private:
  DataType type_;
  int64_t tile_rows_;
  int64_t warps_;
};

Candidates mma_gemv_candidates(const TacticRequest& request) {
  constexpr int64_t fewest_channels = 256;
  const Step& step = request.step;
  const auto view = TensorCoreView::of(step, request.target);
  if (!view || view->is_repacked || !view->is_pointwise() || view->groups > 1 ||
      view->factors.bytes() != 2 || view->channels < fewest_channels) {
    return {};
  }
  const int64_t rows = step.outputs[0].shape[0].evaluate(request.symbols);
  // Enough warps to fill the GPU, but no more than K has work for.
  const bool wants_many = view->channels >= 2048 && view->filters / MmaGemv::tile_filters <
                                                        2 * request.target.multiprocessors;
  Candidates candidates;
  for (const int64_t tile_rows : {8, 16}) {
    for (const int64_t warps : {8, 16}) {
      const bool fits = rows <= tile_rows && (tile_rows == 8 || rows > 8);
      const double cost = !fits ? baseline_cost / 2 : (warps == 16) == wants_many ? 0 : 1;
      candidates.push_back(candidate_of<MmaGemv>(
          step, text("gemv_mma_{}_rows_{}_warps", tile_rows, warps), cost, tile_rows, warps));
      candidates.back().tactic.is_shortlisted =
          fits || (tile_rows == 16 && rows > 16 && rows <= 32);
    }
  }
  return candidates;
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
                                            tactics_for<ConvDesc>(mma_gemv_candidates)};

}  // namespace
}  // namespace ingot::cuda
