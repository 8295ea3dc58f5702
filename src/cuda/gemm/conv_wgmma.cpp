#include <algorithm>

#include "cuda/device/tensor_map.h"
#include "cuda/gemm/folded_norm.h"
#include "cuda/gemm/tensor_core_conv.h"
#include "plan/steps/fused.h"

namespace ingot::cuda {
namespace {

constexpr int64_t barrier_bytes = 256;
constexpr double cycles_between_tiles = 300;

struct Tiling {
  int64_t rows;
  int64_t filters;
  /// Warpgroups that share a tile (cooperative), and teams of them that take turns (ping-pong).
  int64_t team_size = 1;
  int64_t teams = 1;
  /// Blocks of a cluster that multicast weights to each other, or that split K (split-K).
  int64_t multicast_blocks = 1;
  int64_t split_k = 1;
  /// Whether the tiles of an incomplete last wave are split along K (Stream-K).
  bool stream_k = false;
  bool uses_wgmma = true;
  /// The most that a block may have on the card.
  int64_t shared_bytes = 0;

  /// Two such blocks fit a multiprocessor, so the next step's can start beside this one's.
  bool is_light() const { return team_size * teams == 1; }
  int64_t cluster_size() const { return multicast_blocks * split_k; }
  int64_t partial_bytes() const { return split_k > 1 ? rows * filters * 4 : 0; }
  int64_t stage_bytes(const KLayout& layout) const { return (rows + filters) * layout.row_bytes; }
  int64_t stages(const KLayout& layout) const {
    constexpr int64_t reserved_for_each_block = 1024;
    const int64_t own = is_light() ? (shared_bytes - reserved_for_each_block) / 2 : shared_bytes;
    const int64_t room = own - barrier_bytes - partial_bytes();
    return std::min<int64_t>(room / stage_bytes(layout), 14);
  }
  std::string name() const {
    std::string result = text("{}_{}x{}", uses_wgmma ? "wgmma" : "tma_mma", rows, filters);
    if (team_size > 1) result += "_cooperative";
    if (teams > 1) result += "_pingpong";
    if (multicast_blocks > 1) result += "_multicast";
    if (stream_k) result += "_streamk";
    return split_k > 1 ? text("{}_splitk{}", result, split_k) : result;
  }
};

std::vector<Tiling> wgmma_tilings() {
  std::vector<Tiling> tilings{{64, 96},  {64, 128}, {64, 160}, {64, 192},
                              {128, 32}, {128, 64}, {128, 96}};
  for (const int64_t split_k : {1, 2, 4, 8}) {
    for (const int64_t filters : {32, 64})
      tilings.push_back({.rows = 64, .filters = filters, .split_k = split_k});
  }
  for (const int64_t multicast_blocks : {1, 2}) {
    for (const auto& [rows, filters] :
         {std::pair{128, 64}, {256, 64}, {128, 128}, {128, 192}, {64, 256}}) {
      tilings.push_back(
          {.rows = rows, .filters = filters, .teams = 2, .multicast_blocks = multicast_blocks});
    }
    for (const auto& [rows, filters] :
         {std::pair{128, 128}, {128, 192}, {128, 256}, {256, 128}, {256, 192}}) {
      tilings.push_back(
          {.rows = rows, .filters = filters, .team_size = 2, .multicast_blocks = multicast_blocks});
    }
  }
  // For a few hundred rows.
  tilings.insert(tilings.end(), {{.rows = 128, .filters = 32, .team_size = 2},
                                 {.rows = 128, .filters = 64, .team_size = 2},
                                 {.rows = 128, .filters = 96, .team_size = 2},
                                 {.rows = 128, .filters = 64, .team_size = 2, .split_k = 2},
                                 {.rows = 128, .filters = 64, .team_size = 2, .split_k = 4},
                                 {.rows = 128, .filters = 128, .team_size = 2, .split_k = 4}});
  tilings.insert(
      tilings.end(),
      {{.rows = 128, .filters = 128, .team_size = 2, .stream_k = true},
       {.rows = 256, .filters = 128, .team_size = 2, .stream_k = true},
       {.rows = 128, .filters = 256, .team_size = 2, .multicast_blocks = 2, .stream_k = true},
       {.rows = 128, .filters = 128, .teams = 2, .stream_k = true}});
  return tilings;
}

/// A card with wgmma offers those on mma.sync too, which lets it test them.
std::vector<Tiling> tilings_for(const Target& target) {
  std::vector<Tiling> tilings = target.has_wgmma ? wgmma_tilings() : std::vector<Tiling>();
  tilings.insert(tilings.end(), {{.rows = 64, .filters = 64, .uses_wgmma = false},
                                 {.rows = 128, .filters = 64, .uses_wgmma = false},
                                 {.rows = 64, .filters = 32, .split_k = 4, .uses_wgmma = false}});
  for (Tiling& tiling : tilings) tiling.shared_bytes = target.shared_bytes_per_block;
  return tilings;
}

/// In a repacked image a row of taps is contiguous, so it can be read as the channels of one pixel.
bool folds_rows(const TensorCoreView& view) {
  return view.is_repacked && view.groups == 1 && view.axes[1].kernel > 1 &&
         view.axes[1].dilation == 1;
}

KLayout k_layout(const TensorCoreView& view) {
  return KLayout::snug(view, folds_rows(view) ? view.axes[1].kernel : 1);
}

constexpr int64_t fewest_blocks_in_part = 8;

/// How a layer is shared out. With multicast, a tile here is what a whole cluster makes.
struct Distribution {
  Distribution(const TensorCoreView& view, Tiling tiling, int64_t rows, int64_t multiprocessors)
      : tiles(ceil_div(rows, tiling.rows * tiling.multicast_blocks) *
              ceil_div(view.filters, tiling.filters)),
        resident(std::max<int64_t>(
            multiprocessors * (tiling.is_light() ? 2 : 1) / (tiling.multicast_blocks * view.groups),
            1)) {
    constexpr int64_t most_parts = 8;
    const int64_t rest = tiles % resident;
    if (!tiling.stream_k || rest == 0) return;
    parts = std::min({resident / rest, k_layout(view).blocks / fewest_blocks_in_part, most_parts});
    if (parts > 1) split_tiles = rest;
  }

