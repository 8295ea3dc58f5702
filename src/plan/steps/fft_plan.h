// Plans an FFT and computes its table, for any back end.
#pragma once

#include <utility>

#include "core/tensors.h"
#include "ops/formulas/fft.h"

namespace ingot {

/// Throws if the length is too large.
formulas::FftPlan plan_fft(int64_t length);
/// Pairs of FP32 or FP64 numbers, which are computed in FP64.
Tensor fft_table(const formulas::FftPlan& plan, DataType type);

/// Transforms `data` on this thread. The two buffers may trade places.
template <class T, class Real>
void run_fft_passes(const formulas::FftPlan& plan, const formulas::Complex<Real>* roots,
                    formulas::Complex<T>*& data, formulas::Complex<T>*& spare) {
  for (int i = 0; i < plan.pass_count; ++i) {
    const formulas::FftPass pass = plan.passes[i];
    formulas::with_radix(pass.radix, [&, from = data, to = spare]<int Radix>() {
      for (int first = 0; first < pass.butterflies; first += pass.span) {
        for (int phase = 0; phase < pass.span; ++phase) {
          formulas::butterfly<Radix>(pass, first + phase, phase, roots, from, to);
        }
      }
    });
    std::swap(data, spare);
  }
}

}  // namespace ingot
