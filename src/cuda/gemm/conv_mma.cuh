// Convolution and GEMMs as an implicit GEMM on mma.sync, for sm_75 and later.
//
// Config: Input, tile_rows, tile_filters, warps_down, warps_across, stages, channels,
// kernel_depth, kernel_height, kernel_width, is_volume, is_pointwise, splits_k, teams. blockIdx.y
// is the group, and blockIdx.z the part of K. The teams of a block, by threadIdx.y, share out that
// part (sliced-K).
#include "cuda/gemm/ampere.cuh"
#include "cuda/gemm/split_k.cuh"
#include "cuda/gemm/tile_epilogue.cuh"
#include "cuda/gemm/weight_prefetch.cuh"

constexpr int threads = Config::warps_down * Config::warps_across * warp_size;
constexpr int warp_rows = Config::tile_rows / Config::warps_down;
constexpr int warp_filters = Config::tile_filters / Config::warps_across;
constexpr int plane_taps = Config::kernel_height * Config::kernel_width;
constexpr int k_size = Config::kernel_depth * plane_taps * Config::channels;
constexpr int k_bytes = k_size * sizeof(Config::Input);
constexpr int row_bytes = widest_row_bytes;
constexpr int blocks = ceil_div(k_bytes, row_bytes);

constexpr int input_bytes = Config::tile_rows * row_bytes;
constexpr int stage_bytes = input_bytes + Config::tile_filters * row_bytes;
// A shallow GEMM leaves the later 16-byte pieces of each row untouched.
constexpr int pieces = k_bytes <= 32 ? 2 : k_bytes <= 64 ? 4 : 8;
constexpr int rows_per_pass = threads / pieces;
/// Of 32 bytes of K each, in a block.
constexpr int slices = smaller(ceil_div(k_bytes, 32), row_bytes / 32);
/// Where the copies of the weights start. Through registers they need all the time that there is.
constexpr int weight_slice = __CUDA_ARCH__ >= 800 ? 1 : 0;

constexpr bool is_whole_pass(int pass, int rows) { return (pass + 1) * rows_per_pass <= rows; }

/// Where a thread's piece goes. The swizzle repeats from pass to pass.
INLINE u32 place_in_pass() {
  static_assert(rows_per_pass % 8 == 0);
  return swizzled<row_bytes>(threadIdx.x / pieces, threadIdx.x % pieces);
}

class InputLoader {
 public:
  static constexpr int passes = ceil_div(Config::tile_rows, rows_per_pass);
  using Copies = StageCopies<passes>;

  INLINE InputLoader(const ConvParams& p, int first_row) : p_(p) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int row = min(first_row + tile_row(pass), p.rows - 1);
      i64 offset = row * p.input_strides[2];
      if constexpr (!Config::is_pointwise) {
        const Pixel pixel = Pixel::of_row(row, p.y.output, p.x.output);
        top_[pass] = pixel.y * p.y.stride - p.y.pad_before;
        left_[pass] = pixel.x * p.x.stride - p.x.pad_before;
        int plane = pixel.image;
        if constexpr (Config::is_volume) {
          front_[pass] = pixel.image % p.z.output * p.z.stride - p.z.pad_before;
          plane = pixel.image / p.z.output * p.z.input + front_[pass];
        }
        offset = plane * p.input_strides[0] + top_[pass] * p.input_strides[1] +
                 left_[pass] * p.input_strides[2];
      }
      corner_[pass] =
          static_cast<const Config::Input*>(p.input) + offset + blockIdx.y * Config::channels;
    }
  }

  INLINE Copies load(u32 stage, int block) const {
    Copies copies;
    const int piece = threadIdx.x % pieces;
    const int k = (block * row_bytes + piece * 16) / int{sizeof(Config::Input)};
    const int tap = Config::is_pointwise ? 0 : k / Config::channels;
    const int behind = Config::is_volume ? tap / plane_taps * p_.z.dilation : 0;
    const int down =
        (Config::is_volume ? tap % plane_taps : tap) / Config::kernel_width * p_.y.dilation;
    const int across = tap % Config::kernel_width * p_.x.dilation;
    const i64 offset = behind * p_.input_strides[0] + down * p_.input_strides[1] +
                       across * p_.input_strides[2] + (k - tap * Config::channels);
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (!is_whole_pass(pass, Config::tile_rows) && tile_row(pass) >= Config::tile_rows) break;
      bool is_there = k_bytes % row_bytes == 0 || k < k_size;
      if constexpr (!Config::is_pointwise) {
        is_there = is_there && is_within(top_[pass] + down, p_.y.input) &&
                   is_within(left_[pass] + across, p_.x.input);
      }
      if constexpr (Config::is_volume) {
        is_there = is_there && is_within(front_[pass] + behind, p_.z.input);
      }
      copies.start(pass, stage + place_in_pass() + pass * rows_per_pass * row_bytes,
                   is_there ? corner_[pass] + offset : p_.input, is_there ? 16 : 0);
    }
    return copies;
  }

 private:
  static INLINE int tile_row(int pass) { return pass * rows_per_pass + threadIdx.x / pieces; }

  const ConvParams& p_;
  const Config::Input* corner_[passes];
  int front_[passes];
  int top_[passes];
  int left_[passes];
};

