// What the kernels for batched GEMMs share: their view of the operands, and split-K.
#pragma once

#include "cuda/gemm/matmul_epilogue.h"
#include "cuda/gemm/matmul_params.cuh"
#include "cuda/gemm/tensor_cores.h"
#include "plan/steps/matmul.h"

namespace ingot::cuda {

/// A, or the transpose of B: [batch..., lines, K], with all the batch axes.
struct Factor {
  static constexpr size_t line_axis = batch_axes;
  static constexpr size_t k_axis = batch_axes + 1;

  Factor(const Step& matmul, size_t side);

  const Dim& lines() const { return layout.shape[line_axis]; }
  const Dim& k_size() const { return layout.shape[k_axis]; }
  /// Whether a tile of this many lines would be at least half empty at all sizes.
  bool is_dwarfed_by(int64_t tile) const {
    return lines().is_static() && 2 * lines().value() <= tile;
  }
  /// How many bytes, up to 16, can be copied at once.
  int64_t copy_bytes(const Divides& divides) const;

  Strided layout;
  DataType type;
  /// Whether it is read along K, and not across its lines.
  bool is_k_major;
};

/// How a kernel divides its work.
struct MatMulTiling {
  int64_t rows;
  int64_t columns;
  bool splits_k = false;

  std::string name(const std::string& stem) const { return splits_k ? stem + "_splitk" : stem; }
};

/// A tiling at one size.
struct MatMulWork {
  MatMulWork(const Step& matmul, const SymbolValues& symbols, MatMulTiling tiling,
             int multiprocessors);

  int64_t tiles;
  int64_t splits = 1;
  /// Of one part.
  int64_t k_size;
  /// How many tiles or parts of tiles the busiest multiprocessor takes.
  double waves;
  /// What starting the kernels takes, and adding up the parts.
  double fixed_cycles;
};

/// Whether K can be long enough to be worth splitting.
bool may_split_k(const Step& matmul);

class MatMulKernel : public GpuKernel {
 public:
  size_t workspace_bytes(const SymbolValues& symbols) const final;
  Launch bind(const Binding& binding) const final;

 protected:
  MatMulKernel(const Step& step, MatMulTiling tiling, int multiprocessors);

  /// Completes the derived kernel's `config` with the types `Left` and `Right`, and its `generated`
  /// code with the `Epilogue`.
  void add_source(Config config, const char* path, const std::string& generated = "");
  /// Launches `functions.back()`, with a layer of blocks for each part of K.
  virtual Launch bind_gemm(const Binding& binding, const MatMulWork& work,
                           const MatMulParams& params, const Ints& epilogue) const = 0;

 private:
  MatMulTiling tiling_;
  int multiprocessors_;
  /// What the derived kernel computes: the step itself, or its partial sums.
  Step product_;
};

}  // namespace ingot::cuda
