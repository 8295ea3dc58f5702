// The tactics for linear layers with a few rows, on tensor cores.
#include "cuda/gemm/gemv_params.cuh"
#include "cuda/gemm/tensor_core_conv.h"

namespace ingot::cuda {
namespace {

/// What the kernels for whole weights and for blocks share.
struct GemvTiling {
  static constexpr int64_t filters = 16;

  int64_t rows;
  int64_t warps;

  KernelSource source(const Step& step, Config config, const char* prefix = "") const {
    const DataType type = step.inputs[0].type;
    return config.number("channels", step.conv().channels)
        .number("warps", warps)
        .number("row_blocks", rows / 8)
        .source("gemm/gemv_mma", prefix + mma_sync_source({type, type}) + epilogue_source(step));
  }

  /// Each block normalises one row after the other.
  bool can_normalize(const Step& step, const SymbolValues& symbols) const {
    constexpr int64_t most_rows = 2;
    constexpr int64_t most_channels = 8192;
    const int64_t held = most_held_vectors * vector_elements * warp_size * warps;
    return rows == 8 && step.outputs[0].shape[0].evaluate(symbols) <= most_rows &&
           step.conv().channels <= std::min(held, most_channels);
  }

  Launch bind(const Step& step, const GpuKernel& kernel, const Binding& binding,
              const ConvParams& params, int64_t packed_filters) const {
    GemvParams gemv{checked_int32(packed_filters), binding.has_first_input_early};
    const int64_t tiles_down = ceil_div(params.rows, rows);
    const int64_t tiles_across = ceil_div(packed_filters, filters);
    // That leaves room for the next step to start its loads.
    constexpr int64_t resident_warps = 16;
    const int64_t resident =
        GpuQueue::of(binding).gpu.target.multiprocessors * resident_warps / warps;
    const int64_t tiles_each = ceil_div(tiles_across, std::max<int64_t>(resident / tiles_down, 1));
    Grid grid{tiles_down * ceil_div(tiles_across, tiles_each), warp_size * warps};
    if (const std::optional<BoundNorm>& norm = binding.input_norm) {
      gemv.normalizes = true;
      gemv.is_centered = norm->is_centered;
      gemv.has_fp32_lists = norm->weight_type == DataType::float32;
      gemv.epsilon = norm->epsilon;
      gemv.scale = norm->scale;
      gemv.bias = norm->bias;
      grid.shared_bytes =
          params.rows * (int64_t{2} * params.channels + normalized_row_padding_bytes);
    }
    return make_launch(binding, kernel.functions.back(), grid,
                       Arguments().add(params).add(gemv).add(epilogue_words(step, binding)));
  }
};

class MmaGemv final : public TensorCoreConv {
 public:
  MmaGemv(const Step& step, const TensorCoreView& view, GemvTiling tiling)
      : TensorCoreConv(step, view, {view, 1, widest_row_bytes}), tiling_(tiling) {
    sources.push_back(tiling.source(step, shared_config()));
  }

  bool can_wait_late() const override { return true; }
  bool can_normalize(const SymbolValues& symbols) const override {
    return tiling_.can_normalize(step_, symbols);
  }

 private:
  Launch bind_gemm(const Binding& binding, ConvParams params) const override {
    return tiling_.bind(step_, *this, binding, params, params.padded_filters);
  }

  GemvTiling tiling_;
};

class MmaBlockGemv final : public GpuKernel {
 public:
  MmaBlockGemv(const Step& step, const TensorCoreView& view, GemvTiling tiling)
      : GpuKernel(step), blocks_(step.conv(), view.factors.right), tiling_(tiling) {
    const Config config = blocks_.configure(Config()).type("Input", view.factors.left);
    sources.push_back(tiling.source(step, config, "#define BLOCK_WEIGHTS\n"));
  }

  std::optional<Packing> packing() const override { return blocks_.packing(); }
  bool can_run_concurrently() const override { return true; }
  bool can_wait_late() const override { return true; }
  bool can_normalize(const SymbolValues& symbols) const override {
    return tiling_.can_normalize(step_, symbols);
  }

  Launch bind(const Binding& binding) const override {
    const ConvParams params = conv_params(step_, binding);
    return tiling_.bind(step_, *this, binding, params, params.filters);
  }

 private:
  BlockWeights blocks_;
  GemvTiling tiling_;
};

Candidates mma_gemv_candidates(const TacticRequest& request) {
  constexpr int64_t fewest_channels = 256;
  const Step& step = request.step;
  const bool has_blocks = step.conv().block_weights != nullptr;
  const auto view = TensorCoreView::of(step, request.target);
  if (!view || view->is_repacked || !view->is_pointwise() || view->groups > 1 ||
      view->factors.bytes() != 2 || (view->channels < fewest_channels && !has_blocks)) {
    return {};
  }
  const int64_t rows = step.outputs[0].shape[0].evaluate(request.symbols);
  // Enough warps to fill the GPU, but no more than K has work for.
  const bool has_few_tiles =
      view->filters / GemvTiling::filters < 2 * request.target.multiprocessors;
  const int64_t best_warps = view->channels >= 4096 && has_few_tiles ? 16 : 8;
  std::vector<GemvTiling> tilings{{8, 8}, {8, 16}, {16, 8}, {16, 16}};
  // The GEMMs must first expand such weights.
  if (has_blocks) tilings.push_back({32, 8});
  Candidates candidates;
  for (const GemvTiling tiling : tilings) {
    const bool is_tallest = tiling.rows == tilings.back().rows;
    const bool fits = rows <= tiling.rows && (tiling.rows == 8 || 2 * rows > tiling.rows);
    const double cost = !fits ? baseline_cost / 2 : tiling.warps == best_warps ? 0 : 1;
    const std::string name = text("gemv_mma_{}_rows_{}_warps", tiling.rows, tiling.warps);
    candidates.push_back(has_blocks ? candidate_of<MmaBlockGemv>(step, name, cost, *view, tiling)
                                    : candidate_of<MmaGemv>(step, name, cost, *view, tiling));
    candidates.back().tactic.is_shortlisted =
        fits || (is_tallest && rows > tiling.rows && rows <= (has_blocks ? 4 : 2) * tiling.rows);
  }
  return candidates;
}

const Registered<TacticFamily> gemv_mma_tactics{tactics_for<ConvDesc>(mma_gemv_candidates)};

}  // namespace
}  // namespace ingot::cuda
