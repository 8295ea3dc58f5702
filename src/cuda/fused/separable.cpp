// The tactics for a depthwise convolution together with the 1x1 layers around it.
#include <algorithm>
#include <cstring>

#include "cuda/fused/links.h"
#include "cuda/gemm/tensor_cores.h"

namespace ingot::cuda {
namespace {

constexpr int64_t chunk_channels = 32;
constexpr int64_t row_bytes = WeightBlocks::row_bytes;
constexpr int64_t most_taps = 25;
constexpr int64_t most_registers = 232;

/// The links of a fused step. One of the 1x1 layers may be null.
struct Layers {
  static std::optional<Layers> of(const Step& step, const Target& target) {
    const std::vector<Step>& links = step.get<FusedDesc>().links();
    if (!std::ranges::all_of(links, &Step::as<ConvDesc>) || step.outputs.size() > 1) return {};
    const size_t middle = links[0].conv().is_depthwise() ? 0 : 1;
    if (!links[middle].conv().is_depthwise() || links.size() > middle + 2) return {};
    const Layers layers{middle > 0 ? links.data() : nullptr, &links[middle],
                        middle + 1 < links.size() ? &links.back() : nullptr,
                        links[0].inputs[0].type};
    return layers.fit(target) ? std::optional(layers) : std::nullopt;
  }

  const ConvDesc& window() const { return depthwise->conv(); }
  int64_t chunks() const { return ceil_div(window().channels, chunk_channels); }
  int64_t input_blocks() const {
    return expansion != nullptr ? ceil_div(expansion->conv().channels, chunk_channels) : 0;
  }
  int64_t tile_filters() const {
    return projection != nullptr ? round_up(projection->conv().filters, filter_group) : 0;
  }
  int64_t tap_bytes() const { return round_up(window().taps(), 2) * row_bytes; }
  int64_t stage_bytes() const {
    return (input_blocks() * chunk_channels + tile_filters()) * row_bytes + tap_bytes();
  }

  const Step* expansion;
  const Step* depthwise;
  const Step* projection;
  DataType type;

 private:
  bool fit(const Target& target) const {
    const ConvDesc& conv = window();
    const bool expansion_fits =
        expansion == nullptr ||
        (is_plain_gemm(*expansion) && reads_only_constant_columns(*expansion) &&
         expansion->conv().filters == conv.channels && depthwise->inputs[0].is_dense());
    const bool projection_fits =
        projection == nullptr ||
        (is_plain_gemm(*projection) && projection->conv().channels == conv.channels &&
         projection->inputs[0].is_dense());
    return element_bytes(type) == 2 && OperandTypes{type, type}.suit(target) && expansion_fits &&
           projection_fits && conv.depth.is_identity() && conv.taps() <= most_taps &&
           conv.axes[0].stride <= 2 && conv.axes[1].stride <= 2 &&
           depthwise->inputs[0].type == type && depthwise->outputs[0].type == type &&
           is_in_pieces(*depthwise, conv.channels) && reads_only_constant_columns(*depthwise) &&
           epilogue_width(*depthwise, conv.filters) == vector_elements;
  }
};

struct Tiling {
  int64_t height;
  int64_t width;
  int64_t warps;
  /// How many blocks share out the channels.
  int64_t parts = 1;

