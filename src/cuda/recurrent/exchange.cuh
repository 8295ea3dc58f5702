// Three ways for the blocks of a persistent recurrent kernel to give each other their units' state.
//
// In each round every block writes its piece to `outgoing()`, and calls `send` and then `receive`,
// which gives the whole state. A block sends only after it has read the round
// before, and needs every block's piece to go on, so none gets two rounds ahead: two buffers do.
#pragma once

#include "cuda/gemm/ampere.cuh"
#include "cuda/gemm/hopper.cuh"
#include "cuda/recurrent/params.cuh"

/// One block has all the units.
class BlockExchange {
 public:
  INLINE BlockExchange(char* shared, const PersistentParams&) : state_(shared) {}
  INLINE void start(int /*job*/) {}
  INLINE char* outgoing() const { return state_; }
  INLINE void send() const { __syncthreads(); }
  INLINE const char* receive() const { return state_; }
  INLINE void finish() const {}

 private:
  char* state_;
};

#if __CUDA_ARCH__ >= 900
/// The blocks form a cluster, and store into each other's shared memory.
class ClusterExchange {
 public:
  INLINE ClusterExchange(char* shared, const PersistentParams&) : shared_(shared) {
    if (threadIdx.x < 2) barrier(threadIdx.x).init(1);
    Barrier::publish_inits();
    sync_cluster();
  }

  INLINE void start(int /*job*/) {}
  INLINE char* outgoing() const { return shared_ + 2 * layout.state_bytes(); }

  INLINE void send() const {
    constexpr int vectors = layout.piece_bytes() / 16;
    constexpr int messages = layout.blocks * vectors;
    const Barrier done = barrier(round_ % 2);
    if (threadIdx.x == 0) done.arrive_expecting(layout.blocks * layout.piece_bytes());
    __syncthreads();
    const u32 rank = rank_in_cluster();
    const u32 piece = shared_address(buffer()) + rank * layout.piece_bytes();
#pragma unroll
    for (int first = 0; first < messages; first += layout.threads()) {
      const u32 message = first + threadIdx.x;
      if (first + layout.threads() > messages && message >= messages) break;
      const u32 vector = message % vectors;
      const auto words = load<4>(reinterpret_cast<const float*>(outgoing()) + 4 * vector);
      // Each block starts with another receiver, so that none gets all pieces at once.
      send_to_block((rank + message / vectors) % layout.blocks, piece + 16 * vector, words.items,
                    done);
    }
  }

  INLINE const char* receive() {
    const char* state = buffer();
    barrier(round_ % 2).wait(round_ / 2 % 2);
    ++round_;
    return state;
  }

  /// No block may end while its stores are under way.
  INLINE void finish() const { sync_cluster(); }

 private:
  INLINE char* buffer() const { return shared_ + round_ % 2 * layout.state_bytes(); }
  INLINE Barrier barrier(u32 which) const {
    return {shared_address(outgoing()) + layout.piece_bytes() + 8 * which};
  }

  char* shared_;
  u32 round_ = 0;
};
#endif

/// The pieces go through L2, and a counter says how many have been written. The launch is
/// cooperative, so all the blocks that wait for each other are resident.
class GridExchange {
 public:
  INLINE GridExchange(char* shared, const PersistentParams& p) : state_(shared), p_(p) {}

  INLINE void start(int job) {
    counter_ = p_.counters + job * counter_stride;
    buffers_ = p_.pieces + i64(job) * 2 * all_bytes;
    round_ = 0;
  }

  INLINE char* outgoing() const {
    return buffer() + blockIdx.x % layout.blocks * layout.piece_bytes();
  }

  INLINE void send() const {
    __syncthreads();
    if (threadIdx.x > 0) return;
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter_) : "memory");
  }

  INLINE const char* receive() {
    const char* pieces = buffer();
    ++round_;
    if (threadIdx.x == 0) wait_for_count(round_ * layout.blocks);
    __syncthreads();
    return layout.is_direct ? pieces : copied(pieces);
  }

  INLINE void finish() const {}

 private:
  static constexpr int all_bytes = layout.blocks * layout.piece_bytes();

  INLINE const char* copied(const char* pieces) const {
#pragma unroll 4
    for (int offset = 16 * threadIdx.x; offset < all_bytes; offset += 16 * layout.threads()) {
      copy_async_part<16>(shared_address(state_) + offset, pieces + offset, 16);
    }
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
    return state_;
  }

  INLINE char* buffer() const { return buffers_ + round_ % 2 * all_bytes; }

  /// A wait takes a few polls. After seconds of them, an error is better than a hung GPU.
  INLINE void wait_for_count(u32 wanted) const {
    constexpr int most_polls = 1 << 24;
#pragma unroll 1
    for (int poll = 0; poll < most_polls; ++poll) {
      u32 count;
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter_) : "memory");
      if (int(count - wanted) >= 0) return;
    }
    __trap();
  }

  char* state_;
  const PersistentParams& p_;
  u32* counter_;
  char* buffers_;
  u32 round_;
};
