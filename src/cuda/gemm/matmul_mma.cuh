// Batched GEMMs with any strides on mma.sync, for sm_75 and later.
//
// Config: tile_rows, tile_columns, warps_down, warps_across, stages, k_bytes, staged_columns, and
// the structs A and B, each with is_k_major, sure_copy_bytes and may_be_aligned.
#include "cuda/gemm/ampere.cuh"
#include "cuda/gemm/matmul_epilogue.cuh"

constexpr int threads = Config::warps_down * Config::warps_across * warp_size;
constexpr int warp_rows = Config::tile_rows / Config::warps_down;
constexpr int warp_columns = Config::tile_columns / Config::warps_across;
constexpr int element_bytes = sizeof(Config::Left);
constexpr int k_block = Config::k_bytes / element_bytes;
constexpr int piece_elements = 16 / element_bytes;

/// `Lines` lines of a factor, and a block of K. In shared memory it keeps the orientation that it
/// has in global memory: a row is a line if it is K-major, and otherwise one position along K.
template <class Side, int Lines, bool IsRight>
class FactorTile {
 public:
  static constexpr int bytes = Lines * Config::k_bytes;

  INLINE FactorTile(const FactorParams& factor, const Place& corner, int first_line, int lines,
                    const KRange& range)
      : factor_(factor),
        first_(start_of_line<Config::Left>(factor, corner, first_line) +
               range.first * factor.k_stride),
        lines_left_(lines - first_line),
        k_size_(range.size) {}

  INLINE void load(char* tile, int block) const {
    if (Side::sure_copy_bytes == 16 || (Side::may_be_aligned && factor_.is_aligned)) {
      copy<16>(shared_address(tile), block);
    } else if constexpr (Side::sure_copy_bytes >= 4) {
      copy<Side::sure_copy_bytes>(shared_address(tile), block);
    } else {
      gather(tile, block);
    }
  }

  /// 16 lines from `line` on, and 32 bytes of K.
  static INLINE void fetch(u32 (&fragment)[4], const char* tile, int line, int slice) {
    if constexpr (Side::is_k_major) {
      const FragmentLane lane = IsRight ? FragmentLane::of_right() : FragmentLane::of_left();
      load_matrices(fragment,
                    shared_address(tile) + offset_of(line + lane.row, 2 * slice + lane.piece));
    } else if constexpr (element_bytes == 2) {
      const FragmentLane lane = IsRight ? FragmentLane::of_left() : FragmentLane::of_right();
      load_transposed_matrices(
          fragment, shared_address(tile) + offset_of(16 * slice + lane.row, line / 8 + lane.piece));
    } else {
      // ldmatrix transposes only 16-bit elements.
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int own_line = line + (IsRight ? i / 2 : i % 2) * 8 + threadIdx.x % warp_size / 4;
        const int k = 8 * slice + (IsRight ? i % 2 : i / 2) * 4 + threadIdx.x % 4;
        fragment[i] = reinterpret_cast<const u32*>(tile + offset_of(k, own_line / 4))[own_line % 4];
      }
    }
    if constexpr (element_bytes == 4) round_to_tf32(fragment);
  }

 private:
  static constexpr int rows = Side::is_k_major ? Lines : k_block;
  static constexpr int row_elements = Side::is_k_major ? k_block : Lines;
  // Longer rows are cut into panels, which lie one after the other.
  static constexpr int panel_pieces = smaller(row_elements / piece_elements, widest_row_bytes / 16);

  static INLINE u32 offset_of(int row, u32 piece) {
    return piece / panel_pieces * rows * panel_pieces * 16 +
           swizzled<panel_pieces * 16>(row, piece % panel_pieces);
  }

  /// `Count` neighbours in a row of the tile.
  template <int Count>
  struct Run {
    static constexpr int per_row = row_elements / Count;
    static constexpr int passes = ceil_div(rows * per_row, threads);

    INLINE Run(const FactorTile& tile, int block, int pass) {
      const u32 number = pass * threads + threadIdx.x;
      const int row = number / per_row;
      const int column = number % per_row * Count;
      const int line = Side::is_k_major ? row : column;
      const int k = block * k_block + (Side::is_k_major ? column : row);
      const int lines_left = tile.lines_left_ - line;
      const int k_left = tile.k_size_ - k;
      is_in_tile = rows * per_row % threads == 0 || row < rows;
      present = lines_left > 0 && k_left > 0 && is_in_tile
                    ? min(Side::is_k_major ? k_left : lines_left, Count)
                    : 0;
      from = tile.first_ + line * tile.factor_.line_stride + k * tile.factor_.k_stride;
      to = offset_of(row, column / piece_elements) + column % piece_elements * element_bytes;
    }

    bool is_in_tile;
    /// How many of them lie inside the matrix. The others become zeros.
    int present;
    const Config::Left* from;
    u32 to;
  };

  template <int Bytes>
  INLINE void copy(u32 tile, int block) const {
    using Copied = Run<Bytes / element_bytes>;
#pragma unroll 8
    for (int pass = 0; pass < Copied::passes; ++pass) {
      const Copied run(*this, block, pass);
      if (!run.is_in_tile) break;
      copy_async_part<Bytes>(tile + run.to, run.present > 0 ? run.from : first_,
                             run.present * element_bytes);
    }
  }

  /// For strides that cp.async cannot follow.
  INLINE void gather(char* tile, int block) const {
    constexpr int count = 4 / element_bytes;
    constexpr int together = smaller(Run<count>::passes, 16);
    const i64 stride = Side::is_k_major ? factor_.k_stride : factor_.line_stride;
#pragma unroll 1
    for (int first = 0; first < Run<count>::passes; first += together) {
      u32 words[together] = {};
#pragma unroll
      for (int pass = 0; pass < together; ++pass) {
        const Run<count> run(*this, block, first + pass);
#pragma unroll
        for (int i = 0; i < count; ++i) {
          const auto* bits = reinterpret_cast<const Config::Bits*>(run.from + i * stride);
          if (i < run.present) words[pass] |= u32{*bits} << 8 * element_bytes * i;
        }
      }
#pragma unroll
      for (int pass = 0; pass < together; ++pass) {
        const Run<count> run(*this, block, first + pass);
        if (run.is_in_tile) *reinterpret_cast<u32*>(tile + run.to) = words[pass];
      }
    }
  }

  const FactorParams& factor_;
  const Config::Left* first_;
  int lines_left_;
  int k_size_;
};

