#include "generation/sampler.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"

namespace ingot {
namespace {

struct Candidate {
  float weight;
  int32_t token;
};

bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
}

double total_of(std::span<const Candidate> candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

/// Keeps the fewest that have this share of the weight.
void keep_nucleus(std::vector<Candidate>& candidates, double share) {
  const double total = total_of(candidates);
  // All that lie below this together weigh less than what is left out, so they need no sorting.
  const double least = (1 - share) * total / static_cast<double>(candidates.size());
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.weight < least; });
  std::ranges::sort(candidates, is_likelier);
  size_t count = 0;
  for (double sum = 0; count < candidates.size() && sum < share * total;) {
    sum += candidates[count++].weight;
  }
  candidates.resize(count);
}

}  // namespace

void check_peak_logit(float peak) {
  if (peak == -INFINITY) fail("no token can follow: each is banned, or has the logit -inf");
  if (!std::isfinite(peak))
    fail("the model gave the logit {}; try a higher precision", std::abs(peak));
}

Sampler::Sampler(const GenerationOptions& options) : options_(options), random_(options.seed) {
  if (!(options.temperature >= 0 && std::isfinite(options.temperature))) {
    fail("temperature must be a finite number, 0 or more, not {}", options.temperature);
  }
  if (!(options.top_p > 0 && options.top_p <= 1)) {
    fail("top_p must be above 0 and at most 1, not {}", options.top_p);
  }
  if (options.top_k < 0) fail("top_k must be 0 or more, not {}", options.top_k);
}

int64_t Sampler::choose(std::span<const float> logits) {
  logits_.assign(logits.begin(), logits.end());
  for (const int64_t token : options_.banned_tokens) {
    if (token < std::ssize(logits_)) logits_[token] = -INFINITY;
  }
  int64_t best = 0;
  float peak = -INFINITY;
  for (int64_t token = 0; token < std::ssize(logits_) && !std::isnan(peak); ++token) {
    if (logits_[token] <= peak) continue;
    peak = logits_[token];
    best = token;
  }
  check_peak_logit(peak);
  return options_.temperature == 0 ? best : draw(peak);
}

TokenDraw Sampler::next_draw(const void* logits, int64_t words) {
  return {logits, words, options_.temperature, options_.top_k, options_.top_p, next_uniform()};
}

double Sampler::next_uniform() {
  constexpr int dropped_bits = 11;
  return std::ldexp(static_cast<double>(random_() >> dropped_bits), dropped_bits - 64);
}

int64_t Sampler::draw(float peak) {
  std::vector<Candidate> candidates(logits_.size());
  for (size_t token = 0; token < logits_.size(); ++token) {
    candidates[token] = {logits_[token], static_cast<int32_t>(token)};
  }
  if (options_.top_k > 0 && options_.top_k < std::ssize(candidates)) {
    std::ranges::partial_sort(candidates, candidates.begin() + options_.top_k, is_likelier);
    candidates.resize(options_.top_k);
  }
  for (Candidate& candidate : candidates) {
    candidate.weight =
        std::exp(static_cast<float>((candidate.weight - peak) / options_.temperature));
  }
  std::erase_if(candidates, [](const Candidate& candidate) { return candidate.weight == 0; });
  if (options_.top_p < 1) keep_nucleus(candidates, options_.top_p);
  double left = next_uniform() * total_of(candidates);
  for (const Candidate& candidate : candidates) {
    left -= candidate.weight;
    if (left < 0) return candidate.token;
  }
  return candidates.back().token;
}

}  // namespace ingot
