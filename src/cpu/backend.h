#pragma once

#include "plan/backend.h"

namespace ingot::cpu {

/// Uses the widest instruction set that the CPU has and INGOT_CPU_ISA allows.
std::shared_ptr<Backend> make_backend(int threads);

}  // namespace ingot::cpu
