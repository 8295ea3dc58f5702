// Choosing the next token from its logits.
#pragma once

#include <random>

#include "ingot/generator.h"

namespace ingot {

class Sampler {
 public:
  /// Throws for options that are out of range.
  explicit Sampler(const GenerationOptions& options);

  int64_t choose(std::span<const float> logits);

 private:
  int64_t draw(float peak);

  GenerationOptions options_;
  /// Its numbers are the same on every platform, which those of the distributions are not.
  std::mt19937_64 random_;
  std::vector<float> logits_;
};

}  // namespace ingot