  int64_t whole_tiles() const { return tiles - split_tiles; }
  int64_t jobs() const { return whole_tiles() + split_tiles * parts; }

  int64_t tiles;
  /// The clusters that can run at once.
  int64_t resident;
  int64_t split_tiles = 0;
  int64_t parts = 1;
};

/// How many tiles lie side by side in a panel of the weights, or 0 if those need no panels.
int64_t count_panel_tiles(const TensorCoreView& view, Tiling tiling) {
  // It is in the kernel's source, so it must not depend on the card's own cache.
  constexpr int64_t panel_bytes = 12 << 20;
  // A narrower panel would have the input read too often.
  constexpr int64_t fewest_filters = 2048;
  const int64_t filter_bytes = k_layout(view).blocks * k_layout(view).row_bytes;
  const int64_t panels = view.filters / std::max(panel_bytes / filter_bytes, fewest_filters);
  return panels > 1 ? ceil_div(ceil_div(view.filters, tiling.filters), panels) : 0;
}

class WgmmaConv final : public TensorCoreConv {
 public:
  WgmmaConv(const Step& step, const TensorCoreView& view, Tiling tiling, int multiprocessors,
            std::optional<FoldedNorm> norm)
      : TensorCoreConv(step, view, k_layout(view),
                       tiling.split_k > 1 || norm ? filter_group : tiling.filters),
        tiling_(tiling),
        multiprocessors_(multiprocessors),
        norm_(std::move(norm)) {
    std::string instructions = tiling.uses_wgmma
                                   ? wgmma_source(view.factors, tiling.filters)
                                   : "#define MMA_SYNC\n" + mma_sync_source(view.factors);
    Config config = shared_config();
    if (norm_) {
      norm_->configure(config);
      instructions += "#define FOLDS_NORM\n" + mma_sync_source(view.factors);
    }
    sources.push_back(config.number("row_bytes", k_layout_.row_bytes)
                          .number("tile_rows", tiling.rows)
                          .number("tile_filters", tiling.filters)
                          .number("team_size", tiling.team_size)
                          .number("teams", tiling.teams)
                          .number("stages", tiling.stages(k_layout_))
                          .number("multicast_blocks", tiling.multicast_blocks)
                          .number("panel_tiles", count_panel_tiles(view, tiling))
                          .number("split_k", tiling.split_k)
                          .flag("stream_k", tiling.stream_k)
                          .flag("is_pointwise", view.is_pointwise())
                          .source("gemm/conv_wgmma", instructions + epilogue_source(step)));
  }

