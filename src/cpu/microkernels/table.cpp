#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/simd.h"

namespace ingot::cpu::INGOT_ISA {

constinit const Kernels kernels{
    .lanes = lanes,
    .panel_width = tile_vectors * lanes,
    .paired_panel_width = paired_tile_vectors * lanes,
    .multiply = multiply,
    .multiply_one_row = multiply_one_row,
    .multiply_narrow = multiply_narrow,
    .multiply_by_dots = multiply_by_dots,
    .gemv = gemv,
    .gemv_transposed = gemv_transposed,
    .multiply_paired = multiply_paired,
    .normalise_row = normalise_row,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .convolve_in_lanes = convolve_in_lanes,
    .max_pool = max_pool,
    .average_pool = average_pool,
    .activate = activate,
    .apply = apply,
    .transpose = transpose,
    .bytes_to_floats = bytes_to_floats,
    .floats_to_bytes = floats_to_bytes,
    .bfloats_to_floats = bfloats_to_floats,
    .floats_to_bfloats = floats_to_bfloats,
    .blend = blend,
    .softmax = softmax,
    .attention_weights = attention_weights,
    .statistics = &statistic_kernels,
    .blocks = &block_kernels,
};

}  // namespace ingot::cpu::INGOT_ISA
