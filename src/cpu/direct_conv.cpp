// Convolutions and linear layers as products. Nothing is unfolded: the inner loop reads the input
// where it lies, through one pointer for each output pixel and tap.
#include "cpu/epilogue.h"
#include "cpu/families.h"
#include "cpu/panels.h"

namespace ingot::cpu {
namespace {

/// The depth of a block of weights. The block in use, the next one and the rows that they meet
/// share the second-level cache.
constexpr int64_t block_depth = 384;
constexpr int64_t most_block_rows = 256;
constexpr int64_t tasks_per_thread = 4;
/// Rows are fetched once for at least this many filters.
constexpr int64_t least_task_columns = 64;

/// A part of the depth: some whole runs, or a stretch of one.
struct Slice {
  Range taps;
  Range elements;
};

std::vector<Slice> slice_depth(int64_t taps, int64_t run) {
  const Partition tap_parts(taps, ceil_div(taps, std::max<int64_t>(block_depth / run, 1)));
  const Partition run_parts(run, ceil_div(run, block_depth), most_lanes);
  std::vector<Slice> slices;
  for (int64_t i = 0; i < tap_parts.count(); ++i) {
    for (int64_t j = 0; j < run_parts.count(); ++j) slices.push_back({tap_parts[i], run_parts[j]});
  }
  return slices;
}

class DirectConvRun {
 public:
  struct Fixed : StepOnMachine {
    const ConvWork& conv;
    Epilogue epilogue;
    /// Of one group.
    Panels panels;
    /// The runs that make up a row of the product, and their length.
    int64_t taps;
    int64_t run;
    std::vector<Slice> slices;
    /// What taps on the padding read.
    std::vector<float> zeros;
  };

  DirectConvRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        epilogue_(fixed.epilogue, workspace, fixed.pool.size()),
        input_strides_(evaluate(fixed.step.inputs[0].strides, symbols)),
        batch_(fixed.step.inputs[0].shape[0].evaluate(symbols)),
        vertical_(sweep_of(fixed.conv.axes[0], symbols)),
        horizontal_(sweep_of(fixed.conv.axes[1], symbols)) {
    share_out(fixed.step.outputs[0].shape[0].evaluate(symbols));
    runs_ = workspace.add<const float*>(fixed.taps * row_parts_.largest(), fixed.pool.size());
    if (merges_taps(fixed.conv))
      padded_ = workspace.add(batch_ * padded_height() * padded_row_floats());
  }

  void bind(const Binding& binding) {
    epilogue_.bind(binding);
    input_ = binding.inputs[0];
    weights_ = static_cast<const float*>(binding.weights);
    memory_ = binding.workspace;
  }

  void operator()() const {
    if (merges_taps(fixed_.conv)) pad_input();
    fixed_.pool.for_each(task_count(), [&](int64_t task, int worker) { run_task(task, worker); });
  }

  WorkspaceLayout workspace;

 private:
  /// Panels are numbered through all groups.
  struct Task {
    Range rows;
    Range panels;
  };

