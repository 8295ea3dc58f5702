// Element-wise work that a GEMM does on its input as it reads it, such as a BatchNorm with its
// activation, or the scaling of a squeeze-and-excite block.
#pragma once

#include "cuda/gemm/conv.h"

namespace ingot::cuda {

class GemmPrologue {
 public:
  /// For a `pointwise` step whose result is all of `layer`'s input. Its last axis must be the
  /// channels, and one input must be a matrix of the result's type.
  static std::optional<GemmPrologue> of(const Step& pointwise, const Step& layer);

  /// That matrix, among the element-wise step's inputs, and the distance between its rows.
  size_t matrix() const { return matrix_; }
  const Dim& row_stride() const { return row_stride_; }

  /// The struct `prologue::Epilogue`, which takes the matrix's values in place of a layer's sums.
  std::string source() const;
  /// `binding` is the element-wise step's.
  Ints words(Binding binding) const;

 private:
  GemmPrologue(Step as_epilogue, size_t matrix, Dim row_stride)
      : as_epilogue_(std::move(as_epilogue)), matrix_(matrix), row_stride_(std::move(row_stride)) {}

  /// A layer with the work as its epilogue. Its input 0 has changed places with the matrix.
  Step as_epilogue_;
  size_t matrix_;
  Dim row_stride_;
};

}  // namespace ingot::cuda
