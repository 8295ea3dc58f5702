// Makes AVX2's byte product exact. It adds two neighbouring products in 16 bits, which saturate
// unless the two weights add up to at most 128 in magnitude. Trained weights rarely exceed that, so
// the few that do are cut down, and what they lose is multiplied apart.
#pragma once

#include <span>
#include <vector>

#include "plan/steps/conv.h"

namespace ingot::cpu {

/// What was cut from one weight of a strip.
struct Excess {
  /// Where its input lies in a window.
  int32_t run;
  int32_t byte;
  int16_t filter;
  int16_t weight;
};

/// Cuts down the first of two neighbouring weights, and returns by how much.
int cut_to_fit(int8_t* pair);

/// Whether so few of the layer's weights need cutting that the byte product wins. It goes by a
/// sample.
bool rarely_saturates(const ConvDesc& conv);

/// `sums` has a row of `strip_filters` for each window.
void add_excesses(std::span<const Excess> excesses, std::span<const uint8_t* const> windows,
                  const Ints& run_offsets, int32_t* sums);

}  // namespace ingot::cpu
