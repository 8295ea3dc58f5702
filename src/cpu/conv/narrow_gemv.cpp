// Linear layers with a row or two wait for their weights. Most checkpoints were saved in FP16 or
// BF16, and then half the bytes hold the same weights exactly, whatever type the model gives them.
#include <algorithm>
#include <atomic>

#include "cpu/conv/conv_kernels.h"
#include "cpu/conv/layer_run.h"
#include "cpu/conv/panels.h"

namespace ingot::cpu {
namespace {

class NarrowGemvRun : public LayerRun<uint16_t> {
 public:
  struct Fixed : StepContext {
    Epilogue epilogue;
    bool is_bfloat;
  };

  NarrowGemvRun(const Fixed& fixed, const SymbolValues& symbols)
      : LayerRun(fixed, fixed.epilogue, symbols),
        fixed_(fixed),
        width_(narrow_panel_vectors * fixed.kernels.lanes),
        panels_(ceil_div(fixed.step.conv().filters, width_)),
        rows_(fixed.step.outputs[0].shape[0].evaluate(symbols)),
        runs_(workspace.add<const float*>(block_rows, fixed.pool.size())) {}

  void operator()() const {
    input_.prepare();
    const int64_t tasks = ceil_div(rows_, block_rows) * panels_;
    for_each_range(fixed_.pool, tasks, width_ * input_.run() / 2, [&](Range range, int worker) {
      for (int64_t task = range.begin; task < range.end; ++task) run_task(task, worker);
    });
  }

 private:
  static constexpr int64_t block_rows = 48;

  void run_task(int64_t task, int worker) const {
    const int64_t first_row = task / panels_ * block_rows;
    const int64_t first_filter = task % panels_ * width_;
    const Range rows{first_row, std::min(first_row + block_rows, rows_)};
    const Range filters{first_filter, std::min(first_filter + width_, fixed_.step.conv().filters)};
    const float** runs = runs_.in(memory_, worker);
    input_.list_runs(rows, runs);
    fixed_.kernels.multiply_narrow(
        {.runs = runs,
         .k_size = input_.run(),
         .rows = rows.size(),
         .columns = filters.size(),
         .panel = reinterpret_cast<const float*>(weights_ + first_filter * input_.run()),
         .destination = epilogue_.destination(rows.begin, first_filter)},
        fixed_.is_bfloat);
    epilogue_.finish(rows, filters, worker);
  }

  const Fixed& fixed_;
  int64_t width_;
  int64_t panels_;
  int64_t rows_;
  Region<const float*> runs_;
};

/// Returns false if that changes the weight.
bool narrow(float weight, bool is_bfloat, uint16_t& stored) {
  stored = is_bfloat ? float_to_bfloat(weight) : float_to_half(weight);
  return (is_bfloat ? bfloat_to_float(stored) : half_to_float(stored)) - weight == 0;
}

/// Judging by some of the weights.
bool seems_to_fit(const ConvDesc& conv, bool is_bfloat) {
  constexpr int64_t samples = 64;
  const Tensor& weights = conv.weights->constant.value();
  for (int64_t i = 0; i < samples; ++i) {
    const double weight = real_at(weights, (weights.element_count() - 1) * i / (samples - 1));
    if (uint16_t stored = 0; !narrow(static_cast<float>(weight), is_bfloat, stored)) return false;
  }
  return true;
}

/// [panel, channel, filter], or nothing if any weight does not fit.
PackedWeights pack_narrow(const StepContext& context, bool is_bfloat) {
  const ConvDesc& conv = context.step.conv();
  const FilterBank bank(conv);
  const int64_t width = narrow_panel_vectors * context.kernels.lanes;
  const int64_t panels = ceil_div(conv.filters, width);
  const PackedWeights packed = allocate_weights(panels * conv.channels * width / 2);
  std::atomic<bool> all_fit = true;
  context.pool.for_each(panels, [&](int64_t panel, int /*worker*/) {
    uint16_t* to = static_cast<uint16_t*>(packed.memory.get()) + panel * conv.channels * width;
    bool fits = true;
    for (int64_t channel = 0; channel < conv.channels; ++channel) {
      for (int64_t filter = panel * width; filter < (panel + 1) * width; ++filter) {
        fits &= narrow(filter < conv.filters ? bank.at(filter, channel, 0) : 0, is_bfloat, *to++);
      }
    }
    if (!fits) all_fit = false;
  });
  return all_fit ? packed : PackedWeights();
}

}  // namespace

bool seems_to_fit_16_bits(const ConvDesc& conv) {
  return conv.is_pointwise() && conv.groups == 1 && conv.channels > 0 && conv.filters > 0 &&
         (seems_to_fit(conv, true) || seems_to_fit(conv, false));
}

std::unique_ptr<Kernel> make_narrow_gemv(const StepContext& context, WeightPool& weights) {
  for (const bool is_bfloat : {true, false}) {
    if (!seems_to_fit(context.step.conv(), is_bfloat)) continue;
    PackedWeights packed = weights.get(is_bfloat ? "gemv_bf16" : "gemv_fp16",
                                       [&] { return pack_narrow(context, is_bfloat); });
    if (!packed.memory) continue;
    return std::make_unique<KernelOf<NarrowGemvRun>>(
        NarrowGemvRun::Fixed{context, Epilogue(context), is_bfloat}, std::move(packed));
  }
  return make_direct_conv(context, weights);
}

}  // namespace ingot::cpu
