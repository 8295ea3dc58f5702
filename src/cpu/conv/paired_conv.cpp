// Convolutions and linear layers by the paired GEMM (Winograd's inner product of 1968).
//
// That GEMM adds inputs to weights, so both must be of one size. The weights are scaled to a
// mean square near 1, first at each depth and then for each filter. Each row of inputs takes the
// inverse of the former, and is then scaled likewise. All scales are powers of two, and so exact.
// The rounding error follows the norms of the row and the filter, not their single products.
// An infinity would cancel itself and give NaN, so rows that are not finite take the plain GEMM.
#include <algorithm>
#include <atomic>
#include <cmath>

#include "cpu/conv/conv_kernels.h"
#include "cpu/conv/layer_run.h"
#include "cpu/conv/panels.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

constexpr int64_t block_k = 768;
/// A multiple of the height of each instruction set's tile.
constexpr int64_t row_grain = 12;

/// Where the parts of the packed weights lie, behind the panels.
struct WeightLayout {
  WeightLayout(const Panels& panels, int64_t k_size, int64_t filters)
      : factors(panels.floats()),
        starts_pair(factors + round_up(k_size, most_lanes)),
        excess(starts_pair + round_up(k_size, most_lanes)),
        scales(excess + round_up(filters, most_lanes)),
        floats(scales + round_up(filters, most_lanes)) {}

  int64_t factors;
  int64_t starts_pair;
  int64_t excess;
  int64_t scales;
  int64_t floats;
};

class PairedConvRun : public LayerRun<float> {
 public:
  struct Fixed : StepContext {
    Sharing sharing;
    Epilogue epilogue;
    int64_t k_size;
    Panels panels;
    WeightLayout layout;
  };

  PairedConvRun(const Fixed& fixed, const SymbolValues& symbols)
      : LayerRun(fixed, fixed.epilogue, symbols),
        fixed_(fixed),
        blocks_(fixed.pool, fixed.sharing, fixed.step.outputs[0].shape[0].evaluate(symbols),
                most_block_rows(fixed), row_grain),
        slices_(fixed.k_size, ceil_div(fixed.k_size, block_k), 3),
        // An odd number of cache lines keeps a tile's rows out of each other's cache sets.
        row_stride_(((ceil_div(fixed.k_size, most_lanes) + 1) | 1) * most_lanes) {
    const int64_t rows = blocks_.largest();
    runs_ = workspace.add<const float*>(input_.taps() * rows, fixed.pool.size());
    copies_ = workspace.add(rows * row_stride_, blocks_.owners());
    rows_ = workspace.add<const float*>(rows, blocks_.owners());
    excess_ = workspace.add(rows, blocks_.owners());
    scales_ = workspace.add(rows, blocks_.owners());
    is_all_finite_ = workspace.add<bool>(1, blocks_.owners());
  }

  void operator()() const {
    input_.prepare();
    blocks_.run([&](Range block, const Team& team) {
      *is_all_finite_.in(memory_, team.owner) = true;
      team.for_each_range(block.size(), fixed_.k_size, [&](Range rows, int worker) {
        normalise(block, rows, team.owner, worker);
      });
      // A slice of the rows stays in the cache while all panels pass.
      for (int64_t slice = 0; slice < slices_.count(); ++slice) {
        const auto multiply_panels = [&](Range panels, int worker) {
          for (int64_t panel = panels.begin; panel < panels.end; ++panel)
            multiply(block, slice, panel, team.owner, worker);
        };
        team.for_each_range(fixed_.panels.count(), block.size() * slices_.largest(),
                            multiply_panels);
      }
    });
  }

 private:
  static int64_t most_block_rows(const Fixed& fixed) {
    constexpr int64_t cached_floats = 96 << 10;
    if (fixed.sharing == Sharing::stages) return 22 * row_grain;
    return std::clamp(cached_floats / fixed.k_size, 6 * row_grain, 16 * row_grain);
  }

