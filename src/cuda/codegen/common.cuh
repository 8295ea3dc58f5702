// Types and helpers for all kernels. NVRTC may come without headers, so none is included.
//
// A kernel's source is this file, a generated `Config`, and then the kernel's own file.
#pragma once

#include "cuda/codegen/params.cuh"

using namespace ingot::cuda;

#define INLINE __device__ __forceinline__

#if __CUDA_ARCH__ < 700
#undef __grid_constant__
#define __grid_constant__
#endif

using i8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

struct half {
  u16 bits;
};
struct bfloat {
  u16 bits;
};
/// E4M3, without infinities.
struct fp8 {
  u8 bits;
};

constexpr int warp_size = 32;
constexpr u32 all_lanes = 0xFFFFFFFF;

constexpr int smaller(int a, int b) { return a < b ? a : b; }
constexpr int larger(int a, int b) { return a > b ? a : b; }
constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

/// NVRTC 12 computes `x < 0 ? 7 : 0` wrongly in 64 bits, and the like for any 2^n - 1. This hides a
/// constant from it, but not from the assembler.
INLINE i64 opaque(i64 constant) {
#if __CUDACC_VER_MAJOR__ < 13
  asm("mov.b64 %0, %0;" : "+l"(constant));
#endif
  return constant;
}

INLINE float infinity() { return __int_as_float(0x7F800000); }
INLINE float not_a_number() { return __int_as_float(0x7FC00000); }

constexpr float log2_of_e = 1.44269504f;

INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// As `__expf`, but subnormal results are 0, which makes it two instructions and not five.
INLINE float fast_exp(float x) { return fast_exp2(x * log2_of_e); }

/// How a stored type is computed with.
template <class T>
struct Stored {
  using Wide = T;
  static INLINE T widen(T value) { return value; }
  static INLINE T narrow(T value) { return value; }
};

template <>
struct Stored<half> {
  using Wide = float;
  static INLINE float widen(half value) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
    return result;
  }
  static INLINE half narrow(float value) {
    half result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
    return result;
  }
};

template <>
struct Stored<bfloat> {
  using Wide = float;
  static INLINE float widen(bfloat value) { return __uint_as_float(u32{value.bits} << 16); }
  static INLINE bfloat narrow(float value) {
    const u32 bits = __float_as_uint(value);
    if (value != value) return {0x7FC0};
    return {static_cast<u16>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
  }
};

/// Narrowing saturates. Before sm_89 the conversions go by way of FP16, whose exponent is 8 more.
template <>
struct Stored<fp8> {
  using Wide = float;
  static INLINE float widen(fp8 value) {
#if __CUDA_ARCH__ >= 890
    u32 pair;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16{value.bits}));
    return Stored<half>::widen({u16(pair)});
#else
    if ((value.bits & 0x7F) == 0x7F) return not_a_number();
    return 256 * Stored<half>::widen({u16((value.bits & 0x80) << 8 | (value.bits & 0x7F) << 7)});
#endif
  }
  static INLINE fp8 narrow(float value) {
#if __CUDA_ARCH__ >= 890
    u16 pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    return {u8(pair)};
#else
    if (value != value) return {0x7F};
    const float size = fminf(fabsf(value), 448);
    // Floats near this number are spaced as the quantised values near `size` are, so adding it
    // rounds.
    const float coarse =
        0x1p20f * fmaxf(__int_as_float(__float_as_int(size) & 0x7F800000), 0x1p-6f);
    const float exact = __fadd_rn(__fadd_rn(size, coarse), -coarse);
    return {
        u8(Stored<half>::narrow(exact / 256).bits >> 7 | (__float_as_uint(value) >> 24 & 0x80))};
#endif
  }
};

template <class T>
using Wide = typename Stored<T>::Wide;

template <class T>
INLINE Wide<T> widen(T value) {
  return Stored<T>::widen(value);
}

template <class T>
constexpr bool is_paired = false;
template <>
constexpr bool is_paired<half> = true;
template <>
constexpr bool is_paired<bfloat> = true;

template <class T>
constexpr bool is_half = false;
template <>
constexpr bool is_half<half> = true;

