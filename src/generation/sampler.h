// Choosing the next token from its logits.
#pragma once

#include <random>

#include "ingot/generator.h"
#include "plan/device_sampler.h"

namespace ingot {

class Sampler {
 public:
  /// Throws for options that are out of range.
  explicit Sampler(const GenerationOptions& options);

  int64_t choose(std::span<const float> logits);
  /// The same choice, for a device to make.
  TokenDraw next_draw(const void* logits, int64_t words);

 private:
  int64_t draw(float peak);
  double next_uniform();

  GenerationOptions options_;
  /// Its numbers are the same on every platform, which those of the distributions are not.
  std::mt19937_64 random_;
  std::vector<float> logits_;
};

/// Throws unless a token can be chosen from logits whose largest is this.
void check_peak_logit(float peak);

}  // namespace ingot
