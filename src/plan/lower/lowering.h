// The parts of `lower`.
#pragma once

#include "plan/lower/concat_planner.h"
#include "plan/lower/fusion.h"

namespace ingot {

void lower_group(const Group& group, ScheduleBuilder& builder, ConcatPlanner& concats);
/// False if the node's form has no kernel, so that it needs the reference.
bool lower_to_kernel(const Node& node, ScheduleBuilder& builder);

/// A weighted layer without its epilogue.
ConvDesc describe_layer(const Node& layer);

/// False if the node is no plugin, or one that has to run on the host.
bool lower_plugin(const Node& node, ScheduleBuilder& builder);

/// Batch, the spatial axes, then channels.
Ints channels_last(size_t rank);
/// A tensor with one or two spatial axes, as [batch, height, width, channels].
Operand as_image(const Operand& operand);
std::array<WindowAxis, 2> as_image_axes(const std::vector<WindowAxis>& axes);
/// A dense operand under another shape.
Operand with_shape(const Operand& operand, const Shape& shape);

}  // namespace ingot
