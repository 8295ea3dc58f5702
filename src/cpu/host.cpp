#include "cpu/host.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "core/text.h"

namespace ingot::cpu {
namespace {

constexpr size_t huge_page_bytes = 2 << 20;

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
  constexpr const char* names[] = {"portable", "avx2", "avx512"};
  return names[static_cast<int>(isa)];
}

bool is_supported(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::avx2) return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::avx512) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
  }
#endif
  return isa == Isa::portable;
}

Isa widest_allowed_isa() {
  const char* setting = std::getenv("INGOT_CPU_ISA");
  const std::string cap = setting != nullptr && *setting != 0 ? setting : to_string(Isa::avx512);
  Isa widest = Isa::portable;
  for (const Isa isa : {Isa::portable, Isa::avx2, Isa::avx512}) {
    if (is_supported(isa)) widest = isa;
    if (cap == to_string(isa)) return widest;
  }
  fail("INGOT_CPU_ISA is {}, but must be portable, avx2 or avx512", in_quotes(cap));
}

const Kernels& kernels_for(Isa isa) {
  if (!is_supported(isa)) fail("this CPU does not have {}", isa);
#if defined(__x86_64__)
  if (isa == Isa::avx512) return avx512::kernels;
  if (isa == Isa::avx2) return avx2::kernels;
#endif
  return portable::kernels;
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  std::vector<std::string> parts;
  // Virtual machines give one name to several generations, which the numbers tell apart.
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const size_t value = line.find(": ");
    if (value == std::string::npos) continue;
    if (line.starts_with("model name")) parts.insert(parts.begin(), line.substr(value + 2));
    if (line.starts_with("cpu family")) parts.push_back("family " + line.substr(value + 2));
    if (line.starts_with("model\t")) parts.push_back("model " + line.substr(value + 2));
  }
  return parts.empty() ? "an unknown CPU" : join(parts, ", ");
}

bool has_separate_adders() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

Memory allocate_memory(size_t bytes) {
  const bool is_large = bytes >= huge_page_bytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? huge_page_bytes : buffer_alignment,
                     std::max<size_t>(bytes, 1)) != 0) {
    fail("out of memory: could not allocate {} bytes", bytes);
  }
#if defined(MADV_HUGEPAGE)
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return {memory, std::free};
}

void evict_from_caches([[maybe_unused]] const void* address, [[maybe_unused]] size_t bytes) {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("clflushopt")) return;
  flush_lines(static_cast<const char*>(address), static_cast<const char*>(address) + bytes);
#endif
}

}  // namespace ingot::cpu
