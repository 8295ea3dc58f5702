#include "plan/lower/concat_planner.h"

#include <algorithm>
#include <ranges>

#include "ops/tensor/concat.h"
#include "ops/tensor/view.h"
#include "plan/schedule/program.h"
#include "plan/steps/concat.h"

namespace ingot {
namespace {

size_t join_axis(const Node& concat) { return concat.as<Concat>()->axis(concat.output()->rank()); }

bool can_be_written_in_place(const Node& concat, const Backend& backend) {
  const size_t axis = join_axis(concat);
  const auto is_whole_vectors = [&](const Value* part) {
    Shape shape = concat.output()->shape;
    shape[axis] = part->shape[axis];
    return shape == part->shape && shape[axis].is_static() && shape[axis] != 0 &&
           (shape[axis].is_multiple_of(vector_elements) ||
            (!backend.needs_aligned_rows() && shape[axis].value() > vector_elements));
  };
  return !concat.output()->is_output && std::ranges::all_of(concat.inputs, is_whole_vectors);
}

/// The value that a view was taken of, if the view is its stretch along `axis` from `start` on.
const Value* source_of_stretch(const Value* part, size_t axis, const Dim& start) {
  const Node* node = part->producer;
  const auto* op = node != nullptr ? node->as<ViewOperator>() : nullptr;
  if (op == nullptr || node->inputs[0]->rank() != part->rank()) return nullptr;
  std::vector<Shape> shapes;
  for (const Value* output : node->outputs) shapes.push_back(output->shape);
  const Strided whole = Strided::dense(node->inputs[0]->shape);
  const std::vector<Strided> views = op->views(InputInfos(node->inputs), whole, shapes);
  const size_t position = std::ranges::find(node->outputs, part) - node->outputs.begin();
  const bool is_stretch =
      !views.empty() && views[position] == whole.sliced(axis, start, part->shape[axis]);
  return is_stretch ? node->inputs[0] : nullptr;
}

/// A value that was split, and whose pieces the Concat takes in their order from `first` on.
const Value* rejoined_value(const Node& concat, size_t first) {
  const size_t axis = join_axis(concat);
  const Value* whole = source_of_stretch(concat.inputs[first], axis, 0);
  Dim length = 0;
  for (const Value* part : std::span(concat.inputs).subspan(first)) {
    if (whole == nullptr || source_of_stretch(part, axis, length) != whole) break;
    length = length + part->shape[axis];
    if (length == whole->shape[axis]) return whole;
  }
  return nullptr;
}

bool has_many_dynamic_lengths(const Node& concat) {
  constexpr size_t most_lengths = 64;
  if (concat.inputs.size() <= most_lengths) return false;
  std::set<std::string> lengths;
  for (const Value* part : concat.inputs) {
    const Dim& length = part->shape[join_axis(concat)];
    if (!length.is_static()) lengths.insert(to_string(length));
  }
  return lengths.size() > most_lengths;
}

void lower_to_one_step(const Node& concat, ScheduleBuilder& builder) {
  const Value* result = concat.output();
  const bool is_activation = std::ranges::any_of(concat.inputs, [&](const Value* part) {
    return builder.is_activation(builder.operand(part), result->type);
  });
  const Operand whole = builder.allocate_for(result, first_integers(result->rank()), is_activation);
  std::vector<Operand> parts;
  for (const Value* part : concat.inputs) parts.push_back(builder.dense(part, whole.type));
  builder.add_step(ConcatDesc{join_axis(concat)}, std::move(parts), {whole});
}

void copy_part(const Value* value, const Operand& place, ScheduleBuilder& builder) {
  Operand part = builder.operand(value);
  part.shape = place.shape;  // Equal, or both empty, in every run that passes the requirements.
  builder.add_copy(part, place);
}

}  // namespace

ConcatPlanner::ConcatPlanner(const Graph& graph, ScheduleBuilder& builder) : builder_(builder) {
  for (const Node& node : graph.nodes()) {
    if (!node.as<Concat>() || !can_be_written_in_place(node, builder.backend)) continue;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      homes_[node.inputs[i]] = {&node, i};
      if (const Value* whole = rejoined_value(node, i)) homes_.try_emplace(whole, &node, i);
    }
  }
}

Operand ConcatPlanner::place_of(Slot slot) const {
  const auto& [concat, index] = slot;
  const size_t axis = join_axis(*concat);
  Dim start = 0;
  for (size_t i = 0; i < index; ++i) start = start + concat->inputs[i]->shape[axis];
  const Operand& whole = wholes_.at(concat);
  return whole.seen_as(whole.sliced(axis, start, concat->inputs[index]->shape[axis]));
}

