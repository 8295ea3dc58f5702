#include "quant/fp16_range.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/expr.h"
#include "ops/math/matrix.h"
#include "ops/nn/attention.h"
#include "ops/nn/expert_matmul.h"
#include "ops/nn/normalization.h"
#include "ops/nn/recurrent.h"
#include "ops/nn/window.h"
#include "ops/quant/block_matmul.h"
#include "plan/lower/fusion.h"
#include "quant/body_samples.h"
#include "quant/error_meter.h"
#include "quant/graph_copy.h"
#include "quant/made_up_inputs.h"
#include "rewrite/weight_magnitude.h"

namespace ingot::quant {
namespace {

// Other inputs than those that were tried may reach further.
constexpr double largest_safe = largest_half / 4;
// Below this FP16 has only subnormal numbers.
constexpr double smallest_normal = 0x1p-14;
// Masks write -1e9 or less for minus infinity.
constexpr double mask_magnitude = 9e8;
// FP16's rounding alone costs a deep network about this much.
constexpr double negligible_error = 1e-3;

/// Whether the node multiplies in FP16, and so rounds its operands whatever they are stored in.
bool is_layer(const Node& node) {
  return node.as<Conv>() || node.as<ConvTranspose>() || node.as<MatMul>() || node.as<Attention>() ||
         node.as<BlockQuantizedMatMul>() || node.as<ExpertMatMul>() || node.as<Recurrent>();
}

bool rounds(const Node& node, const Value* value) {
  constexpr size_t attention_factors = 3;
  const size_t count = node.as<Attention>() ? attention_factors : node.inputs.size();
  return is_layer(node) && std::ranges::count(std::span(node.inputs).first(count), value) > 0;
}

/// Those that never leave the registers of a fused step. A layer's own result does in some tactics.
std::set<const Value*> fused_values(const Graph& graph, const Backend& backend,
                                    const std::vector<bool>& is_shape_only) {
  std::set<const Value*> values;
  for (const auto& [last, group] : find_groups(graph, backend, is_shape_only)) {
    for (const Node* node : group.nodes) {
      if (node != last && node != group.anchor) values.insert(node->output());
    }
  }
  return values;
}

/// The values that the engine would round to FP16: the layers' operands, and all behind a layer.
std::vector<Value*> values_at_risk(Graph& graph, const Backend& backend) {
  const std::set<const Value*> fused = fused_values(graph, backend, find_shape_only_values(graph));
  std::vector<bool> is_behind_layer(graph.values().size());
  std::vector<Value*> values;
  const auto consider = [&](Value* value) {
    if (value->type != DataType::float32 || value->constant || fused.contains(value)) return;
    const auto rounds_it = [&](const Node* reader) { return rounds(*reader, value); };
    const bool is_stored_narrow = is_behind_layer[value->id] && !value->is_output;
    if (is_stored_narrow || std::ranges::any_of(value->consumers, rounds_it)) {
      values.push_back(value);
    }
  };
  for (Value* input : graph.inputs()) consider(input);
  for (const Node& node : graph.nodes()) {
    const bool follows_layer = std::ranges::any_of(node.inputs, [&](const Value* input) {
      return input != nullptr && is_behind_layer[input->id];
    });
    for (Value* output : node.outputs) {
      is_behind_layer[output->id] = is_floating(output->type) && (follows_layer || is_layer(node));
      consider(output);
    }
  }
  return values;
}

void exempt_nodes_around(Value& value) {
  const auto raise = [](Node& node, Exemption least) {
    node.origin.exemption = std::max(node.origin.exemption, least);
  };
  if (value.producer != nullptr) raise(*value.producer, Exemption::fp32_result);
  for (Node* reader : value.consumers) {
    if (rounds(*reader, &value)) raise(*reader, Exemption::fp32_range);
  }
}

/// A softmax makes the same of minus infinity as of any score that is far below the best.
bool only_feeds_softmax(const Value& value) {
  return std::ranges::all_of(value.consumers, [](const Node* node) {
    return node->as<Softmax>() != nullptr && !node->as<Softmax>()->is_log;
  });
}

class RangeCheck {
 public:
  RangeCheck(Graph& graph, std::vector<Value*> values, const TrialBuilder& trial_builder,
             Purpose purpose)
      : graph_(graph),
        trial_builder_(trial_builder),
        purpose_(purpose),
        values_(std::move(values)),
        peaks_(values_.size()),
        prefix_(unused_prefix(graph)),
        probe_(trial_builder.build(probe_graph(), purpose)) {}

