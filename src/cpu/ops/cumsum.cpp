// Cumulative sums, in double precision. Threads share out strips of columns.
#include "plan/steps/cumsum.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

constexpr int64_t strip_columns = 256;

void sum_strip(const CumSumDesc& desc, const float* input, float* output, int64_t length,
               int64_t row_stride, int64_t columns) {
  double sums[strip_columns];
  std::fill_n(sums, columns, 0.0);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t start = (desc.is_reversed ? length - 1 - i : i) * row_stride;
    for (int64_t column = 0; column < columns; ++column) {
      const double before = sums[column];
      sums[column] += input[start + column];
      output[start + column] = static_cast<float>(desc.is_exclusive ? before : sums[column]);
    }
  }
}

class CumSumKernel final : public Kernel {
 public:
  explicit CumSumKernel(const StepContext& context) : step_(context.step), pool_(context.pool) {}

  Launch bind(const Binding& binding) const override {
    const Ints shape = evaluate(step_.inputs[0].shape, binding.symbols);
    const auto* input = static_cast<const float*>(binding.inputs[0]);
    auto* output = static_cast<float*>(binding.outputs[0]);
    const Partition strips(shape[2], ceil_div(shape[2], strip_columns), most_lanes);
    return [=, this] {
      const auto run = [&](Range tasks, int /*worker*/) {
        for (int64_t task = tasks.begin; task < tasks.end; ++task) {
          const Range columns = strips[task % strips.count()];
          const int64_t start = task / strips.count() * shape[1] * shape[2] + columns.begin;
          sum_strip(step_.get<CumSumDesc>(), input + start, output + start, shape[1], shape[2],
                    columns.size());
        }
      };
      for_each_range(pool_, shape[0] * strips.count(), shape[1] * strips.largest(), run);
    };
  }

 private:
  const Step& step_;
  ThreadPool& pool_;
};

const Registered<TacticFamily> cumsum_tactics{kernel_for<CumSumDesc>(make_kernel<CumSumKernel>)};

}  // namespace
}  // namespace ingot::cpu
