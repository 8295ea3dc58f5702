// Transcendental functions of vectors. Each keeps NaN. The polynomials are minimax fits,
// or series where their terms are written as fractions.
#pragma once

#include "cpu/microkernels/simd.h"

namespace ingot::cpu::INGOT_ISA {

/// The coefficients go from the constant term up.
template <class... Higher>
INGOT_INLINE Vec polynomial(Vec x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(lowest);
  } else {
    return multiply_add(polynomial(x, higher...), x, splat(lowest));
  }
}

/// Adding this rounds a small number to an integer n, and leaves n + 126 in the low bits.
constexpr float rounder = 0x1.8p23F + 126;

/// 2^(n - 1), from n + `rounder`. Unlike 2^n it is finite for n = 128.
INGOT_INLINE Vec half_power_of_two(Vec rounded) { return from_bits(bits_of(rounded) << 23); }

/// The relative error is 2e-7. Results that would be near or below the smallest normal are 0.
INGOT_INLINE Vec exp(Vec x) {
  constexpr float log2_e = 1.44269504F;
  constexpr float ln2_high = 0.693359375F;  // Its GEMM with a small integer is exact.
  constexpr float ln2_low = -2.12194440e-4F;
  x = clamp(x, -87.3F, 89);
  const Vec rounded = multiply_add(x, log2_e, splat(rounder));
  const Vec n = rounded - rounder;
  const Vec rest = multiply_add(n, -ln2_low, multiply_add(n, -ln2_high, x));
  const Vec twice_power =
      polynomial(rest, 2, 1.99999941F, 0.999982985F, 0.33335273F, 0.0837959307F, 0.0165806163F);
  return twice_power * half_power_of_two(rounded);
}

