#include "quant/error_meter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/operator.h"

namespace ingot::quant {
namespace {

/// Stands for an error without bound, so that sums and ratios stay numbers.
constexpr double hopeless = 1e12;

struct Totals {
  double error = 0;
  double norm = 0;
};

/// Integers are right or wrong, and so is all of an output that has another shape.
void add_element(const Tensor& expected, const Tensor& actual, int64_t index, Totals& totals) {
  const double wanted = real_at(expected, index);
  const bool has_shape = expected.shape() == actual.shape();
  if (!is_floating(expected.type())) {
    totals.norm += 1;
    totals.error += has_shape && real_at(actual, index) == wanted ? 0 : 1;
  } else if (std::isfinite(wanted)) {
    const double difference = (has_shape ? real_at(actual, index) : 0) - wanted;
    totals.norm += wanted * wanted;
    totals.error += difference * difference;
  }
}

void add_row(std::span<const double> expected, std::span<const double> actual, Agreement& sums) {
  const auto top = [](std::span<const double> row) {
    return std::ranges::max_element(row) - row.begin();
  };
  const auto dot = [](std::span<const double> a, std::span<const double> b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  sums.top_1 += top(expected) == top(actual) ? 1 : 0;
  const double lengths = std::sqrt(dot(expected, expected) * dot(actual, actual));
  sums.cosine += lengths != 0 ? dot(expected, actual) / lengths
                              : (std::ranges::equal(expected, actual) ? 1 : 0);
}

}  // namespace

double worst_of(const Errors& errors) { return std::sqrt(std::ranges::max(errors)); }

ErrorMeter::ErrorMeter(const Engine& truth, std::vector<Sample> samples, ErrorMetric metric)
    : samples_(std::move(samples)), metric_(std::move(metric)) {
  for (const Sample& sample : samples_) expected_.push_back(truth.run(views_of(sample)));
  for (const TensorInfo& output : truth.outputs()) {
    slicings_.push_back({output.name, 0, {slice_count_++}});
    for (size_t axis = 0; axis < output.shape.size() && is_floating(output.type); ++axis) {
      if (output.shape[axis] > 1) add_slicing(output.name, axis);
    }
  }
}

/// A slice ends where the next position, by size, is several times as large.
void ErrorMeter::add_slicing(const std::string& output, size_t axis) {
  constexpr double least_gap = 8;
  constexpr double least_share = 1e-6;
  std::vector<double> energies(expected_[0].at(output).shape()[axis]);
  for (const Outputs& outputs : expected_) {
    const Tensor& tensor = outputs.at(output);
    const Lanes lanes(tensor.shape(), axis);
    for (int64_t i = 0; i < tensor.element_count(); ++i) {
      const double x = real_at(tensor, i);
      if (std::isfinite(x)) energies[i / lanes.inner % lanes.length] += x * x;
    }
  }
  Ints order = first_integers(energies.size());
  std::ranges::stable_sort(order, {}, [&](int64_t position) { return energies[position]; });
  const double least_energy = energies[order.back()] * least_share * least_share;
  Slicing slicing{output, axis, std::vector<size_t>(order.size())};
  size_t slice = slice_count_;
  double previous = 0;
  for (const int64_t position : order) {
    if (previous > least_energy && energies[position] > previous * least_gap * least_gap) ++slice;
    slicing.slices[position] = slice;
    previous = energies[position];
  }
  if (slice == slice_count_) return;
  slice_count_ = slice + 1;
  slicings_.push_back(std::move(slicing));
}

double ErrorMeter::by_metric(const std::vector<Outputs>& results) const {
  double sum = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const double error = metric_(expected_[i], results[i]);
    if (std::isnan(error) || error < -1e-6)
      fail("the error metric gave {}, but must give 0 or more", error);
    sum += std::max(error, 0.0);
  }
  return sum / static_cast<double>(results.size());
}

std::optional<Agreement> ErrorMeter::agreement_of(const std::vector<Outputs>& results) const {
  const std::string& name = slicings_.front().output;
  Agreement sums{};
  double row_count = 0;
  for (size_t sample = 0; sample < results.size(); ++sample) {
    const Tensor& given = expected_[sample].at(name);
    if (!is_floating(given.type()) || given.shape().empty() || given.shape().back() < 2 ||
        results[sample].at(name).shape() != given.shape()) {
      return std::nullopt;
    }
    const Tensor expected = converted(given, DataType::float64);
    const Tensor actual = converted(results[sample].at(name), DataType::float64);
    const int64_t width = given.shape().back();
    for (int64_t first = 0; first < given.element_count(); first += width, ++row_count) {
      add_row({expected.data<double>() + first, size_t(width)},
              {actual.data<double>() + first, size_t(width)}, sums);
    }
  }
  const Agreement means{sums.top_1 / row_count, sums.cosine / row_count};
  return std::isfinite(means.cosine) ? std::optional(means) : std::nullopt;
}

Errors ErrorMeter::measure(const Engine& engine, std::optional<Agreement>* agreement) const {
  std::vector<Outputs> results;
  results.reserve(samples_.size());
  for (const Sample& sample : samples_) results.push_back(engine.run(views_of(sample)));
  if (agreement != nullptr) *agreement = agreement_of(results);
  if (metric_) return {std::min(std::pow(by_metric(results), 2), hopeless)};

  std::vector<Totals> totals(slice_count_);
  for (size_t sample = 0; sample < results.size(); ++sample) {
    for (const auto& [output, axis, slices] : slicings_) {
      const Tensor& expected = expected_[sample].at(output);
      const Tensor& actual = results[sample].at(output);
      const int64_t inner = slices.size() > 1 ? Lanes(expected.shape(), axis).inner : 1;
      for (int64_t i = 0; i < expected.element_count(); ++i) {
        add_element(expected, actual, i, totals[slices[i / inner % slices.size()]]);
      }
    }
  }
  Errors errors;
  for (const auto& [error, norm] : totals) {
    const double ratio = error == 0 ? 0 : error / norm;
    errors.push_back(ratio < hopeless ? ratio : hopeless);
  }
  return errors;
}

}  // namespace ingot::quant
