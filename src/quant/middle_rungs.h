// The precisions between 8 bits and the wide one, which the search may give a layer.
#pragma once

#include "quant/stopwatch.h"

namespace ingot::quant {

struct TimedRung {
  Rung rung;
  double milliseconds;
};

/// Rounds the weights of the layers that can run as `Rung::eight_bit_weights`.
void round_weights_in_blocks(Layers& layers);

/// By layer: its fastest middle rung, if that is clearly faster than `wide_milliseconds`.
std::vector<std::optional<TimedRung>> fastest_middle_rungs(
    const Layers& layers, const Backend& backend, const std::vector<double>& wide_milliseconds,
    Stopwatch& stopwatch);

}  // namespace ingot::quant
