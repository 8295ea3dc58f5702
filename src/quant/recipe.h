// The choice of precision for each layer.
#pragma once

#include <cstdint>
#include <vector>

namespace ingot::quant {

/// A layer's precision, from the narrowest on.
enum class Rung : uint8_t {
  eight_bits,
  /// Weights in blocks of 8 bits, with wide activations.
  eight_bit_weights,
  /// On a CPU that multiplies it. A GPU's FP16 is as fast, and finer.
  bf16,
  wide,
};

/// By layer.
using Recipe = std::vector<Rung>;

inline Rung rung_of(bool is_in_8_bits) { return is_in_8_bits ? Rung::eight_bits : Rung::wide; }

inline const char* name_of(Rung rung) {
  constexpr const char* names[] = {"8-bit", "8-bit weights", "bf16", "wide"};
  return names[static_cast<int>(rung)];
}

}  // namespace ingot::quant
