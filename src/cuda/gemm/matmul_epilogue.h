// Generates the `Epilogue` of the kernels for batched GEMMs.
#pragma once

#include "cuda/gemm/alignment.h"
#include "cuda/kernel.h"

namespace ingot::cuda {

/// How many neighbouring results can be finished at once.
int64_t epilogue_width(const Step& matmul, const Divides& divides);

/// The struct for a `MatMulDesc`, and the words that fill it. The output moves by `split_stride`
/// elements for each part of split-K.
std::string matmul_epilogue_source(const Step& matmul);
Ints matmul_epilogue_words(const Step& matmul, const Binding& binding, int64_t split_stride = 0);

}  // namespace ingot::cuda
