#include "cpu/int8/microkernels/words.h"

#define INGOT_QUOTED(name) #name
#define INGOT_NAME_OF(macro) INGOT_QUOTED(macro)

namespace ingot::cpu::INGOT_ISA {
namespace {

void copy_channels(const uint8_t* __restrict input, void* __restrict output, int64_t count) {
  if constexpr (channels_per_word == 4) {
    __builtin_memcpy(output, input, count);
  } else {
    for (int64_t i = 0; i < count; ++i) static_cast<int16_t*>(output)[i] = input[i];
  }
}

constexpr IntegerKernels table_with(const char* name, void (*multiply)(const IntegerGemmJob&),
                                    int64_t matrix_side) {
  return {.name = name,
          .lanes = lanes,
          .panel_width = tile_vectors * lanes,
          .channels_per_word = channels_per_word,
          .matrix_side = matrix_side,
          .multiply = multiply,
          .convolve_depthwise = convolve_depthwise,
          .max_pool = max_pool_bytes,
          .rescale = rescale,
          .copy_channels = copy_channels,
          .round_blocks = round_blocks,
          .multiply_nibbles = multiply_nibbles};
}

}  // namespace

constinit const IntegerKernels integer_kernels =
    table_with(INGOT_NAME_OF(INGOT_ISA), multiply_words, 0);
#if defined(INGOT_PAIRS_WORDS)
constinit const IntegerKernels paired_kernels = table_with("avx2_paired", multiply_paired_words, 0);
#endif
#if defined(__AMX_INT8__)
constinit const IntegerKernels amx_kernels = table_with("amx", multiply_matrices, 16);
#endif

}  // namespace ingot::cpu::INGOT_ISA
