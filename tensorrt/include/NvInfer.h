// TensorRT's C++ interface, on Ingot. docs/tensorrt.md says what it offers.
//
// Nothing throws. A failure is logged, and gives null, false, -1, or Dims with -1 axes. Calls that
// only one version of TensorRT has are offered in both.
#pragma once

#include "ingot_nvinfer/builder.h"
#include "ingot_nvinfer/callbacks.h"
#include "ingot_nvinfer/network.h"
#include "ingot_nvinfer/plugin_registry.h"
#include "ingot_nvinfer/runtime.h"
#include "ingot_nvinfer/types.h"
