// Layers with very few filters, such as the one that ends in a picture or a waveform. A vector of
// filters would be mostly empty, so each result is a dot product along the channels.
#include <algorithm>

#include "cpu/conv/conv_kernels.h"
#include "cpu/conv/layer_run.h"
#include "cpu/conv/panels.h"

namespace ingot::cpu {
namespace {

class DotConvRun : public LayerRun<float> {
 public:
  struct Fixed : StepContext {
    Epilogue epilogue;
  };

  DotConvRun(const Fixed& fixed, const SymbolValues& symbols)
      : LayerRun(fixed, fixed.epilogue, symbols),
        fixed_(fixed),
        rows_(fixed.step.outputs[0].shape[0].evaluate(symbols)),
        runs_(workspace.add<const float*>(input_.taps() * block_rows, fixed.pool.size())) {}

  void operator()() const {
    input_.prepare();
    const int64_t block_elements = block_rows * input_.taps() * input_.run();
    for_each_range(fixed_.pool, ceil_div(rows_, block_rows), block_elements,
                   [&](Range blocks, int worker) {
                     for (int64_t i = blocks.begin; i < blocks.end; ++i) run_block(i, worker);
                   });
  }

 private:
  static constexpr int64_t block_rows = 96;

  void run_block(int64_t block, int worker) const {
    const Range rows{block * block_rows, std::min((block + 1) * block_rows, rows_)};
    const int64_t filters = fixed_.step.conv().filters;
    const float** runs = runs_.in(memory_, worker);
    input_.list_runs(rows, runs);
    fixed_.kernels.multiply_by_dots({.runs = runs,
                                     .tap_stride = rows.size(),
                                     .taps = input_.taps(),
                                     .k_size = input_.run(),
                                     .rows = rows.size(),
                                     .columns = filters,
                                     .panel = weights_,
                                     .destination = epilogue_.destination(rows.begin, 0)});
    epilogue_.finish(rows, {0, filters}, worker);
  }

  const Fixed& fixed_;
  int64_t rows_;
  Region<const float*> runs_;
};

PackedWeights pack_for_dots(const ConvDesc& conv, int64_t lanes) {
  const FilterBank bank(conv);
  const Ints shape{conv.taps(), ceil_div(conv.channels, lanes), conv.filters, lanes};
  PackedWeights packed = allocate_weights(product(shape));
  auto* weights = static_cast<float*>(packed.memory.get());
  for (Position at(shape); at.is_valid(); at.advance()) {
    const int64_t channel = at[1] * lanes + at[3];
    weights[at.flat()] = channel < conv.channels ? bank.at(at[2], channel, at[0]) : 0;
  }
  return packed;
}

}  // namespace

bool has_few_filters(const ConvDesc& conv) {
  constexpr int64_t least_channels = 16;
  return conv.groups == 1 && conv.filters <= most_dot_columns && conv.channels >= least_channels;
}

std::unique_ptr<Kernel> make_dot_conv(const StepContext& context, WeightPool& weights) {
  const auto pack = [&] { return pack_for_dots(context.step.conv(), context.kernels.lanes); };
  return std::make_unique<KernelOf<DotConvRun>>(DotConvRun::Fixed{context, Epilogue(context)},
                                                weights.get("dots", pack));
}

}  // namespace ingot::cpu
