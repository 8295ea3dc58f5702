// The inner loops of layers in BF16. Sums are FP32, and these kernels heed a `Destination`'s BF16
// members.
//
// Two neighbouring BF16 numbers make a *pair*, which takes the place of one float. So a row of
// pairs is found, and weights are laid out, as for an FP32 layer with half as many channels.
#pragma once

#include "cpu/microkernels/kernels.h"

namespace ingot::cpu {

/// AMX works on blocks of this many rows and columns, and takes as much of K at a time.
constexpr int64_t amx_block = 32;

/// Gathers the windows of some pixels into a copy in BF16.
struct GatherJob {
  /// As in `GemmJob`.
  const float* const* runs;
  int64_t tap_stride;
  int64_t taps;
  /// In numbers, not in pairs.
  int64_t run;
  bool has_pairs;
  int64_t rows;
  uint16_t* output;
};

/// One block of rows times one panel of weights.
struct AmxGemmJob {
  const uint16_t* input;
  /// [pair of K, column of the block, element of the pair].
  const uint16_t* panel;
  int64_t parts;
  int64_t rows;
  int64_t columns;
  Destination destination;
  Activation activation;
  /// Weights to bring into the cache meanwhile.
  const uint16_t* upcoming;
  int64_t upcoming_count;
};

struct BfloatKernels {
  /// For FP32 runs. The copy is [row, tap, pair], and an odd run ends with a zero.
  void (*gather_rows)(const GatherJob& job);
  /// Rounds [rows, width] weights into [pair of rows, width]. The width is in whole vectors.
  void (*pair_rows)(const float* weights, int64_t rows, int64_t width, float* pairs);
  /// Its runs and its panel hold pairs.
  void (*multiply)(const GemmJob& job);
  void (*winograd_input)(const WinogradInputJob& job);
  void (*winograd_output)(const WinogradOutputJob& job);
  void (*convolve_in_lanes)(const WindowJob& job, const float* weights, int64_t group_size);

  /// For up to a block of rows. The copy is [part of K, row, element], and each run is padded with
  /// zeros to whole parts.
  void (*gather_block)(const GatherJob& job);
  /// A thread calls this before its products on AMX.
  void (*prepare_amx)();
  void (*multiply_on_amx)(const AmxGemmJob& job);
};

namespace avx512_bf16 {
extern const BfloatKernels bfloat_kernels;
}

}  // namespace ingot::cpu