constexpr int weight_passes = ceil_div(Config::tile_filters, rows_per_pass);
using WeightCopies = StageCopies<weight_passes>;

INLINE WeightCopies load_weights(const ConvParams& p, u32 stage, int block, int first_filter) {
  WeightCopies copies;
  const i64 first_row = (i64(blockIdx.y) * blocks + block) * p.padded_filters + first_filter;
  const char* source =
      static_cast<const char*>(p.weights) + first_row * row_bytes + place_in_pass();
#pragma unroll
  for (int pass = 0; pass < weight_passes; ++pass) {
    const int row = pass * rows_per_pass + threadIdx.x / pieces;
    if (!is_whole_pass(pass, Config::tile_filters) && row >= Config::tile_filters) break;
    const int offset = pass * rows_per_pass * row_bytes;
    copies.start(pass, stage + input_bytes + place_in_pass() + offset, source + offset);
  }
  return copies;
}

using Finisher = TileEpilogue<warp_rows / 16, warp_filters / filter_group, 32, SuccessiveRows<16>>;

constexpr int team_bytes = Config::stages * stage_bytes;

INLINE int team_number() { return Config::teams > 1 ? threadIdx.y : 0; }

INLINE void sync_team() {
  if constexpr (Config::teams == 1) return __syncthreads();
  asm volatile("bar.sync %0, %1;" ::"r"(1 + team_number()), "n"(threads) : "memory");
}

/// Leaves the sums of all teams with the first.
template <int Blocks, int Count>
INLINE void gather_teams(Accumulator (&sums)[Blocks][Count], char* shared) {
  constexpr int vectors = Blocks * Count / 4;
  static_assert(16 * vectors * threads <= team_bytes);
  auto* own = reinterpret_cast<Accumulator(*)[4]>(sums);
  const auto place = [&](int team, int v) {
    return reinterpret_cast<Accumulator*>(shared + team * team_bytes) +
           4 * (v * threads + threadIdx.x);
  };
#pragma unroll
  for (int v = 0; v < vectors && team_number() > 0; ++v) store(place(team_number(), v), own[v]);
  __syncthreads();
#pragma unroll
  for (int i = vectors; i < Config::teams * vectors && team_number() == 0; ++i) {
    const auto part = load<4>(place(i / vectors, i % vectors));
#pragma unroll
    for (int j = 0; j < 4; ++j) own[i % vectors][j] += part[j];
  }
}

