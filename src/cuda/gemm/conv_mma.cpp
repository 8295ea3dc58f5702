#include <algorithm>

#include "cuda/gemm/tensor_core_conv.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {
namespace {

struct Tiling {
  int64_t rows;
  int64_t filters;
  int64_t warps_down;
  int64_t warps_across;
  int64_t stages;
};

constexpr Tiling tilings[] = {
    {32, 32, 2, 1, 8},  {64, 32, 4, 1, 6},  {32, 64, 2, 2, 6},   {64, 64, 2, 2, 4},
    {128, 32, 4, 1, 3}, {128, 64, 4, 1, 3}, {64, 96, 4, 1, 3},   {128, 96, 4, 1, 3},
    {64, 128, 2, 2, 3}, {64, 160, 4, 1, 3}, {128, 128, 2, 2, 3}, {256, 32, 8, 1, 2},
};

KLayout k_layout(const TensorCoreView& view) { return {view, view.taps(), widest_row_bytes}; }

int64_t shared_bytes(const TensorCoreView& view, Tiling tiling) {
  return std::min(tiling.stages, k_layout(view).blocks) * (tiling.rows + tiling.filters) *
         widest_row_bytes;
}

class MmaConv final : public TensorCoreConv {
 public:
  MmaConv(const Step& step, const TensorCoreView& view, Tiling tiling)
      : TensorCoreConv(step, view, k_layout(view)), tiling_(tiling) {
    sources.push_back(
        shared_config()
            .number("tile_rows", tiling.rows)
            .number("tile_filters", tiling.filters)
            .number("warps_down", tiling.warps_down)
            .number("warps_across", tiling.warps_across)
            .number("stages", tiling.stages)
            .number("channels", view.channels)
            .number("kernel_depth", view.depth.kernel)
            .number("kernel_height", view.axes[0].kernel)
            .number("kernel_width", view.axes[1].kernel)
            .flag("is_pointwise", view.is_pointwise())
            .source("gemm/conv_mma", mma_sync_source(view.factors) + epilogue_source(step)));
  }

 private:
  Launch bind_gemm(const Binding& binding, ConvParams params) const override {
    const Grid grid{
        .blocks = ceil_div(params.rows, tiling_.rows) * ceil_div(params.filters, tiling_.filters),
        .threads = 32 * tiling_.warps_down * tiling_.warps_across,
        .shared_bytes = shared_bytes(view_, tiling_),
        .layers = view_.groups};
    return make_launch(binding, functions.back(), grid,
                       Arguments().add(params).add(epilogue_words(step_, binding)));
  }

  Tiling tiling_;
};

/// In cycles of the busiest multiprocessor.
double estimate(const TacticRequest& request, const TensorCoreView& view, Tiling tiling) {
  const int64_t rows = request.step.outputs[0].shape[0].evaluate(request.symbols);
  const int64_t tiles =
      view.groups * ceil_div(rows, tiling.rows) * ceil_div(view.filters, tiling.filters);
  const auto k_size =
      static_cast<double>(round_up(view.taps() * view.channels * view.factors.bytes() / 2, 16));
  const auto area = static_cast<double>(tiling.rows * tiling.filters);
  const double products = area * k_size / 1000;
  const double loads = static_cast<double>(tiling.rows + tiling.filters) * k_size * 2 / 32;
  const double per_tile = std::max(products, loads) + area / 16 + 50;
  return 2500 + 3 * k_size +
         per_tile * static_cast<double>(ceil_div(tiles, request.target.multiprocessors));
}

Candidates mma_conv_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const auto seen = TensorCoreView::of(step, request.target);
  if (!seen) return {};
  const TensorCoreView& view = *seen;
  Candidates candidates;
  for (const Tiling tiling : tilings) {
    if (tiling.filters >= view.filters + filter_group ||
        shared_bytes(view, tiling) > request.target.shared_bytes_per_block) {
      continue;
    }
    candidates.push_back(candidate_of<MmaConv>(step, text("mma_{}x{}", tiling.rows, tiling.filters),
                                               estimate(request, view, tiling), view, tiling));
  }
  return shortlisted(std::move(candidates), 3);
}

const Registered<TacticFamily> conv_mma_tactics{tactics_for<ConvDesc>(mma_conv_candidates)};

}  // namespace
}  // namespace ingot::cuda
