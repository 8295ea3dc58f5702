// TensorRT's calibration caches: a scale for each tensor, by its name in the model.
#pragma once

#include "quant/layers.h"

namespace ingot::quant {

/// By tensor: the largest magnitude that is kept.
using NamedRanges = std::map<std::string, double>;

bool is_calibration_cache(std::string_view content);
NamedRanges parse_calibration_cache(std::string_view content);
std::string write_calibration_cache(const Layers& layers, bool is_minmax);

/// Gives each site that has a range its encoding. The others keep a range of 0.
void apply_ranges(const NamedRanges& ranges, Layers& layers, bool is_fp8);

}  // namespace ingot::quant
