// Requirements on sizes that belong to no computing node.
#pragma once

#include "ops/node_builder.h"

namespace ingot {

constexpr const char* check_op_type = "ingot.Check";

/// Throws now if the sizes are static. Otherwise it adds an ingot.Check node, which computes
/// nothing, is never removed, and has each run test the requirement.
void add_check(NodeBuilder& build, const Requirement& requirement);

}  // namespace ingot