  Launch bind(const Binding& binding) const override {
    return TensorCoreConv::bind(norm_ ? norm_->layer_binding(binding) : binding);
  }

  std::optional<Packing> packing() const override {
    std::optional<Packing> own = TensorCoreConv::packing();
    if (!norm_ || !own) return own;
    return Packing{own->name,
                   [&norm = *norm_, pack = own->pack] { return norm.with_lists(pack()); }};
  }

 private:
  Tensor source_weights() const override {
    return norm_ ? norm_->folded_weights(view_.factors.right) : TensorCoreConv::source_weights();
  }

  Launch bind_gemm(const Binding& binding, ConvParams params) const override {
    if (folds_rows(view_)) {
      params.channels *= params.x.kernel;
      params.x.input -= params.x.kernel - 1;
      params.x.kernel = 1;
    }
    const Gpu& gpu = GpuQueue::of(binding).gpu;
    const Distribution work(view_, tiling_, params.rows, multiprocessors_);
    const int64_t clusters =
        tiling_.split_k > 1 ? work.tiles : std::min(work.resident, work.jobs());
    const SplitKParams split =
        tiling_.stream_k ? split_k_params(binding, work.whole_tiles(), work.parts) : SplitKParams{};
    const Grid grid{clusters * tiling_.cluster_size(), tiling_.is_light() ? 160 : 384,
                    tiling_.stages(k_layout_) * tiling_.stage_bytes(k_layout_) +
                        tiling_.partial_bytes() + barrier_bytes,
                    tiling_.cluster_size(), view_.groups};

    return make_launch(binding, functions.back(), grid,
                       Arguments()
                           .add(input_map(gpu, params))
                           .add(params)
                           .add(epilogue_words(step_, binding))
                           .add(split)
                           .add(norm_ ? norm_->params(binding) : RowNormParams{}));
  }

  bool counts_arrivals() const override { return tiling_.stream_k; }

  int64_t partial_sum_bytes(const SymbolValues& symbols) const override {
    const Distribution work(view_, tiling_, step_.outputs[0].shape[0].evaluate(symbols),
                            multiprocessors_);
    return work.split_tiles * work.parts * tiling_.multicast_blocks * tiling_.rows *
           tiling_.filters * 4;
  }

  CUtensorMap input_map(const Gpu& gpu, const ConvParams& params) const {
    MappedTensor input =
        MappedTensor::image(gpu, params, view_.groups, view_.factors.left, k_layout_.row_bytes);
    if (!view_.is_pointwise()) return input.windows(params, tiling_.rows);
    input.sizes = {input.sizes[0], params.rows};
    input.strides.resize(1);
    return input.boxes({tiling_.rows});
  }

