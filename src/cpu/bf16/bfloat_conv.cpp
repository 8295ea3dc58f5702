// Convolutions and linear layers in BF16, on vectors. An input in BF16 is read where it lies.
// Otherwise the windows of some pixels are rounded into a copy, which then meets all the weights.
#include "cpu/bf16/bfloat_conv.h"

#include <algorithm>

#include "core/text.h"
#include "cpu/conv/conv_kernels.h"
#include "cpu/conv/layer_run.h"

namespace ingot::cpu {
namespace {

class BfloatConvRun : public LayerRun<float> {
 public:
  struct Fixed : StepContext {
    Sharing sharing;
    Epilogue epilogue;
    Panels panels;
  };

  BfloatConvRun(const Fixed& fixed, const SymbolValues& symbols)
      : LayerRun(fixed, fixed.epilogue, symbols),
        fixed_(fixed),
        row_pairs_(input_.taps() * pairs_in_run(fixed.step.conv())),
        stretches_(fixed.pool, fixed.sharing, fixed.step.outputs[0].shape[0].evaluate(symbols),
                   most_rows(), 1) {
    runs_ = workspace.add<const float*>(input_.taps() * block_rows, fixed.pool.size());
    if (input_.has_pairs()) return;
    copies_ = workspace.add(stretches_.largest() * row_pairs_, stretches_.owners());
  }

  void operator()() const {
    input_.prepare();
    stretches_.run([&](Range pixels, const Team& team) {
      if (pixels.size() == 0) return;
      float* copy = copies_.in(memory_, team.owner);
      const Partition blocks(pixels.size(), ceil_div(pixels.size(), block_rows));
      if (!input_.has_pairs()) {
        team.for_each_range(pixels.size(), 2 * row_pairs_, [&](Range rows, int worker) {
          gather(pixels.begin, rows, copy, worker);
        });
      }
      // Items go through the blocks of rows for each panel, so threads mostly share out weights.
      const int64_t items = fixed_.panels.count() * blocks.count();
      team.for_each_range(items, 16 * row_pairs_, [&](Range own, int worker) {
        for (int64_t item = own.begin; item < own.end; ++item) {
          const bool lists_runs = item == own.begin || blocks.count() > 1;
          if (lists_runs) list_runs(pixels.begin, blocks[item % blocks.count()], copy, worker);
          multiply(pixels.begin, blocks, item, worker);
        }
      });
    });
  }

 private:
  static constexpr int64_t block_rows = 12 * tile_rows;
  static constexpr int64_t cached_pairs = 96 << 10;

  /// With weights that stay in the cache, one block at a time reads and writes memory in order.
  bool has_cached_weights() const {
    return fixed_.sharing == Sharing::blocks && fixed_.panels.floats() <= cached_pairs;
  }

  int64_t most_rows() const {
    if (has_cached_weights()) return block_rows;
    const int64_t pairs = (fixed_.sharing == Sharing::blocks ? 1 : 2) * cached_pairs;
    const int64_t pixel_pairs = input_.has_pairs() ? input_.run() : row_pairs_;
    return block_rows * std::clamp<int64_t>(pairs / pixel_pairs / block_rows, 2, 12);
  }

  /// Here and below, `rows` count from `first_pixel`.
  void gather(int64_t first_pixel, Range rows, float* copy, int worker) const {
    const float** runs = runs_.in(memory_, worker);
    for (int64_t row = rows.begin; row < rows.end; row += block_rows) {
      const int64_t count = std::min(block_rows, rows.end - row);
      input_.list_runs({first_pixel + row, first_pixel + row + count}, runs);
      round_runs(runs, count, input_.taps(), input_.run(), copy + row * row_pairs_);
    }
  }

  void list_runs(int64_t first_pixel, Range rows, const float* copy, int worker) const {
    const float** runs = runs_.in(memory_, worker);
    if (input_.has_pairs()) {
      input_.list_runs({first_pixel + rows.begin, first_pixel + rows.end}, runs);
    } else {
      list_rows(copy + rows.begin * row_pairs_, row_pairs_, rows.size(), runs);
    }
  }