  /// What is infinite or NaN in FP32 as well does not count.
  void observe(const Sample& sample) {
    const Outputs outputs = probe_.run(views_of(sample));
    for (size_t i = 0; i < values_.size(); ++i) {
      const double highest = real_at(outputs.at(output_name("ReduceMax", i)), 0);
      const double depth = -real_at(outputs.at(output_name("ReduceMin", i)), 0);
      if (!std::isfinite(highest) || -highest >= mask_magnitude) continue;
      peaks_[i] = std::max(peaks_[i], std::abs(highest));
      const bool is_masked =
          depth >= mask_magnitude || (depth > largest_safe && only_feeds_softmax(*values_[i]));
      // A masked value must not pass for a tiny one.
      peaks_[i] = std::max(peaks_[i], is_masked ? 1 : depth);
    }
  }

  void exempt_nodes(const Sample& any_sample) {
    std::set<Value*> tiny;
    for (size_t i = 0; i < values_.size(); ++i) {
      if (peaks_[i] > largest_safe) exempt_nodes_around(*values_[i]);
      if (peaks_[i] > 0 && peaks_[i] < smallest_normal) tiny.insert(values_[i]);
    }
    if (tiny.empty() || error_of_rounding(tiny, any_sample) <= negligible_error) return;
    for (Value* value : tiny) exempt_nodes_around(*value);
  }

 private:
  std::string output_name(const char* reduction, size_t value) const {
    return text("{}{}{}", prefix_, reduction, value);
  }

  Graph probe_graph() const {
    GraphCopy copy = copy_of(graph_);
    for (const char* reduction : {"ReduceMax", "ReduceMin"}) {
      NodeBuilder build(copy.graph, nullptr, {"range check", reduction});
      for (size_t i = 0; i < values_.size(); ++i) {
        const Expr whole(build, copy[values_[i]]);
        copy.graph.add_output(output_name(reduction, i),
                              whole.reduced(reduction, first_integers(whole->rank())));
      }
    }
    return std::move(copy.graph);
  }

  /// A tiny value is often only added to a larger one, and then its digits do not matter.
  double error_of_rounding(const std::set<Value*>& values, const Sample& sample) const {
    GraphCopy copy(graph_);
    NodeBuilder build(copy.graph, nullptr, {"range check", "Cast"});
    const auto round = [&](Value* value) {
      if (!values.contains(value)) return;
      copy.replace(value, Expr(build, copy[value]).cast(DataType::float16).cast(value->type));
    };
    std::ranges::for_each(graph_.inputs(), round);
    for (const Node& node : graph_.nodes()) {
      copy.add(node, copy.inputs_of(node));
      std::ranges::for_each(node.outputs, round);
    }
    const ErrorMeter meter(trial_builder_.build(copy_of(graph_).finish(), purpose_), {sample}, {});
    return worst_of(meter.measure(trial_builder_.build(copy.finish(), purpose_)));
  }

  Graph& graph_;
  const TrialBuilder& trial_builder_;
  Purpose purpose_;
  std::vector<Value*> values_;
  std::vector<double> peaks_;
  std::string prefix_;
  Engine probe_;
};

/// Returns whether it worked.
bool try_with_made_up_inputs(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    log(LogLevel::info,
        "FP16's range cannot be checked with made-up inputs, so give calibration data: {}",
        error.what());
    return false;
  }
}

}  // namespace

void exempt_values_outside_fp16(Graph& graph, const SampleStore& samples, const Backend& backend,
                                const TrialBuilder& trial_builder) {
  const auto check_graph = [&](Graph& part, const SampleStore& own, const TrialBuilder& builder) {
    std::vector<Value*> values = values_at_risk(part, backend);
    if (values.empty()) return;
    RangeCheck check(part, std::move(values), builder, Purpose::truth);
    for (size_t i = 0; i < own.size(); ++i) {
      check.observe(own[i]);
      builder.progress("checking ranges", i + 1, own.size());
    }
    check.exempt_nodes(own[0]);
  };
  for_each_reached_graph(graph, samples, trial_builder, check_graph);
}

void exempt_values_outside_fp16(Graph& graph, const SymbolValues& sizes, const Backend& backend,
                                const TrialBuilder& trial_builder) {
  std::vector<Value*> values = values_at_risk(graph, backend);
  Sample sample;
  if (values.empty() || !try_with_made_up_inputs([&] { sample = made_up_inputs(graph, sizes); })) {
    return;
  }
  RangeCheck check(graph, std::move(values), trial_builder, Purpose::truth_on_host);
  if (try_with_made_up_inputs([&] { check.observe(sample); })) check.exempt_nodes(sample);
}

}  // namespace ingot::quant
