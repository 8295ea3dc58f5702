// The functions of ops/math/scalar.h. Generated programs call them by name.
#pragma once

#include "cuda/codegen/overflow.cuh"

namespace scalar {

template <class T>
constexpr bool is_real = T(0.5) != T(0) && T(0.5) != T(1);

// clang-format off
template <class T> INLINE T abs(T a) { if constexpr (is_real<T>) return ::fabs(a); else return a < 0 ? -a : a; }
template <class T> INLINE T acos(T a) { return ::acos(a); }
template <class T> INLINE T acosh(T a) { return ::acosh(a); }
template <class T> INLINE T asin(T a) { return ::asin(a); }
template <class T> INLINE T asinh(T a) { return ::asinh(a); }
template <class T> INLINE T atan(T a) { return ::atan(a); }
template <class T> INLINE T atanh(T a) { return ::atanh(a); }
template <class T> INLINE T cosh(T a) { return ::cosh(a); }
template <class T> INLINE T expm1(T a) { return ::expm1(a); }
template <class T> INLINE T log1p(T a) { return ::log1p(a); }
template <class T> INLINE T sinh(T a) { return ::sinh(a); }
template <class T> INLINE T tan(T a) { return ::tan(a); }
template <class T> INLINE T ceil(T a) { return ::ceil(a); }
template <class T> INLINE T cos(T a) { return ::cos(a); }
template <class T> INLINE T erf(T a) { return ::erf(a); }
template <class T> INLINE T exp(T a) { return ::exp(a); }
template <class T> INLINE T floor(T a) { return ::floor(a); }
template <class T> INLINE T log(T a) { return ::log(a); }
template <class T> INLINE T neg(T a) { return -a; }
template <class T> INLINE T reciprocal(T a) { return 1 / a; }
template <class T> INLINE T round(T a) { return ::rint(a); }
template <class T> INLINE T sigmoid(T a) { return 1 / (1 + ::exp(-a)); }
template <class T> INLINE T sign(T a) { return a != a ? a : T((a > 0) - (a < 0)); }
template <class T> INLINE T sin(T a) { return ::sin(a); }
template <class T> INLINE T sqrt(T a) { return ::sqrt(a); }
template <class T> INLINE T tanh(T a) { return ::tanh(a); }
template <class T> INLINE bool is_nan(T a) { return a != a; }

template <class T> INLINE T add(T a, T b) { return a + b; }
template <class T> INLINE T sub(T a, T b) { return a - b; }
template <class T> INLINE T mul(T a, T b) { return a * b; }
template <class T> INLINE T div(T a, T b) { return a / b; }
template <class T> INLINE T max(T a, T b) { return a > b || a != a ? a : b; }
template <class T> INLINE T min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> INLINE T prelu(T a, T b) { return a < 0 ? a * b : a; }
template <class T> INLINE bool equal(T a, T b) { return a == b; }
template <class T> INLINE bool greater(T a, T b) { return a > b; }
template <class T> INLINE bool greater_equal(T a, T b) { return a >= b; }
template <class T> INLINE bool less(T a, T b) { return a < b; }
template <class T> INLINE bool less_equal(T a, T b) { return a <= b; }
template <class T> INLINE T where(bool condition, T a, T b) { return condition ? a : b; }

template <class T> INLINE T bitwise_not(T a) { return ~a; }
template <class T> INLINE T bitwise_and(T a, T b) { return a & b; }
template <class T> INLINE T bitwise_or(T a, T b) { return a | b; }
template <class T> INLINE T bitwise_xor(T a, T b) { return a ^ b; }
template <class T> INLINE T shift_left(T a, T b) { return u64(b) < 8 * sizeof(T) ? T(u64(a) << b) : T(0); }
template <class T> INLINE T shift_right(T a, T b) { return u64(b) < 8 * sizeof(T) ? T(a >> b) : T(a < 0 ? -1 : 0); }

INLINE bool logical_not(bool a) { return !a; }
INLINE bool logical_and(bool a, bool b) { return a && b; }
INLINE bool logical_or(bool a, bool b) { return a || b; }
INLINE bool logical_xor(bool a, bool b) { return a != b; }
// clang-format on

#if __CUDA_ARCH__ >= 800
INLINE float max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE float min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <class T>
INLINE T relu(T a) {
  return max(a, T(0));
}

template <class T>
INLINE T elu(T a, float alpha) {
  return a < 0 ? alpha * ::expm1(a) : a;
}

template <class T>
INLINE T leaky_relu(T a, float alpha) {
  return a < 0 ? alpha * a : a;
}

template <class T>
INLINE T hard_sigmoid(T a, float alpha, float beta) {
  return min(max(T(alpha * a + beta), T(0)), T(1));
}

template <class T>
INLINE T hard_swish(T a) {
  return a * min(max(a * T(1.0 / 6) + T(0.5), T(0)), T(1));
}

template <class T>
INLINE T softplus(T a) {
  return max(a, T(0)) + ::log1p(::exp(-abs(a)));
}

template <class T>
INLINE T mish(T a) {
  return a * ::tanh(softplus(a));
}

template <class T>
INLINE T gelu(T a) {
  return T(0.5) * a * (1 + ::erf(a * T(0.70710678118654752)));
}

template <class T>
INLINE T gelu_tanh(T a) {
  return T(0.5) * a * (1 + ::tanh(T(0.79788456080286536) * (a + T(0.044715) * a * a * a)));
}

template <class T>
INLINE bool is_inf(T a, float detects_positive, float detects_negative) {
  return abs(a) == T(infinity()) && (a > 0 ? detects_positive : detects_negative) != 0;
}

template <class T>
INLINE T fmod(T a, T b) {
  if constexpr (is_real<T>) {
    return ::fmod(a, b);
  } else {
    return a % b;
  }
}

template <class T>
INLINE T mod(T a, T b) {
  const T rest = fmod(a, b);
  if constexpr (is_real<T>) {
    if (rest == 0) return ::copysign(T(0), b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T, class Exponent>
INLINE T pow(T a, Exponent b) {
  if (b == 2) return a * a;
  if (b == 3) return a * a * a;
  return ::pow(a, T(b));
}

/// Wraps around. Only 1 and -1 have negative powers other than 0, which depend on the parity alone.
template <class T, class Exponent>
INLINE T integer_power(T a, Exponent b) {
  if (i64(b) < 0 && i64(a) != 1 && i64(a) != -1) return 0;
  u64 result = 1;
  for (u64 square = i64(a), bits = i64(b); bits != 0; bits >>= 1, square *= square) {
    if (bits % 2 == 1) result *= square;
  }
  return T(result);
}

/// Rounds and wraps as storing in a `T` would.
template <class T, class From>
INLINE Wide<T> cast(From a) {
  if constexpr (is_real<From> && !is_real<Wide<T>> && sizeof(T) < 8 && Wide<T>(2) != Wide<T>(1)) {
    return Wide<T>(i64(a));
  } else {
    return widen(Stored<T>::narrow(Wide<T>(a)));
  }
}

/// Writing a byte into a float's last digits is eight times as fast as the conversion unit.
template <>
INLINE float cast<float, u8>(u8 a) {
  return __uint_as_float(0x4B000000 | a) - 0x1p23f;
}

template <>
INLINE float cast<float, i8>(i8 a) {
  return __uint_as_float(0x4B000080 ^ u8(a)) - (0x1p23f + 128);
}

/// The same for one of several bytes, where one instruction both picks it and writes it there.
template <class T, int N>
INLINE float cast_byte(const Packed<T, N>& bytes, int i) {
  if constexpr (N % 4 != 0) {
    return cast<float>(bytes[i]);
  } else {
    constexpr u32 shift = T(-1) < 0 ? 0x80 : 0;
    const u32 word = bytes.words[i / 4] ^ shift * 0x01010101;
    return __uint_as_float(__byte_perm(word, 0x4B000000, 0x7440 + i % 4)) - (0x1p23f + shift);
  }
}

/// The nearest value of an 8-bit type, with ties to even.
template <class T>
INLINE Wide<T> saturate(float a) {
  return widen(Stored<T>::narrow(a));
}

template <>
INLINE i8 saturate<i8>(float a) {
  int code;
  asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(code) : "f"(a));
  return i8(code);
}

template <>
INLINE u8 saturate<u8>(float a) {
  u32 code;
  asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(code) : "f"(a));
  return u8(code);
}

template <class T>
constexpr float lowest = -3.38953139e38f;
template <>
constexpr float lowest<half> = -65504;

/// Keeps a mask constant that 16 bits cannot hold from becoming -inf, and then NaN in a softmax.
template <class T>
INLINE float keep_mask_finite(float a) {
  return a < lowest<T> && a > -infinity() ? lowest<T> : a;
}

/// For results that are stored in 16 bits, whose rounding is as coarse as these are.
namespace coarse {

INLINE float sigmoid(float a) { return __fdividef(1, 1 + fast_exp(-a)); }

/// Within two units of the last place, and without a branch.
INLINE float div(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// Fitted to the exact curve, within 3e-5. The polynomial is only good for small squares.
INLINE float gelu(float a) {
  const float square = fminf(a * a, 49);
  const float inner = a * (0.797507884f + square * (0.0370056460f - 0.000351516789f * square));
  return 0.5f * a * fast_tanh(inner) + 0.5f * a;
}

INLINE float gelu_tanh(float a) {
  return 0.5f * a * fast_tanh(a * (0.797884561f + 0.0356774081f * a * a)) + 0.5f * a;
}

}  // namespace coarse
}  // namespace scalar