  void multiply(int64_t first_pixel, const Partition& blocks, int64_t item, int worker) const {
    const Panels& panels = fixed_.panels;
    const int64_t block = item % blocks.count();
    const int64_t panel = item / blocks.count();
    const Range rows{first_pixel + blocks[block].begin, first_pixel + blocks[block].end};
    const Range columns = panels.columns(panel);
    // Each block fetches its share of the next panel.
    const int64_t next = (panel + 1) % panels.count();
    const int64_t share = row_pairs_ * panels.width(next) / blocks.count();
    const int64_t taps = input_.has_pairs() ? input_.taps() : 1;
    bfloat_kernels().multiply({
        .runs = runs_.in(memory_, worker),
        .tap_stride = rows.size(),
        .taps = taps,
        .k_size = row_pairs_ / taps,
        .rows = rows.size(),
        .columns = columns.size(),
        .panel = weights_ + panels.offset(panel),
        .destination = epilogue_.destination(rows.begin, columns.begin),
        .activation = epilogue_.activation(),
        .upcoming = weights_ + panels.offset(next) + block * share,
        .upcoming_count = share,
        .padding = input_.padding(),
    });
    epilogue_.interpret(rows, columns, worker);
  }

  const Fixed& fixed_;
  int64_t row_pairs_;
  Blocks stretches_;
  Region<const float*> runs_;
  Region<float> copies_;
};

PackedWeights pack_pairs(const StepContext& layer) {
  const ConvDesc& conv = layer.step.conv();
  const int64_t runs = runs_per_row(conv);
  const int64_t run = run_length(conv);
  const Panels plain(layer.kernels, runs * run, conv.filters);
  const Panels paired = pair_panels(layer);
  const FilterBank bank(conv);
  PackedWeights packed = allocate_weights(paired.floats());
  layer.pool.for_each(plain.count(), [&](int64_t panel, int /*worker*/) {
    const int64_t width = plain.width(panel);
    std::vector<float> weights(runs * run * width);
    plain.pack(bank, 0, panel, weights.data());
    float* to = static_cast<float*>(packed.memory.get()) + paired.offset(panel);
    for (int64_t i = 0; i < runs; ++i) {
      bfloat_kernels().pair_rows(weights.data() + i * run * width, run, width,
                                 to + i * pairs_in_run(conv) * width);
    }
  });
  return packed;
}

}  // namespace

const BfloatKernels& bfloat_kernels() {
#if defined(__x86_64__)
  return avx512_bf16::bfloat_kernels;
#else
  fail("this CPU has no BF16 arithmetic");
#endif
}

bool multiplies_in_bfloat(const StepContext& layer) {
  const ConvDesc& conv = layer.step.conv();
  return layer.allows_bfloat && !layer.step.origins.front().reads_fp32() && conv.groups == 1 &&
         conv.weights->constant.value().type() == DataType::bfloat16;
}

bool takes_bfloat(const StepContext& context, const Operand& operand) {
  const Step& step = context.step;
  if (!step.as<ConvDesc>() || !multiplies_in_bfloat(context) || has_few_filters(step.conv()) ||
      has_exemption(step.origins)) {
    return false;
  }
  if (&operand != step.inputs.data()) return Epilogue(context).takes_bfloat(operand);
  const auto is_even = [](const Dim& size) { return size.is_multiple_of(2); };
  return !merges_taps(step.conv()) && is_even(step.conv().channels) && is_even(operand.offset) &&
         is_even(operand.strides[2]);
}

int64_t pairs_in_run(const ConvDesc& conv) { return ceil_div(run_length(conv), 2); }

void round_runs(const float* const* runs, int64_t rows, int64_t taps, int64_t run, float* pairs) {
  bfloat_kernels().gather_rows({.runs = runs,
                                .tap_stride = rows,
                                .taps = taps,
                                .run = run,
                                .rows = rows,
                                .output = reinterpret_cast<uint16_t*>(pairs)});
}

Panels pair_panels(const StepContext& layer) {
  const ConvDesc& conv = layer.step.conv();
  return {layer.kernels, runs_per_row(conv) * pairs_in_run(conv), conv.filters};
}

PackedWeights pair_weights(const StepContext& layer, WeightPool& weights) {
  return weights.get("pairs", [&] { return pack_pairs(layer); });
}

std::unique_ptr<Kernel> make_bfloat_conv(const StepContext& context, Sharing sharing,
                                         WeightPool& weights) {
  return std::make_unique<KernelOf<BfloatConvRun>>(
      BfloatConvRun::Fixed{context, sharing, Epilogue(context, Storage::also_bfloat),
                           pair_panels(context)},
      pair_weights(context, weights));
}

}  // namespace ingot::cpu
