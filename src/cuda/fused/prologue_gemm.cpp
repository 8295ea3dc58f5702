// The tactics for an element-wise step together with the linear layer that reads its result.
#include <algorithm>

#include "cuda/fused/gemm_prologue.h"
#include "cuda/fused/links.h"
#include "cuda/gemm/tensor_cores.h"

namespace ingot::cuda {
namespace {

constexpr int64_t chunk_channels = 64;
constexpr int64_t chunk_blocks = 2;
constexpr int64_t barrier_bytes = 256;

struct Tiling {
  int64_t warpgroups;
  int64_t filters;

  int64_t rows() const { return 64 * warpgroups; }
  int64_t resident_blocks() const { return warpgroups == 1 ? 2 : 1; }
  int64_t stage_bytes() const {
    return chunk_blocks * (rows() + filters) * WeightBlocks::row_bytes;
  }
  int64_t stages(const Target& target) const {
    constexpr int64_t reserved_for_each_block = 1024;
    const int64_t own = target.shared_bytes_per_block / resident_blocks() - reserved_for_each_block;
    // More would leave the first-level cache too small for the prologue's operands.
    constexpr int64_t most_stages = 5;
    return std::min((own - barrier_bytes) / stage_bytes(), most_stages);
  }
  int64_t count_tiles(int64_t all_rows, int64_t all_filters) const {
    return ceil_div(all_rows, rows()) * ceil_div(all_filters, filters);
  }
  bool operator==(const Tiling&) const = default;
};

/// The widest tile that the registers allow, in even parts, and narrower ones for few rows.
std::vector<Tiling> tilings_for(int64_t filters) {
  std::vector<Tiling> tilings;
  for (const Tiling widest : {Tiling{3, 128}, {2, 192}, {1, 192}, {1, 64}, {1, 32}}) {
    const int64_t even_part = ceil_div(filters, ceil_div(filters, widest.filters));
    const Tiling tiling{widest.warpgroups, round_up(even_part, filter_group)};
    if (std::ranges::count(tilings, tiling) == 0) tilings.push_back(tiling);
  }
  return tilings;
}

class PrologueGemm final : public GpuKernel {
 public:
  PrologueGemm(const Step& step, const GemmPrologue& prologue, Tiling tiling, int64_t stages)
      : GpuKernel(step),
        layer_(step.get<FusedDesc>().links().back()),
        prologue_(prologue),
        tiling_(tiling),
        stages_(stages) {
    const DataType type = layer_.inputs[0].type;
    const std::string generated = register_wgmma_source({type, type}, {tiling.filters}) +
                                  prologue.source() + epilogue_source(layer_);
    sources.push_back(Config()
                          .type("Input", type)
                          .number("channels", layer_.conv().channels)
                          .number("tile_filters", tiling.filters)
                          .number("epilogue_width", vector_elements)
                          .number("warpgroups", tiling.warpgroups)
                          .number("stages", stages)
                          .number("resident_blocks", tiling.resident_blocks())
                          .source("fused/prologue_gemm", generated));
  }

  std::optional<Packing> packing() const override {
    return Packing{"prologue", [this] { return pack_weights(); }};
  }

  bool can_run_concurrently() const override { return true; }

  Launch bind(const Binding& binding) const override {
    const Binding pointwise = link_binding(step_, 0, binding);
    const Binding layer = link_binding(step_, 1, binding);
    ConvParams params = conv_params(layer_, layer);
    params.input = pointwise.inputs[prologue_.matrix()];
    params.input_strides[2] = binding(prologue_.row_stride());
    params.padded_filters = checked_int32(padded_filters());
    const int64_t resident =
        GpuQueue::of(binding).gpu.target.multiprocessors * tiling_.resident_blocks();
    const Grid grid{std::min(tiling_.count_tiles(params.rows, params.filters), resident),
                    128 * tiling_.warpgroups + warp_size,
                    stages_ * tiling_.stage_bytes() + barrier_bytes};
    return make_launch(
        binding, functions[0], grid,
        Arguments().add(params).add(prologue_.words(pointwise)).add(epilogue_words(layer_, layer)));
  }

 private:
  int64_t padded_filters() const { return round_up(layer_.conv().filters, filter_group); }

  /// Block by block of K, so that it suits any tile.
  Tensor pack_weights() const {
    const WeightBlocks weights(layer_.conv(), layer_.inputs[0].type, KOrder::by_thread,
                               vector_elements);
    const int64_t blocks = chunk_blocks * ceil_div(layer_.conv().channels, chunk_channels);
    Tensor packed(DataType::uint8, {blocks * padded_filters() * WeightBlocks::row_bytes});
    auto* to = static_cast<std::byte*>(packed.data());
    for (int64_t block = 0; block < blocks; ++block) {
      to = weights.write(to, 0, padded_filters(), block);
    }
    return packed;
  }

  const Step& layer_;
  GemmPrologue prologue_;
  Tiling tiling_;
  int64_t stages_;
};

/// In cycles of the busiest multiprocessor. A warpgroup goes through its chunks one by one.
double estimate(const ConvDesc& conv, int64_t rows, Tiling tiling, const Target& target) {
  const int64_t resident = target.multiprocessors * tiling.resident_blocks();
  const int64_t waves = ceil_div(tiling.count_tiles(rows, conv.filters), resident);
  const int64_t chunk_cycles = 300 + (tiling.warpgroups + 1) * (50 + tiling.filters);
  return static_cast<double>(waves * (ceil_div(conv.channels, chunk_channels) + 1) * chunk_cycles);
}

Candidates prologue_gemm_candidates(const TacticRequest& request) {
  const std::vector<Step>& links = request.step.get<FusedDesc>().links();
  const Target& target = request.target;
  const Step& layer = links.back();
  // With more filters the products take longer than the pass over memory that is saved.
  constexpr int64_t most_filters = 512;
  if (!target.has_wgmma || links.size() != 2 || !is_plain_gemm(layer) ||
      stores_result_of(request.step, links.front()) || layer.conv().filters > most_filters ||
      element_bytes(layer.inputs[0].type) != 2 ||
      layer.inputs[0].type != activation_type(layer.conv(), target)) {
    return {};
  }
  const std::optional<GemmPrologue> prologue = GemmPrologue::of(links.front(), layer);
  if (!prologue) return {};
  const int64_t rows = layer.outputs[0].shape[0].evaluate(request.symbols);
  Candidates candidates;
  for (const Tiling tiling : tilings_for(layer.conv().filters)) {
    candidates.push_back(candidate_of<PrologueGemm>(
        request.step, text("prologue_{}x{}", tiling.rows(), tiling.filters),
        estimate(layer.conv(), rows, tiling, target), *prologue, tiling, tiling.stages(target)));
  }
  // With few rows and a long K, the layer alone gains more by splitting K.
  constexpr int64_t rows_for_each_chunk = 300;
  const bool has_enough_rows =
      rows >= rows_for_each_chunk * (ceil_div(layer.conv().channels, chunk_channels) - 2);
  return shortlisted(std::move(candidates), has_enough_rows ? 2 : 0);
}

const Registered<TacticFamily> prologue_gemm_tactics{
    tactics_for<FusedDesc>(prologue_gemm_candidates)};

}  // namespace
}  // namespace ingot::cuda
