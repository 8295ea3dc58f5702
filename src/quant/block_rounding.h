// Rounds matrices of weights to integer codes and scales.
#pragma once

#include "ops/quant/block_matmul.h"
#include "quant/error_feedback.h"

namespace ingot::quant {

/// The constant inputs of a `BlockQuantizedMatMul`, from finite weights of [K, N]: the codes, the
/// scales and the packed zero points.
std::vector<Tensor> round_in_blocks(const Tensor& weights, const BlockQuantization& format,
                                    const ErrorFeedback* feedback = nullptr);

/// Symmetric INT8 codes for a finite table, and FP32 scales of [rows, 1].
std::vector<Tensor> round_by_rows(const Tensor& table);

}  // namespace ingot::quant
