// Any convolution, without tensor cores. Weights are [group][tap][channel][filter].
//
// Config: tile, Input, Weight, is_volume, is_pointwise. blockIdx.y is the group.
#include "cuda/gemm/simt_gemm.cuh"

extern "C" __global__ void __launch_bounds__(threads)
    conv_simt(const __grid_constant__ ConvParams p, const __grid_constant__ Epilogue epilogue) {
  const u32 tiles_across = ceil_div(p.filters, Config::tile);
  const int first_row = blockIdx.x / tiles_across * Config::tile;
  const int first_filter = blockIdx.x % tiles_across * Config::tile;
  const int k_size = p.z.kernel * p.y.kernel * p.x.kernel * p.channels;
  const auto* weights =
      static_cast<const Config::Weight*>(p.weights) + i64(blockIdx.y) * k_size * p.filters;

  const Config::Input* corners[loads];
  int fronts[loads];
  int tops[loads];
  int lefts[loads];
#pragma unroll
  for (int i = 0; i < loads; ++i) {
    const Pixel pixel =
        Pixel::of_row(min(first_row + row_of_load(i), p.rows - 1), p.y.output, p.x.output);
    tops[i] = pixel.y * p.y.stride - p.y.pad_before;
    lefts[i] = pixel.x * p.x.stride - p.x.pad_before;
    const int volume = Config::is_volume ? pixel.image / p.z.output : pixel.image;
    fronts[i] = Config::is_volume ? pixel.image % p.z.output * p.z.stride - p.z.pad_before : 0;
    corners[i] = static_cast<const Config::Input*>(p.input) + volume * p.volume_stride +
                 fronts[i] * p.input_strides[0] + tops[i] * p.input_strides[1] +
                 lefts[i] * p.input_strides[2] + blockIdx.y * p.channels * p.input_strides[3];
  }

  const auto read_input = [&](int i, u32 k) -> float {
    if (k >= k_size) return 0;
    if constexpr (Config::is_pointwise) return widen(corners[i][k * p.input_strides[3]]);
    const u32 tap = k / p.channels;
    const u32 line = tap / p.x.kernel;
    const int behind = Config::is_volume ? line / p.y.kernel * p.z.dilation : 0;
    const int down = (Config::is_volume ? line % p.y.kernel : line) * p.y.dilation;
    const int across = tap % p.x.kernel * p.x.dilation;
    if (!is_within(tops[i] + down, p.y.input) || !is_within(lefts[i] + across, p.x.input)) return 0;
    if (Config::is_volume && !is_within(fronts[i] + behind, p.z.input)) return 0;
    return widen(corners[i][behind * p.input_strides[0] + down * p.input_strides[1] +
                            across * p.input_strides[2] + k % p.channels * p.input_strides[3]]);
  };
  const auto read_weight = [&](int k, int column) -> float {
    const int filter = first_filter + column;
    return k < k_size && filter < p.filters ? widen(weights[i64(k) * p.filters + filter]) : 0;
  };
  const auto write = [&](const float(&sums)[4], int tile_row, int column) {
    const int row = first_row + tile_row;
    const int filter = blockIdx.y * p.filters + first_filter + column;
    const int room = row < p.rows ? p.filters - first_filter - column : 0;
    if constexpr (Epilogue::is_aligned) {
      if (room > 0) epilogue.finish(sums, row, filter);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float sum[1] = {sums[i]};
        if (i < room) epilogue.finish(sum, row, filter + i);
      }
    }
  };
  wait_for_previous_step();
  multiply_tile(k_size, read_input, read_weight, write);
}
