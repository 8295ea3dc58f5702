// The persistent tactics of RNN, GRU and LSTM: which layouts are offered, and how R is packed.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "cuda/gemm/tensor_cores.h"
#include "cuda/recurrent/params.cuh"
#include "plan/steps/recurrent.h"

namespace ingot::cuda {
namespace {

/// With no more warps than this, each thread may have 255 registers.
constexpr int most_warps = 8;

int blocks_per_cluster(const Target& target) {
  if (!target.has_clusters()) return 1;
  // Only the large cards of these generations are sure to have 16 multiprocessors in one GPC.
  return target.has_large_clusters && target.multiprocessors >= 114 ? 16 : 8;
}

/// Fragments for mma.sync. K is permuted within a chunk, so a lane's two words of state are
/// neighbours.
Tensor packed_weights(const Tensor& weights, const PersistentLayout& layout) {
  constexpr int64_t word_bytes = 4;
  const int64_t directions = weights.shape()[0];
  const int64_t row_bytes = int64_t{layout.hidden} * layout.element_bytes;
  const int64_t tile_bytes = int64_t{layout.all_chunks()} * layout.gates * fragment_bytes;
  Tensor packed = filled_tensor(DataType::uint8, {directions * layout.all_tiles(), tile_bytes}, 0);
  const auto* row = static_cast<const char*>(weights.data());
  for (Position at({directions, layout.gates, layout.hidden}); at.is_valid(); at.advance()) {
    const int64_t tile = at[0] * layout.all_tiles() + at[2] / tile_units;
    const int64_t unit = at[2] % tile_units;
    for (int64_t offset = 0; offset < row_bytes; offset += word_bytes) {
      const int64_t fragment = offset / chunk_bytes * layout.gates + at[1];
      const int64_t word = offset % chunk_bytes / word_bytes;
      const int64_t lane = unit % 8 * 4 + word / 2;
      const int64_t slot = lane * 4 + word % 2 * 2 + unit / 8;
      const int64_t place = tile * tile_bytes + fragment * fragment_bytes + slot * word_bytes;
      std::memcpy(offset_by(packed.data(), place), row + offset,
                  std::min(word_bytes, row_bytes - offset));
    }
    row += row_bytes;
  }
  return packed;
}

bool has_usual_activations(const formulas::Cell& cell) {
  using Kind = formulas::Activation::Kind;
  for (int i = 0; i < std::max(cell.gates - 1, 1); ++i) {
    const Kind usual = i == 0 && cell.gates > 1 ? Kind::sigmoid : Kind::tanh;
    if (cell.activations[i].kind != usual) return false;
  }
  return std::isinf(cell.clip);
}

std::string declaration_of(const PersistentLayout& layout) {
  constexpr const char* exchanges[] = {"Block", "Cluster", "Grid"};
  const auto kind = static_cast<int>(layout.exchange);
  return text(R"(#include "cuda/recurrent/params.cuh"
using Exchange = class {}Exchange;
constexpr PersistentLayout layout{{ExchangeKind({}), {}, {}, {}, {}, {}, {}, {}, {}, {}, {}}};
)",
              exchanges[kind], kind, layout.gates, layout.hidden, layout.element_bytes,
              layout.items, layout.blocks, layout.tiles, layout.splits, layout.register_chunks,
              layout.shared_chunks, layout.is_direct);
}

int64_t count_jobs(const Step& step, const PersistentLayout& layout, const SymbolValues& symbols) {
  const Ints states = evaluate(step.outputs[1].shape, symbols);
  return states[0] * ceil_div(states[1], layout.items);
}

class PersistentKernel final : public GpuKernel {
 public:
  PersistentKernel(const Step& step, const PersistentLayout& layout)
      : GpuKernel(step), desc_(step.get<RecurrentDesc>()), layout_(layout) {
    const DataType type = step.inputs[0].type;
    const std::vector<formulas::Cell>& cells = desc_.op->cells;
    const std::string generated = declaration_of(layout) + mma_sync_source({type, type});
    sources.push_back(
        Config()
            .type("Element", type)
            .flag("resets_first", cells.front().resets_first)
            .flag("couples_gates", cells.front().couples_gates)
            .flag("has_usual_activations", std::ranges::all_of(cells, has_usual_activations))
            .source("recurrent/persistent", generated));
    if (goes_through_l2()) sources.push_back(Config().source("recurrent/clear_counters"));
  }

