#include "plan/steps/matmul.h"

#include "ops/math/matrix.h"
#include "ops/quant/quantization.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

Operand factor(const Value* value, ScheduleBuilder& builder) {
  if (!value->constant) return as_activation(value, builder);
  return builder.dense(value, builder.operand_type(value->type));
}

/// The result's axes are stored in `order`.
void add_matmul(Operand a, Operand b, const Value* result, const Ints& order,
                ScheduleBuilder& builder) {
  const size_t matrix_axes = (a.shape.size() > 1 ? 1 : 0) + (b.shape.size() > 1 ? 1 : 0);
  const Shape batch = axes_of(result->shape, 0, result->shape.size() - matrix_axes);
  if (a.shape.size() == 1) a = a.seen_as({{1, a.shape[0]}, {0, a.strides[0]}, a.offset});
  if (b.shape.size() == 1) b = b.seen_as({{b.shape[0], 1}, {b.strides[0], 0}, b.offset});
  for (Operand* side : {&a, &b}) {
    const size_t rank = side->shape.size();
    *side = side->seen_as(side->broadcast_to(joined(batch, axes_of(side->shape, rank - 2, rank))));
  }
  const Operand y = builder.allocate_for(result, order, true);
  const Shape shape = joined(batch, {a.shape[batch.size()], b.shape.back()});
  MatMulDesc desc;
  desc.epilogue.front().type = result->type;
  Step step{desc, {a, b}, {y.shape == shape ? y : with_shape(y, shape)}};
  if (!merge_batch_axes(step)) {
    for (Operand& side : step.inputs) side = builder.dense(side, side.type);
    merge_batch_axes(step);
  }
  builder.add_step(step.desc, step.inputs, step.outputs);
}

void add_matmul(const Node& node, ScheduleBuilder& builder) {
  const Operand a = factor(node.inputs[0], builder);
  const Operand b = factor(node.inputs[1], builder);
  add_matmul(a, b, node.output(), first_integers(node.output()->rank()), builder);
}

Operand with_aligned_rows(const Operand& matrix, ScheduleBuilder& builder) {
  if (is_aligned(matrix)) return matrix;
  const Dim& columns = matrix.shape[1];
  const Operand padded = builder.allocate(
      {matrix.shape[0], round_up(columns.value(), vector_elements)}, {0, 1}, matrix.type);
  Operand rows = padded.seen_as(padded.sliced(1, 0, columns));
  builder.add_copy(matrix, rows);
  return rows;
}

bool lower_matmul(const Node& node, const MatMul& /*op*/, ScheduleBuilder& builder) {
  add_matmul(node, builder);
  return true;
}

/// Zero points have become arithmetic around the product by now.
bool lower_matmul_integer(const Node& node, const MatMulInteger& /*op*/, ScheduleBuilder& builder) {
  if (node.input(2) != nullptr || node.input(3) != nullptr) return false;
  add_matmul(node, builder);
  return true;
}

bool multiplies_integers(const Node& /*node*/, const Backend& backend) {
  return backend.multiplies_integers();
}

const Registered<Lowering> matmul_lowerings{
    lowering_of<MatMul>(lower_matmul),
    lowering_of<MatMulInteger>(lower_matmul_integer, multiplies_integers)};

}  // namespace

bool lower_transposed_linear(const Node& layer, ScheduleBuilder& builder) {
  constexpr int64_t fewest_rows = 64;
  const Value* x = layer.inputs[0];
  // A CPU gains more from packed weights than the transposes cost it.
  if (!layer.as<MatMul>() || !is_floating(x->type) || element_bytes(x->type) == 1 ||
      x->rank() < 2 || builder.backend.uses_host_memory()) {
    return false;
  }
  Ints order = first_integers(x->rank());
  std::iter_swap(order.end() - 2, order.end() - 1);
  const Operand source = builder.operand(x);
  const Operand stored = source.seen_as(source.transposed(order));
  if (!stored.shape.back().is_static() || stored.shape.back().value() < fewest_rows ||
      x->shape.back() == 1 || !is_aligned(stored) || source.type != builder.operand_type(x->type)) {
    return false;
  }
  add_matmul(source, with_aligned_rows(factor(layer.inputs[1], builder), builder), layer.output(),
             order, builder);
  return true;
}

std::string MatMulDesc::parameters(const Step& step) const {
  const std::string functions = functions_of(epilogue);
  return text("K of {}{}{}", step.inputs[0].shape.back(), functions.empty() ? "" : ", ", functions);
}

double MatMulDesc::operations(const Step& step, const SymbolValues& symbols) const {
  return 2 * static_cast<double>(step.problem_size(symbols)) *
         static_cast<double>(step.inputs[0].shape.back().evaluate(symbols));
}

bool merge_batch_axes(Step& matmul) {
  const size_t count = matmul.outputs[0].shape.size() - 2;
  std::vector<Operand*> operands{&matmul.outputs[0]};
  for (Operand& input : matmul.inputs) operands.push_back(&input);
  std::vector<Strided> batches(operands.size());
  std::vector<Strided*> layouts;
  for (size_t i = 0; i < operands.size(); ++i) {
    batches[i] = {axes_of(operands[i]->shape, 0, count), axes_of(operands[i]->strides, 0, count)};
    layouts.push_back(&batches[i]);
  }
  merge_axes(layouts);
  for (size_t i = 0; i < operands.size(); ++i) {
    Operand& operand = *operands[i];
    operand.shape = joined(batches[i].shape, axes_of(operand.shape, count, count + 2));
    operand.strides = joined(batches[i].strides, axes_of(operand.strides, count, count + 2));
  }
  return batches.front().shape.size() <= MatMulDesc::most_batch_axes;
}

Strided with_all_batch_axes(Strided matrices) {
  const size_t missing = MatMulDesc::most_batch_axes + 2 - matrices.shape.size();
  matrices.shape.insert(matrices.shape.begin(), missing, 1);
  matrices.strides.insert(matrices.strides.begin(), missing, 0);
  return matrices;
}

}  // namespace ingot
