// The report on quantisation that an engine keeps.
#pragma once

#include "quant/layers.h"
#include "quant/search.h"

namespace ingot::quant {

/// A layer inside an If or a Loop.
struct BodyLayer {
  std::string name;
  bool is_in_8_bits;
};

/// What calibration and the search found.
struct Report {
  std::string method;
  size_t samples = 0;
  std::string calibration_cache;
  Recipe recipe;
  std::vector<BodyLayer> body_layers;

  // Only after a search.

  std::vector<double> sensitivities;
  std::vector<double> low_precision_ms;
  std::vector<double> high_precision_ms;
  double baseline_milliseconds = 0;
  SearchResult search;
  std::map<Recipe, std::optional<Agreement>> agreements;
};

/// The JSON object whose members join an engine's description.
std::string to_json(const Report& report, const Layers& layers);

}  // namespace ingot::quant