/// The relative error is 2e-7.
INGOT_INLINE Vec log(Vec x) {
  constexpr float ln2 = 0.693147181F;
  constexpr int32_t bits_of_root_half = 0x3F3504F3;
  const IntVec is_subnormal = x < 0x1p-126F;
  const IntVec bits = bits_of(abs(is_subnormal ? x * 0x1p23F : x));
  // x = 2^exponent * m, with m between the roots of 1/2 and of 2.
  const IntVec exponent = (bits - bits_of_root_half) >> 23;
  const Vec m = from_bits(bits - exponent * (1 << 23));
  const Vec s = (m - 1) / (m + 1);
  const Vec log_of_m = s * polynomial(s * s, 2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const Vec whole = __builtin_convertvector(is_subnormal ? exponent - 23 : exponent, Vec);
  const Vec of_positive = x < infinity ? multiply_add(whole, ln2, log_of_m) : x;
  const Vec of_others = x == 0 ? splat(-infinity) : splat(__builtin_nanf(""));
  return x > 0 ? of_positive : of_others;
}

INGOT_INLINE Vec log1p(Vec x) {
  // The quotient makes up for what the sum has lost of x.
  const Vec sum = 1 + x;
  return (sum == 1) | (sum == infinity) ? x : log(sum) * (x / (sum - 1));
}

INGOT_INLINE Vec softplus(Vec x) { return max(Vec{}, x) + log1p(exp(-abs(x))); }

/// `result`, with `exact(lane)` in the lanes where `is_valid` does not hold.
template <class Exact>
INGOT_INLINE Vec with_exceptions(Vec result, IntVec is_valid, const Exact& exact) {
  const auto smallest = [](Vec a, Vec b) { return min(a, b); };
  if (across_lanes(is_valid ? splat(1) : Vec{}, smallest)[0] != 0) [[likely]] {
    return result;
  }
  for (int lane = 0; lane < lanes; ++lane) {
    if (!is_valid[lane]) result[lane] = exact(lane);
  }
  return result;
}

/// Up to here, the count of quarter turns times each leading part of pi / 2 is exact.
constexpr float largest_reduced_angle = 8192;

/// sin(x + `quarter_turns` * pi / 2), to within 2e-7.
INGOT_INLINE Vec shifted_sine(Vec x, int32_t quarter_turns) {
  constexpr float half_pi[] = {1.5703125F, 0.0004837512969970703F, 7.54978995e-08F};
  constexpr float to_integer = 0x1.8p23F;
  const Vec rounded = multiply_add(x, 0.636619772F, splat(to_integer));
  const IntVec quadrant = (bits_of(rounded) & 3) + quarter_turns;
  Vec rest = x;
  INGOT_UNROLL
  for (const float part : half_pi) rest = multiply_add(rounded - to_integer, -part, rest);
  const Vec square = rest * rest;
  const Vec sine = rest * polynomial(square, 1, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const Vec cosine = polynomial(square, 1, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320);
  const Vec in_upper_half = (quadrant & 1) != 0 ? cosine : sine;
  return (quadrant & 2) != 0 ? -in_upper_half : in_upper_half;
}

INGOT_INLINE Vec sin(Vec x) {
  return with_exceptions(x == 0 ? x : shifted_sine(x, 0), abs(x) < largest_reduced_angle,
                         [&](int lane) { return __builtin_sinf(x[lane]); });
}

INGOT_INLINE Vec cos(Vec x) {
  return with_exceptions(shifted_sine(x, 1), abs(x) < largest_reduced_angle,
                         [&](int lane) { return __builtin_cosf(x[lane]); });
}

/// The relative error is 2e-6. It grows with the logarithm, so extreme results are left to libm.
INGOT_INLINE Vec pow(Vec base, Vec exponent) {
  const Vec logarithm = exponent * log(base);
  return with_exceptions(exp(logarithm), abs(logarithm) < 8,
                         [&](int lane) { return __builtin_powf(base[lane], exponent[lane]); });
}

/// The normal distribution's mass above x, for x >= 0, to within 2e-7.
INGOT_INLINE Vec normal_tail(Vec x) {
  constexpr float fitted_range = 6;
  const Vec exponent = polynomial(x, -0.999999547F, -1.15112887F, -0.45901395F, -0.053070527F,
                                  0.00785398465F, -0.000699235894F, 2.50444301e-05F);
  const Vec rounded = exponent + rounder;
  const Vec twice_power = polynomial(exponent - (rounded - rounder), 2.00000014F, 1.38629393F,
                                     0.480442394F, 0.111014266F, 0.0193510831F, 0.00265529435F);
  return x > fitted_range ? Vec{} : twice_power * half_power_of_two(rounded);
}

INGOT_INLINE Vec gelu(Vec x) {
  const Vec tail = normal_tail(abs(x));
  return x * (x < 0 ? tail : 1 - tail);
}

INGOT_INLINE Vec erf(Vec x) {
  constexpr float sqrt2 = 1.41421356F;
  const Vec near_zero =
      x * polynomial(x * x, 1.12837902F, -0.376107762F, 0.112460763F, -0.0244011977F);
  return abs(x) < 0.5F ? near_zero : copy_sign(1 - 2 * normal_tail(abs(x) * sqrt2), x);
}

INGOT_INLINE Vec sigmoid(Vec x) { return 1 / (1 + exp(-x)); }
INGOT_INLINE Vec silu(Vec x) { return x / (1 + exp(-x)); }

INGOT_INLINE Vec hard_swish(Vec x) { return x * clamp(x * (1.0F / 6) + 0.5F, 0, 1); }

INGOT_INLINE Vec tanh(Vec x) {
  const Vec near_zero =
      x * polynomial(x * x, 1, -0.333330758F, 0.13324907F, -0.0529942318F, 0.0171512992F);
  return abs(x) < 0.5F ? near_zero : copy_sign(1 - 2 / (exp(2 * abs(x)) + 1), x);
}

INGOT_INLINE Vec gelu_tanh(Vec x) {
  constexpr float slope = 1.59576912F;  // 2 * sqrt(2 / pi), as 1 + tanh(y) = 2 * sigmoid(2y).
  return x / (1 + exp(x * polynomial(x * x, -slope, -slope * 0.044715F)));
}

INGOT_INLINE Vec mish(Vec x) {
  // tanh(log(1 + e)) = e(e + 2) / (e(e + 2) + 2), which is 1 long before it overflows.
  const Vec power = exp(min(splat(20), x));
  const Vec numerator = power * (power + 2);
  return x * (numerator / (numerator + 2));
}

}  // namespace ingot::cpu::INGOT_ISA
