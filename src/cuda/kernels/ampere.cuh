// The instructions that sm_80 brought: asynchronous copies, and 16x8x16 products of halves.
#pragma once

#include "common.cuh"

/// Copies 16 bytes to shared memory, or zeros if they are not there.
INLINE void copy_async(u32 to, const void* from, bool is_there = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(is_there ? 16 : 0)
               : "memory");
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PendingGroups>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PendingGroups) : "memory");
}

/// Four 8x8 matrices. Each lane gives the address of one row.
INLINE void load_matrices(u32 (&fragment)[4], u32 address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(address)
               : "memory");
}

INLINE void load_transposed_matrices(u32 (&fragment)[4], u32 address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(address)
               : "memory");
}

/// Adds a 16x16 times 16x16 product to eight sums: those of columns 0 to 7, then 8 to 15.
INLINE void multiply_add(float* sums, const u32 (&a)[4], const u32 (&b)[4]) {
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float* sum = sums + 4 * side;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * side]), "r"(b[2 * side + 1]));
  }
}

/// Which row, and which 16-byte piece of it, a lane addresses in a 16x16 block.
struct FragmentLane {
  int row;
  int piece;

  /// For A, and for a B that is stored depth by columns and loaded transposed.
  static INLINE FragmentLane of_left() {
    return {int(threadIdx.x % 16), int(threadIdx.x / 16 % 2)};
  }
  /// For a B that is stored columns by depth.
  static INLINE FragmentLane of_right() {
    return {int(threadIdx.x % 8 + threadIdx.x / 16 % 2 * 8), int(threadIdx.x / 8 % 2)};
  }
};
