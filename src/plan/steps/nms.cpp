#include "plan/steps/nms.h"

#include <algorithm>

#include "plan/lower/lowering.h"
#include "plan/steps/host.h"

namespace ingot {
namespace {

bool lower_nms(const Node& node, const NonMaxSuppression& op, ScheduleBuilder& builder) {
  if (node.size_deciding_inputs.empty()) return false;
  StepInputs inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const bool is_empty_number = i >= NonMaxSuppression::most_kept && node.inputs[i] != nullptr &&
                                 product(node.inputs[i]->shape) == 0;
    if (!is_empty_number) inputs.add_list(node, i, builder);
  }
  Shape most = node.inputs[NonMaxSuppression::scores]->shape;
  if (const Value* limit = node.input(NonMaxSuppression::most_kept);
      limit && limit->known_scalar()) {
    most[2] = min_of(most[2], std::clamp<int64_t>(integer_at(*limit->constant, 0), 0, 1LL << 40));
  }
  const Operand rows = builder.allocate({product(most), 3}, {0, 1}, DataType::int64);
  const Operand count = builder.allocate({1}, {0}, DataType::int64);
  builder.add_step(NmsDesc{&op, inputs.positions}, inputs.operands, {rows, count});
  builder.add_step(ShapeReadbackDesc{&node, true}, {count}, {});
  builder.place(node.output(), with_shape(rows, node.output()->shape));
  return true;
}

const Registered<Lowering> nms_lowerings{
    counting_own_results(lowering_of<NonMaxSuppression>(lower_nms, takes_any_type))};

}  // namespace

formulas::Detections detections_of(const Step& step, const Binding& binding) {
  using enum NonMaxSuppression::Input;
  const auto& [op, inputs] = step.get<NmsDesc>();
  const Ints shape = evaluate(step.inputs[scores].shape, binding.symbols);
  return {.batch = shape[0],
          .classes = shape[1],
          .count = shape[2],
          .are_centred = op->are_centred,
          .boxes = inputs.find<float>(binding.inputs, boxes),
          .scores = inputs.find<float>(binding.inputs, scores),
          .most_kept = inputs.find<int64_t>(binding.inputs, most_kept),
          .overlap_threshold = inputs.find<float>(binding.inputs, overlap_threshold),
          .score_threshold = inputs.find<float>(binding.inputs, score_threshold)};
}

}  // namespace ingot
