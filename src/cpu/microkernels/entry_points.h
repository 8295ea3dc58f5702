// The members of `Kernels`, for the instruction set that is being compiled.
#pragma once

#include "cpu/microkernels/kernels.h"

namespace ingot::cpu::INGOT_ISA {

void multiply(const GemmJob& job);
void multiply_one_row(const GemmJob& job);
void multiply_narrow(const GemmJob& job, bool is_bfloat);
void multiply_by_dots(const GemmJob& job);
void gemv(const GemvJob& job);
void gemv_transposed(const GemvJob& job);
void multiply_paired(const PairedJob& job);
void normalise_row(const NormaliseJob& job);
void winograd_input(const WinogradInputJob& job);
void winograd_output(const WinogradOutputJob& job);
void convolve_in_lanes(const WindowJob& job, const float* weights, int64_t group_size);
void max_pool(const WindowJob& job);
void average_pool(const WindowJob& job, bool counts_padding);
void activate(Activation activation, float* data, int64_t row_stride, int64_t rows,
              int64_t columns);
bool apply(const FunctionJob& job);
void transpose(const float* input, int64_t input_stride, float* output, int64_t output_stride,
               int64_t rows, int64_t columns);
void bytes_to_floats(const uint8_t* input, bool is_signed, float* output, int64_t length);
void floats_to_bytes(const float* input, uint8_t* output, bool is_signed, int64_t length);
void bfloats_to_floats(const uint16_t* input, float* output, int64_t length);
void floats_to_bfloats(const float* input, uint16_t* output, int64_t length);
void blend(const BlendJob& job);
void softmax(const SoftmaxJob& job);
void attention_weights(const AttentionWeightsJob& job);
extern const StatisticKernels statistic_kernels;
extern const BlockKernels block_kernels;

}  // namespace ingot::cpu::INGOT_ISA
