// Depthwise convolutions, and those whose groups are smaller than a vector.
#include "cpu/conv/conv_kernels.h"
#include "cpu/conv/panels.h"
#include "cpu/elementwise/epilogue.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

class DepthwiseConvRun {
 public:
  struct Fixed : StepContext {
    const ConvDesc& conv;
    Epilogue epilogue;
  };

  DepthwiseConvRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed), epilogue_(fixed.epilogue, symbols, workspace, fixed.pool.size()) {
    const Operand& input = fixed.step.inputs[0];
    batch_ = input.shape[0].evaluate(symbols);
    image_stride_ = input.strides[0].evaluate(symbols);
    job_ = {.pixel_stride = input.strides[2].evaluate(symbols),
            .channels = fixed.conv.filters,
            .multiplier = static_cast<int32_t>(fixed.conv.filters / fixed.conv.channels),
            .vertical = sweep_of(fixed.conv.axes[0], symbols),
            .horizontal = sweep_of(fixed.conv.axes[1], symbols)};
  }

  void bind(const Binding& binding) {
    epilogue_.bind(binding);
    job_.image = static_cast<const float*>(binding.inputs[0]);
    weights_ = static_cast<const float*>(binding.weights);
  }

  void operator()() const {
    const int64_t height = job_.vertical.output;
    const int64_t width = job_.horizontal.output;
    for_each_range(
        fixed_.pool, batch_ * height, width * job_.channels, [&](Range lines, int worker) {
          for (int64_t line = lines.begin; line < lines.end; ++line) {
            WindowJob job = job_;
            job.image += line / height * image_stride_;
            job.row = line % height;
            job.destination = epilogue_.destination(line * width, 0);
            fixed_.kernels.convolve_in_lanes(job, weights_, fixed_.conv.group_channels());
            epilogue_.finish({line * width, (line + 1) * width}, {0, job.channels}, worker);
          }
        });
  }

  WorkspaceLayout workspace;

 private:
  const Fixed& fixed_;
  EpilogueRun epilogue_;
  int64_t batch_;
  int64_t image_stride_;
  WindowJob job_;
  const float* weights_ = nullptr;
};

PackedWeights pack_weights(const ConvDesc& conv, int64_t lanes) {
  const FilterBank bank(conv);
  const int64_t width = conv.axes[1].kernel;
  PackedWeights packed =
      allocate_weights(round_up(conv.filters, lanes) * conv.group_channels() * conv.taps());
  auto* to = static_cast<float*>(packed.memory.get());
  for (int64_t first = 0; first < conv.filters; first += lanes) {
    for (int64_t row = 0; row < conv.axes[0].kernel; ++row) {
      for (int64_t channel = 0; channel < conv.group_channels(); ++channel) {
        for (int64_t tap = row * width; tap < (row + 1) * width; ++tap) {
          for (int64_t filter = first; filter < first + lanes; ++filter) {
            *to++ = filter < conv.filters ? bank.at(filter, channel, tap) : 0;
          }
        }
      }
    }
  }
  return packed;
}

}  // namespace

bool fits_in_lanes(const ConvDesc& conv, const Kernels& kernels) {
  return conv.groups > 1 && conv.filters % conv.channels == 0 &&
         kernels.lanes % conv.group_filters() == 0;
}

std::unique_ptr<Kernel> make_depthwise_conv(const StepContext& context, WeightPool& weights) {
  const ConvDesc& conv = context.step.conv();
  return std::make_unique<KernelOf<DepthwiseConvRun>>(
      DepthwiseConvRun::Fixed{context, conv, Epilogue(context)},
      weights.get("lanes", [&] { return pack_weights(conv, context.kernels.lanes); }));
}

}  // namespace ingot::cpu