  int64_t warp_blocks() const { return ceil_div(height * width, 16 * warps); }
  int64_t output_warps() const { return ceil_div(height * width, 16 * warp_blocks()); }
  std::string name() const {
    return text("separable_{}x{}_{}_warps{}", height, width, warps,
                parts > 1 ? text("_split{}", parts) : "");
  }
};

constexpr Tiling patches[] = {{7, 14, 4}, {7, 14, 7}, {8, 16, 4}, {7, 7, 4},
                              {8, 8, 4},  {7, 7, 8},  {4, 8, 4},  {4, 4, 3}};

/// How a block divides its shared memory and its registers.
struct Footprint {
  Footprint(const Layers& layers, Tiling tiling, const Target& target) {
    const auto& [y, x] = layers.window().axes;
    halo_height = (tiling.height - 1) * y.stride + y.reach();
    halo_width = (tiling.width - 1) * x.stride + x.reach();
    // These paddings keep the eight pixels of a load, and the two of a store, in different banks.
    phase_width = ceil_div(halo_width, x.stride) | (x.stride - 1);
    line_pitch = tiling.width + round_up(y.stride * x.stride * phase_width - tiling.width, 8);
    plane_bytes = round_up(ceil_div(halo_height, y.stride) * line_pitch, 8) * 16 + 32;

    const bool adds_parts = layers.projection != nullptr && tiling.parts > 1;
    cluster_size = adds_parts && target.has_clusters() ? tiling.parts : 1;
    counts_arrivals = adds_parts && !target.has_clusters();
    const int64_t own_chunks = ceil_div(layers.chunks(), counts_arrivals ? 1 : tiling.parts);
    stages = std::min<int64_t>(own_chunks, own_chunks == 4 && adds_parts ? 4 : 3);
    const int64_t halos = layers.expansion != nullptr ? std::min<int64_t>(stages, 2) : stages;
    const int64_t runs = tiling.output_warps() * tiling.warp_blocks() * 2 * layers.tile_filters();
    sum_bytes = round_up(runs, cluster_size) * vector_elements * 4;
    bytes = stages * layers.stage_bytes() + halos * 4 * plane_bytes +
            (cluster_size > 1 ? 16 + sum_bytes : 0);

    constexpr int64_t for_addresses = 64;
    const int64_t halo_blocks =
        layers.expansion != nullptr ? ceil_div(halo_height * halo_width, 16 * tiling.warps) : 0;
    registers = halo_blocks * (8 * layers.input_blocks() + 2) +
                16 * std::max(halo_blocks, tiling.warp_blocks()) +
                tiling.warp_blocks() * layers.tile_filters() / 2 + for_addresses;
    resident_blocks = std::max<int64_t>(std::min(target.shared_bytes_per_block / bytes,
                                                 512 / round_up(registers, 8) * 4 / tiling.warps),
                                        1);
  }

  int64_t halo_height;
  int64_t halo_width;
  int64_t phase_width;
  int64_t line_pitch;
  int64_t plane_bytes;
  int64_t cluster_size;
  /// Whether the parts are added up through global memory.
  bool counts_arrivals;
  int64_t stages;
  /// Of a block's partial sums.
  int64_t sum_bytes;
  int64_t bytes;
  int64_t registers;
  /// On one multiprocessor.
  int64_t resident_blocks;
};

int64_t count_patches(const Layers& layers, Tiling tiling, const SymbolValues& symbols) {
  const auto& [y, x] = layers.window().axes;
  return layers.depthwise->inputs[0].shape[0].evaluate(symbols) *
         ceil_div(y.output.evaluate(symbols), tiling.height) *
         ceil_div(x.output.evaluate(symbols), tiling.width);
}

class SeparableConv final : public GpuKernel {
 public:
  SeparableConv(const Step& step, const Layers& layers, Tiling tiling, const Footprint& footprint)
      : GpuKernel(step), layers_(layers), tiling_(tiling), footprint_(footprint) {
    // An absent layer's epilogue is never called, but its type must exist.
    const std::string generated = mma_sync_source({layers.type, layers.type}) +
                                  in_namespace("expansion", epilogue_source(links().front())) +
                                  in_namespace("depthwise", epilogue_source(*layers.depthwise)) +
                                  epilogue_source(links().back());
    sources.push_back(
        window_config(layers.window())
            .type("Input", layers.type)
            .number("input_channels", links().front().conv().channels)
            .number("channels", layers.window().channels)
            .number("tile_filters", std::max<int64_t>(layers.tile_filters(), filter_group))
            .number("epilogue_width", vector_elements)
            .flag("has_expansion", layers.expansion != nullptr)
            .flag("has_projection", layers.projection != nullptr)
            .number("tile_height", tiling.height)
            .number("tile_width", tiling.width)
            .number("warps", tiling.warps)
            .number("stages", footprint.stages)
            .number("resident_blocks", footprint.resident_blocks)
            .number("cluster_size", footprint.cluster_size)
            .flag("may_split", footprint.counts_arrivals)
            .number("phase_width", footprint.phase_width)
            .number("line_pitch", footprint.line_pitch)
            .number("plane_bytes", footprint.plane_bytes)
            .source("fused/separable", generated));
  }

