// The tactics for convolutions and linear layers on mma.sync.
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
  bool splits_k = false;
  /// Of `warps_down` by `warps_across` warps each, which share out K within a block (sliced-K).
  int64_t teams = 1;

  std::string name() const {
    return text("mma_{}x{}{}{}", rows, filters, teams > 1 ? text("_slicedk{}", teams) : "",
                splits_k ? "_splitk" : "");
  }
};

std::vector<Tiling> tilings_for(const Target& target) {
  if (!target.has_async_copies()) {
    // The next stage waits in registers, so more threads share a tile.
    return {{32, 32, 2, 1, 2},           {64, 32, 4, 1, 2},           {32, 64, 2, 2, 2},
            {64, 64, 2, 2, 2},           {128, 32, 4, 1, 2},          {128, 64, 4, 1, 2},
            {64, 96, 4, 1, 2},           {128, 96, 8, 1, 2},          {64, 128, 2, 2, 2},
            {128, 128, 4, 2, 2},         {32, 32, 2, 1, 2, true},     {32, 64, 2, 2, 2, true},
            {64, 64, 2, 2, 2, true},     {32, 32, 2, 1, 2, false, 4}, {32, 32, 2, 1, 2, true, 4},
            {32, 64, 2, 2, 2, false, 2}, {64, 64, 2, 2, 2, false, 2}};
  }
  std::vector<Tiling> tilings{{32, 32, 2, 1, 8},  {64, 32, 4, 1, 6},   {32, 64, 2, 2, 6},
                              {64, 64, 2, 2, 4},  {128, 32, 4, 1, 3},  {128, 64, 4, 1, 3},
                              {64, 96, 4, 1, 3},  {128, 96, 4, 1, 3},  {64, 128, 2, 2, 3},
                              {64, 160, 4, 1, 3}, {128, 128, 2, 2, 3}, {256, 32, 8, 1, 2}};
  if (!target.has_wgmma) tilings.push_back({128, 256, 2, 4, 3});
  // A card with TMA has kernels of its own that split K.
  if (!target.has_tma()) {
    tilings.insert(tilings.end(), {{32, 32, 2, 1, 6, true},
                                   {32, 64, 2, 2, 6, true},
                                   {64, 64, 2, 2, 4, true},
                                   {128, 64, 4, 1, 3, true},
                                   {128, 128, 2, 2, 3, true},
                                   {32, 32, 2, 1, 4, false, 4},
                                   {32, 32, 2, 1, 4, true, 4},
                                   {32, 64, 2, 2, 4, false, 2},
                                   {32, 64, 2, 2, 3, false, 4},
                                   {64, 64, 2, 2, 3, false, 2}});
  }
  return tilings;
}

KLayout k_layout(const TensorCoreView& view) { return {view, view.taps(), widest_row_bytes}; }

int64_t shared_bytes(const TensorCoreView& view, Tiling tiling) {
  return tiling.teams * std::min(tiling.stages, k_layout(view).blocks) *
         (tiling.rows + tiling.filters) * widest_row_bytes;
}

int64_t count_tiles(const TensorCoreView& view, Tiling tiling, int64_t rows) {
  return view.groups * ceil_div(rows, tiling.rows) * ceil_div(view.filters, tiling.filters);
}

constexpr int64_t fewest_blocks_in_part = 3;

int64_t count_splits(const TensorCoreView& view, Tiling tiling, int64_t rows,
                     int64_t multiprocessors) {
  constexpr int64_t most = 8;
  if (!tiling.splits_k) return 1;
  const int64_t for_device = (tiling.teams > 1 ? 1 : 2) * multiprocessors /
                             std::max<int64_t>(count_tiles(view, tiling, rows), 1);
  return std::clamp<int64_t>(
      std::min(for_device, k_layout(view).blocks / (fewest_blocks_in_part * tiling.teams)), 1,
      most);
}

