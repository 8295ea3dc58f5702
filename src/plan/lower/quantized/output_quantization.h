#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// Lets each norm and attention write the codes that a step behind it would make of its result.
void merge_output_codings(Schedule& schedule);

}  // namespace ingot
