#include "ops/tensor/selection.h"

#include <algorithm>

namespace ingot {
namespace {

using formulas::Ranked;

/// Calls `action` with an element, in a type that holds it exactly.
template <class Action>
uint64_t with_element(const Tensor& x, int64_t index, const Action& action) {
  if (is_floating(x.type())) return action(real_at(x, index));
  if (is_unsigned(x.type())) return action(static_cast<uint64_t>(integer_at(x, index)));
  return action(integer_at(x, index));
}

}  // namespace

void ArgExtreme::infer(Inference& inference) const {
  Shape shape = inference.inputs[0].shape;
  const auto along = static_cast<int64_t>(axis(std::ssize(shape)));
  inference.require_at_least(shape[along], 1, "the axis to search in {} is empty", {shape});
  shape[along] = 1;
  if (!keeps_axis) shape.erase(shape.begin() + along);
  inference.add_output(DataType::int64, shape);
}

void ArgExtreme::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const Lanes lanes(x.shape(), axis(std::ssize(x.shape())));
  const auto key_of = [&](auto value) { return formulas::extreme_key(value, wants_largest); };
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    Ranked best{0, 0};
    for (int64_t i = 0; i < lanes.length; ++i) {
      const uint64_t key = with_element(x, lanes.index(lane, i), key_of);
      if (key > best.key || (key == best.key && prefers_last)) best = {key, i};
    }
    set_integer(outputs[0], lane, best.index);
  }
}

TopK::TopK(AttributeReader& attributes)
    : wants_largest(attributes.take_flag("largest", true)), axis_(attributes.take_int("axis", -1)) {
  // Sorted results meet either value.
  attributes.take_flag("sorted", true);
}

void TopK::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  const size_t along = axis(x.rank());
  if (inference.list_length(1) != 1) fail("K must be one number");
  const auto given = inference.integers(1);
  const Shape k = given ? *given : inference.unknown_shape(1);
  inference.require_at_least(k[0], 0, "K is {}, but must not be negative", {k});
  inference.require_at_least(x.shape[along], k[0],
                             text("K is {{}}, which is more than axis {} of {{}} holds", along),
                             {k, x.shape});
  Shape shape = x.shape;
  shape[along] = k[0];
  inference.add_output(x.type, shape);
  if (inference.output_count > 1) inference.add_output(DataType::int64, shape);
}

void TopK::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const size_t along = axis(std::ssize(x.shape()));
  const Lanes from(x.shape(), along);
  const Lanes to(outputs[0].shape(), along);
  const auto key_of = [&](auto value) {
    return wants_largest ? formulas::order_key(value) : ~formulas::order_key(value);
  };
  const size_t bytes = element_bytes(x.type());
  std::vector<Ranked> ranking(from.length);
  for (int64_t lane = 0; lane < from.count(); ++lane) {
    for (int64_t i = 0; i < from.length; ++i) {
      ranking[i] = {with_element(x, from.index(lane, i), key_of), i};
    }
    std::partial_sort(ranking.begin(), ranking.begin() + to.length, ranking.end());
    for (int64_t i = 0; i < to.length; ++i) {
      std::copy_n(x.data<char>() + from.index(lane, ranking[i].index) * bytes, bytes,
                  outputs[0].data<char>() + to.index(lane, i) * bytes);
      if (outputs.size() > 1) set_integer(outputs[1], to.index(lane, i), ranking[i].index);
    }
  }
}

void NonMaxSuppression::infer(Inference& inference) const {
  const InputInfos& inputs = inference.inputs;
  const std::vector<Shape> shapes{inputs[boxes].shape, inputs[scores].shape};
  constexpr const char* misfit =
      "boxes {} and scores {} must be [batch, boxes, 4] and [batch, classes, boxes]";
  if (shapes[0].size() != 3 || shapes[1].size() != 3) fail(misfit, shapes[0], shapes[1]);
  inference.require_equal(shapes[0][0], shapes[1][0], misfit, shapes);
  inference.require_equal(shapes[0][1], shapes[1][2], misfit, shapes);
  inference.require_equal(shapes[0][2], 4, misfit, shapes);
  std::vector<Tensor> contents(input_count);
  for (size_t i = 0; i < input_count; ++i) {
    if (!inputs.has(i)) continue;
    if (i != most_kept) inference.require_floating(i);
    if (i == most_kept && inputs[i].type != DataType::int64) {
      fail("max_output_boxes_per_class must be int64, but is {}", inputs[i].type);
    }
    if (i >= most_kept && inference.list_length(i) > 1) fail("input {} must be one number", i);
    if (const Tensor* content = inference.content(i)) contents[i] = *content;
  }
  const Dim rows = inference.size_deciding_inputs.empty() ? std::ssize(select(contents)) / 3
                                                          : inference.unknown_shape(1)[0];
  inference.add_output(DataType::int64, {rows, 3});
}

Ints NonMaxSuppression::select(InputTensors inputs) const {
  std::vector<Tensor> held;
  const auto data_of = [&](size_t i, DataType type) -> const void* {
    if (i >= inputs.size() || !is_present(inputs[i]) || inputs[i].element_count() == 0) return {};
    return held.emplace_back(converted(inputs[i], type)).data();
  };
  const auto reals = [&](size_t i) {
    return static_cast<const float*>(data_of(i, DataType::float32));
  };
  const Ints& shape = inputs[scores].shape();
  const formulas::Detections found{
      .batch = shape[0],
      .classes = shape[1],
      .count = shape[2],
      .are_centred = are_centred,
      .boxes = reals(boxes),
      .scores = reals(scores),
      .most_kept = static_cast<const int64_t*>(data_of(most_kept, DataType::int64)),
      .overlap_threshold = reals(overlap_threshold),
      .score_threshold = reals(score_threshold)};
  Ints rows;
  for (int64_t lane = 0; lane < found.lanes(); ++lane) {
    std::vector<Ranked> candidates;
    for (int64_t i = 0; i < found.count; ++i) {
      const float score = found.scores[lane * found.count + i];
      if (found.admits(score)) candidates.push_back({formulas::order_key(score), i});
    }
    std::sort(candidates.begin(), candidates.end());
    std::vector<formulas::Box> kept;
    for (const Ranked& candidate : candidates) {
      if (std::ssize(kept) == found.lane_limit()) break;
      const formulas::Box box = found.box(lane, candidate.index);
      const auto hides = [&](const auto& other) { return box.overlaps(other, found.overlap()); };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      rows.resize(rows.size() + 3);
      found.write_row(lane, candidate.index, &rows[rows.size() - 3]);
    }
  }
  return rows;
}

void NonMaxSuppression::reference(InputTensors inputs, OutputTensors outputs) const {
  const Ints rows = select(inputs);
  if (std::ssize(rows) != outputs[0].element_count()) {
    fail("it keeps {} boxes, where {} were counted", rows.size() / 3, outputs[0].shape()[0]);
  }
  std::ranges::copy(rows, outputs[0].data<int64_t>());
}

namespace {

const Registered<OperatorEntry> selection_operators{
    operator_entry<ArgExtreme>("ArgMax", 1, 1, true),
    operator_entry<ArgExtreme>("ArgMin", 1, 1, false),
    operator_entry<NonMaxSuppression>("NonMaxSuppression", 2, 5),
    operator_entry<TopK>("TopK", 2, 2),
};

}  // namespace
}  // namespace ingot
