// The tactics for a widening linear layer together with the narrowing one after it.
#include <algorithm>
#include <utility>

#include "cuda/fused/links.h"
#include "cuda/gemm/tensor_cores.h"

namespace ingot::cuda {
namespace {

constexpr int64_t chunk_channels = 64;
constexpr int64_t row_bytes = WeightBlocks::row_bytes;
constexpr int64_t barrier_bytes = 512;

OperandTypes factors_of(const Step& layer, const Target& target) {
  return {layer.inputs[0].type, activation_type(layer.conv(), target)};
}

struct Pair {
  Pair(const Step& step, const Target& target)
      : first(step.get<FusedDesc>().links().front()),
        second(step.get<FusedDesc>().links().back()),
        first_factors(factors_of(first, target)),
        second_factors(factors_of(second, target)),
        input_blocks(ceil_div(first.conv().channels * first_factors.bytes(), row_bytes)),
        chunk_blocks(chunk_channels * second_factors.bytes() / row_bytes),
        chunks(first.conv().filters / chunk_channels),
        tile_filters(round_up(second.conv().filters, filter_group)),
        stage_bytes((input_blocks * chunk_channels + chunk_blocks * tile_filters) * row_bytes) {}

  bool fits(const Target& target) const {
    const int64_t middle = first.conv().filters;
    const bool is_wide_inside =
        middle >= 2 * std::max(first.conv().channels, second.conv().filters);
    const auto is_in_16_bytes = [](const Operand& operand) {
      return (operand.offset * static_cast<int64_t>(element_bytes(operand.type)))
          .is_multiple_of(16);
    };
    return is_wide_inside && middle % chunk_channels == 0 && second.conv().channels == middle &&
           has_plain_residual() && !first.conv().has_layouts() && first_factors.suit(target) &&
           second_factors.suit(target) && first_factors.bytes() < 4 && second_factors.bytes() < 4 &&
           second.inputs[0].is_dense() && std::ranges::all_of(first.inputs, is_in_16_bytes) &&
           (second_factors.bytes() > 1 || ends_in_quantization(first.conv().epilogue));
  }

  /// If the first layer has any: one, with elements as wide as those of its result.
  bool has_plain_residual() const {
    const std::vector<Operand> cells = cell_inputs(first);
    return cells.empty() || (cells.size() == 1 &&
                             std::cmp_equal(element_bytes(cells[0].type), second_factors.bytes()));
  }

  int64_t last_run() const { return widest_epilogue(second, second.conv().filters, tile_filters); }

  /// Of a thread: the input, both layers' sums, and the first epilogue's operands and results.
  int64_t registers() const {
    constexpr int64_t for_addresses = 24;
    return 8 * input_blocks + chunk_channels / 2 + tile_filters / 2 + 16 + for_addresses;
  }

  const Step& first;
  const Step& second;
  OperandTypes first_factors;
  OperandTypes second_factors;
  int64_t input_blocks;
  int64_t chunk_blocks;
  int64_t chunks;
  int64_t tile_filters;
  int64_t stage_bytes;
};

struct Tiling {
  int64_t warpgroups;
  int64_t consumer_registers;
  int64_t producer_registers;

  int64_t rows() const { return 64 * warpgroups; }
};

constexpr Tiling tilings[] = {{3, 160, 32}, {2, 240, 24}, {1, 240, 24}};

/// How a block divides its shared memory.
struct Footprint {
  Footprint(const Pair& pair, Tiling tiling, const Target& target) {
    constexpr int64_t bytes_ahead_in_row = 256;
    const int64_t chunk_bytes = pair.chunk_blocks * row_bytes;
    const int64_t ahead = bytes_ahead_in_row / chunk_bytes;
    cell_stages = reads_only_columns(pair.first) ? 0 : std::min(pair.chunks, ahead);
    const int64_t fixed = cell_stages * tiling.rows() * chunk_bytes + barrier_bytes;
    stages = std::min({pair.chunks, (target.shared_bytes_per_block - fixed) / pair.stage_bytes,
                       barrier_bytes / 16});
    bytes = fixed + stages * pair.stage_bytes;
  }

