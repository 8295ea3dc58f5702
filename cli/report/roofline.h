// How fast a device can compute and move bytes, measured with two small engines.
#pragma once

#include <set>

#include "ingot/ingot.h"

namespace ingot::cli {

class Roofline {
 public:
  /// Of `options`, it heeds the threads, the cache and the vendor kernels.
  Roofline(const Engine& engine, const BuildOptions& options);

  /// That of the arithmetic of all steps but those in 8 bits.
  const std::string& precision() const { return precision_; }
  double operations_per_second() const { return operations_per_second_; }
  /// If the engine has such steps.
  std::optional<double> operations_per_second_in_8_bits() const {
    return operations_per_second_in_8_bits_;
  }
  /// For arrays too large for most caches.
  double bytes_per_second() const;
  /// The longer of its arithmetic at full speed, and of a plain pass over as many bytes.
  double least_milliseconds(const StepTime& step) const;

 private:
  std::string precision_;
  double operations_per_second_ = 0;
  std::optional<double> operations_per_second_in_8_bits_;
  /// By number.
  std::set<int> steps_in_8_bits_;
  /// From the smallest up.
  std::vector<StepTime> passes_;
};

}  // namespace ingot::cli
