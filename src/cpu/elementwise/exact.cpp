// Element-wise work on integers and FP64. A stretch of each input is widened to 64 bits, and the
// function runs over that.
#include <cmath>

#include "cpu/device/queue.h"
#include "cpu/ops/combine.h"
#include "cpu/ops/stored_type.h"
#include "cpu/tactics.h"
#include "plan/steps/exact_elementwise.h"

namespace ingot::cpu {
namespace {

constexpr int64_t stretch_elements = 256;

template <class Number>
using Stretch = std::array<Number, stretch_elements>;

struct StridedArray {
  void* data;
  DataType type;
  Ints strides;
};

/// As Cast does: a real number is truncated, saturates in 64 bits, and then wraps around.
template <class T, class Number>
T narrowed(Number value) {
  if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Number>) {
    if (std::abs(value) < 0x1p63) return static_cast<T>(static_cast<int64_t>(value));
    return std::isnan(value) ? 0 : static_cast<T>(value > 0 ? INT64_MAX : INT64_MIN);
  } else {
    return static_cast<T>(value);
  }
}

/// `Number` is `double` or `int64_t`.
template <class Number>
class ExactRun {
 public:
  ExactRun(const StepContext& context, const Binding& binding)
      : pool_(context.pool),
        desc_(context.step.get<ExactElementwiseDesc>()),
        shape_(evaluate(context.step.outputs[0].shape, binding.symbols)),
        output_{binding.outputs[0], context.step.outputs[0].type, {}},
        queue_(dynamic_cast<ImmediateQueue&>(binding.queue)),
        step_number_(binding.step_number) {
    for (size_t i = 0; i < binding.inputs.size(); ++i) {
      const Operand& input = context.step.inputs[i];
      inputs_.push_back({binding.inputs[i], input.type, evaluate(input.strides, binding.symbols)});
    }
    by_definition(1, 1, 1);  // An undefined function must throw here, and not on a worker.
  }

  void operator()() const {
    for_each_range(pool_, product(shape_), std::ssize(inputs_), [&](Range range, int /*worker*/) {
      std::array<Stretch<Number>, 3> operands;
      for (int64_t first = range.begin; first < range.end; first += stretch_elements) {
        const int64_t count = std::min(stretch_elements, range.end - first);
        for (size_t i = 0; i < inputs_.size(); ++i) load(inputs_[i], first, count, operands[i]);
        if (desc_.divides_integers() &&
            std::count(&operands[1][0], &operands[1][0] + count, 0) > 0) {
          return queue_.report_bad_index(step_number_);
        }
        compute(operands, count);
        store(operands[0], first, count);
      }
    });
  }

 private:
  void load(const StridedArray& input, int64_t first, int64_t count, Stretch<Number>& to) const {
    std::array<int64_t, ExactElementwiseDesc::most_axes> position{};
    const size_t last = shape_.size() - 1;
    for (size_t axis = last + 1; axis-- > 0; first /= shape_[axis])
      position[axis] = first % shape_[axis];
    with_stored_type(input.type, [&]<class T>(T) {
      for (int64_t done = 0; done < count;) {
        const T* from = static_cast<const T*>(input.data);
        for (size_t axis = 0; axis <= last; ++axis) from += position[axis] * input.strides[axis];
        const int64_t run = std::min(count - done, shape_[last] - position[last]);
        const int64_t stride = input.strides[last];
        for (int64_t i = 0; i < run; ++i) to[done + i] = static_cast<Number>(+from[i * stride]);
        done += run;
        position[last] += run;
        for (size_t axis = last; axis > 0 && position[axis] == shape_[axis]; --axis) {
          position[axis] = 0;
          ++position[axis - 1];
        }
      }
    });
    if (input.type != DataType::boolean) return;
    for (int64_t i = 0; i < count; ++i) to[i] = to[i] != 0 ? 1 : 0;
  }

  void store(const Stretch<Number>& from, int64_t first, int64_t count) const {
    if (output_.type == DataType::boolean) {
      std::transform(from.data(), from.data() + count, static_cast<uint8_t*>(output_.data) + first,
                     [](Number value) { return value != 0; });
      return;
    }
    with_stored_type(output_.type, [&]<class T>(T) {
      T* to = static_cast<T*>(output_.data) + first;
      for (int64_t i = 0; i < count; ++i) to[i] = narrowed<T>(from[i]);
    });
  }

  Number by_definition(Number a, Number b, Number c) const {
    if constexpr (std::is_floating_point_v<Number>) {
      return ingot::apply(desc_.function, a, b, c);
    } else {
      return ingot::apply(desc_.function, a, b, c, inputs_[0].type == DataType::uint64);
    }
  }

  /// Leaves the results in the first operand. The commonest functions get loops of their own.
  void compute(std::array<Stretch<Number>, 3>& operands, int64_t count) const {
    Stretch<Number>& a = operands[0];
    const Stretch<Number>& b = operands[inputs_.size() > 1 ? 1 : 0];
    const Stretch<Number>& c = operands[inputs_.size() > 2 ? 2 : 0];
    const auto each = [&](const auto& function) {
      for (int64_t i = 0; i < count; ++i) a[i] = function(i);
    };
    if (inputs_[0].type != DataType::uint64) {
      using enum ScalarOp;
      switch (desc_.function.op) {
        case cast: return;
        case add: return each([&](int64_t i) { return combined<add>(a[i], b[i]); });
        case sub: return each([&](int64_t i) { return combined<sub>(a[i], b[i]); });
        case mul: return each([&](int64_t i) { return combined<mul>(a[i], b[i]); });
        case max: return each([&](int64_t i) { return combined<max>(a[i], b[i]); });
        case min: return each([&](int64_t i) { return combined<min>(a[i], b[i]); });
        case equal: return each([&](int64_t i) { return a[i] == b[i]; });
        case less: return each([&](int64_t i) { return a[i] < b[i]; });
        case less_equal: return each([&](int64_t i) { return a[i] <= b[i]; });
        case greater: return each([&](int64_t i) { return a[i] > b[i]; });
        case greater_equal: return each([&](int64_t i) { return a[i] >= b[i]; });
        case where: return each([&](int64_t i) { return a[i] != 0 ? b[i] : c[i]; });
        default: break;
      }
    }
    each([&](int64_t i) { return by_definition(a[i], b[i], c[i]); });
  }

  ThreadPool& pool_;
  ExactElementwiseDesc desc_;
  Ints shape_;
  std::vector<StridedArray> inputs_;
  StridedArray output_;
  ImmediateQueue& queue_;
  int step_number_;
};

class ExactKernel final : public Kernel {
 public:
  explicit ExactKernel(const StepContext& context) : context_(context) {}

  Launch bind(const Binding& binding) const override {
    if (context_.step.get<ExactElementwiseDesc>().is_real)
      return ExactRun<double>(context_, binding);
    return ExactRun<int64_t>(context_, binding);
  }

 private:
  StepContext context_;
};

const Registered<TacticFamily> exact_tactics{
    kernel_for<ExactElementwiseDesc>(make_kernel<ExactKernel>)};

}  // namespace
}  // namespace ingot::cpu
