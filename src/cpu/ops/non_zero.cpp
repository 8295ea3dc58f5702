// NonZero. The threads share out the tiles, first to count and then to write.
#include "plan/steps/non_zero.h"

#include <utility>

#include "cpu/ops/stored_type.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

template <class T>
struct Tiles {
  Tiles(const StepContext& context, const Binding& binding)
      : pool(context.pool),
        x(static_cast<const T*>(binding.inputs[0])),
        shape(evaluate(context.step.inputs[0].shape, binding.symbols)),
        elements(product(shape)) {}

  int64_t count() const { return ceil_div(elements, non_zero_tile); }
  int64_t start_of(int64_t tile) const { return std::min(tile * non_zero_tile, elements); }

  void count_each(int64_t* starts, int64_t& total) const {
    for_each_range(pool, count(), non_zero_tile, [&](Range tiles, int /*worker*/) {
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        starts[tile] = std::count_if(x + start_of(tile), x + start_of(tile + 1),
                                     [](T value) { return value != 0; });
      }
    });
    total = 0;
    for (int64_t tile = 0; tile < count(); ++tile) total += std::exchange(starts[tile], total);
  }

  void write(const int64_t* starts, int64_t* positions, int64_t total) const {
    for_each_range(pool, count(), non_zero_tile, [&](Range tiles, int /*worker*/) {
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        // Listing them first avoids a branch that random masks would defeat.
        std::array<int64_t, non_zero_tile> found;
        int64_t number = 0;
        for (int64_t i = start_of(tile), end = start_of(tile + 1); i < end; ++i) {
          found[number] = i;
          number += x[i] != 0 ? 1 : 0;
        }
        number = std::min(number, total - starts[tile]);
        for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
          const int64_t size = shape[axis];
          for (int64_t i = 0; i < number; ++i) {
            const int64_t flat = std::exchange(found[i], found[i] / size);
            positions[axis * total + starts[tile] + i] = flat - found[i] * size;
          }
        }
        std::copy_n(found.begin(), number, positions + starts[tile]);
      }
    });
  }

  ThreadPool& pool;
  const T* x;
  Ints shape;
  int64_t elements;
};

class NonZeroKernel final : public Kernel {
 public:
  explicit NonZeroKernel(const StepContext& context) : context_(context) {}

  Launch bind(const Binding& binding) const override {
    return with_stored_type(context_.step.inputs[0].type, [&]<class T>(T) -> Launch {
      const Tiles<T> tiles(context_, binding);
      auto* first_output = static_cast<int64_t*>(binding.outputs[0]);
      if (context_.step.as<CountNonZeroDesc>() != nullptr) {
        auto* total = static_cast<int64_t*>(binding.outputs[1]);
        return [=] { tiles.count_each(first_output, *total); };
      }
      const auto* starts = static_cast<const int64_t*>(binding.inputs[1]);
      const int64_t total = binding(context_.step.outputs[0].shape[1]);
      return [=] { tiles.write(starts, first_output, total); };
    });
  }

 private:
  StepContext context_;
};

const Registered<TacticFamily> non_zero_tactics{
    kernel_for<CountNonZeroDesc>(make_kernel<NonZeroKernel>),
    kernel_for<NonZeroDesc>(make_kernel<NonZeroKernel>)};

}  // namespace
}  // namespace ingot::cpu