extern "C" __global__ void __launch_bounds__(threads* Config::teams)
    conv_mma(const __grid_constant__ ConvParams p, const __grid_constant__ Epilogue epilogue,
             const SplitKParams split) {
  extern __shared__ __align__(128) char shared[];
  const auto stage_of = [base = shared_address(shared) + team_number() * team_bytes](int block) {
    return base + block % Config::stages * stage_bytes;
  };
  const u32 tiles_across = ceil_div(p.filters, Config::tile_filters);
  const u32 tile = block_number(p.is_reversed);
  const int first_row = tile / tiles_across * Config::tile_rows;
  const int first_filter = tile % tiles_across * Config::tile_filters;
  const int warp = threadIdx.x / warp_size;
  const int warp_row = warp / Config::warps_across * warp_rows;
  const int warp_filter = warp % Config::warps_across * warp_filters;

  const u32 parts = (Config::splits_k ? gridDim.z : 1) * Config::teams;
  const u32 part = (Config::splits_k ? blockIdx.z : 0) * Config::teams + team_number();
  const int first_block = blocks * part / parts;
  const int own_blocks = blocks * (part + 1) / parts - first_block;

  // Where everything fits, no stage is reused, and all can be filled at once.
  constexpr int lead = blocks <= Config::stages ? blocks : Config::stages - 1;
#pragma unroll
  for (int block = 0; block < lead; ++block) {
    if (block < own_blocks)
      load_weights(p, stage_of(block), first_block + block, first_filter).land();
  }
  const InputLoader input(p, first_row);
  const ConcurrentGroupMember member(p.follows_in_group);
#pragma unroll
  for (int block = 0; block < lead; ++block) {
    if (block < own_blocks) input.load(stage_of(block), first_block + block).land();
    commit_copies();
  }
  if (blockIdx.y == 0 && part == 0) prefetch_next_weights_by_block(p);

  const int group_start = blockIdx.y * p.filters;
  Finisher finisher(epilogue, {first_row + warp_row, p.rows},
                    group_start + first_filter + warp_filter, group_start + p.filters);
  Finisher::Sums sums = {};
  // Fragments are loaded a slice ahead of their products, across the barrier too.
  WarpFragments<Config::Input, row_bytes, warp_rows / 16, warp_filters / 16> fragments[2];
  const auto load_fragments = [&](u32 stage, int slice) {
    fragments[slice % 2].load(stage, warp_row, 16, stage + input_bytes, warp_filter, slice);
  };
  u32 current = stage_of(0);
  u32 filling = stage_of(lead);
  wait_for_copies<lead - 1>();
  sync_team();
  load_fragments(current, 0);
#pragma unroll 1
  for (int block = 0; block < own_blocks; ++block) {
    const int next = block + lead;
    const bool has_next = blocks > lead && next < own_blocks;
    WeightCopies weight_copies;
    InputLoader::Copies input_copies;
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      if (slice + 1 < slices) {
        load_fragments(current, slice + 1);
      } else if constexpr (blocks > 1) {
        weight_copies.land();
        input_copies.land();
        commit_copies();
        wait_for_copies<lead - 1>();
        sync_team();
        filling = current;
        current = block + 1 == own_blocks || current == stage_of(Config::stages - 1)
                      ? stage_of(0)
                      : current + stage_bytes;
        load_fragments(current, 0);
      }
      if (slice == 0 && has_next) input_copies = input.load(filling, first_block + next);
      if (slice == weight_slice && has_next) {
        weight_copies = load_weights(p, filling, first_block + next, first_filter);
      }
      fragments[slice % 2].multiply(sums);
    }
  }
  if constexpr (Config::teams > 1) {
    sync_team();
    gather_teams(sums, shared);
    if (team_number() > 0) return;
  }
  const u32 slot = blockIdx.x * (threads / warp_size) + warp;
  if (Config::splits_k && gridDim.z > 1 && !gather_parts(sums, split, slot, blockIdx.z, gridDim.z))
    return;
  finisher.finish(sums);
}
