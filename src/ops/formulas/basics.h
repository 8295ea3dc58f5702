// The headers in this folder say where an operator reads and what it makes of it, once for the
// reference, the CPU and the GPU. NVRTC compiles them too, and it has no standard library.
#pragma once

#include "ops/formulas/tap.h"

#ifdef __CUDACC_RTC__
using int64_t = long long;
using uint64_t = unsigned long long;
using uint32_t = unsigned int;
#define INGOT_FORMULA __device__ __forceinline__
#else
#include <math.h>

#include <bit>
#include <cstdint>
#define INGOT_FORMULA inline
#endif

namespace ingot::formulas {

#ifdef __CUDACC_RTC__
INGOT_FORMULA uint32_t bits_of(float x) { return __float_as_uint(x); }
INGOT_FORMULA uint64_t bits_of(double x) { return __double_as_longlong(x); }
/// A product that is not fused with the sum that it goes into.
INGOT_FORMULA float rounded_product(float a, float b) { return __fmul_rn(a, b); }
INGOT_FORMULA float lowest() { return __uint_as_float(0xFF800000); }
#else
inline uint32_t bits_of(float x) { return std::bit_cast<uint32_t>(x); }
inline uint64_t bits_of(double x) { return std::bit_cast<uint64_t>(x); }
inline float rounded_product(float a, float b) {
  const volatile float product = a * b;
  return product;
}
inline float lowest() { return -INFINITY; }
#endif

template <class T>
INGOT_FORMULA T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
INGOT_FORMULA T greater(T a, T b) {
  return a > b ? a : b;
}

/// NaN becomes `low`, so the result is safe to index with.
template <class T>
INGOT_FORMULA T clamped(T x, T low, T high) {
  return lesser(greater(x, low), high);
}

template <class T>
INGOT_FORMULA bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

enum class Interpolation { nearest, linear, cubic };

/// The weight of a sample at `distance`. `a` is the parameter of Keys's cubic.
template <class Real>
INGOT_FORMULA Real filter_weight(Interpolation mode, Real distance, Real a) {
  const Real x = fabs(distance);
  if (mode == Interpolation::linear) return x < 1 ? 1 - x : 0;
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

}  // namespace ingot::formulas
