// The tactics for a convolution of an image with few channels: alone, or fused with the
// element-wise step before it and the max pool after it.
#include <algorithm>
#include <cstring>

#include "cuda/fused/links.h"
#include "cuda/fused/stem_params.cuh"
#include "cuda/fused/stem_prologue.h"
#include "cuda/gemm/tensor_cores.h"
#include "plan/steps/pool.h"

namespace ingot::cuda {
namespace {

constexpr int64_t line_results = 16;
/// Of eight values of a window each. A warp's weights for them take 4 registers each.
constexpr int64_t most_pieces = 32;
constexpr int64_t most_groups = 4;

struct Stem {
  static std::optional<Stem> of(std::span<const Step> links, const Target& target) {
    const auto conv = std::ranges::find_if(links, &Step::as<ConvDesc>);
    const auto before = conv - links.begin();
    const auto after = links.end() - conv - 1;
    if (before > 1 || after > 1) return {};
    const Stem stem{before > 0 ? &links.front() : nullptr, &*conv,
                    after > 0 ? &links.back() : nullptr, activation_type(conv->conv(), target)};
    const bool fits = stem.layer_fits(target) && (stem.pool == nullptr || stem.pool_fits()) &&
                      (stem.prologue == nullptr || StemPrologue::fits(*stem.prologue, *conv));
    return fits ? std::optional(stem) : std::nullopt;
  }

  const ConvDesc& conv() const { return layer->conv(); }
  /// The tensor cores take values in pairs, so each window must start on one.
  int64_t pixel_channels() const {
    return conv().axes[1].stride % 2 == 0 ? conv().channels : round_up(conv().channels, 2);
  }
  int64_t line_pieces() const { return ceil_div(conv().axes[1].kernel * pixel_channels(), 8); }
  int64_t pieces() const { return conv().axes[0].kernel * line_pieces(); }
  int64_t patch_width() const {
    return round_up(
        (line_results - 1) * conv().axes[1].stride + ceil_div(8 * line_pieces(), pixel_channels()),
        2);
  }
  int64_t groups() const { return ceil_div(conv().filters, filter_group); }
  /// Without a pool, that of a window of one pixel.
  WindowAxis pool_axis(size_t axis) const {
    if (pool != nullptr) return pool->get<PoolDesc>().axes.at(axis);
    return {.input = conv().axes.at(axis).output, .output = conv().axes.at(axis).output};
  }

  const Step* prologue;
  const Step* layer;
  const Step* pool;
  DataType type;

 private:
  bool layer_fits(const Target& target) const {
    const ConvDesc& desc = conv();
    const auto is_compact = [](const WindowAxis& axis) {
      return axis.dilation == 1 && axis.stride <= std::min<int64_t>(axis.kernel, 4);
    };
    return needs_repacking(desc, target) && element_bytes(type) == 2 && desc.groups == 1 &&
           desc.channels < 8 && desc.block_weights == nullptr &&
           layer->inputs[0].shape.size() == 4 && desc.axes[0].kernel > 1 &&
           std::ranges::all_of(desc.axes, is_compact) && pieces() <= most_pieces &&
           groups() <= most_groups && epilogue_width(*layer, desc.filters) == vector_elements;
  }

