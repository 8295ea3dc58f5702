// 8-bit depthwise convolutions and max pools, one output row at a time.
#include "cpu/device/host.h"
#include "cpu/int8/integer_epilogue.h"
#include "ops/nn/window.h"
#include "plan/steps/conv.h"
#include "plan/steps/pool.h"

namespace ingot::cpu {
namespace {

/// A step's input as the rows of its windows.
class WindowRows {
 public:
  WindowRows(const Operand& input, const std::array<WindowAxis, 2>& axes,
             const SymbolValues& symbols)
      : first{.pixel_stride = input.strides[2].evaluate(symbols),
              .channels = input.shape[3].evaluate(symbols),
              .vertical = sweep_of(axes[0], symbols),
              .horizontal = sweep_of(axes[1], symbols),
              .pixels = axes[1].output.evaluate(symbols)},
        batch_(input.shape[0].evaluate(symbols)),
        image_stride_(input.strides[0].evaluate(symbols)) {}

  /// Calls `body(lines, worker)` for the output's lines, which count through the batch.
  template <class Body>
  void for_each_range(ThreadPool& pool, const Body& body) const {
    cpu::for_each_range(pool, batch_ * first.vertical.output, first.pixels * first.channels / 4,
                        body);
  }

  ByteWindowJob job_for(int64_t line) const {
    ByteWindowJob job = first;
    job.image += line / first.vertical.output * image_stride_;
    job.row = line % first.vertical.output;
    return job;
  }

  ByteWindowJob first;

 private:
  int64_t batch_;
  int64_t image_stride_;
};

int64_t channel_words(const ConvDesc& conv, const IntegerKernels& integers) {
  return ceil_div(conv.axes[0].kernel, rows_in_word(integers.channels_per_word)) *
         conv.axes[1].kernel;
}

class DepthwiseRun {
 public:
  struct Fixed : Int8Context {
    const ConvDesc& conv;
    IntegerEpilogue epilogue;
  };

  DepthwiseRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        epilogue_(fixed.epilogue, workspace, fixed.pool.size()),
        rows_(fixed.step.inputs[0], fixed.conv.axes, symbols) {}

  void bind(const Binding& binding) {
    epilogue_.bind(binding);
    rows_.first.image = static_cast<const uint8_t*>(binding.inputs[0]);
    weights_ = static_cast<const int32_t*>(binding.weights);
  }

  void operator()() const {
    rows_.for_each_range(fixed_.pool, [&](Range lines, int worker) {
      // Short lines are finished together.
      const int64_t step = std::max<int64_t>(block_pixels / rows_.first.pixels, 1);
      for (int64_t line = lines.begin; line < lines.end; line += step) {
        for (int64_t x = 0; x < rows_.first.pixels; x += block_pixels) {
          convolve({line, std::min(line + step, lines.end)},
                   {x, std::min(x + block_pixels, rows_.first.pixels)}, worker);
        }
      }
    });
  }

  WorkspaceLayout workspace;

 private:
  static constexpr int64_t block_pixels = 12 * held_pixels;
  static_assert(block_pixels + held_pixels <= IntegerEpilogueRun::most_rows);

  /// One line, or whole ones.
  void convolve(Range lines, Range xs, int worker) const {
    const int64_t words = channel_words(fixed_.conv, fixed_.integers);
    const int64_t first_output = lines.begin * rows_.first.pixels + xs.begin;
    for (int64_t channel = 0; channel < rows_.first.channels; channel += strip_filters) {
      const Range channels{channel, std::min(channel + strip_filters, rows_.first.channels)};
      int32_t* sums = epilogue_.sums(worker);
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        ByteWindowJob job = rows_.job_for(line);
        job.image += channel;
        job.channels = channels.size();
        job.first_pixel = xs.begin;
        job.pixels = xs.size();
        fixed_.integers.convolve_depthwise(job, weights_ + channel * words, fixed_.conv.padding,
                                           sums);
        sums += xs.size() * strip_filters;
      }
      epilogue_.finish({first_output, first_output + lines.size() * xs.size()}, channels, worker);
    }
  }

  const Fixed& fixed_;
  IntegerEpilogueRun epilogue_;
  WindowRows rows_;
  const int32_t* weights_ = nullptr;
};

class MaxPoolRun {
 public:
  using Fixed = Int8Context;

  MaxPoolRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed), rows_(fixed.step.inputs[0], fixed.step.as<PoolDesc>()->axes, symbols) {}

  void bind(const Binding& binding) {
    rows_.first.image = static_cast<const uint8_t*>(binding.inputs[0]);
    output_ = static_cast<uint8_t*>(binding.outputs[0]);
  }

  void operator()() const {
    const bool is_signed = fixed_.step.inputs[0].type == DataType::int8;
    const int64_t line_bytes = rows_.first.pixels * rows_.first.channels;
    rows_.for_each_range(fixed_.pool, [&](Range lines, int /*worker*/) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        fixed_.integers.max_pool(rows_.job_for(line), is_signed, output_ + line * line_bytes);
      }
    });
  }

  WorkspaceLayout workspace;

 private:
  const Fixed& fixed_;
  WindowRows rows_;
  uint8_t* output_ = nullptr;
};

PackedWeights pack_weights(const ConvDesc& conv, const IntegerKernels& integers) {
  const auto* weights = conv.weights->constant.value().data<int8_t>();
  const int64_t lanes = integers.lanes;
  const int64_t width = conv.axes[1].kernel;
  const int64_t rows = rows_in_word(integers.channels_per_word);
  const int64_t bits = 32 / integers.channels_per_word;
  const int64_t words = channel_words(conv, integers);
  const size_t bytes = 4 * round_up(conv.filters, lanes) * words;
  PackedWeights packed{allocate_memory(bytes), bytes};
  auto* to = static_cast<uint32_t*>(packed.memory.get());
  std::fill_n(to, bytes / 4, 0);
  for (int64_t filter = 0; filter < conv.filters; ++filter) {
    for (int64_t tap = 0; tap < conv.taps(); ++tap) {
      const int64_t row = tap / width;
      const int64_t word = filter / lanes * words + row / rows * width + tap % width;
      const int32_t weight{weights[filter * conv.filter_stride + tap]};
      const uint32_t element = static_cast<uint32_t>(weight) & ((1U << bits) - 1);
      to[word * lanes + filter % lanes] |= element << row % rows * bits;
    }
  }
  return packed;
}

}  // namespace

std::unique_ptr<Kernel> make_integer_depthwise(const Int8Context& context, WeightPool& weights) {
  const ConvDesc& conv = context.step.conv();
  return std::make_unique<KernelOf<DepthwiseRun>>(
      DepthwiseRun::Fixed{context, conv, IntegerEpilogue(context)},
      weights.get(context.integers.name, [&] { return pack_weights(conv, context.integers); }));
}

std::unique_ptr<Kernel> make_integer_pool(const Int8Context& context) {
  return std::make_unique<KernelOf<MaxPoolRun>>(context);
}

}  // namespace ingot::cpu
