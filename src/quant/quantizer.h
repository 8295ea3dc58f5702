// Takes a rewritten FP32 graph to one with Q and DQ nodes.
#pragma once

#include "ingot/build.h"
#include "quant/body_quantizer.h"
#include "quant/calibration_cache.h"
#include "quant/pins.h"
#include "quant/report.h"
#include "quant/samples.h"
#include "quant/trial_builder.h"
#include "runtime/engine_file.h"

namespace ingot::quant {

/// Throws if the options that are about quantisation do not fit the precision or each other.
void check_options(const BuildOptions& options, Precision precision);
bool has_calibration_data(const BuildOptions& options);

class Quantizer {
 public:
  /// Reads and checks all samples, so that bad ones are refused before the long work.
  Quantizer(const ImportedModel& model, const Siblings& siblings, const BuildOptions& options,
            const Backend& backend, TrialBuilder trial_builder);

  /// Stands for the samples, and for the options that bear on the result.
  std::string key() const;
  /// Empty if a calibration cache was given.
  const SampleStore& samples() const { return samples_; }
  /// Returns the graph, and its report as JSON.
  std::pair<Graph, std::string> run();
  /// Whether `run` had to go by timings that did not settle.
  bool has_met_noise() const { return has_met_noise_; }

 private:
  void find_ranges();
  bool can_quantize_bodies() const;
  void quantize_bodies();
  void search_recipe();

  const Graph& graph_;
  const BuildOptions& options_;
  Precision precision_;
  TrialBuilder trial_builder_;
  BodyQuantizer bodies_;
  bool has_layers_in_bodies_ = false;
  Layers layers_;
  Pins pins_;
  SampleStore samples_;
  /// The content of a calibration cache, if that is what was given.
  std::string given_ranges_;
  /// The samples that set ranges, and those that measure errors instead.
  std::vector<size_t> calibrating_;
  std::vector<size_t> held_out_;
  Report report_;
  bool has_met_noise_ = false;
};

}  // namespace ingot::quant
