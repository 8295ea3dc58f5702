// The step for a batched GEMM of two computed tensors.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// [outer, inner, M, K] times [outer, inner, K, N], with any strides, into a dense output.
struct MatMulDesc {
  std::string name() const { return "matmul"; }
  double operations(const Step& step, const SymbolValues& symbols) const;
};

}  // namespace ingot