  bool pool_fits() const {
    const auto* desc = pool->as<PoolDesc>();
    if (desc == nullptr || desc->kind != PoolKind::max) return false;
    // Every window must hold a result.
    const auto is_small = [](const WindowAxis& axis) {
      const auto is_short = [&](const Dim& pad) {
        return pad.is_static() && pad.value() >= 0 && pad.value() < axis.kernel;
      };
      return axis.dilation == 1 && axis.kernel <= 3 && axis.stride <= axis.kernel &&
             is_short(axis.pad_before) && is_short(axis.pad_after);
    };
    const Operand& output = pool->outputs[0];
    const bool is_integral = output.type == DataType::uint8 || output.type == DataType::int8;
    const int64_t piece = 16 / static_cast<int64_t>(element_bytes(output.type));
    return std::ranges::all_of(desc->axes, is_small) && reads_only_columns(*layer) &&
           (is_integral ? ends_in_quantization(conv().epilogue) : output.type == type) &&
           output.type == layer->outputs[0].type && output.is_dense() &&
           output.offset.is_multiple_of(piece) && conv().filters % piece == 0 &&
           desc->axes[0].input == conv().axes[0].output &&
           desc->axes[1].input == conv().axes[1].output;
  }
};

struct Tiling {
  Tiling(const Stem& stem, int64_t turns, int64_t lines_in_turn, bool with_wgmma)
      : uses_wgmma(with_wgmma),
        lines_at_once(lines_in_turn),
        warps(uses_wgmma ? 4 : stem.groups() * std::max<int64_t>(4 / stem.groups(), 2)),
        lines(turns * warps / (uses_wgmma ? 1 : stem.groups()) * lines_at_once),
        height((lines - stem.pool_axis(0).kernel) / stem.pool_axis(0).stride + 1),
        width((line_results - stem.pool_axis(1).kernel) / stem.pool_axis(1).stride + 1) {
    const WindowAxis& y = stem.conv().axes[0];
    const int64_t pixel_bytes = 2 * stem.pixel_channels();
    const int64_t input_lines = (lines - 1) * y.stride + y.kernel;
    const int64_t columns = stem.patch_width();
    lines_in_pass = 32 * warps / columns;
    loaded_values =
        ceil_div(input_lines, std::max<int64_t>(lines_in_pass, 1)) * stem.conv().channels;
    shared_bytes = round_up(input_lines * columns * pixel_bytes, 128);
    if (element_bytes(StemPrologue(stem.prologue, *stem.layer).input_type()) == 1) {
      constexpr int64_t table_bytes = 512;
      shared_bytes += stem.conv().channels * table_bytes;
    }
    if (uses_wgmma) shared_bytes += ceil_div(stem.pieces(), 2) * stem.groups() * filter_group * 32;
    constexpr int64_t for_addresses = 48;
    const int64_t sums = uses_wgmma ? 2 * stem.pieces() + 24 * stem.groups() : 16 * lines_at_once;
    const int64_t registers =
        (uses_wgmma ? 0 : 4 * stem.pieces()) + for_addresses +
        (stem.pool != nullptr ? std::max(sums, loaded_values) : sums + loaded_values);
    resident_blocks = std::max<int64_t>(512 / round_up(registers, 8) * 4 / warps, 1);
    if (stem.pool == nullptr) return;
    shared_bytes += stem.groups() * (lines * line_results + 1) * filter_group *
                    static_cast<int64_t>(element_bytes(stem.pool->outputs[0].type));
  }

  std::string name() const { return text("stem_{}{}_lines", uses_wgmma ? "wgmma_" : "", lines); }

  int64_t count_patches(const Stem& stem, const SymbolValues& symbols) const {
    return stem.layer->inputs[0].shape[0].evaluate(symbols) *
           ceil_div(stem.pool_axis(0).output.evaluate(symbols), height) *
           ceil_div(stem.pool_axis(1).output.evaluate(symbols), width);
  }

  bool uses_wgmma;
  int64_t lines_at_once;
  int64_t warps;
  /// Of the convolution's results in a patch.
  int64_t lines;
  /// Of a patch's outputs.
  int64_t height;
  int64_t width;
  /// Of the input, that the block loads at once.
  int64_t lines_in_pass;
  /// By each thread, for a patch.
  int64_t loaded_values;
  int64_t shared_bytes;
  /// On one multiprocessor, as far as its registers go.
  int64_t resident_blocks;
};

class StemConv final : public GpuKernel {
 public:
  StemConv(const Step& step, const Stem& stem, const Tiling& tiling)
      : GpuKernel(step), stem_(stem), tiling_(tiling), prologue_(stem.prologue, *stem.layer) {
    const OperandTypes factors{stem.type, stem.type};
    std::string generated =
        mma_sync_source(factors) + prologue_.source(stem.type) + epilogue_source(*stem.layer);
    if (tiling.uses_wgmma) {
      generated +=
          "#define WGMMA\n" + register_wgmma_source(factors, {stem.groups() * filter_group});
    }
    sources.push_back(window_config(stem.conv())
                          .type("Source", prologue_.input_type())
                          .type("Input", stem.type)
                          .type("Result", stem.layer->outputs[0].type)
                          .number("channels", stem.conv().channels)
                          .number("pixel_channels", stem.pixel_channels())
                          .number("groups", stem.groups())
                          .number("epilogue_width", vector_elements)
                          .number("warps", tiling.warps)
                          .number("lines", tiling.lines)
                          .number("lines_at_once", tiling.lines_at_once)
                          .flag("has_pool", stem.pool != nullptr)
                          .number("pool_kernel_y", stem.pool_axis(0).kernel)
                          .number("pool_kernel_x", stem.pool_axis(1).kernel)
                          .number("pool_stride_y", stem.pool_axis(0).stride)
                          .number("pool_stride_x", stem.pool_axis(1).stride)
                          .number("patch_width", stem.patch_width())
                          .number("resident_blocks", tiling.resident_blocks)
                          .number("tile_height", tiling.height)
                          .number("tile_width", tiling.width)
                          .source("fused/stem", generated));
  }

  std::optional<Packing> packing() const override {
    return Packing{tiling_.uses_wgmma ? "stem by slice" : "stem by lane",
                   [this] { return pack_weights(); }};
  }

