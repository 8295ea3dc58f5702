#include "plan/steps/fft_plan.h"

#include <algorithm>
#include <numbers>

#include "core/text.h"

namespace ingot {
namespace {

using Complex = formulas::Complex<double>;

constexpr int radices[] = {7, 5, 3, 4, 2};

bool has_only_small_factors(int64_t size) {
  for (const int radix : radices) {
    while (size % radix == 0) size /= radix;
  }
  return size == 1;
}

/// exp(-2 pi i `numerator` / `denominator`).
Complex root_of_unity(int64_t numerator, int64_t denominator) {
  const double angle = -2 * std::numbers::pi * static_cast<double>(numerator % denominator) /
                       static_cast<double>(denominator);
  return {std::cos(angle), std::sin(angle)};
}

}  // namespace

formulas::FftPlan plan_fft(int64_t length) {
  constexpr int64_t longest = 1 << 28;
  if (length > longest) fail("a transform of {} points is beyond the limit of {}", length, longest);
  int64_t size = length;
  if (!has_only_small_factors(size)) size = 2 * length - 1;
  while (!has_only_small_factors(size)) ++size;
  formulas::FftPlan plan{.length = static_cast<int>(length), .size = static_cast<int>(size)};
  int span = 1;
  for (const int radix : radices) {
    for (; plan.size / span % radix == 0; span *= radix) {
      plan.passes[plan.pass_count++] = {radix, span, plan.size / radix, plan.size / radix / span};
    }
  }
  return plan;
}

Tensor fft_table(const formulas::FftPlan& plan, DataType type) {
  const int64_t points = plan.uses_bluestein() ? plan.chirp_offset() + plan.length : plan.size;
  Tensor table(DataType::float64, {points, 2});
  auto* roots = table.data<Complex>();
  for (int64_t i = 0; i < plan.size; ++i) roots[i] = root_of_unity(i, plan.size);
  if (!plan.uses_bluestein()) return converted(table, type);

  Complex* chirp = roots + plan.chirp_offset();
  std::vector<Complex> buffers(2 * static_cast<size_t>(plan.size));
  Complex* filter = buffers.data();
  Complex* spare = filter + plan.size;
  for (int64_t i = 0; i < plan.length; ++i) {
    chirp[i] = root_of_unity(i * i, int64_t{2} * plan.length);
    // The scale is that of the inverse transform that ends the convolution.
    filter[i] = filter[(plan.size - i) % plan.size] = chirp[i].conjugate().scaled(1.0 / plan.size);
  }
  run_fft_passes(plan, roots, filter, spare);
  std::copy_n(filter, plan.size, roots + plan.filter_offset());
  return converted(table, type);
}

}  // namespace ingot
