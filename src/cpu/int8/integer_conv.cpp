// 8-bit convolutions and linear layers as GEMMs. A task takes a block of rows through some
// strips of filters, and finishes each strip while its sums are in the first-level cache.
#include <algorithm>
#include <cstring>

#include "cpu/device/host.h"
#include "cpu/int8/integer_epilogue.h"
#include "cpu/int8/integer_input.h"
#include "cpu/int8/saturation.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_block_rows = IntegerEpilogueRun::most_rows;

/// Where the packed weights of each strip lie. Strips are numbered through all groups.
class Strips {
 public:
  Strips(const ConvDesc& conv, const IntegerKernels& integers)
      : runs(conv, integers),
        k_size(round_up(runs.count * runs.words, std::max<int64_t>(integers.matrix_side, 1))),
        conv_(conv),
        per_group_(ceil_div(conv.group_filters(), strip_filters)),
        padded_filters_(round_up(conv.group_filters(), integers.lanes)) {}

  int64_t count() const { return conv_.groups * per_group_; }
  int64_t group(int64_t strip) const { return strip / per_group_; }
  Range filters(int64_t strip) const {
    const int64_t first = group(strip) * conv_.group_filters();
    const int64_t begin = first + strip % per_group_ * strip_filters;
    return {begin, std::min(begin + strip_filters, first + conv_.group_filters())};
  }
  /// In words. That of `count()` is the size of them all.
  int64_t offset(int64_t strip) const {
    return (group(strip) * padded_filters_ + strip % per_group_ * strip_filters) * k_size;
  }

  const WindowRuns runs;
  /// In words.
  const int64_t k_size;

 private:
  const ConvDesc& conv_;
  int64_t per_group_;
  int64_t padded_filters_;
};

/// Where the multiplication saturates, the packed weights are followed by the number of each
/// strip's first `Excess`, by their count, and then by all of them.
struct ExcessTable {
  ExcessTable(const Strips& strips, void* weights)
      : starts(static_cast<int32_t*>(weights) + strips.offset(strips.count())),
        excesses(reinterpret_cast<Excess*>(starts + strips.count() + 1)) {}

  std::span<const Excess> of(int64_t strip) const {
    return {excesses + starts[strip], excesses + starts[strip + 1]};
  }

  int32_t* starts;
  Excess* excesses;
};

class IntegerConvRun {
 public:
  struct Fixed : Int8Context {
    IntegerEpilogue epilogue;
    Strips strips;
  };

  IntegerConvRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        epilogue_(fixed.epilogue, workspace, fixed.pool.size()),
        input_(fixed, symbols, workspace) {
    share_out(fixed.step.outputs[0].shape[0].evaluate(symbols));
    if (fixed.integers.gathers_windows) {
      const int64_t side = fixed.integers.matrix_side;
      // An odd number of cache lines from row to row keeps a matrix out of its own way.
      gathered_stride_ =
          fixed.strips.k_size / side % 2 == 0 ? fixed.strips.k_size + side : fixed.strips.k_size;
      gathered_ = workspace.add<int32_t>(most_block_rows * gathered_stride_, fixed.pool.size());
    }
  }

  void bind(const Binding& binding) {
    epilogue_.bind(binding);
    input_.bind(binding);
    weights_ = static_cast<int32_t*>(binding.weights);
    memory_ = Workspace::of(binding);
  }

  void operator()() const {
    input_.prepare();
    fixed_.pool.for_each(task_count(), [&](int64_t task, int worker) { run_task(task, worker); });
  }

  WorkspaceLayout workspace;

 private:
  struct Task {
    Range rows;
    Range strips;
  };

  /// A matrix that is loaded in place ends with the line, so a task takes whole lines.
  int64_t row_grain() const {
    const IntegerKernels& integers = fixed_.integers;
    if (integers.matrix_side == 0) return tile_rows;
    const int64_t line = std::max<int64_t>(input_.line_length(), 1);
    return integers.gathers_windows || line > most_block_rows ? integers.matrix_side : line;
  }

