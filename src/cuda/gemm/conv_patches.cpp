#include <algorithm>

#include "cuda/device/tensor_map.h"
#include "cuda/gemm/tensor_core_conv.h"
#include "ops/nn/window.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {
namespace {

constexpr int64_t barrier_bytes = 256;
constexpr int64_t block_threads = 288;

struct Tiling {
  int64_t rows;
  int64_t filters;
};

constexpr Tiling tilings[] = {{64, 32},  {128, 32}, {256, 32}, {64, 64},
                              {128, 64}, {64, 96},  {64, 128}};

/// Of a patch with its border, in pixels. Each further line of taps takes one more in every stage.
int64_t longest_line(const TensorCoreView& view) {
  if (view.axes[0].kernel == 1) return 256;
  // A volume's weights leave less room.
  return view.depth.kernel > 1 ? 15 + view.axes[1].reach() : 64;
}

/// How a block divides its shared memory.
struct Footprint {
  Footprint(const TensorCoreView& view, Tiling tiling, const Target& target) {
    const KLayout layout = KLayout::snug(view, 1);
    const int64_t border =
        (view.axes[0].kernel - 1) * longest_line(view) + view.axes[1].reach() - 1;
    channel_blocks = layout.blocks / view.taps();
    patch_bytes = round_up((tiling.rows + border) * layout.row_bytes, 1024);
    const int64_t fixed = layout.blocks * tiling.filters * layout.row_bytes + barrier_bytes;
    const int64_t room = target.shared_bytes_per_block - fixed;
    stages = std::min<int64_t>(room / (channel_blocks * patch_bytes) / 2 * 2, 8);
    bytes = fixed + stages * channel_blocks * patch_bytes;
  }

  int64_t channel_blocks;
  int64_t patch_bytes;
  int64_t stages;
  int64_t bytes;
};

/// The fewest patches whose lines, borders included, fit the rows of a tile.
PatchParams cut_into_patches(const TensorCoreView& view, const AxisParams& y, const AxisParams& x,
                             int64_t rows, Tiling tiling) {
  const int64_t border = view.axes[1].reach() - 1;
  PatchParams best{};
  const int64_t widest = std::min<int64_t>({x.output, longest_line(view) - border, tiling.rows});
  for (int64_t width = widest; width > 0; --width) {
    const int64_t height =
        std::min<int64_t>({(tiling.rows + border) / (width + border), y.output, 128});
    const int64_t down = ceil_div(y.output, height);
    const int64_t across = ceil_div(x.output, width);
    const int count = checked_int32(rows / y.output / x.output * down * across);
    if (best.count == 0 || count < best.count || (count == best.count && across == best.across)) {
      best = {checked_int32(ceil_div(y.output, down)), checked_int32(width), checked_int32(down),
              checked_int32(across), count};
    }
  }
  return best;
}

class PatchConv final : public TensorCoreConv {
 public:
  PatchConv(const Step& step, const TensorCoreView& view, Tiling tiling, Footprint footprint)
      : TensorCoreConv(step, view, KLayout::snug(view, 1), tiling.filters),
        tiling_(tiling),
        footprint_(footprint) {
    sources.push_back(shared_config()
                          .number("row_bytes", k_layout_.row_bytes)
                          .number("channel_bytes", view.channels * view.factors.bytes())
                          .number("channel_blocks", footprint.channel_blocks)
                          .number("kernel_z", view.depth.kernel)
                          .number("kernel_y", view.axes[0].kernel)
                          .number("kernel_x", view.axes[1].kernel)
                          .number("dilation_x", view.axes[1].dilation)
                          .number("tile_rows", tiling.rows)
                          .number("tile_filters", tiling.filters)
                          .number("patch_bytes", footprint.patch_bytes)
                          .number("stages", footprint.stages)
                          .source("gemm/conv_patches", wgmma_source(view.factors, tiling.filters) +
                                                           epilogue_source(step)));
  }

 private:
  Launch bind_gemm(const Binding& binding, ConvParams params) const override {
    const Gpu& gpu = GpuQueue::of(binding).gpu;
    const PatchParams patches = cut_into_patches(view_, params.y, params.x, params.rows, tiling_);
    const int64_t layers = view_.groups * ceil_div(params.filters, tiling_.filters);
    const Grid grid{
        .blocks = std::clamp<int64_t>(gpu.target.multiprocessors / layers, 1, patches.count),
        .threads = block_threads,
        .shared_bytes = footprint_.bytes,
        .layers = layers};
    Ints box{patches.width + view_.axes[1].reach() - 1, patches.height + params.y.kernel - 1, 1};
    if (view_.is_volume()) box.push_back(1);
    const CUtensorMap map =
        MappedTensor::image(gpu, params, view_.groups, view_.factors.left, k_layout_.row_bytes)
            .boxes(box);
    return make_launch(
        binding, functions.back(), grid,
        Arguments().add(map).add(params).add(patches).add(epilogue_words(step_, binding)));
  }

  Tiling tiling_;
  Footprint footprint_;
};

/// In cycles of the busiest multiprocessor.
double estimate(const TacticRequest& request, const TensorCoreView& view, Tiling tiling) {
  const Ints output = evaluate(request.step.outputs[0].shape, request.symbols);
  if (output[0] <= 0) return 0;
  const PatchParams patches =
      cut_into_patches(view, axis_params(evaluate(view.axes[0], request.symbols)),
                       axis_params(evaluate(view.axes[1], request.symbols)), output[0], tiling);
  const auto waves = static_cast<double>(
      ceil_div(patches.count * view.groups * ceil_div(view.filters, tiling.filters),
               request.target.multiprocessors));
  const int64_t k_bytes = view.taps() * round_up(view.channels * view.factors.bytes(), 32);
  // Narrow products wait for shared memory.
  const auto area =
      static_cast<double>(tiling.rows * std::max(tiling.filters, 40 + tiling.filters / 2));
  // Each further plane of a volume waits for its stage, and for the products before it.
  const double products =
      area * static_cast<double>(k_bytes) / 4096 + 250 * static_cast<double>(view.depth.kernel - 1);
  const double epilogue = static_cast<double>(tiling.rows * tiling.filters) / 14 + 300;
  return 4000 + waves * std::max(products, epilogue) + std::min(products, epilogue);
}

bool fits_patches(const TensorCoreView& view) {
  const auto& [y, x] = view.axes;
  if (y.kernel * x.kernel == 1 || y.stride > 1 || x.stride > 1) return false;
  if (y.kernel == 1) return x.reach() <= longest_line(view) / 2;
  return y.dilation == 1 && x.dilation == 1 && y.kernel <= 16 && x.kernel <= 16;
}

Candidates patch_conv_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const auto view = TensorCoreView::of(step, request.target);
  if (!request.target.has_wgmma || !view || !fits_patches(*view)) return {};
  Candidates candidates;
  for (const Tiling tiling : tilings) {
    const Footprint footprint(*view, tiling, request.target);
    if (tiling.filters >= view->filters + filter_group || footprint.stages < 2) continue;
    candidates.push_back(
        candidate_of<PatchConv>(step, text("patches_{}x{}", tiling.rows, tiling.filters),
                                estimate(request, *view, tiling), *view, tiling, footprint));
  }
  return shortlisted(std::move(candidates), 3);
}

const Registered<TacticFamily> conv_patches_tactics{tactics_for<ConvDesc>(patch_conv_candidates)};

}  // namespace
}  // namespace ingot::cuda
