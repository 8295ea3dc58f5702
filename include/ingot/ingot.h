// Ingot's C++ interface, in one header.
#pragma once

#include "ingot/allocator.h"
#include "ingot/build.h"
#include "ingot/cache.h"
#include "ingot/calibration.h"
#include "ingot/data.h"
#include "ingot/diagnosis.h"
#include "ingot/engine.h"
#include "ingot/error.h"
#include "ingot/generator.h"
#include "ingot/interrupt.h"
#include "ingot/limits.h"
#include "ingot/log.h"
#include "ingot/model_info.h"
#include "ingot/network.h"
#include "ingot/refit.h"
#include "ingot/tensor.h"
