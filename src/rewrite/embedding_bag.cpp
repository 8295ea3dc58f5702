#include "rewrite/embedding_bag.h"

#include <algorithm>

#include "ops/control/control.h"
#include "ops/expr.h"
#include "ops/math/reduction.h"
#include "ops/tensor/embedding_bag.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/view.h"

namespace ingot {
namespace {

const Value* before_reshapes(const Value* value) {
  while (value->producer != nullptr && value->producer->as<Reshaping>())
    value = value->producer->inputs[0];
  return value;
}

/// The Gather that takes `value` from the first axis of a tensor of this rank, or null.
const Node* gather_from(const Value* value, int64_t rank) {
  const Gather* gather = value->producer != nullptr ? value->producer->as<Gather>() : nullptr;
  const bool matches =
      gather != nullptr && value->producer->inputs[0]->rank() == rank && gather->axis(rank) == 0;
  return matches ? value->producer : nullptr;
}

/// list[starts[trip]:ends[trip]]
struct TripSlice {
  static std::optional<TripSlice> of(const Value* value, const Value* trip) {
    const Node* slice = value->producer;
    if (slice == nullptr || slice->op_type != "Slice" || value->rank() != 1) return std::nullopt;
    if (const Value* step = slice->input(4); step && step->known_scalar() != 1.0)
      return std::nullopt;
    const Node* start = gather_from(before_reshapes(slice->inputs[1]), 1);
    const Node* end = gather_from(before_reshapes(slice->inputs[2]), 1);
    const auto takes_trip = [&](const Node* gather) {
      return gather != nullptr && before_reshapes(gather->inputs[1]) == trip;
    };
    if (!takes_trip(start) || !takes_trip(end)) return std::nullopt;
    return TripSlice{slice->inputs[0], start->inputs[0], end->inputs[0]};
  }

  const Value* list;
  const Value* starts;
  const Value* ends;
};

const char* mode_of(const Value* result) {
  const Reduce* reduce = result->producer != nullptr ? result->producer->as<Reduce>() : nullptr;
  if (reduce == nullptr || reduce->keeps_axes || !is_floating(result->type) ||
      reduce->reduced_axes(InputInfos(result->producer->inputs)) != std::vector{true, false}) {
    return nullptr;
  }
  if (reduce->kind == ReduceKind::max) return "max";
  if (reduce->kind == ReduceKind::mean) return "mean";
  return reduce->kind == ReduceKind::sum ? "sum" : nullptr;
}

/// The body's values that EmbeddingBag's inputs stand for, or none.
std::vector<const Value*> bag_operands(const Value* rows, const Value* trip) {
  std::optional<TripSlice> weights;
  if (applies(rows->producer, ScalarOp::mul)) {
    const Value* column = rows->producer->inputs[1];
    if (column->rank() != 2 || column->shape[1] != 1) return {};
    weights = TripSlice::of(before_reshapes(column), trip);
    if (!weights) return {};
    rows = rows->producer->inputs[0];
  }
  const Node* gather = gather_from(rows, 2);
  const auto indices = gather != nullptr ? TripSlice::of(gather->inputs[1], trip) : std::nullopt;
  if (!indices) return {};
  std::vector<const Value*> operands{gather->inputs[0], indices->list, indices->starts,
                                     indices->ends};
  if (!weights) return operands;
  if (weights->starts != indices->starts || weights->ends != indices->ends) return {};
  operands.push_back(weights->list);
  return operands;
}

}  // namespace

bool recognize_embedding_bag(RewriteSite& site) {
  const Node& node = site.node;
  const Loop* loop = node.as<Loop>();
  if (loop == nullptr || loop->carried_count > 0 || node.outputs.size() != 1) return false;
  const Graph& body = *loop->bodies.front().graph;
  const Value* result = before_reshapes(body.outputs().at(1).value);
  const char* mode = mode_of(result);
  if (mode == nullptr) return false;
  const std::vector<Value*>& arguments = body.inputs();
  Values inputs;
  for (const Value* inner : bag_operands(result->producer->inputs[0], arguments.front())) {
    const auto place = std::find(arguments.begin() + 1, arguments.end(), inner);
    if (place == arguments.end() && !inner->constant) return false;
    inputs.push_back(inner->constant
                         ? site.build.constant(converted(*inner->constant, inner->type))
                         : node.inputs[loop->first_argument() + (place - arguments.begin() - 1)]);
  }
  if (inputs.empty()) return false;
  using enum EmbeddingBag::Input;
  if (node.output()->shape != Shape{inputs[ends]->shape[0], inputs[table]->shape[1]}) {
    return site.decline("it is not known to make one trip for each end");
  }
  if (inputs.size() > weights) {
    // PyTorch demands a weight for each index, so dynamic lengths are left to the run's check.
    const Dim surplus = inputs[weights]->shape[0] - inputs[indices]->shape[0];
    if (surplus.is_static() && surplus != 0) {
      return site.decline("the weights are not as many as the indices");
    }
  }
  for (const size_t list : {indices, starts, ends}) {
    inputs[list] = Expr(site.build, inputs[list]).cast(DataType::int64);
  }
  return site.replace_with(site.build.add("ingot.EmbeddingBag", inputs, {{"mode", mode}}));
}

}  // namespace ingot
