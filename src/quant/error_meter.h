// Measures how far a quantised engine's outputs are from those in FP32.
#pragma once

#include "quant/samples.h"

namespace ingot::quant {

/// Squared relative errors, one for each slice of the outputs. Those of independent causes add up.
using Errors = std::vector<double>;

/// The error of the worst slice.
double worst_of(const Errors& errors);

/// Over the rows along the last axis of the first output: how often the largest element is the
/// same, as matters for a classifier, and the mean cosine, as matters for embeddings.
struct Agreement {
  double top_1;
  double cosine;
};

/// Compares engines with one in FP32, on a few samples.
class ErrorMeter {
 public:
  ErrorMeter(const Engine& truth, std::vector<Sample> samples, ErrorMetric metric);

  /// `agreement` is left empty unless the first output has rows of real numbers.
  Errors measure(const Engine& engine, std::optional<Agreement>* agreement = nullptr) const;
  const Sample& first_sample() const { return samples_.front(); }

 private:
  /// An output, whole or cut along an axis into groups of positions that are alike in size.
  struct Slicing {
    std::string output;
    size_t axis = 0;
    /// By position: its place among the `Errors`. Just one for the whole output.
    std::vector<size_t> slices;
  };

  void add_slicing(const std::string& output, size_t axis);
  std::optional<Agreement> agreement_of(const std::vector<Outputs>& results) const;
  double by_metric(const std::vector<Outputs>& results) const;

  std::vector<Sample> samples_;
  ErrorMetric metric_;
  std::vector<Outputs> expected_;
  std::vector<Slicing> slicings_;
  size_t slice_count_ = 0;
};

}  // namespace ingot::quant
