// Quantisation that a norm or an attention applies to its own result.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// Makes a step's last output the 8-bit values of result * factor + offset.
struct OutputQuantization {
  float factor = 1;
  float offset = 0;
  /// Whether the step has one more input, the last: a further factor for each column, dense FP32.
  /// Attention's columns run through all heads.
  bool has_column_factors = false;
};

/// The step's inputs, without the one that its quantisation may add.
inline std::span<const Operand> main_inputs(const Step& step,
                                            const std::optional<OutputQuantization>& quantization) {
  const bool has_factors = quantization && quantization->has_column_factors;
  return std::span(step.inputs).first(step.inputs.size() - (has_factors ? 1 : 0));
}

}  // namespace ingot
