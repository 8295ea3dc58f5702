// A depthwise convolution with the 1x1 layer before it, the one after it, or both, as in
// MobileNet's inverted residuals, on mma.sync.
//
// A block makes a patch of pixels, 32 of the wide channels at a time. The expansion writes those
// to shared memory for the patch and its halo. The depthwise layer runs on the tensor cores too,
// with a diagonal matrix for each tap, so its results are the projection's operands as they lie in
// registers. Several blocks may share out the channels, and add up their parts of the projection.
//
// Config: Input, input_channels, channels, tile_filters, has_expansion, has_projection, the
// window's kernel, stride and dilation in y and x, tile_height, tile_width, warps, stages,
// resident_blocks, cluster_size, may_split, and the halo's layout: phase_width, line_pitch and
// plane_bytes. The `Epilogue`s of the first two layers are in `expansion` and `depthwise`.
#include "cuda/fused/row_fragments.cuh"
#include "cuda/gemm/ampere.cuh"
#include "cuda/gemm/cluster_split_k.cuh"
#include "cuda/gemm/split_k.cuh"
#include "cuda/gemm/weight_prefetch.cuh"

constexpr int threads = Config::warps * warp_size;
constexpr int chunk_channels = 32;
/// Of 8 channels each.
constexpr int chunk_pieces = 4;
constexpr int chunks = ceil_div(Config::channels, chunk_channels);
constexpr int taps = Config::kernel_y * Config::kernel_x;
constexpr int row_bytes = RowFragments::row_bytes;

constexpr int tile_pixels = Config::tile_height * Config::tile_width;
/// Blocks of 16 pixels. Further warps only help with the expansion.
constexpr int warp_blocks = ceil_div(tile_pixels, 16 * Config::warps);
constexpr int output_threads = ceil_div(tile_pixels, 16 * warp_blocks) * warp_size;
constexpr int groups = Config::tile_filters / filter_group;

constexpr int halo_height =
    (Config::tile_height - 1) * Config::stride_y + (Config::kernel_y - 1) * Config::dilation_y + 1;
constexpr int halo_width =
    (Config::tile_width - 1) * Config::stride_x + (Config::kernel_x - 1) * Config::dilation_x + 1;
constexpr int halo_bytes = chunk_pieces * Config::plane_bytes;
constexpr int halo_buffers = Config::has_expansion ? smaller(Config::stages, 2) : Config::stages;

constexpr int input_bytes = Config::input_channels * sizeof(Config::Input);
constexpr int input_blocks = Config::has_expansion ? ceil_div(input_bytes, row_bytes) : 0;
constexpr int expansion_bytes = input_blocks * chunk_channels * row_bytes;
constexpr int projection_bytes = Config::has_projection ? Config::tile_filters * row_bytes : 0;
constexpr int stage_bytes = expansion_bytes + projection_bytes + ceil_div(taps, 2) * 2 * row_bytes;

/// The layout of shared memory. Chunks count from the block's first.
struct Shared {
  char* base;

  INLINE char* weights(u32 chunk) const { return base + chunk % Config::stages * stage_bytes; }
  INLINE char* halo(u32 chunk) const { return halos() + chunk % halo_buffers * halo_bytes; }
  INLINE char* halos() const { return base + Config::stages * stage_bytes; }
  INLINE Barrier sums_arrived() const { return {shared_address(partial_sums()) - 16}; }
  INLINE char* partial_sums() const { return halos() + halo_buffers * halo_bytes + 16; }
};

/// A halo has a plane for each piece. Pixels are sorted by their phase within the stride, so that
/// neighbouring outputs read neighbouring places for every tap.
constexpr u32 halo_offset(u32 y, u32 x) {
  const u32 phase = y % Config::stride_y * Config::stride_x + x % Config::stride_x;
  return 16 * (y / Config::stride_y * Config::line_pitch + phase * Config::phase_width +
               x / Config::stride_x);
}

/// A block's share of the work.
struct Patch {
  INLINE Patch(const ConvParams& p, u32 parts) {
    const u32 block = blockIdx.x / parts;
    part = blockIdx.x % parts;
    number = p.is_reversed ? gridDim.x / parts - 1 - block : block;
    corner = Pixel::of_row(number, ceil_div(p.y.output, Config::tile_height),
                           ceil_div(p.x.output, Config::tile_width));
    corner.y *= Config::tile_height;
    corner.x *= Config::tile_width;
    top = corner.y * Config::stride_y - p.y.pad_before;
    left = corner.x * Config::stride_x - p.x.pad_before;
    first_chunk = chunks * part / parts;
    own_chunks = chunks * (part + 1) / parts - first_chunk;
  }

