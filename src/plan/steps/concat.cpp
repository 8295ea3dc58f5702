#include "plan/steps/concat.h"

namespace ingot {

ConcatRows::ConcatRows(const Step& step, const SymbolValues& symbols) {
  const Shape& result = step.outputs[0].shape;
  count = product(axes_of(result, 0, step.get<ConcatDesc>().axis)).evaluate(symbols);
  for (size_t input = 0; input < step.inputs.size(); ++input) {
    const int64_t part_length = product(step.inputs[input].shape).evaluate(symbols) / count;
    if (part_length > 0) parts.push_back({input, length, part_length});
    length += part_length;
  }
}

}  // namespace ingot
