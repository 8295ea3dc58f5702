// What the back end asks of the processor and the operating system.
#pragma once

#include "cpu/backend.h"
#include "cpu/microkernels/kernels.h"

namespace ingot::cpu {

/// The widest instruction set that the CPU has and INGOT_CPU_ISA allows.
Isa widest_allowed_isa();
const Kernels& kernels_for(Isa isa);
/// Whether vector additions have ports of their own, besides those that multiply and add.
bool has_separate_adders();
bool has_avx_vnni();
/// AVX-512 BF16.
bool has_bfloat_products();
/// AMX for bytes and for BF16, and the system's leave to use it.
bool has_amx();

Memory allocate_memory(size_t bytes);
/// Drops memory from all caches, on processors that let a program do so.
void evict_from_caches(const void* address, size_t bytes);

}  // namespace ingot::cpu