  void share_out(int64_t rows) {
    constexpr int64_t least_task_words = 1 << 16;
    constexpr int64_t tasks_per_thread = 4;
    // The weights of a task stay in the second-level cache for the next block of rows.
    constexpr int64_t most_task_weights = 1 << 16;
    const Strips& strips = fixed_.strips;
    const int64_t threads = fixed_.pool.size();
    const int64_t weights = strips.offset(strips.count());
    const int64_t wanted =
        std::clamp<int64_t>(rows * weights / least_task_words, 1, threads * tasks_per_thread);
    const int64_t grain = row_grain();
    int64_t row_parts = ceil_div(rows, most_block_rows / grain * grain);
    int64_t strip_parts = std::min(ceil_div(weights, most_task_weights), strips.count());
    // Threads share out the larger of the input and the weights, and each read all of the other.
    splits_filters_ = 4 * weights > rows * fixed_.step.conv().channels;
    if (splits_filters_ && wanted > 1) {
      strip_parts = std::min(round_up(std::max(strip_parts, wanted), threads), strips.count());
    }
    if (wanted > 1 && (row_parts * strip_parts < wanted || strip_parts % threads != 0)) {
      const int64_t more = round_up(std::max(row_parts, ceil_div(wanted, strip_parts)), threads);
      row_parts = std::max(row_parts, std::min(more, rows / (2 * grain)));
    }
    row_parts_ = Partition(rows, row_parts, grain);
    strip_parts_ = Partition(strips.count(), strip_parts);
  }

  int64_t task_count() const { return row_parts_.count() * strip_parts_.count(); }

  Task task_at(int64_t number) const {
    if (splits_filters_) {
      return {row_parts_[number % row_parts_.count()], strip_parts_[number / row_parts_.count()]};
    }
    return {row_parts_[number / strip_parts_.count()], strip_parts_[number % strip_parts_.count()]};
  }

  /// Copies each window into one run, for AMX, and points at the copies.
  void gather(const uint8_t** windows, int64_t count, int worker) const {
    const Strips& strips = fixed_.strips;
    int32_t* row = gathered_.in(memory_, worker);
    for (int64_t i = 0; i < count; ++i, row += gathered_stride_) {
      int32_t* to = row;
      for (const int64_t offset : input_.run_offsets()) {
        std::memcpy(to, windows[i] + offset, 4 * strips.runs.words);
        to += strips.runs.words;
      }
      windows[i] = reinterpret_cast<const uint8_t*>(row);
    }
  }

  void run_task(int64_t number, int worker) const {
    static constexpr int64_t no_offset = 0;
    const Strips& strips = fixed_.strips;
    const auto [rows, own] = task_at(number);
    const bool gathers = fixed_.integers.gathers_windows;
    const uint8_t* windows[most_block_rows];
    UsedRuns used_runs[most_block_rows];
    const bool skips_runs =
        fixed_.integers.matrix_side == 0 && input_.list_used_runs(rows, used_runs);
    for (int64_t strip = own.begin; strip < own.end; ++strip) {
      if (strip == own.begin || strips.group(strip) != strips.group(strip - 1)) {
        input_.list_windows(rows, strips.group(strip), windows);
        if (gathers) gather(windows, rows.size(), worker);
      }
      int64_t next = strip + 1;
      if (next == own.end) {
        const bool is_last = fixed_.pool.is_last_of_run(number, task_count());
        next = is_last ? strip : task_at(number + 1).strips.begin;
      }
      const Range filters = strips.filters(strip);
      epilogue_.prefetch(rows, filters);
      fixed_.integers.multiply({
          .rows = windows,
          .row_count = rows.size(),
          .row_stride = gathers ? 4 * gathered_stride_ : input_.window_stride(),
          .run_offsets = gathers ? &no_offset : input_.run_offsets().data(),
          .runs = gathers ? 1 : strips.runs.count,
          .words = gathers ? strips.k_size : strips.runs.words,
          .filters = filters.size(),
          .weights = weights_ + strips.offset(strip),
          .sums = epilogue_.sums(worker),
          .upcoming = weights_ + strips.offset(next),
          .upcoming_words = next == strip ? 0 : strips.offset(next + 1) - strips.offset(next),
          .used_runs = skips_runs ? used_runs : nullptr,
      });
      if (fixed_.integers.saturates) {
        add_excesses(ExcessTable(strips, weights_).of(strip), std::span(windows).first(rows.size()),
                     input_.run_offsets(), epilogue_.sums(worker));
      }
      epilogue_.finish(rows, filters, worker);
    }
  }

  const Fixed& fixed_;
  IntegerEpilogueRun epilogue_;
  IntegerInput input_;
  Partition row_parts_{0, 1};
  Partition strip_parts_{0, 1};
  bool splits_filters_ = false;
  int64_t gathered_stride_ = 0;
  Region<int32_t> gathered_;
  int32_t* weights_ = nullptr;
  Workspace memory_;
};