using LeftTile = FactorTile<Config::A, Config::tile_rows, false>;
using RightTile = FactorTile<Config::B, Config::tile_columns, true>;
using Sums = Accumulator[warp_rows / 16][warp_columns / 2];

INLINE void multiply_block(Sums& sums, const char* stage, int warp_row, int warp_column) {
#pragma unroll
  for (int slice = 0; slice < Config::k_bytes / 32; ++slice) {
    u32 a[warp_rows / 16][4];
#pragma unroll
    for (int m = 0; m < warp_rows / 16; ++m) LeftTile::fetch(a[m], stage, warp_row + 16 * m, slice);
#pragma unroll
    for (int n = 0; n < warp_columns / 16; ++n) {
      u32 b[4];
      RightTile::fetch(b, stage + LeftTile::bytes, warp_column + 16 * n, slice);
#pragma unroll
      for (int m = 0; m < warp_rows / 16; ++m) multiply_add(&sums[m][8 * n], a[m], b);
    }
  }
}

extern "C" __global__ void __launch_bounds__(threads)
    matmul_mma(const __grid_constant__ MatMulParams p, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(128) char shared[];
  const Place corner = Place::of_tile(p, blockIdx.x, Config::tile_rows, Config::tile_columns);
  const KRange range(p, k_block);
  const LeftTile left(p.a, corner, corner.row, p.rows, range);
  const RightTile right(p.b, corner, corner.column, p.columns, range);
  const int warp = threadIdx.x / warp_size;
  const int warp_row = warp / Config::warps_across * warp_rows;
  const int warp_column = warp % Config::warps_across * warp_columns;
  const auto stage_of = [&](u32 block) {
    return shared + block % Config::stages * (LeftTile::bytes + RightTile::bytes);
  };

  constexpr int lead = Config::stages - 1;
  Sums sums = {};
  const WarpEpilogue<Config::staged_columns> finisher(p, epilogue, shared);
  wait_for_previous_step();
#pragma unroll
  for (int m = 0; m < warp_rows / 16; ++m) {
    finisher.prefetch(corner.moved(warp_row + 16 * m, warp_column), warp_columns);
  }
#pragma unroll 1
  for (int block = -lead; block < range.blocks; ++block) {
    if (block >= 0) {
      wait_for_copies<lead - 1>();
      __syncthreads();
    }
    if (block + lead < range.blocks) {
      left.load(stage_of(block + lead), block + lead);
      right.load(stage_of(block + lead) + LeftTile::bytes, block + lead);
    }
    commit_copies();
    if (block >= 0) multiply_block(sums, stage_of(block), warp_row, warp_column);
  }

  __syncthreads();
#pragma unroll
  for (int m = 0; m < warp_rows / 16; ++m) {
    finisher.finish(sums[m], corner.moved(warp_row + 16 * m, warp_column));
  }
}
