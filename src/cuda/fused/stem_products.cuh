// The products of a stem, from a patch of its input in shared memory, which is channels last. A
// line of taps is then contiguous, and is the K of a few products for a line of 16 results.
//
// Config: as in stem.cuh.
#pragma once

#include "cuda/gemm/ampere.cuh"
#include "cuda/gemm/hopper.cuh"

constexpr int pixel_bytes = Config::pixel_channels * sizeof(Config::Input);
constexpr int line_bytes = Config::patch_width * pixel_bytes;
/// Of eight values each, in a line of taps. Their weights are zeros beyond its end.
constexpr int line_pieces = ceil_div(Config::kernel_x * pixel_bytes, 16);

/// A thread's operands for one line of taps: by piece, and by upper and lower row.
INLINE void load_line(u32* left, const char* line) {
  constexpr int row_words = Config::stride_x * pixel_bytes / 4;
  const u32* start = reinterpret_cast<const u32*>(line) + threadIdx.x % warp_size / 4 * row_words +
                     threadIdx.x % 4;
#pragma unroll
  for (int i = 0; i < 2 * line_pieces; ++i) left[i] = start[i / 2 * 4 + i % 2 * 8 * row_words];
}

#ifdef WGMMA

/// Each warp makes all the filters of one line, with the weights in shared memory.
class Products {
  static constexpr int slices = ceil_div(Config::kernel_y * line_pieces, 2);
  static constexpr int slice_bytes = Config::groups * filter_group * 32;

 public:
  static constexpr int warp_groups = Config::groups;
  static constexpr int shared_bytes = slices * slice_bytes;

  /// A barrier must follow.
  INLINE Products(const void* weights, int /*first_group*/, char* memory)
      : weights_(matrix_descriptor<32>(shared_address(memory))) {
    for (int i = threadIdx.x; i < shared_bytes / 16; i += Config::warps * warp_size) {
      reinterpret_cast<int4*>(memory)[i] = static_cast<const int4*>(weights)[i];
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  INLINE void multiply(float (&sums)[1][16 * warp_groups], const char* first_line) const {
    u32 left[slices][4] = {};
#pragma unroll
    for (int y = 0; y < Config::kernel_y; ++y) {
      load_line(left[0] + 2 * y * line_pieces, first_line + y * line_bytes);
    }
    pin_sums(left);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      wgmma<false>(sums[0], left[slice], weights_ + slice * slice_bytes / 16, slice > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_sums(sums);
  }

 private:
  u64 weights_;
};

#else

/// Each warp keeps the weights of 32 filters in registers.
class Products {
 public:
  static constexpr int warp_groups = 1;
  static constexpr int shared_bytes = 0;

  INLINE Products(const void* weights, int first_group, char* /*memory*/) {
    constexpr int count = Config::kernel_y * 4 * line_pieces;
    const u32* from = static_cast<const u32*>(weights) + first_group * count * warp_size +
                      threadIdx.x % warp_size;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      weights_[i / line_pieces / 4][i / line_pieces % 4][i % line_pieces] = from[i * warp_size];
    }
  }

  /// Neighbouring lines of results share most of their lines of input, so each is loaded once.
  INLINE void multiply(float (&sums)[Config::lines_at_once][16], const char* first_line) const {
    constexpr int span = (Config::lines_at_once - 1) * Config::stride_y + Config::kernel_y;
#pragma unroll
    for (int down = 0; down < span; ++down) {
      u32 left[2 * line_pieces];
      load_line(left, first_line + down * line_bytes);
#pragma unroll
      for (int line = 0; line < Config::lines_at_once; ++line) {
        const int tap_y = down - line * Config::stride_y;
        if (tap_y >= 0 && tap_y < Config::kernel_y) add_line(sums[line], left, weights_[tap_y]);
      }
    }
  }

 private:
  static INLINE void add_line(float (&sums)[16], const u32 (&left)[2 * line_pieces],
                              const u32 (&right)[4][line_pieces]) {
#pragma unroll
    for (int piece = 0; piece < line_pieces; piece += 2) {
      const u32* a = left + 2 * piece;
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        if (piece + 1 < line_pieces) {
          mma_sync(sums + 4 * n, {a[0], a[1], a[2], a[3]}, right[n] + piece);
        } else {
          multiply_eight<Config::Input>(sums + 4 * n, a[0], a[1], right[n][piece]);
        }
      }
    }
  }

  /// By line of taps, by eight filters, and by piece.
  u32 weights_[Config::kernel_y][4][line_pieces];
};

#endif
