#include "quant/report.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ingot::quant {

std::string to_json(const Report& report, const Layers& layers) {
  using Json = nlohmann::ordered_json;
  const bool has_searched = !report.search.curve.empty();
  Json entries = Json::array();
  for (size_t i = 0; i < layers.all.size(); ++i) {
    Json entry{{"name", layers.all[i].names[0]}, {"precision", name_of(report.recipe[i])}};
    const Ints& wide_channels = layers.activations[layers.all[i].activation].wide_channels;
    if (report.recipe[i] == Rung::eight_bits && !wide_channels.empty())
      entry["wide_channels"] = wide_channels;
    if (has_searched) {
      entry["sensitivity"] = report.sensitivities[i];
      entry["ms_8_bit"] = report.low_precision_ms[i];
      entry["ms_wide"] = report.high_precision_ms[i];
    }
    entries.push_back(std::move(entry));
  }
  for (const BodyLayer& layer : report.body_layers) {
    entries.push_back({{"name", layer.name}, {"precision", name_of(rung_of(layer.is_in_8_bits))}});
  }
  Json result;
  result["quantization"] = {{"method", report.method},
                            {"samples", report.samples},
                            {"layers", entries},
                            {"calibration_cache", report.calibration_cache}};
  if (has_searched) {
    Json curve = Json::array();
    for (const Trial& trial : report.search.curve) {
      curve.push_back({{"latency_ms", trial.latency_ratio * report.baseline_milliseconds},
                       {"latency_factor", trial.latency_ratio},
                       {"error", trial.error},
                       {"layers_in_8_bits", std::ranges::count(trial.recipe, Rung::eight_bits)}});
      if (const std::optional<Agreement>& agreement = report.agreements.at(trial.recipe)) {
        curve.back().update({{"top_1_agreement", agreement->top_1}, {"cosine", agreement->cosine}});
      }
    }
    result["precision_search"] = {{"curve", curve}, {"chosen", report.search.chosen}};
  }
  return result.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ingot::quant
