// Choosing tokens from logits that stay on a device.
#pragma once

#include <cstdint>
#include <span>

namespace ingot {

struct TokenDraw {
  const void* logits;
  int64_t words;
  double temperature;
  int64_t top_k;
  double top_p;
  /// From 0 up to 1.
  double uniform;
};

struct DrawnToken {
  int64_t token;
  /// The largest logit, or NaN if any is that. The token means nothing unless it is finite.
  float peak;
  /// Whether a step before the draw has met a fault, which `Queue::wait` will return.
  bool follows_fault;
};

/// Its work goes into one queue. Each draw that is under way needs a slot of its own.
class DeviceSampler {
 public:
  virtual ~DeviceSampler() = default;

  /// For the draws from now on.
  virtual void ban(std::span<const int64_t> tokens) = 0;
  virtual void start(size_t slot, const TokenDraw& draw) = 0;
  /// Waits for this draw, and not for what was queued after it.
  virtual DrawnToken finish(size_t slot) = 0;
  /// Where the latest draw leaves its token on the device, as an int64.
  virtual const void* latest_token() const = 0;
};

}  // namespace ingot
