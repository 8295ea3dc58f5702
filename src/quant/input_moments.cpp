#include "quant/input_moments.h"

#include <algorithm>
#include <cmath>

#include "core/thread_pool.h"
#include "ops/expr.h"
#include "quant/graph_copy.h"
#include "rewrite/weight_magnitude.h"

namespace ingot::quant {
namespace {

/// As many from the start as a pass over the samples has memory for.
std::span<const ChannelRange> first_group(std::span<const ChannelRange> ranges) {
  constexpr int64_t most_elements = int64_t{32} << 20;
  size_t count = 0;
  for (int64_t elements = 0; count < ranges.size() && elements < most_elements; ++count) {
    elements += ranges[count].count * ranges[count].count;
  }
  return ranges.first(count);
}

Graph probe_graph(const Graph& graph, std::span<const ChannelRange> ranges) {
  GraphCopy copy = copy_of(graph);
  NodeBuilder build(copy.graph, nullptr, {"calibration", "MatMul"});
  for (const auto& [value, first, count] : ranges) {
    const Dim row_count = product(axes_of(value->shape, 0, value->rank() - 1));
    const Expr channels = Expr(build, copy[value]).sliced(value->rank() - 1, first, first + count);
    const Expr rows = channels.widened().reshaped({row_count, count});
    copy.graph.add_output(text("{}{}", unused_prefix(graph), copy.graph.outputs().size()),
                          matmul(rows.with_last_axes_swapped(), rows));
  }
  return std::move(copy.graph);
}

}  // namespace

void measure_moments(const Graph& graph, std::span<const ChannelRange> ranges,
                     const SampleStore& samples, const std::vector<size_t>& positions,
                     const TrialBuilder& trial_builder, const MomentVisitor& visit) {
  for (size_t done = 0; done < ranges.size();) {
    const std::span<const ChannelRange> group = first_group(ranges.subspan(done));
    const Engine probe = trial_builder.build(probe_graph(graph, group), Purpose::truth);
    std::vector<Tensor> sums;
    for (const ChannelRange& range : group) {
      sums.push_back(filled_tensor(DataType::float32, {range.count, range.count}, 0));
    }
    for (const size_t position : positions) {
      trial_builder.progress("rounding weights", done, ranges.size());
      const Outputs outputs = probe.run(views_of(samples[position]));
      ThreadScope::pool().for_each(std::ssize(sums), [&](int64_t i, int /*worker*/) {
        const auto* part = outputs.at(probe.outputs()[i].name).data<float>();
        auto* sum = sums[i].data<float>();
        std::transform(part, part + sums[i].element_count(), sum, sum, std::plus());
      });
    }
    for (size_t i = 0; i < sums.size(); ++i) {
      if (std::isfinite(largest_magnitude(sums[i]))) continue;
      fail("{}: the calibration samples make its input infinite or NaN",
           group[i].value->consumers.front()->origin);
    }
    for (size_t i = 0; i < sums.size(); ++i) {
      trial_builder.progress("rounding weights", done + i, ranges.size());
      visit(done + i, sums[i]);
    }
    done += group.size();
  }
}

}  // namespace ingot::quant