  INLINE const Config::Input* input_at(const ConvParams& p, int y, int x) const {
    return static_cast<const Config::Input*>(p.input) + corner.image * p.input_strides[0] +
           y * p.input_strides[1] + x * p.input_strides[2];
  }

  /// The output row for one of a thread's rows of sums, or -1.
  INLINE int row_of(const ConvParams& p, u32 thread, u32 index) const {
    const u32 pixel = thread / warp_size * 16 * warp_blocks + 8 * index + thread % warp_size / 4;
    const int y = corner.y + pixel / Config::tile_width;
    const int x = corner.x + pixel % Config::tile_width;
    const bool is_there = pixel < tile_pixels && y < p.y.output && x < p.x.output;
    return is_there ? (corner.image * p.y.output + y) * p.x.output + x : -1;
  }

  INLINE int first_channel(int chunk) const { return (first_chunk + chunk) * chunk_channels; }

  u32 number;
  u32 part;
  Pixel corner;
  /// Of the halo, in the input.
  int top;
  int left;
  int first_chunk;
  int own_chunks;
};

struct OutputRows {
  INLINE OutputRows(const ConvParams& p, const Patch& patch) {
#pragma unroll
    for (int i = 0; i < 2 * warp_blocks; ++i) rows[i] = patch.row_of(p, threadIdx.x, i);
  }

  INLINE int operator[](int index) const { return rows[index]; }
  INLINE bool has(int index) const { return rows[index] >= 0; }
  INLINE int readable(int index) const { return max(rows[index], 0); }

  int rows[2 * warp_blocks];
};

INLINE void load_weights(const ConvParams& p, const Patch& patch, Shared shared, int chunk) {
  const char* from =
      static_cast<const char*>(p.weights) + (patch.first_chunk + chunk) * stage_bytes;
#pragma unroll
  for (int start = 0; start < stage_bytes; start += 16 * threads) {
    const int offset = start + 16 * threadIdx.x;
    if (offset >= stage_bytes) break;
    copy_async_part<16>(shared_address(shared.weights(chunk)) + offset, from + offset, 16);
  }
}

/// Without an expansion, the halo is the input itself.
INLINE void load_halo(const ConvParams& p, const Patch& patch, Shared shared, int chunk) {
  const int piece = threadIdx.x % chunk_pieces;
  const int channel = patch.first_channel(chunk) + 8 * piece;
  const u32 plane = shared_address(shared.halo(chunk)) + piece * Config::plane_bytes;
#pragma unroll
  for (int start = 0; start < halo_height * halo_width; start += threads / chunk_pieces) {
    const u32 pixel = start + threadIdx.x / chunk_pieces;
    if (pixel >= halo_height * halo_width) break;
    const int y = patch.top + pixel / halo_width;
    const int x = patch.left + pixel % halo_width;
    const bool is_there =
        channel < Config::channels && is_within(y, p.y.input) && is_within(x, p.x.input);
    copy_async_part<16>(plane + halo_offset(pixel / halo_width, pixel % halo_width),
                        is_there ? patch.input_at(p, y, x) + channel : p.input, is_there ? 16 : 0);
  }
}

/// The first 1x1 layer, for the pixels of the halo that lie in the image. Its input stays in
/// registers. The warps take turns with blocks of 16 such pixels.
class Expansion {
 public:
  INLINE Expansion(const ConvParams& p, const Patch& patch, const expansion::Epilogue& epilogue)
      : epilogue_(epilogue),
        top_(max(-patch.top, 0)),
        left_(max(-patch.left, 0)),
        width_(max(min(p.x.input - patch.left, halo_width) - left_, 0)),
        pixels_(width_ * max(min(p.y.input - patch.top, halo_height) - top_, 0)) {}

  /// Writes the zeros of the padding, which then stay.
  INLINE void clear(Shared shared) const {
    if (pixels_ == halo_height * halo_width) return;
    for (int i = threadIdx.x; i < halo_buffers * halo_bytes / 16; i += threads) {
      reinterpret_cast<int4*>(shared.halos())[i] = {};
    }
  }

