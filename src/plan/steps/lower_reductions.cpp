// Turns reductions, softmax and norms into reduction steps, which read their input where it lies.
#include <algorithm>

#include "ops/math/reduction.h"
#include "ops/nn/normalization.h"
#include "ops/nn/norms.h"
#include "plan/lower/lowering.h"
#include "plan/steps/reduction.h"

namespace ingot {
namespace {

using Kind = Instruction::Kind;

/// Collects a step whose operands have their axes in the graph's order.
class ReductionWriter {
 public:
  ReductionWriter(ReductionDesc desc, const Operand& source)
      : desc_(std::move(desc)), inputs_{source} {
    desc_.prologue = {{.kind = Kind::load, .type = DataType::float32}};
    desc_.epilogues = {{{.kind = Kind::anchor_result, .type = DataType::float32}}};
  }

  void apply_to_result(ScalarOp op, const Operand& operand) {
    Program& epilogue = desc_.epilogues[0];
    const int result = static_cast<int>(epilogue.size()) - 1;
    epilogue.push_back(
        {.kind = Kind::load, .type = DataType::float32, .input = static_cast<int>(inputs_.size())});
    epilogue.push_back({.kind = Kind::apply,
                        .type = DataType::float32,
                        .function = {op},
                        .arguments = {result, result + 1}});
    inputs_.push_back(operand);
  }

  void add_step(const Operand& output, ScheduleBuilder& builder) {
    Ints order = inputs_[0].storage_order();
    std::erase_if(order, [&](int64_t axis) { return inputs_[0].shape[axis] == 1; });
    const auto ordered = [&](const Operand& operand) {
      return operand.seen_as(order.empty() ? Strided{{1}, {1}, operand.offset}
                                           : operand.transposed(order));
    };
    std::vector<bool> is_reduced(std::max<size_t>(order.size(), 1));
    for (size_t place = 0; place < order.size(); ++place) {
      is_reduced[place] = desc_.is_reduced[order[place]];
    }
    desc_.is_reduced = is_reduced;
    for (Operand& input : inputs_) input = ordered(input);
    builder.add_step(desc_, inputs_, {ordered(output)});
  }

