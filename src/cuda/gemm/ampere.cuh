// The instructions that sm_80 brought: asynchronous copies, and the products of a warp. On sm_75
// the copies pass through registers.
//
// `Accumulator` and `mma_sync` are generated for the types.
#pragma once

#include "cuda/gemm/fragments.cuh"

#if __CUDA_ARCH__ >= 800

/// Copies `Bytes`, of which only the first `present` are read. The rest become zeros.
template <int Bytes>
INLINE void copy_async_part(u32 to, const void* from, int present) {
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(present)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(Bytes),
                 "r"(present)
                 : "memory");
  }
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PendingGroups>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PendingGroups) : "memory");
}

/// A thread's copies of 16 bytes into one stage. Work between `start` and `land` hides their
/// latency. Each has a `slot`, which must be known at compile time.
template <int Slots>
struct StageCopies {
  INLINE void start(int /*slot*/, u32 to, const void* from, int present = 16) {
    copy_async_part<16>(to, from, present);
  }
  INLINE void land() {}
};

#else

/// An aligned load that has a byte of a buffer cannot fault.
template <int Bytes>
INLINE Packed<u32, Bytes / 4> load_part(const void* from, int present) {
  auto part = load_or_zero<Bytes / 4>(static_cast<const u32*>(from), present > 0);
  if (present == 0 || present == Bytes) return part;
#pragma unroll
  for (int i = 0; i < Bytes / 4; ++i) {
    if (present < 4 * i + 4) part.items[i] &= (1u << 8 * max(present - 4 * i, 0)) - 1;
  }
  return part;
}

template <class T>
INLINE void store_shared(u32 to, const T& value) {
  *static_cast<T*>(__cvta_shared_to_generic(to)) = value;
}

template <int Bytes>
INLINE void copy_async_part(u32 to, const void* from, int present) {
  store_shared(to, load_part<Bytes>(from, present));
}

INLINE void commit_copies() {}

template <int PendingGroups>
INLINE void wait_for_copies() {}

template <int Slots>
class StageCopies {
 public:
  INLINE void start(int slot, u32 to, const void* from, int present = 16) {
    pieces_[slot] = load_part<16>(from, present);
    targets_[slot] = to;
    is_started_[slot] = true;
  }

  INLINE void land() {
#pragma unroll
    for (int slot = 0; slot < Slots; ++slot) {
      if (is_started_[slot]) store_shared(targets_[slot], pieces_[slot]);
    }
  }

 private:
  Packed<u32, 4> pieces_[Slots];
  u32 targets_[Slots];
  bool is_started_[Slots] = {};
};

#endif

INLINE void round_to_tf32(u32 (&fragment)[4]) {
#pragma unroll
  for (u32& bits : fragment) bits = rounded_to_tf32(__uint_as_float(bits));
}

/// Adds a GEMM of 16 rows and 16 columns to eight sums: those of columns 0 to 7, then 8 to 15.
INLINE void multiply_add(Accumulator* sums, const u32 (&a)[4], const u32 (&b)[4]) {
  mma_sync(sums, a, b);
  mma_sync(sums + 4, a, b + 2);
}

/// Adds a warp's share of the product of two tiles of swizzled rows, over `Slices` times 32 bytes
/// of K. Its blocks of 16 rows are `BlockRows` apart.
template <class Input, int RowBytes, int Slices, int BlockRows, int Blocks, int Count>
INLINE void multiply_swizzled(Accumulator (&sums)[Blocks][Count], u32 input, int first_row,
                              u32 weights, int first_filter) {
  const FragmentLane left = FragmentLane::of_left();
  const FragmentLane right = FragmentLane::of_right();
#pragma unroll
  for (int slice = 0; slice < Slices; ++slice) {
    u32 a[Blocks][4];
#pragma unroll
    for (int m = 0; m < Blocks; ++m) {
      const int row = first_row + BlockRows * m + left.row;
      load_matrices(a[m], input + swizzled<RowBytes>(row, 2 * slice + left.piece));
      if constexpr (sizeof(Input) == 4) round_to_tf32(a[m]);
    }
#pragma unroll
    for (int n = 0; n < Count / 8; ++n) {
      u32 b[4];
      const int filter = first_filter + 16 * n + right.row;
      load_matrices(b, weights + swizzled<RowBytes>(filter, 2 * slice + right.piece));
#pragma unroll
      for (int m = 0; m < Blocks; ++m) multiply_add(&sums[m][8 * n], a[m], b);
    }
  }
}
