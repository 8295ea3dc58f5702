#include "plan/steps/recurrent.h"

#include <algorithm>

#include "plan/lower/lowering.h"
#include "plan/schedule/program.h"
#include "plan/steps/conv.h"
#include "plan/steps/matmul.h"

namespace ingot {
namespace {

/// X times W for all steps and directions at once, with directions and rows of W as the last axes.
Operand project_sequence(Operand x, const Node& node, const Recurrent& op,
                         ScheduleBuilder& builder) {
  const Value* weights = node.inputs[Recurrent::input_weights];
  const DataType type = builder.operand_type(weights->type);
  x = builder.dense(x, type);
  const Dim rows = x.shape[0] * x.shape[1];
  const Dim depth = weights->shape[2];
  const Dim columns = weights->shape[0] * weights->shape[1];
  const Operand sums = builder.allocate(
      {x.shape[0], x.shape[1], op.directions(), weights->shape[1]}, first_integers(4), type);
  if (weights->constant && weights->constant->element_count() > 0) {
    const ConvDesc layer{
        .channels = depth.value(),
        .filters = columns.value(),
        .weights = weights,
        .filter_stride = depth.value(),
        .channel_stride = 1,
        .epilogue = {{.kind = Instruction::Kind::anchor_result, .type = DataType::float32}}};
    builder.add_step(layer, {with_shape(x, {rows, 1, 1, depth})},
                     {with_shape(sums, {rows, columns})});
  } else {
    const Operand w = with_shape(builder.dense(weights, type), {1, 1, columns, depth});
    builder.add_step(MatMulDesc{},
                     {with_shape(x, {1, 1, rows, depth}), w.seen_as(w.transposed({0, 1, 3, 2}))},
                     {with_shape(sums, {1, 1, rows, columns})});
  }
  return sums;
}

bool lower_recurrent(const Node& node, const Recurrent& op, ScheduleBuilder& builder) {
  // Time and batch keep the order that X is stored in, so neither end needs a transposing copy.
  Operand x = builder.operand(node.inputs[Recurrent::sequence]);
  const bool swaps_axes = !x.is_dense() && x.is_dense({1, 0, 2});
  if (swaps_axes) x = x.seen_as(x.transposed({1, 0, 2}));
  StepInputs inputs{{project_sequence(x, node, op, builder)}};
  const Ints state_order = op.is_batch_first ? Ints{1, 0, 2} : Ints{0, 1, 2};
  RecurrentDesc desc{.op = &op, .is_batch_major = op.is_batch_first != swaps_axes};
  for (size_t i = Recurrent::state_weights; i < node.inputs.size(); ++i) {
    const Value* input = node.inputs[i];
    if (input == nullptr) continue;
    if (i == Recurrent::state_weights && input->constant) {
      desc.weights = input;
    } else if (i == Recurrent::initial_state || i == Recurrent::initial_memory) {
      inputs.add(i, builder.dense(builder.operand(input), state_order, DataType::float32));
    } else {
      inputs.add_list(node, i, builder);
    }
  }
  desc.inputs = inputs.positions;
  const Shape sizes = inputs.operands[0].shape;
  const Dim hidden = node.output()->shape.back();
  const Shape states{op.directions(), sizes[desc.is_batch_major ? 0 : 1], hidden};
  const std::vector<Operand> outputs{
      builder.allocate({sizes[0], sizes[1], op.directions(), hidden}, first_integers(4),
                       inputs.operands[0].type),
      builder.allocate(states, first_integers(3), DataType::float32),
      builder.allocate(states, first_integers(3), DataType::float32)};
  builder.add_step(desc, inputs.operands, outputs);
  const int64_t time = desc.is_batch_major ? 1 : 0;
  const Ints sequence_order =
      op.is_batch_first ? Ints{1 - time, time, 2, 3} : Ints{time, 2, 1 - time, 3};
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    builder.place(node.outputs[i],
                  outputs[i].seen_as(outputs[i].transposed(i == 0 ? sequence_order : state_order)));
  }
  return true;
}

const Registered<Lowering> recurrent_lowerings{
    lowering_of<Recurrent>(lower_recurrent, takes_floats)};

}  // namespace

std::string RecurrentDesc::parameters(const Step& /*step*/) const {
  if (op->gates() != formulas::gru_gates) return op->gates() == 1 ? "RNN" : "LSTM";
  return op->cells.front().resets_first ? "GRU" : "GRU, linear before reset";
}

double RecurrentDesc::operations(const Step& step, const SymbolValues& symbols) const {
  return 2 * static_cast<double>(step.problem_size(symbols)) *
         static_cast<double>(step.inputs[0].shape[3].evaluate(symbols));
}

formulas::Sequences sequences_of(const Step& step, const Binding& binding) {
  const bool is_batch_major = step.get<RecurrentDesc>().is_batch_major;
  const InputPlaces& inputs = step.get<RecurrentDesc>().inputs;
  const Ints shape = evaluate(step.outputs[0].shape, binding.symbols);
  const auto reals = [&](size_t input) { return inputs.find<float>(binding.inputs, input); };
  return {.steps = shape[is_batch_major ? 1 : 0],
          .batch = shape[is_batch_major ? 0 : 1],
          .directions = shape[2],
          .hidden = shape[3],
          .time_stride = is_batch_major ? shape[2] : shape[1] * shape[2],
          .item_stride = is_batch_major ? shape[1] * shape[2] : shape[2],
          .from_input = binding.inputs[0],
          .weights = reals(Recurrent::state_weights),
          .bias = reals(Recurrent::bias),
          .lengths = inputs.find<int>(binding.inputs, Recurrent::lengths),
          .initial_state = reals(Recurrent::initial_state),
          .initial_memory = reals(Recurrent::initial_memory),
          .peepholes = reals(Recurrent::peepholes),
          .output = binding.outputs[0],
          .state = static_cast<float*>(binding.outputs[1]),
          .memory = static_cast<float*>(binding.outputs[2])};
}

}  // namespace ingot