/// a * b + c, for both halves of each word.
template <class T>
INLINE u32 fma_pairs(u32 a, u32 b, u32 c) {
  if constexpr (is_half<T>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
}

INLINE float fast_tanh(float x) {
#if __CUDA_ARCH__ >= 750
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return tanhf(x);
#endif
}

template <class T>
INLINE u32 pack_pair(float low, float high) {
  return Stored<T>::narrow(low).bits | u32{Stored<T>::narrow(high).bits} << 16;
}

#if __CUDA_ARCH__ >= 800
template <>
INLINE u32 pack_pair<half>(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <>
INLINE u32 pack_pair<bfloat>(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
#endif

/// Neighbouring elements as they are stored, aligned so that they move in wide accesses.
template <class T, int N>
struct alignas(smaller(sizeof(T) * N, 16)) Packed {
  T items[N];

  INLINE Wide<T> operator[](int i) const { return widen(items[i]); }
  static INLINE Packed from(const Wide<T> (&values)[N]) {
    Packed result;
#pragma unroll
    for (int i = 0; i < N; ++i) result.items[i] = Stored<T>::narrow(values[i]);
    return result;
  }
};

/// 16-bit numbers stay in pairs, or each would take a register of its own.
template <class T, int N>
  requires(is_paired<T> && N % 2 == 0)
struct alignas(smaller(2 * N, 16)) Packed<T, N> {
  u32 pairs[N / 2];

  INLINE float operator[](int i) const {
    T low;
    T high;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(low.bits), "=h"(high.bits) : "r"(pairs[i / 2]));
    return widen(i % 2 == 0 ? low : high);
  }
  static INLINE Packed from(const float (&values)[N]) {
    Packed result;
#pragma unroll
    for (int i = 0; i < N / 2; ++i)
      result.pairs[i] = pack_pair<T>(values[2 * i], values[2 * i + 1]);
    return result;
  }
};

template <class T>
constexpr bool is_quantized_type = false;
template <>
constexpr bool is_quantized_type<i8> = true;
template <>
constexpr bool is_quantized_type<u8> = true;
template <>
constexpr bool is_quantized_type<fp8> = true;

/// Rounds to even, and saturates. The first number goes into the lowest byte.
template <class T>
INLINE u32 pack_quantized(float a, float b, float c, float d) {
  u32 word = 0;
  const float values[] = {a, b, c, d};
  for (int i = 0; i < 4; ++i) word |= u32{Stored<T>::narrow(values[i]).bits} << 8 * i;
  return word;
}

#if __CUDA_ARCH__ >= 720
template <>
INLINE u32 pack_quantized<i8>(float a, float b, float c, float d) {
  u32 word;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;"
      : "=r"(word)
      : "r"(__float2int_rn(d)), "r"(__float2int_rn(c)));
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;"
      : "+r"(word)
      : "r"(__float2int_rn(b)), "r"(__float2int_rn(a)));
  return word;
}

template <>
INLINE u32 pack_quantized<u8>(float a, float b, float c, float d) {
  u32 word;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;"
      : "=r"(word)
      : "r"(__float2int_rn(d)), "r"(__float2int_rn(c)));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;"
      : "+r"(word)
      : "r"(__float2int_rn(b)), "r"(__float2int_rn(a)));
  return word;
}
#else
INLINE u32 pack_bytes(const float (&values)[4], int lowest, int highest) {
  u32 word = 0;
  for (int i = 0; i < 4; ++i) {
    word |= (max(min(__float2int_rn(values[i]), highest), lowest) & 0xFF) << 8 * i;
  }
  return word;
}

template <>
INLINE u32 pack_quantized<i8>(float a, float b, float c, float d) {
  return pack_bytes({a, b, c, d}, -128, 127);
}

template <>
INLINE u32 pack_quantized<u8>(float a, float b, float c, float d) {
  return pack_bytes({a, b, c, d}, 0, 255);
}
#endif

#if __CUDA_ARCH__ >= 890
template <>
INLINE u32 pack_quantized<fp8>(float a, float b, float c, float d) {
  u16 low;
  u16 high;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(low) : "f"(b), "f"(a));
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(high) : "f"(d), "f"(c));
  return low | u32{high} << 16;
}
#endif

/// Quantised values stay in words, for the same reason.
template <class T, int N>
  requires(is_quantized_type<T> && N % 4 == 0)
struct alignas(smaller(N, 16)) Packed<T, N> {
  u32 words[N / 4];

  INLINE Wide<T> operator[](int i) const {
    const u8 bits = __byte_perm(words[i / 4], 0, 0x4440 + i % 4);
    return widen(reinterpret_cast<const T&>(bits));
  }
  template <class Number>
  static INLINE Packed from(const Number (&values)[N]) {
    Packed result;
    for (int i = 0; i < N; i += 4) {
      if constexpr (sizeof(Number) == 1) {
        result.words[i / 4] = __byte_perm(__byte_perm(values[i], values[i + 1], 0x40),
                                          __byte_perm(values[i + 2], values[i + 3], 0x40), 0x5410);
      } else {
        result.words[i / 4] =
            pack_quantized<T>(values[i], values[i + 1], values[i + 2], values[i + 3]);
      }
    }
    return result;
  }
};

