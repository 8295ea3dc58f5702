// Passes a node's attributes to a plugin.
#pragma once

#include "graph/attributes.h"
#include "ingot/plugin_abi.h"

namespace ingot {

/// The attributes as the plugin declares them. Throws for one that is missing, unknown or of
/// another type.
Attributes checked_fields(const IngotPlugin& plugin, Attributes given);

/// The result points into `checked`.
std::vector<IngotField> fields_for_plugin(const Attributes& checked);

}  // namespace ingot
