#include "plan/steps/exact_elementwise.h"

#include <algorithm>

#include "ops/math/elementwise.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool is_real(const Node& node) {
  return is_floating(node.output()->type) ||
         std::ranges::any_of(node.inputs, is_floating, &ValueInfo::type);
}

bool is_left_by_fusion(const Node& node, const Backend& backend) {
  if (!takes_any_type(node, backend) || backend.handles(node)) return false;
  if (node.output()->shape.size() > ExactElementwiseDesc::most_axes) return false;
  if (!is_real(node)) return true;
  // These results have rounding rules that only the reference knows.
  const DataType result = node.output()->type;
  return backend.uses_host_memory() && result != DataType::float16 &&
         result != DataType::bfloat16 && result != DataType::uint64;
}

bool lower_elementwise(const Node& node, const Elementwise& op, ScheduleBuilder& builder) {
  const Value* result = node.output();
  std::vector<Operand> inputs;
  for (const Value* input : node.inputs) {
    const Operand stored = as_stored(input, builder);
    inputs.push_back(stored.seen_as(stored.broadcast_to(result->shape)));
  }
  Operand output = builder.allocate_for(result, first_integers(result->rank()), false);
  std::vector<Strided*> layouts{&output};
  for (Operand& input : inputs) layouts.push_back(&input);
  merge_axes(layouts);
  for (Strided* layout : layouts) {
    if (layout->shape.empty()) *layout = {{1}, {1}, layout->offset};
  }
  builder.add_step(ExactElementwiseDesc{op.function, is_real(node)}, inputs, {output});
  return true;
}

const Registered<Lowering> exact_elementwise_lowerings{
    lowering_of<Elementwise>(lower_elementwise, is_left_by_fusion)};

}  // namespace
}  // namespace ingot
