// Scatters run on one thread, so updates of one element always meet in the same order.
#include "plan/steps/scatter.h"

#include "cpu/device/queue.h"
#include "cpu/ops/stored_type.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

using formulas::ScatterArgs;

template <class T>
T reduced(ScalarOp op, T a, T b) {
  if (op == ScalarOp::max) return a > b || formulas::is_nan(a) ? a : b;
  if (op == ScalarOp::min) return a < b || formulas::is_nan(a) ? a : b;
  // Integers wrap around.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto left = static_cast<Wide>(+a);
  const auto right = static_cast<Wide>(+b);
  return static_cast<T>(op == ScalarOp::add ? left + right : left * right);
}

class ScatterKernel final : public Kernel {
 public:
  explicit ScatterKernel(const Step& step)
      : step_(step),
        rank_(static_cast<int>(step.outputs[0].shape.size())),
        depth_(static_cast<int>(step.as<ScatterDesc>()->sizes.size())),
        has_wide_indices_(step.inputs[1].type == DataType::int64),
        reduction_(step.as<ScatterDesc>()->reduction) {
    // A sum of truth values is their "or".
    if (step.outputs[0].type == DataType::boolean && reduction_ == ScalarOp::add) {
      reduction_ = ScalarOp::max;
    }
  }

  Launch bind(const Binding& binding) const override {
    const auto run = with_stored_type(step_.outputs[0].type,
                                      []<class T>(T) { return &ScatterKernel::scatter<T>; });
    return [this, run, context = scatter_args(step_, binding), number = binding.step_number,
            &queue = dynamic_cast<ImmediateQueue&>(binding.queue)] {
      if (!(this->*run)(context)) queue.report_bad_index(number);
    };
  }

 private:
  /// False if an index is out of range.
  template <class T>
  bool scatter(const ScatterArgs& context) const {
    const ScatterArgs::Axis along = context.walk[rank_ - 1];
    // The updates that one index moves.
    const int64_t run = along.index_stride == 0 ? along.size : 1;
    for (int64_t first = 0; first < context.count; first += along.size) {
      const ScatterArgs::Offsets row = context.offsets_of(first, rank_);
      for (int64_t start = 0; start < along.size; start += run) {
        const int64_t index = row.index + start * along.index_stride;
        const int64_t shift = has_wide_indices_ ? context.shift_by<int64_t>(index, depth_)
                                                : context.shift_by<int32_t>(index, depth_);
        if (shift < 0) return false;
        const T* updates = static_cast<const T*>(context.updates) + row.update;
        T* output = static_cast<T*>(context.output) + row.output + shift;
        for (int64_t i = start; i < start + run; ++i) {
          T& element = output[i * along.output_stride];
          const T update = updates[i * along.update_stride];
          element = reduction_ ? reduced(*reduction_, element, update) : update;
        }
      }
    }
    return true;
  }

  const Step& step_;
  int rank_;
  int depth_;
  bool has_wide_indices_;
  std::optional<ScalarOp> reduction_;
};

std::unique_ptr<Kernel> make_scatter(const StepContext& context) {
  return std::make_unique<ScatterKernel>(context.step);
}

const Registered<TacticFamily> scatter_tactics{kernel_for<ScatterDesc>(make_scatter)};

}  // namespace
}  // namespace ingot::cpu
