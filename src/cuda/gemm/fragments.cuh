// How the tensor cores' operands lie in shared memory, and how a warp fetches them.
#pragma once

#include "cuda/codegen/common.cuh"

/// The offset of a 16-byte piece. Rows permute theirs, so that columns avoid bank conflicts.
template <int RowBytes>
INLINE u32 swizzled(int row, int piece) {
  return row * RowBytes + (piece ^ u32(row) / (widest_row_bytes / RowBytes) % (RowBytes / 16)) * 16;
}

/// Tensor cores would cut the low bits off instead.
INLINE u32 rounded_to_tf32(float value) {
  u32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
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

/// Transposes the words of four neighbouring lanes: pairs of columns become runs of eight, and
/// back.
INLINE void trade(u32 (&words)[4]) {
  for (int distance = 1; distance < 4; distance *= 2) {
    for (int i = 0; i < 4; ++i) {
      if (i & distance) continue;
      const bool is_upper = threadIdx.x & distance;
      u32& low = words[i];
      u32& high = words[i + distance];
      const u32 traded = __shfl_xor_sync(all_lanes, is_upper ? low : high, distance);
      low = is_upper ? traded : low;
      high = is_upper ? high : traded;
    }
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