  std::optional<Packing> packing() const override {
    return Packing{"separable", [this] { return pack_weights(); }};
  }

  bool can_run_concurrently() const override { return !footprint_.counts_arrivals; }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    const int64_t count = count_patches(layers_, tiling_, symbols);
    if (!footprint_.counts_arrivals || parts_for(count) == 1) return 0;
    return count * tiling_.parts * footprint_.sum_bytes / tiling_.output_warps() * tiling_.warps;
  }

  Launch bind(const Binding& binding) const override {
    const Binding first = link_binding(step_, 0, binding);
    const Binding middle = link_binding(step_, layers_.depthwise - links().data(), binding);
    ConvParams params = conv_params(*layers_.depthwise, middle);
    params.input = first.inputs[0];
    params.filters = checked_int32(links().back().conv().filters);
    if (layers_.expansion != nullptr) {
      const int64_t pitch = binding(pixel_stride(*layers_.expansion));
      std::ranges::copy(dense_strides({1, params.y.input, params.x.input, pitch}),
                        params.input_strides);
    }
    const int64_t count = count_patches(layers_, tiling_, binding.symbols);
    const SplitKParams split{
        binding.workspace,
        footprint_.counts_arrivals ? GpuQueue::of(binding).arrival_counters() : nullptr, 0,
        static_cast<unsigned>(parts_for(count))};
    const Grid grid{count * split.parts, 32 * tiling_.warps, footprint_.bytes,
                    footprint_.cluster_size};
    const Binding last = link_binding(step_, links().size() - 1, binding);
    return make_launch(binding, functions[0], grid,
                       Arguments()
                           .add(params)
                           .add(epilogue_words(links().front(), first))
                           .add(epilogue_words(*layers_.depthwise, middle))
                           .add(epilogue_words(links().back(), last))
                           .add(split));
  }

 private:
  const std::vector<Step>& links() const { return step_.get<FusedDesc>().links(); }

  /// There are only so many counters, and many patches fill the GPU anyway.
  int64_t parts_for(int64_t patch_count) const {
    constexpr int64_t most_patches = 256;
    return footprint_.counts_arrivals && patch_count > most_patches ? 1 : tiling_.parts;
  }

  /// By chunk: the expansion's filters, the projection's weights for it, and the taps.
  Tensor pack_weights() const {
    Tensor packed(DataType::uint8, {layers_.chunks(), layers_.stage_bytes()});
    std::memset(packed.data(), 0, packed.byte_count());
    std::optional<WeightBlocks> expansion;
    std::optional<WeightBlocks> projection;
    if (layers_.expansion != nullptr) {
      expansion.emplace(layers_.expansion->conv(), layers_.type, KOrder::by_thread,
                        vector_elements);
    }
    if (layers_.projection != nullptr) {
      projection.emplace(layers_.projection->conv(), layers_.type, KOrder::plain, vector_elements);
    }
    const Tensor taps = weights_by_filter(layers_.window(), layers_.type);
    auto* to = static_cast<std::byte*>(packed.data());
    for (int64_t chunk = 0; chunk < layers_.chunks(); ++chunk) {
      for (int64_t block = 0; expansion && block < layers_.input_blocks(); ++block) {
        to = expansion->write(to, chunk * chunk_channels, chunk_channels, block);
      }
      if (projection) to = projection->write(to, 0, layers_.tile_filters(), chunk);
      pack_taps(taps, chunk * chunk_channels, reinterpret_cast<uint16_t*>(to));
      to += layers_.tap_bytes();
    }
    return packed;
  }

  void pack_taps(const Tensor& by_channel, int64_t first_channel, uint16_t* to) const {
    const int64_t taps = layers_.window().taps();
    const int64_t count = std::min(chunk_channels, layers_.window().channels - first_channel);
    for (int64_t channel = 0; channel < count; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        to[2 * (tap / 2 * chunk_channels + channel % 8 * 4 + channel / 8) + tap % 2] =
            by_channel.data<uint16_t>()[(first_channel + channel) * taps + tap];
      }
    }
  }

  Layers layers_;
  Tiling tiling_;
  Footprint footprint_;
};

