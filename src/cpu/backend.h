// The entry points of the CPU back end.
#pragma once

#include "plan/backend.h"

namespace ingot::cpu {

/// From the narrowest to the widest.
enum class Isa { portable, avx2, avx512, neon };
constexpr Isa all_isas[] = {Isa::portable, Isa::avx2, Isa::avx512, Isa::neon};

std::string to_string(Isa isa);
/// Whether this CPU has the instruction set.
bool is_supported(Isa isa);

/// Uses the widest instruction set that the CPU has and INGOT_CPU_ISA allows.
std::shared_ptr<Backend> make_backend(int threads, bool allows_winograd = true);
/// Its layers multiply in BF16 where their weights are stored so. Null if the CPU cannot.
std::shared_ptr<Backend> make_bfloat_backend(int threads, bool allows_winograd = true);
/// Leaves all that computes to the operators' reference kernels.
std::shared_ptr<Backend> make_reference_backend();
/// Throws unless the instruction set `is_supported`.
std::shared_ptr<Backend> make_backend(int threads, Isa isa);

}  // namespace ingot::cpu
