#include "cpu/int8/saturation.h"

#include <algorithm>

#include "cpu/int8/integer_kernels.h"

namespace ingot::cpu {

int cut_to_fit(int8_t* pair) {
  // 255 times this is just within 16 bits.
  constexpr int largest_sum = 128;
  const int sum = pair[0] + pair[1];
  const int excess = sum - std::clamp(sum, -largest_sum, largest_sum);
  pair[0] = static_cast<int8_t>(pair[0] - excess);
  return excess;
}

bool rarely_saturates(const ConvDesc& conv) {
  constexpr int64_t sampled_filters = 16;
  // The byte product saves a quarter of the time, and an excess costs as much as 35 weights.
  constexpr int64_t weights_for_each_excess = 160;
  const auto* weights = conv.weights->constant.value().data<int8_t>();
  const int64_t filters = std::min(conv.filters, sampled_filters);
  int64_t excesses = 0;
  for (int64_t channel = 0; channel + 1 < conv.group_channels(); channel += 2) {
    for (int64_t filter = 0; filter < filters; ++filter) {
      const int8_t* taps = weights + filter * conv.filter_stride + channel * conv.channel_stride;
      for (int64_t tap = 0; tap < conv.taps(); ++tap) {
        int8_t pair[]{taps[tap], taps[tap + conv.channel_stride]};
        excesses += cut_to_fit(pair) != 0 ? 1 : 0;
      }
    }
  }
  return excesses * weights_for_each_excess < filters * conv.group_channels() * conv.taps();
}

void add_excesses(std::span<const Excess> excesses, std::span<const uint8_t* const> windows,
                  const Ints& run_offsets, int32_t* sums) {
  for (const Excess excess : excesses) {
    const int64_t offset = run_offsets[excess.run] + excess.byte;
    int32_t* sum = sums + excess.filter;
    for (const uint8_t* window : windows) {
      *sum += window[offset] * excess.weight;
      sum += strip_filters;
    }
  }
}

}  // namespace ingot::cpu
