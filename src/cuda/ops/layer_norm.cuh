// Layer normalisation. `row_threads` threads hold a row in registers, so it is read once.
//
// Config: Input, Output, length, width, row_threads, threads, has_bias, has_column_factors, and
// Quantized, the type of the last output.
#include "cuda/codegen/common.cuh"

constexpr int width = Config::width;
constexpr int passes = ceil_div(Config::length / width, Config::row_threads);

INLINE float sum_over_row(float value) {
  if constexpr (Config::row_threads <= warp_size) {
    return reduce_lanes<smaller(Config::row_threads, warp_size)>(value, Sum());
  } else {
    return reduce_block(value, Sum());
  }
}

template <class Output, class Quantized>
INLINE void write(const LayerNormParams& p, i64 row, int column, float (&results)[width]) {
  const i64 place = row * Config::length + column;
  if constexpr (!is_quantized_type<Output>) store(static_cast<Output*>(p.output) + place, results);
  if constexpr (is_quantized_type<Quantized>) {
    scale_for_quantization<Config::has_column_factors>(results, p.quantization, column);
    store_rounded(static_cast<Quantized*>(p.quantized) + place, results);
  }
}

extern "C" __global__ void __launch_bounds__(Config::threads)
    layer_norm(const __grid_constant__ LayerNormParams p) {
  const i64 row =
      (i64(block_number(p.is_reversed)) * Config::threads + threadIdx.x) / Config::row_threads;
  const auto column = [](int pass) {
    return int(pass * Config::row_threads + threadIdx.x % Config::row_threads) * width;
  };
  const auto is_there = [&](int pass) { return row < p.rows && column(pass) < Config::length; };
#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    if (row != 0 || !is_there(pass)) continue;
    prefetch_to_l2(p.scale + column(pass));
    if (Config::has_bias) prefetch_to_l2(p.bias + column(pass));
  }
  wait_for_previous_step();

  Packed<Config::Input, width> values[passes];
  Packed<float, width> scales[passes];
  Packed<float, width> biases[passes];
#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    const auto* source = static_cast<const Config::Input*>(p.input) + row * Config::length;
    values[pass] = load_or_zero<width>(source + column(pass), is_there(pass));
    scales[pass] = load_or_zero<width>(p.scale + column(pass), is_there(pass));
    biases[pass] = load_or_zero<width>(p.bias + column(pass), Config::has_bias && is_there(pass));
  }
  float sum = 0;
#pragma unroll
  for (int i = 0; i < passes * width; ++i) sum += values[i / width][i % width];
  const float mean = sum_over_row(sum) * (1.0f / Config::length);
  float squares = 0;
#pragma unroll
  for (int i = 0; i < passes * width; ++i) {
    const float centred = values[i / width][i % width] - mean;
    if (is_there(i / width)) squares += centred * centred;
  }
  const float factor = rsqrtf(sum_over_row(squares) * (1.0f / Config::length) + p.epsilon);

#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    float results[width];
#pragma unroll
    for (int i = 0; i < width; ++i) {
      results[i] = (values[pass][i] - mean) * factor * scales[pass][i] + biases[pass][i];
    }
    if (is_there(pass)) write<Config::Output, Config::Quantized>(p, row, column(pass), results);
  }
}
