// DFT and STFT. The threads share out the signals, and take several at a time as vectors.
#include <cstring>

#include "cpu/tactics.h"
#include "plan/steps/dft.h"
#include "plan/steps/fft_plan.h"

namespace ingot::cpu {
namespace {

using formulas::Complex;
using formulas::DftArgs;

/// As wide as the vectors that every CPU has.
using FloatVector = float __attribute__((vector_size(16)));

/// Transforms as many signals from `first` on as a `T` has numbers.
template <class T, class Real>
void transform(const DftArgs& args, int64_t first, const Complex<Real>* table, void* room) {
  constexpr int64_t width = sizeof(T) / sizeof(Real);  // NOLINT(bugprone-sizeof-expression)
  const Real* inputs[width];
  Real* outputs[width];
  for (int64_t lane = 0; lane < width; ++lane) {
    const int64_t signal = std::min(first + lane, args.signals - 1);
    inputs[lane] = static_cast<const Real*>(args.input) + args.start_of(signal, args.input_strides);
    outputs[lane] = static_cast<Real*>(args.output) + args.start_of(signal, args.output_strides);
  }
  const auto read = [&](int64_t offset) {
    if constexpr (width == 1) {
      return inputs[0][offset];
    } else {
      return T{inputs[0][offset], inputs[1][offset], inputs[2][offset], inputs[3][offset]};
    }
  };
  const auto write = [&](int64_t offset, T values) {
    Real numbers[width];
    std::memcpy(numbers, &values, sizeof values);
    for (int64_t lane = 0; lane < width; ++lane) outputs[lane][offset] = numbers[lane];
  };

  const int size = args.plan.size;
  auto* data = static_cast<Complex<T>*>(room);
  Complex<T>* spare = data + size;
  for (int i = 0; i < size; ++i) data[i] = args.point(i, table, read);
  run_fft_passes(args.plan, table, data, spare);
  if (args.plan.uses_bluestein()) {
    for (int i = 0; i < size; ++i) data[i] = args.filtered(i, table, data[i]);
    run_fft_passes(args.plan, table, data, spare);
  }
  for (int i = 0; i < args.output_points; ++i) {
    const Complex<T> y = args.result(i, table, data[i]);
    write(i * args.output_strides.point, y.re);
    if (args.has_complex_output)
      write(i * args.output_strides.point + args.output_strides.part, y.im);
  }
}

class FftRun {
 public:
  using Fixed = StepContext;

  FftRun(const Fixed& fixed, const SymbolValues& symbols) : fixed_(fixed) {
    const Operand& output = fixed.step.outputs[0];
    const int64_t signals = (output.shape[0] * output.shape[1]).evaluate(symbols);
    const int64_t size = plan_fft(fixed.step.get<DftDesc>().length.evaluate(symbols)).size;
    if (output.type == DataType::float32 && signals > 1)
      width_ = sizeof(FloatVector) / sizeof(float);
    groups_ = ceil_div(signals, width_);
    // Two buffers of complex numbers.
    const auto bytes = 4 * size * width_ * static_cast<int64_t>(element_bytes(output.type));
    owners_ = std::min<int64_t>(groups_, fixed.pool.size());
    room_ = workspace.add_copies<char>(bytes, owners_);
  }

  void bind(const Binding& binding) {
    args_ = dft_args(fixed_.step, binding);
    table_ = fft_table(args_.plan, fixed_.step.outputs[0].type);
    memory_ = Workspace::of(binding);
  }

  void operator()() const {
    // A few long signals get a buffer each, and many share those of the threads.
    const bool has_own_room = groups_ == owners_;
    for_each_range(fixed_.pool, groups_, args_.plan.size * width_, [&](Range groups, int worker) {
      void* room = room_.in(memory_, has_own_room ? static_cast<int>(groups.begin) : worker);
      for (int64_t group = groups.begin; group < groups.end; ++group) {
        if (table_.type() == DataType::float64) {
          transform<double>(args_, group, table_.data<Complex<double>>(), room);
        } else if (width_ == 1) {
          transform<float>(args_, group, table_.data<Complex<float>>(), room);
        } else {
          transform<FloatVector>(args_, group * width_, table_.data<Complex<float>>(), room);
        }
      }
    });
  }

  WorkspaceLayout workspace;

 private:
  const Fixed& fixed_;
  int64_t width_ = 1;
  int64_t groups_;
  int64_t owners_;
  Region<char> room_;
  DftArgs args_{};
  Tensor table_;
  Workspace memory_;
};

const Registered<TacticFamily> fft_tactics{kernel_for<DftDesc>(make_kernel<KernelOf<FftRun>>)};

}  // namespace
}  // namespace ingot::cpu
