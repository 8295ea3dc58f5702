// Asynchronous copies to shared memory, which sm_80 brought. On sm_75 they pass through registers.
#pragma once

#include "cuda/codegen/common.cuh"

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
