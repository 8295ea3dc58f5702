// The inner loops of layers in BF16. Activations stay FP32 in memory, and so do the sums.
#pragma once

#include "cpu/microkernels/kernels.h"

namespace ingot::cpu {

/// A GEMM works on blocks of this many rows and columns, and takes as much depth at a time.
constexpr int64_t bfloat_block = 32;

/// Rounds up to a block of rows, and lays them out as [part of K, row, element].
struct NarrowJob {
  /// As in `GemmJob`. Each run is padded with zeros to whole parts.
  const float* const* runs;
  int64_t tap_stride;
  int64_t taps;
  int64_t run;
  int64_t rows;
  uint16_t* output;
};

/// One block of rows times one panel of weights.
struct BfloatGemmJob {
  const uint16_t* input;
  /// [pair of K, column of the block, element of the pair].
  const uint16_t* panel;
  int64_t parts;
  int64_t rows;
  int64_t columns;
  Destination destination;
  /// Weights to bring into the cache meanwhile.
  const uint16_t* upcoming;
  int64_t upcoming_count;
};

struct BfloatKernels {
  void (*narrow)(const NarrowJob& job);
  /// A thread calls this before its products.
  void (*prepare)();
  void (*multiply)(const BfloatGemmJob& job);
};

namespace avx512_bf16 {
extern const BfloatKernels vector_kernels;
extern const BfloatKernels matrix_kernels;
}  // namespace avx512_bf16

}  // namespace ingot::cpu
