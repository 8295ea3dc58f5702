// A Concat of many parts. The threads share out the parts.
#include "plan/steps/concat.h"

#include <cstring>

#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

class ConcatKernel final : public Kernel {
 public:
  explicit ConcatKernel(const StepContext& context) : context_(context) {}

  Launch bind(const Binding& binding) const override {
    const ConcatRows rows(context_.step, binding.symbols);
    const auto bytes = static_cast<int64_t>(element_bytes(context_.step.outputs[0].type));
    const auto copy_parts = [rows, bytes, inputs = binding.inputs, result = binding.outputs[0]](
                                Range range, int /*worker*/) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        const ConcatRows::Part& part = rows.parts[i];
        for (int64_t row = 0; row < rows.count; ++row) {
          std::memcpy(offset_by(result, (row * rows.length + part.start) * bytes),
                      offset_by(inputs[part.input], row * part.length * bytes),
                      part.length * bytes);
        }
      }
    };
    const int64_t parts = std::ssize(rows.parts);
    const int64_t part_elements = rows.count * rows.length / parts;
    return [=, this] { for_each_range(context_.pool, parts, part_elements, copy_parts); };
  }

 private:
  StepContext context_;
};

const Registered<TacticFamily> concat_tactics{kernel_for<ConcatDesc>(make_kernel<ConcatKernel>)};

}  // namespace
}  // namespace ingot::cpu
