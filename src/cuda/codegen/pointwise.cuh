// Helpers for generated element-wise kernels, whose threads each make `N` neighbouring elements.
#pragma once

#include "cuda/codegen/scalar.cuh"

/// A size that only the run knows. Dividing by it is a product, which is several times as fast.
struct Divisor {
  /// `reciprocal` is the largest 64-bit number over `size`.
  INLINE Divisor(i64 size, i64 reciprocal) : size(size), reciprocal(reciprocal) {}
  INLINE operator u64() const { return size; }

  u64 size;
  u64 reciprocal;
};

template <class Index>
INLINE Index quotient(Index index, i64 size) {
  // Only the layout of an empty tensor has a stride of 0, and nothing lies inside it.
  return size == 0 ? 0 : index / Index(size);
}

template <class Index>
INLINE Index quotient(Index index, Divisor divisor) {
  const u64 estimate = __umul64hi(index, divisor.reciprocal);
  return estimate + (index - estimate * divisor.size >= divisor.size);
}

/// Takes the position along the innermost remaining axis out of `index`.
template <class Index, class Size>
INLINE i64 take_position(Index& index, Size size) {
  const Index rest = quotient(index, size);
  const i64 position = index - rest * Index(size);
  index = rest;
  return position;
}

/// Takes as many whole strides out of `distance` as it holds.
template <class Index, class Size>
INLINE i64 take_steps(Index& distance, Size stride) {
  const Index steps = quotient(distance, stride);
  distance -= steps * Index(stride);
  return steps;
}

template <class T, int N>
struct Elements {
  Wide<T> values[N];
  INLINE Wide<T> operator[](int i) const { return values[i]; }
};

template <int N, class T>
INLINE Elements<T, N> load_strided(const T* address, i64 stride) {
  Elements<T, N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result.values[i] = widen(address[i * stride]);
  return result;
}

template <class T, int N>
INLINE void store_strided(T* address, i64 stride, const Wide<T> (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) address[i * stride] = Stored<T>::narrow(values[i]);
}

/// Keeps a bad index until the kernel ends, as a store among the loads would hold them in order.
class IndexCheck {
 public:
  /// Counts a negative index from the end. One that is out of range becomes 0.
  INLINE i64 operator()(i64 index, i64 size) {
    const i64 position = index < 0 ? index + opaque(size) : index;
    if (position >= 0 && position < size) return position;
    if (!is_valid()) return 0;  // What was read through a bad index is no index of the user's.
    bad_index_ = index;
    size_ = size;
    return 0;
  }

  INLINE bool is_valid() const { return size_ < 0; }

  INLINE void report(const Fault& fault) const {
    if (!is_valid()) fault.raise(bad_index_, size_);
  }

 private:
  i64 bad_index_ = 0;
  i64 size_ = -1;
};