Operand ConcatPlanner::allocate_for(const Value* value, const Ints& order, bool is_activation) {
  const auto home = homes_.find(value);
  if (home == homes_.end() || value->is_output)
    return builder_.allocate_for(value, order, is_activation);
  const Node* concat = home->second.first;
  const DataType type = builder_.result_type(value->type, is_activation);
  const bool is_too_narrow = concat->origin.exemption != Exemption::none &&
                             type != builder_.backend.storage_type(value->type, false);
  if (static_cast<size_t>(order.back()) == join_axis(*concat) && !is_too_narrow) {
    if (!wholes_.contains(concat))
      wholes_[concat] = builder_.allocate(concat->output()->shape, order, type);
    if (wholes_[concat].type == type && wholes_[concat].is_dense(order)) {
      Operand place = place_of(home->second);
      place.shape = value->shape;
      // A value that is split and rejoined fills several slots.
      const size_t axis = join_axis(*concat);
      Slot slot = home->second;
      for (Dim length = 0; length != value->shape[axis]; ++slot.second) {
        filled_.insert(slot);
        length = length + concat->inputs[slot.second]->shape[axis];
      }
      builder_.place(value, place);
      return place;
    }
  }
  return builder_.allocate_for(value, order, is_activation);
}

/// Takes the layout of the last part that is computed, as the ones before it are often constants.
Operand ConcatPlanner::allocate_like_parts(const Node& node, size_t part_count) {
  const Value* result = node.output();
  Ints order = first_integers(result->shape.size());
  bool is_activation = false;
  for (size_t i = 0; i < part_count; ++i) {
    const Operand part = builder_.operand(node.inputs[i]);
    if (!node.inputs[i]->constant && !result->is_output) order = part.storage_order();
    is_activation = is_activation || builder_.is_activation(part, result->type);
  }
  return builder_.allocate_for(result, order, is_activation);
}

void ConcatPlanner::fill(Slot slot) {
  if (!filled_.insert(slot).second) return;
  copy_part(slot.first->inputs[slot.second], place_of(slot), builder_);
}

bool ConcatPlanner::lower_as_view(const Node& concat) {
  const auto first = homes_.find(concat.inputs[0]);
  if (first == homes_.end()) return false;
  const auto [later, start] = first->second;
  if (!wholes_.contains(later) || join_axis(*later) != join_axis(concat) ||
      !std::ranges::equal(concat.inputs, std::span(later->inputs).subspan(start) |
                                             std::views::take(concat.inputs.size()))) {
    return false;
  }
  for (size_t i = 0; i < concat.inputs.size(); ++i) fill({later, start + i});
  Operand view = place_of(first->second);
  view.shape = concat.output()->shape;
  builder_.place(concat.output(), view);
  return true;
}

bool ConcatPlanner::lower_pad(const Node& node) {
  const auto amounts = Pad::amounts(InputInfos(node.inputs));
  const Value* filling = node.input(Pad::fill_input);
  if (node.as<Pad>()->mode != Pad::Mode::constant || !amounts ||
      (filling != nullptr && !filling->constant) ||
      !std::ranges::all_of(amounts->before, &Dim::is_never_negative) ||
      !std::ranges::all_of(amounts->after, &Dim::is_never_negative)) {
    return false;
  }
  const Value* x = node.inputs[0];
  if (node.output()->shape == x->shape) {
    builder_.place(node.output(), builder_.operand(x));
    return true;
  }
  const Operand whole = allocate_like_parts(node, 1);
  const Tensor literal =
      filling != nullptr ? filling->constant->clone() : scalar_tensor(x->type, 0);
  builder_.add_pointwise(
      {{.kind = Instruction::Kind::literal, .type = x->type, .literal = literal}}, {}, whole);
  Strided inside = whole;
  for (size_t axis = 0; axis < x->shape.size(); ++axis) {
    inside = inside.sliced(axis, amounts->before[axis], x->shape[axis]);
  }
  builder_.add_copy(builder_.operand(x), whole.seen_as(inside));
  return true;
}

bool ConcatPlanner::lower(const Node& node) {
  if (node.as<Pad>()) return lower_pad(node);
  if (!node.as<Concat>()) return false;
  if (builder_.backend.has_kernels() && has_many_dynamic_lengths(node)) {
    lower_to_one_step(node, builder_);
    return true;
  }
  if (!wholes_.contains(&node)) {
    if (lower_as_view(node)) return true;
    wholes_[&node] = allocate_like_parts(node, node.inputs.size());
  }
  const Operand& whole = wholes_[&node];
  builder_.place(node.output(), whole);
  // `fill` would add up the sizes before each part anew, and each sum can be a long formula.
  const size_t axis = join_axis(node);
  Dim start = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Dim& length = node.inputs[i]->shape[axis];
    if (filled_.insert({&node, i}).second) {
      copy_part(node.inputs[i], whole.seen_as(whole.sliced(axis, start, length)), builder_);
    }
    start = start + length;
  }
  return true;
}

}  // namespace ingot
