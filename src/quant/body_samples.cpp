#include "quant/body_samples.h"

#include <bit>

#include "ops/control/control.h"
#include "quant/graph_copy.h"

namespace ingot::quant {
namespace {

using Tensors = std::vector<Tensor>;

/// Its outputs are the next condition and the carried values.
Graph trip_graph(const Graph& body, const Loop& loop) {
  std::vector<const Value*> values(1 + loop.carried_count);
  for (size_t i = 0; i < values.size(); ++i) values[i] = body.outputs()[i].value;
  return with_outputs(body, values);
}

Tensors run_in_order(const Engine& engine, const Tensors& inputs) {
  Inputs named;
  for (size_t i = 0; i < inputs.size(); ++i)
    named.emplace(engine.inputs()[i].name, inputs[i].view());
  const Outputs outputs = engine.run(named);
  Tensors results;
  for (const TensorInfo& output : engine.outputs()) results.push_back(outputs.at(output.name));
  return results;
}

/// The first 64, and then 32 for each doubling.
bool is_kept(int64_t trip) {
  return trip % std::max<uint64_t>(std::bit_floor(static_cast<uint64_t>(trip)) / 32, 1) == 0;
}

void record_trips(const Engine& trip_engine, const Tensors& inputs, SampleStore& store,
                  const std::function<void()>& on_trip) {
  const int64_t most_trips = integers_of(inputs[0])[0];
  bool goes_on = real_at(inputs[1], 0) != 0;
  // The trip's number takes the place of the condition.
  Tensors arguments(inputs.begin() + 1, inputs.end());
  for (int64_t trip = 0; goes_on && trip < most_trips; ++trip) {
    on_trip();
    arguments[0] =
        filled_tensor(DataType::int64, trip_engine.inputs()[0].shape, static_cast<double>(trip));
    if (is_kept(trip)) store.add_whole(arguments);
    const Tensors results = run_in_order(trip_engine, arguments);
    goes_on = real_at(results[0], 0) != 0;
    std::ranges::copy(results, arguments.begin());
  }
}

}  // namespace

std::deque<SampleStore> samples_of_bodies(const Graph& graph, const Node& call,
                                          const SampleStore& samples,
                                          const TrialBuilder& trial_builder) {
  const std::vector<Graph*> bodies = bodies_of(call);
  std::deque<SampleStore> stores;
  for (const Graph* body : bodies) {
    stores.emplace_back(*body, std::vector<SymbolRange>(body->input_symbol_count()), nullptr);
  }
  if (samples.size() == 0) return stores;
  const Engine probe = trial_builder.build(
      with_outputs(graph, {call.inputs.begin(), call.inputs.end()}), Purpose::truth);
  std::optional<Engine> trip_engine;
  if (const auto* loop = call.as<Loop>()) {
    trip_engine = trial_builder.build(trip_graph(*bodies[0], *loop), Purpose::truth_of_body);
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    const auto report = [&] { trial_builder.progress("following subgraphs", i, samples.size()); };
    report();
    const Sample sample = samples[i];
    Tensors given;
    for (const Value* input : graph.inputs()) given.push_back(sample.at(input->name));
    const Tensors inputs = run_in_order(probe, given);
    if (trip_engine) {
      record_trips(*trip_engine, inputs, stores[0], report);
      continue;
    }
    const size_t branch = call.as<If>()->branch_for(real_at(inputs[0], 0) != 0);
    // A branch that cannot run has no body.
    stores[std::min(branch, stores.size() - 1)].add_whole({inputs.begin() + 1, inputs.end()});
  }
  return stores;
}

void for_each_reached_graph(Graph& graph, const SampleStore& samples,
                            const TrialBuilder& trial_builder, const GraphVisitor& visit) {
  if (samples.size() == 0) return;
  visit(graph, samples, trial_builder);
  for (const Node& node : graph.nodes()) {
    if (!node.as<Control>()) continue;
    const std::deque<SampleStore> stores = samples_of_bodies(graph, node, samples, trial_builder);
    for (size_t i = 0; i < stores.size(); ++i) {
      for_each_reached_graph(*bodies_of(node)[i], stores[i], for_bodies(trial_builder), visit);
    }
  }
}

TrialBuilder for_bodies(const TrialBuilder& trial_builder) {
  TrialBuilder result = trial_builder;
  result.build = [build = trial_builder.build](Graph body, Purpose /*purpose*/) {
    return build(std::move(body), Purpose::truth_of_body);
  };
  return result;
}

}  // namespace ingot::quant