  INLINE void load_input(const ConvParams& p, const Patch& patch) {
    constexpr u32 one = 1 << 20;
    const u32 reciprocal = ceil_div(one, max(width_, 1));
#pragma unroll
    for (int i = 0; i < 2 * blocks; ++i) {
      if (!has_block(i / 2)) break;
      const u32 pixel = min(pixel_of(i), pixels_ - 1);
      const u32 line = pixel * reciprocal / one;
      const int y = top_ + line;
      const int x = left_ + pixel - line * width_;
      places_[i] = halo_offset(y, x) + threadIdx.x % 4 * Config::plane_bytes;
      const Config::Input* row = patch.input_at(p, patch.top + y, patch.left + x);
#pragma unroll
      for (int k = 0; k < input_blocks; ++k) input_[i / 2][k].load<input_bytes>(i % 2, row, k);
    }
  }

  INLINE void load_columns(int first_channel) {
    const int channel = first_channel + threadIdx.x % 4 * run_length;
    columns_ = epilogue_.load_columns<run_length>(min(channel, Config::channels - run_length));
  }

  INLINE void write(const char* weights, char* halo) {
    float sums[blocks][16] = {};
    const FragmentLane lane = FragmentLane::of_right();
#pragma unroll
    for (int i = 0; i < input_blocks * RowFragments::slices * 2; ++i) {
      const int k = i / 4;
      const int slice = i / 2 % 2;
      const int row = k * chunk_channels + i % 2 * 16 + lane.row;
      u32 right[4];
      load_matrices(right,
                    shared_address(weights) + swizzled<row_bytes>(row, 2 * slice + lane.piece));
#pragma unroll
      for (int block = 0; block < blocks; ++block) {
        if (block > 0 && !has_block(block)) break;
        multiply_add(&sums[block][i % 2 * 8], input_[block][k].operands[slice], right);
      }
    }
    OverflowWatch watch;
#pragma unroll
    for (int i = 0; i < 2 * blocks; ++i) {
      if (!has_block(i / 2)) break;
      float run[run_length];
      gather_run(sums, i, 0, run);
      float results[run_length];
      epilogue_.compute(run, columns_, {}, results, true, watch);
      // Rows past the last pixel repeat it.
      store(reinterpret_cast<Config::Input*>(halo + places_[i]), results);
    }
    watch.report(epilogue_.fault);
  }

 private:
  static constexpr int blocks = ceil_div(halo_height * halo_width, 16 * Config::warps);

  static INLINE int first_pixel(int block) {
    return 16 * (block * Config::warps + threadIdx.x / warp_size);
  }
  static INLINE int pixel_of(int index) {
    return first_pixel(index / 2) + index % 2 * 8 + threadIdx.x % warp_size / 4;
  }
  INLINE bool has_block(int block) const { return first_pixel(block) < pixels_; }

  const expansion::Epilogue& epilogue_;
  int top_;
  int left_;
  int width_;
  int pixels_;
  u32 places_[2 * blocks];
  RowFragments input_[blocks][larger(input_blocks, 1)] = {};
  expansion::Epilogue::Columns<run_length> columns_;
};

/// The depthwise layer. A thread gets two neighbouring channels of each piece.
class Depthwise {
 public:
  INLINE explicit Depthwise(const depthwise::Epilogue& epilogue) : epilogue_(epilogue) {
    const FragmentLane lane = FragmentLane::of_left();
#pragma unroll
    for (int block = 0; block < warp_blocks; ++block) {
      const int first = 16 * (threadIdx.x / warp_size * warp_blocks + block);
      const u32 pixel = min(first + lane.row, tile_pixels - 1);
      places_[block] =
          16 * (pixel / Config::tile_width * Config::line_pitch + pixel % Config::tile_width);
    }
  }

  INLINE void load_columns(int first_channel) {
#pragma unroll
    for (int piece = 0; piece < chunk_pieces; ++piece) {
      const int channel = min(first_channel + 8 * piece, Config::channels - 8);
      columns_[piece] = epilogue_.load_columns<2>(channel + threadIdx.x % 4 * 2);
    }
  }

