#include "cuda/device/architecture.h"

#include <algorithm>
#include <charconv>

#include "core/text.h"

namespace ingot::cuda {
namespace {

using enum Architecture::Generation;

constexpr int64_t kib = 1024;
constexpr int64_t mib = kib * kib;

// Only sm_90's rates were measured. The others follow from NVIDIA's data sheets.
constexpr Architecture architectures[] = {
    {61, pascal, 48 * kib, 15, 2 * mib, 0, 16},                         // GTX 1070
    {70, pascal, 96 * kib, 80, 6 * mib, 0, 24},                         // V100
    {75, turing, 64 * kib, 40, 4 * mib, 400, 20},                       // T4
    {80, ampere, 163 * kib, 108, 40 * mib, 800, 28},                    // A100
    {86, ampere, 99 * kib, 72, 6 * mib, 400, 16},                       // A10
    {87, ampere, 163 * kib, 16, 4 * mib, 800, 20, false, false, true},  // Jetson Orin
    {89, ada, 99 * kib, 58, 48 * mib, 400, 20},                         // L4
    {90, hopper, 227 * kib, 132, 50 * mib, 1000, 32, true, true},       // H100
    {100, hopper, 227 * kib, 148, 126 * mib, 1000, 32, false, true},    // B200
    {120, hopper, 99 * kib, 84, 64 * mib, 400, 20},                     // RTX 5080
};

}  // namespace

Architecture Architecture::numbered(int arch) {
  const auto* later = std::ranges::upper_bound(architectures, arch, {}, &Architecture::arch);
  if (later == std::begin(architectures)) {
    fail("sm_{} is too old: Ingot needs sm_{} or later", arch, later->arch);
  }
  Architecture found = later[-1];
  if (found.arch != arch) found.has_wgmma = found.shares_host_memory = false;
  found.arch = arch;
  return found;
}

Architecture Architecture::named(std::string_view name) {
  constexpr std::string_view prefix = "sm_";
  int arch = 0;
  if (name.starts_with(prefix)) {
    const char* end = name.data() + name.size() - (name.ends_with('a') ? 1 : 0);
    if (std::from_chars(name.data() + prefix.size(), end, arch).ptr != end) arch = 0;
  }
  if (const int oldest = architectures[0].arch; arch < oldest) {
    fail("arch is {}, but must name sm_{} or a later architecture", in_quotes(name), oldest);
  }
  return numbered(arch);
}

}  // namespace ingot::cuda
