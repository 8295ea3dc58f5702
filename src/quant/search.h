// Chooses the layers that run in 8 bits, within a budget of latency or of error.
#pragma once

#include "quant/error_meter.h"
#include "quant/recipe.h"

namespace ingot::quant {

struct Budget {
  std::optional<double> latency_factor;
  std::optional<double> max_error;
};

/// A precision that a layer may have in place of 8 bits.
struct Alternative {
  Rung rung;
  /// When the layer alone has it.
  Errors errors;
  /// What it adds, as a share of the all-INT8 engine's latency.
  double cost;
};

/// All that the search knows of the model.
struct Measurements {
  /// By layer: the precision that it must have, if any.
  std::vector<std::optional<bool>> pins;
  /// By layer: the errors when it alone runs in 8 bits.
  std::vector<Errors> sensitivities;
  /// By layer: what running it in high precision adds, as a share of the all-INT8 engine's latency.
  std::vector<double> costs;
  /// By layer: a rung between the two, if it has one that is faster than high precision.
  std::vector<std::optional<Alternative>> middles;
  std::function<double(const Recipe&)> latency_ratio;
  std::function<double(const Recipe&)> error;
};

struct Trial {
  Recipe recipe;
  double latency_ratio;
  double error;
};

struct SearchResult {
  /// Each engine that was measured, from the fastest on.
  std::vector<Trial> curve;
  size_t chosen = 0;
};

/// Throws if the budget cannot be met, saying what can.
SearchResult search(const Measurements& model, const Budget& budget);

}  // namespace ingot::quant