  /// `weights` are by two taps, by channel of a piece, by piece and by tap.
  INLINE void convolve(const char* weights, const char* halo, int first_channel,
                       const OutputRows& rows, RowFragments (&results)[warp_blocks]) const {
    const int channel = threadIdx.x % warp_size / 4;
    float sums[warp_blocks][chunk_pieces][4] = {};
    // Two taps make the K of one product.
#pragma unroll
    for (int tap = 0; tap < taps; tap += 2) {
      const auto pairs = load<4>(reinterpret_cast<const u32*>(weights) + 16 * tap + 4 * channel);
      const bool is_alone = tap + 1 == taps;
      const u32 apart = is_alone ? Config::plane_bytes : tap_offset(tap + 1) - tap_offset(tap);
      const u32 start =
          shared_address(halo) + tap_offset(tap) + FragmentLane::of_left().piece * apart;
#pragma unroll
      for (int i = 0; i < chunk_pieces * warp_blocks; ++i) {
        const int piece = i / warp_blocks;
        const int block = i % warp_blocks;
        if (is_alone && piece % 2 == 1) continue;
        u32 left[4];
        load_matrices(left, start + places_[block] + piece * Config::plane_bytes);
        const u32 right[] = {diagonal(pairs[piece], 0),
                             is_alone ? diagonal(pairs[piece | 1], 0) : diagonal(pairs[piece], 1)};
        if (is_alone) {
          multiply_eight<Config::Input>(sums[block][piece], left[0], left[1], right[0]);
          multiply_eight<Config::Input>(sums[block][piece | 1], left[2], left[3], right[1]);
        } else {
          mma_sync(sums[block][piece], left, right);
        }
      }
    }
    OverflowWatch watch;
#pragma unroll
    for (int i = 0; i < 2 * warp_blocks * chunk_pieces; ++i) {
      const int piece = i % chunk_pieces;
      const int row = i / chunk_pieces;
      const bool exists =
          Config::channels % chunk_channels == 0 || first_channel + 8 * piece < Config::channels;
      const float* own = sums[row / 2][piece] + row % 2 * 2;
      float pair[2];
      epilogue_.compute({own[0], own[1]}, columns_[piece], {}, pair, exists && rows.has(row),
                        watch);
      results[row / 2].word(row % 2, piece) =
          exists ? pack_pair<Config::Input>(pair[0], pair[1]) : 0;
    }
    watch.report(epilogue_.fault);
  }

  /// Where there is no projection.
  INLINE void store(RowFragments (&results)[warp_blocks], int first_channel,
                    const OutputRows& rows) const {
    const int channel = first_channel + threadIdx.x % 4 * run_length;
#pragma unroll
    for (int row = 0; row < 2 * warp_blocks; ++row) {
      Packed<Config::Input, run_length> run;
#pragma unroll
      for (int i = 0; i < chunk_pieces; ++i) run.pairs[i] = results[row / 2].word(row % 2, i);
      trade(run.pairs);
      if (!rows.has(row) || channel >= Config::channels) continue;
      *reinterpret_cast<decltype(run)*>(epilogue_.output + rows[row] * epilogue_.output_stride +
                                        channel) = run;
    }
  }

 private:
  static constexpr u32 tap_offset(int tap) {
    return halo_offset(tap / Config::kernel_x * Config::dilation_y,
                       tap % Config::kernel_x * Config::dilation_x);
  }

  /// The thread's two elements of a diagonal matrix, from one half of a pair of weights.
  static INLINE u32 diagonal(u32 pair, int half) {
    constexpr u32 zero = 0x44;
    const u32 column = threadIdx.x % warp_size / 4;
    const u32 weight = column / 2 != threadIdx.x % 4 ? zero : half == 0 ? 0x10 : 0x32;
    return __byte_perm(pair, 0, column % 2 == 0 ? zero << 8 | weight : weight << 8 | zero);
  }

  const depthwise::Epilogue& epilogue_;
  u32 places_[warp_blocks];
  depthwise::Epilogue::Columns<2> columns_[chunk_pieces];
};

using Finisher = TileEpilogue<warp_blocks, groups, 16, OutputRows>;
using SplitFinisher = ClusterEpilogue<Config::cluster_size, output_threads, warp_blocks, groups>;

INLINE void project(Finisher::Sums& sums, const RowFragments (&rows)[warp_blocks],
                    const char* weights) {
  const FragmentLane lane = FragmentLane::of_right();
#pragma unroll
  for (int i = 0; i < RowFragments::slices * 2 * groups; ++i) {
    const int slice = i / (2 * groups);
    const int n = i % (2 * groups);
    u32 right[4];
    load_matrices(right, shared_address(weights) +
                             swizzled<row_bytes>(16 * n + lane.row, 2 * slice + lane.piece));
#pragma unroll
    for (int block = 0; block < warp_blocks; ++block) {
      multiply_add(&sums[block][8 * n], rows[block].operands[slice], right);
    }
  }
}

