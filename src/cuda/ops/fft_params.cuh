// Arguments of the FFT kernel, shared with the host.
#pragma once

#include "ops/formulas/fft.h"

namespace ingot::cuda {

/// The stages are the load, the passes, for Bluestein's algorithm the filter and the passes again,
/// and the store. Each reads the buffer that the stage before it wrote.
struct FftParams {
  formulas::DftArgs args;
  const formulas::Complex<float>* table;
  /// Two buffers for all signals. If null, each block keeps `block_signals` in shared memory.
  formulas::Complex<float>* room;
  int block_signals;
  int first_stage;
  int end_stage;
};

INGOT_FORMULA int fft_stages(const formulas::FftPlan& plan) {
  return (plan.uses_bluestein() ? 2 : 1) * (plan.pass_count + 1) + 1;
}

}  // namespace ingot::cuda