 private:
  ReductionDesc desc_;
  std::vector<Operand> inputs_;
};

/// Adds the step for a norm whose scale and bias are its inputs 1 and 2. `arrange` gives those the
/// input's shape, and `split` then gives any operand the axes that `desc` speaks of.
void add_norm(const Node& node, ReductionDesc desc,
              const std::function<Strided(const Strided&)>& arrange,
              const std::function<Strided(const Strided&)>& split, ScheduleBuilder& builder) {
  const Operand source = as_stored(node.inputs[0], builder);
  ReductionWriter writer(std::move(desc), source.seen_as(split(source)));
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    const Value* list = node.inputs[i];
    const bool is_scale = i == 1;
    if (is_filled_with(*list, is_scale ? 1 : 0)) continue;
    const Operand operand =
        list->constant ? builder.dense(list, DataType::float32) : as_stored(list, builder);
    writer.apply_to_result(is_scale ? ScalarOp::mul : ScalarOp::add,
                           operand.seen_as(split(arrange(operand))));
  }
  const Operand y = builder.concats().allocate_for(node.output(), source.storage_order(), true);
  writer.add_step(y.seen_as(split(y)), builder);
}

template <class Norm>
bool lower_row_norm(const Node& node, const Norm& norm, ScheduleBuilder& builder) {
  if (node.outputs.size() > 1) return false;
  const Shape& shape = node.inputs[0]->shape;
  const int64_t rank = std::ssize(shape);
  constexpr bool is_centred = std::is_same_v<Norm, LayerNormalization>;
  add_norm(
      node,
      {is_centred ? "layer_norm" : "rms_norm",
       is_centred ? Statistic::layer_norm : Statistic::rms_norm, norm.epsilon,
       axis_flags(axes_between(static_cast<int64_t>(norm.axis(rank)), rank), rank)},
      [&](const Strided& list) { return list.broadcast_to(shape); },
      [](const Strided& whole) { return whole; }, builder);
  return true;
}

bool lower_group_norm(const Node& node, const GroupNormalization& norm, ScheduleBuilder& builder) {
  const Shape& shape = node.inputs[0]->shape;
  const Shape grouped = norm.grouped(shape);
  const int64_t rank = std::ssize(grouped);
  const auto along_channels = [&](const Strided& list) {
    Strided repeated{shape, Shape(shape.size()), list.offset};
    repeated.strides[1] = list.strides[0];
    return repeated;
  };
  const auto split_channels = [&](Strided whole) {
    whole.shape = grouped;
    whole.strides.insert(whole.strides.begin() + 1, whole.strides[1] * grouped[2]);
    return whole;
  };
  add_norm(
      node,
      {"group_norm", Statistic::layer_norm, norm.epsilon, axis_flags(axes_between(2, rank), rank)},
      along_channels, split_channels, builder);
  return true;
}

bool lower_softmax(const Node& node, const Softmax& softmax, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const Operand source = as_stored(x, builder);
  const auto axis = static_cast<int64_t>(softmax.axis(x->rank()));
  ReductionWriter writer({"softmax", softmax.is_log ? Statistic::log_softmax : Statistic::softmax,
                          0, axis_flags({axis}, x->rank())},
                         source);
  writer.add_step(builder.concats().allocate_for(node.output(), source.storage_order(),
                                                 builder.is_activation(source, x->type)),
                  builder);
  return true;
}

Statistic statistic_of(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::mean: return Statistic::mean;
    case ReduceKind::max: return Statistic::max;
    case ReduceKind::min: return Statistic::min;
    case ReduceKind::product: return Statistic::product;
    default: return Statistic::sum;
  }
}

bool lower_reduce(const Node& node, const Reduce& reduce, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const auto is_reduced = reduce.reduced_axes(InputInfos(node.inputs));
  if (!is_reduced) return false;
  const Operand source = as_stored(x, builder);
  const auto result_axis = [&](int64_t axis) {
    const int64_t dropped = std::count(is_reduced->begin(), is_reduced->begin() + axis, true);
    return reduce.keeps_axes ? axis : axis - dropped;
  };
  Ints result_order;
  for (const int64_t axis : source.storage_order()) {
    if (reduce.keeps_axes || !(*is_reduced)[axis]) result_order.push_back(result_axis(axis));
  }
  // A sum or a product can leave the range of FP16 where none of its terms does.
  // A single number costs nothing to keep in high precision, and may be what scales are made of.
  const bool stays_in_range = reduce.kind != ReduceKind::sum &&
                              reduce.kind != ReduceKind::product &&
                              product(node.output()->shape) != 1;
  const Operand y = builder.allocate_for(node.output(), result_order,
                                         stays_in_range && builder.is_activation(source, x->type));
  Strided totals{Shape(x->rank(), 1), Shape(x->rank()), y.offset};
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if ((*is_reduced)[axis]) continue;
    totals.shape[axis] = x->shape[axis];
    totals.strides[axis] = y.strides[result_axis(axis)];
  }
  ReductionWriter({"reduce", statistic_of(reduce.kind), 0, *is_reduced}, source)
      .add_step(y.seen_as(totals), builder);
  return true;
}

const Registered<Lowering> reduction_lowerings{
    lowering_of<GroupNormalization>(lower_group_norm),
    lowering_of<LayerNormalization>(lower_row_norm<LayerNormalization>),
    lowering_of<Reduce>(lower_reduce),
    lowering_of<RmsNormalization>(lower_row_norm<RmsNormalization>),
    lowering_of<Softmax>(lower_softmax),
};

}  // namespace
}  // namespace ingot
