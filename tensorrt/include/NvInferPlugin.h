// The start of TensorRT's own plugins.
#pragma once

#include "NvInfer.h"

/// Ingot's own operators for NMS are always there, so this only returns true.
extern "C" TENSORRTAPI bool initLibNvInferPlugins(void* logger, char const* libNamespace);