/// The expansion runs a chunk ahead of the rest, so one barrier for each chunk is enough.
INLINE void run_chunks(const ConvParams& p, const Patch& patch, Shared shared, Expansion& expansion,
                       Depthwise& depthwise, const OutputRows& rows, Finisher::Sums& sums) {
  wait_for_copies<0>();
  if constexpr (Config::has_expansion) {
    __syncthreads();
    expansion.write(shared.weights(0), shared.halo(0));
    expansion.load_columns(patch.first_channel(1));
  }
#pragma unroll 1
  for (int chunk = 0; chunk < patch.own_chunks; ++chunk) {
    wait_for_copies<larger(Config::stages - 3, 0)>();
    __syncthreads();
    if (const int next = chunk + Config::stages - 1; chunk > 0 && next < patch.own_chunks) {
      load_weights(p, patch, shared, next);
      if constexpr (!Config::has_expansion) load_halo(p, patch, shared, next);
    }
    commit_copies();
    if (Config::has_expansion && chunk + 1 < patch.own_chunks) {
      expansion.write(shared.weights(chunk + 1), shared.halo(chunk + 1));
      expansion.load_columns(patch.first_channel(chunk + 2));
    }
    if (threadIdx.x >= output_threads) continue;
    const char* weights = shared.weights(chunk) + expansion_bytes;
    RowFragments results[warp_blocks];
    depthwise.convolve(weights + projection_bytes, shared.halo(chunk), patch.first_channel(chunk),
                       rows, results);
    depthwise.load_columns(patch.first_channel(chunk + 1));
    if constexpr (Config::has_projection) {
      project(sums, results, weights);
    } else {
      depthwise.store(results, patch.first_channel(chunk), rows);
    }
  }
}

/// `p` is the depthwise layer's, but has the first layer's input and the last one's filters.
extern "C" __global__ void __launch_bounds__(threads, Config::resident_blocks)
    separable(const __grid_constant__ ConvParams p,
              const __grid_constant__ expansion::Epilogue expansion_epilogue,
              const __grid_constant__ depthwise::Epilogue depthwise_epilogue,
              const __grid_constant__ Epilogue epilogue, const SplitKParams split) {
  extern __shared__ __align__(128) char memory[];
  const Shared shared{memory};
  const Patch patch(p, Config::cluster_size > 1 ? Config::cluster_size : split.parts);
  const int preloaded = min(Config::stages, patch.own_chunks);
  for (int chunk = 0; chunk < preloaded; ++chunk) load_weights(p, patch, shared, chunk);
  Expansion expansion(p, patch, expansion_epilogue);
  Depthwise depthwise(depthwise_epilogue);
  const OutputRows rows(p, patch);
  if constexpr (Config::has_expansion) expansion.clear(shared);
  if constexpr (Config::cluster_size > 1) {
    if (threadIdx.x == 0) {
      shared.sums_arrived().init(1);
      shared.sums_arrived().arrive_expecting(SplitFinisher::arriving_bytes(patch.part));
      Barrier::publish_inits();
    }
    sync_cluster();
  }
  // The operands of these two epilogues are constants.
  if constexpr (Config::has_expansion) expansion.load_columns(patch.first_channel(0));
  depthwise.load_columns(patch.first_channel(0));

  const ConcurrentGroupMember member(p.follows_in_group);
  if constexpr (Config::has_expansion) {
    expansion.load_input(p, patch);
  } else {
    for (int chunk = 0; chunk < preloaded; ++chunk) load_halo(p, patch, shared, chunk);
  }
  commit_copies();
  prefetch_next_weights_by_block(p);

  Finisher::Sums sums = {};
  const auto run = [&] { run_chunks(p, patch, shared, expansion, depthwise, rows, sums); };
  if constexpr (!Config::has_projection) {
    run();
  } else if constexpr (Config::cluster_size > 1) {
    const auto row_of = [&](u32 thread, u32 index) { return patch.row_of(p, thread, index); };
    const SplitFinisher finisher(epilogue, patch.part, row_of, 0, p.filters);
    run();
    if (threadIdx.x >= output_threads) return;
    finisher.finish(sums, shared.partial_sums(), shared.sums_arrived());
  } else {
    Finisher finisher(epilogue, rows, 0, p.filters);
    run();
    if (threadIdx.x >= output_threads) return;
    const u32 slot = patch.number * Config::warps + threadIdx.x / warp_size;
    if (Config::may_split && split.parts > 1 &&
        !gather_parts(sums, split, slot, patch.part, split.parts)) {
      return;
    }
    finisher.finish(sums);
  }
}