class MmaConv final : public TensorCoreConv {
 public:
  MmaConv(const Step& step, const TensorCoreView& view, Tiling tiling, int multiprocessors)
      : TensorCoreConv(step, view, k_layout(view)),
        tiling_(tiling),
        multiprocessors_(multiprocessors) {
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
            .number("teams", tiling.teams)
            .flag("splits_k", tiling.splits_k)
            .source("gemm/conv_mma", mma_sync_source(view.factors) + epilogue_source(step)));
  }

 private:
  Launch bind_gemm(const Binding& binding, ConvParams params) const override {
    const Grid grid{
        .blocks = ceil_div(params.rows, tiling_.rows) * ceil_div(params.filters, tiling_.filters),
        .threads = 32 * tiling_.warps_down * tiling_.warps_across,
        .shared_bytes = shared_bytes(view_, tiling_),
        .layers = view_.groups,
        .thread_rows = tiling_.teams,
        .splits = count_splits(view_, tiling_, params.rows, multiprocessors_)};
    const SplitKParams split =
        tiling_.splits_k ? split_k_params(binding, 0, grid.splits) : SplitKParams{};
    return make_launch(binding, functions.back(), grid,
                       Arguments().add(params).add(epilogue_words(step_, binding)).add(split));
  }

  bool counts_arrivals() const override { return tiling_.splits_k; }

  int64_t partial_sum_bytes(const SymbolValues& symbols) const override {
    const int64_t rows = step_.outputs[0].shape[0].evaluate(symbols);
    const int64_t splits = count_splits(view_, tiling_, rows, multiprocessors_);
    return splits == 1
               ? 0
               : splits * count_tiles(view_, tiling_, rows) * tiling_.rows * tiling_.filters * 4;
  }

  Tiling tiling_;
  int multiprocessors_;
};

/// In cycles of the busiest multiprocessor.
double estimate(const TacticRequest& request, const TensorCoreView& view, Tiling tiling) {
  const int64_t rows = request.step.outputs[0].shape[0].evaluate(request.symbols);
  const Target& target = request.target;
  const int64_t splits = count_splits(view, tiling, rows, target.multiprocessors);
  const int64_t tiles = count_tiles(view, tiling, rows) * splits;
  const auto k_size = static_cast<double>(
      round_up(view.taps() * view.channels * view.factors.bytes() / 2 / splits, 16));
  const auto area = static_cast<double>(tiling.rows * tiling.filters);
  const double products = area * k_size / target.multiply_adds_per_cycle;
  const double loads = static_cast<double>(tiling.rows + tiling.filters) * k_size * 2 /
                       target.loaded_bytes_per_cycle;
  const double per_tile = std::max(products, loads) + area / 16 + 50;
  const double latency = (target.has_async_copies() ? 3 : 8) * (view.is_pointwise() ? 1 : 2) *
                             k_size / static_cast<double>(tiling.teams) +
                         (tiling.teams > 1 ? 400 : 0);
  return 2500 + (tiling.splits_k ? 2000 : 0) + latency +
         per_tile * static_cast<double>(ceil_div(tiles, target.multiprocessors));
}

Candidates mma_conv_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const auto seen = TensorCoreView::of(step, request.target);
  if (!seen) return {};
  const TensorCoreView& view = *seen;
  Candidates candidates;
  const bool can_split = view.groups == 1 && k_layout(view).blocks >= 2 * fewest_blocks_in_part;
  for (Tiling tiling : tilings_for(request.target)) {
    if (shared_bytes(view, tiling) > request.target.shared_bytes_per_block) {
      tiling.stages = std::max<int64_t>(tiling.stages - 1, 2);
    }
    if (tiling.filters >= view.filters + filter_group || (tiling.splits_k && !can_split) ||
        (tiling.teams > 1 && k_layout(view).blocks < 2 * tiling.teams + 1) ||
        shared_bytes(view, tiling) > request.target.shared_bytes_per_block) {
      continue;
    }
    candidates.push_back(candidate_of<MmaConv>(step, tiling.name(), estimate(request, view, tiling),
                                               view, tiling, request.target.multiprocessors));
  }
  return shortlisted(std::move(candidates), request.target.has_wgmma ? 3 : 7);
}

const Registered<TacticFamily> conv_mma_tactics{tactics_for<ConvDesc>(mma_conv_candidates)};

}  // namespace
}  // namespace ingot::cuda
