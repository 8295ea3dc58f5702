#include "cuda/gemm/folded_norm.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/numbers.h"
#include "core/thread_pool.h"
#include "cuda/gemm/conv.h"
#include "plan/steps/fused.h"

namespace ingot::cuda {
namespace {

/// The kernel's `weight_scale` follows the norm's lists, and takes the room of a vector.
constexpr int64_t spare_floats = vector_elements;

}  // namespace

std::optional<FoldedNorm> FoldedNorm::of(const Step& fused) {
  const std::vector<Step>& links = fused.get<FusedDesc>().links();
  if (links.size() != 2 || !is_plain_gemm(links[1])) return std::nullopt;
  std::optional<InputNorm> norm = match_norm(links[0]);
  const int64_t channels = links[1].conv().channels;
  // An engine may hold the weights twice, folded and not. Large layers would gain little for that.
  constexpr int64_t most_weights = 1 << 22;
  if (!norm || channels * links[1].conv().filters > most_weights ||
      norm->input.shape.back() != channels || element_bytes(norm->input.type) != 2 ||
      2 * channels < widest_row_bytes || !links[1].inputs[0].is_dense()) {
    return std::nullopt;
  }
  return FoldedNorm(fused, *std::move(norm));
}

const Step& FoldedNorm::layer() const { return fused_.get<FusedDesc>().links().back(); }

Config& FoldedNorm::configure(Config& config) const {
  return config.flag("centers_rows", norm_.is_centered)
      .flag("stores_norm", fused_.outputs.size() > 1)
      .flag("has_whole_blocks", 2 * layer().conv().channels % widest_row_bytes == 0);
}

std::vector<float> FoldedNorm::list_of(const std::optional<Operand>& list, float otherwise) const {
  std::vector<float> values(layer().conv().channels, otherwise);
  if (!list) return values;
  const Value* source = fused_.get<FusedDesc>().constants.at(list->buffer);
  const Tensor all = converted(converted(source->constant.value(), list->type), DataType::float32);
  std::copy_n(all.data<float>() + list->offset.value(), values.size(), values.begin());
  return values;
}

float FoldedNorm::weight_scale() const {
  float largest = 0;
  for (const float scale : list_of(norm_.scale, 1)) largest = std::max(largest, std::abs(scale));
  return std::isnormal(largest) ? std::exp2(std::ceil(std::log2(largest))) : 1;
}

Tensor FoldedNorm::folded_weights(DataType type) const {
  const ConvDesc& conv = layer().conv();
  const Tensor source = weights_by_filter(conv, DataType::float32);
  std::vector<float> scales = list_of(norm_.scale, 1);
  std::ranges::transform(scales, scales.begin(),
                         [divisor = weight_scale()](float scale) { return scale / divisor; });
  const bool is_half = type == DataType::float16;
  Tensor by_filter(type, {conv.filters, conv.channels});
  const auto fold = [&](int64_t filter) {
    const float* weights = source.data<float>() + filter * conv.channels;
    uint16_t* folded = by_filter.data<uint16_t>() + filter * conv.channels;
    const double sum =
        norm_.is_centered ? std::inner_product(scales.begin(), scales.end(), weights, 0.0) : 0;
    const double mean = sum / static_cast<double>(conv.channels);
    // Each rounding error is passed on, so that the rounded weights still add up to 0.
    double error = 0;
    for (int64_t k = 0; k < conv.channels; ++k) {
      const double exact = weights[k] * scales[k] - mean + error;
      const auto single = static_cast<float>(exact);
      folded[k] = is_half ? float_to_half(single) : float_to_bfloat(single);
      if (norm_.is_centered)
        error = exact - (is_half ? half_to_float(folded[k]) : bfloat_to_float(folded[k]));
    }
  };
  for_each_part(conv.filters, source.byte_count(), [&](int64_t first, int64_t end) {
    for (int64_t filter = first; filter < end; ++filter) fold(filter);
  });
  return conv.channel_stride == 1 ? by_filter : transposed(by_filter, {1, 0});
}

/// A tile may start at the last filter and still read its whole width.
int64_t FoldedNorm::offset_count() const { return layer().conv().filters + widest_tile; }

int64_t FoldedNorm::list_bytes() const {
  const int64_t floats = offset_count() + 2 * layer().conv().channels + spare_floats;
  return round_up(4 * floats, buffer_alignment);
}

Tensor FoldedNorm::with_lists(const Tensor& packed) const {
  const ConvDesc& conv = layer().conv();
  Tensor all(DataType::uint8, {list_bytes() + static_cast<int64_t>(packed.byte_count())});
  std::memset(all.data(), 0, list_bytes());
  std::memcpy(offset_by(all.data(), list_bytes()), packed.data(), packed.byte_count());
  auto* offsets = static_cast<float*>(all.data());
  const std::vector<float> biases = list_of(norm_.bias, 0);
  const Tensor source = weights_by_filter(conv, DataType::float32);
  for (int64_t filter = 0; filter < conv.filters; ++filter) {
    offsets[filter] = static_cast<float>(std::inner_product(
        biases.begin(), biases.end(), source.data<float>() + filter * conv.channels, 0.0));
  }
  float* next = std::ranges::copy(list_of(norm_.scale, 1), offsets + offset_count()).out;
  *std::ranges::copy(biases, next).out = weight_scale();
  return all;
}

Binding FoldedNorm::layer_binding(const Binding& fused) const {
  Binding own = link_binding(fused_, 1, fused);
  own.inputs[0] =
      fused.inputs[std::ranges::find(fused_.inputs, norm_.input) - fused_.inputs.begin()];
  own.outputs.push_back(fused.outputs.size() > 1 ? fused.outputs[1] : nullptr);
  own.weights = offset_by(fused.weights, list_bytes());
  return own;
}

RowNormParams FoldedNorm::params(const Binding& of_layer) const {
  const int64_t channels = layer().conv().channels;
  const auto* offsets = static_cast<const float*>(offset_by(of_layer.weights, -list_bytes()));
  const float* scale = offsets + offset_count();
  return {of_layer.outputs[1],
          offsets,
          scale,
          scale + channels,
          scale + 2 * channels,
          norm_.epsilon,
          1 / static_cast<float>(channels)};
}

}  // namespace ingot::cuda
