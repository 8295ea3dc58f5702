#include "cpu/int8/microkernels/words.h"

#define INGOT_QUOTED(name) #name
#define INGOT_NAME_OF(macro) INGOT_QUOTED(macro)

namespace ingot::cpu::INGOT_ISA {
namespace {

template <int64_t ChannelsPerWord>
void copy_channels(const uint8_t* __restrict input, void* __restrict output, int64_t count) {
  if constexpr (ChannelsPerWord == 4) {
    __builtin_memcpy(output, input, count);
  } else {
    for (int64_t i = 0; i < count; ++i) static_cast<int16_t*>(output)[i] = input[i];
  }
}

void interleave_planes(const uint8_t* __restrict first, int64_t plane_stride, int64_t count,
                       uint8_t* __restrict pixels) {
  for (int64_t i = 0; i < count; ++i) {
    INGOT_UNROLL
    for (int64_t plane = 0; plane < picture_channels; ++plane) {
      pixels[picture_channels * i + plane] = first[plane * plane_stride + i];
    }
  }
}

template <int64_t ChannelsPerWord = channels_per_word>
constexpr IntegerKernels table_with(const char* name, void (*multiply)(const IntegerGemmJob&),
                                    int64_t matrix_side = 0, bool gathers_windows = false) {
  return {.name = name,
          .lanes = lanes,
          .panel_width = tile_vectors * lanes,
          .channels_per_word = ChannelsPerWord,
          .matrix_side = matrix_side,
          .gathers_windows = gathers_windows,
          .saturates = ChannelsPerWord > channels_per_word,
          .multiply = multiply,
          .convolve_depthwise = convolve_depthwise,
          .max_pool = max_pool_bytes,
          .rescale = rescale,
          .copy_channels = copy_channels<ChannelsPerWord>,
          .interleave_planes = interleave_planes,
          .round_blocks = round_blocks,
          .multiply_nibbles = multiply_nibbles};
}

}  // namespace

constinit const IntegerKernels integer_kernels =
    table_with(INGOT_NAME_OF(INGOT_ISA), multiply_words);
#if defined(INGOT_PAIRS_WORDS)
constinit const IntegerKernels paired_kernels = table_with("avx2_paired", multiply_paired_words);
constinit const IntegerKernels byte_kernels = table_with<4>("avx2_bytes", multiply_bytes);
#endif
#if defined(__AMX_INT8__)
constinit const IntegerKernels amx_kernels = table_with("amx", multiply_matrices, 16, true);
constinit const IntegerKernels amx_in_place_kernels =
    table_with("amx_in_place", multiply_matrices, 16);
#endif

}  // namespace ingot::cpu::INGOT_ISA
