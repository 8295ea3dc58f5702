#include "quant/batch_axis.h"

#include <cmath>

#include "core/tensors.h"

#include "quant/graph_copy.h"

namespace ingot::quant {
namespace {

/// Other sizes take other kernels, which round differently.
bool are_close(const Tensor& a, const Tensor& b) {
  constexpr double tolerance = 1e-2;
  if (a.shape() != b.shape()) return false;
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < a.element_count(); ++i) {
    const double x = real_at(a, i);
    const double y = real_at(b, i);
    if (!std::isfinite(x) && !std::isfinite(y)) continue;
    error += (x - y) * (x - y);
    norm += y * y;
  }
  return error <= tolerance * tolerance * norm;
}

bool has_independent_rows(const Engine& engine, const Sample& sample, int64_t part_rows) {
  const int64_t rows = sample.begin()->second.shape()[0];
  const Outputs together = engine.run(views_of(sample));
  for (const int64_t first : {int64_t{0}, rows - part_rows}) {
    Sample part;
    for (const auto& [name, tensor] : sample) part[name] = rows_of(tensor, first, part_rows);
    Outputs alone;
    try {
      alone = engine.run(views_of(part));
    } catch (const Error&) {
      return false;  // Too short for a window that runs along the axis.
    }
    for (const auto& [name, all] : together) {
      if (all.shape().empty() || all.shape()[0] != rows) continue;
      if (!are_close(alone.at(name), rows_of(all, first, part_rows))) return false;
    }
  }
  return true;
}

}  // namespace

SampleStore::BatchTest batch_test_for(const Graph& graph, const TrialBuilder& trial_builder) {
  return [&](const Sample& sample, int64_t part_rows) {
    const Engine engine = trial_builder.build(copy_of(graph).finish(), Purpose::truth);
    return has_independent_rows(engine, sample, part_rows);
  };
}

}  // namespace ingot::quant
