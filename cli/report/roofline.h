// How fast a device can compute and move bytes, measured with two small engines.
#pragma once

#include "ingot/ingot.h"

namespace ingot::cli {

class Roofline {
 public:
  /// Of `options`, it heeds the threads, the cache and the vendor kernels.
  Roofline(const std::string& device, const std::string& engine_precision,
           const BuildOptions& options);

  /// That of the arithmetic. It is the engine's, unless that would need calibration.
  const std::string& precision() const { return precision_; }
  double operations_per_second() const { return operations_per_second_; }
  /// For arrays too large for most caches.
  double bytes_per_second() const;
  /// The longer of its arithmetic at full speed, and of a plain pass over as many bytes.
  double least_milliseconds(const StepTime& step) const;

 private:
  std::string precision_;
  double operations_per_second_ = 0;
  /// From the smallest up.
  std::vector<StepTime> passes_;
};

}  // namespace ingot::cli