  /// `rows` count from the block's first.
  void normalise(Range block, Range rows, int owner, int worker) const {
    const float** runs = runs_.in(memory_, worker);
    input_.list_runs({block.begin + rows.begin, block.begin + rows.end}, runs);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* copy = copies_.in(memory_, owner) + row * row_stride_;
      rows_.in(memory_, owner)[row] = copy;
      fixed_.kernels.normalise_row({.runs = runs + row - rows.begin,
                                    .tap_stride = rows.size(),
                                    .taps = input_.taps(),
                                    .k_size = input_.run(),
                                    .factors = weights_ + fixed_.layout.factors,
                                    .starts_pair = weights_ + fixed_.layout.starts_pair,
                                    .output = copy,
                                    .excess = excess_.in(memory_, owner) + row,
                                    .scale = scales_.in(memory_, owner) + row});
      if (!is_finite(row, owner)) std::atomic_ref(*is_all_finite_.in(memory_, owner)).store(false);
    }
  }

  /// Each element has a part in its row's excess, if only as a product with 0.
  bool is_finite(int64_t row, int owner) const {
    return std::isfinite(excess_.in(memory_, owner)[row]);
  }

  std::span<const float> weights_of(int64_t slice, int64_t panel) const {
    const int64_t width = fixed_.panels.width(panel);
    return {weights_ + fixed_.panels.offset(panel) + slices_[slice].begin * width,
            static_cast<size_t>(slices_[slice].size() * width)};
  }

  void multiply(Range block, int64_t slice, int64_t panel, int owner, int worker) const {
    const bool finishes = slice + 1 == slices_.count();
    const bool is_all_finite = *is_all_finite_.in(memory_, owner);
    for (Range rows{0, 0}; rows.end < block.size();) {
      rows = is_all_finite ? Range{0, block.size()} : rows_alike(rows.end, block.size(), owner);
      if (is_finite(rows.begin, owner)) {
        multiply_paired(block, rows, slice, panel, owner);
      } else if (finishes) {
        multiply_plainly(block, rows, panel, owner);
      }
    }
    if (finishes) epilogue_.interpret(block, fixed_.panels.columns(panel), worker);
  }

  /// The rows from `first` on that are all finite, or all not.
  Range rows_alike(int64_t first, int64_t count, int owner) const {
    int64_t end = first + 1;
    while (end < count && is_finite(end, owner) == is_finite(first, owner)) ++end;
    return {first, end};
  }

  /// Each sum of these rows is infinite or NaN, so no scale needs to be undone.
  void multiply_plainly(Range block, Range rows, int64_t panel, int owner) const {
    const Range columns = fixed_.panels.columns(panel);
    fixed_.kernels.multiply(
        {.runs = rows_.in(memory_, owner) + rows.begin,
         .k_size = fixed_.k_size,
         .rows = rows.size(),
         .columns = columns.size(),
         .panel = weights_ + fixed_.panels.offset(panel),
         .destination = epilogue_.destination(block.begin + rows.begin, columns.begin),
         .activation = epilogue_.activation()});
  }

  void multiply_paired(Range block, Range rows, int64_t slice, int64_t panel, int owner) const {
    const Range columns = fixed_.panels.columns(panel);
    const bool finishes = slice + 1 == slices_.count();
    const auto upcoming = panel + 1 < fixed_.panels.count()
                              ? weights_of(slice, panel + 1)
                              : weights_of(finishes ? 0 : slice + 1, 0);
    const GemmJob product{
        .runs = rows_.in(memory_, owner) + rows.begin,
        .offset = slices_[slice].begin,
        .k_size = slices_[slice].size(),
        .rows = rows.size(),
        .columns = columns.size(),
        .panel = weights_of(slice, panel).data(),
        .resumes = slice > 0,
        .destination = epilogue_.destination(block.begin + rows.begin, columns.begin),
        .activation = finishes ? epilogue_.activation() : Activation::none,
        .upcoming = upcoming.data(),
        .upcoming_count = std::ssize(upcoming)};
    const float* terms = weights_ + columns.begin;
    fixed_.kernels.multiply_paired(
        {.product = product,
         .rows = {excess_.in(memory_, owner) + rows.begin, scales_.in(memory_, owner) + rows.begin},
         .columns = {terms + fixed_.layout.excess, terms + fixed_.layout.scales},
         .finishes = finishes});
  }

  const Fixed& fixed_;
  Blocks blocks_;
  Partition slices_;
  int64_t row_stride_;
  Region<const float*> runs_;
  Region<float> copies_;
  Region<const float*> rows_;
  Region<float> excess_;
  Region<float> scales_;
  /// Of the rows of the owner's block.
  Region<bool> is_all_finite_;
};

/// The power of two nearest to the root of a mean square. It is 0 for 0, and 1 if not finite.
float scale_for(double mean_square) {
  if (!std::isfinite(mean_square)) return 1;
  if (mean_square == 0) return 0;
  return std::ldexp(1.0F, std::clamp(std::ilogb(std::sqrt(2 * mean_square)), -126, 126));
}

float inverse_of(float scale) { return scale != 0 ? 1 / scale : 0; }

/// Scales packed panels in place, and writes what lies behind them.
class WeightNormaliser {
 public:
  WeightNormaliser(const PairedConvRun::Fixed& fixed, float* weights)
      : fixed_(fixed), weights_(weights), factors_(weights + fixed.layout.factors) {}