  std::optional<Packing> packing() const override {
    return Packing{"state weights as fragments", [this] {
                     const Tensor& weights = desc_.weights->constant.value();
                     return packed_weights(converted(weights, step_.inputs[0].type), layout_);
                   }};
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    if (!goes_through_l2()) return 0;
    return count_jobs(step_, layout_, symbols) *
           (counter_bytes + 2 * int64_t{layout_.blocks} * layout_.piece_bytes());
  }

  Launch bind(const Binding& binding) const override {
    PersistentParams params{.run = sequences_of(step_, binding),
                            .jobs = checked_int32(count_jobs(step_, layout_, binding.symbols)),
                            .fault = fault_of(binding)};
    checked_int32(params.run.steps * params.run.batch * params.run.directions);
    params.run.weights = static_cast<const float*>(binding.weights);
    std::ranges::copy(desc_.op->cells, params.cells);
    Grid grid{.blocks = int64_t{params.jobs} * layout_.blocks,
              .threads = layout_.threads(),
              .shared_bytes = layout_.shared_bytes()};
    if (!goes_through_l2()) {
      grid.cluster_size = layout_.blocks;
      return make_launch(binding, functions[0], grid, Arguments().add(params));
    }
    params.counters = static_cast<unsigned*>(binding.workspace);
    params.pieces = static_cast<char*>(binding.workspace) + params.jobs * counter_bytes;
    const int groups = GpuQueue::of(binding).gpu.target.multiprocessors / layout_.blocks;
    grid.blocks = int64_t{std::min(params.jobs, groups)} * layout_.blocks;
    grid.is_cooperative = true;
    return in_order({make_launch(binding, functions[1], grid_of(params.jobs),
                                 Arguments().add(params.counters).add(params.jobs)),
                     make_launch(binding, functions[0], grid, Arguments().add(params))});
  }

 private:
  static constexpr int64_t counter_bytes = counter_stride * sizeof(unsigned);

  bool goes_through_l2() const { return layout_.exchange == ExchangeKind::grid; }

