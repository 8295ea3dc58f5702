// Brings values into the layouts that steps promise their kernels.
#pragma once

#include "ops/nn/window.h"
#include "plan/lower/schedule_builder.h"
#include "plan/steps/input_places.h"

namespace ingot {

/// The value where it lies, or a copy if no kernel reads its type.
Operand as_stored(const Value* value, ScheduleBuilder& builder);
Operand dense_as_stored(const Value* value, const Ints& order, ScheduleBuilder& builder);
/// An image of four axes as [batch, height, width, channels], where it lies, if the back end's
/// kernels can read it there: its pixels must be evenly spaced, as in a part of a Concat.
std::optional<Operand> as_spaced_image(const Value* value, ScheduleBuilder& builder);
/// The value in the type that the back end stores activations in.
Operand as_activation(const Value* value, ScheduleBuilder& builder);
/// The value's own storage order, with the flagged axes moved behind the others.
Ints order_with_last(const Operand& source, const std::vector<bool>& is_last);
/// A stack of matrices as [outer, inner, rows, columns]. Copies it if its leading axes do not
/// merge.
Operand as_stack(Operand matrices, ScheduleBuilder& builder);
/// Batch, the spatial axes, then channels.
Ints channels_last(size_t rank);
/// A tensor with one or two spatial axes, as [batch, height, width, channels]. One with three
/// keeps its depth, behind the batch.
Operand as_image(const Operand& operand);
/// The last two.
std::array<WindowAxis, 2> as_image_axes(const std::vector<WindowAxis>& axes);
/// A dense operand under another shape.
Operand with_shape(const Operand& operand, const Shape& shape);
/// The products of the sizes between the given places in `order`.
Shape merged(const Shape& shape, const Ints& order, const std::vector<size_t>& cuts);

/// Collects a step's inputs, and where each of its node's inputs is among them.
struct StepInputs {
  void add(size_t input, Operand operand) {
    positions.places[input] = static_cast<int>(operands.size());
    operands.push_back(std::move(operand));
  }

  /// Adds the input if the node has it: dense, and FP32 unless it holds integers.
  void add_list(const Node& node, size_t input, ScheduleBuilder& builder) {
    const Value* list = node.input(input);
    if (list == nullptr) return;
    add(input, builder.dense(list, is_floating(list->type) ? DataType::float32 : list->type));
  }

  std::vector<Operand> operands;
  InputPlaces positions;
};

}  // namespace ingot