  void choose_factors(Range depths) const {
    const Panels& panels = fixed_.panels;
    for (int64_t k = depths.begin; k < depths.end; ++k) {
      // Several sums, as one would wait on itself.
      std::array<double, 4> squares{};
      for (int64_t panel = 0; panel < panels.count(); ++panel) {
        const int64_t width = panels.width(panel);
        const float* row = weights_ + panels.offset(panel) + k * width;
        for (int64_t n = 0; n < width; n += 4) {
          for (int i = 0; i < 4; ++i) squares[i] += double{row[n + i]} * row[n + i];
        }
      }
      const auto filters = static_cast<double>(fixed_.step.conv().filters);
      const float scale = scale_for((squares[0] + squares[1] + squares[2] + squares[3]) / filters);
      // Inputs are often all positive. Negating every other pair keeps their excess near 0.
      factors_[k] = k % 6 == 0 ? -scale : scale;
      weights_[fixed_.layout.starts_pair + k] = k % 3 == 0 && k + 3 <= fixed_.k_size ? 1 : 0;
    }
  }

  void normalise_panel(int64_t panel) const {
    const int64_t width = fixed_.panels.width(panel);
    float* values = weights_ + fixed_.panels.offset(panel);
    float* terms = weights_ + fixed_.panels.columns(panel).begin;
    std::vector<double> squares(width);
    std::vector<double> excess(width);
    for (int64_t k = 0; k < fixed_.k_size; ++k) {
      float* row = values + k * width;
      const float inverse = inverse_of(factors_[k]);
      for (int64_t n = 0; n < width; ++n) {
        row[n] *= inverse;
        squares[n] += double{row[n]} * row[n];
      }
      if (k % 3 != 2) continue;
      for (int64_t n = 0; n < width; ++n) excess[n] += double{row[n - 2 * width]} * row[n - width];
    }
    std::vector<float> inverses(width);
    for (int64_t n = 0; n < width; ++n) {
      const float scale = scale_for(squares[n] / static_cast<double>(fixed_.k_size));
      inverses[n] = inverse_of(scale);
      terms[fixed_.layout.scales + n] = scale;
      terms[fixed_.layout.excess + n] = static_cast<float>(excess[n] * inverses[n] * inverses[n]);
    }
    fixed_.kernels.apply({{ScalarOp::mul},
                          {{values, width, 1}, {inverses.data(), 0, 1}},
                          values,
                          width,
                          fixed_.k_size,
                          width});
  }

 private:
  const PairedConvRun::Fixed& fixed_;
  float* weights_;
  float* factors_;
};

PackedWeights pack_weights(const PairedConvRun::Fixed& fixed) {
  const Panels& panels = fixed.panels;
  const FilterBank bank(fixed.step.conv());
  PackedWeights packed = allocate_weights(fixed.layout.floats);
  auto* weights = static_cast<float*>(packed.memory.get());
  std::fill(weights + panels.floats(), weights + fixed.layout.floats, 0.0F);
  fixed.pool.for_each(panels.count(), [&](int64_t panel, int /*worker*/) {
    panels.pack(bank, 0, panel, weights + panels.offset(panel));
  });
  const WeightNormaliser normaliser(fixed, weights);
  for_each_range(fixed.pool, fixed.k_size, bank.conv().filters,
                 [&](Range depths, int /*worker*/) { normaliser.choose_factors(depths); });
  fixed.pool.for_each(panels.count(),
                      [&](int64_t panel, int /*worker*/) { normaliser.normalise_panel(panel); });
  return packed;
}

}  // namespace

std::unique_ptr<Kernel> make_paired_conv(const StepContext& context, Sharing sharing,
                                         WeightPool& weights) {
  const ConvDesc& conv = context.step.conv();
  const int64_t k_size = conv.taps() * conv.channels;
  const Panels panels(context.kernels, k_size, conv.filters, context.kernels.paired_panel_width);
  const PairedConvRun::Fixed fixed{context, sharing, Epilogue(context),
                                   k_size,  panels,  WeightLayout(panels, k_size, conv.filters)};
  const PackedWeights packed = weights.get("paired", [&] { return pack_weights(fixed); });
  // A pair that holds an infinite weight has no finite excess to take away.
  const std::span excess(static_cast<const float*>(packed.memory.get()) + fixed.layout.excess,
                         conv.filters);
  if (!std::ranges::all_of(excess, [](float sum) { return std::isfinite(sum); }))
    return make_direct_conv(context, weights);
  return std::make_unique<KernelOf<PairedConvRun>>(fixed, packed);
}

}  // namespace ingot::cpu
