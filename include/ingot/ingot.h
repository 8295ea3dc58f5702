#pragma once

#include "ingot/build.h"
#include "ingot/cache.h"
#include "ingot/engine.h"
#include "ingot/error.h"
#include "ingot/log.h"
#include "ingot/tensor.h"
