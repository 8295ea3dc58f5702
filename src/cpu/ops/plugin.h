#pragma once

#include "core/thread_pool.h"
#include "plan/backend.h"

namespace ingot::cpu {

std::unique_ptr<Kernel> make_plugin_kernel(const Step& step, ThreadPool& pool);

}  // namespace ingot::cpu
