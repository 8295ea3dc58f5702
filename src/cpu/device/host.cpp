#include "cpu/device/host.h"

#include <algorithm>
#include <cstdlib>

#include "core/text.h"
#include "os/os.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace ingot::cpu {
namespace {

/// What CPUID's leaf 7 says. All zeros on other processors.
struct Features {
  explicit Features([[maybe_unused]] unsigned subleaf) {
#if defined(__x86_64__)
    unsigned ebx = 0;
    unsigned ecx = 0;
    __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx);
#endif
  }

  unsigned eax = 0;
  unsigned edx = 0;
};

#if defined(__x86_64__)
[[gnu::target("clflushopt")]] void flush_lines(const char* begin, const char* end) {
  constexpr int line_bytes = 64;
  for (const char* line = begin; line < end; line += line_bytes) {
    __builtin_ia32_clflushopt(const_cast<char*>(line));
  }
  __builtin_ia32_mfence();
}
#endif

}  // namespace

std::string to_string(Isa isa) {
  constexpr const char* names[] = {"portable", "avx2", "avx512", "neon"};
  return names[static_cast<int>(isa)];
}

bool is_supported(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::avx2) {
    // Every CPU that has these has F16C too.
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  }
  if (isa == Isa::avx512) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
  }
#elif defined(__aarch64__)
  if (isa == Isa::neon) return true;
#endif
  return isa == Isa::portable;
}

Isa widest_allowed_isa() {
  const std::string cap = os::environment("INGOT_CPU_ISA").value_or(to_string(Isa::neon));
  Isa widest = Isa::portable;
  for (const Isa isa : all_isas) {
    if (is_supported(isa)) widest = isa;
    if (cap == to_string(isa)) return widest;
  }
  fail("INGOT_CPU_ISA is {}, but must be portable, avx2, avx512 or neon", in_quotes(cap));
}

const Kernels& kernels_for(Isa isa) {
  if (!is_supported(isa)) fail("this CPU does not have {}", isa);
#if defined(__x86_64__)
  if (isa == Isa::avx512) return avx512::kernels;
  if (isa == Isa::avx2) return avx2::kernels;
#elif defined(__aarch64__)
  if (isa == Isa::neon) return neon::kernels;
#endif
  return portable::kernels;
}

bool has_separate_adders() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

// CPUID is slow in a virtual machine, so the answers are kept.

bool has_avx_vnni() {
  static const bool answer = (Features(1).eax >> 4 & 1) != 0;
  return answer;
}

bool has_bfloat_products() {
  static const bool answer = (Features(1).eax >> 5 & 1) != 0;
  return answer;
}

bool has_amx() {
  constexpr unsigned bfloat_tiles_and_bytes = 1U << 22 | 1U << 24 | 1U << 25;
  static const bool answer = (Features(0).edx & bfloat_tiles_and_bytes) == bfloat_tiles_and_bytes &&
                             os::permit_matrix_registers();
  return answer;
}

Memory allocate_memory(size_t bytes) {
  Memory memory = os::allocate(std::max<size_t>(bytes, 1), buffer_alignment);
  if (!memory) fail("out of memory: could not allocate {} bytes", bytes);
  return memory;
}

void evict_from_caches([[maybe_unused]] const void* address, [[maybe_unused]] size_t bytes) {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("clflushopt")) return;
  flush_lines(static_cast<const char*>(address), static_cast<const char*>(address) + bytes);
#endif
}

}  // namespace ingot::cpu
