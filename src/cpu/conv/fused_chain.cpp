// A depthwise convolution with the layers around it. For a slice of its channels, a window rolls
// down the image: the first layer fills it, the depthwise one reads it, and the last one adds that
// slice's share to its sums. So the wide tensors between them never leave a core's own cache.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "cpu/bf16/bfloat_conv.h"
#include "cpu/conv/chain.h"
#include "cpu/conv/conv_input.h"
#include "cpu/conv/conv_kernels.h"
#include "cpu/conv/panels.h"
#include "cpu/elementwise/epilogue.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

/// With the depthwise results and the weights, this fits a second-level cache of 512 KB, or the
/// 1 MB that cores with AVX-512 have.
int64_t most_window_floats(const Kernels& kernels) {
  return kernels.lanes == most_lanes ? 96 << 10 : 48 << 10;
}

/// A layer with the weights of its `direct`, `bf16` or `depthwise` tactic.
struct Link : StepContext {
  Link(const StepContext& context, bool in_bfloat, size_t first_chain_input, WeightPool& pool)
      : StepContext(context),
        conv(context.step.conv()),
        epilogue(context),
        has_pairs(in_bfloat && multiplies_in_bfloat(context)),
        panels(has_pairs ? pair_panels(context)
                         : Panels(kernels, conv.taps() * conv.group_channels(), conv.filters)),
        first_input(first_chain_input) {
    const auto make = conv.is_depthwise() ? make_depthwise_conv : make_direct_conv;
    packed = has_pairs ? pair_weights(context, pool) : make(context, pool)->weights;
  }

  void multiply(const GemmJob& job) const {
    (has_pairs ? bfloat_kernels().multiply : kernels.multiply)(job);
  }
  /// The floats that hold this many numbers of a run.
  int64_t floats_for(int64_t numbers) const { return has_pairs ? ceil_div(numbers, 2) : numbers; }

  const float* weights(int64_t offset) const {
    return static_cast<const float*>(packed.memory.get()) + offset;
  }

  const ConvDesc& conv;
  Epilogue epilogue;
  bool has_pairs;
  Panels panels;
  PackedWeights packed;
  size_t first_input;
};

class FusedChainRun {
 public:
  struct Fixed : Machine {
    ChainSplit split;
    std::optional<Link> expansion;
    std::optional<Link> depthwise;
    std::optional<Link> projection;
  };

  FusedChainRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        middle_(fixed.depthwise.value()),
        middle_epilogue_(middle_.epilogue, symbols, workspace, fixed.pool.size()),
        input_strides_(evaluate(middle_.step.inputs[0].strides, symbols)),
        batch_(middle_.step.inputs[0].shape[0].evaluate(symbols)),
        vertical_(sweep_of(middle_.conv.axes[0], symbols)),
        horizontal_(sweep_of(middle_.conv.axes[1], symbols)),
        // The panels of an expansion are cut alike, so a slice has whole ones.
        channel_panels_(fixed.kernels, 0, middle_.conv.channels) {
    share_out();
    const int workers = fixed.pool.size();
    const int64_t window_pixels = lines_read(step_lines_) * horizontal_.input;
    const int64_t step_pixels = step_lines_ * horizontal_.output;
    int64_t most_runs = step_pixels;
    if (fixed.expansion) {
      first_.emplace(First{{fixed.expansion->epilogue, symbols, workspace, workers},
                           {*fixed.expansion, symbols, workspace},
                           workspace.add(checked_multiply(window_pixels, slice_stride_), workers)});
      most_runs = std::max(most_runs, window_pixels * first_->input.taps());
      if (fixed.expansion->has_pairs) {
        const int64_t row_pairs = first_->input.taps() * pairs_in_run(fixed.expansion->conv);
        first_->rounded = workspace.add(checked_multiply(window_pixels, row_pairs), workers);
      }
    }
    if (fixed.projection) {
      last_.emplace(
          Last{{fixed.projection->epilogue, symbols, workspace, workers},
               workspace.add(checked_multiply(step_pixels, slice_stride_), workers),
               workspace.add(checked_multiply(horizontal_.output, slice_stride_), workers)});
    }
    runs_ = workspace.add<const float*>(most_runs, workers);
  }

