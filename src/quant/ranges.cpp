#include "quant/ranges.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ingot::quant {
namespace {

constexpr int64_t bins = Histogram::bins;
/// No method keeps fewer bins, so no range shrinks to under a sixteenth.
constexpr int64_t least_bins = 128;

/// The number of bins to keep, by the cost that `cost_of` gives each choice.
template <class Cost>
int64_t cheapest_cut(const Cost& cost_of) {
  constexpr int64_t stride = 8;
  int64_t best = bins;
  double least_cost = cost_of(bins);
  for (int64_t kept = bins - stride; kept >= least_bins; kept -= stride) {
    if (const double cost = cost_of(kept); cost < least_cost) {
      least_cost = cost;
      best = kept;
    }
  }
  return best;
}

double squared_error(const Histogram& histogram, int64_t kept, bool is_symmetric) {
  const double width = histogram.top() / bins;
  const double threshold = width * static_cast<double>(kept);
  const double step = encoding_for(std::max(histogram.low, -threshold),
                                   std::min(histogram.high, threshold), false, is_symmetric)
                          .scales[0];
  double sum = 0;
  for (int64_t bin = 0; bin < bins; ++bin) {
    const double clipped = (static_cast<double>(bin - kept) + 0.5) * width;
    const double each = bin < kept ? step * step / 12 : histogram.clipping_cost * clipped * clipped;
    sum += static_cast<double>(histogram.counts[bin]) * each;
  }
  return sum;
}

/// The Kullback-Leibler divergence of the coded distribution from the clipped one.
double divergence(const Histogram& histogram, int64_t kept) {
  constexpr int64_t levels = 128;
  const std::span counts = std::span(histogram.counts).first(kept);
  const auto inside = static_cast<double>(std::reduce(counts.begin(), counts.end()));
  const auto total =
      static_cast<double>(std::reduce(histogram.counts.begin(), histogram.counts.end()));
  double sum = 0;
  for (int64_t level = 0; level < levels; ++level) {
    const int64_t begin = level * kept / levels;
    const std::span members = counts.subspan(begin, (level + 1) * kept / levels - begin);
    const auto filled = static_cast<double>(std::ssize(members) - std::ranges::count(members, 0));
    const auto mass = static_cast<double>(std::reduce(members.begin(), members.end()));
    for (const int64_t& count : members) {
      const double clipped = &count == &counts.back() ? total - inside : 0;
      const double p = (static_cast<double>(count) + clipped) / total;
      const double q = count == 0 ? 1e-4 / total : mass / filled / inside;
      if (p > 0) sum += p * std::log(p / q);
    }
  }
  return sum;
}

int64_t bins_holding(const Histogram& histogram, double share) {
  const auto total =
      static_cast<double>(std::reduce(histogram.counts.begin(), histogram.counts.end()));
  int64_t kept = 0;
  for (int64_t seen = 0; kept < bins && static_cast<double>(seen) < share * total;) {
    seen += histogram.counts[kept++];
  }
  return kept;
}

}  // namespace

RangeMethod parse_range_method(const std::string& name) {
  const std::vector<std::string> names{"mse", "minmax", "entropy", "percentile"};
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<RangeMethod>(found - names.begin());
  fail("there is no calibration method called {}; there are {}", in_quotes(name),
       join(names, ", "));
}

double clipping_threshold(const Histogram& histogram, RangeMethod method, double percentile,
                          bool is_symmetric) {
  if (histogram.top() == 0 || method == RangeMethod::minmax) return histogram.top();
  int64_t kept = 0;
  if (method == RangeMethod::percentile) {
    kept = std::max<int64_t>(bins_holding(histogram, percentile / 100), 1);
  } else if (method == RangeMethod::entropy) {
    kept = cheapest_cut([&](int64_t cut) { return divergence(histogram, cut); });
    // Divergence is blind to scale, and would clip most of a tensor that has few distinct values.
    kept = std::max(kept, bins_holding(histogram, 0.99));
  } else {
    kept = cheapest_cut([&](int64_t cut) { return squared_error(histogram, cut, is_symmetric); });
  }
  return histogram.top() * static_cast<double>(kept) / bins;
}

Encoding encoding_for(double low, double high, bool is_fp8, bool is_symmetric) {
  constexpr double least_scale = 1e-12;
  const auto with_scale = [&](DataType type, double scale, double zero_point = 0) {
    return Encoding{type, DataType::float32, static_cast<float>(std::max(scale, least_scale)),
                    zero_point};
  };
  if (is_fp8 || (low < 0 && is_symmetric)) {
    const DataType type = is_fp8 ? DataType::float8_e4m3fn : DataType::int8;
    return with_scale(type, std::max(-low, high) / highest_of(type));
  }
  if (low >= 0) return with_scale(DataType::uint8, high / 255);
  // An even zero point can be added ahead of the rounding, as a part of the bias.
  const double zero_point = std::clamp(2 * std::ceil(255 * -low / (high - low) / 2), 2.0, 254.0);
  return with_scale(DataType::uint8, std::max(-low / zero_point, high / (255 - zero_point)),
                    zero_point);
}

}  // namespace ingot::quant
