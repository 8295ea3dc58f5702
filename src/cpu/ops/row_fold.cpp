// Reductions and scans in 64 bits. The threads share out the rows.
#include "plan/steps/row_fold.h"

#include <utility>

#include "cpu/ops/combine.h"
#include "cpu/ops/stored_type.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double,
                                 std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

template <class T, ScalarOp Op>
struct RowFold {
  void operator()(Range rows, int /*worker*/) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      if (desc.is_scan) {
        scan(row * length);
      } else {
        reduce(row);
      }
    }
  }

  void scan(int64_t start) const {
    Total<T> total = identity;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t at = start + (desc.is_reversed ? length - 1 - step : step);
      const Total<T> before = std::exchange(total, combined<Op, Total<T>>(total, x[at]));
      y[at] = stored(desc.is_exclusive ? before : total);
    }
  }

  void reduce(int64_t row) const {
    Total<T> total = identity;
    for (int64_t i = 0; i < length; ++i) total = combined<Op, Total<T>>(total, x[row * length + i]);
    // The mean of no integers is 0.
    if (desc.is_mean && (length > 0 || std::is_floating_point_v<T>)) {
      total /= static_cast<Total<T>>(length);
    }
    y[row] = stored(total);
  }

  T stored(Total<T> total) const { return static_cast<T>(is_boolean && total != 0 ? 1 : total); }

  RowFoldDesc desc;
  const T* x;
  T* y;
  int64_t length;
  Total<T> identity;
  bool is_boolean;
};

class RowFoldKernel final : public Kernel {
 public:
  explicit RowFoldKernel(const StepContext& context) : context_(context) {}

  Launch bind(const Binding& binding) const override {
    return with_stored_type(context_.step.inputs[0].type, [&]<class T>(T) {
      return with_combining_op(context_.step.get<RowFoldDesc>().op,
                               [&]<ScalarOp Op>() { return launch_of<T, Op>(binding); });
    });
  }

 private:
  template <class T, ScalarOp Op>
  Launch launch_of(const Binding& binding) const {
    const auto& desc = context_.step.get<RowFoldDesc>();
    const Operand& input = context_.step.inputs[0];
    const RowFold<T, Op> fold{desc,
                              static_cast<const T*>(binding.inputs[0]),
                              static_cast<T*>(binding.outputs[0]),
                              binding(input.shape[1]),
                              *desc.identity(input.type).data<Total<T>>(),
                              input.type == DataType::boolean};
    return [fold, rows = binding(input.shape[0]), &pool = context_.pool] {
      for_each_range(pool, rows, fold.length, fold);
    };
  }

  StepContext context_;
};

const Registered<TacticFamily> row_fold_tactics{
    kernel_for<RowFoldDesc>(make_kernel<RowFoldKernel>)};

}  // namespace
}  // namespace ingot::cpu
