// Makes an FP16 model compute in FP32, which is what calibration works on.
#pragma once

#include "graph/graph.h"

namespace ingot::quant {

/// The inputs and outputs keep their types. A graph without FP16 layers stays as it is.
void widen_fp16_layers(Graph& graph);

}  // namespace ingot::quant
