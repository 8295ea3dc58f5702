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

  /// Calls `body(job, first_output_pixel, worker)` for each row.
  template <class Body>
  void for_each(ThreadPool& pool, const Body& body) const {
    const int64_t height = first.vertical.output;
    for_each_range(pool, batch_ * height, first.pixels * first.channels,
                   [&](Range lines, int worker) {
                     for (int64_t line = lines.begin; line < lines.end; ++line) {
                       ByteWindowJob job = first;
                       job.image += line / height * image_stride_;
                       job.row = line % height;
                       body(job, line * first.pixels, worker);
                     }
                   });
  }

  ByteWindowJob first;

 private:
  int64_t batch_;
  int64_t image_stride_;
};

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
    rows_.for_each(fixed_.pool, [&](const ByteWindowJob& row, int64_t first_output, int worker) {
      constexpr int64_t block_pixels = 56;
      ByteWindowJob job = row;
      for (job.first_pixel = 0; job.first_pixel < row.pixels; job.first_pixel += block_pixels) {
        job.pixels = std::min(block_pixels, row.pixels - job.first_pixel);
        const int64_t output = first_output + job.first_pixel;
        for (int64_t channel = 0; channel < row.channels; channel += strip_filters) {
          job.image = row.image + channel;
          job.channels = std::min(strip_filters, row.channels - channel);
          fixed_.integers.convolve_depthwise(job, weights_ + channel * fixed_.conv.taps(),
                                             fixed_.conv.padding, epilogue_.sums(worker));
          epilogue_.finish({output, output + job.pixels}, {channel, channel + job.channels},
                           worker);
        }
      }
    });
  }

  WorkspaceLayout workspace;

 private:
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
    rows_.for_each(fixed_.pool, [&](const ByteWindowJob& row, int64_t first_output, int) {
      fixed_.integers.max_pool(row, is_signed, output_ + first_output * row.channels);
    });
  }

  WorkspaceLayout workspace;

 private:
  const Fixed& fixed_;
  WindowRows rows_;
  uint8_t* output_ = nullptr;
};

PackedWeights pack_weights(const ConvDesc& conv, int64_t lanes) {
  const auto* weights = conv.weights->constant.value().data<int8_t>();
  const size_t bytes = 4 * round_up(conv.filters, lanes) * conv.taps();
  PackedWeights packed{allocate_memory(bytes), bytes};
  auto* to = static_cast<int32_t*>(packed.memory.get());
  for (int64_t first = 0; first < conv.filters; first += lanes) {
    for (int64_t tap = 0; tap < conv.taps(); ++tap) {
      for (int64_t filter = first; filter < first + lanes; ++filter) {
        *to++ = filter < conv.filters ? weights[filter * conv.filter_stride + tap] : 0;
      }
    }
  }
  return packed;
}

}  // namespace

std::unique_ptr<Kernel> make_integer_depthwise(const Int8Context& context, WeightPool& weights) {
  const ConvDesc& conv = context.step.conv();
  return std::make_unique<KernelOf<DepthwiseRun>>(
      DepthwiseRun::Fixed{context, conv, IntegerEpilogue(context)},
      weights.get(context.integers.name,
                  [&] { return pack_weights(conv, context.integers.lanes); }));
}

std::unique_ptr<Kernel> make_integer_pool(const Int8Context& context) {
  return std::make_unique<KernelOf<MaxPoolRun>>(context);
}

}  // namespace ingot::cpu
