// Brings a convolution's input to the layer's type, channels last, with a multiple of eight
// channels in each group. A block of pixels becomes the channels of one, ordered by channel, plane,
// row and column.
//
// Config: Input, Output, has_planes, groups, their channels, block_depth, block_height and
// block_width.
// `p` describes the input, but its `rows` and its axes' `output` count the result's pixels. With
// `has_pieces`, each `Config::piece` of a block's line is one aligned load, or is all padding.
#include "cuda/codegen/common.cuh"

constexpr int block_area = Config::block_height * Config::block_width;
constexpr int block_volume = Config::block_depth * block_area;
constexpr int runs = ceil_div(Config::channels * block_volume, 8);

/// Reads the eight values from `first` on, `Width` at a time.
template <int Width>
INLINE void gather(float (&values)[8], const ConvParams& p, const Config::Input* group, Pixel pixel,
                   int front, u32 first) {
#pragma unroll
  for (int i = 0; i < 8; i += Width) {
    const u32 packed = first + i;
    const int channel = packed / block_volume;
    const int z =
        Config::has_planes ? front + packed % block_volume / block_area * p.z.dilation : 0;
    const int y =
        pixel.y * Config::block_height + packed % block_area / Config::block_width - p.y.pad_before;
    const int x = pixel.x * Config::block_width + packed % Config::block_width - p.x.pad_before;
    const bool is_there = channel < Config::channels &&
                          (!Config::has_planes || is_within(z, p.z.input)) &&
                          is_within(y, p.y.input) && is_within(x, p.x.input);
    const i64 offset = z * p.input_strides[0] + y * p.input_strides[1] + x * p.input_strides[2] +
                       channel * p.input_strides[3];
    const auto piece = load_or_zero<Width>(group + offset, is_there);
#pragma unroll
    for (int j = 0; j < Width; ++j) values[i + j] = piece[j];
  }
}

extern "C" __global__ void __launch_bounds__(256)
    repack(const __grid_constant__ ConvParams p, Config::Output* output, bool has_pieces) {
  const u32 thread = block_number(p.is_reversed) * blockDim.x + threadIdx.x;
  const u32 row = thread / (runs * Config::groups);
  const Pixel pixel = Pixel::of_row(row, p.y.output, p.x.output);
  const u32 volume = Config::has_planes ? u32(pixel.image) / p.z.output : pixel.image;
  const int front = (pixel.image - volume * p.z.output) * p.z.stride - p.z.pad_before;
  const auto* group = static_cast<const Config::Input*>(p.input) + volume * p.volume_stride +
                      thread / runs % Config::groups * Config::channels * p.input_strides[3];
  wait_for_previous_step();
  if (row >= p.rows) return;

  float values[8];
  if (Config::piece > 1 && has_pieces) {
    gather<Config::piece>(values, p, group, pixel, front, thread % runs * 8);
  } else {
    gather<1>(values, p, group, pixel, front, thread % runs * 8);
  }
  store(output + i64(thread) * 8, values);
}
