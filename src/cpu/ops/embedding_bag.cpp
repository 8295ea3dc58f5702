// EmbeddingBag. The threads share out the bags, and fetch each row some time before they add it.
#include "plan/steps/embedding_bag.h"

#include "cpu/device/queue.h"
#include "cpu/ops/combine.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

struct BagRun {
  /// False if an index is out of range.
  bool reduce(int64_t bag) const {
    const int64_t columns = bags.columns;
    const int64_t start = bags.place(bags.starts[bag]);
    const int64_t end = std::max(start, bags.place(bags.ends[bag]));
    float* total = output + bag * columns;
    std::fill_n(total, columns, mode == formulas::BagMode::max ? formulas::lowest() : 0);
    for (int64_t place = start; place < end; ++place) {
      prefetch(place + rows_ahead);
      const int64_t row = bags.row(place);
      if (row < 0) return false;
      const float* x = table + row * columns;
      const float weight = weights != nullptr ? weights[place] : 1;
      if (mode == formulas::BagMode::max) {
        for (int64_t i = 0; i < columns; ++i)
          total[i] = combined<ScalarOp::max>(total[i], weight * x[i]);
      } else {
        for (int64_t i = 0; i < columns; ++i) total[i] += weight * x[i];
      }
    }
    if (mode != formulas::BagMode::mean) return true;
    for (int64_t i = 0; i < columns; ++i) total[i] /= static_cast<float>(end - start);
    return true;
  }

  void prefetch(int64_t place) const {
    constexpr int64_t line_floats = 16;
    const int64_t row = place < bags.index_count ? bags.row(place) : -1;
    if (row < 0) return;
    for (int64_t i = 0; i < std::min(bags.columns, 8 * line_floats); i += line_floats) {
      __builtin_prefetch(table + row * bags.columns + i);
    }
  }

  static constexpr int64_t rows_ahead = 16;

  formulas::Bags bags;
  formulas::BagMode mode;
  const float* table;
  const float* weights;
  float* output;
};

class EmbeddingBagKernel final : public Kernel {
 public:
  explicit EmbeddingBagKernel(const StepContext& context) : context_(context) {}

  Launch bind(const Binding& binding) const override {
    const BagRun run{bags_of(context_.step, binding), operator_of<EmbeddingBag>(context_.step).mode,
                     static_cast<const float*>(binding.inputs[EmbeddingBag::table]),
                     static_cast<const float*>(bag_weights(binding)),
                     static_cast<float*>(binding.outputs[0])};
    const int64_t bag_elements = (run.bags.index_count / run.bags.count + 1) * run.bags.columns;
    return [=, this, number = binding.step_number,
            &queue = dynamic_cast<ImmediateQueue&>(binding.queue)] {
      for_each_range(context_.pool, run.bags.count, bag_elements, [&](Range bags, int /*worker*/) {
        for (int64_t bag = bags.begin; bag < bags.end; ++bag) {
          if (run.reduce(bag)) continue;
          queue.report_bad_index(number, {run.bags.bad_index(bag), run.bags.rows});
        }
      });
    };
  }

 private:
  StepContext context_;
};

const Registered<TacticFamily> embedding_bag_tactics{
    kernel_for<EmbeddingBag>(make_kernel<EmbeddingBagKernel>)};

}  // namespace
}  // namespace ingot::cpu
