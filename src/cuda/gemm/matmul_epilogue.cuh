// Finishes a warp's tensor-core sums with the generated `Epilogue` of a batched GEMM.
//
// The sums pass through shared memory, so that neighbouring lanes write neighbouring elements.
#pragma once

#include "cuda/gemm/matmul_places.cuh"

/// For 16 rows of `Columns` sums at a time.
template <int Columns>
class WarpEpilogue {
 public:
  static constexpr int staged_sums = 16 * Columns;

  /// `memory` has room for the staged sums of each warp.
  INLINE WarpEpilogue(const MatMulParams& p, const Epilogue& epilogue, void* memory)
      : p_(p),
        epilogue_(epilogue),
        staged_(static_cast<Accumulator*>(memory) + threadIdx.x / warp_size * staged_sums) {}

  /// Starts the operands of `columns` results in 16 rows on their way, ahead of the products.
  INLINE void prefetch(const Place& corner, int columns) const {
    constexpr int line_elements = 32;
    const int lane = threadIdx.x % warp_size;
    for (int column = lane / 16 * line_elements; column < columns; column += 2 * line_elements) {
      const Place place = corner.moved(lane % 16, column);
      if (place.is_inside(p_)) epilogue_.prefetch(place);
    }
  }

  /// `sums` are 16 rows from `corner` on, as the tensor cores leave them.
  template <int Count>
  INLINE void finish(const Accumulator (&sums)[Count], const Place& corner) const {
#pragma unroll
    for (int column = 0; column < 2 * Count; column += Columns) {
      const Place start = corner.moved(0, column);
      if (!start.is_inside(p_)) break;
      stage(sums + column / 2);
      if (Epilogue::best_width == Epilogue::sure_width || p_.allows_best_width) {
        write<Epilogue::best_width>(start);
      } else {
        write<Epilogue::sure_width>(start);
      }
    }
  }

 private:
  /// Rows permute their pieces of four sums, so that neither side meets bank conflicts.
  INLINE Accumulator* staged(u32 row, u32 column) const {
    constexpr u32 pieces = Columns / 4;
    const u32 piece = column / 4;
    const u32 permuted = piece ^ (row % 4 * 2 + (row * pieces + piece) / 8 % 2) % pieces;
    return staged_ + row * Columns + permuted * 4 + column % 4;
  }

  INLINE void stage(const Accumulator* sums) const {
    const int lane = threadIdx.x % warp_size;
    __syncwarp();
#pragma unroll
    for (int pair = 0; pair < Columns / 4; ++pair) {
      const Accumulator values[] = {sums[2 * pair], sums[2 * pair + 1]};
      store(staged(lane / 4 + pair % 2 * 8, pair / 2 * 8 + lane % 4 * 2), values);
    }
    __syncwarp();
  }

  template <int Width>
  INLINE void read(u32 row, u32 column, Accumulator (&sums)[Width]) const {
    constexpr int at_once = smaller(Width, 4);
#pragma unroll
    for (int start = 0; start < Width; start += at_once) {
      const auto piece = load<at_once>(staged(row, column + start));
#pragma unroll
      for (int i = 0; i < at_once; ++i) sums[start + i] = piece[i];
    }
  }

  template <int Width>
  INLINE void write(const Place& start) const {
    constexpr int passes = staged_sums / (warp_size * Width);
    // The operands of these passes are fetched together, so that their latencies overlap.
    constexpr int together = smaller(passes, 4);
    const auto element = [](int pass) -> u32 {
      return (pass * warp_size + threadIdx.x % warp_size) * Width;
    };
    const auto place_of = [&](int pass) {
      return start.moved(element(pass) / Columns, element(pass) % Columns);
    };
#pragma unroll 1
    for (int first = 0; first < passes; first += together) {
      Epilogue::Operands<Width> operands[together];
      Accumulator sums[together][Width];
#pragma unroll
      for (int i = 0; i < together; ++i) {
        // Places beyond the edges read a valid one instead, which spares the loads their branches.
        Place place = place_of(first + i);
        place.row = min(place.row, p_.rows - 1);
        place.column = min(place.column, p_.columns - Width);
        operands[i] = epilogue_.load_operands<Width>(place);
      }
#pragma unroll
      for (int i = 0; i < together; ++i) {
        read(element(first + i) / Columns, element(first + i) % Columns, sums[i]);
      }
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const Place place = place_of(first + i);
        epilogue_.finish(sums[i], operands[i], place, place.is_inside(p_));
      }
    }
  }

  const MatMulParams& p_;
  const Epilogue& epilogue_;
  Accumulator* staged_;
};
