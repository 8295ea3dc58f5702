// Convolution with stride 1 and few weights, on TMA and wgmma, for sm_90a.
//
// A block keeps its weights in shared memory, and loads each patch of the input once, with its
// border. The patch's pixels are the rows of the GEMM, line after line, so every tap reads the
// same rows from a later start. Rows that fall on the border are computed and dropped. In a
// volume, the same patch of each plane that the window meets is a stage of its own.
//
// Config: Input, row_bytes, channel_bytes, channel_blocks, kernel_z, kernel_y, kernel_x,
// dilation_x, tile_rows, tile_filters, patch_bytes, stages, is_volume, is_grouped. blockIdx.y picks
// the group and the filters.
#include "cuda/gemm/hopper.cuh"
#include "cuda/gemm/tile_epilogue.cuh"

// Two warpgroups alternate patches. Each has every second stage to itself.
constexpr int teams = 2;
static_assert(Config::stages % teams == 0);
constexpr int consumer_threads = teams * warpgroup_size;
constexpr int row_bytes = Config::row_bytes;
constexpr int row_blocks = Config::tile_rows / 64;
constexpr int groups = Config::tile_filters / filter_group;
constexpr int line_blocks = Config::kernel_x * Config::channel_blocks;
constexpr int k_blocks = Config::kernel_z * Config::kernel_y * line_blocks;
constexpr int weight_bytes = Config::tile_filters * row_bytes;

using Ring = RingPosition<Config::stages>;

/// The layout of shared memory.
struct Shared {
  u32 base;

  INLINE u32 weights(int block) const { return base + block * weight_bytes; }
  INLINE u32 patch(int stage, int channel_block = 0) const {
    return weights(k_blocks) +
           (stage * Config::channel_blocks + channel_block) * Config::patch_bytes;
  }
  INLINE Barrier filled(int stage) const { return {patch(Config::stages) + 8 * stage}; }
  INLINE Barrier emptied(int stage) const { return filled(Config::stages + stage); }
  INLINE Barrier weights_arrived() const { return emptied(Config::stages); }
};

INLINE int line_length(const PatchParams& patches) {
  return patches.width + (Config::kernel_x - 1) * Config::dilation_x;
}

/// The filters of this block.
struct Layer {
  INLINE explicit Layer(const ConvParams& p) {
    const u32 tiles_across = ceil_div(p.filters, Config::tile_filters);
    group = Config::is_grouped ? blockIdx.y / tiles_across : 0;
    first_filter = (blockIdx.y - group * tiles_across) * Config::tile_filters;
  }

  int group;
  /// Within the group.
  int first_filter;
};

/// A patch's first output pixel.
INLINE Pixel corner_of(u32 patch, const ConvParams& p, const PatchParams& patches) {
  const u32 number = p.is_reversed ? patches.count - 1 - patch : patch;
  const Pixel place = Pixel::of_row(number, patches.down, patches.across);
  return {place.image, place.y * patches.height, place.x * patches.width};
}

/// The output rows of a thread's sums, in one patch after another.
class PatchRows {
 public:
  INLINE explicit PatchRows(const PatchParams& patches) {
#pragma unroll
    for (int index = 0; index < count; ++index) {
      const u32 row = SuccessiveRows<64>(threadIdx.x / warp_size % 4 * 16, 0)[index];
      y_[index] = row / line_length(patches);
      x_[index] = row % line_length(patches);
    }
  }

  INLINE void move_to(Pixel corner, const ConvParams& p, const PatchParams& patches) {
    const int height = min(patches.height, p.y.output - corner.y);
    const int width = min(patches.width, p.x.output - corner.x);
    const int first = (corner.image * p.y.output + corner.y) * p.x.output + corner.x;
#pragma unroll
    for (int index = 0; index < count; ++index) {
      const bool is_there = y_[index] < height && x_[index] < width;
      rows_[index] = is_there ? first + y_[index] * p.x.output + x_[index] : -1;
    }
  }

  INLINE int operator[](int index) const { return rows_[index]; }
  INLINE bool has(int index) const { return rows_[index] >= 0; }
  INLINE int readable(int index) const { return max(rows_[index], 0); }

 private:
  static constexpr int count = 2 * row_blocks;
  int y_[count];
  int x_[count];
  int rows_[count];
};

using Finisher = TileEpilogue<row_blocks, groups, 112 - row_blocks * groups * 16, PatchRows>;

INLINE void load_patch(const TensorMap& map, const ConvParams& p, Pixel corner, int first_channel,
                       int tap_z, Shared shared, int stage) {
  const int left = corner.x - p.x.pad_before;
  const int top = corner.y - p.y.pad_before;
#pragma unroll
  for (int block = 0; block < Config::channel_blocks; ++block) {
    const int channel = first_channel + block * row_bytes / int{sizeof(Config::Input)};
    const u32 to = shared.patch(stage, block);
    if constexpr (Config::is_volume) {
      const int z = corner.image % p.z.output * p.z.stride - p.z.pad_before + tap_z * p.z.dilation;
      copy_box(to, map, {channel, left, top, z}, corner.image / p.z.output, shared.filled(stage));
    } else {
      copy_box(to, map, {channel, left, top, corner.image}, shared.filled(stage));
    }
  }
}

