// The step for DFT and STFT.
#pragma once

#include "ops/formulas/fft.h"
#include "plan/backend.h"
#include "plan/schedule/step.h"

namespace ingot {

/// Input 0 and the output are [outer, inner, points, parts] with any strides, so an STFT's frames
/// overlap in place. One part is a real number, and two a complex one. Input 1, if it is there, is
/// a dense window in FP32, or in FP64 if the output is. Signals are cut or padded to `length`.
struct DftDesc {
  Dim length;
  bool is_inverse = false;

  std::string name() const { return "fft"; }
  std::string parameters(const Step& /*step*/) const { return text("length {}", length); }
};

formulas::DftArgs dft_args(const Step& step, const Binding& binding);

}  // namespace ingot
