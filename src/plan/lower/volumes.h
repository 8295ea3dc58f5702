// Three-dimensional convolutions for back ends that have only two-dimensional ones.
#pragma once

#include "plan/lower/schedule_builder.h"
#include "plan/steps/conv.h"

namespace ingot {

/// Makes the planes that a window meets the channels of one image, and lets the depth join the
/// batch. Takes [batch, depth, height, width, channels], and changes `conv` to suit the result.
Operand with_planes_stacked(const Operand& volume, ConvDesc& conv, ScheduleBuilder& builder);

}  // namespace ingot
