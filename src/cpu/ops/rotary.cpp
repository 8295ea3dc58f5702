// Rotary embedding, a head at a time. The loops are plain enough for the compiler to vectorise.
#include "plan/steps/rotary.h"

#include "cpu/ops/matrix_stack.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

template <bool IsInterleaved, bool HasEntryPerPair>
void rotate(const float* x, const float* cosines, const float* sines, float* __restrict y,
            int64_t pairs) {
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t first = IsInterleaved ? 2 * pair : pair;
    const int64_t second = IsInterleaved ? first + 1 : first + pairs;
    const int64_t first_entry = HasEntryPerPair ? pair : first;
    const int64_t second_entry = HasEntryPerPair ? pair : second;
    y[first] = x[first] * cosines[first_entry] - x[second] * sines[first_entry];
    y[second] = x[second] * cosines[second_entry] + x[first] * sines[second_entry];
  }
}

class RotaryKernel final : public Kernel {
 public:
  explicit RotaryKernel(const StepContext& context) : step_(context.step), pool_(context.pool) {}

  Launch bind(const Binding& binding) const override {
    const auto stack = [&](const Operand& operand, void* data) {
      MatrixStack matrices(operand, binding.symbols);
      matrices.data = data;
      return matrices;
    };
    const auto& desc = step_.get<RotaryDesc>();
    constexpr decltype(&rotate<false, false>) forms[2][2] = {
        {rotate<false, false>, rotate<false, true>}, {rotate<true, false>, rotate<true, true>}};
    return [&pool = pool_, width = desc.width,
            rotate_row = forms[desc.is_interleaved ? 1 : 0][desc.has_entry_per_pair(step_) ? 1 : 0],
            x = stack(step_.inputs[0], binding.inputs[0]),
            cosines = stack(step_.inputs[1], binding.inputs[1]),
            sines = stack(step_.inputs[2], binding.inputs[2]),
            y = stack(step_.outputs[0], binding.outputs[0])] {
      for_each_range(pool, x.count() * x.rows(), x.columns(), [&](Range range, int /*worker*/) {
        for (int64_t i = range.begin; i < range.end; ++i) {
          const int64_t matrix = i / x.rows();
          const int64_t row = i % x.rows();
          const float* from = x.row(matrix, row);
          float* to = y.row(matrix, row);
          rotate_row(from, cosines.row(matrix, row), sines.row(matrix, row), to, width / 2);
          std::copy(from + width, from + x.columns(), to + width);
        }
      });
    };
  }

 private:
  const Step& step_;
  ThreadPool& pool_;
};

const Registered<TacticFamily> rotary_tactics{kernel_for<RotaryDesc>(make_kernel<RotaryKernel>)};

}  // namespace
}  // namespace ingot::cpu
