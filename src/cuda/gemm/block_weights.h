// Keeps a layer's block-quantised weights in 4 or 8 bits on the GPU.
#pragma once

#include "cuda/gemm/block_layout.cuh"
#include "cuda/kernel.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {

class BlockWeights {
 public:
  /// `type` is what the weights are turned into.
  BlockWeights(const ConvDesc& layer, DataType type);

  /// Adds what block_weights.cuh needs.
  Config configure(Config config) const;
  GpuKernel::Packing packing() const;

 protected:
  const ConvDesc& layer_;
  DataType type_;
  BlockLayout layout_;

 private:
  Tensor pack() const;
};

/// For kernels that read whole numbers: writes those into the workspace before each launch.
class ExpandedWeights : public BlockWeights {
 public:
  using GemmBinder = std::function<Launch(const Binding&)>;

  /// For the tensor cores, with rows of `row_bytes`. With 0, as [K][filter].
  ExpandedWeights(const ConvDesc& layer, DataType type, int64_t row_bytes, int64_t epilogue_width)
      : BlockWeights(layer, type), row_bytes_(row_bytes), epilogue_width_(epilogue_width) {}

  KernelSource source() const;
  size_t workspace_bytes() const;
  Launch bind(const Binding& binding, const std::shared_ptr<CUfunc_st>& function,
              const GemmBinder& bind_gemm) const;

 private:
  int64_t elements() const;

  int64_t row_bytes_;
  int64_t epilogue_width_;
};

}  // namespace ingot::cuda
