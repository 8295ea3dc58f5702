// What the kernels of fused steps share on the host: their links' epilogues, and their weights.
#pragma once

#include "cuda/gemm/conv.h"
#include "plan/steps/fused.h"

namespace ingot::cuda {

/// Whether an epilogue's operands are all constants that depend on the filter alone.
bool reads_only_constant_columns(const Step& step);

std::string in_namespace(const char* name, const std::string& source);

/// How the 64 bytes of a row of weights are ordered.
enum class KOrder {
  plain,
  /// For `RowFragments` in which each thread holds 16 neighbouring bytes.
  by_thread,
};

/// A GEMM's weights, to be cut into blocks of swizzled rows of 64 bytes.
class WeightBlocks {
 public:
  static constexpr int64_t row_bytes = 64;

  /// Each thread of the tensor cores is to get `run` neighbouring filters.
  WeightBlocks(const ConvDesc& conv, DataType type, KOrder order, int64_t run);

  /// Writes `rows` rows, with zeros beyond the layer's edges. Returns their end.
  std::byte* write(std::byte* to, int64_t first_filter, int64_t rows, int64_t block) const;

 private:
  Tensor by_filter_;
  KOrder order_;
  int64_t run_;
};

}  // namespace ingot::cuda
