// The plugins that ship inside Ingot. They use nothing but the public plugin interface.
#pragma once

#include <span>

#include "ingot/plugin_abi.h"

namespace ingot::plugin {

std::span<const IngotPlugin* const> built_in_plugins();

}  // namespace ingot::plugin
