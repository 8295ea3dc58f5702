// The rewrites that are safe for a stored graph, whose weights are final.
#pragma once

#include "rewrite/rewrite.h"

namespace ingot {

/// Applies only the rewrites that find whole operators in their spelt-out forms, and those that
/// tidy up. It ignores unknown names in `disabled`.
RewriteReport recognize_operators(Graph& graph, const std::vector<std::string>& disabled);

}  // namespace ingot