  void share_out(int64_t rows) {
    const ConvWork& conv = fixed_.conv;
    const int64_t panels = fixed_.panels.count() * conv.groups;
    const int64_t threads = fixed_.pool.size();
    constexpr int64_t least_task_products = 1 << 16;
    const int64_t filter_weights = fixed_.taps * fixed_.run;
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

  int64_t padded_height() const {
    return vertical_.pad_before + vertical_.input + vertical_.pad_after;
  }
  int64_t padded_row_floats() const {
    return (horizontal_.pad_before + horizontal_.input + horizontal_.pad_after) *
           fixed_.conv.channels;
  }

  void pad_input() const {
    const int64_t channels = fixed_.conv.channels;
    const int64_t row_floats = padded_row_floats();
    const Plane images{input_, fixed_.step.inputs[0].type, input_strides_[0], input_strides_[1]};
    for_each_range(fixed_.pool, batch_ * padded_height(), row_floats,
                   [&](Range rows, int /*worker*/) {
                     for (int64_t row = rows.begin; row < rows.end; ++row) {
                       float* to = padded_.in(memory_) + row * row_floats;
                       std::fill_n(to, row_floats, 0.0F);
                       const int64_t y = row % padded_height() - vertical_.pad_before;
                       if (y < 0 || y >= vertical_.input) continue;
                       const Plane from{images.at(row / padded_height(), y), images.type,
                                        input_strides_[2], input_strides_[3]};
                       copy_plane(fixed_.kernels, from,
                                  float_plane(to + horizontal_.pad_before * channels, channels),
                                  horizontal_.input, channels);
                     }
                   });
  }

  /// Lists one tap's runs for neighbouring pixels of an output row.
  void list_tap(int64_t image, int64_t y, Range xs, int64_t tap, const float** runs) const {
    if (merges_taps(fixed_.conv)) {
      const int64_t row = image * padded_height() + y * vertical_.stride + tap * vertical_.dilation;
      const int64_t step = horizontal_.stride * fixed_.conv.channels;
      return list_rows(padded_.in(memory_) + row * padded_row_floats() + xs.begin * step, step,
                       xs.size(), runs);
    }
    const int64_t row =
        y * vertical_.stride + tap / horizontal_.kernel * vertical_.dilation - vertical_.pad_before;
    const int64_t shift = tap % horizontal_.kernel * horizontal_.dilation - horizontal_.pad_before;
    const int64_t width = row >= 0 && row < vertical_.input ? horizontal_.input : 0;
    const int64_t row_start = image * input_strides_[0] + row * input_strides_[1];
    const auto* input = static_cast<const float*>(input_);
    for (int64_t x = xs.begin; x < xs.end; ++x) {
      const int64_t column = x * horizontal_.stride + shift;
      *runs++ = column >= 0 && column < width ? input + row_start + column * input_strides_[2]
                                              : fixed_.zeros.data();
    }
  }

  void list_runs(Range rows, const float** runs) const {
    if (fixed_.conv.is_pointwise()) {
      const int64_t stride = input_strides_[2];
      return list_rows(static_cast<const float*>(input_) + rows.begin * stride, stride, rows.size(),
                       runs);
    }
    for (int64_t pixel = rows.begin; pixel < rows.end;) {
      const int64_t line = pixel / horizontal_.output;
      const int64_t x = pixel % horizontal_.output;
      const Range xs{x, std::min(horizontal_.output, x + rows.end - pixel)};
      for (int64_t tap = 0; tap < fixed_.taps; ++tap) {
        list_tap(line / vertical_.output, line % vertical_.output, xs, tap,
                 runs + tap * rows.size() + pixel - rows.begin);
      }
      pixel += xs.size();
    }
  }

  std::span<const float> block_of(int64_t panel, const Slice& slice) const {
    const Panels& panels = fixed_.panels;
    const int64_t local = panel % panels.count();
    const int64_t start = slice.taps.begin * fixed_.run + slice.elements.begin;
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
    if (task + 1 == task_count()) return {};
    return block_of(task_at(task + 1).panels.begin, fixed_.slices.front());
  }

  void run_task(int64_t number, int worker) const {
    const auto [rows, panels] = task_at(number);
    const float** runs = runs_.in(memory_, worker);
    list_runs(rows, runs);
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
            .depth = slice.elements.size(),
            .rows = rows.size(),
            .columns = columns.size(),
            .panel = block_of(panel, slice).data(),
            .resumes = i > 0,
            .destination = is_last ? to : Destination{to.output, to.output_stride, to.bias},
            .upcoming = upcoming.data(),
            .upcoming_count = std::ssize(upcoming),
        });
        if (is_last) epilogue_.finish(rows, {filter, filter + columns.size()}, worker);
      }
    }
  }

  const Fixed& fixed_;
  EpilogueRun epilogue_;
  Ints input_strides_;
  int64_t batch_;
  Sweep vertical_;
  Sweep horizontal_;
  Partition row_parts_{0, 1};
  Partition panel_parts_{0, 1};
  bool splits_filters_ = false;
  Region<const float*> runs_;
  Region<float> padded_;
  void* input_ = nullptr;
  const float* weights_ = nullptr;
  void* memory_ = nullptr;
};

/// The depth runs through the taps, and within each through the channels.
PackedWeights pack_weights(const DirectConvRun::Fixed& fixed) {
  const ConvWork& conv = fixed.conv;
  const Panels& panels = fixed.panels;
  const Panels tap_panels(fixed.kernels, conv.group_channels(), conv.group_filters());
  const FilterBank bank(conv);
  PackedWeights packed = allocate_weights(conv.groups * panels.floats());
  fixed.pool.for_each(conv.groups * panels.count(), [&](int64_t task, int /*worker*/) {
    const int64_t group = task / panels.count();
    const int64_t panel = task % panels.count();
    float* to =
        static_cast<float*>(packed.memory.get()) + group * panels.floats() + panels.offset(panel);
    for (int64_t tap = 0; tap < conv.taps(); ++tap) {
      tap_panels.pack(bank.matrix(tap, group * conv.group_filters()), panel, to);
      to += conv.group_channels() * panels.width(panel);
    }
  });
  return packed;
}

}  // namespace

bool merges_taps(const ConvWork& conv) {
  constexpr int64_t most_channels = 8;
  return conv.groups == 1 && conv.channels <= most_channels && conv.axes[1].kernel > 1 &&
         conv.axes[1].dilation == 1;
}

std::unique_ptr<Kernel> make_direct_conv(const StepOnMachine& site, WeightPool& weights) {
  const ConvWork& conv = *site.step.as<ConvWork>();
  const int64_t depth = conv.taps() * conv.group_channels();
  const int64_t taps = merges_taps(conv) ? conv.axes[0].kernel : conv.taps();
  const DirectConvRun::Fixed fixed{site,
                                   conv,
                                   Epilogue(site),
                                   Panels(site.kernels, depth, conv.group_filters()),
                                   taps,
                                   depth / taps,
                                   slice_depth(taps, depth / taps),
                                   std::vector<float>(conv.is_pointwise() ? 0 : conv.channels)};
  return std::make_unique<KernelOf<DirectConvRun>>(
      fixed, weights.get("panels", [&] { return pack_weights(fixed); }));
}

}  // namespace ingot::cpu
