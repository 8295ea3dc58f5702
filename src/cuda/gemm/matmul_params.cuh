// Arguments of the kernels for batched GEMMs, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {

constexpr int batch_axes = 3;

/// A or B. Its lines are the rows of A, or the columns of B.
struct FactorParams {
  const void* data;
  i64 batch_strides[batch_axes];
  i64 line_stride;
  i64 k_stride;
  /// Whether it can be copied in 16-byte pieces at these sizes.
  bool is_aligned;
};

struct MatMulParams {
  FactorParams a;
  FactorParams b;
  int batch[batch_axes];
  int matrices;
  int rows;
  int columns;
  int k_size;
  /// Whether the sizes allow the epilogue's `best_width`.
  bool allows_best_width;
};

/// The dense sums of each part of K, one part after the other.
struct PartialSums {
  const void* data;
  int splits;
};

}  // namespace ingot::cuda