  const RecurrentDesc& desc_;
  PersistentLayout layout_;
};

/// Spreads the units over at most `blocks`. Gives nothing if a block could not hold its share.
std::optional<PersistentLayout> spread(PersistentLayout layout, int64_t blocks,
                                       const Target& target) {
  layout.tiles = static_cast<int>(ceil_div(layout.all_tiles(), blocks));
  layout.blocks = static_cast<int>(ceil_div(layout.all_tiles(), layout.tiles));
  if (layout.tiles > most_warps) return std::nullopt;
  if (layout.blocks == 1) layout.exchange = ExchangeKind::block;
  layout.splits = std::min(most_warps / layout.tiles, layout.all_chunks());
  // Each item takes about 16 registers, and a thread has only so many.
  constexpr int most_thread_items = 4;
  if (layout.thread_items() > most_thread_items) return std::nullopt;
  const int weight_registers = layout.items < 32 ? 128 : 80;
  layout.register_chunks = std::min(layout.warp_chunks(), weight_registers / (4 * layout.gates));
  const int64_t spare_bytes = target.shared_bytes_per_block - layout.weights_offset();
  if (spare_bytes < 0) return std::nullopt;
  layout.shared_chunks = static_cast<int>(std::min<int64_t>(
      layout.warp_chunks() - layout.register_chunks, spare_bytes / layout.block_chunk_bytes()));
  return layout;
}

/// The narrowest cluster that keeps R on the chip, which leaves room for most slices side by side;
/// the narrowest that keeps it in registers, and one four times as wide, for the least latency; and
/// the blocks of a grid, where one block is not enough.
std::vector<PersistentLayout> layouts_like(PersistentLayout form, const Target& target) {
  std::vector<PersistentLayout> layouts;
  const auto is_in_registers = [](const std::optional<PersistentLayout>& layout) {
    return layout && layout->register_chunks == layout->warp_chunks();
  };
  form.exchange = ExchangeKind::cluster;
  const int widest = blocks_per_cluster(target);
  int enough = 0;
  for (int blocks = 1; blocks <= widest; blocks *= 2) {
    const std::optional<PersistentLayout> layout = spread(form, blocks, target);
    if (!layout || layout->streamed_chunks() > 0) continue;
    if (enough == 0 && is_in_registers(layout)) enough = blocks;
    const bool is_wanted = blocks == enough || blocks == 4 * enough || blocks == widest;
    if (layouts.empty() || (is_wanted && layout->blocks != layouts.back().blocks)) {
      layouts.push_back(*layout);
    }
    if (blocks == 4 * enough) break;
  }
  if (enough == 1) return layouts;
  form.exchange = ExchangeKind::grid;
  int blocks = 2;
  while (blocks < target.multiprocessors && !is_in_registers(spread(form, blocks, target))) {
    blocks = std::min(2 * blocks, target.multiprocessors);
  }
  const std::optional<PersistentLayout> layout = spread(form, blocks, target);
  if (!layout || layout->blocks == 1) return layouts;
  layouts.push_back(*layout);
  // In L2 the state has no padding for uneven splits to read.
  if (layout->tiles == 1 && layout->all_chunks() % layout->splits == 0) {
    form.is_direct = true;
    layouts.push_back(spread(form, blocks, target).value());
  }
  return layouts;
}

/// The clock cycles of one step in time, for all jobs.
double estimated_cycles(const PersistentLayout& layout, int64_t jobs, const Target& target) {
  const double state_bytes = layout.blocks * layout.piece_bytes();
  double exchange = 60;
  if (layout.exchange == ExchangeKind::cluster) exchange = 500 + state_bytes / 24;
  if (layout.exchange == ExchangeKind::grid)
    exchange = (layout.is_direct ? 1900 : 2100) + state_bytes / 32;
  const double products = static_cast<double>(ceil_div(layout.warps(), 4)) * layout.warp_chunks() *
                          layout.gates * layout.items * (layout.element_bytes == 4 ? 3 : 1);
  const double weights =
      (layout.shared_chunks / 128.0 + layout.streamed_chunks() / 20.0) * layout.block_chunk_bytes();
  const double sums = (layout.weights_offset() - layout.sums_offset()) / 64.0;
  const double cells = 300.0 * layout.thread_items();
  // Clusters lie within a GPC, which leaves some multiprocessors over.
  const int usable =
      target.multiprocessors * (layout.exchange == ExchangeKind::cluster ? 7 : 8) / 8;
  const int64_t waves = ceil_div(jobs, std::max(usable / layout.blocks, 1));
  return static_cast<double>(waves) * (exchange + std::max(products, weights) + sums + cells);
}

std::string name_of(const PersistentLayout& layout) {
  switch (layout.exchange) {
    case ExchangeKind::block: return text("persistent_block_{}", layout.items);
    case ExchangeKind::grid:
      return text("persistent_{}_{}", layout.is_direct ? "direct" : "grid", layout.items);
    default: return text("persistent_cluster{}_{}", layout.blocks, layout.items);
  }
}

Candidates persistent_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const RecurrentDesc& desc = step.get<RecurrentDesc>();
  if (desc.weights == nullptr || !request.target.has_bf16_and_tf32()) return {};
  const int64_t hidden = desc.weights->constant.value().shape()[2];
  if (hidden == 0) return {};
  Candidates candidates;
  for (const int items : {8, 16, 32}) {
    const PersistentLayout form{
        .gates = desc.op->cells.front().gates,
        .hidden = checked_int32(hidden),
        .element_bytes = static_cast<int>(element_bytes(step.inputs[0].type)),
        .items = items};
    for (const PersistentLayout& layout : layouts_like(form, request.target)) {
      const int64_t jobs = std::max<int64_t>(count_jobs(step, layout, request.symbols), 1);
      candidates.push_back(candidate_of<PersistentKernel>(
          step, name_of(layout), estimated_cycles(layout, jobs, request.target), layout));
    }
  }
  return shortlisted(std::move(candidates), 5);
}

const Registered<TacticFamily> persistent_tactics{
    tactics_for<RecurrentDesc>(persistent_candidates)};

}  // namespace
}  // namespace ingot::cuda
