// What a reduction, a softmax or a norm finds out about a set of elements.
#pragma once

#include <cstdint>

namespace ingot {

enum class Statistic : uint8_t {
  // These give one total for the set.
  sum,
  mean,
  max,
  min,
  product,
  // These give a result for each element. The norms have no scale or bias.
  softmax,
  log_softmax,
  layer_norm,
  rms_norm,
};

constexpr bool gives_total(Statistic statistic) { return statistic < Statistic::softmax; }
constexpr bool is_norm(Statistic statistic) { return statistic >= Statistic::layer_norm; }

}  // namespace ingot
