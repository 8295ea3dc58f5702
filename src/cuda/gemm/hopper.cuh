// The instructions of sm_90a: transaction barriers, the tensor copy engine, clusters and wgmma.
// Addresses in shared memory are 32-bit.
#pragma once

#include "cuda/codegen/common.cuh"

constexpr int warpgroup_size = 128;

struct alignas(64) TensorMap {
  char opaque[128];
};

INLINE u32 rank_in_cluster() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// The same place in the shared memory of another block of the cluster.
INLINE u32 in_block(u32 address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// True for one thread of that warp. Whole warps must call it. Unlike after a test of `threadIdx`,
/// the assembler knows that one thread goes on, and gives copies their operands without a detour.
INLINE bool is_elected_in_warp(int warp) {
  if (__shfl_sync(all_lanes, threadIdx.x / warp_size, 0) != warp) return false;
  u32 is_elected;
  asm volatile(
      "{ .reg .pred elected; elect.sync _|elected, 0xFFFFFFFF; selp.u32 %0, 1, 0, elected; }"
      : "=r"(is_elected));
  return is_elected;
}

INLINE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

struct Barrier {
  u32 address;

  INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  static INLINE void publish_inits() {
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async;" ::: "memory");
  }
  INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  INLINE void arrive_in_block(u32 rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank))
                 : "memory");
  }
  INLINE void arrive_expecting(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  /// Waits for the end of a phase of this parity. A new barrier counts as having ended an odd one.
  INLINE void wait(u32 parity) const {
    asm volatile(
        "{ .reg .pred is_done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 is_done, [%0], %1;\n"
        "@!is_done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// For a ring whose stages are `filled` by one thread and `emptied` by some warps.
template <int Stages, class Layout>
INLINE void init_ring_barriers(const Layout& shared, int consumer_warps) {
  for (int stage = 0; stage < Stages; ++stage) {
    shared.filled(stage).init(1);
    shared.emptied(stage).init(consumer_warps);
  }
}

/// A place in a ring of `Stages` buffers, and the parity of its barriers' current phase.
template <int Stages>
struct RingPosition {
  int stage = 0;
  u32 parity = 0;

  INLINE void advance() {
    if (++stage < Stages) return;
    stage = 0;
    parity ^= 1;
  }
  INLINE void skip(int count) {
    parity ^= (stage + count) / Stages & 1;
    stage = (stage + count) % Stages;
  }
};

INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

INLINE void prefetch_bulk_to_l2(const void* from, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

/// Each block fetches a share, so the next layer finds its weights in the cache.
INLINE void prefetch_next_weights(const ConvParams& p) {
  const u32 share = (p.next_weight_bytes / gridDim.x / 128 + 1) * 128;
  const u32 start = blockIdx.x * share;
  const u32 end = min(start + share, p.next_weight_bytes & ~15u);
  if (start < end)
    prefetch_bulk_to_l2(static_cast<const char*>(p.next_weights) + start, end - start);
}

INLINE void copy_bulk(u32 to, const void* from, u32 bytes, Barrier done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(done.address)
      : "memory");
}

/// Copies to the same place, and signals the same barrier, in the first `Blocks` of the cluster.
template <int Blocks>
INLINE void multicast_bulk(u32 to, const void* from, u32 bytes, Barrier done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(done.address), "h"(u16((1 << Blocks) - 1))
      : "memory");
}

INLINE void copy_tile(u32 to, const TensorMap& map, int column, int row, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(to),
      "l"(&map), "r"(column), "r"(row), "r"(done.address)
      : "memory");
}

INLINE void copy_box(u32 to, const TensorMap& map, int4 corner, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(done.address)
      : "memory");
}

/// The same with a fifth coordinate.
INLINE void copy_box(u32 to, const TensorMap& map, int4 corner, int outermost, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4, %5, %6}], [%7];" ::"r"(to),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(outermost),
      "r"(done.address)
      : "memory");
}

/// Copies one tap of the windows that follow the one whose corner is at `corner`.
INLINE void copy_windows(u32 to, const TensorMap& map, int channel, Pixel corner, u16 across,
                         u16 down, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(channel), "r"(corner.x), "r"(corner.y), "r"(corner.image), "r"(done.address),
      "h"(across), "h"(down)
      : "memory");
}

/// The same in a volume, where the window starts at the plane `front`.
INLINE void copy_windows(u32 to, const TensorMap& map, int channel, Pixel corner, int front,
                         u16 across, u16 down, u16 behind, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4, %5, %6}], [%7], {%8, %9, %10};" ::"r"(to),
      "l"(&map), "r"(channel), "r"(corner.x), "r"(corner.y), "r"(front), "r"(corner.image),
      "r"(done.address), "h"(across), "h"(down), "h"(behind)
      : "memory");
}

/// Writes four floats to a block of the cluster, and counts them on that block's barrier.
INLINE void send_to_block(u32 rank, u32 to, const float* values, Barrier done) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
      "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(in_block(to, rank)),
      "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]),
      "r"(in_block(done.address, rank))
      : "memory");
}

/// Describes swizzled rows to wgmma. Adding to the result moves it by units of 16 bytes.
/// Where rows run across K, a tile that is wider than a row has panels `PanelBytes` apart.
template <int RowBytes, int PanelBytes = 16>
INLINE u64 matrix_descriptor(u32 address) {
  constexpr u64 swizzle = u64{RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3} << 62;
  constexpr u64 between_groups_of_eight = u64{8 * RowBytes / 16} << 32;
  return swizzle | between_groups_of_eight | u64{PanelBytes / 16} << 16 | (address & 0x3FFFF) >> 4;
}

INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PendingGroups>
INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PendingGroups) : "memory");
}

/// Keeps the compiler from moving uses of sums across a wait for the products that write them.
INLINE void pin_sums(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
INLINE void pin_sums(u32& pair) { asm volatile("" : "+r"(pair)::"memory"); }
INLINE void pin_sums(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }

template <class T, int Count>
INLINE void pin_sums(T (&sums)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) pin_sums(sums[i]);
}

template <int Registers>
INLINE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
INLINE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}
