// The instructions that sm_80 brought: asynchronous copies, and the products of a warp.
//
// `Accumulator` and `mma_sync` are generated for the types.
#pragma once

#include "cuda/gemm/fragments.cuh"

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

/// Copies 16 bytes to shared memory, or zeros if they are not there.
INLINE void copy_async(u32 to, const void* from, bool is_there = true) {
  copy_async_part<16>(to, from, is_there ? 16 : 0);
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PendingGroups>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PendingGroups) : "memory");
}

/// Tensor cores would cut the low bits off instead.
INLINE void round_to_tf32(u32 (&fragment)[4]) {
#pragma unroll
  for (u32& bits : fragment)
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
}

/// Adds a GEMM of 16 rows and 16 columns to eight sums: those of columns 0 to 7, then 8 to 15.
INLINE void multiply_add(Accumulator* sums, const u32 (&a)[4], const u32 (&b)[4]) {
  mma_sync(sums, a, b);
  mma_sync(sums + 4, a, b + 2);
}
