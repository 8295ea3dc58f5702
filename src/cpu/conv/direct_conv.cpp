// Convolutions and linear layers as GEMMs. Nothing is unfolded: the inner loop reads the input
// where it lies, through one pointer for each output pixel and tap.
#include <algorithm>

#include "cpu/conv/conv_kernels.h"
#include "cpu/conv/layer_run.h"
#include "cpu/conv/panels.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

/// The depth of a block of weights. The block in use, the next one and the rows that they meet
/// share the second-level cache.
constexpr int64_t block_k = 512;
constexpr int64_t most_block_rows = 256;
constexpr int64_t tasks_per_thread = 4;
/// Rows are fetched once for at least this many filters.
constexpr int64_t least_task_columns = 64;

/// A part of K: some whole runs, or a stretch of one.
struct Slice {
  Range taps;
  Range elements;
};

std::vector<Slice> slice_k(int64_t taps, int64_t run) {
  const Partition tap_parts(taps, ceil_div(taps, std::max<int64_t>(block_k / run, 1)));
  const Partition run_parts(run, ceil_div(run, block_k), most_lanes);
  std::vector<Slice> slices;
  for (int64_t i = 0; i < tap_parts.count(); ++i) {
    for (int64_t j = 0; j < run_parts.count(); ++j) slices.push_back({tap_parts[i], run_parts[j]});
  }
  return slices;
}

class DirectConvRun : public LayerRun<float> {
 public:
  struct Fixed : StepContext {
    const ConvDesc& conv;
    Epilogue epilogue;
    /// Of one group.
    Panels panels;
    std::vector<Slice> slices;
  };

  DirectConvRun(const Fixed& fixed, const SymbolValues& symbols)
      : LayerRun(fixed, fixed.epilogue, symbols), fixed_(fixed) {
    share_out(fixed.step.outputs[0].shape[0].evaluate(symbols));
    runs_ = workspace.add<const float*>(input_.taps() * row_parts_.largest(), fixed.pool.size());
  }

  void operator()() const {
    input_.prepare();
    fixed_.pool.for_each(task_count(), [&](int64_t task, int worker) { run_task(task, worker); });
  }

 private:
  /// Panels are numbered through all groups.
  struct Task {
    Range rows;
    Range panels;
  };

  void share_out(int64_t rows) {
    const ConvDesc& conv = fixed_.conv;
    const int64_t panels = fixed_.panels.count() * conv.groups;
    const int64_t threads = fixed_.pool.size();
    constexpr int64_t least_task_products = 1 << 16;
    const int64_t filter_weights = input_.taps() * input_.run();
    const int64_t products = rows * conv.filters * filter_weights;
    const int64_t wanted =
        std::clamp<int64_t>(products / least_task_products, 1, threads * tasks_per_thread);
    const int64_t grain = std::max<int64_t>(least_task_columns / fixed_.kernels.panel_width, 1);
    // Threads share out the larger of the input and the weights, and each read all of the other.
    splits_filters_ = conv.filters * filter_weights > rows * conv.channels;
    int64_t row_parts = ceil_div(rows, most_block_rows);
    int64_t panel_parts = 1;
    if (splits_filters_) {
      panel_parts = ceil_div(panels, grain);
      if (panel_parts * row_parts < wanted || panel_parts * row_parts % threads != 0) {
        row_parts = std::max(row_parts, std::min(threads, rows / (4 * tile_rows)));
      }
    } else {
      row_parts = round_up(std::max(row_parts, wanted), std::min(threads, wanted));
    }
    row_parts_ = Partition(rows, row_parts, tile_rows);
    panel_parts_ = Partition(panels, wanted == 1 ? 1 : panel_parts);
  }

  int64_t task_count() const { return row_parts_.count() * panel_parts_.count(); }

  Task task_at(int64_t number) const {
    if (splits_filters_) {
      return {row_parts_[number % row_parts_.count()], panel_parts_[number / row_parts_.count()]};
    }
    return {row_parts_[number / panel_parts_.count()], panel_parts_[number % panel_parts_.count()]};
  }

