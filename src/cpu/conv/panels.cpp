#include "cpu/conv/panels.h"

#include "core/tensors.h"
#include "cpu/device/host.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {

void Panels::pack(const View2d& matrix, int64_t panel, float* to) const {
  const Range range = columns(panel);
  const int64_t stride = width(panel);
  View2d from = matrix;
  from.data = matrix.at(0, range.begin);
  // Stray subnormals in the padding would slow the GEMM down.
  if (range.size() < stride) std::fill_n(to, k_size_ * stride, 0.0F);
  copy_2d(kernels_, from, float_view(to, stride), k_size_, range.size());
}

void Panels::pack_all(const View2d& matrix, float* to) const {
  for (int64_t panel = 0; panel < count(); ++panel) pack(matrix, panel, to + offset(panel));
}

void Panels::pack(const FilterBank& bank, int64_t group, int64_t panel, float* to) const {
  const ConvDesc& conv = bank.conv();
  if (conv.taps() == 1) return pack(bank.matrix(0, group * conv.group_filters()), panel, to);
  const int64_t stride = width(panel);
  for_each_channel(bank, group, panel, [&](int64_t channel, const float* taps) {
    for (int64_t tap = 0; tap < conv.taps(); ++tap) {
      std::copy_n(taps + tap * stride, stride,
                  to + (tap * conv.group_channels() + channel) * stride);
    }
  });
}

void Panels::for_each_channel(const FilterBank& bank, int64_t group, int64_t panel,
                              const std::function<void(int64_t, const float*)>& visit) const {
  // Several channels are transposed at once, so that whole vectors of each filter are read.
  const ConvDesc& conv = bank.conv();
  const int64_t channels = conv.group_channels();
  const int64_t channel_floats = conv.taps() * width(panel);
  std::vector<float> block(std::min(kernels_.lanes, channels) * channel_floats);
  Panels some_channels = *this;
  for (int64_t first = 0; first < channels; first += kernels_.lanes) {
    const int64_t count = std::min(kernels_.lanes, channels - first);
    some_channels.k_size_ = count * conv.taps();
    some_channels.pack(bank.taps_of(first, group * conv.group_filters()), panel, block.data());
    for (int64_t i = 0; i < count; ++i) visit(first + i, block.data() + i * channel_floats);
  }
}

void Panels::multiply(const float* const* rows, int64_t row_count, const float* packed,
                      float* output, int64_t output_stride) const {
  for (int64_t panel = 0; panel < count(); ++panel) {
    const Range range = columns(panel);
    kernels_.multiply({.runs = rows,
                       .k_size = k_size_,
                       .rows = row_count,
                       .columns = range.size(),
                       .panel = packed + range.begin * k_size_,
                       .destination = {output + range.begin, output_stride}});
  }
}

FilterBank::FilterBank(const ConvDesc& conv)
    : conv_(conv), values_(converted(conv.weights->constant.value(), DataType::float32)) {}

View2d FilterBank::taps_of(int64_t channel, int64_t first_filter) const {
  return float_view(
      values_.data<float>() + first_filter * conv_.filter_stride + channel * conv_.channel_stride,
      1, conv_.filter_stride);
}

View2d FilterBank::matrix(int64_t tap, int64_t first_filter) const {
  return float_view(values_.data<float>() + first_filter * conv_.filter_stride + tap,
                    conv_.channel_stride, conv_.filter_stride);
}

PackedWeights allocate_weights(int64_t floats) {
  const size_t bytes = floats * sizeof(float);
  return {allocate_memory(bytes), bytes};
}

void list_rows(const float* first, int64_t stride, int64_t count, const float** rows) {
  for (int64_t row = 0; row < count; ++row) rows[row] = first + row * stride;
}

}  // namespace ingot::cpu
