// Convolutions and linear layers in BF16, on AMX. The windows of some pixels are gathered into a
// copy, which then meets all the weights.
#include <algorithm>

#include "cpu/bf16/bfloat_conv.h"
#include "cpu/conv/layer_run.h"
#include "cpu/device/host.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

/// The depth of a layer, with each run padded to whole parts.
int64_t amx_k_size(const ConvDesc& conv) {
  return runs_per_row(conv) * round_up(run_length(conv), amx_block);
}

class AmxConvRun : public LayerRun<uint16_t> {
 public:
  struct Fixed : StepContext {
    Sharing sharing;
    Epilogue epilogue;
  };

  AmxConvRun(const Fixed& fixed, const SymbolValues& symbols)
      : LayerRun(fixed, fixed.epilogue, symbols),
        fixed_(fixed),
        filters_(fixed.step.conv().filters),
        panels_(ceil_div(filters_, amx_block)),
        k_size_(amx_k_size(fixed.step.conv())),
        stretches_(fixed.pool, fixed.sharing, fixed.step.outputs[0].shape[0].evaluate(symbols),
                   most_rows(), amx_block) {
    runs_ = workspace.add<const float*>(input_.taps() * amx_block, fixed.pool.size());
    copies_ = workspace.add<uint16_t>(round_up(stretches_.largest(), amx_block) * k_size_,
                                      stretches_.owners());
  }

  void operator()() const {
    input_.prepare();
    stretches_.run([&](Range pixels, const Team& team) {
      uint16_t* copy = copies_.in(memory_, team.owner);
      team.for_each_range(pixels.size(), k_size_, [&](Range rows, int worker) {
        gather(pixels.begin, rows, copy, worker);
      });
      // Items go through the blocks of rows for each panel, so threads mostly share out weights.
      const int64_t blocks = ceil_div(pixels.size(), amx_block);
      team.for_each_range(panels_ * blocks, 4 * k_size_, [&](Range items, int worker) {
        bfloat_kernels().prepare_amx();
        for (int64_t item = items.begin; item < items.end; ++item) {
          multiply(pixels, copy, item % blocks, item / blocks, worker);
        }
      });
    });
  }

 private:
  /// With weights that stay in the cache, one block at a time reads and writes memory in order.
  int64_t most_rows() const {
    constexpr int64_t cached_elements = 256 << 10;
    const bool has_few_weights = panels_ * amx_block * k_size_ <= cached_elements;
    if (fixed_.sharing == Sharing::blocks && has_few_weights) return amx_block;
    const int64_t elements = (fixed_.sharing == Sharing::blocks ? 1 : 2) * cached_elements;
    return amx_block * std::clamp<int64_t>(elements / k_size_ / amx_block, 2, 16);
  }

  /// `rows` count from `first_pixel`.
  void gather(int64_t first_pixel, Range rows, uint16_t* copy, int worker) const {
    const float** runs = runs_.in(memory_, worker);
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t in_block = row % amx_block;
      const int64_t count = std::min(amx_block - in_block, rows.end - row);
      input_.list_runs({first_pixel + row, first_pixel + row + count}, runs);
      bfloat_kernels().gather_block(
          {.runs = runs,
           .tap_stride = count,
           .taps = input_.taps(),
           .run = input_.run() * (input_.has_pairs() ? 2 : 1),
           .has_pairs = input_.has_pairs(),
           .rows = count,
           .output = copy + (row - in_block) * k_size_ + in_block * amx_block});
      row += count;
    }
  }

  void multiply(Range pixels, const uint16_t* copy, int64_t block, int64_t panel,
                int worker) const {
    const int64_t panel_elements = amx_block * k_size_;
    const int64_t first_row = pixels.begin + block * amx_block;
    const Range rows{first_row, std::min(first_row + amx_block, pixels.end)};
    const Range columns{panel * amx_block, std::min((panel + 1) * amx_block, filters_)};
    // Each block fetches its share of the next panel.
    const int64_t share = panel_elements / ceil_div(pixels.size(), amx_block);
    const bool is_cached = most_rows() == amx_block && pixels.begin >= 2 * amx_block;
    bfloat_kernels().multiply_on_amx({
        .input = copy + block * panel_elements,
        .panel = weights_ + panel * panel_elements,
        .parts = k_size_ / amx_block,
        .rows = rows.size(),
        .columns = columns.size(),
        .destination = epilogue_.destination(rows.begin, columns.begin),
        .activation = epilogue_.activation(),
        .upcoming = weights_ + (panel + 1) % panels_ * panel_elements + block * share,
        .upcoming_count = is_cached ? 0 : share,
    });
    epilogue_.interpret(rows, columns, worker);
  }

  const Fixed& fixed_;
  int64_t filters_;
  int64_t panels_;
  int64_t k_size_;
  Blocks stretches_;
  Region<const float*> runs_;
  Region<uint16_t> copies_;
};

PackedWeights pack_weights(const ConvDesc& conv, ThreadPool& pool) {
  const int64_t panels = ceil_div(conv.filters, amx_block);
  const int64_t k_size = amx_k_size(conv);
  const int64_t runs = runs_per_row(conv);
  const int64_t run = run_length(conv);
  const size_t bytes = panels * amx_block * k_size * sizeof(uint16_t);
  PackedWeights packed{allocate_memory(bytes), bytes};
  const auto* source = conv.weights->constant.value().data<uint16_t>();
  pool.for_each(panels, [&](int64_t panel, int /*worker*/) {
    uint16_t* to = static_cast<uint16_t*>(packed.memory.get()) + panel * amx_block * k_size;
    std::fill_n(to, amx_block * k_size, 0);
    const int64_t first_filter = panel * amx_block;
    const int64_t columns = std::min(amx_block, conv.filters - first_filter);
    for (int64_t element = 0; element < runs * run; ++element) {
      const int64_t k = element / run * (k_size / runs) + element % run;
      const uint16_t* from = source + first_filter * conv.filter_stride +
                             element % conv.channels * conv.channel_stride +
                             element / conv.channels;
      uint16_t* pairs = to + k / 2 * 2 * amx_block + k % 2;
      for (int64_t i = 0; i < columns; ++i) pairs[2 * i] = from[i * conv.filter_stride];
    }
  });
  return packed;
}

}  // namespace

std::unique_ptr<Kernel> make_amx_conv(const StepContext& context, Sharing sharing,
                                      WeightPool& weights) {
  return std::make_unique<KernelOf<AmxConvRun>>(
      AmxConvRun::Fixed{context, sharing, Epilogue(context, Storage::also_bfloat)},
      weights.get("amx", [&] { return pack_weights(context.step.conv(), context.pool); }));
}

}  // namespace ingot::cpu