  std::span<const float> block_of(int64_t panel, const Slice& slice) const {
    const Panels& panels = fixed_.panels;
    const int64_t local = panel % panels.count();
    const int64_t start = slice.taps.begin * input_.run() + slice.elements.begin;
    const int64_t width = panels.width(local);
    return {
        weights_ + panel / panels.count() * panels.floats() + panels.offset(local) + start * width,
        static_cast<size_t>(slice.taps.size() * slice.elements.size() * width)};
  }

  /// The block that this thread most likely needs next.
  std::span<const float> block_after(int64_t task, Range panels, int64_t panel,
                                     size_t slice) const {
    if (panel + 1 < panels.end) return block_of(panel + 1, fixed_.slices[slice]);
    if (slice + 1 < fixed_.slices.size()) return block_of(panels.begin, fixed_.slices[slice + 1]);
    if (fixed_.pool.is_last_of_run(task, task_count())) return {};
    return block_of(task_at(task + 1).panels.begin, fixed_.slices.front());
  }

  void run_task(int64_t number, int worker) const {
    const auto [rows, panels] = task_at(number);
    const float** runs = runs_.in(memory_, worker);
    input_.list_runs(rows, runs);
    for (size_t i = 0; i < fixed_.slices.size(); ++i) {
      const Slice& slice = fixed_.slices[i];
      const bool is_last = i + 1 == fixed_.slices.size();
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const int64_t group = panel / fixed_.panels.count();
        const Range columns = fixed_.panels.columns(panel % fixed_.panels.count());
        const int64_t filter = group * fixed_.conv.group_filters() + columns.begin;
        const Destination to = epilogue_.destination(rows.begin, filter);
        const std::span<const float> upcoming = block_after(number, panels, panel, i);
        fixed_.kernels.multiply({
            .runs = runs + slice.taps.begin * rows.size(),
            .tap_stride = rows.size(),
            .offset = group * fixed_.conv.group_channels() + slice.elements.begin,
            .taps = slice.taps.size(),
            .k_size = slice.elements.size(),
            .rows = rows.size(),
            .columns = columns.size(),
            .panel = block_of(panel, slice).data(),
            .resumes = i > 0,
            .destination = is_last ? to : Destination{to.output, to.output_stride, to.bias},
            .activation = is_last ? epilogue_.activation() : Activation::none,
            .upcoming = upcoming.data(),
            .upcoming_count = std::ssize(upcoming),
            .padding = input_.padding(),
        });
        if (is_last) epilogue_.interpret(rows, {filter, filter + columns.size()}, worker);
      }
    }
  }

  const Fixed& fixed_;
  Partition row_parts_{0, 1};
  Partition panel_parts_{0, 1};
  bool splits_filters_ = false;
  Region<const float*> runs_;
};

PackedWeights pack_weights(const DirectConvRun::Fixed& fixed) {
  const ConvDesc& conv = fixed.conv;
  const Panels& panels = fixed.panels;
  const FilterBank bank(conv);
  PackedWeights packed = allocate_weights(conv.groups * panels.floats());
  fixed.pool.for_each(conv.groups * panels.count(), [&](int64_t task, int /*worker*/) {
    const int64_t group = task / panels.count();
    const int64_t panel = task % panels.count();
    float* to =
        static_cast<float*>(packed.memory.get()) + group * panels.floats() + panels.offset(panel);
    panels.pack(bank, group, panel, to);
  });
  return packed;
}

}  // namespace

std::unique_ptr<Kernel> make_direct_conv(const StepContext& context, WeightPool& weights) {
  const ConvDesc& conv = context.step.conv();
  const int64_t k_size = conv.taps() * conv.group_channels();
  const int64_t taps = runs_per_row(conv);
  const DirectConvRun::Fixed fixed{context, conv, Epilogue(context),
                                   Panels(context.kernels, k_size, conv.group_filters()),
                                   slice_k(taps, k_size / taps)};
  return std::make_unique<KernelOf<DirectConvRun>>(
      fixed, weights.get("panels", [&] { return pack_weights(fixed); }));
}

}  // namespace ingot::cpu
