// Helpers for generated element-wise kernels, whose threads each make `N` neighbouring elements.
#pragma once

#include "cuda/codegen/scalar.cuh"

/// Takes the position along the innermost remaining axis out of `index`.
template <class Index>
INLINE i64 take_position(Index& index, Index size) {
  const Index rest = index / size;
  const i64 position = index - rest * size;
  index = rest;
  return position;
}

/// Takes as many whole strides out of `distance` as it holds.
template <class Index>
INLINE i64 take_steps(Index& distance, Index stride) {
  // Only the layout of an empty tensor has a stride of 0, and nothing lies inside it.
  const Index steps = stride == 0 ? 0 : distance / stride;
  distance -= steps * stride;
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