  void bind(const Binding& binding) {
    const auto binding_of = [&](const Link& link) {
      return binding_for_part(binding, link.step, link.first_input);
    };
    if (first_) {
      first_->input.bind(binding);
      first_->epilogue.bind(binding_of(*fixed_.expansion));
    }
    middle_epilogue_.bind(binding_of(middle_));
    if (last_) last_->epilogue.bind(binding_of(*fixed_.projection));
    input_ = static_cast<const float*>(binding.inputs[0]);
    memory_ = Workspace::of(binding);
  }

  void operator()() const {
    if (first_) first_->input.prepare();
    const Partition shares(slices_.count(),
                           fixed_.split == ChainSplit::slices ? slices_.count() : 1);
    fixed_.pool.for_each(batch_ * bands_.count() * shares.count(), [&](int64_t task, int worker) {
      const Range slices = shares[task % shares.count()];
      const int64_t band = task / shares.count();
      for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
        roll({band / bands_.count(), slice, worker}, bands_[band % bands_.count()]);
      }
    });
  }

  WorkspaceLayout workspace;

 private:
  struct First {
    EpilogueRun epilogue;
    ConvInput input;
    Region<float> window;
    Region<float> rounded;
  };

  struct Last {
    EpilogueRun epilogue;
    Region<float> input;
    /// One line of it, before that is rounded to BF16.
    Region<float> line;
  };

  struct Pass {
    int64_t image;
    int64_t slice;
    int worker;
  };

  int64_t lines_read(int64_t output_lines) const {
    return (output_lines - 1) * vertical_.stride + (vertical_.kernel - 1) * vertical_.dilation + 1;
  }

  /// A projection's sums depend on the slices, so those must not depend on the threads.
  void share_out() {
    const int64_t window_floats = most_window_floats(fixed_.kernels);
    const int64_t panel_width = fixed_.kernels.panel_width;
    const int64_t width = std::max<int64_t>(horizontal_.input, 1);
    const bool splits_slices = fixed_.split == ChainSplit::slices;
    const int64_t most_channels =
        std::clamp<int64_t>(window_floats / (lines_read(3) * width), 32, splits_slices ? 64 : 384);
    slices_ = Partition(
        channel_panels_.count(),
        ceil_div(channel_panels_.count(), std::max<int64_t>(most_channels / panel_width, 1)));
    for (int64_t slice = 0; slice < slices_.count(); ++slice) {
      slice_stride_ = std::max(slice_stride_, round_up(channels_of(slice).size(), most_lanes));
    }
    const int64_t spare_lines = window_floats / (width * slice_stride_) - lines_read(1);
    step_lines_ = std::clamp<int64_t>(1 + spare_lines / vertical_.stride, 1,
                                      std::max<int64_t>(vertical_.output, 1));

    // Enough bands to give each thread the same number of tasks, unless there are many anyway.
    const int64_t threads = fixed_.pool.size();
    const int64_t tasks = std::max<int64_t>(batch_ * (splits_slices ? slices_.count() : 1), 1);
    const int64_t even_bands = tasks >= 4 * threads ? 1 : threads / std::gcd(tasks, threads);
    bands_ = Partition(vertical_.output, splits_slices ? ceil_div(threads, tasks) : even_bands);
  }

  Range channels_of(int64_t slice) const {
    const Range panels = slices_[slice];
    return {channel_panels_.columns(panels.begin).begin,
            channel_panels_.columns(panels.end - 1).end};
  }

  /// The lines of the depthwise layer's input that these lines of its output read.
  Range input_lines(Range lines) const {
    const int64_t top = lines.begin * vertical_.stride - vertical_.pad_before;
    return {std::clamp<int64_t>(top, 0, vertical_.input),
            std::clamp<int64_t>(top + lines_read(lines.size()), 0, vertical_.input)};
  }

  void roll(const Pass& pass, Range band) const {
    const Partition steps(band.size(), ceil_div(band.size(), step_lines_));
    Range held{0, 0};
    for (int64_t step = 0; step < steps.count(); ++step) {
      const Range lines{band.begin + steps[step].begin, band.begin + steps[step].end};
      if (first_) {
        move_window(pass, held, input_lines(lines));
        held = input_lines(lines);
      }
      convolve_depthwise(pass, lines, held);
      if (last_) project(pass, lines);
    }
  }

  void move_window(const Pass& pass, Range held, Range wanted) const {
    const int64_t width = horizontal_.input;
    const int64_t line_floats = width * slice_stride_;
    float* window = first_->window.in(memory_, pass.worker);
    const int64_t kept = std::max<int64_t>(held.end - wanted.begin, 0);
    if (kept > 0) {
      std::memmove(window, window + (held.size() - kept) * line_floats,
                   kept * line_floats * sizeof(float));
    }
    const int64_t top = pass.image * vertical_.input;
    const Range pixels{(top + wanted.begin + kept) * width, (top + wanted.end) * width};
    if (pixels.size() > 0) expand(pass, pixels, window + kept * line_floats);
  }

  void expand(const Pass& pass, Range pixels, float* output) const {
    const Link& link = *fixed_.expansion;
    const int64_t first_channel = channels_of(pass.slice).begin;
    const float** runs = runs_.in(memory_, pass.worker);
    first_->input.list_runs(pixels, runs);
    int64_t taps = first_->input.taps();
    const int64_t row_floats = taps * link.floats_for(first_->input.run());
    if (link.has_pairs) {
      float* rounded = first_->rounded.in(memory_, pass.worker);
      round_runs(runs, pixels.size(), std::exchange(taps, 1), first_->input.run(), rounded);
      list_rows(rounded, row_floats, pixels.size(), runs);
    }
    for (int64_t panel = slices_[pass.slice].begin; panel < slices_[pass.slice].end; ++panel) {
      const Range columns = link.panels.columns(panel);
      const int64_t next = (panel + 1) % link.panels.count();
      link.multiply({
          .runs = runs,
          .tap_stride = pixels.size(),
          .taps = taps,
          .k_size = row_floats / taps,
          .rows = pixels.size(),
          .columns = columns.size(),
          .panel = link.weights(link.panels.offset(panel)),
          .destination = first_->epilogue.elsewhere(output + columns.begin - first_channel,
                                                    slice_stride_, columns.begin),
          .activation = first_->epilogue.activation(),
          .upcoming = link.weights(link.panels.offset(next)),
          .upcoming_count = link.panels.width(next) * row_floats,
      });
    }
  }

  /// `held` are the lines in the window, if there is one.
  void convolve_depthwise(const Pass& pass, Range lines, Range held) const {
    const Range channels = channels_of(pass.slice);
    const int64_t width = horizontal_.output;
    WindowJob job{.channels = channels.size(), .vertical = vertical_, .horizontal = horizontal_};
    if (first_) {
      job.image = first_->window.in(memory_, pass.worker);
      job.pixel_stride = slice_stride_;
      job.vertical.pad_before += held.begin;
      job.vertical.input = held.size();
    } else {
      job.image = input_ + pass.image * input_strides_[0] + channels.begin;
      job.pixel_stride = input_strides_[2];
    }
    for (job.row = lines.begin; job.row < lines.end; ++job.row) {
      const int64_t pixels_before = (job.row - lines.begin) * width;
      if (last_ && fixed_.projection->has_pairs) {
        float* pairs = last_->input.in(memory_, pass.worker);
        convolve_into_pairs(pass, job, pairs + pixels_before * ceil_div(channels.size(), 2));
        continue;
      }
      if (last_) {
        float* line = last_->input.in(memory_, pass.worker) + pixels_before * slice_stride_;
        job.destination = middle_epilogue_.elsewhere(line, slice_stride_, channels.begin);
      } else {
        const int64_t pixel = (pass.image * vertical_.output + job.row) * width;
        job.destination = middle_epilogue_.destination(pixel, channels.begin);
      }
      convolve_line(job, channels);
    }
  }

  void convolve_line(const WindowJob& job, Range channels) const {
    fixed_.kernels.convolve_in_lanes(job, middle_.weights(channels.begin * middle_.conv.taps()), 1);
    fixed_.kernels.activate(middle_epilogue_.activation(), job.destination.output,
                            job.destination.output_stride, horizontal_.output, channels.size());
  }

  void convolve_into_pairs(const Pass& pass, WindowJob& job, float* pairs) const {
    const Range channels = channels_of(pass.slice);
    if (middle_epilogue_.activation() == Activation::none && channels.size() % 2 == 0) {
      job.destination = middle_epilogue_.elsewhere(nullptr, channels.size(), channels.begin);
      job.destination.bfloat_output = reinterpret_cast<uint16_t*>(pairs);
      const float* weights = middle_.weights(channels.begin * middle_.conv.taps());
      return bfloat_kernels().convolve_in_lanes(job, weights, 1);
    }
    float* line = last_->line.in(memory_, pass.worker);
    job.destination = middle_epilogue_.elsewhere(line, slice_stride_, channels.begin);
    convolve_line(job, channels);
    const float** runs = runs_.in(memory_, pass.worker);
    list_rows(line, slice_stride_, horizontal_.output, runs);
    round_runs(runs, horizontal_.output, 1, channels.size(), pairs);
  }

  void project(const Pass& pass, Range lines) const {
    const Link& link = *fixed_.projection;
    const Range channels = channels_of(pass.slice);
    const int64_t top = pass.image * vertical_.output;
    const Range pixels{(top + lines.begin) * horizontal_.output,
                       (top + lines.end) * horizontal_.output};
    const bool is_last = pass.slice + 1 == slices_.count();
    const auto weights_of = [&](int64_t panel) {
      return link.weights(link.panels.offset(panel) +
                          link.floats_for(channels.begin) * link.panels.width(panel));
    };
    const float** runs = runs_.in(memory_, pass.worker);
    const int64_t k_size = link.floats_for(channels.size());
    list_rows(last_->input.in(memory_, pass.worker), link.has_pairs ? k_size : slice_stride_,
              pixels.size(), runs);
    for (int64_t panel = 0; panel < link.panels.count(); ++panel) {
      const Range columns = link.panels.columns(panel);
      const int64_t next = (panel + 1) % link.panels.count();
      const Destination to = last_->epilogue.destination(pixels.begin, columns.begin);
      link.multiply({
          .runs = runs,
          .k_size = k_size,
          .rows = pixels.size(),
          .columns = columns.size(),
          .panel = weights_of(panel),
          .resumes = pass.slice > 0,
          .destination = is_last ? to : Destination{to.output, to.output_stride, to.bias},
          .activation = is_last ? last_->epilogue.activation() : Activation::none,
          .upcoming = weights_of(next),
          .upcoming_count = k_size * link.panels.width(next),
      });
    }
    if (is_last) last_->epilogue.interpret(pixels, {0, link.conv.filters}, pass.worker);
  }

  const Fixed& fixed_;
  const Link& middle_;
  EpilogueRun middle_epilogue_;
  std::optional<First> first_;
  std::optional<Last> last_;
  Ints input_strides_;
  int64_t batch_;
  Sweep vertical_;
  Sweep horizontal_;
  Panels channel_panels_;
  /// Of `channel_panels_`.
  Partition slices_{0, 1};
  Partition bands_{0, 1};
  int64_t slice_stride_ = most_lanes;
  /// The lines of output that one position of the window gives.
  int64_t step_lines_ = 1;
  Region<const float*> runs_;
  const float* input_ = nullptr;
  Workspace memory_;
};

class FusedChain final : public KernelOf<FusedChainRun> {
 public:
  FusedChain(const FusedChainRun::Fixed& fixed, std::vector<PackedWeights> packed)
      : KernelOf(fixed), packed_(std::move(packed)) {}

  std::vector<PackedWeights> all_weights() const override { return packed_; }

 private:
  std::vector<PackedWeights> packed_;
};

}  // namespace

std::unique_ptr<Kernel> make_fused_chain(const StepContext& context, ChainSplit split,
                                         bool in_bfloat, WeightPool& weights) {
  FusedChainRun::Fixed fixed{context, split};
  std::vector<PackedWeights> packed;
  size_t first_input = 1;
  for (const Step& step : layers_of(context.step)) {
    std::optional<Link>& role = step.conv().is_depthwise() ? fixed.depthwise
                                : fixed.depthwise          ? fixed.projection
                                                           : fixed.expansion;
    WeightPool& pool = weights.of_link(packed.size());
    packed.push_back(role.emplace(StepContext{context, step}, in_bfloat, first_input, pool).packed);
    first_input += step.inputs.size() - 1;
  }
  return std::make_unique<FusedChain>(fixed, std::move(packed));
}

}  // namespace ingot::cpu