INLINE void produce(const TensorMap& map, const ConvParams& p, const PatchParams& patches,
                    Shared shared) {
  const Layer layer(p);
  shared.weights_arrived().arrive_expecting(k_blocks * weight_bytes);
#pragma unroll 1
  for (int block = 0; block < k_blocks; ++block) {
    const int row = (layer.group * k_blocks + block) * p.padded_filters + layer.first_filter;
    copy_bulk(shared.weights(block), static_cast<const char*>(p.weights) + i64(row) * row_bytes,
              weight_bytes, shared.weights_arrived());
  }
  const int box_bytes = (patches.height + Config::kernel_y - 1) * line_length(patches) * row_bytes;
  wait_for_inputs(p.follows_in_group);
  Ring ring;
  for (u32 first = blockIdx.x; first < patches.count; first += teams * gridDim.x) {
#pragma unroll 1
    for (int turn = 0; turn < Config::kernel_z * teams; ++turn, ring.advance()) {
      const u32 patch = first + turn % teams * gridDim.x;
      if (patch >= patches.count) continue;
      const Pixel corner = corner_of(patch, p, patches);
      shared.emptied(ring.stage).wait(ring.parity ^ 1);
      shared.filled(ring.stage).arrive_expecting(Config::channel_blocks * box_bytes);
      load_patch(map, p, corner, layer.group * p.channels, turn / teams, shared, ring.stage);
    }
  }
  if (blockIdx.y == 0) prefetch_next_weights(p);
}

INLINE void multiply_patch(Finisher::Sums& sums, Shared shared, int stage, int line_bytes, int z) {
#pragma unroll 1
  for (int y = 0; y < Config::kernel_y; ++y) {
    const u64 line = matrix_descriptor<row_bytes>(shared.patch(stage) + y * line_bytes);
    const u64 weights =
        matrix_descriptor<row_bytes>(shared.weights((z * Config::kernel_y + y) * line_blocks));
    wgmma_fence();
#pragma unroll
    for (int block = 0; block < line_blocks; ++block) {
      const int start = block % Config::channel_blocks * Config::patch_bytes +
                        block / Config::channel_blocks * Config::dilation_x * row_bytes;
#pragma unroll
      for (int slice = 0; slice < row_bytes; slice += 32) {
        if (block % Config::channel_blocks * row_bytes + slice >= Config::channel_bytes) break;
#pragma unroll
        for (int m = 0; m < row_blocks; ++m) {
          wgmma(sums[m], line + (start + m * 64 * row_bytes + slice) / 16,
                weights + (block * weight_bytes + slice) / 16,
                slice > 0 || block > 0 || y > 0 || z > 0);
        }
      }
    }
    wgmma_commit();
  }
  wgmma_wait<0>();
  pin_sums(sums);
}

INLINE void consume(const ConvParams& p, const PatchParams& patches, const Epilogue& epilogue,
                    Shared shared) {
  // The shuffle tells the compiler that the whole warp agrees, so descriptors stay uniform.
  const int team = __shfl_sync(all_lanes, threadIdx.x / warpgroup_size, 0);
  PatchRows rows(patches);
  const Layer layer(p);
  const int group_start = layer.group * p.filters;
  Ring ring{team};
  const ConcurrentGroupMember member(p.follows_in_group);
  shared.weights_arrived().wait(0);
  for (u32 patch = blockIdx.x + team * gridDim.x; patch < patches.count;
       patch += teams * gridDim.x) {
    rows.move_to(corner_of(patch, p, patches), p, patches);
    Finisher finisher(epilogue, rows, group_start + layer.first_filter, group_start + p.filters);
    Finisher::Sums sums;
#pragma unroll 1
    for (int z = 0; z < Config::kernel_z; ++z, ring.skip(teams)) {
      shared.filled(ring.stage).wait(ring.parity);
      multiply_patch(sums, shared, ring.stage, line_length(patches) * row_bytes, z);
      if (threadIdx.x % warp_size == 0) shared.emptied(ring.stage).arrive();
    }
    finisher.finish(sums);
  }
}

extern "C" __global__ void __launch_bounds__(consumer_threads + warp_size, 1)
    conv_patches(const __grid_constant__ TensorMap map, const __grid_constant__ ConvParams p,
                 const __grid_constant__ PatchParams patches,
                 const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared{shared_address(memory)};
  if (threadIdx.x == consumer_threads) {
    prefetch_map(map);
    init_ring_barriers<Config::stages>(shared, warpgroup_size / warp_size);
    shared.weights_arrived().init(1);
    Barrier::publish_inits();
  }
  __syncthreads();
  if (threadIdx.x < consumer_threads) {
    consume(p, patches, epilogue, shared);
  } else if (is_elected_in_warp(consumer_threads / warp_size)) {
    produce(map, p, patches, shared);
  }
}