/// In cycles of the busiest multiprocessor. Its factors are fitted to MobileNetV2 on an H100.
double estimate(const TacticRequest& request, const Layers& layers, Tiling tiling,
                const Footprint& footprint) {
  const auto& [y, x] = layers.window().axes;
  const int64_t halo_pixels = std::min(footprint.halo_height, y.input.evaluate(request.symbols)) *
                              std::min(footprint.halo_width, x.input.evaluate(request.symbols));
  const int64_t halo_blocks = std::max<int64_t>(ceil_div(halo_pixels, 16), 1);
  const int64_t taps = layers.window().taps();
  const int64_t depthwise =
      tiling.warp_blocks() * (8 * taps + 16) + taps + layers.tile_filters() / 2;
  const int64_t expansion = 16 * layers.input_blocks();
  const int64_t all_warps = tiling.output_warps() * depthwise + tiling.warps * expansion +
                            halo_blocks * (24 + 6 * layers.input_blocks()) +
                            layers.stage_bytes() / 32;
  const int64_t one_warp = 150 + 3 * (depthwise + expansion) +
                           ceil_div(halo_blocks, tiling.warps) * (90 + 40 * layers.input_blocks());
  const int64_t own_chunks = ceil_div(layers.chunks(), tiling.parts);
  const int64_t adding =
      layers.projection != nullptr && tiling.parts > 1 ? 200 + footprint.sum_bytes / 32 : 0;
  const int64_t busy = own_chunks * all_warps * 53 / 100 + adding;
  const int64_t latency =
      2600 + own_chunks * one_warp * 45 / 100 + adding + (footprint.counts_arrivals ? 2000 : 0);

  const int64_t blocks = ceil_div(count_patches(layers, tiling, request.symbols) * tiling.parts,
                                  request.target.multiprocessors);
  const auto by_latency =
      static_cast<double>(ceil_div(blocks, footprint.resident_blocks) * latency);
  const auto by_throughput = static_cast<double>(blocks * busy);
  return std::max(by_latency, by_throughput) + 2.3 * std::min(by_latency, by_throughput);
}

/// In the same cycles: a launch for each layer, and the wide tensors' trips to memory.
double estimate_apart(const TacticRequest& request) {
  double cycles = 0;
  for (const Step& link : request.step.get<FusedDesc>().links()) {
    const int64_t elements = link.problem_size(request.symbols) +
                             product(evaluate(link.inputs[0].shape, request.symbols));
    cycles += 2750 + static_cast<double>(elements) / (6.9 * request.target.multiprocessors);
  }
  return cycles;
}

/// Those that share the chunks out most evenly.
Ints part_counts(const Layers& layers, const Target& target) {
  const int64_t most = layers.projection == nullptr ? 32 : target.has_large_clusters ? 16 : 8;
  Ints counts;
  for (int64_t limit = 1; limit <= most; limit *= 2) {
    const int64_t parts = ceil_div(layers.chunks(), ceil_div(layers.chunks(), limit));
    if (counts.empty() || parts > counts.back()) counts.push_back(parts);
  }
  return counts;
}

Candidates separable_candidates(const TacticRequest& request) {
  const std::optional<Layers> layers = Layers::of(request.step, request.target);
  if (!layers) return {};
  Candidates candidates;
  for (Tiling tiling : patches) {
    for (const int64_t parts : part_counts(*layers, request.target)) {
      tiling.parts = parts;
      const Footprint footprint(*layers, tiling, request.target);
      if (footprint.bytes > request.target.shared_bytes_per_block ||
          footprint.registers > most_registers) {
        continue;
      }
      candidates.push_back(candidate_of<SeparableConv>(
          request.step, tiling.name(), estimate(request, *layers, tiling, footprint), *layers,
          tiling, footprint));
    }
  }
  candidates = shortlisted(std::move(candidates), 4);
  const double most_cost = 1.08 * estimate_apart(request);
  for (Candidate& candidate : candidates) {
    candidate.tactic.is_shortlisted &= candidate.estimated_cost < most_cost;
  }
  return candidates;
}

const Registered<TacticFamily> separable_tactics{tactics_for<FusedDesc>(separable_candidates)};

}  // namespace
}  // namespace ingot::cuda