  Tiling tiling_;
  int multiprocessors_;
  std::optional<FoldedNorm> norm_;
};

/// For a tiling that works but cannot win. It stays off the shortlist.
constexpr double unpromising_cost = baseline_cost / 4;

/// In cycles of the busiest multiprocessor.
double estimate(const TacticRequest& request, const TensorCoreView& view, Tiling tiling) {
  if (request.target.has_wgmma && !tiling.uses_wgmma) return unpromising_cost;
  const Ints output = evaluate(request.step.outputs[0].shape, request.symbols);
  const int64_t tiles = round_up(ceil_div(output[0], tiling.rows), tiling.multicast_blocks) *
                        view.groups * ceil_div(view.filters, tiling.filters) * tiling.split_k;
  // A cluster lies within one group of multiprocessors, so large ones leave some of each over.
  const int64_t usable = request.target.multiprocessors * (tiling.split_k >= 4 ? 10 : 11) / 11;
  const auto waves = static_cast<double>(ceil_div(tiles, std::max<int64_t>(usable, 1)));
  const auto area = static_cast<double>(tiling.rows * tiling.filters);
  const KLayout layout = k_layout(view);
  const double rate = tiling.uses_wgmma ? 2048 : request.target.multiply_adds_per_cycle;
  const double products = area * static_cast<double>(layout.row_bytes) / 2 / rate;
  const int64_t loaded_rows = tiling.rows + tiling.filters / tiling.multicast_blocks;
  const double loads = static_cast<double>(loaded_rows * layout.row_bytes) / 40;
  const double loop =
      std::max(products, loads) * static_cast<double>(ceil_div(layout.blocks, tiling.split_k));
  const double epilogue = area / 14 + cycles_between_tiles;
  const bool overlaps = tiling.teams > 1 || tiling.is_light();
  // Each wave of a split GEMM waits for its partial sums.
  const double start =
      2500 + (tiling.split_k > 1 ? 1400 * waves - 700 : 0) + (tiling.is_light() ? 0 : 1500);
  double busy = overlaps ? waves * std::max(loop, epilogue) + std::min(loop, epilogue)
                         : waves * (loop + epilogue);
  if (tiling.stream_k) {
    const Distribution work(view, tiling, output[0], request.target.multiprocessors);
    if (work.split_tiles == 0) return unpromising_cost;
    // Each part stores its sums, and the last reads them all.
    const auto parts = static_cast<double>(work.parts);
    busy += 3000 + (parts + 1) * area / 12 - loop * (1 - 1 / parts);
  }
  // With so many sums a thread, an epilogue spills registers.
  const bool spills = tiling.rows * tiling.filters / tiling.team_size > int64_t{128} * 128;
  return start + busy * (spills ? 1.25 : 1) * (tiling.multicast_blocks > 1 ? 1.12 : 1);
}

Candidates wgmma_conv_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const auto seen = TensorCoreView::of(step, request.target);
  if (!request.target.has_tma() || !seen) return {};
  const TensorCoreView& view = *seen;
  for (const WindowAxis& axis : {view.depth, view.axes[0], view.axes[1]}) {
    if (!fits_tensor_map(axis, view.is_volume())) return {};
  }
  Candidates candidates;
  Candidates streaming;
  for (const Tiling tiling : tilings_for(request.target)) {
    if (tiling.filters >= view.filters + filter_group || tiling.split_k > k_layout(view).blocks ||
        (view.groups > 1 && (tiling.cluster_size() > 1 || tiling.stream_k)) ||
        (tiling.stream_k && k_layout(view).blocks < 2 * fewest_blocks_in_part)) {
      continue;
    }
    (tiling.stream_k ? streaming : candidates)
        .push_back(candidate_of<WgmmaConv>(step, tiling.name(), estimate(request, view, tiling),
                                           view, tiling, request.target.multiprocessors,
                                           std::nullopt));
  }
  candidates = shortlisted(std::move(candidates), 9);
  for (Candidate& candidate : shortlisted(std::move(streaming), 3)) {
    candidate.tactic.is_shortlisted &=
        candidate.estimated_cost < 1.1 * candidates.front().estimated_cost;
    candidates.push_back(std::move(candidate));
  }
  for (Candidate& candidate : candidates) {
    if (candidate.estimated_cost >= unpromising_cost) candidate.tactic.is_shortlisted = false;
  }
  return candidates;
}

/// Each tile finds its rows' statistics anew, which pays only while a launch costs more.
Candidates folded_norm_candidates(const TacticRequest& request) {
  const Target& target = request.target;
  const std::optional<FoldedNorm> norm = FoldedNorm::of(request.step);
  if (!target.has_wgmma || !norm) return {};
  const Step& layer = norm->layer();
  const auto view = TensorCoreView::of(layer, target);
  if (!view) return {};
  const int64_t rows = layer.outputs[0].shape[0].evaluate(request.symbols);
  Candidates candidates;
  for (const Tiling tiling : tilings_for(target)) {
    if (!tiling.uses_wgmma || tiling.cluster_size() > 1 || tiling.stream_k ||
        tiling.rows > 64 * tiling.team_size || tiling.filters > 128 ||
        tiling.filters >= view->filters + filter_group) {
      continue;
    }
    candidates.push_back(candidate_of<WgmmaConv>(
        layer, "norm_" + tiling.name(), estimate({layer, target, request.symbols}, *view, tiling),
        *view, tiling, target.multiprocessors, norm));
  }
  // For fewer rows a GEMV computes the norm, and is faster.
  constexpr int64_t fewest_rows = 17;
  const bool is_one_wave = rows * view->filters <= int64_t{128} * 128 * target.multiprocessors;
  return shortlisted(std::move(candidates), rows >= fewest_rows && is_one_wave ? 3 : 0);
}

const Registered<TacticFamily> conv_wgmma_tactics{tactics_for<ConvDesc>(wgmma_conv_candidates),
                                                  tactics_for<FusedDesc>(folded_norm_candidates)};

}  // namespace
}  // namespace ingot::cuda
