// What the back ends share in running a plugin.
#pragma once

#include "plan/backend.h"
#include "plugin/plugin_operator.h"

namespace ingot {

const PluginInstance& plugin_of(const Step& step);
/// Its tensors' types and shapes, without addresses.
PluginCall plugin_call(const Step& step, const SymbolValues& symbols);
PluginCall plugin_call(const Step& step, const Binding& binding);

}  // namespace ingot
