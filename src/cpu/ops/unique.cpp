// Unique, by one sort of keys and positions.
#include "plan/steps/unique.h"

#include "cpu/ops/stored_type.h"
#include "cpu/tactics.h"
#include "ops/formulas/ranking.h"

namespace ingot::cpu {
namespace {

using formulas::Ranked;

template <class T>
void find_unique(const T* x, std::span<Ranked> entries, const std::vector<void*>& outputs) {
  using enum UniqueDesc::Output;
  const auto list = [&](size_t output) { return static_cast<int64_t*>(outputs[output]); };
  for (int64_t i = 0; i < std::ssize(entries); ++i) entries[i] = {~formulas::order_key(x[i]), i};
  std::sort(entries.begin(), entries.end());
  int64_t group = -1;
  for (size_t i = 0; i < entries.size(); ++i) {
    const int64_t position = entries[i].index;
    if (i == 0 || entries[i].key != entries[i - 1].key) {
      static_cast<T*>(outputs[values])[++group] = x[position];
      list(firsts)[group] = position;
      list(counts)[group] = 0;
    }
    list(inverse)[position] = group;
    ++list(counts)[group];
  }
  *list(total) = group + 1;
}

class UniqueKernel final : public Kernel {
 public:
  explicit UniqueKernel(const StepContext& context) : input_(context.step.inputs[0]) {}

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    return checked_multiply(input_.shape[0].evaluate(symbols), sizeof(Ranked));
  }

  Launch bind(const Binding& binding) const override {
    const std::span entries(static_cast<Ranked*>(binding.workspace), binding(input_.shape[0]));
    return with_stored_type(input_.type, [&]<class T>(T) -> Launch {
      return [x = static_cast<const T*>(binding.inputs[0]), entries, outputs = binding.outputs] {
        find_unique(x, entries, outputs);
      };
    });
  }

 private:
  const Operand& input_;
};

const Registered<TacticFamily> unique_tactics{kernel_for<UniqueDesc>(make_kernel<UniqueKernel>)};

}  // namespace
}  // namespace ingot::cpu