template <int N, class T>
INLINE Packed<T, N> load(const T* address) {
  return *reinterpret_cast<const Packed<T, N>*>(address);
}

template <int N, class T>
INLINE Packed<T, N> load_or_zero(const T* address, bool is_there) {
  Packed<T, N> result = {};
  if (is_there) result = load<N>(address);
  return result;
}

template <class T, int N>
INLINE void store(T* address, const Wide<T> (&values)[N]) {
  *reinterpret_cast<Packed<T, N>*>(address) = Packed<T, N>::from(values);
}

/// As `load` and `store`, for elements that lie apart. `place(i)` gives the address of each. Up to
/// `Run` elements are known to be aligned neighbours.
template <class T, int N, int Run = 1, class Place>
INLINE Packed<T, N> load_each(Place place) {
  if constexpr (N <= Run) {
    return load<N>(place(0));
  } else {
    Wide<T> values[N];
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = widen(*place(i));
    return Packed<T, N>::from(values);
  }
}

template <class T, int Run, int N, class Place>
INLINE void store_each(Place place, const Wide<T> (&values)[N]) {
  if constexpr (N <= Run) {
    store(place(0), values);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) *place(i) = Stored<T>::narrow(values[i]);
  }
}

/// Stores real numbers as the nearest quantised values.
template <class T, int N>
INLINE void store_rounded(T* address, const float (&values)[N]) {
  if constexpr (N % 4 == 0) {
    *reinterpret_cast<Packed<T, N>*>(address) = Packed<T, N>::from(values);
  } else {
    for (int i = 0; i < N; ++i)
      reinterpret_cast<u8*>(address)[i] = pack_quantized<T>(values[i], 0, 0, 0);
  }
}

/// Scales the results of `N` neighbouring columns to the quantised values that they are stored as.
template <bool HasColumnFactors, int N>
INLINE void scale_for_quantization(float (&values)[N], const QuantizationParams& quantization,
                                   int column) {
  Packed<float, N> factors;
  if (HasColumnFactors) factors = load<N>(quantization.column_factors + column);
  for (int i = 0; i < N; ++i)
    values[i] =
        values[i] * (HasColumnFactors ? factors[i] : quantization.factor) + quantization.offset;
}

/// Programmatic dependent launch (PDL): a kernel may start while the step before it still runs.
/// Until this returns it may touch only weights. Pointers to activations must not be
/// `__restrict__`, or loads could move above it.
INLINE void wait_for_previous_step() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// As above, but a step that follows in a concurrent group needs only the concurrent groups before,
/// and those had ended when the step before it let it start.
INLINE void wait_for_inputs(bool follows_in_group) {
  if (!follows_in_group) return wait_for_previous_step();
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  // No load may be served by a line that an earlier step left in L1.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.acquire.gpu;" ::: "memory");
#else
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
#endif
}

/// Spans a kernel's work on activations. The next concurrent group waits only for the last step of
/// this one, so each that follows must outlast the step before it.
class ConcurrentGroupMember {
 public:
  INLINE explicit ConcurrentGroupMember(bool follows_in_group) : follows_(follows_in_group) {
    wait_for_inputs(follows_);
  }
  INLINE ~ConcurrentGroupMember() {
    if (follows_ && blockIdx.x == 0) wait_for_previous_step();
  }

 private:
  bool follows_;
};

INLINE u32 block_number(bool is_reversed) {
  return is_reversed ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
}

/// Safe before `wait_for_previous_step`, whatever the address holds: L2 is always coherent.
INLINE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

INLINE u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

/// Combines `value` over aligned groups of `Lanes` lanes, and gives each lane the result.
template <int Lanes, class T, class Combine>
INLINE T reduce_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

struct Sum {
  INLINE float operator()(float a, float b) const { return a + b; }
};
struct Larger {
  INLINE float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// The output pixel that a row of an implicit matrix stands for.
struct Pixel {
  int image;
  int y;
  int x;

  static INLINE Pixel of_row(u32 row, u32 height, u32 width) {
    const u32 line = row / width;
    const u32 image = line / height;
    return {int(image), int(line - image * height), int(row - line * width)};
  }
};

INLINE bool is_within(int position, int size) { return u32(position) < u32(size); }
