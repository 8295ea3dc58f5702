// Intel's AMX, whose registers each hold 16 rows of 16 words.
#pragma once

#include "cpu/microkernels/simd.h"

#if defined(__MINGW32__)
// GCC's own forms pass the stride as a `long`, which is too short for an address on Windows.
#undef _tile_loadd
#undef _tile_stream_loadd
#undef _tile_stored
#define _tile_stream_loadd(tile, from, stride) \
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm" #tile ::"r"(from), "r"(int64_t{stride}) : "memory")
#define _tile_loadd(tile, from, stride) \
  asm volatile("tileloadd (%0,%1,1), %%tmm" #tile ::"r"(from), "r"(int64_t{stride}) : "memory")
#define _tile_stored(tile, to, stride) \
  asm volatile("tilestored %%tmm" #tile ", (%0,%1,1)" ::"r"(to), "r"(int64_t{stride}) : "memory")
#endif

namespace ingot::cpu::INGOT_ISA {

constexpr int64_t side = 16;

struct alignas(64) Configuration {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {side, side, side, side, side, side, side, side};
};

/// Other code on this thread may have changed the configuration. Reading it is cheaper than
/// loading it.
inline void configure_amx() {
  static constexpr Configuration wanted;
  Configuration current;
  asm volatile("sttilecfg %0" : "=m"(current));
  if (__builtin_memcmp(&current, &wanted, sizeof(wanted)) != 0) {
    asm volatile("ldtilecfg %0" : : "m"(wanted));
  }
}

}  // namespace ingot::cpu::INGOT_ISA