  Launch bind(const Binding& binding) const override {
    const bool is_fused = stem_.layer != &step_;
    const Binding own =
        is_fused ? link_binding(step_, stem_.prologue != nullptr ? 1 : 0, binding) : binding;
    ConvParams params = conv_params(*stem_.layer, own);
    const Binding first = is_fused ? link_binding(step_, 0, binding) : binding;
    params.input = prologue_.input_address(first);
    const StemParams stem{
        binding.outputs[0], axis_params(evaluate(stem_.pool_axis(0), binding.symbols)),
        axis_params(evaluate(stem_.pool_axis(1), binding.symbols)),
        static_cast<unsigned>(checked_int32(tiling_.count_patches(stem_, binding.symbols)))};
    Grid grid{0, 32 * tiling_.warps, tiling_.shared_bytes};
    grid.blocks =
        std::min<int64_t>(stem.patches, count_resident_blocks(binding, functions[0], grid));
    return make_launch(binding, functions[0], grid,
                       Arguments()
                           .add(params)
                           .add(stem)
                           .add(prologue_.words(first))
                           .add(epilogue_words(*stem_.layer, own)));
  }

 private:
  /// Where the weight of a packed row goes that has the place `k` in a line of taps.
  int64_t place_of(int64_t row, int64_t tap_y, int64_t k) const {
    if (tiling_.uses_wgmma) {
      // By slice of two pieces and by row, as `swizzled` in fragments.cuh.
      const int64_t piece = tap_y * stem_.line_pieces() + k / 8;
      const int64_t slice_row = piece / 2 * stem_.groups() * filter_group + row;
      return slice_row * 16 + (piece % 2 ^ row / 4 % 2) * 8 + k % 8;
    }
    // By group, line of taps, eight filters, piece and lane.
    const int64_t line = row / filter_group * stem_.conv().axes[0].kernel + tap_y;
    return (((line * 4 + row / 8 % 4) * stem_.line_pieces() + k / 8) * 8 + row % 8) * 8 + k % 8;
  }

  Tensor pack_weights() const {
    const ConvDesc& conv = stem_.conv();
    const Tensor source = weights_by_filter(conv, stem_.type);
    const int64_t rows = stem_.groups() * filter_group;
    Tensor packed(stem_.type, {round_up(stem_.pieces(), 2), rows, 8});
    std::memset(packed.data(), 0, packed.byte_count());
    const Ints shape{rows, conv.axes[0].kernel, conv.axes[1].kernel, conv.channels};
    for (Position at(shape); at.is_valid(); at.advance()) {
      const int64_t filter = filter_of_row(static_cast<int>(at[0]), vector_elements);
      if (filter >= conv.filters) continue;
      const int64_t tap = at[1] * conv.axes[1].kernel + at[2];
      packed.data<uint16_t>()[place_of(at[0], at[1], at[2] * stem_.pixel_channels() + at[3])] =
          source.data<uint16_t>()[(filter * conv.taps() + tap) * conv.channels + at[3]];
    }
    return packed;
  }

  Stem stem_;
  Tiling tiling_;
  StemPrologue prologue_;
};

/// In cycles of the busiest multiprocessor.
double estimate(const TacticRequest& request, const Stem& stem, const Tiling& tiling) {
  const int64_t turns =
      ceil_div(tiling.count_patches(stem, request.symbols), request.target.multiprocessors);
  const int64_t for_line = stem.pieces() * (tiling.uses_wgmma ? 3 : 5) + 30;
  return 2500 + static_cast<double>(turns * (tiling.lines * stem.groups() * for_line + 300));
}

Candidates candidates_for(const TacticRequest& request, std::span<const Step> links) {
  constexpr int64_t most_loaded_values = 60;
  const std::optional<Stem> stem = Stem::of(links, request.target);
  if (!stem) return {};
  Candidates candidates;
  std::vector<Tiling> tilings;
  for (const auto& [turns, lines] : {std::pair{2, 4}, {2, 2}, {1, 3}, {1, 2}, {1, 1}}) {
    tilings.emplace_back(*stem, turns, lines, false);
  }
  for (const int turns : {1, 2, 4}) {
    if (request.target.has_wgmma) tilings.emplace_back(*stem, turns, 1, true);
  }
  for (const Tiling& tiling : tilings) {
    if (tiling.lines < stem->pool_axis(0).kernel || tiling.loaded_values > most_loaded_values ||
        tiling.lines_in_pass == 0 || tiling.shared_bytes > request.target.shared_bytes_per_block) {
      continue;
    }
    candidates.push_back(candidate_of<StemConv>(request.step, tiling.name(),
                                                estimate(request, *stem, tiling), *stem, tiling));
  }
  return shortlisted(std::move(candidates), 4);
}

Candidates lone_stem_candidates(const TacticRequest& request) {
  return candidates_for(request, {&request.step, 1});
}

Candidates fused_stem_candidates(const TacticRequest& request) {
  if (request.step.outputs.size() > 1) return {};
  return candidates_for(request, request.step.get<FusedDesc>().links());
}

const Registered<TacticFamily> stem_tactics{tactics_for<ConvDesc>(lone_stem_candidates),
                                            tactics_for<FusedDesc>(fused_stem_candidates)};

}  // namespace
}  // namespace ingot::cuda