  int64_t cell_stages;
  int64_t stages;
  int64_t bytes;
};

class GemmPair final : public GpuKernel {
 public:
  GemmPair(const Step& step, const Pair& pair, Tiling tiling, Footprint footprint)
      : GpuKernel(step), pair_(pair), tiling_(tiling), footprint_(footprint) {
    const std::string generated =
        in_namespace("first", register_wgmma_source(pair.first_factors, {chunk_channels}) +
                                  epilogue_source(pair.first)) +
        register_wgmma_source(pair.second_factors, {pair.tile_filters}) +
        epilogue_source(pair.second);
    sources.push_back(Config()
                          .type("Input", pair.first_factors.left)
                          .type("Middle", pair.second_factors.left)
                          .number("channels", pair.first.conv().channels)
                          .number("middle_channels", pair.first.conv().filters)
                          .number("tile_filters", pair.tile_filters)
                          .number("epilogue_width", pair.last_run())
                          .number("warpgroups", tiling.warpgroups)
                          .number("stages", footprint.stages)
                          .number("cell_stages", footprint.cell_stages)
                          .flag("stores_middle", stores_result_of(step, pair.first))
                          .number("consumer_registers", tiling.consumer_registers)
                          .number("producer_registers", tiling.producer_registers)
                          .source("fused/gemm_pair", generated));
  }

  std::optional<Packing> packing() const override {
    return Packing{"pair", [this] { return pack_weights(); }};
  }

  bool can_run_concurrently() const override { return true; }

  Launch bind(const Binding& binding) const override {
    const Binding first = link_binding(step_, 0, binding);
    ConvParams params = conv_params(pair_.first, first);
    params.filters = checked_int32(pair_.second.conv().filters);
    const int64_t multiprocessors = GpuQueue::of(binding).gpu.target.multiprocessors;
    const Grid grid{std::min(ceil_div(params.rows, tiling_.rows()), multiprocessors),
                    128 * (tiling_.warpgroups + 1), footprint_.bytes};
    return make_launch(binding, functions[0], grid,
                       Arguments()
                           .add(params)
                           .add(epilogue_words(pair_.first, first))
                           .add(epilogue_words(pair_.second, link_binding(step_, 1, binding))));
  }

 private:
  /// By chunk: the first layer's filters for it, and the second's weights for its channels.
  Tensor pack_weights() const {
    const WeightBlocks first(pair_.first.conv(), pair_.first_factors.right, KOrder::by_thread,
                             16 / pair_.second_factors.bytes());
    const WeightBlocks second(pair_.second.conv(), pair_.second_factors.right, KOrder::by_thread,
                              pair_.last_run());
    Tensor packed(DataType::uint8, {pair_.chunks * pair_.stage_bytes});
    auto* to = static_cast<std::byte*>(packed.data());
    for (int64_t chunk = 0; chunk < pair_.chunks; ++chunk) {
      for (int64_t block = 0; block < pair_.input_blocks; ++block) {
        to = first.write(to, chunk * chunk_channels, chunk_channels, block);
      }
      for (int64_t block = 0; block < pair_.chunk_blocks; ++block) {
        to = second.write(to, 0, pair_.tile_filters, chunk * pair_.chunk_blocks + block);
      }
    }
    return packed;
  }

  Pair pair_;
  Tiling tiling_;
  Footprint footprint_;
};

Candidates gemm_pair_candidates(const TacticRequest& request) {
  const std::vector<Step>& links = request.step.get<FusedDesc>().links();
  const Target& target = request.target;
  if (!target.has_wgmma || links.size() != 2 || !std::ranges::all_of(links, is_plain_gemm)) {
    return {};
  }
  const Pair pair(request.step, target);
  if (!pair.fits(target)) return {};
  const int64_t rows = request.step.outputs[0].shape[0].evaluate(request.symbols);
  Candidates candidates;
  for (const Tiling tiling : tilings) {
    const Footprint footprint(pair, tiling, target);
    if (pair.registers() > tiling.consumer_registers ||
        footprint.stages < std::min<int64_t>(pair.chunks, 2))
      continue;
    const int64_t tiles = ceil_div(rows, tiling.rows());
    // A lone warpgroup leaves the tensor cores idle during its epilogues.
    const int64_t cost = ceil_div(tiles, target.multiprocessors) * (tiling.warpgroups + 1);
    candidates.push_back(candidate_of<GemmPair>(request.step, text("pair_{}", tiling.rows()),
                                                static_cast<double>(cost), pair, tiling,
                                                footprint));
  }
  // Few rows keep only a few SMs busy, and each of those goes through all the chunks.
  const bool has_enough_rows = rows >= 6 * pair.chunks * target.multiprocessors;
  // Each tile reads all the weights, from the L2 cache at best.
  const bool has_few_weights =
      pair.chunks * pair.stage_bytes <= 384 << 10 || !stores_result_of(request.step, pair.first);
  return shortlisted(std::move(candidates), has_enough_rows && has_few_weights ? 2 : 0);
}

const Registered<TacticFamily> gemm_pair_tactics{tactics_for<FusedDesc>(gemm_pair_candidates)};

}  // namespace
}  // namespace ingot::cuda