/// `to` is zeroed, and takes [word, filter, channel of the word].
template <class Element>
void pack_panel(const ConvDesc& conv, const WindowRuns& runs, Range filters, int64_t width,
                Element* to) {
  constexpr int64_t per_word = 4 / sizeof(Element);
  const auto* weights = conv.weights->constant.value().data<int8_t>();
  const int64_t channels = conv.group_channels();
  const int64_t filter_stride = conv.filter_stride;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t tap = 0; tap < conv.taps(); ++tap) {
      const int64_t element = tap * channels + channel;
      const int64_t in_run = element % runs.elements;
      const int64_t word = element / runs.elements * runs.words + in_run / per_word;
      const int8_t* from =
          weights + filters.begin * filter_stride + channel * conv.channel_stride + tap;
      Element* row = to + word * width * per_word + in_run % per_word;
      for (int64_t i = 0; i < filters.size(); ++i)
        row[i * per_word] = Element{from[i * filter_stride]};
    }
  }
}

/// `first_filter` is the panel's place in its strip.
void cut_panel(const Strips& strips, int64_t first_filter, int64_t width, int8_t* panel,
               std::vector<Excess>& excesses) {
  for (int64_t word = 0; word < strips.k_size; ++word) {
    for (int64_t pair = 0; pair < 2 * width; ++pair, panel += 2) {
      const int excess = cut_to_fit(panel);
      if (excess == 0) continue;
      excesses.push_back({.run = static_cast<int32_t>(word / strips.runs.words),
                          .byte = static_cast<int32_t>(word % strips.runs.words * 4 + pair % 2 * 2),
                          .filter = static_cast<int16_t>(first_filter + pair / 2),
                          .weight = static_cast<int16_t>(excess)});
    }
  }
}

PackedWeights with_excesses(const PackedWeights& weights, const Strips& strips,
                            const std::vector<std::vector<Excess>>& by_strip) {
  size_t bytes = weights.bytes + sizeof(int32_t);
  for (const auto& own : by_strip) bytes += sizeof(int32_t) + own.size() * sizeof(Excess);
  PackedWeights packed{allocate_memory(bytes), bytes};
  std::memcpy(packed.memory.get(), weights.memory.get(), weights.bytes);
  const ExcessTable table(strips, packed.memory.get());
  table.starts[0] = 0;
  for (size_t strip = 0; strip < by_strip.size(); ++strip) {
    std::ranges::copy(by_strip[strip], table.excesses + table.starts[strip]);
    table.starts[strip + 1] = table.starts[strip] + static_cast<int32_t>(by_strip[strip].size());
  }
  return packed;
}

PackedWeights pack_weights(const IntegerConvRun::Fixed& fixed) {
  const ConvDesc& conv = fixed.step.conv();
  const Strips& strips = fixed.strips;
  const IntegerKernels& integers = fixed.integers;
  const size_t bytes = 4 * strips.offset(strips.count());
  PackedWeights packed{allocate_memory(bytes), bytes};
  std::vector<std::vector<Excess>> excesses(strips.count());
  fixed.pool.for_each(strips.count(), [&](int64_t strip, int /*worker*/) {
    const Range filters = strips.filters(strip);
    void* to = offset_by(packed.memory.get(), 4 * strips.offset(strip));
    std::memset(to, 0, 4 * (strips.offset(strip + 1) - strips.offset(strip)));
    for (int64_t first = filters.begin; first < filters.end; first += integers.panel_width) {
      const Range panel{first, std::min(first + integers.panel_width, filters.end)};
      const int64_t width = round_up(panel.size(), integers.lanes);
      if (integers.channels_per_word == 4) {
        pack_panel(conv, strips.runs, panel, width, static_cast<int8_t*>(to));
      } else {
        pack_panel(conv, strips.runs, panel, width, static_cast<int16_t*>(to));
      }
      if (integers.saturates) {
        cut_panel(strips, first - filters.begin, width, static_cast<int8_t*>(to), excesses[strip]);
      }
      to = offset_by(to, 4 * width * strips.k_size);
    }
  });
  return integers.saturates ? with_excesses(packed, strips, excesses) : packed;
}

}  // namespace

std::unique_ptr<Kernel> make_integer_conv(const Int8Context& context, WeightPool& weights) {
  const IntegerConvRun::Fixed fixed{context, IntegerEpilogue(context),
                                    Strips(context.step.conv(), context.integers)};
  return std::make_unique<KernelOf<IntegerConvRun>>(
      fixed, weights.get(context.integers.name, [&] { return pack_weights(fixed); }));
}

}  // namespace ingot::cpu
